"""Whether an audit's positives score lower than the known ones, and the probabilities that the audit gives if so.

Held-out positives stand for the hidden ones only if labels were given at random. An audit needs no such assumption,
but it is small. So it replaces them only where it clearly contradicts them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from pu_spark.core.contracts import Metric
from pu_spark.estimates.calibration import AuditedRecall, Calibration, likelihood_ratios
from pu_spark.estimates.ranking import Z95, HeldOut, share_below

_FEWEST_ANSWERS = 15  # of each kind
_LEAST_STANDARD_ERRORS = 2.33  # which random labels reach in under 1% of audits
_LEAST_BIAS = 0.55  # a large audit can be sure of a bias that is too small to matter
_STRETCHES = 10  # of the ranking, each with as many audited rows, within which weights are compared
_RATIO_FLOOR = 0.05  # where no known positive scores, hidden ones still may
_TAIL = 0.001  # too few audited rows lie nearer either end of the ranking to follow a trend there
_PENALTY = 0.6  # on each squared slope
_KNOTS = np.unique(np.round([*np.linspace(0, 1, 101), *np.geomspace(1e-5, 0.1, 61)], 12))


@dataclass(frozen=True)
class AuditedRows:
    """Reviewed rows that together stand for U, beside the model's held-out scores."""

    held_out: HeldOut
    scores: np.ndarray  # held out in the same way
    outcomes: np.ndarray  # 1, 0, or NaN for a row with no answer
    weights: np.ndarray  # how many rows of U each stands for
    unlabeled_prior: float

    @cached_property
    def _shares_below(self) -> np.ndarray:
        return share_below(np.round(self.scores, 11), self.held_out.unlabeled)

    @cached_property
    def _positives(self) -> np.ndarray:
        """How many hidden positives each row stands for. A row with no answer is no sign of bias."""
        if_unbiased = Calibration.fit(self.held_out, self.unlabeled_prior).probability(self._shares_below)
        return self.weights * np.where(np.isnan(self.outcomes), if_unbiased, self.outcomes)

    def bias(self) -> Metric | None:
        """The chance that a known positive outscores a hidden one: a half, if labels were given at random.

        None when the answers are too few to tell. The interval is that of a weighted mean, plus the error from P.
        """
        if min((self.outcomes == 1).sum(), (self.outcomes == 0).sum()) < _FEWEST_ANSWERS:
            return None
        shares = self._positives / self._positives.sum()
        outscored_by = 1 - share_below(np.round(self.scores, 11), self.held_out.positive)
        value = float(shares @ outscored_by)
        error = Z95 * np.sqrt(np.square(shares * (outscored_by - value)).sum() + 1 / (12 * self.held_out.trials[0]))
        return Metric("label_bias", value, max(0.0, value - error), min(1.0, value + error))

    def calibration(self) -> Calibration:
        """Probabilities by a weighted logistic regression of the outcomes on rank, shifted to average to the prior."""
        from scipy.integrate import cumulative_trapezoid
        from scipy.optimize import brentq, isotonic_regression
        from sklearn.linear_model import LogisticRegression

        is_answered = ~np.isnan(self.outcomes)
        shares_above = 1 - self._shares_below[is_answered]
        weights = _stabilized(self.weights[is_answered], shares_above)
        weights = weights / _PENALTY  # the same as setting the penalty, whose name differs between versions
        regression = LogisticRegression(solver="newton-cholesky", tol=1e-10)
        slopes = regression.fit(self._predictors(shares_above), self.outcomes[is_answered], weights).coef_[0]
        fitted = self._predictors(_KNOTS) @ slopes
        log_odds = isotonic_regression(fitted, weights=np.gradient(_KNOTS), increasing=False).x
        shift = brentq(lambda shift: np.trapezoid(expit(log_odds + shift), _KNOTS) - self.unlabeled_prior, -80, 80)
        trials = self._positives.sum() ** 2 / np.square(self._positives).sum()  # Kish's effective sample size
        probabilities = expit(log_odds + shift)
        found = cumulative_trapezoid(probabilities, _KNOTS, initial=0)
        return Calibration(_KNOTS, probabilities, AuditedRecall(_KNOTS, found / found[-1], float(trials)))

    def _predictors(self, shares_above: np.ndarray) -> np.ndarray:
        """Two views of a rank: how much more often known positives have it than U, and its normal score."""
        edges, ratios = likelihood_ratios(self.held_out)
        ratio = np.interp(shares_above, (edges[:-1] + edges[1:]) / 2, ratios)
        return np.column_stack([np.log(ratio + _RATIO_FLOOR), -ndtri(np.clip(shares_above, _TAIL, 1 - _TAIL))])


def _stabilized(weights: np.ndarray, shares_above: np.ndarray) -> np.ndarray:
    """Each weight over the mean of those at a similar rank.

    Drawing by rank cannot bias a regression on rank, and raw weights would drown out the well-covered top.
    What is left undoes a draw that went by anything else, such as value.
    """
    stretch = (_STRETCHES * share_below(shares_above, np.sort(shares_above))).astype(np.intp)
    return weights * np.bincount(stretch)[stretch] / np.bincount(stretch, weights)[stretch]


def is_clear(bias: Metric) -> bool:
    """Whether the hidden positives clearly score lower than the known ones."""
    assert bias.lower is not None
    standard_error = (bias.value - bias.lower) / Z95
    return bias.value > max(0.5 + _LEAST_STANDARD_ERRORS * standard_error, _LEAST_BIAS)
