"""Bagging on a wide table: each bag learns from a shortlist of the features, which is faster and overfits less.

A small pilot model sees every feature. The shortlist is the features that it split on, and a few more at random. As the
choice reads labels, only rows that the pilot did not learn from get honest scores. So `grow_shortlisted_bags`, with one
pilot for each training set, is for sets that hold out a fold, and `ShortlistedTree` has a pilot within each bag.
"""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from pu_spark.core.contracts import Source
from pu_spark.core.draws import scramble, stream
from pu_spark.forest.bagging import Bag, GrownBag, TrainingSet, grow_bags
from pu_spark.forest.binning import Binned
from pu_spark.forest.growing import FEATURE
from pu_spark.forest.trees import BoostingSettings, TreeSettings

WIDE = 150  # dense features; with fewer, a shortlist holds most of them
_PILOT = BoostingSettings(rounds=30, rate=0.15, feature_share=0.5, min_leaf=10, penalty=5.0)
_PILOT_ROWS, _PILOT_LEAF = 4_000, 80  # of the single tree that is a bag's pilot
_DRAWN_FEATURES = 32
_DRAWS = 6  # for each training set, whose bags take them in turn


class ShortlistedTree(TreeSettings):
    """A tree that, in a wide and large bag, first chooses its features from that bag."""

    def tree(self, binned: Binned, labels: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
        if len(binned.dense) <= WIDE or len(rows) < _PILOT_ROWS:
            return super().tree(binned, labels, rows, seed)
        pilot = TreeSettings(self.classes, min_leaf=_PILOT_LEAF, feature_share=1)
        split_on = pilot.tree(binned, labels, rows[_shuffled(len(rows), seed)[:_PILOT_ROWS]], seed)[1:, FEATURE]
        shortlist = _shortlist(split_on, binned, seed)
        return _renumbered(super().tree(narrowed(binned, shortlist), labels, rows, seed), shortlist, binned)


def grow_shortlisted_bags(
    bags: Sequence[Bag], training_set: Callable[[int], TrainingSet], seed: int, source: Source, purpose: str = "tree"
) -> list[GrownBag]:
    """As `grow_bags`, for two classes. The training sets must have the same features. Words are always kept."""
    whole = training_set(bags[0].training_set).binned
    if len(whole.dense) <= WIDE:
        return grow_bags(bags, training_set, seed, source, purpose)

    sets = sorted({bag.training_set for bag in bags})
    splits = source.map(lambda at: _pilot_splits(training_set(sets[at]), stream(seed, sets[at])), len(sets))
    shortlists = {
        (number, draw): _shortlist(np.flatnonzero(own), whole, stream(seed, number, draw))
        for number, own in zip(sets, splits, strict=True)
        for draw in range(_DRAWS)
    }

    def narrowed_set(number: int) -> TrainingSet:
        training = training_set(number // _DRAWS)
        return training._replace(binned=narrowed(training.binned, shortlists[divmod(number, _DRAWS)]))

    turns = {number: cycle(range(number * _DRAWS, (number + 1) * _DRAWS)) for number in sets}
    dealt = [bag._replace(training_set=next(turns[bag.training_set])) for bag in bags]
    grown = []
    for bag, each in zip(dealt, grow_bags(dealt, narrowed_set, seed, source, purpose), strict=True):
        shortlist = shortlists[divmod(bag.training_set, _DRAWS)]
        grown.append(
            each._replace(width=whole.width, trees=[_renumbered(tree, shortlist, whole) for tree in each.trees])
        )
    return grown


def telling_features(training: TrainingSet, most: int, seed: int) -> np.ndarray:
    """The positions, in order, of the `most` dense features that a pilot splits on most. Ties break at random."""
    dense = len(training.binned.dense)
    if dense <= most:
        return np.arange(dense)
    order = _shuffled(dense, seed)
    return np.sort(order[np.argsort(-_pilot_splits(training, seed)[order], kind="stable")[:most]])


def _pilot_splits(training: TrainingSet, seed: int) -> np.ndarray:
    """How often a pilot on one bag of this set splits on each dense feature."""
    (pilot,) = grow_bags([Bag(_PILOT)], lambda _: training, stream(seed, "pilot"))
    split_on = np.concatenate([tree[1:, FEATURE] for tree in pilot.trees])
    return np.bincount(split_on, minlength=pilot.width)[: len(training.binned.dense)]


def _shortlist(split_on: np.ndarray, whole: Binned, seed: int) -> np.ndarray:
    """The dense features among those that a pilot split on, and some others, in order."""
    dense = len(whole.dense)
    return np.union1d(split_on[split_on < dense], _shuffled(dense, seed)[:_DRAWN_FEATURES])


def _shuffled(count: int, seed: int) -> np.ndarray:
    return np.argsort(scramble(np.arange(count, dtype=np.uint64), "shortlist", seed))


def narrowed(binned: Binned, shortlist: np.ndarray) -> Binned:
    """The same rows with these dense features, and every word."""
    rising = np.flatnonzero(binned.is_rising[shortlist])
    return Binned(binned.dense[shortlist], binned.words, tuple(rising.tolist()))


def _renumbered(tree: np.ndarray, shortlist: np.ndarray, whole: Binned) -> np.ndarray:
    """A tree that was grown on a shortlist, changed in place to read the whole row."""
    numbers = np.append(shortlist, np.arange(len(whole.dense), whole.width))
    tree[1:, FEATURE] = numbers[tree[1:, FEATURE]]
    return tree
