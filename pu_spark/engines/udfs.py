"""The Python that runs on executors."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from pyspark import cloudpickle

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Scorer
from pu_spark.engines.table import Rows, repeated_keys
from pu_spark.features.columns import Column
from pu_spark.features.encoder import Encoder

# Spark's cost of sending a row to Python grows with its columns. From this many on, numbers go faster as one array.
_FEWEST_IN_ARRAY = 25


@dataclass(frozen=True)
class Wire:
    """How rows cross to Python: the key, the label, maybe the group, the features, and last maybe an array of some."""

    grouped: bool
    in_array: list[int]  # positions among the features

    @classmethod
    def of(cls, columns: Sequence[Column], grouped: bool) -> Self:
        numbers = [position for position, column in enumerate(columns) if column.kind == "number"]
        return cls(grouped, numbers if len(numbers) >= _FEWEST_IN_ARRAY else [])

    def rows(self, columns: Sequence[pd.Series]) -> Rows:
        keys = columns[0].to_numpy(np.int64).view(np.uint64)
        groups = columns[2].to_numpy(np.int64).view(np.uint64) if self.grouped else keys
        values = list(columns[2 + self.grouped :])
        if self.in_array:
            numbers = np.concatenate(values.pop().tolist() or [[]]).reshape(-1, len(self.in_array))
            for position, column in zip(self.in_array, numbers.T, strict=True):
                values.insert(position, pd.Series(column, copy=False))
        return Rows(keys, groups, columns[1].to_numpy(np.int32), values)


# A worker keeps its last model from task to task, with all that the model has worked out for itself.
@lru_cache(maxsize=1)
def _unpickled(data: bytes) -> Any:
    return pickle.loads(data)


def scorer(model: Scorer, encoder: Encoder, wire: Wire) -> Callable[..., Any]:
    pickled = cloudpickle.dumps((model, encoder))

    def score(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        model, encoder = _unpickled(pickled)
        for columns in batches:
            yield pd.DataFrame(model.score(wire.rows(columns).encoded(encoder)), copy=False)

    return score


def counter(cells_of: Callable[[Batch], np.ndarray], cells: int, encoder: Encoder, wire: Wire) -> Callable[..., Any]:
    """Each partition gives its counts as one packed value."""
    pickled = cloudpickle.dumps((cells_of, encoder))

    def count(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        (cells_of, encoder), counts = _unpickled(pickled), np.zeros(cells, np.int64)
        for frame in frames:
            np.add.at(counts, cells_of(wire.rows([column for _, column in frame.items()]).encoded(encoder)), 1)
        yield _packed(counts)

    return count


def _packed(counts: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"counts": [zlib.compress(counts.tobytes(), 1)]})


def summed(packed: Iterable[bytes]) -> np.ndarray:
    return np.asarray(sum(np.frombuffer(zlib.decompress(each), np.int64) for each in packed))


def add_counts(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (counts := summed(packed for frame in frames for packed in frame["counts"])).ndim:
        yield _packed(counts)


def key_packer(buckets: int) -> Callable[..., Any]:
    """Packs keys by bucket, so that Spark shuffles a few large values and not a row for each key."""

    def pack(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            keys = np.sort(frame["key"].to_numpy().view(np.uint64))
            parts = np.split(keys, np.searchsorted(keys, np.arange(1, buckets, dtype=np.uint64) * (2**64 // buckets)))
            yield pd.DataFrame({"bucket": range(buckets), "packed": [part.tobytes() for part in parts]})

    return pack


def repeats_in_bucket(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"key": repeated_keys(np.frombuffer(b"".join(frame["packed"]), np.int64))})


def fitter(fit: Callable[[int], Any]) -> Callable[..., Any]:
    """Results travel pickled between this job's own processes; nothing pickled is ever stored."""

    def fit_each(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            for task in frame["id"].tolist():
                try:
                    result = fit(task)
                except ValueError as error:  # raised again on the driver, as it would be on pandas
                    yield pd.DataFrame({"task": [task], "result": [pickle.dumps(error)]})
                    return
                yield pd.DataFrame({"task": [task], "result": [pickle.dumps(result)]})

    return fit_each
