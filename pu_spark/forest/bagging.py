"""Bagging: grows a tree, or a run of boosted trees, on each of many random bags of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pu_spark.core.contracts import Source
from pu_spark.core.draws import stream
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binned
from pu_spark.forest.trees import BagSettings, Forest, TreeSettings

_BAGS_A_TASK = 10


class TrainingSet(NamedTuple):
    """The rows that bags are drawn from. A row whose rate of membership is 0 is in none."""

    binned: Binned
    labels: np.ndarray
    membership: Membership


class Bag(NamedTuple):
    """What to grow on one bag, and the number of the training set that it is drawn from."""

    settings: BagSettings
    training_set: int = 0


class GrownBag(NamedTuple):
    settings: BagSettings
    multiplier: np.uint32
    width: int
    trees: list[np.ndarray]
    start_margin: float = 0.0  # the log-odds that boosted trees add to


def grow_bags(
    bags: Sequence[Bag],
    training_set: Callable[[int], TrainingSet],
    seed: int,
    source: Source | None = None,
    purpose: str = "tree",
) -> list[GrownBag]:
    """Grow every bag, in parallel if there is a `source`. A task calls `training_set` once, with its set's number."""
    multiplier = multipliers(np.arange(len(bags)), seed)
    tasks = _tasks(bags)

    def grow(number: int, training: TrainingSet) -> GrownBag:
        settings = bags[number].settings
        binned, labels, membership = training
        rows = np.flatnonzero(membership.in_bag(multiplier[number]))
        bag_seed = stream(purpose, seed, number)
        if isinstance(settings, TreeSettings):
            return GrownBag(settings, multiplier[number], binned.width, [settings.tree(binned, labels, rows, bag_seed)])
        start_margin, trees = settings.trees(binned, labels, rows, bag_seed)
        return GrownBag(settings, multiplier[number], binned.width, trees, start_margin)

    def run(task: int) -> dict[int, GrownBag]:
        training = training_set(bags[tasks[task][0]].training_set)
        return {number: grow(number, training) for number in tasks[task]}

    results = map(run, range(len(tasks))) if source is None else source.map(run, len(tasks))
    grown = {number: bag for result in results for number, bag in result.items()}
    return [grown[number] for number in range(len(bags))]


def _tasks(bags: Sequence[Bag]) -> list[list[int]]:
    """The bag numbers of each task. A training set's bags are dealt in turn, so tasks get much the same work."""
    tasks = []
    for training_set in sorted({bag.training_set for bag in bags}):
        numbers = [number for number, bag in enumerate(bags) if bag.training_set == training_set]
        count = min(len(numbers), 2 * (1 + len(numbers) // (2 * _BAGS_A_TASK)))
        tasks += [numbers[first::count] for first in range(count)]
    return tasks


def forest_of(bags: Sequence[GrownBag]) -> Forest:
    """One forest of all these bags' trees, which must have the same kind of leaf."""
    trees = [tree for bag in bags for tree in bag.trees]
    tree_multipliers = np.array([bag.multiplier for bag in bags for _ in bag.trees])
    return Forest.of(trees, tree_multipliers, bags[0].width, bags[0].settings)
