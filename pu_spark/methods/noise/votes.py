"""Out-of-bag forest votes for every row, whether or not it was sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.storable import storable
from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned, Binning
from pu_spark.forest.trees import Forest, TreeSettings
from pu_spark.learners.number_rates import NumberRates

BOOTSTRAP_SHARE = 1 - np.exp(-1)  # of the rows, that a bootstrap sample holds
_STOPPING_SHARES = (0.1, 0.25)  # of the trees, after which a row's vote may stop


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

    @classmethod
    def of(cls, batch: Batch, counts: np.ndarray) -> Self:
        trees = counts.sum(axis=1, dtype=np.int32)
        with np.errstate(invalid="ignore"):
            return cls(batch, counts / trees[:, None], trees)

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
    def votes(self, batch: Batch, enough: np.ndarray | None = None) -> Votes:
        """Each row's votes. They may stop early once its label is sure to lead by `enough`, a share of the vote."""


@storable("forest_voter")
class ForestVoter:
    binning: Binning
    number_rates: NumberRates
    forest: Forest
    bag_rate: float
    stops: Sequence[int] = ()  # the numbers of trees after which a row's vote may stop
    sure_errors: float = 3.5  # standard errors, by which a lead must then exceed what is enough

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

    def stopping_early(self) -> Self:
        return replace(self, stops=[round(share * len(self.forest)) for share in _STOPPING_SHARES])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parts"}

    @cached_property
    def _parts(self) -> list[Forest]:
        """The forest, cut at the stops."""
        forest = self.forest
        return [
            replace(
                forest,
                nodes=forest.nodes[forest.starts[first] : forest.starts[end]],
                starts=forest.starts[first : end + 1] - forest.starts[first],
                multipliers=forest.multipliers[first:end],
            )
            for first, end in pairwise([0, *self.stops, len(forest)])
        ]

    def votes(self, batch: Batch, enough: np.ndarray | None = None) -> Votes:
        """Out-of-bag votes. An unsampled row also loses the trees that would have held it, so all get as many."""
        binned = self.binning.apply(batch.features).with_numbers(self.number_rates.bins(batch))
        if enough is None or not self.stops:
            return Votes.of(batch, self.forest.class_votes(binned, Membership.of(batch.groups, self.bag_rate)))

        counts = np.zeros((len(batch), self.forest.classes), np.int32)
        rows = np.arange(len(batch))  # that are still voted on
        for part in self._parts:
            still_open = Binned(binned.dense.take(rows, axis=1), binned.words[rows])
            counts[rows] += part.class_votes(still_open, Membership.of(batch.groups[rows], self.bag_rate))
            trees = counts[rows].sum(axis=1)
            # One tree moves a lead by at most one, so a lead's standard error is at most the root of their number.
            least_lead = lead_of(batch.labels[rows], counts[rows]) - self.sure_errors * np.sqrt(trees)
            is_plain = (batch.labels[rows] >= 0) & (trees > 0) & (least_lead > enough[rows] * trees)
            rows = rows[~is_plain]
        return Votes.of(batch, counts)


def lead_of(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """By how much each row's label beats the best other class."""
    is_given = labels[:, None] == np.arange(shares.shape[1])
    return shares[np.arange(len(labels)), labels] - np.where(is_given, -1, shares).max(axis=1)
