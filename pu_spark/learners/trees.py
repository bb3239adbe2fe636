"""The forest's trees as learners: a two-class forest, and a single tree for any number of classes."""

import numpy as np

from pu_spark.core.draws import stream, uniform
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.trees import Forest, TreeSettings
from pu_spark.learners.base import LearnerData, two_classes

_TREES, _BAG_RATE = 100, 0.5
_TREE_SETTINGS = (
    TreeSettings(graded=True, min_leaf=10),
    TreeSettings(graded=True, min_leaf=5, extra=True, feature_share=0.5),
)


@storable("forest_classifier")
class ForestClassifier:
    forest: Forest
    share: float  # of class 1 in the bags; it counts as one more tree, so that no row's log-odds are infinite
    bag_rate: float

    def margins(self, data: LearnerData) -> np.ndarray:
        barred = Membership.of(data.batch.groups, self.bag_rate) if data.learned_from else None
        sums, trees = self.forest.positive_votes(data.binned, barred)
        return two_classes(np.log((sums + self.share) / (trees - sums + 1 - self.share)))


def forest(data: LearnerData, weights: np.ndarray, seed: int) -> ForestClassifier:
    """A row enters bags in proportion to its weight, and each time with a class drawn by its two weights."""
    batch, totals = data.batch, weights.sum(axis=1)
    membership, multiplier = (
        Membership.of(batch.groups, _BAG_RATE * totals / totals.max()),
        multipliers(np.arange(_TREES), seed),
    )
    chance = weights[:, 1] / np.maximum(totals, 1e-300)
    is_soft, trees = ((chance > 0) & (chance < 1)).any(), []
    for tree in range(_TREES):
        labels = uniform(batch.keys, "class", tree) < chance if is_soft else chance > 0
        rows = np.flatnonzero(membership.in_bag(multiplier[tree]))
        trees.append(_TREE_SETTINGS[tree % 2].tree(data.binned, labels, rows, stream("tree", seed, tree)))
    share = float(np.clip(weights[:, 1].sum() / totals.sum(), 1e-6, 1 - 1e-6))
    return ForestClassifier(Forest.of(trees, multiplier, data.binned.width, _TREE_SETTINGS[0]), share, _BAG_RATE)


@storable("tree_classifier")
class TreeClassifier:
    forest: Forest

    def margins(self, data: LearnerData) -> np.ndarray:
        return self.forest.class_votes(data.binned)


def tree(data: LearnerData, weights: np.ndarray, seed: int) -> TreeClassifier:
    """Leaves of five rows stand in for C4.5's pruning."""
    settings = TreeSettings(weights.shape[1], min_leaf=5, feature_share=1)
    nodes = settings.tree(data.binned, weights.argmax(axis=1), np.flatnonzero(weights.any(axis=1)), seed)
    return TreeClassifier(Forest.of([nodes], np.ones(1, np.uint32), data.binned.width, settings))
