"""Questions about a run's results, in SQL that either engine answers. Only a few rows come back."""

from collections.abc import Callable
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
from pu_spark.engines.interface import Table
from pu_spark.job.scoring import Outputs
from pu_spark.review.audit import BANDS, AuditPlan, bands_of

_CLOSED = -1  # the band of a row that is a known positive, or cleared


def queue_columns(
    roles: Roles, purpose: str, reviewed_groups: np.ndarray
) -> tuple[list[Output], Callable[[Rows, Outputs], Outputs]]:
    """What the queue needs of each row besides its score, and a function that works it out. None is published."""
    columns = [
        Output("__band", "int", "The row's band of percentiles"),
        Output("__ticket", "double", "A uniform draw; the lowest in each stratum are audited"),
        Output("__is_fresh", "boolean", "True when neither the row nor its group was lately reviewed"),
        *([Output("__group", "long", "The key of the row's group")] if roles.groups else []),
    ]

    def work_out(rows: Rows, outputs: Outputs) -> Outputs:
        is_closed = outputs["is_labeled"] | rows.is_cleared
        values = {
            "__band": np.where(is_closed, _CLOSED, bands_of(outputs["percentile"])).astype(np.int32),
            "__ticket": uniform(rows.keys, purpose),
            "__is_fresh": ~rows.has(Mark.UNSURE) & ~np.isin(rows.groups, reviewed_groups),
            "__group": rows.groups.view(np.int64),
        }
        return {column.name: values[column.name] for column in columns}

    return columns, work_out


class Results:
    """In queries and in their answers, the id columns are called id0, id1 and so on."""

    def __init__(self, table: Table, roles: Roles, model: Model) -> None:
        self.table = table
        self.model = model
        self.ids = [f"id{position}" for position in range(len(roles.ids))]
        others = table.schema.names[len(self.ids) :]
        self._columns = dict(zip(self.ids, roles.ids, strict=True)) | {name: name for name in others}
        self._id_list = ", ".join(self.ids)

    def _query(self, statement: str) -> pa.Table:
        return self.table.query(statement, self._columns)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """A `count` for each mix of the model's counted outputs, and each band. A class comes as its name."""
        names = ", ".join(name for name in (*self.model.counted, "__band") if name in self._columns)
        counts = self._query(f"SELECT {names}, count(*) AS count FROM {{rows}} GROUP BY {names}")
        classes = [output.name for output in self.model.outputs if output.kind == "class"]
        return counts.to_pandas().assign(
            **{name: shown_values(counts[name]) for name in classes if name in self.model.counted}
        )

    @cached_property
    def open_rows(self) -> np.ndarray:
        """How many rows of each band are neither known positives nor cleared."""
        return np.bincount(self.counts["__band"] + 1, self.counts["count"], BANDS + 1)[1:].astype(np.int64)

    def top(self, count: int) -> pa.Table:
        """The fresh open rows with the highest scores. A group counts once, by its highest row."""
        order = f"ORDER BY score DESC, {self._id_list}"
        searched = count
        while True:  # the highest bands nearly always hold enough, which spares sorting the rest
            searched = 30 * searched + 1
            last_band = int(np.searchsorted(np.cumsum(self.open_rows), searched))
            rows = f"{{rows}} WHERE __band BETWEEN 0 AND {last_band} AND __is_fresh AND score IS NOT NULL"
            if "__group" in self._columns:
                places = f"SELECT *, row_number() OVER (PARTITION BY __group {order}) AS place FROM {rows}"
                rows = f"({places}) AS placed WHERE place = 1"
            found = self._query(f"SELECT {self._id_list}, score, __band AS band FROM {rows} {order} LIMIT {count}")
            if len(found) == count or last_band >= BANDS - 1:
                return found

    def audit_candidates(self, plan: AuditPlan) -> pa.Table:
        """The open rows with the lowest tickets in each stratum, with plenty to spare, lowest first."""
        rates = (plan.draws + 8 * np.sqrt(plan.draws) + 30) / np.maximum(plan.rows, 1)
        limits = " ".join(f"WHEN {band} THEN {rate:.17e}" for band, rate in enumerate(rates[plan.strata]))
        columns = f"{self._id_list}, score, __band AS band, __ticket AS ticket"
        return self._query(f"SELECT {columns} FROM {{rows}} WHERE __ticket < CASE __band {limits} END").sort_by(
            "ticket"
        )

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
