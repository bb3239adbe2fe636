"""Ids as text, which is how they are hashed and matched, so that 7 and '7' are the same row."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pu_spark.core.errors import InputError, listing
from pu_spark.data.schema import is_string, standard_type

# From these sizes on, a float cannot tell one whole number from the next.
EXACT_BELOW = {pa.float32(): 2.0**24, pa.float64(): 2.0**53}
_SPARK_HASH_SEED = 42
_HASHED_AT_ONCE = 16_384  # each becomes a Python object meanwhile

Ids: TypeAlias = pa.Array | pa.ChunkedArray


def id_text(values: Ids) -> Ids:
    """The bytes of each id as Spark would spell it. Null for a float that has a fraction or may be rounded."""
    if pa.types.is_floating(values.type):
        is_whole = pc.equal(pc.floor(values), values)
        is_exact = pc.less(pc.abs(values), EXACT_BELOW[values.type])
        values = pc.if_else(pc.and_(is_whole, is_exact), values, None).cast(pa.int64(), safe=False)
    elif pa.types.is_timestamp(values.type):
        values = values.cast(standard_type(values.type), safe=False).cast(pa.int64())
    if standard_type(values.type) != pa.binary():
        values = values.cast(pa.large_string())
    return values.cast(pa.large_binary())


def id_texts(ids: pa.Table) -> pa.Table:
    """A table of ids as text, in columns named id0, id1 and so on. Engines take ids in this form."""
    return pa.table({f"id{position}": id_text(column) for position, column in enumerate(ids.columns)})


def as_tuples(rows: pa.Table) -> list[tuple]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def spelled(texts: pa.Table) -> list[str]:
    """Each id of `id_texts`, for a message."""
    return [", ".join(part.decode(errors="replace") for part in parts) for parts in as_tuples(texts)]


def hash_keys(texts: list[pa.Array], seed: int) -> np.ndarray:
    """Each row's key: Spark's `xxhash64` of the seed and then each text, skipping nulls as it does."""
    digest = xxhash.xxh64_intdigest
    keys = np.full(len(texts[0]), digest(str(seed).encode(), _SPARK_HASH_SEED), np.uint64)
    for column in texts:
        for start in range(0, len(keys), _HASHED_AT_ONCE):
            part = column[start : start + _HASHED_AT_ONCE]
            rows = start + np.flatnonzero(part.is_valid())
            values = part.drop_null().to_numpy(zero_copy_only=False)
            keys[rows] = np.fromiter(map(digest, values, keys[rows].tolist()), np.uint64, len(rows))
    return keys


def respelled(values: Ids, id_type: pa.DataType, origin: str) -> Ids:
    """Ids from a list or a file of verdicts, written as an id column of this type writes them: ' 007' becomes 7."""
    _check_not_rounded(values, origin)
    if not is_string(values.type) or is_string(id_type):
        return values
    values = pc.replace_substring_regex(values, r"^\s*\+?(-?)0*(\d+)(?:\.0*)?\s*$", r"\1\2")
    if not (pa.types.is_timestamp(id_type) or pa.types.is_decimal(id_type)):
        return values
    try:
        return values.cast(id_type)
    except pa.ArrowInvalid as error:
        raise InputError(f"The ids of {origin} do not match the job's: {error}") from None


def _check_not_rounded(values: Ids, origin: str) -> None:
    if is_string(values.type):  # as pandas saves a float
        values = values.filter(pc.match_substring_regex(values, r"^-?\d{16,}\.0$")).cast(pa.float64())
    if pa.types.is_floating(values.type):
        inexact = values.filter(pc.and_(id_text(values).is_null(), pc.invert(pc.is_nan(values))))
        if len(inexact):
            raise InputError(
                f"{origin} holds ids as floating-point numbers that have a fraction or may have been rounded, such as "
                f"{listing(inexact[:3].to_pylist())}. Export them again as text or whole numbers."
            )
