"""Arrow columns to the plain forms that the encoder needs, and to text for people."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.data.ids import id_text
from pu_spark.data.schema import is_list, is_string, standard_type
from pu_spark.features.columns import TAG_SEPARATOR, Kind

_SHOWN_CHARACTERS = 200


def standardized(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The values as one array of their standard type. Strings are large, so that a column may pass 2 GB."""
    type_ = _roomy(standard_type(values.type))
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type != type_ or is_list(type_):  # equal types of list may still name their items differently
        values = values.cast(options=pc.CastOptions(type_, allow_time_truncate=True))
    if isinstance(values, pa.ChunkedArray):  # combining copies even a lone chunk
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def _roomy(type_: pa.DataType) -> pa.DataType:
    if is_list(type_):
        return pa.large_list(type_.value_type)
    return pa.large_string() if is_string(type_) else type_


def plain_values(array: pa.Array, kind: Kind) -> pd.Series:
    """A standardized column in the form that `features.columns` gives for its kind."""
    if array.null_count == len(array):
        return pd.Series(np.full(len(array), None, object))
    if kind in ("vector", "tags"):
        lists = pa.concat_arrays([array])  # so that a slice's offsets count from 0
        items = _floats(lists.values) if kind == "vector" else lists.values.cast(pa.string()).fill_null("")
        array = pa.LargeListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
        array = array if kind == "vector" else pc.binary_join(array, TAG_SEPARATOR)
    elif array.type == pa.binary():  # an entity, in the spelling of Spark's `hex`
        array = pa.array([None if each is None else each.hex().upper() for each in array.to_pylist()], pa.string())
    elif kind in ("category", "text"):
        array = array if is_string(array.type) else id_text(array).cast(pa.large_string())
    else:
        array = _floats(array)
    values = array.to_numpy(zero_copy_only=False)
    return pd.Series(values, dtype=values.dtype, copy=False)  # left to guess, pandas 3 gives strings a type of its own


def _floats(array: pa.Array) -> pa.Array:
    if pa.types.is_float64(array.type):
        return array
    if pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type):
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_date(array.type):
        array = array.cast(pa.int32())
    elif pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # Arrow's direct cast is not correctly rounded, and Spark's is
    return array.cast(pa.float64(), safe=False)


def value_sizes(array: pa.Array, kind: Kind) -> np.ndarray:
    """Each value's size: items for a vector, else bytes."""
    if array.null_count == len(array):
        return np.zeros(len(array), np.int64)
    if kind == "vector":
        return pc.list_value_length(array).fill_null(0).to_numpy()
    if not is_string(array.type):
        array = pa.array(plain_values(array, kind), pa.large_string())
    return pc.binary_length(array).fill_null(0).to_numpy()


def shown_values(values: pa.Array | pa.ChunkedArray, most: int = _SHOWN_CHARACTERS) -> list[str | None]:
    """Each value as short text, the same on every engine. Times with a zone are in UTC."""
    array = standardized(values)
    if array.type == pa.float32():
        array = array.cast(pa.string()).cast(pa.float64())  # the digits that were meant, not their binary tail
    texts = [_shown(value) for value in array.to_pylist()]
    return [text and text[:most] for text in texts]


def _shown(value: Any) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case bytes():
            return value.hex()
        case list():
            return "[" + ", ".join("null" if item is None else str(_shown(item)) for item in value) + "]"
        case datetime.datetime():
            return str(value.replace(tzinfo=None))
    return str(value) if value == value else None
