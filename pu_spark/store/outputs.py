"""One job's Delta tables, in a folder or a catalog schema."""

import datetime
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.store import locations, model_format
from pu_spark.store.inputs import delta_at
from pu_spark.store.schemas import RUN_COLUMNS, SCHEMAS, TABLE_FORMAT

_MODEL_PART_BYTES = 8_000_000
# The session holds one last version, so runs in other threads must not commit before it is read.
_LAST_COMMIT, _SESSION_COMMITS = "spark.databricks.delta.lastCommitVersionInSession", threading.Lock()
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


class Outputs:
    def __init__(self, spark: SparkSession, location: str) -> None:
        self.spark = spark
        could_be_schema = locations.could_be_catalog_name(location)
        self.in_catalog = could_be_schema and spark.catalog.databaseExists(location)
        if could_be_schema and not self.in_catalog and "." in location:
            raise InputError(f"The catalog has no schema '{location}'. Create it, or write ./{location} for a folder.")
        self.location = location if self.in_catalog else locations.absolute(location)
        self._is_local = not self.in_catalog and not locations.is_uri(location)

    def address(self, table: str) -> str:
        return f"{self.location}{'.' if self.in_catalog else '/'}{table}"

    def read(self, table: str) -> DataFrame | None:
        """None when the table does not exist yet."""
        address = self.address(table)
        if self.in_catalog:
            return self.spark.table(address) if self.spark.catalog.tableExists(address) else None
        return None if self._is_local and not os.path.exists(address) else delta_at(self.spark, address)

    def check_writable(self) -> None:
        if not self._is_local:
            return
        folder = self.location
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise InputError(f"The output {self.location} cannot be written: {folder} is not a writable folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Delta cannot keep two writers apart on a local disk, so they take turns. A killed process lets go."""
        if not self._is_local:
            yield
            return
        import fcntl

        os.makedirs(self.location, exist_ok=True)
        with open(os.path.join(self.location, ".lock"), "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def succeeded_runs(self) -> list[Row]:
        """The newest date first, and within a date the last run first."""
        runs = self.read("runs")
        if runs is None:
            return []
        if not {"run_id", "status", "format_version"} <= set(runs.columns):
            raise InputError(f"{self.address('runs')} is a table that pu_spark did not write. Choose another `output`.")
        rows = runs.drop("config").where(F.col("status") == "succeeded").collect()
        if any(row.format_version > TABLE_FORMAT for row in rows):
            raise InputError(f"A newer release wrote the tables in {self.location}. Upgrade pu_spark.")
        return sorted(rows, key=lambda row: (row.run_date, row.finished_at.timestamp()), reverse=True)

    def model_bytes(self, run_id: str) -> bytes:
        models = self.read("models")
        if models is None:
            raise InputError(f"{self.location} holds no models yet. Run once without --model.")
        parts = sorted(models.where(F.col("run_id") == run_id).select("part", "data").collect())
        if not parts:
            known = [row.run_id for row in models.select("run_id").distinct().sort(F.desc("run_id")).collect()]
            raise InputError(f"{self.location} holds no model of run '{run_id}'. {did_you_mean(run_id, known)}")
        return b"".join(bytes(part.data or b"") for part in parts)


class Publication:
    """One run's writes. Each is one Delta commit, whose version is noted for the `runs` row."""

    def __init__(self, outputs: Outputs, run_date: datetime.date, run_id: str) -> None:
        self.outputs, self.run_date, self.run_id = outputs, run_date, run_id
        self.versions: dict[str, int] = {}

    def frame(self, table: str, rows: pd.DataFrame | list[dict[str, Any]]) -> DataFrame:
        spark, fields = self.outputs.spark, SCHEMAS[table]
        schema = T.DataType.fromDDL(", ".join(f"`{name}` {type_}" for name, type_, _ in fields))
        assert isinstance(schema, T.StructType)
        for field, (_, _, comment) in zip(schema, fields, strict=True):
            field.metadata = {"comment": comment}
        convert = pa.Table.from_pandas if isinstance(rows, pd.DataFrame) else pa.Table.from_pylist
        arrow = convert(rows, to_arrow_schema(schema, timezone="UTC"))
        return spark.createDataFrame(arrow, schema).coalesce(1)

    def replace(self, table: str, frame: DataFrame) -> None:
        """Put `frame` in the place of this date's rows."""
        self._write(table, frame, "overwrite", replaceWhere=f"run_date = DATE'{self.run_date.isoformat()}'")

    def append(self, table: str, frame: DataFrame) -> None:
        self._write(table, frame, "append")

    def clear(self, table: str) -> None:
        """Remove this date's rows."""
        if (existing := self.outputs.read(table)) is not None:
            self.replace(table, existing.drop(*(name for name, _, _ in RUN_COLUMNS)).limit(0))
            del self.versions[table]

    def store_model(self, method: str, data: bytes) -> None:
        starts = range(0, len(data), _MODEL_PART_BYTES)
        common = {"method": method, "format_version": model_format.FORMAT_VERSION, "parts": len(starts)}
        rows = [common | {"part": part, "data": data[at : at + _MODEL_PART_BYTES]} for part, at in enumerate(starts)]
        self.append("models", self.frame("models", rows))

    def _write(self, table: str, frame: DataFrame, mode: str, **options: str) -> None:
        stamps = [
            F.lit(value).alias(name, metadata={"comment": comment})
            for value, (name, _, comment) in zip((self.run_date, self.run_id), RUN_COLUMNS, strict=True)
        ]
        if any(_NEEDS_COLUMN_MAPPING.search(name) for name in frame.columns):
            options["delta.columnMapping.mode"] = "name"
        writer = frame.select("*", *stamps).write.format("delta").mode(mode).partitionBy("run_date")
        writer = writer.options(partitionOverwriteMode="static", userMetadata=self.run_id, **options)
        address = self.outputs.address(table)
        with _SESSION_COMMITS:
            if self.outputs.in_catalog:
                writer.saveAsTable(address)
            else:
                writer.save(locations.spark_path(address))
            self.versions[table] = int(str(self.outputs.spark.conf.get(_LAST_COMMIT)))
