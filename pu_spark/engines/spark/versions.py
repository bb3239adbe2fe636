"""All that differs between Spark 3.5 and Spark 4. Spark 3.5 gains no features, so its private calls will not move."""

import re
from importlib.metadata import version
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.errors import ArithmeticException, DateTimeException, NumberFormatException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

SPARK_LINE = ".".join(pyspark.__version__.split(".")[:2])
IS_SPARK_3 = SPARK_LINE.startswith("3.")
JAVA_VERSIONS = "8, 11 or 17" if IS_SPARK_3 else "17, 21 or 25"
# Spark 3.5 cannot cap a batch's bytes, so its batches keep their smaller default of rows.
BATCH_SETTINGS = (
    {}
    if IS_SPARK_3
    else {"spark.sql.execution.arrow.maxRecordsPerBatch": "32768", "spark.sql.execution.arrow.maxBytesPerBatch": "16m"}
)
_ROWS_A_PARTITION = 32_768


def delta_package() -> str:
    """The Maven name of the jar that goes with the installed pyspark and delta-spark."""
    delta = version("delta-spark")
    if IS_SPARK_3:
        return f"io.delta:delta-spark_2.12:{delta}"
    if delta.startswith("4.0."):
        return f"io.delta:delta-spark_2.13:{delta}"
    return f"io.delta:delta-spark_{SPARK_LINE}_2.13:{delta}"


def is_connect(spark: SparkSession) -> bool:
    """Whether the session is a client of Spark Connect, which has no JVM and no disk in common with its server."""
    return ".connect." in type(spark).__module__


def is_bad_value(error: Exception) -> bool:
    """Whether a cast or some arithmetic failed on a row. Spark 3.5 says so only in the text of a failed job."""
    if IS_SPARK_3 and re.search(r"Spark(Arithmetic|DateTime|NumberFormat)Exception", str(error)):
        return True
    return isinstance(error, ArithmeticException | DateTimeException | NumberFormatException)


def to_arrow(frame: DataFrame) -> pa.Table:
    """All of a frame's rows, on the driver."""
    if not IS_SPARK_3:
        return frame.toArrow()
    old: Any = frame
    if is_connect(frame.sparkSession):
        return old._to_table()[0]
    batches = old._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def from_arrow(spark: SparkSession, rows: pa.Table, schema: StructType) -> DataFrame:
    """A frame of these rows. Spark 3.5's public way is through pandas, which alters large integers and times."""
    if not IS_SPARK_3:
        return spark.createDataFrame(rows, schema)
    old: Any = spark
    rows = rows.cast(to_arrow_schema(schema)).combine_chunks()
    if is_connect(spark):
        from pyspark.sql.connect import dataframe, plan

        return dataframe.DataFrame.withPlan(plan.LocalRelation(rows, schema.json()), old)  # type: ignore[attr-defined]
    from pyspark.sql.pandas.serializers import ArrowStreamSerializer

    bridge = old._jvm.PythonSQLUtils
    batches = old._sc._serialize_to_jvm(
        rows.to_batches(_ROWS_A_PARTITION),
        ArrowStreamSerializer(),
        bridge.readArrowStreamFromFile,
        old._jvm.ArrowIteratorServer,
    )
    return DataFrame(bridge.toDataFrame(batches, schema.json(), old._jsparkSession), old)
