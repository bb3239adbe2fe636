"""Questions about a run's published results. Spark answers them, and only a few rows reach the driver."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pu_spark.core.contracts import Model
from pu_spark.engines.spark_columns import quoted
from pu_spark.engines.spark_table import SparkTable
from pu_spark.review.audit import BAND_FLOORS, BANDS, Plan
from pu_spark.store.spark_tables import frame_of

_MOST_TO_BROADCAST = 1_000_000


class Results:
    """The ids are renamed by position. A row of `scores` is open when it is unlabeled and has no verdict."""

    def __init__(self, written: DataFrame, table: SparkTable, model: Model, judged: pa.Table | None) -> None:
        self.table, self.model = table, model
        self.ids = [f"id{position}" for position in range(len(table.roles.ids))]
        outputs = [output.name for output in model.outputs]
        self.frame = written.select(*map(quoted, table.roles.ids), *outputs).toDF(*self.ids, *outputs)
        if model.table == "scores":
            is_open = ~F.col("is_labeled")
            if judged is not None:
                marked = self.frame_of_ids(judged, "judged")
                self.frame, is_open = (
                    self.frame.join(F.broadcast(marked), self.ids, "left"),
                    is_open & F.isnull("judged"),
                )
            bands = "".join(
                f" WHEN percentile < {BAND_FLOORS[band - 1]}D THEN {band}" for band in range(BANDS - 1, 0, -1)
            )
            band = F.expr(f"CASE WHEN percentile IS NULL THEN {BANDS - 1}{bands} ELSE 0 END")
            self.frame = self.frame.withColumn("band", F.when(is_open, band).otherwise(-1))

    def frame_of_ids(self, ids: pa.Table, numbered_as: str) -> DataFrame:
        numbered = ids.rename_columns(self.ids).append_column(numbered_as, pa.array(np.arange(len(ids))))
        return frame_of(self.frame.sparkSession, numbered)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """For each mix of the model's counted outputs, and each band. A class comes as its name."""
        names = [*self.model.counted, *{"band"} & set(self.frame.columns)]
        classes = {output.name for output in self.model.outputs if output.kind == "class"}
        columns = [F.col(name).cast("string") if name in classes else F.col(name) for name in names]
        return self.frame.groupBy(columns).count().toDF(*names, "count").toArrow().to_pandas()

    @cached_property
    def open_rows(self) -> np.ndarray:
        """In each band."""
        return np.bincount(self.counts.band + 1, self.counts["count"], BANDS + 1)[1:].astype(np.int64)

    def _open_down_to(self, rows: int) -> DataFrame:
        """The bands that hold this many of the highest scores."""
        last = int(np.searchsorted(np.cumsum(self.open_rows), rows))
        return self.frame.where(F.col("band").between(0, last)).select(*self.ids, "score", "band").dropna()

    def top(self, count: int) -> pa.Table:
        """The open rows with the highest scores. A group counts once, by its highest."""
        order: list[Column] = [F.desc("score"), *map(F.col, self.ids)]
        if not self.table.roles.groups:
            return self._open_down_to(count).orderBy(order).limit(count).toArrow()
        searched = max(count, 1)
        while True:
            searched *= 30
            rows = self._open_down_to(searched)
            rows = F.broadcast(rows.orderBy(order).limit(searched)) if searched <= _MOST_TO_BROADCAST else rows
            place = F.row_number().over(Window.partitionBy("group").orderBy(*order))
            firsts = self.table.with_groups(rows).withColumn("place", place).where("place = 1")
            found = firsts.orderBy(order).limit(count).select(rows.columns).toArrow()
            if len(found) == count or searched >= self.open_rows.sum():
                return found

    def draw_candidates(self, plan: Plan, purpose: str) -> pa.Table:
        """Each open row gets a uniform `ticket`. These are the lowest in each stratum, with plenty to spare."""
        rates = (plan.draws + 8 * np.sqrt(plan.draws) + 30) / np.maximum(plan.rows, 1)
        ticket = F.xxhash64(F.lit(purpose), *self.ids) / 2.0**64 + 0.5
        by_band = F.get(F.array(*map(F.lit, rates[plan.strata].tolist())), F.col("band"))
        rows = self.frame.select(*self.ids, "score", "band", ticket.alias("ticket"))
        return rows.where(F.col("ticket") < by_band).toArrow().sort_by("ticket")

    def most_doubted(self, count: int) -> list[dict[str, Any]]:
        """Of `label_issues`, as plain JSON."""
        rows = self.frame.where("is_label_issue").orderBy("label_confidence", *self.ids).limit(count)
        texts = [F.col(name).cast("string") for name in (*self.ids, "given_label", "suggested_label")]
        return [
            {"id": ", ".join(row[:-3]), "given": row[-3], "suggested": row[-2], "confidence": row[-1]}
            for row in rows.select(*texts, "label_confidence").collect()
        ]
