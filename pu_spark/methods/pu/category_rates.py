"""Two ordered features for a column with too many categories to split on: how common, and how positive."""

from functools import cached_property
from typing import Self

import numpy as np

from pu_spark.core.batch import UNSEEN, Batch
from pu_spark.core.storable import storable
from pu_spark.learners.fold_rates import PRIOR_POSITIVES, fold_counts, rate_bins, rate_table

MANY_LEVELS = 64
_STEPS = 8  # bins for each unit of log lift


@storable("category_rates")
class CategoryRates:
    features: list[int]  # positions among the categories
    counts: list[np.ndarray]  # for each, sample rows as [fold, label, code]
    prior_positives: float
    steps: int

    @classmethod
    def fit(cls, sample: Batch, with_cleared: bool = False) -> Self:
        """`with_cleared` also describes each category by its checked rows alone: the positive and the cleared."""
        counted = [sample]
        if with_cleared:
            counted.append(sample.take(sample.is_cleared | (sample.labels == 1)))
        features, counts = [], []
        for rows in counted:
            for feature, levels in enumerate(rows.features.layout.categories):
                if len(levels.values) > MANY_LEVELS:
                    codes = rows.features.categories[feature]
                    features.append(feature)
                    counts.append(fold_counts(rows.groups, rows.labels, codes, len(levels.values) + 2))
                    # Only cleared rows from outside the sample have unseen values. Were those counted, every other
                    # row with an unseen value would pass for cleared.
                    counts[-1][..., UNSEEN] = 0
        return cls(features, counts, PRIOR_POSITIVES, _STEPS)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [rate_table(counts, self.prior_positives, self.steps) for counts in self.counts]

    def bins(self, batch: Batch, fold: int | None) -> np.ndarray:
        """The features' bins as [feature, row], for the trees that hold out `fold`. None is the row's own."""
        codes = [batch.features.categories[feature] for feature in self.features]
        return rate_bins(self._tables, codes, batch.groups, fold)
