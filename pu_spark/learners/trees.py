"""The forest's trees as learners: a two-class forest, and a single tree for any number of classes."""

import numpy as np

from pu_spark.core.draws import uniform
from pu_spark.core.storable import storable
from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership
from pu_spark.forest.trees import Forest, TreeSettings
from pu_spark.learners.base import LearnerData, two_classes

_TREES = 100
_BAG_RATE = 0.5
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


def forest(data: LearnerData, weights: np.ndarray, seed: int, trees: int = _TREES) -> ForestClassifier:
    """Fit a two-class forest. A row's total weight sets how many bags hold it, and its two weights draw its class."""
    totals = weights.sum(axis=1)
    membership = Membership.of(data.batch.groups, _BAG_RATE * totals / totals.max())
    positive_share = weights[:, 1] / np.maximum(totals, 1e-300)
    is_soft = ((positive_share > 0) & (positive_share < 1)).any()

    def drawn_labels(draw: int) -> TrainingSet:
        return TrainingSet(data.binned, uniform(data.batch.keys, "class", draw) < positive_share, membership)

    # With hard labels every draw is the same, so the trees share one.
    bags = [Bag(_TREE_SETTINGS[tree % 2], tree if is_soft else 0) for tree in range(trees)]
    share = float(np.clip(weights[:, 1].sum() / totals.sum(), 1e-6, 1 - 1e-6))
    return ForestClassifier(forest_of(grow_bags(bags, drawn_labels, seed)), share, _BAG_RATE)


@storable("tree_classifier")
class TreeClassifier:
    forest: Forest

    def margins(self, data: LearnerData) -> np.ndarray:
        return self.forest.class_votes(data.binned)


def tree(data: LearnerData, weights: np.ndarray, seed: int) -> TreeClassifier:
    """Fit one tree. Leaves of five rows stand in for C4.5's pruning."""
    settings = TreeSettings(weights.shape[1], min_leaf=5, feature_share=1)
    nodes = settings.tree(data.binned, weights.argmax(axis=1), np.flatnonzero(weights.any(axis=1)), seed)
    return TreeClassifier(Forest.of([nodes], np.ones(1, np.uint32), data.binned.width, settings))
