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
# Where cleared rows are learned, a bag holds at most this many for each positive, and in all.
_CLEARED_PER_POSITIVE = 15
_MAX_BAG_CLEARED = 20_000
# Each cleared row in a bag brings this many more unlabeled rows, so that the rest of the table keeps its say.
_UNLABELED_PER_CLEARED = 0.5
_FEWEST_GIVEN = 20  # positives that bring unlabeled rows, even if verdicts made them all
_CLEARED = 2  # the column of `rates` after those of the two labels


@storable("fold_bags")
class FoldBags:
    groups: np.ndarray  # of the sampled rows, sorted
    has_positive: np.ndarray  # for each of `groups`; a cleared row counts too, where those are learned
    # [fold, label]: the share of that fold's bags that hold a sampled row of another fold.
    # Where cleared rows are learned, they have a third column.
    rates: np.ndarray

    @classmethod
    def of(cls, sample: Batch, unlabeled_per_positive: float) -> Self:
        """Bags of P against a random draw from U."""
        unlabeled, positives = _outside_each_fold(sample.groups, sample.labels, 2)
        bag_positives = np.minimum(positives, MAX_BAG_POSITIVES)
        rates = [_unlabeled_rate(unlabeled_per_positive * bag_positives, unlabeled), bag_positives / positives]
        return cls._at(sample.groups, sample.labels, rates)

    @classmethod
    def with_cleared(cls, sample: Batch, unlabeled_per_positive: float) -> Self:
        """Bags of P against the cleared rows and a random draw from the rest of U.

        A positive that a verdict made brings no unlabeled rows into a bag. It is weighed against the rows that the
        same review cleared, or else the places that were reviewed would look the richest, whatever was found there.
        """
        kinds = _kinds(sample)
        unlabeled, positives, cleared = _outside_each_fold(sample.groups, kinds, 3)
        given = _outside_each_fold(sample.groups, (sample.labels == 1) & ~sample.has_verdict, 2)[1]
        given = np.maximum(given, np.minimum(positives, _FEWEST_GIVEN))
        bag_positives = np.minimum(positives, MAX_BAG_POSITIVES)
        positive_rate = bag_positives / positives
        most_cleared = np.minimum(_CLEARED_PER_POSITIVE * bag_positives, _MAX_BAG_CLEARED)
        bag_cleared = np.minimum(positive_rate * cleared, most_cleared)
        bag_unlabeled = unlabeled_per_positive * positive_rate * given + _UNLABELED_PER_CLEARED * bag_cleared
        rates = [_unlabeled_rate(bag_unlabeled, unlabeled), positive_rate, bag_cleared / cleared]
        return cls._at(sample.groups, kinds, rates)

    @classmethod
    def _at(cls, groups: np.ndarray, kinds: np.ndarray, rates: list[np.ndarray]) -> Self:
        distinct = np.unique(groups)
        return cls(distinct, np.isin(distinct, groups[kinds > 0]), np.column_stack(rates))

    @property
    def fold_count(self) -> int:
        return len(self.rates)

    @property
    def learn_cleared(self) -> bool:
        return self.rates.shape[1] > _CLEARED

    def training(self, sample: Batch, fold: int) -> Membership:
        """Which sampled rows the bags that leave out `fold` learn from."""
        held_out = folds(sample.groups, self.fold_count) == fold
        kinds = _kinds(sample) if self.learn_cleared else sample.labels
        return Membership.of(sample.groups, np.where(held_out, 0, self.rates[fold][kinds]))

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


def _kinds(sample: Batch) -> np.ndarray:
    """Each row's label, or `_CLEARED`."""
    return np.where(sample.is_cleared, _CLEARED, sample.labels)


def _outside_each_fold(groups: np.ndarray, kinds: np.ndarray, count: int) -> np.ndarray:
    """[kind, fold]: the rows of that kind in the other folds, and at least 1."""
    rows = np.bincount(count * folds(groups) + kinds, minlength=count * FOLDS).reshape(FOLDS, count)
    return np.maximum(rows.sum(axis=0) - rows, 1).T


def _unlabeled_rate(wanted: np.ndarray, unlabeled: np.ndarray) -> np.ndarray:
    return np.minimum(np.minimum(wanted, MAX_BAG_UNLABELED) / unlabeled, _MAX_UNLABELED_RATE)
