"""The chance that an unlabeled row is positive, from where it ranks and a prior.

Under SCAR, Pr(y=1 | x, s=0) is the positive share of U times the ratio of P's density to U's at x. That ratio
is the slope of the held-out recall curve, so it does not change when the sample thins U.
"""

from typing import Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import HeldOut

_POSITIVES_A_BIN = 30


def likelihood_ratios(held_out: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """Edges of bins of U, as shares from the top, and a falling ratio of P's share to U's in each."""
    from scipy.optimize import isotonic_regression

    bins = int(np.clip(len(held_out.positive) // _POSITIVES_A_BIN, 3, 50))
    by_recall = [held_out.share_for_recall(recall) for recall in np.linspace(0, 1, bins + 1)[1:]]
    edges = np.unique(np.round([*by_recall, *np.linspace(0, 1, 11)], 12))
    recall, widths = np.array([0, *map(held_out.recall, edges[1:])]), np.diff(edges)
    return edges, isotonic_regression(np.diff(recall) / widths, weights=widths, increasing=False).x


@storable("calibration")
class Calibration:
    shares_above: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def fit(cls, held_out: HeldOut, unlabeled_prior: float) -> Self:
        """Probabilities are capped at 1 and then scaled, so that over U they average to the prior."""
        edges, ratios = likelihood_ratios(held_out)
        knots = np.concatenate([[0], (edges[:-1] + edges[1:]) / 2, [1]])
        ratios = np.pad(ratios, 1, "edge") + 1e-9
        low, high = -40.0, 40.0
        for _ in range(60):
            probabilities = np.minimum(np.exp((low + high) / 2) * ratios, 1)
            too_few = np.trapezoid(probabilities, knots) < unlabeled_prior
            low, high = ((low + high) / 2, high) if too_few else (low, (low + high) / 2)
        return cls(knots, probabilities)

    def probability(self, share_below: np.ndarray) -> np.ndarray:
        return np.interp(1 - share_below, self.shares_above, self.probabilities)
