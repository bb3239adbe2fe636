"""Hands Spark the rows of text files, which the driver parses."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pu_spark.core.errors import InputError
from pu_spark.data import locations
from pu_spark.data.files.listing import DataFile, check_unchanged
from pu_spark.data.text import TextColumns, TextOptions, read_text
from pu_spark.engines.interface import Warn
from pu_spark.engines.spark.file_systems import fetch, list_files
from pu_spark.engines.spark.paths import spark_path
from pu_spark.engines.spark.places import shares_disk
from pu_spark.engines.spark.versions import from_arrow

MOST_BYTES_THROUGH_DRIVER = 100 * 10**6  # Spark Connect's limit for a message is 128 MB


def _check_size(size: int, name: str) -> None:
    if size > MOST_BYTES_THROUGH_DRIVER:
        raise InputError(
            f"{name} holds over {MOST_BYTES_THROUGH_DRIVER / 10**6:,.0f} MB of text. That is the limit on a cluster, "
            "over Spark Connect and for a URI, where text passes through the driver's memory. Convert it to Parquet "
            "or Delta, or run on a local master with the file on its disk."
        )


def read_text_files(
    spark: SparkSession,
    location: str,
    files: list[DataFile],
    options: TextOptions,
    columns: TextColumns,
    warn: Warn,
    most_rows: int | None,
) -> DataFrame:
    """A copy of the files' rows, which later changes to the files cannot reach."""
    is_remote = locations.is_uri(files[0].path)
    if is_remote or not shares_disk(spark):
        _check_size(sum(file.size for file in files), files[0].name)
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as folder:
        copies = fetch(spark, files, Path(folder)) if is_remote else [Path(file.path) for file in files]
        text_files = [file.as_text_file(copy) for file, copy in zip(files, copies, strict=True)]
        frame = _frame_of(spark, read_text(text_files, options, columns, warn, most_rows), files[0].name)
    check_unchanged(files, list_files(spark, location), files[0].name)
    return frame


def _frame_of(spark: SparkSession, parts: Iterator[pa.Table], name: str) -> DataFrame:
    first = next(parts)
    is_empty = [pa.types.is_null(type_) for type_ in first.schema.types]
    # Columns go by position, because Spark stumbles on some names. Parquet has no type for a column of nothing.
    schema = pa.schema(
        [(f"c{at}", pa.bool_() if is_empty[at] else field.type) for at, field in enumerate(first.schema)]
    )
    plain = (part.rename_columns(schema.names).cast(schema) for part in chain([first], parts))
    spark_schema = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    if shares_disk(spark):
        folder = tempfile.mkdtemp(prefix="pu-spark-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        with pq.ParquetWriter(Path(folder, "input.parquet"), schema, use_dictionary=False) as writer:
            for part in plain:
                writer.write_table(part)
        frame = spark.read.schema(spark_schema).parquet(spark_path(spark, folder))
    else:
        held = []
        for part in plain:
            held.append(part)
            _check_size(sum(each.nbytes for each in held), name)
        frame = from_arrow(spark, pa.concat_tables(held), spark_schema)
    columns = [F.lit(None) if empty else F.col(column) for column, empty in zip(schema.names, is_empty, strict=True)]
    return frame.select(columns).toDF(*first.column_names)
