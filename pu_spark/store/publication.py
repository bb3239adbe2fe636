"""One run's writes. Each is one Delta commit, whose version is noted for the `runs` row."""

import datetime
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from pu_spark.store import model_format
from pu_spark.store.direct_tables import DirectTables
from pu_spark.store.outputs import Outputs, of_run, on_date
from pu_spark.store.schemas import AUDIT_METRICS, RUN_COLUMNS, schema_of
from pu_spark.store.tables import View

_MODEL_PART_BYTES = 8_000_000

Rows = Iterable[dict[str, Any]]


class Publication:
    def __init__(self, outputs: Outputs, run_date: datetime.date, run_id: str) -> None:
        self.outputs, self.run_date, self.run_id = outputs, run_date, run_id
        self.versions: dict[str, int] = {}

    def write(self, table: str, rows: Rows, replacing: str | None = None, ids: Iterable[pa.Field] = ()) -> None:
        """NaN becomes null."""
        stamps = {"run_date": self.run_date, "run_id": self.run_id}
        plain = [{key: value for key, value in row.items() if value == value} | stamps for row in rows]
        arrow = pa.Table.from_pylist(plain, schema_of(table, ids))
        self.versions[table] = self.outputs.tables.write(table, arrow, replacing)

    def replace(self, table: str, rows: Rows, ids: Iterable[pa.Field] = ()) -> None:
        """Put `rows` in the place of this date's."""
        spared = f" AND NOT {AUDIT_METRICS}" if table == "metrics" else ""
        self.write(table, rows, on_date(self.run_date) + spared, ids)

    def replace_results(self, table: str, frame: Any) -> None:
        """The same, for a Spark frame with a row for each of the input's."""
        from pyspark.sql import functions as F

        stamps = [
            F.lit(value).alias(name, metadata={"comment": comment})
            for value, (name, _, comment) in zip((self.run_date, self.run_id), RUN_COLUMNS, strict=True)
        ]
        stamped = frame.select("*", *stamps)
        self.versions[table] = self.outputs.spark_tables.write_frame(table, stamped, on_date(self.run_date))

    def written(self, table: str) -> Any:
        """This run's results, as a Spark frame."""
        tables, view = self.outputs.tables, View(table, of_run(self.run_date, self.run_id))
        # Spark takes seconds to read a Delta log, and these files hold this run's rows alone.
        if isinstance(tables, DirectTables) and (files := tables.plain_files(table, on_date(self.run_date))):
            return self.outputs.spark_tables.spark.read.parquet(*files)
        return self.outputs.spark_tables.frame(view)

    def take_back(self, table: str) -> None:
        """Put back this date's results as they were before this run replaced them."""
        tables, date, version = self.outputs.spark_tables, on_date(self.run_date), self.versions.pop(table)
        if version and (earlier := tables.frame(View(table, date, version - 1))) is not None:
            tables.write_frame(table, earlier, date)
        else:
            self.clear(table)

    def clear(self, table: str) -> None:
        if self.outputs.tables.version(table) is not None:
            self.outputs.tables.delete(table, on_date(self.run_date))

    def store_model(self, method: str, data: bytes) -> None:
        starts = range(0, len(data), _MODEL_PART_BYTES)
        common = {"method": method, "format_version": model_format.FORMAT_VERSION, "parts": len(starts)}
        rows = [common | {"part": part, "data": data[at : at + _MODEL_PART_BYTES]} for part, at in enumerate(starts)]
        self.write("models", rows)
