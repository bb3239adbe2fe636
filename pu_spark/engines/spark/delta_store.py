"""Delta tables through Spark: in a catalog, or on any file system that the session can reach."""

import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from pu_spark.core.errors import InputError
from pu_spark.core.secrets import first_line
from pu_spark.data import locations
from pu_spark.engines.spark.columns import frame_of, quoted
from pu_spark.engines.spark.paths import delta_at, newest_version, path_here, spark_path, sql_name
from pu_spark.engines.spark.places import is_catalog_schema, output_path
from pu_spark.engines.spark.versions import to_arrow
from pu_spark.store.delta_store import DeltaStore, View
from pu_spark.store.schemas import UNPARTITIONED, WIDENED, commented, table_properties

# Auto compaction and other writers may have committed since. This many commits are searched for our own.
_RECENT_COMMITS = 20


class SparkStore(DeltaStore):
    def __init__(self, spark: SparkSession, location: str) -> None:
        self.spark = spark
        self.in_catalog = is_catalog_schema(spark, location)
        if self.in_catalog:
            self.location = sql_name(location)
        else:
            path = output_path(spark, location)
            self.folder = path_here(spark, path)
            self.location = self.folder or locations.absolute(path)

    def address(self, table: str) -> str:
        return f"{self.location}{'.' if self.in_catalog else '/'}{table}"

    def _name(self, table: str) -> str:
        address = self.address(table)
        return address if self.in_catalog else f"delta.{quoted(spark_path(self.spark, address))}"

    def _table(self, table: str) -> DataFrame | None:
        address = self.address(table)
        if self.in_catalog:
            return self.spark.table(address) if self.spark.catalog.tableExists(address) else None
        if self.folder and not os.path.isdir(f"{address}/_delta_log"):
            return None
        return delta_at(self.spark, address)

    def frame(self, view: View) -> DataFrame | None:
        frame = self._table(view.table)
        if frame is not None and view.version is not None:
            frame = self.spark.sql(f"SELECT * FROM {self._name(view.table)} VERSION AS OF {view.version}")
        return None if frame is None else frame.where(view.where)

    def _existing(self, view: View) -> DataFrame:
        if (frame := self.frame(view)) is None:
            raise InputError(f"There is no table at {self.address(view.table)} yet.")
        return frame

    def version(self, table: str) -> int | None:
        if self.folder:  # asking Spark takes a job
            commits = Path(self.address(table), "_delta_log").glob("[0-9]" * 20 + ".json")
            return max((int(commit.stem) for commit in commits), default=None)
        return None if self._table(table) is None else newest_version(self.spark, self._name(table))

    def read(self, view: View, columns: Sequence[str] | None = None, most: int | None = None) -> pa.Table | None:
        if (frame := self.frame(view)) is None:
            return None
        frame = frame if columns is None else frame.select(*map(quoted, columns))
        rows = to_arrow(frame if most is None else frame.limit(most))
        pairs = zip(frame.schema, rows.schema.types, strict=True)
        fields = [commented(field.name, type_, field.metadata.get("comment", "")) for field, type_ in pairs]
        return pa.table(rows.columns, schema=pa.schema(fields))

    def among(self, view: View, ids: pa.Table) -> pa.Table:
        plain = [f"id{position}" for position in range(ids.num_columns)]
        held = self._existing(view).select(*map(quoted, ids.column_names)).toDF(*plain)
        found = held.join(frame_of(self.spark, ids.rename_columns(plain)).hint("broadcast"), plain, "semi")
        return to_arrow(found.distinct()).rename_columns(ids.column_names)

    def write(self, table: str, rows: pa.Table, replacing: str | None = None) -> int:
        return self.write_frame(table, frame_of(self.spark, rows).coalesce(1), rows.schema, replacing)

    def write_frame(self, table: str, frame: DataFrame, schema: pa.Schema, replacing: str | None) -> int:
        mark = f"pu_spark {uuid.uuid4()}"
        writer = frame.write.format("delta").options(partitionOverwriteMode="static", userMetadata=mark)
        is_new = self.version(table) is None if self.folder else self._table(table) is None
        if is_new:  # after that, the layout is the platform's to change
            writer = writer.options(**table_properties(table, schema))
            writer = writer if table in UNPARTITIONED else writer.partitionBy("run_date")
        writer = writer.mode("overwrite").option("replaceWhere", replacing) if replacing else writer.mode("append")
        writer = writer.option("mergeSchema", True) if table in WIDENED else writer
        if self.in_catalog:
            writer.saveAsTable(self.address(table))
        else:
            writer.save(spark_path(self.spark, self.address(table)))
        return self._version_marked(table, mark)

    def _version_marked(self, table: str, mark: str) -> int:
        """A version that holds the rows of the write with this mark."""
        if self.folder:  # writers take turns here, so only a compaction can have followed
            return cast(int, self.version(table))
        commits = self.spark.sql(f"DESCRIBE HISTORY {self._name(table)} LIMIT {_RECENT_COMMITS}")
        recent = commits.select("version", "userMetadata").collect()
        # A write that changes nothing may leave no commit.
        return next((version for version, marked in recent if marked == mark), recent[0][0])

    def delete(self, table: str, where: str) -> None:
        self.spark.sql(f"DELETE FROM {self._name(table)} WHERE {where}")

    def compact(self, table: str) -> None:
        self.spark.sql(f"OPTIMIZE {self._name(table)}")
        self.spark.sql(f"VACUUM {self._name(table)}")

    def sql(self, statement: str, views: Mapping[str, View]) -> pa.RecordBatchReader:
        for name, view in views.items():
            self._existing(view).createOrReplaceTempView(name)
        try:
            return to_arrow(self.spark.sql(statement.strip().removesuffix(";"))).to_reader()
        except AnalysisException as error:
            raise InputError(f"The query failed: {first_line(error)}") from None
        finally:
            for name in views:
                self.spark.catalog.dropTempView(name)
