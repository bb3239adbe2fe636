"""Out-of-bag forest votes for every row, whether or not it was sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import stream
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binning
from pu_spark.forest.trees import Forest, TreeSettings

BOOTSTRAP_SHARE = 1 - np.exp(-1)  # of the rows, that a bootstrap sample holds
_TREES_A_TASK = 10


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
        """A tie goes to the given label."""
        return np.where(self.margin <= 0, self.batch.labels, self.of_others.argmax(axis=1))

    def take(self, rows: np.ndarray) -> "Votes":
        return Votes(self.batch.take(rows), self.shares[rows], self.trees[rows])


class Voter(Protocol):
    def votes(self, batch: Batch) -> Votes: ...


@storable("forest_voter")
class ForestVoter:
    binning: Binning
    forest: Forest
    bag_rate: float

    @classmethod
    def fit(cls, source: Source, sample: Batch, settings: Sequence[TreeSettings], bag_rows: int) -> Self:
        binning, (forest,), rates = _grow(source, sample, [np.ones(len(sample), bool)], settings, bag_rows)
        return cls(binning, forest, float(rates.max()))

    @classmethod
    def on_subsets(
        cls, source: Source, sample: Batch, subsets: list[np.ndarray], settings: Sequence[TreeSettings], bag_rows: int
    ) -> list[Self]:
        """A forest for each mask of rows, to judge the rows outside it with all of its trees."""
        binning, forests, _ = _grow(source, sample, subsets, settings, bag_rows)
        return [cls(binning, forest, 0.0) for forest in forests]

    def votes(self, batch: Batch) -> Votes:
        """Every row loses the trees whose bags would have held it, so all are judged by equally many."""
        counts = self.forest.class_votes(self.binning.apply(batch.features), Membership.of(batch.groups, self.bag_rate))
        trees = counts.sum(axis=1, dtype=np.int32)
        with np.errstate(invalid="ignore"):
            return Votes(batch, counts / trees[:, None], trees)


def _grow(
    source: Source, sample: Batch, subsets: list[np.ndarray], settings: Sequence[TreeSettings], bag_rows: int
) -> tuple[Binning, list[Forest], np.ndarray]:
    """A forest for each mask of rows, in one round of parallel tasks, and the share of each class in a bag."""
    binning, rates = Binning.fit(sample.features.numbers), natural_rates(sample, bag_rows, BOOTSTRAP_SHARE)
    binned, labels, seed = binning.apply(sample.features), sample.labels.astype(np.uint8), source.seed
    count = len(subsets) * len(settings)
    membership, multiplier = Membership.of(sample.groups, rates[labels]), multipliers(np.arange(count), seed)
    tasks = np.array_split(np.arange(count), 2 * (1 + count // (2 * _TREES_A_TASK)))

    def grow(tree: int) -> np.ndarray:
        rows = np.flatnonzero(membership.in_bag(multiplier[tree]) & subsets[tree // len(settings)])
        return settings[tree % len(settings)].tree(binned, labels, rows, stream("tree", seed, tree))

    trees = [
        nodes for grown in source.map(lambda task: [*map(grow, tasks[task].tolist())], len(tasks)) for nodes in grown
    ]
    runs = [slice(start, start + len(settings)) for start in range(0, count, len(settings))]
    return binning, [Forest.of(trees[run], multiplier[run], binned.width, settings[0]) for run in runs], rates
