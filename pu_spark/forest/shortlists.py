"""Bagging on a wide table: each bag learns from a shortlist of the features, which is faster and overfits less.

A pilot run of boosted trees sees every feature of a training set. That set's bags get the features that the pilot
split on, and a few more at random. The choice reads the labels of the whole set, so only rows outside the set get
honest scores.
"""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from pu_spark.core.contracts import Source
from pu_spark.core.draws import scramble, stream
from pu_spark.forest.bagging import Bag, GrownBag, TrainingSet, grow_bags
from pu_spark.forest.binning import Binned
from pu_spark.forest.growing import FEATURE
from pu_spark.forest.trees import BoostingSettings

WIDE = 150  # dense features; with fewer, a shortlist holds most of them
_PILOT = BoostingSettings(rounds=30, rate=0.15, feature_share=0.5, min_leaf=10, penalty=5.0)
_DRAWN_FEATURES = 32
_DRAWS = 6  # for each training set, whose bags take them in turn


def grow_shortlisted_bags(
    bags: Sequence[Bag], training_set: Callable[[int], TrainingSet], seed: int, source: Source, purpose: str = "tree"
) -> list[GrownBag]:
    """As `grow_bags`, for two classes. The training sets must have the same features. Words are always kept."""
    whole = training_set(bags[0].training_set).binned
    dense = len(whole.dense)
    if dense <= WIDE:
        return grow_bags(bags, training_set, seed, source, purpose)

    sets = sorted({bag.training_set for bag in bags})
    splits = source.map(lambda at: _pilot_splits(training_set(sets[at]), stream(seed, sets[at])), len(sets))
    shortlists = {
        (number, draw): np.union1d(np.flatnonzero(own), _shuffled(dense, stream(seed, number, draw))[:_DRAWN_FEATURES])
        for number, own in zip(sets, splits, strict=True)
        for draw in range(_DRAWS)
    }

    def narrowed(number: int) -> TrainingSet:
        training = training_set(number // _DRAWS)
        return training._replace(binned=_only(training.binned, shortlists[divmod(number, _DRAWS)]))

    turns = {number: cycle(range(number * _DRAWS, (number + 1) * _DRAWS)) for number in sets}
    dealt = [bag._replace(training_set=next(turns[bag.training_set])) for bag in bags]
    grown = grow_bags(dealt, narrowed, seed, source, purpose)
    return [
        _renumbered(each, shortlists[divmod(bag.training_set, _DRAWS)], whole)
        for bag, each in zip(dealt, grown, strict=True)
    ]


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


def _shuffled(features: int, seed: int) -> np.ndarray:
    return np.argsort(scramble(np.arange(features, dtype=np.uint64), "shortlist", seed))


def _only(binned: Binned, shortlist: np.ndarray) -> Binned:
    rising = np.flatnonzero(binned.is_rising[shortlist])
    return Binned(binned.dense[shortlist], binned.words, tuple(rising.tolist()))


def _renumbered(bag: GrownBag, shortlist: np.ndarray, whole: Binned) -> GrownBag:
    """A bag that was grown on a shortlist, with its trees changed to read the whole row."""
    numbers = np.append(shortlist, np.arange(len(whole.dense), whole.width))
    for tree in bag.trees:
        tree[1:, FEATURE] = numbers[tree[1:, FEATURE]]
    return bag._replace(width=whole.width)
