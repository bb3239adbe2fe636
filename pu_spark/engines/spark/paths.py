"""Paths and names as Spark wants them, and the Delta table at a path."""

import re
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from pu_spark.data import locations
from pu_spark.engines.spark.versions import is_connect

_NO_TABLE = ("PATH_NOT_FOUND", "DELTA_MISSING_DELTA_TABLE", "DELTA_PATH_DOES_NOT_EXIST", "DELTA_TABLE_NOT_FOUND")
# Reader options under which a path may hold any character. Hadoop's patterns and checksum files both fail on a colon.
EXACT_PATHS = {
    "__globPaths__": "false",
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}


def qualified(spark: SparkSession, path: str) -> str:
    """A user's path as the cluster means it: with no scheme, it is on Hadoop's default file system.

    The path stays as it is where that is the local disk, and over Spark Connect, where the server decides.
    """
    if locations.is_uri(path) or path.startswith("~") or is_connect(spark):
        return path
    classic: Any = spark
    hadoop = classic._jvm.org.apache.hadoop.fs
    file_system = hadoop.FileSystem.get(classic._jsparkSession.sessionState().newHadoopConf())
    if file_system.getUri().getScheme() == "file":
        return path
    return hadoop.Path(file_system.getWorkingDirectory(), path).toString()


def path_here(spark: SparkSession, path: str) -> str | None:
    """A qualified path on this process's own disk, or None if it is elsewhere."""
    return None if is_connect(spark) else locations.local_path(path)


def spark_path(spark: SparkSession, path: str) -> str:
    """A qualified path with the local disk named outright, because a cluster's default may be another."""
    is_bare_here = not locations.is_uri(path) and not is_connect(spark)
    return ("file:" if is_bare_here else "") + locations.absolute(path)


def sql_name(name: str) -> str:
    """A catalog name as SQL, which wants backticks round a part with a hyphen."""
    return ".".join(f"`{part}`" if "-" in part and "`" not in part else part for part in locations.name_parts(name))


def without_wildcards(path: str) -> str:
    """The pattern that matches only this path. Spark reads every path as a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def has_condition(error: Exception, *conditions: str) -> bool:
    """Whether Spark's error is of one of these classes. Only its text says so on every version and over Connect."""
    return any(f"[{condition}]" in str(error) for condition in conditions)


def delta_at(spark: SparkSession, path: str) -> DataFrame | None:
    """The Delta table at a path, or None when there is none."""
    try:
        frame = spark.read.format("delta").load(spark_path(spark, path))
        return frame if frame.columns else None
    except AnalysisException as error:
        if has_condition(error, *_NO_TABLE):
            return None
        raise


def newest_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]
