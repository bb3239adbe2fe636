"""Two ordered features for a column with too many categories to split on: how common, and how positive.

The trees of one fold see counts from neither that fold nor the row's own, so no row's label reaches its
own score, and rows inside and outside the sample are described alike.
"""

from functools import cached_property
from itertools import permutations
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.draws import FOLDS, choice, folds
from pu_spark.core.storable import storable

MANY_LEVELS = 64
_PRIOR_POSITIVES = 1.0  # a category must be expected to hold about this many before its rate counts


@storable("category_rates")
class CategoryRates:
    features: list[int]  # positions among the categories
    counts: list[np.ndarray]  # for each, sample rows as [fold, label, code]
    prior_positives: float

    @classmethod
    def fit(cls, sample: Batch) -> Self:
        features, counts = [], []
        cells = 2 * folds(sample.groups) + sample.labels
        for feature, levels in enumerate(sample.features.layout.categories):
            if len(levels.values) > MANY_LEVELS:
                size = len(levels.values) + 2
                cell_codes = cells * size + sample.features.categories[feature]
                features.append(feature)
                counts.append(
                    np.bincount(cell_codes, minlength=FOLDS * 2 * size).astype(np.int32).reshape(FOLDS, 2, size)
                )
        return cls(features, counts, _PRIOR_POSITIVES)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """Bins as [fold of the trees, (rate, rows), the other fold left out, code]."""
        tables = []
        for counts in self.counts:
            fold_count, _, codes = counts.shape
            table = np.zeros((fold_count, 2, fold_count, codes), np.uint8)
            for fold, other in permutations(range(fold_count), 2):
                unlabeled, positives = counts.sum(axis=0) - counts[fold] - counts[other]
                rows = unlabeled + positives
                expected = rows * positives.sum() / max(rows.sum(), 1)
                lift = np.log((positives + self.prior_positives) / (expected + self.prior_positives))
                table[fold, 0, other] = np.clip(np.round(32 + 8 * lift), 0, 63)
                table[fold, 1, other] = np.round(2 * np.log2(1 + rows))
            tables.append(table)
        return tables

    def bins(self, batch: Batch, fold: int) -> np.ndarray:
        """The features' bins as [feature, row], for the trees that hold out `fold`."""
        if not self.features:
            return np.empty((0, len(batch)), np.uint8)
        fold_count = len(self.counts[0])
        own = folds(batch.groups, fold_count)
        spare = (fold + 1 + choice(batch.groups, fold_count - 1, "spare fold")) % fold_count
        other = np.where(own == fold, spare, own)
        codes = batch.features.categories
        return np.vstack(
            [table[fold][:, other, codes[feature]] for feature, table in zip(self.features, self._tables, strict=True)]
        )
