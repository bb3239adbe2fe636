"""Fetches remote text files through Spark, and hands Spark a parsed table. Nothing else here imports it."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pu_spark.core.errors import InputError
from pu_spark.store import locations
from pu_spark.store.text_files.files import (
    TextFile,
    check_all_text,
    has_text_ending,
    is_data,
    is_text_file,
    local_files,
    local_path,
)
from pu_spark.store.text_files.options import FileOptions, Wanted
from pu_spark.store.text_files.table import typed_parts

MOST_BYTES_THROUGH_DRIVER = 100 * 10**6  # Spark Connect's limit for a message is 128 MB


def path_in(uri: str) -> str:
    return re.sub(r"^[\w+.-]+:(//[^/]*)?", "", uri)


def most_bytes(spark: SparkSession) -> int | None:
    """None where executors can read the driver's disk."""
    is_local = not locations.is_connect(spark) and str(spark.conf.get("spark.master", "")).startswith("local")
    return None if is_local else MOST_BYTES_THROUGH_DRIVER


def _check_size(size: int, most: int | None, name: str) -> None:
    if most is not None and size > most:
        raise InputError(
            f"{name} holds over {most / 10**6:,.0f} MB of text. That is the limit on a cluster, over Spark Connect and "
            "for a URI, where text passes through the driver's memory. Convert it to Parquet or Delta, or run on a "
            "local master with the file on its disk."
        )


@contextmanager
def text_files_at(spark: SparkSession, location: str, most: int | None = None) -> Iterator[list[TextFile]]:
    """Files on this machine, or none where the location holds something else."""
    name = locations.without_secrets(location)
    if local_path(location) is not None:
        files = local_files(location) if is_text_file(location) else []
        _check_size(sum(file.path.stat().st_size for file in files), most, name)
        yield files
        return
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as folder:
        could_be_text = has_text_ending(location) or _holds_text(spark, location)
        yield _fetched(spark, location, name, Path(folder)) if could_be_text else []


def _holds_text(spark: SparkSession, folder: str) -> bool:
    """One pattern, one level deep, because listing all of a large table only to learn that it is not text is slow."""
    try:
        pattern = folder.rstrip("/") + "/*.{csv,CSV,tsv,txt,json,jsonl,ndjson,gz}"
        return bool(spark.read.format("binaryFile").load(pattern).inputFiles())
    except AnalysisException:
        return False


def _fetched(spark: SparkSession, location: str, name: str, folder: Path) -> list[TextFile]:
    """Spark holds the credentials, and knows every scheme that the cluster does."""
    try:
        found = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(location)
    except AnalysisException as error:
        if error.getCondition() != "PATH_NOT_FOUND":
            raise
        raise InputError(f"There is nothing at {name}.") from None
    root = path_in(location).rstrip("/") + "/"

    def within(path: str) -> tuple[str, ...]:
        return tuple(path_in(path).removeprefix(root).split("/")) if path_in(path).startswith(root) else ()

    listed = found.select("path", "length").collect()
    sizes = {path: size for path, size in listed if not within(path) or is_data(within(path))}
    if not any(map(has_text_ending, sizes)) or any(path.endswith(".parquet") for path in sizes):
        return []
    check_all_text(list(sizes))
    _check_size(sum(sizes.values()), MOST_BYTES_THROUGH_DRIVER, name)
    files: list[TextFile] = []
    for path, content in found.where(F.col("path").isin(list(sizes))).select("path", "content").toLocalIterator():
        files.append(TextFile(folder / str(len(files)), locations.without_secrets(path), within(path)[:-1]))
        files[-1].path.write_bytes(content)
    return sorted(files, key=lambda file: file.name)


def read_files(
    spark: SparkSession, files: list[TextFile], options: FileOptions, wanted: Wanted, warn: Callable[[str], None]
) -> DataFrame:
    """A copy of the files' rows, which later changes to the files cannot reach."""
    parts = typed_parts(files, options, wanted, warn)
    first = next(parts)
    # Columns go by position, because Spark stumbles on some names. Parquet has no type for a column of nothing.
    fields = [
        (f"c{at}", pa.bool_() if pa.types.is_null(type_) else type_) for at, type_ in enumerate(first.schema.types)
    ]
    schema = pa.schema(fields)
    plain = (part.rename_columns(schema.names).cast(schema) for part in chain([first], parts))
    spark_schema = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    if (most := most_bytes(spark)) is None:
        folder = tempfile.mkdtemp(prefix="pu-spark-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        with pq.ParquetWriter(Path(folder, "input.parquet"), schema, use_dictionary=False) as writer:
            for part in plain:
                writer.write_table(part)
        frame = spark.read.schema(spark_schema).parquet(locations.spark_path(folder))
    else:
        held, size = [], 0
        for part in plain:
            held.append(part)
            _check_size(size := size + part.nbytes, most, files[0].name)
        frame = spark.createDataFrame(pa.concat_tables(held), spark_schema)
    columns = [
        F.lit(None) if pa.types.is_null(type_) else F.col(name)
        for name, type_ in zip(schema.names, first.schema.types, strict=True)
    ]
    return frame.select(columns).toDF(*first.column_names)
