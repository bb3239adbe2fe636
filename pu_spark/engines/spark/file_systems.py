"""Lists, inspects and fetches files, on this machine or wherever the session's Hadoop can reach."""

import io
import os
import pickle
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pu_spark.core.errors import InputError
from pu_spark.core.secrets import without_secrets
from pu_spark.data import locations
from pu_spark.data.files.footers import Footer, read_footer
from pu_spark.data.files.listing import DataFile, fixed_steps, is_hidden, local_files
from pu_spark.data.text import has_text_ending
from pu_spark.engines.local.engine import local_footers
from pu_spark.engines.spark.paths import EXACT_PATHS, has_condition, spark_path, without_wildcards
from pu_spark.engines.spark.versions import is_connect

_FOOTERS_AT_ONCE = 16
_LONGEST_FOOTER = 2**25  # bytes


def list_files(spark: SparkSession, location: str) -> list[DataFile]:
    """The files at a path, a folder or a pattern. Text at a plain path is on this machine, even over Spark Connect."""
    if (path := locations.local_path(location)) is not None:
        files = local_files(path)
        if not is_connect(spark) or any(has_text_ending(file.path) for file in files):
            return files
    uri = spark_path(spark, location)
    if files := _listed(spark, without_wildcards(uri), len(_steps(uri))):
        return files
    if "**" in uri:  # Hadoop takes it for `*`, and would miss the files at any other depth
        raise InputError(f"{without_secrets(location)} has `**`, which only local paths may. Name the folder alone.")
    matches = _listed(spark, uri, len(fixed_steps(_steps(uri))))
    return [file for file in matches if not any(map(is_hidden, file.within))]


def _listed(spark: SparkSession, pattern: str, depth: int) -> list[DataFile]:
    """`depth` is the number of steps to the table's own folder."""
    try:
        found = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)
    except AnalysisException as error:
        if not has_condition(error, "PATH_NOT_FOUND"):
            raise
        return []
    rows = found.select("path", "length", F.unix_millis("modificationTime")).collect()
    return [DataFile(path, size, time, _steps(path)[depth:]) for path, size, time in sorted(rows)]


def _steps(uri: str) -> tuple[str, ...]:
    """The names along a URI's path."""
    return Path(re.sub(r"^[\w+.-]+:(//[^/]*)?", "", uri) or "/").parts


def read_footers(spark: SparkSession, files: list[DataFile]) -> list[Footer]:
    if not locations.is_uri(files[0].path):
        return local_footers(files)
    if is_connect(spark):
        return _footers_from_executors(spark, files)

    def footer_of(file: DataFile) -> Footer:
        with _HadoopFile(spark, file) as stream:
            return read_footer(stream, file.name)

    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        return list(pool.map(footer_of, files))


class _HadoopFile(io.RawIOBase):
    """A file that is read through the session's JVM, which holds the credentials and knows every scheme."""

    def __init__(self, spark: Any, file: DataFile) -> None:
        path = spark._jvm.org.apache.hadoop.fs.Path(file.path)
        self._stream = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()).open(path)
        self._read_bytes = spark._jvm.org.apache.commons.io.IOUtils.toByteArray
        self._size = file.size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = max(self._position, 0)
        left = self._size - start
        self._stream.seek(start)
        data = bytes(self._read_bytes(self._stream, left if size < 0 else min(size, left)))
        self._position += len(data)
        return data

    def close(self) -> None:
        self._stream.close()
        super().close()


def _contents(spark: SparkSession, files: list[DataFile]) -> DataFrame:
    return spark.read.format("binaryFile").options(**EXACT_PATHS).load([file.path for file in files])


def _footers_from_executors(spark: SparkSession, files: list[DataFile]) -> list[Footer]:
    """Spark Connect can only read a file whole, so executors do, and keep its end."""

    def parse(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            for path, end in frame.itertuples(index=False):
                try:
                    footer: Footer | InputError = read_footer(io.BytesIO(end), without_secrets(path))
                except InputError as error:
                    footer = error
                yield pd.DataFrame({"path": [path], "footer": [pickle.dumps(footer)]})

    ends = _contents(spark, files).select("path", F.expr(f"substring(content, -least(length, {_LONGEST_FOOTER}))"))
    found = {path: pickle.loads(data) for path, data in ends.mapInPandas(parse, "path string, footer binary").collect()}
    for footer in found.values():
        if isinstance(footer, InputError):
            raise footer
    return [found[file.path] for file in files]


def fetch(spark: SparkSession, files: list[DataFile], folder: Path) -> list[Path]:
    """Copy small remote files into a folder, and give each one's copy."""
    copies = {file.path: folder / str(number) for number, file in enumerate(files)}
    for path, content in _contents(spark, files).select("path", "content").toLocalIterator():
        copies[path].write_bytes(content)
    return list(copies.values())
