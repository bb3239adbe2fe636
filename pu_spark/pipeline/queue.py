"""The review queue: the top suspects and a random audit of the rest, each row with its reasons."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from pu_spark.config import Review
from pu_spark.core.contracts import Metric
from pu_spark.core.errors import InputError
from pu_spark.pipeline.results import Results
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.audit import BANDS, Plan

Row = dict[str, Any]

_HIGH_TURNOVER = 0.6


class Queue:
    """`rows` have the columns of both `review_queue` and `audits`."""

    def __init__(self, results: Results, appraisal: Appraisal, sizes: Review, purpose: str) -> None:
        self._results, self._appraisal, self._names = results, appraisal, results.table.roles.ids
        top = results.top(sizes.top)
        self.id_fields = [field.with_name(name) for field, name in zip(top.schema, self._names, strict=False)]
        self.rows = [row | {"kind": "top", "stratum": 0, "draw_probability": 1.0} for row in top.to_pylist()]
        if sizes.audit:
            self.rows += self._audit(sizes.audit, purpose)
        for rank, (row, reasons) in enumerate(zip(self.rows, self._reasons(), strict=True), 1):
            row |= {"rank": rank, "reasons": reasons}

    def _id(self, row: Row) -> tuple:
        return tuple(row[name] for name in self._results.ids)

    def _audit(self, draws: int, purpose: str) -> list[Row]:
        """In an order whose every beginning is itself a fair audit."""
        listed = {*map(self._id, self.rows)}
        left = self._results.open_rows - np.bincount([row["band"] for row in self.rows], minlength=BANDS)
        plan = Plan.of(self._appraisal.held_out, left, draws)
        strata: list[list[Row]] = [[] for _ in plan.rows]
        for row in self._results.draw_candidates(plan, purpose).to_pylist():
            stratum = plan.strata[row["band"]]
            if len(strata[stratum]) < plan.draws[stratum] and self._id(row) not in listed:
                strata[stratum].append(row)
        drawn = [
            row | {"kind": "audit", "stratum": 1 + number, "draw_probability": len(rows) / plan.rows[number]}
            for number, rows in enumerate(strata)
            for row in rows
        ]
        return sorted(drawn, key=lambda row: row["ticket"] / row["draw_probability"])

    def _reasons(self) -> list[list[Row]]:
        if not self.rows:
            return []
        results, fields = self._results, zip(self.id_fields, self._results.ids, strict=True)
        ids = pa.Table.from_pylist(self.rows, pa.schema([field.with_name(name) for field, name in fields]))
        batch, values = results.table.look_up(results.frame_of_ids(ids, "position"), self._appraisal.columns)
        if len(batch) != len(ids):
            raise InputError("The input changed during the run. Run again when nothing is writing to it.")
        return [
            [{"column": column, "value": values[column][row], "contribution": share} for column, share in reasons]
            for row, reasons in enumerate(self._appraisal.reasons(batch))
        ]

    def named_rows(self, listed_before: Collection[tuple]) -> list[Row]:
        """With the ids under their own names."""
        return [
            row | dict(zip(self._names, self._id(row), strict=True)) | {"is_new": self._id(row) not in listed_before}
            for row in self.rows
        ]

    def turnover(self, listed_before: dict[tuple, str], judged: Collection[tuple]) -> list[Metric]:
        """The share of the last top rows that have left the top, leaving aside those with a verdict."""
        top = {self._id(row) for row in self.rows if row["kind"] == "top"}
        before = {ids for ids, kind in listed_before.items() if kind == "top" and ids not in judged}
        if not before or not top:
            return []
        share = 1 - len(before & top) / min(len(before), len(top))
        if share > _HIGH_TURNOVER and len(before) >= 20:
            self._results.table.warn(f"{share:.0%} of the last run's top rows have left the list without a verdict.")
        return [Metric("turnover", share)]
