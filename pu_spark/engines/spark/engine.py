"""Opens tables on Spark by path or catalog name, and writes Delta tables through it."""

import datetime
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar, cast
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pu_spark.core.errors import InputError
from pu_spark.core.journal import log
from pu_spark.core.secrets import first_line, without_secrets
from pu_spark.data import locations
from pu_spark.data.files.listing import DataFile, check_unchanged, local_files, table_files
from pu_spark.data.files.merging import UNNAMED_INDEX, merge
from pu_spark.data.text import TextColumns, TextOptions, has_text_ending
from pu_spark.engines.interface import Engine, Input, Queryable, Table, Warn
from pu_spark.engines.local.engine import is_delta, write_batches
from pu_spark.engines.spark import caching
from pu_spark.engines.spark.columnar_files import read_parts
from pu_spark.engines.spark.columns import cast_to, comment_of, quoted
from pu_spark.engines.spark.delta_store import SparkStore
from pu_spark.engines.spark.file_systems import list_files, read_footers
from pu_spark.engines.spark.paths import delta_at, newest_version, path_here, qualified, spark_path, sql_name
from pu_spark.engines.spark.places import check_file_shared, check_folder_shared, is_catalog_table, shares_disk
from pu_spark.engines.spark.spooling import SpooledResults, can_spool, spooled
from pu_spark.engines.spark.table import ScoredTable, SparkTable
from pu_spark.engines.spark.text_files import read_text_files
from pu_spark.store.delta_store import DeltaStore
from pu_spark.store.outputs import TABLES

