"""Out-of-bag forest votes for every row, whether or not it was sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.storable import storable
from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binning
from pu_spark.forest.trees import Forest, TreeSettings
from pu_spark.learners.number_rates import NumberRates

BOOTSTRAP_SHARE = 1 - np.exp(-1)  # of the rows, that a bootstrap sample holds


def natural_rates(sample: Batch, rows: float, highest: float = 1.0) -> np.ndarray:
    """For each class, the share of its sampled rows that makes about `rows` rows in the table's own proportions."""
    weights = np.bincount(sample.labels, sample.weights) / np.maximum(np.bincount(sample.labels), 1)
    return weights * min(rows / sample.weights.sum(), highest / weights.max())


@dataclass(frozen=True)
class Votes:
    """A batch with the share of out-of-bag trees that vote for each class."""

    batch: Batch
    shares: np.ndarray  # [row, class]; NaN for a row with no vote
    trees: np.ndarray

    @cached_property
    def confidence(self) -> np.ndarray:
        """The given label's share; NaN for a row with no label."""
        labels = self.batch.labels
        return np.where(labels < 0, np.nan, self.shares[np.arange(len(labels)), labels])

    @cached_property
    def of_others(self) -> np.ndarray:
        """The shares, with the given label's set to -1."""
        return np.where(self.batch.labels[:, None] == np.arange(self.shares.shape[1]), -1, self.shares)

    @cached_property
    def margin(self) -> np.ndarray:
        """By how much the best other class beats the given label."""
        return self.of_others.max(axis=1) - self.confidence

    @cached_property
    def winner(self) -> np.ndarray:
        """The class with the most votes. A tie goes to the given label."""
        return np.where(self.margin <= 0, self.batch.labels, self.of_others.argmax(axis=1))

    def take(self, rows: np.ndarray) -> "Votes":
        return Votes(self.batch.take(rows), self.shares[rows], self.trees[rows])


class Voter(Protocol):
    def votes(self, batch: Batch) -> Votes: ...


@storable("forest_voter")
class ForestVoter:
    binning: Binning
    number_rates: NumberRates
    forest: Forest
    bag_rate: float

    @classmethod
    def fit(cls, source: Source, sample: Batch, settings: Sequence[TreeSettings], bag_rows: int) -> Self:
        """A tree for each of `settings`, on a bag of at most about `bag_rows` rows."""
        (voter,) = cls.on_subsets(source, sample, [np.ones(len(sample), bool)], settings, bag_rows)
        return replace(voter, bag_rate=float(natural_rates(sample, bag_rows, BOOTSTRAP_SHARE).max()))

    @classmethod
    def on_subsets(
        cls, source: Source, sample: Batch, subsets: list[np.ndarray], settings: Sequence[TreeSettings], bag_rows: int
    ) -> list[Self]:
        """A forest for each mask of rows, to judge the rows outside it with all of its trees."""
        binning = Binning.fit(sample.features.numbers)
        number_rates = NumberRates.fit(sample)
        binned = binning.apply(sample.features).with_numbers(number_rates.bins(sample))
        labels = sample.labels.astype(np.uint8)
        rates = natural_rates(sample, bag_rows, BOOTSTRAP_SHARE)[labels]
        everyone = Membership.of(sample.groups, rates)

        def rows_of(subset: int) -> TrainingSet:
            return TrainingSet(binned, labels, everyone.only(subsets[subset]))

        bags = [Bag(each, subset) for subset in range(len(subsets)) for each in settings]
        grown = grow_bags(bags, rows_of, source.seed, source)
        forests = [forest_of(grown[start : start + len(settings)]) for start in range(0, len(grown), len(settings))]
        return [cls(binning, number_rates, forest, bag_rate=0.0) for forest in forests]

    def votes(self, batch: Batch) -> Votes:
        """Out-of-bag votes. An unsampled row also loses the trees that would have held it, so all get as many."""
        binned = self.binning.apply(batch.features).with_numbers(self.number_rates.bins(batch))
        counts = self.forest.class_votes(binned, Membership.of(batch.groups, self.bag_rate))
        trees = counts.sum(axis=1, dtype=np.int32)
        with np.errstate(invalid="ignore"):
            return Votes(batch, counts / trees[:, None], trees)
