"""A list of ids, in whatever form a user has it."""

import io
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pu_spark.core.errors import InputError
from pu_spark.engines.reading import Schema
from pu_spark.store import locations

_TEXT_ENDINGS = (".csv", ".txt")


def for_pandas(positives: Any, ids: list[str]) -> pd.DataFrame:
    if isinstance(positives, str | PathLike):
        return _from_local_path(Path(positives).expanduser(), ids)
    if hasattr(positives, "toArrow"):
        return positives.toArrow().to_pandas(integer_object_nulls=True)
    if isinstance(positives, pd.DataFrame):
        return positives
    if not isinstance(positives, Iterable):
        raise InputError(f"`positives` must be a list of ids, a frame or a path, but is {positives!r}.")
    return pd.DataFrame(list(positives), columns=ids, dtype=object)


def for_spark(spark: Any, positives: Any, ids: list[str]) -> Any:
    from pyspark.errors import AnalysisException

    from pu_spark.store.inputs import first_line, open_table

    if hasattr(positives, "toArrow"):
        return positives
    if isinstance(positives, str | PathLike):
        location = str(positives)
        if not location.lower().endswith(_TEXT_ENDINGS):
            return open_table(spark, location).frame
        if locations.is_uri(location):
            try:
                files = spark.read.format("binaryFile").load(location).select("content").collect()
            except AnalysisException as error:
                raise InputError(f"`positives` cannot be read: {first_line(error)}") from None
            positives = _from_csv([bytes(file.content) for file in files], ids)
    try:
        return spark.createDataFrame(pa.Table.from_pandas(for_pandas(positives, ids), preserve_index=False))
    except pa.ArrowException as error:
        raise InputError(f"`positives` must hold ids of one type: {error}") from None


def _from_local_path(path: Path, ids: list[str]) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"There is nothing at {path}, which `positives` names.")
    if path.suffix.lower() in _TEXT_ENDINGS:
        return _from_csv(
            [file.read_bytes() for file in (sorted(path.glob("[!._]*")) if path.is_dir() else [path])], ids
        )
    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, which takes Spark to read. Pass `positives` as a frame.")
    return pd.read_parquet(path)


def _from_csv(files: list[bytes], ids: list[str]) -> pd.DataFrame:
    if not any(files):
        raise InputError("The list of positives is empty.")
    return pd.concat(_csv_ids(data, ids) for data in files if data)


def _csv_ids(data: bytes, ids: list[str]) -> pd.DataFrame:
    """The id columns alone, as text. A single column needs no header."""
    try:
        rows = pd.read_csv(io.BytesIO(data), header=None, dtype=str, keep_default_na=False, na_values=[""])
    except ValueError as error:
        raise InputError(f"The list of positives cannot be read as UTF-8 CSV: {error}") from None
    header = [str(name).strip() for name in rows.iloc[0]]
    if len(header) == len(ids) == 1 and header[0].casefold() != ids[0].casefold():
        return rows.set_axis(ids, axis=1)
    names = Schema("the list of positives", [(name, "category", "string") for name in header]).find_ids(ids)
    return rows.iloc[1:].set_axis(header, axis=1)[names].set_axis(ids, axis=1)