_RUN_DATE_COLUMN = "__run_date"
_QUOTED_OR_PARAMETER = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`)|:run_date\b""")


class SparkEngine(Engine):
    name: ClassVar[str] = "spark"

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def open(
        self, location: str, options: TextOptions, columns: TextColumns, warn: Warn, most_rows: int | None = None
    ) -> Input:
        opened = self._open(location, options, columns, warn, most_rows)
        if most_rows is None:
            return opened
        table = cast(SparkTable, opened.table)
        return replace(opened, table=SparkTable(table.frame.limit(most_rows), table.schema))

    def _open(
        self, location: str, options: TextOptions, columns: TextColumns, warn: Warn, most_rows: int | None
    ) -> Input:
        if is_catalog_table(self.spark, location):
            return self._catalog_table(location)
        shown = without_secrets(location)
        path = self._input_path(location)
        name = without_secrets(locations.absolute(path))
        if self._is_delta(path):
            if here := path_here(self.spark, path):
                check_file_shared(self.spark, f"{here}/_delta_log", shown)
            uri = spark_path(self.spark, path)
            version = newest_version(self.spark, f"delta.{quoted(uri)}")
            frame = self.spark.read.format("delta").option("versionAsOf", version).load(uri)
            return Input(_table_of(frame, shown), name, version)
        found = list_files(self.spark, path)
        if not found and locations.could_be_catalog_name(location):
            raise InputError(f"'{location}' is neither a table in the catalog nor a path: there is nothing at {name}.")
        if not found and path != location:
            raise InputError(
                f"There is nothing at {name}, which is what '{shown}' means on this cluster. "
                f"For this machine's disk, write file:{locations.absolute(shown)}."
            )
        files = table_files(found, name)
        if has_text_ending(files[0].path):
            frame = read_text_files(self.spark, path, files, options, columns, warn, most_rows)
            return Input(SparkTable.of(frame, shown), name, is_text=True)
        if here := path_here(self.spark, files[0].path):
            check_file_shared(self.spark, here, shown)
        table = read_parts(self.spark, *merge(files, read_footers(self.spark, files), columns, warn), shown)
        return Input(table, name, check_unchanged=lambda: check_unchanged(files, list_files(self.spark, path), name))

    def _input_path(self, location: str) -> str:
        """The driver parses text, so text that it holds, such as a list sent with `--files`, is read where it is."""
        path = qualified(self.spark, location)
        if path != location and has_text_ending(location) and local_files(locations.absolute(location)):
            return location
        return path

    def _is_delta(self, location: str) -> bool:
        if path := path_here(self.spark, location):  # asking Spark takes seconds
            return is_delta(path)
        return not has_text_ending(location) and delta_at(self.spark, location) is not None

    def _catalog_table(self, name: str) -> Input:
        spark = self.spark
        table = sql_name(name)
        described = spark.sql(f"DESCRIBE EXTENDED {table}").collect()
        if any(row[0] == "Provider" and row[1].casefold() == "delta" for row in described):
            version = newest_version(spark, table)
            frame = spark.read.option("versionAsOf", version).table(table)
            return Input(_table_of(frame, name), name.casefold(), version)
        frame = spark.table(table)
        opened = Input(_table_of(frame, name), name.casefold())
        with suppress(PySparkException):  # a catalog may grant a table and not its files
            paths = [unquote(uri) for uri in frame.inputFiles()]
            files = self._among_files(paths)
            return replace(opened, check_unchanged=lambda: check_unchanged(files, self._among_files(paths), name))
        return opened

    def _among_files(self, paths: list[str]) -> list[DataFile]:
        """The size and time of these files, from one listing of the folder that holds them all."""
        if not paths:
            return []
        names = {os.path.basename(path) for path in paths}
        folder = paths[0].rpartition("/")[0]
        while not all(path.startswith(f"{folder}/") for path in paths):
            folder = folder.rpartition("/")[0]
        return [file for file in list_files(self.spark, folder) if os.path.basename(file.path) in names]

    def filtered(self, table: Table, where: str, run_date: datetime.date | None) -> Table:
        # Delta's parser does not bind SQL parameters, so the date is bound as a constant column.
        condition = _QUOTED_OR_PARAMETER.sub(lambda match: match[1] or _RUN_DATE_COLUMN, where)
        frame = cast(SparkTable, table).frame
        dated = frame.withColumn(_RUN_DATE_COLUMN, F.lit(run_date)) if run_date else frame
        try:
            return SparkTable(dated.where(condition).drop(_RUN_DATE_COLUMN), table.schema, is_filtered=True)
        except AnalysisException as error:
            raise InputError(f"`where` is not a valid condition on the input: {first_line(error)}") from None

    def delta_store(self, location: str) -> DeltaStore:
        """Small tables on this machine's disk skip Spark, where a commit takes seconds, unless they need it."""
        from pu_spark.store.direct_store import DirectStore

        store = SparkStore(self.spark, location)
        if not store.in_catalog and locations.could_be_catalog_name(location):
            log.info("The catalog has no schema '%s', so the output is the folder %s", location, store.location)
        if not store.folder:
            return store
        check_folder_shared(self.spark, store.folder)
        direct = DirectStore(store.folder)
        return store if direct.obstacle(TABLES, to_write=True) else direct

    @contextmanager
    def kept(self, results: Table, rows: int, store: DeltaStore) -> Iterator[Queryable]:
        scored = cast(ScoredTable, results)
        if shares_disk(self.spark) and not isinstance(store, SparkStore) and can_spool(scored, rows):
            with spooled(scored) as files:
                yield files
        else:
            with caching.kept(scored.frame) as frame:
                yield SparkTable(frame, scored.schema)

    def write(
        self,
        table: Queryable,
        schema: pa.Schema,
        constants: Mapping[str, Any],
        location: str,
        name: str,
        replacing: str,
    ) -> int:
        store = SparkStore(self.spark, location)
        if isinstance(table, SpooledResults):
            return write_batches(table.batches(), schema, constants, store.location, name, replacing)
        rows = cast(SparkTable, table)
        columns = []
        for field in schema:
            values = F.lit(constants[field.name]) if field.name in constants else rows.column(field.name)
            columns.append(cast_to(values, field.type).alias(field.name, metadata=comment_of(field)))
        return store.write_frame(name, rows.select(*columns), schema, replacing)


def _table_of(frame: DataFrame, name: str) -> SparkTable:
    return SparkTable.of(frame.drop(*filter(UNNAMED_INDEX.fullmatch, frame.columns)), name)
