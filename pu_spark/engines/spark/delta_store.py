"""Delta tables through Spark: in a catalog, or on any file system that the session can reach."""

import threading
from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from pu_spark.core.errors import InputError
from pu_spark.core.secrets import first_line
from pu_spark.data import locations
from pu_spark.engines.spark.columns import frame_of, quoted
from pu_spark.engines.spark.paths import delta_at, newest_version, spark_path
from pu_spark.store.delta_store import DeltaStore, View
from pu_spark.store.schemas import UNPARTITIONED, WIDENED, commented, table_properties

# The session holds one last version, so runs in other threads must not commit before it is read.
_SESSION_COMMITS = threading.Lock()
_LAST_COMMIT = "spark.databricks.delta.lastCommitVersionInSession"


class SparkStore(DeltaStore):
    def __init__(self, spark: SparkSession, location: str) -> None:
        self.spark = spark
        could_be_schema = locations.could_be_catalog_name(location)
        self.in_catalog = could_be_schema and spark.catalog.databaseExists(location)
        if could_be_schema and not self.in_catalog and "." in location:
            raise InputError(f"The catalog has no schema '{location}'. Create it, or write ./{location} for a folder.")
        self.location = location if self.in_catalog else locations.local_path(location) or locations.absolute(location)

    def address(self, table: str) -> str:
        return f"{self.location}{'.' if self.in_catalog else '/'}{table}"

    def _name(self, table: str) -> str:
        address = self.address(table)
        return address if self.in_catalog else f"delta.{quoted(spark_path(address))}"

    def frame(self, view: View) -> DataFrame | None:
        address = self.address(view.table)
        if self.in_catalog:
            frame = self.spark.table(address) if self.spark.catalog.tableExists(address) else None
        else:
            frame = delta_at(self.spark, address)
        if frame is not None and view.version is not None:
            frame = self.spark.sql(f"SELECT * FROM {self._name(view.table)} VERSION AS OF {view.version}")
        return None if frame is None else frame.where(view.where)

    def _existing(self, view: View) -> DataFrame:
        if (frame := self.frame(view)) is None:
            raise InputError(f"There is no table at {self.address(view.table)} yet.")
        return frame

    def version(self, table: str) -> int | None:
        return None if self.frame(View(table)) is None else newest_version(self.spark, self._name(table))

    def read(self, view: View, columns: Sequence[str] | None = None, most: int | None = None) -> pa.Table | None:
        if (frame := self.frame(view)) is None:
            return None
        frame = frame if columns is None else frame.select(*map(quoted, columns))
        rows = (frame if most is None else frame.limit(most)).toArrow()
        pairs = zip(frame.schema, rows.schema.types, strict=True)
        fields = [commented(field.name, type_, field.metadata.get("comment", "")) for field, type_ in pairs]
        return pa.table(rows.columns, schema=pa.schema(fields))

    def among(self, view: View, ids: pa.Table) -> pa.Table:
        plain = [f"id{position}" for position in range(ids.num_columns)]
        held = self._existing(view).select(*map(quoted, ids.column_names)).toDF(*plain)
        found = held.join(frame_of(self.spark, ids.rename_columns(plain)).hint("broadcast"), plain, "semi")
        return found.distinct().toArrow().rename_columns(ids.column_names)

    def write(self, table: str, rows: pa.Table, replacing: str | None = None) -> int:
        return self.write_frame(table, frame_of(self.spark, rows).coalesce(1), rows.schema, replacing)

    def write_frame(self, table: str, frame: DataFrame, schema: pa.Schema, replacing: str | None) -> int:
        writer = frame.write.format("delta").options(partitionOverwriteMode="static", **table_properties(table, schema))
        writer = writer if table in UNPARTITIONED else writer.partitionBy("run_date")
        writer = writer.mode("overwrite").option("replaceWhere", replacing) if replacing else writer.mode("append")
        writer = writer.option("mergeSchema", True) if table in WIDENED else writer
        with _SESSION_COMMITS:
            if self.in_catalog:
                writer.saveAsTable(self.address(table))
            else:
                writer.save(spark_path(self.address(table)))
            return int(str(self.spark.conf.get(_LAST_COMMIT)))

    def delete(self, table: str, where: str) -> None:
        self.spark.sql(f"DELETE FROM {self._name(table)} WHERE {where}")

    def compact(self, table: str) -> None:
        self.spark.sql(f"OPTIMIZE {self._name(table)}")
        self.spark.sql(f"VACUUM {self._name(table)}")

    def sql(self, statement: str, views: Mapping[str, View]) -> pa.RecordBatchReader:
        for name, view in views.items():
            self._existing(view).createOrReplaceTempView(name)
        try:
            return self.spark.sql(statement.strip().removesuffix(";")).toArrow().to_reader()
        except AnalysisException as error:
            raise InputError(f"The query failed: {first_line(error)}") from None
        finally:
            for name in views:
                self.spark.catalog.dropTempView(name)
