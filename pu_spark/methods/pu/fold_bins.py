"""The bins that the members of PU bagging read. Some are counted from labels, so each fold has its own."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.storable import storable
from pu_spark.forest.binning import Binned, Binning
from pu_spark.learners.number_rates import NumberRates
from pu_spark.methods.pu.category_rates import CategoryRates


@storable("fold_bins")
class FoldBins:
    binning: Binning
    category_rates: CategoryRates
    number_rates: NumberRates

    @classmethod
    def fit(cls, sample: Batch, with_cleared: bool) -> Self:
        binning = Binning.fit(sample.features.numbers)
        return cls(binning, CategoryRates.fit(sample, with_cleared), NumberRates.fit(sample))

    def shared(self, batch: Batch) -> Binned:
        """The bins that are the same for every fold."""
        return self.binning.apply(batch.features)

    def rates(self, batch: Batch, folds: Iterable[int | None]) -> list[np.ndarray]:
        """The bins that go in front of those, for the members that leave out each of `folds`. None is a row's own."""
        cells = self.number_rates.cells(batch.features)
        return [
            np.vstack([self.category_rates.bins(batch, fold), self.number_rates.bins(batch, fold, cells)])
            for fold in folds
        ]
