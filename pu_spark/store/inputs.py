"""Opens a table by path or catalog name, so that every pass over it sees the same rows."""

import dataclasses
import datetime
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import (
    AnalysisException,
    ArithmeticException,
    DateTimeException,
    NumberFormatException,
    PySparkException,
    PythonException,
)
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pu_spark.core.errors import InputError, listing
from pu_spark.engines.reading import Reading
from pu_spark.engines.spark_columns import quoted
from pu_spark.store import locations
from pu_spark.store.text_files import FileOptions, Wanted, on_spark

_RUN_DATE_COLUMN = "__run_date"
_QUOTED_OR_PARAMETER = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`)|:run_date\b""")


@dataclass(frozen=True)
class Input:
    frame: DataFrame
    name: str  # the absolute path or the table name, without credentials
    version: int | None  # of a Delta table
    warnings: list[str] = dataclasses.field(default_factory=list)  # about how text was read
    stamps: dict[str, tuple[int, ...]] = dataclasses.field(
        default_factory=dict
    )  # of the files that each pass reads anew

    def check_unchanged(self) -> None:
        """Files added since do no harm, because Spark keeps the listing that it made on opening."""
        now = _stamps(self.frame.sparkSession, list(self.stamps))
        if changed := sorted(file for file, stamp in self.stamps.items() if now.get(file) != stamp):
            raise InputError(
                f"{self.name} changed during the run: {listing(file.rpartition('/')[2] for file in changed)} was "
                "rewritten or removed. Run again once it is complete, or keep it in Delta, which a run can pin."
            )


def _stamps(spark: SparkSession, files: list[str]) -> dict[str, tuple[int, ...]]:
    """The size and time of each file that exists. Remote ones cost a listing a folder, not a request a file."""
    stamps: dict[str, tuple[int, ...]] = {}
    if not locations.is_connect(spark) and all(file.startswith("file:") for file in files):
        for file in files:
            with suppress(FileNotFoundError):
                status = os.stat(_path_of(file))
                stamps[file] = status.st_size, status.st_mtime_ns
        return stamps
    if files:
        wanted = {_path_of(file): file for file in files}
        folders = {locations.without_wildcards(unquote(file.rpartition("/")[0])) for file in files}
        with suppress(AnalysisException):  # a folder is gone
            listed = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(sorted(folders))
            for path, size, time in listed.select("path", "length", F.unix_millis("modificationTime")).collect():
                if uri := wanted.get(_path_of(path)) or wanted.get(on_spark.path_in(path)):
                    stamps[uri] = size, time
    return stamps


def _path_of(uri: str) -> str:
    return unquote(on_spark.path_in(uri))


def _unpinned(frame: DataFrame, name: str) -> Input:
    return Input(frame, name, None, stamps=_stamps(frame.sparkSession, frame.inputFiles()))


def first_line(error: BaseException) -> str:
    """What went wrong, without the plan or the stack that Spark appends."""
    text = re.sub(r"\s*↳\s*", ": ", re.sub(r"\x1b\[[\d;]*m", "", str(error)))  # deltalake lists its causes so
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [type(error).__name__]
    if isinstance(error, PythonException):  # a worker's traceback, which ends with the cause
        lines = lines[-1:]
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith(("Caused by: ", ": "))]
    return locations.without_secrets((causes[-1] if causes else lines[0]).lstrip(": ").split(" SQLSTATE")[0][:600])


def delta_at(spark: SparkSession, path: str) -> DataFrame | None:
    """The Delta table at a path, or None when there is none."""
    try:
        frame = spark.read.format("delta").load(locations.spark_path(path))
        return frame if frame.columns else None
    except AnalysisException as error:
        if error.getCondition() in (
            "PATH_NOT_FOUND",
            "DELTA_MISSING_DELTA_TABLE",
            "DELTA_PATH_DOES_NOT_EXIST",
            "DELTA_TABLE_NOT_FOUND",
        ):
            return None
        raise


def newest_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]


def open_table(
    spark: SparkSession, location: str, options: FileOptions | None = None, reading: Reading | None = None
) -> Input:
    """`options` and `reading` say how to read text files, whose columns come with no types."""
    with on_spark.text_files_at(spark, location, on_spark.most_bytes(spark)) as files:
        if files:
            warnings: list[str] = []
            wanted = Wanted.of(reading) if reading else Wanted()
            frame = on_spark.read_files(spark, files, options or FileOptions(), wanted, warnings.append)
            return Input(frame, locations.without_secrets(locations.absolute(location)), None, warnings)
    table = _open(spark, location)
    # pandas saves a filtered frame's row numbers under this name. They are not data.
    return replace(table, frame=table.frame.drop("__index_level_0__"))


def _open(spark: SparkSession, location: str) -> Input:
    if locations.could_be_catalog_name(location):
        return _catalog_table(spark, location)
    path, name = locations.spark_path(location), locations.without_secrets(locations.absolute(location))
    if delta_at(spark, location) is not None:
        version = newest_version(spark, f"delta.{quoted(path)}")
        return Input(spark.read.format("delta").option("versionAsOf", version).load(path), name, version)
    try:
        frame = spark.read.parquet(path)
    except Exception as error:
        if isinstance(error, PySparkException) and error.getCondition() == "PATH_NOT_FOUND":
            raise InputError(f"There is nothing at {name}. Paths count from the working directory.") from None
        hint = " Set spark.sql.legacy.parquet.nanosAsLong to true." if "NANOS" in str(error) else ""
        if re.search(r"(?i)\.(xlsx?|ods)$", name):
            raise InputError(f"{name} is a workbook. Save its sheet as CSV UTF-8, and name that file.") from None
        raise InputError(f"{name} cannot be read as Delta or Parquet: {first_line(error)}{hint}") from None
    return _unpinned(_with_nanosecond_times(frame), name)


def _with_nanosecond_times(frame: DataFrame) -> DataFrame:
    """pandas saves times in nanoseconds, which Spark reads as plain numbers. A local file's footer tells them apart."""
    paths = [_path_of(file) for file in frame.inputFiles()[:1] if file.startswith("file:")]
    # A Spark Connect server's files need not be on this machine.
    for field in pq.read_schema(paths[0]) if paths and os.path.exists(paths[0]) else []:
        if pa.types.is_timestamp(field.type) and (field.name, "bigint") in frame.dtypes:
            micros = f"{quoted(field.name)} div 1000"
            zoneless = f"timestampadd(MICROSECOND, {micros}, TIMESTAMP_NTZ'1970-01-01 00:00:00')"
            frame = frame.withColumn(field.name, F.expr(f"timestamp_micros({micros})" if field.type.tz else zoneless))
    return frame


def _catalog_table(spark: SparkSession, name: str) -> Input:
    if not spark.catalog.tableExists(name):
        raise InputError(f"'{name}' is neither a table in the catalog nor a path under the working directory.")
    described = spark.sql(f"DESCRIBE EXTENDED {name}").collect()
    if not any(row[0] == "Provider" and row[1].casefold() == "delta" for row in described):
        with suppress(PySparkException):  # a catalog may grant a table and not its files
            return _unpinned(spark.table(name), name.casefold())
        return Input(spark.table(name), name.casefold(), None)
    version = newest_version(spark, name)
    return Input(spark.read.option("versionAsOf", version).table(name), name.casefold(), version)


@contextmanager
def blaming_where(where: str | None) -> Iterator[None]:
    """A condition that parses can still fail on the rows, and is then the only cast or arithmetic that can."""
    try:
        yield
    except (ArithmeticException, DateTimeException, NumberFormatException) as error:
        if where is None:
            raise
        raise InputError(f"`where` fails on the input: {first_line(error)}") from None


def filtered(frame: DataFrame, where: str, run_date: datetime.date | None) -> DataFrame:
    """The rows that pass a SQL condition, in which `:run_date` is a bound parameter."""
    # Delta's parser does not bind SQL parameters, so the date is bound as a constant column.
    condition = _QUOTED_OR_PARAMETER.sub(lambda match: match[1] or _RUN_DATE_COLUMN, where)
    dated = frame.withColumn(_RUN_DATE_COLUMN, F.lit(run_date)) if run_date else frame
    try:
        return dated.where(condition).drop(_RUN_DATE_COLUMN)
    except AnalysisException as error:
        raise InputError(f"`where` is not a valid condition on the input: {first_line(error)}") from None
