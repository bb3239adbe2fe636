"""The Python that runs on executors."""

import gc
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import cloudpickle

from pu_spark.data.roles import Roles
from pu_spark.data.rows import Rows
from pu_spark.engines.interface import Keep, Scorer, repeated_keys
from pu_spark.features.columns import Column

# Spark's cost of sending a row to Python grows with its columns. From this many on, numbers go faster as one array.
_FEWEST_IN_ARRAY = 25


@dataclass(frozen=True)
class Wire:
    """How rows cross to Python: the key, the class, any group and marks, the features, the carried columns,
    and any array of numbers."""

    roles: Roles
    has_marks: bool
    in_array: list[int]  # positions among the features

    @classmethod
    def of(cls, columns: Sequence[Column], roles: Roles, has_marks: bool) -> Self:
        numbers = [position for position, column in enumerate(columns) if column.kind == "number"]
        return cls(roles, has_marks, numbers if len(numbers) >= _FEWEST_IN_ARRAY else [])

    def rows(self, columns: Iterable[pd.Series]) -> Rows:
        plain = list(columns)
        numbers = np.concatenate(plain.pop().tolist() or [[]]) if self.in_array else None
        return self._assembled(plain, numbers)

    def rows_of_arrow(self, columns: Sequence[pa.Array | pa.ChunkedArray]) -> Rows:
        plain = list(columns)
        numbers = pc.list_flatten(plain.pop()).to_numpy(zero_copy_only=False) if self.in_array else None
        return self._assembled([column.to_pandas() for column in plain], numbers)

    def _assembled(self, columns: list[pd.Series], numbers: np.ndarray | None) -> Rows:
        """`numbers` are the array's items, row after row."""
        waiting = iter(columns)
        keys = next(waiting).to_numpy(np.int64).view(np.uint64)
        given = next(waiting).to_numpy(np.int32)
        groups = next(waiting).to_numpy(np.int64).view(np.uint64) if self.roles.groups else keys
        marks = next(waiting).to_numpy(np.int32) if self.has_marks else np.zeros(len(keys), np.int32)
        values = [_plain(column) for column in waiting]
        if numbers is not None:
            for position, column in zip(self.in_array, numbers.reshape(-1, len(self.in_array)).T, strict=True):
                values.insert(position, pd.Series(column, copy=False))
        return Rows(keys, groups, given, marks, values).carrying(self.roles)


def _plain(column: pd.Series) -> pd.Series:
    """Strings as Python objects, with None for a null. Spark hands them to pandas 3 in a type of its own."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column
    return pd.Series(column.to_numpy(object, na_value=None), dtype=object, copy=False)


# A worker keeps its last model from task to task, with all that the model has worked out for itself.
@lru_cache(maxsize=1)
def unpickled(data: bytes) -> Any:
    work = pickle.loads(data)
    # Spark collects garbage after each task, which takes a tenth of a second unless the libraries are exempt.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    return work


def scorer(score_rows: Scorer, wire: Wire) -> Callable[..., Any]:
    pickled = cloudpickle.dumps(score_rows)

    def score(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        score_rows = unpickled(pickled)
        for columns in batches:
            yield pd.DataFrame(score_rows(wire.rows(columns)), copy=False)

    return score


def screen(keep: Keep, wire: Wire) -> Callable[..., Any]:
    """A UDF that hands back the rows that `keep` wants, as they came."""
    pickled = cloudpickle.dumps(keep)

    def kept(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        keep = unpickled(pickled)
        for batch in filter(len, batches):
            yield batch.filter(keep(wire.rows_of_arrow(batch.columns)))

    return kept


def counter(cells_of: Callable[[Rows], np.ndarray], cells: int, wire: Wire) -> Callable[..., Any]:
    """A UDF in which each partition gives its counts as one packed value."""
    pickled = cloudpickle.dumps(cells_of)

    def count(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        cells_of = unpickled(pickled)
        counts = np.zeros(cells, np.int64)
        for frame in frames:
            np.add.at(counts, cells_of(wire.rows(column for _, column in frame.items())), 1)
        yield packed_counts(counts)

    return count


def packed_counts(counts: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"counts": [zlib.compress(counts.tobytes(), 1)]})


def summed(packed: Iterable[bytes]) -> np.ndarray:
    return np.asarray(sum(np.frombuffer(zlib.decompress(each), np.int64) for each in packed))


def add_counts(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (counts := summed(packed for frame in frames for packed in frame["counts"])).ndim:
        yield packed_counts(counts)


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


def worker(work: Callable[[int], Any]) -> Callable[..., Any]:
    """A UDF that runs numbered tasks. Results travel pickled within the job, and are never stored so."""

    def work_on_each(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            for task in frame["id"].tolist():
                try:
                    result = work(task)
                except ValueError as error:  # raised again on the driver, as it would be on pandas
                    yield pd.DataFrame({"task": [task], "result": [pickle.dumps(error)]})
                    return
                yield pd.DataFrame({"task": [task], "result": [pickle.dumps(result)]})

    return work_on_each
