"""pandas columns to the plain forms that the encoder and the keys need, by way of Arrow's types."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pu_spark.features.columns import TAG_SEPARATOR, Kind

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPARK_HASH_SEED = 42


def to_arrow(series: pd.Series) -> pa.Array | None:
    """None when the values are of no one type."""
    if series.dtype == object and hasattr(next(iter(series.dropna()), None), "toArray"):
        series = series.map(lambda vector: vector.toArray(), na_action="ignore")
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return None
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if isinstance(array, pa.ExtensionArray) and series.dtype == object:  # UUIDs
        return pa.array(series.map(str, na_action="ignore"), from_pandas=True)
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _is_list(type_: pa.DataType) -> bool:
    return pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_)


def kind_of(type_: pa.DataType) -> Kind | None:
    types = pa.types
    if types.is_string(type_) or types.is_large_string(type_) or types.is_string_view(type_):
        return "category"
    if types.is_date(type_):
        return "date"
    if types.is_timestamp(type_):
        return "timestamp"
    if _is_list(type_):
        item = kind_of(type_.value_type)
        return "vector" if item == "number" else "tags" if item == "category" else None
    numeric = (
        types.is_integer,
        types.is_floating,
        types.is_decimal,
        types.is_boolean,
        types.is_duration,
        types.is_null,
    )
    return "number" if any(test(type_) for test in numeric) else None


def type_name(array: pa.Array | None) -> str:
    if array is None:
        return "mixed Python objects"
    # pandas types a column of nothing but nulls as it pleases.
    return "void" if array.null_count == len(array) else str(array.type)


def _floats(array: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type):
        return pc.divide(_microseconds(array).cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_date(array.type):
        array = array.cast(pa.date32()).cast(pa.int32())
    elif pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # Arrow's direct cast is not correctly rounded, and Spark's is
    return array.cast(pa.float64(), safe=False)


def _microseconds(array: pa.Array) -> pa.Array:
    ticks, per_second = array.cast(pa.int64()), _TICKS_A_SECOND[array.type.unit]
    return pc.divide(ticks, 1000) if per_second > 10**6 else pc.multiply(ticks, 10**6 // per_second)


def plain_values(array: pa.Array, kind: Kind) -> pd.Series:
    if array.null_count == len(array):
        return pd.Series(np.full(len(array), None, object))
    if kind in ("vector", "tags"):
        lists = pa.concat_arrays([array.cast(pa.large_list(array.type.value_type))])  # a slice's offsets, from 0
        items = _floats(lists.values) if kind == "vector" else lists.values.cast(pa.string()).fill_null("")
        array = pa.LargeListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
        array = array if kind == "vector" else pc.binary_join(array, TAG_SEPARATOR)
    elif kind not in ("category", "text"):
        array = _floats(array)
    return array.to_pandas().astype(np.float64 if pa.types.is_floating(array.type) else object)


def sizes(array: pa.Array, kind: Kind) -> np.ndarray:
    """Each value's size: items for a vector, else bytes."""
    if array.null_count == len(array):
        return np.zeros(len(array), np.int64)
    if kind == "tags":
        array = pa.array(plain_values(array, kind))
    lengths = pc.list_value_length(array) if kind == "vector" else pc.binary_length(array.cast(pa.large_string()))
    return lengths.fill_null(0).to_numpy()


def id_text(array: pa.Array) -> pa.Array:
    """An id as Spark would spell it, as bytes. It is null where the id is null or has a fraction."""
    if pa.types.is_floating(array.type):
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        array = pc.if_else(whole, array, None).cast(pa.int64(), safe=False)
    elif pa.types.is_timestamp(array.type):
        array = _microseconds(array)
    return (array if pa.types.is_binary(array.type) else array.cast(pa.large_string())).cast(pa.large_binary())


def group_text(array: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(pc.binary_length(text := id_text(array)), 0), None, text)


def hash_keys(texts: list[pa.Array], seed: int) -> np.ndarray:
    """Spark's `xxhash64` of the seed and then each text, skipping nulls as it does."""
    digest = xxhash.xxh64_intdigest
    keys = [digest(str(seed).encode(), _SPARK_HASH_SEED)] * len(texts[0])
    for column in texts:
        values = column.to_numpy(zero_copy_only=False)
        keys = [key if text is None else digest(text, key) for text, key in zip(values, keys, strict=True)]
    return np.array(keys, np.uint64)
