"""Questions about a run's results, in SQL that either engine answers. Only a few rows come back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.core.contracts import Model, Output
from pu_spark.core.draws import uniform
from pu_spark.data.arrow_values import shown_values
from pu_spark.data.roles import Roles
from pu_spark.data.rows import Mark, Rows
from pu_spark.data.timeline import Timeline
from pu_spark.engines.interface import Queryable
from pu_spark.job.scoring import ModelOutputs
from pu_spark.review.audit import BANDS, DOUBT_FLOORS, AuditPlan, bands_of, split_by_worth
from pu_spark.review.value import Valuation, worth

_CLOSED = -1  # the band of a row that the queue may not list
_MOST_SEARCHED = 100_000  # rows that are picked out before the groups are; beyond that, all rows are sorted


@dataclass(frozen=True)
class QueueRules:
    """Works out what the queue needs of each row, in the pass that scores it. None of that is published."""

    is_pu: bool
    purpose: str  # of the audit's draws
    reviewed_groups: np.ndarray | None  # None where the top may list a group any number of times
    timeline: Timeline | None
    recent: float | None  # `review.recent`, in seconds
    valuation: Valuation | None

    @property
    def outputs(self) -> list[Output]:
        outputs = [
            Output("__band", "int", "The row's band, by how suspect it is and what it is worth"),
            Output("__ticket", "double", "A uniform draw; the lowest in each stratum are audited"),
            Output("__is_fresh", "boolean", "True unless a reviewer was unsure of the row"),
        ]
        if not self.is_pu:
            outputs.append(Output("score", "double", "The doubt about the row's label"))
        if self.reviewed_groups is not None:
            outputs.append(Output("__group", "long", "The key of the row's group"))
            outputs.append(Output("__is_barred", "boolean", "True when the group was lately reviewed"))
        if self.timeline:
            outputs.append(Output("__is_young", "boolean", "True when the row's label may be yet to come"))
        if self.valuation:
            outputs.append(Output("__expected", "double", "The row's chance of being positive, times its worth"))
        return outputs

    def __call__(self, rows: Rows, outputs: ModelOutputs) -> ModelOutputs:
        values = {"__ticket": uniform(rows.keys, self.purpose), "__is_fresh": ~rows.has(Mark.UNSURE)}
        if self.is_pu:
            bands = bands_of(outputs["percentile"])
            is_closed = outputs["is_labeled"] | rows.is_cleared
        else:
            values["score"] = outputs["doubt"]
            bands = bands_of(outputs["doubt"], DOUBT_FLOORS)
            is_closed = np.isnan(outputs["doubt"]) | rows.has(Mark.ANSWERED)
        if self.reviewed_groups is not None:
            values["__group"] = rows.groups.view(np.int64)
            values["__is_barred"] = np.isin(rows.groups, self.reviewed_groups)
        if self.timeline and rows.times is not None:
            values["__is_young"] = self.timeline.is_young(rows.times)
            if self.recent is not None:
                ages = self.timeline.newest - rows.times
                is_closed |= ~((ages >= 0) & (ages < self.recent))  # a row with no time is in no window
        if self.valuation and rows.amounts is not None:
            shares_below = outputs["percentile"] / 100
            values["__expected"] = self.valuation.expected(shares_below, rows.amounts, outputs["probability"])
            bands = split_by_worth(bands, worth(rows.amounts))
        return values | {"__band": np.where(is_closed, _CLOSED, bands).astype(np.int32)}


class Results:
    """In queries and in their answers, the id columns are called id0, id1 and so on."""

    def __init__(self, table: Queryable, roles: Roles, model: Model) -> None:
        self.table = table
        self.model = model
        self.ids = [f"id{position}" for position in range(len(roles.ids))]
        others = table.schema.names[len(self.ids) :]
        self._columns = dict(zip(self.ids, roles.ids, strict=True)) | {name: name for name in others}
        self._id_list = ", ".join(self.ids)
        self._listed = f"{self._id_list}, score, __band AS band"  # what comes back of a row for the queue
        self._order = f"ORDER BY score DESC, {self._id_list}"
        if "__expected" in self._columns:  # without a prior, only its order means anything
            self._order = f"ORDER BY __expected DESC, score DESC, {self._id_list}"
            self._listed += ", CASE WHEN probability IS NOT NULL THEN __expected END AS expected_value"

    def _query(self, statement: str) -> pa.Table:
        return self.table.query(statement, self._columns)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """A `count` for each mix of the model's counted outputs, and each band. A class comes as its name."""
        names = ", ".join(name for name in (*self.model.counted, "__band", "__is_young") if name in self._columns)
        counts = self._query(f"SELECT {names}, count(*) AS count FROM {{rows}} GROUP BY {names}")
        classes = [output.name for output in self.model.outputs if output.kind == "class"]
        return counts.to_pandas().assign(
            **{name: shown_values(counts[name]) for name in classes if name in self.model.counted}
        )

    @cached_property
    def open_rows(self) -> np.ndarray:
        """How many rows of each band the queue may list."""
        return np.bincount(self.counts["__band"] + 1, self.counts["count"], BANDS + 1)[1:].astype(np.int64)

    def top(self, count: int) -> pa.Table:
        """The fresh open rows with the highest expected values, or else scores.

        A group counts once, by its best row. Groups that were lately reviewed only fill what the others leave.
        """
        rows = "{rows} WHERE __band >= 0 AND __is_fresh AND score IS NOT NULL"
        if "__group" not in self._columns:
            return self._query(f"SELECT {self._listed} FROM {rows} {self._order} LIMIT {count}")
        top = self._best_of_groups(f"{rows} AND NOT __is_barred", count)
        if len(top) == count:
            return top
        return pa.concat_tables([top, self._best_of_groups(f"{rows} AND __is_barred", count - len(top))])

    def _best_of_groups(self, rows: str, count: int) -> pa.Table:
        order = self._order
        searched = count
        while True:  # the best few rows nearly always hold enough groups, which spares sorting the rest
            searched = 10 * searched + 1
            is_everything = searched >= min(self.open_rows.sum(), _MOST_SEARCHED)
            best = rows if is_everything else f"(SELECT * FROM {rows} {order} LIMIT {searched}) AS best"
            places = f"SELECT *, row_number() OVER (PARTITION BY __group {order}) AS place FROM {best}"
            found = self._query(
                f"SELECT {self._listed} FROM ({places}) AS placed WHERE place = 1 {order} LIMIT {count}"
            )
            if len(found) == count or is_everything:
                return found

    def audit_candidates(self, plan: AuditPlan) -> pa.Table:
        """The open rows with the lowest tickets in each stratum, with plenty to spare, lowest first."""
        rates = (plan.draws + 8 * np.sqrt(plan.draws) + 30) / np.maximum(plan.rows, 1)
        bands = np.flatnonzero(self.open_rows)
        limits = " ".join(
            f"WHEN __band IN ({', '.join(map(str, bands[plan.strata[bands] == stratum]))}) THEN {rates[stratum]:.17e}"
            for stratum in np.unique(plan.strata[bands])[::-1]
        )
        columns = f"{self._listed}, __ticket AS ticket"
        return self._query(f"SELECT {columns} FROM {{rows}} WHERE __ticket < CASE {limits} END").sort_by("ticket")

    def most_doubted(self, count: int) -> list[dict[str, Any]]:
        """The flagged rows of `label_issues` with the least confidence, as plain JSON."""
        names = [*self.ids, "given_label", "suggested_label"]
        found = self._query(
            f"SELECT {', '.join(names)}, label_confidence FROM {{rows}} WHERE is_label_issue "
            f"ORDER BY label_confidence, {self._id_list} LIMIT {count}"
        )
        texts = [shown_values(found[name]) for name in names]
        return [
            {"id": ", ".join(map(str, ids)), "given": given, "suggested": suggested, "confidence": confidence}
            for *ids, given, suggested, confidence in zip(*texts, found["label_confidence"].to_pylist(), strict=True)
        ]
