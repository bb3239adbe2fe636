"""The bags of PU bagging. Each leaves out one fold of the rows, so that positives get honest scores too."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pu_spark.core.batch import Batch
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership

# Scoring time grows with the size of a tree, and so with the size of its bag.
MAX_BAG_POSITIVES = 10_000
MAX_BAG_UNLABELED = 40_000
# So that every unlabeled row is out of most bags, however small U is beside P.
_MAX_UNLABELED_RATE = 0.5


@storable("fold_bags")
class FoldBags:
    groups: np.ndarray  # of the sampled rows, sorted
    has_positive: np.ndarray  # for each of `groups`
    rates: np.ndarray  # [fold, label]: the share of that fold's bags that hold a sampled row of another fold

    @classmethod
    def of(cls, sample: Batch, unlabeled_per_positive: float) -> Self:
        rows = np.bincount(2 * folds(sample.groups) + sample.labels, minlength=2 * FOLDS).reshape(FOLDS, 2)
        unlabeled, positives = np.maximum(rows.sum(axis=0) - rows, 1).T
        bag_positives = np.minimum(positives, MAX_BAG_POSITIVES)
        bag_unlabeled = np.minimum(unlabeled_per_positive * bag_positives, MAX_BAG_UNLABELED)
        rates = np.column_stack([np.minimum(bag_unlabeled / unlabeled, _MAX_UNLABELED_RATE), bag_positives / positives])
        groups = np.unique(sample.groups)
        return cls(groups, np.isin(groups, sample.groups[sample.labels == 1]), rates)

    @property
    def fold_count(self) -> int:
        return len(self.rates)

    def training(self, sample: Batch, fold: int) -> Membership:
        """Which sampled rows the bags that leave out `fold` learn from."""
        held_out = folds(sample.groups, self.fold_count) == fold
        return Membership.of(sample.groups, np.where(held_out, 0, self.rates[fold][sample.labels]))

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.groups)
        index.get_indexer(self.groups[:1])  # builds the hash table, which threads must not race to do
        return index

    def scoring(self, groups: np.ndarray) -> list[Membership]:
        """For each fold, the bags that may not vote on each row. It goes by the labels at fitting, not today's."""
        found = self._index.get_indexer(groups)
        own_fold = folds(groups, self.fold_count)
        known = self.has_positive[found]
        everyone = Membership.of(groups, 0.0)
        return [
            everyone.at(np.where((found < 0) | (own_fold == fold), 0, np.where(known, 1, self.rates[fold, 0])))
            for fold in range(self.fold_count)
        ]
