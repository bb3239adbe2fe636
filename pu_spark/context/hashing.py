"""Entity values and whole records as 64-bit hashes, which are all that context knows of them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.context.neighbours import NO_VALUE
from pu_spark.core.draws import scramble
from pu_spark.core.jit import kernel

_FNV_START = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3
_SPACE = 32


def text_hashes(texts: pa.Array) -> np.ndarray:
    """A hash of each text, and NO_VALUE for one that is null or holds only white space."""
    texts = pa.concat_arrays([texts.cast(pa.large_binary()).fill_null(b"")])
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1)
    hashes = _fnv_hashes(np.frombuffer(data or b"", np.uint8).copy(), starts.copy())
    return np.where(hashes == 0, NO_VALUE, scramble(hashes, "text"))


@kernel
def _fnv_hashes(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """FNV-1a of each run of bytes, and 0 for a blank one."""
    hashes = np.zeros(len(starts) - 1, np.uint64)
    for row in range(len(hashes)):
        bits = np.uint64(_FNV_START)
        is_blank = True
        for byte in data[starts[row] : starts[row + 1]]:
            bits = (bits ^ np.uint64(byte)) * np.uint64(_FNV_PRIME)
            is_blank &= byte <= _SPACE
        if not is_blank:
            hashes[row] = bits
    return hashes


def value_hashes(values: pd.Series) -> np.ndarray:
    """A hash of each value of a column in its plain form: strings or floats."""
    if values.dtype == object:
        return text_hashes(pa.array(values, pa.large_string()))
    numbers = values.to_numpy(np.float64) + 0.0  # so that both zeros are one value
    return np.where(np.isnan(numbers), NO_VALUE, scramble(numbers.view(np.uint64), "number"))


def combined(hashes: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """One hash for each row of these columns of hashes."""
    mixed = np.zeros(rows, np.uint64)
    for column in hashes:
        mixed = scramble(mixed ^ column, "combined")
    return mixed
