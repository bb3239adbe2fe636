"""Parcels as the rows of a Spark frame, so that a shuffle moves a few large values and not a row for each key."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar, cast

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.data.rows import Rows
from pu_spark.engines.spark.caching import kept
from pu_spark.engines.spark.udfs import Wire
from pu_spark.engines.spark.versions import to_arrow

Piece = TypeVar("Piece")

FIELDS = "bucket int, packed binary"
# Spark hashes buckets to partitions. With spare partitions, few buckets have to wait for another.
_PARTITIONS_A_BUCKET = 3
_BYTES_TO_PACK = 32_000_000
_SIZE_BYTES = 8


class SparkParcels(Parcels):
    """Contents travel pickled within the job, and are never stored so."""

    def __init__(self, frame: DataFrame, buckets: int) -> None:
        self.frame = frame
        self.buckets = buckets

    @classmethod
    def of(cls, sent: DataFrame, wire: Wire, pack: Callable[[Rows], Iterable[Parcel]], buckets: int) -> Self:
        def pack_rows(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for run in in_runs(frames, lambda frame: 64 * len(frame) + frame.memory_usage().sum()):
                rows = pd.concat(run, ignore_index=True)
                yield _packed(pack(wire.rows(column for _, column in rows.items())))

        return cls(sent.mapInPandas(pack_rows, FIELDS), buckets)

    def by_bucket(self) -> DataFrame:
        return self.frame.repartition(_PARTITIONS_A_BUCKET * self.buckets, "bucket")

    def regroup(self, work: Callable[[int, list[Any]], Iterable[Parcel]]) -> Parcels:
        def work_on_bucket(frame: pd.DataFrame) -> pd.DataFrame:
            return _packed(work(int(frame["bucket"].iloc[0]), [opened(each) for each in frame["packed"]]))

        return SparkParcels(self.by_bucket().groupBy("bucket").applyInPandas(work_on_bucket, FIELDS), self.buckets)

    def union(self, other: Parcels) -> Parcels:
        other = cast(SparkParcels, other)
        return SparkParcels(self.frame.union(other.frame), max(self.buckets, other.buckets))

    @contextmanager
    def cached(self) -> Iterator[Parcels]:
        with kept(self.frame) as frame:
            yield SparkParcels(frame, self.buckets)

    def gather(self, bucket: int) -> list[Any]:
        return _unpacked(self.frame.where(F.col("bucket") == bucket))

    def extracts(self, buckets: int, extract: Callable[[Any], Any]) -> list[Any]:
        """Something small from each parcel in the first few buckets, with no shuffle."""

        def extract_from_each(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for frame in frames:
                yield _packed((0, extract(opened(each))) for each in frame["packed"])

        filled = self.within(buckets).coalesce(buckets)  # an empty partition would start a UDF too
        return _unpacked(filled.mapInPandas(extract_from_each, FIELDS))

    def within(self, buckets: int) -> DataFrame:
        return self.frame.where(F.col("bucket").between(0, buckets - 1))


def in_runs(pieces: Iterable[Piece], size_of: Callable[[Piece], int]) -> Iterator[list[Piece]]:
    """Spark's batches, several at a time, so that each bucket's share of them is worth a parcel."""
    run: list[Piece] = []
    size = 0
    for piece in pieces:
        run.append(piece)
        size += size_of(piece)
        if size >= _BYTES_TO_PACK:
            yield run
            run = []
            size = 0
    if run:
        yield run


def _sealed(content: Any) -> bytes:
    """The pickle's size, and the pickle compressed. That costs less than taking its bytes to the JVM and back."""
    pickled = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
    return len(pickled).to_bytes(_SIZE_BYTES) + pa.Codec("zstd", 1).compress(pickled, asbytes=True)


def opened(sealed: bytes | pa.Buffer) -> Any:
    """A parcel's content."""
    view = memoryview(sealed)
    return pickle.loads(pa.Codec("zstd").decompress(view[_SIZE_BYTES:], int.from_bytes(view[:_SIZE_BYTES])))


def _packed(parcels: Iterable[Parcel]) -> pd.DataFrame:
    rows = [(bucket, _sealed(content)) for bucket, content in parcels]
    return pd.DataFrame(rows, columns=["bucket", "packed"])


def _unpacked(frame: DataFrame) -> list[Any]:
    return [opened(each.as_buffer()) for each in to_arrow(frame)["packed"]]
