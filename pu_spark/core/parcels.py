"""Work on rows that share a key. Arrays travel in parcels, each addressed to the bucket that its keys fall in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pu_spark.core.errors import InputError

Parcel = tuple[int, Any]  # a bucket's number, and anything that can be pickled


class Parcels(ABC):
    """Parcels that an engine holds. Only those of one bucket need to fit in memory together.

    `regroup` and `union` use the parcels up.
    """

    @abstractmethod
    def regroup(self, work: Callable[[int, list[Any]], Iterable[Parcel]]) -> "Parcels":
        """The parcels that `work` makes from each bucket's number and its contents, which come in any order."""

    @abstractmethod
    def union(self, other: "Parcels") -> "Parcels":
        """These parcels and those."""

    @abstractmethod
    def cached(self) -> AbstractContextManager["Parcels"]:
        """The same parcels, worked out only once while the block lasts."""

    @abstractmethod
    def gather(self, bucket: int) -> list[Any]:
        """The contents of one small bucket."""


class Numbers(NamedTuple):
    """New columns for all the rows whose keys fall in one bucket."""

    keys: np.ndarray  # distinct
    columns: dict[str, np.ndarray]  # floats of any width

    def at(self, keys: np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
        """These columns for these keys, all of which must be present."""
        rows = pd.Index(self.keys).get_indexer(keys)
        if (rows < 0).any():
            raise InputError("The input changed during the run. Run again when nothing is writing to it.")
        return {name: self.columns[name].take(rows).astype(np.float32) for name in names}


def by_bucket(keys: np.ndarray, buckets: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each bucket that some of these 64-bit hashes fall in, with their positions."""
    numbers = (keys % np.uint64(buckets)).astype(np.min_scalar_type(buckets))
    order = np.argsort(numbers, kind="stable")
    ends = np.cumsum(np.bincount(numbers, minlength=buckets))
    for bucket, positions in enumerate(np.split(order, ends[:-1])):
        if len(positions):
            yield bucket, positions
