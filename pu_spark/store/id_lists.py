"""A list of ids, in whatever form a user has it."""

import io
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pu_spark.core.errors import InputError
from pu_spark.store import locations

_TEXT_ENDINGS = (".csv", ".txt")


def for_pandas(positives: Any, ids: list[str]) -> pd.DataFrame:
    if isinstance(positives, str | PathLike):
        path = Path(positives)
        if not path.exists():
            raise InputError(f"There is nothing at {path}, which `positives` names.")
        return _from_csv(path.read_bytes(), ids) if path.suffix.lower() in _TEXT_ENDINGS else pd.read_parquet(path)
    if hasattr(positives, "toArrow"):
        return positives.toArrow().to_pandas(integer_object_nulls=True)
    if isinstance(positives, pd.DataFrame):
        return positives
    if not isinstance(positives, Iterable):
        raise InputError(f"`positives` must be a list of ids, a frame or a path, but is {positives!r}.")
    return pd.DataFrame(list(positives), columns=ids, dtype=object)


def for_spark(spark: Any, positives: Any, ids: list[str]) -> Any:
    from pu_spark.store.inputs import open_table

    if hasattr(positives, "toArrow"):
        return positives
    if isinstance(positives, str | PathLike):
        location = str(positives)
        if not location.lower().endswith(_TEXT_ENDINGS):
            return open_table(spark, location).frame
        if locations.is_uri(location):
            files = spark.read.format("binaryFile").load(location).select("content").collect()
            positives = pd.concat(_from_csv(bytes(file.content), ids) for file in files)
    return spark.createDataFrame(pa.Table.from_pandas(for_pandas(positives, ids), preserve_index=False))


def _from_csv(data: bytes, ids: list[str]) -> pd.DataFrame:
    """Every value stays text. A single column needs no header."""
    try:
        rows = pd.read_csv(io.BytesIO(data), header=None, dtype=str, keep_default_na=False, na_values=[""])
    except ValueError as error:
        raise InputError(f"The list of positives cannot be read as UTF-8 CSV: {error}") from None
    header = [str(name).strip() for name in rows.iloc[0]]
    if len(header) == len(ids) == 1 and header[0].casefold() != ids[0].casefold():
        return rows.set_axis(ids, axis=1)
    return rows.iloc[1:].set_axis(header, axis=1)
