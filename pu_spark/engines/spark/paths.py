"""Paths as Spark wants them, and the Delta table at one."""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from pu_spark.data import locations

_NO_TABLE = ("PATH_NOT_FOUND", "DELTA_MISSING_DELTA_TABLE", "DELTA_PATH_DOES_NOT_EXIST", "DELTA_TABLE_NOT_FOUND")
# Reader options under which a path may hold any character. Hadoop's patterns and checksum files both fail on a colon.
EXACT_PATHS = {
    "__globPaths__": "false",
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}


def spark_path(path: str) -> str:
    """The path with its file system named outright, because a cluster's default may be another."""
    return locations.absolute(path) if locations.is_uri(path) else "file:" + locations.absolute(path)


def without_wildcards(path: str) -> str:
    """The pattern that matches only this path. Spark reads every path as a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def delta_at(spark: SparkSession, path: str) -> DataFrame | None:
    """The Delta table at a path, or None when there is none."""
    try:
        frame = spark.read.format("delta").load(spark_path(path))
        return frame if frame.columns else None
    except AnalysisException as error:
        if error.getCondition() in _NO_TABLE:
            return None
        raise


def newest_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]
