"""The Python that runs on executors. Each pandas UDF takes the key, the label, maybe the group, then features."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Scorer
from pu_spark.engines.table import Rows, repeated_keys
from pu_spark.features.encoder import Encoder


def rows_of(columns: Sequence[pd.Series], grouped: bool) -> Rows:
    keys = columns[0].to_numpy(np.int64).view(np.uint64)
    groups = columns[2].to_numpy(np.int64).view(np.uint64) if grouped else keys
    return Rows(keys, groups, columns[1].to_numpy(np.int32), columns[2 + grouped :])


def scorer(model: Scorer, encoder: Encoder, grouped: bool) -> Callable[..., Any]:
    def score(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        for columns in batches:
            yield pd.DataFrame(model.score(rows_of(columns, grouped).encoded(encoder)), copy=False)

    return score


def counter(cells_of: Callable[[Batch], np.ndarray], cells: int, encoder: Encoder, grouped: bool) -> Callable[..., Any]:
    """Each partition gives its counts as one packed value."""

    def count(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        counts = np.zeros(cells, np.int64)
        for frame in frames:
            np.add.at(counts, cells_of(rows_of([column for _, column in frame.items()], grouped).encoded(encoder)), 1)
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
