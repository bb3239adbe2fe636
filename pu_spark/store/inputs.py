"""Opens a table by path or catalog name, so that every pass over it sees the same rows."""

import datetime
from dataclasses import dataclass

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from pu_spark.core.errors import InputError
from pu_spark.engines.spark_columns import quoted
from pu_spark.store import locations


@dataclass(frozen=True)
class Input:
    frame: DataFrame
    name: str  # the absolute path or the table name, without credentials
    version: int | None  # of a Delta table


def first_line(error: BaseException) -> str:
    """What went wrong, without the plan or the stack that Spark appends."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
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


def _newest_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]


def open_table(spark: SparkSession, location: str) -> Input:
    if locations.could_be_catalog_name(location):
        return _catalog_table(spark, location)
    path, name = locations.spark_path(location), locations.without_secrets(locations.absolute(location))
    if delta_at(spark, location) is not None:
        version = _newest_version(spark, f"delta.{quoted(path)}")
        return Input(spark.read.format("delta").option("versionAsOf", version).load(path), name, version)
    try:
        frame = spark.read.parquet(path)
    except Exception as error:
        if isinstance(error, PySparkException) and error.getCondition() == "PATH_NOT_FOUND":
            raise InputError(f"There is nothing at {name}. Paths count from the working directory.") from None
        raise InputError(f"{name} cannot be read as Delta or Parquet: {first_line(error)}") from None
    # pandas saves a filtered frame's row numbers under this name. They are not data.
    return Input(frame.drop("__index_level_0__"), name, None)


def _catalog_table(spark: SparkSession, name: str) -> Input:
    if not spark.catalog.tableExists(name):
        raise InputError(f"'{name}' is neither a table in the catalog nor a path under the working directory.")
    described = spark.sql(f"DESCRIBE EXTENDED {name}").collect()
    if not any(row[0] == "Provider" and row[1].casefold() == "delta" for row in described):
        return Input(spark.table(name), name.casefold(), None)
    version = _newest_version(spark, name)
    return Input(spark.read.option("versionAsOf", version).table(name), name.casefold(), version)


def filtered(frame: DataFrame, where: str, run_date: datetime.date | None) -> DataFrame:
    """The rows that pass a SQL condition, in which `:run_date` is a bound parameter."""
    condition = where.replace("{", "{{").replace("}", "}}")
    try:
        arguments = {"run_date": run_date} if run_date else None
        return frame.sparkSession.sql(f"SELECT * FROM {{input}} WHERE (\n{condition}\n)", arguments, input=frame)
    except AnalysisException as error:
        raise InputError(f"`where` is not a valid condition on the input: {first_line(error)}") from None
