"""Moves a prior and its probabilities from all unlabeled rows to those that are still open.

A prior counts the positives among all rows that the input leaves unlabeled. A cleared row holds none of them, and a
row that a review has confirmed holds one. The open rows hold the rest.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.estimates.calibration import Calibration


@dataclass(frozen=True)
class OpenRows:
    """For each scored row of a fair sample's U: its score, and what a check has said of it."""

    scores: np.ndarray
    is_open: np.ndarray
    is_found: np.ndarray  # confirmed by a verdict

    @classmethod
    def of(cls, scores: np.ndarray, fair: Batch) -> Self:
        unlabeled = (fair.labels == 0) & ~np.isnan(scores)
        cleared, reviewed = fair.is_cleared[unlabeled], fair.has_verdict[unlabeled]
        is_open = ~cleared & ~reviewed
        if not is_open.any():  # nothing is left to say anything of
            return cls(scores[unlabeled], ~is_open, is_open)
        return cls(scores[unlabeled], is_open, reviewed & ~cleared)

    def prior(self, unlabeled_prior: float) -> float:
        """The positive share of the open rows."""
        return float(np.clip((unlabeled_prior - self.is_found.mean()) / self.is_open.mean(), 0, 1))

    def calibration(self, overall: Calibration, shares_below: np.ndarray, unlabeled_prior: float) -> Calibration:
        """The chance that an open row is positive, from that of any unlabeled row. `shares_below` place `scores`."""
        from scipy.optimize import brentq, isotonic_regression

        if self.is_open.all():
            return overall
        knots = overall.shares_above
        nearest = np.searchsorted((knots[:-1] + knots[1:]) / 2, 1 - shares_below)
        rows, open_rows, found = (
            np.bincount(nearest, each, len(knots)) for each in (None, self.is_open, self.is_found)
        )
        kept = open_rows > 0
        rates = (overall.probabilities * rows - found)[kept] / open_rows[kept]
        falling = isotonic_regression(rates, weights=open_rows[kept], increasing=False).x
        shape = np.interp(knots, knots[kept], np.maximum(falling, 0)) + 1e-9 * (overall.probabilities + 1e-3)

        def scaled(log_scale: float) -> Calibration:
            return replace(overall, probabilities=np.minimum(np.exp(log_scale) * shape, 1))

        def mean(log_scale: float) -> float:
            return float(scaled(log_scale).probability(shares_below[self.is_open]).mean())

        target = np.clip(self.prior(unlabeled_prior), mean(-40), mean(40))
        return scaled(brentq(lambda log_scale: mean(log_scale) - target, -40, 40, xtol=1e-15, maxiter=1000))
