"""Random choices as functions of a row's key, so that no result depends on row order or partitioning.

A key is a uint64 hashed from the seed and the row's id. Each `purpose` gives draws independent of the others.
"""

import numpy as np
import xxhash

FOLDS = 5


def stream(*purpose: object) -> int:
    """A 64-bit number that stands for one purpose."""
    return xxhash.xxh64_intdigest("/".join(map(str, purpose)).encode())


def scramble(keys: np.ndarray, *purpose: object) -> np.ndarray:
    """Fresh uniform 64 bits for each key, by the SplitMix64 finalizer."""
    bits = keys + np.uint64(stream(*purpose))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(keys: np.ndarray, *purpose: object) -> np.ndarray:
    """A number in [0, 1) for each key."""
    return (scramble(keys, *purpose) >> np.uint64(11)) * 2.0**-53


def choice(keys: np.ndarray, options: int, *purpose: object) -> np.ndarray:
    """A whole number below `options` for each key."""
    return (uniform(keys, *purpose) * options).astype(np.intp)


def folds(keys: np.ndarray, count: int | None = None) -> np.ndarray:
    """The fold in which each key is held out. A fitted model passes the `count` that it was fitted with."""
    return choice(keys, count or FOLDS, "fold")


def sampling_bound(rate: float) -> int:
    """A sample at this rate holds the rows whose key, read as a signed number, is at most this."""
    return int(rate * 2**64) - 2**63 - 1
