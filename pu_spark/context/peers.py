"""A row beside its peers: how far a column, or a ratio of two, is from what is usual within a category."""

from typing import NamedTuple, Self

import numpy as np

from pu_spark.context.usual import Usual
from pu_spark.core.batch import FIRST_LEVEL, Batch, Features, Layout
from pu_spark.core.storable import storable


class Candidate(NamedTuple):
    """What to compare, by positions among the input's numbers and categories."""

    number: int
    divisor: int | None
    category: int | None  # None compares a row with the whole table
    is_log: bool  # compare sizes by their ratio, and not values by their difference. Always so with a divisor


def on_scale(values: np.ndarray, is_log: bool) -> np.ndarray:
    """The values, or the logarithms of their sizes. NaN where that is not finite, as for a size of zero."""
    if is_log:
        with np.errstate(divide="ignore"):
            values = np.log(np.abs(values))
    return np.where(np.isfinite(values), values, np.nan)


@storable("peer_comparison")
class PeerComparison:
    """One derived column. Its first four fields are its `Candidate`."""

    number: int
    divisor: int | None
    category: int | None
    is_log: bool
    usual: Usual

    @classmethod
    def fit(cls, candidate: Candidate, sample: Batch) -> Self:
        """Learn what is usual. The labels play no part."""
        features = sample.features
        named = [] if candidate.category is None else features.layout.categories[candidate.category].values
        values, codes = _quantity(candidate, features), _codes(candidate, features)
        return cls(*candidate, Usual.fit(values, codes, FIRST_LEVEL + len(named), sample.groups, sample.weights))

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.number, self.divisor, self.category, self.is_log)

    def number_columns(self, layout: Layout) -> list[str]:
        """The input column, or the two of the ratio."""
        return [layout.numbers[at][0] for at in (self.number, self.divisor) if at is not None]

    def category_column(self, layout: Layout) -> str | None:
        return None if self.category is None else layout.categories[self.category].column

    def name(self, layout: Layout) -> str:
        """Such as `Val / Quant for its Prod`."""
        quantity, category = " / ".join(self.number_columns(layout)), self.category_column(layout)
        return quantity if category is None else f"{quantity} for its {category}"

    def distances(self, batch: Batch) -> np.ndarray:
        """How far each row is above the usual. On the log scale, that is the logarithm of a multiple."""
        return _quantity(self.candidate, batch.features) - self.usual.centres[self._cells(batch)]

    def has_peers(self, batch: Batch) -> np.ndarray:
        """False where a row's category is so rare that it is mostly compared with the whole table."""
        return self.usual.is_own[self._cells(batch)] & (self.category is not None)

    def parts(self, batch: Batch) -> dict[str, np.ndarray]:
        """The features: the distance and, as categories differ in spread, the distance in spreads."""
        distances = self.distances(batch)
        if self.category is None:
            return {"distance": distances}
        return {"distance": distances, "spreads": distances / self.usual.spreads[self._cells(batch)]}

    def _cells(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return self.usual.cells(_codes(self.candidate, batch.features), batch.groups)


def _quantity(candidate: Candidate, features: Features) -> np.ndarray:
    values = on_scale(features.numbers[candidate.number], candidate.is_log)
    return values if candidate.divisor is None else values - on_scale(features.numbers[candidate.divisor], is_log=True)


def _codes(candidate: Candidate, features: Features) -> np.ndarray:
    return np.zeros(len(features), np.int32) if candidate.category is None else features.categories[candidate.category]
