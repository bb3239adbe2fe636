"""Where a score stands among the unlabeled rows."""

from typing import Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import share_below

_KNOTS = 1000


@storable("percentiles")
class Percentiles:
    """A rising line through sampled scores, with its knots closest together at the top."""

    scores: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, unlabeled_scores: np.ndarray) -> Self:
        ordered = np.sort(np.round(unlabeled_scores, 11))
        from_top = np.append(np.linspace(1, len(ordered), _KNOTS), np.geomspace(1, len(ordered), _KNOTS))
        knots = np.unique(ordered[len(ordered) - np.round(from_top).astype(np.intp)])
        return cls(knots, share_below(knots, ordered))

    def share_below(self, scores: np.ndarray) -> np.ndarray:
        shares = np.interp(np.round(scores, 11), self.scores, self.shares, left=0.0, right=1.0)
        return np.where(np.isnan(scores), np.nan, shares)
