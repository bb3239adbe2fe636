"""What a network reads in place of each bin: a normal score for a number, and a log lift for a category."""

from typing import Self

import numpy as np
from scipy.special import ndtri

from pu_spark.core.storable import storable
from pu_spark.forest.bagging import TrainingSet
from pu_spark.forest.binning import Binned
from pu_spark.forest.shortlists import telling_features
from pu_spark.network.products import TILE_ROWS

_BINS = 256
_MOST_FEATURES = 100
_PRIOR_POSITIVES = 5  # a category must be expected to hold about this many before its lift counts
_LIFT_SCALE = 1.5


@storable("network_inputs")
class Inputs:
    features: np.ndarray  # positions among the dense features
    values: np.ndarray  # float32 [input, bin], with rows of zeros after the features', up to a whole tile

    def __post_init__(self) -> None:
        """The kernels check no bounds, so arrays from storage are checked here."""
        inputs, bins = self.values.shape
        if bins != _BINS or inputs % TILE_ROWS or inputs < len(self.features):
            raise ValueError("a network's inputs have the wrong shape")

    @classmethod
    def fit(cls, training: TrainingSet, categories: int, seed: int) -> Self:
        """From the rows that bags are drawn from. The last `categories` of the dense features have no order."""
        binned, labels, membership = training
        # A network cannot be held to rise with a feature, so it does not read those that must.
        features = np.setdiff1d(telling_features(training, _MOST_FEATURES, seed), binned.rising).astype(np.intp)
        sides = [np.flatnonzero((labels == label) & (membership.limits > 0)) for label in (0, 1)]
        values = np.zeros((max(1, -(-len(features) // TILE_ROWS)) * TILE_ROWS, _BINS), np.float32)
        for at, feature in enumerate(features):
            unlabeled, positives = (np.bincount(binned.dense[feature, side], minlength=_BINS) for side in sides)
            is_category = feature >= len(binned.dense) - categories
            values[at] = (_log_lifts if is_category else _normal_scores)(unlabeled, positives)
        return cls(features, values)

    def bins(self, binned: Binned) -> np.ndarray:
        """[input, row]."""
        return binned.dense[self.features]


def _normal_scores(unlabeled: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Each bin's rank as a normal quantile. The sides count equally, so that a tail full of positives has room."""
    shares = unlabeled / max(unlabeled.sum(), 1) / 2 + positives / max(positives.sum(), 1) / 2
    scores = ndtri(np.clip(np.cumsum(shares) - shares / 2, 0.001, 0.999))
    scores -= (shares * scores).sum()
    return scores / (np.sqrt((shares * scores**2).sum()) + 0.1)


def _log_lifts(unlabeled: np.ndarray, positives: np.ndarray) -> np.ndarray:
    rows = unlabeled + positives
    expected = rows * positives.sum() / max(rows.sum(), 1)
    return _LIFT_SCALE * np.log((positives + _PRIOR_POSITIVES) / (expected + _PRIOR_POSITIVES))
