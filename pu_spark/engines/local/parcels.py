"""Parcels in memory."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any, cast

from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.engines.local.threads import in_threads


class LocalParcels(Parcels):
    def __init__(self, parcels: Iterable[Parcel]) -> None:
        self._contents: dict[int, list[Any]] = {}
        for bucket, content in parcels:
            self._contents.setdefault(bucket, []).append(content)

    def regroup(self, work: Callable[[int, list[Any]], Iterable[Parcel]]) -> Parcels:
        """Each bucket is let go as it is used, so that only one generation of parcels is held."""
        made = in_threads(lambda bucket: list(work(bucket, self._contents.pop(bucket))), list(self._contents))
        return LocalParcels(chain.from_iterable(made))

    def union(self, other: Parcels) -> Parcels:
        buckets = [*self._contents.items(), *cast(LocalParcels, other)._contents.items()]
        self._contents = cast(LocalParcels, other)._contents = {}
        return LocalParcels((bucket, content) for bucket, contents in buckets for content in contents)

    def cached(self) -> AbstractContextManager[Parcels]:
        return nullcontext(self)

    def gather(self, bucket: int) -> list[Any]:
        return self._contents.get(bucket, [])
