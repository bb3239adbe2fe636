"""Splits the chance of being labeled into two logistic regressions: Pr(s=1 | x) = f(x) · e(x).

f is the chance of being positive, and the propensity e the chance that a positive is labeled. The E step gives each
row its chance ŷ of being positive. The M step fits f to ŷ, and e to s with weights ŷ. The likelihood has a long, nearly
flat ridge, on which f and e trade a column's effect, and plain EM crawls along it. So L-BFGS takes the M steps: after
an E step, the two regressions' gradients are the likelihood's own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Penalties on each squared slope. Where the labels cannot tell whose effect a column's is, they give e a little more.
_ON_OUTCOME, _ON_PROPENSITY = 5.0, 3.0
_ON_TRIED = 1.0  # in e, for a column that is only being tried
_SLIGHT = 0.01
# The labels hardly tell how many positives there are, and folds that each guessed would not agree. So without a prior,
# the fit leans to this label frequency, as hard as a stated one holds with this many known positives.
_USUAL_LABEL_FREQUENCY, _USUAL_STRENGTH = 0.3, 20.0
_MOST_STEPS = 300


class _Penalties(NamedTuple):
    on_f: float  # on each squared slope of a term
    on_e: float
    label_frequency: float
    on_frequency: float  # on the squared log of its ratio to the fitted one


class _Fit(NamedTuple):
    propensity_slopes: np.ndarray
    log_likelihood: float


@dataclass(frozen=True)
class Labeling:
    """Which rows got a label, beside what a ranker makes of them."""

    is_known: np.ndarray
    weights: np.ndarray  # 1 for a known positive
    log_odds: np.ndarray  # of the ranker's held-out score; f builds on it
    label_frequency: float | None  # from a stated prior

    def take(self, rows: np.ndarray) -> "Labeling":
        return Labeling(self.is_known[rows], self.weights[rows], self.log_odds[rows], self.label_frequency)

    def propensity_slopes(self, terms: np.ndarray) -> np.ndarray:
        """What each of these [row, term] adds to the log-odds of e."""
        # The ranker has learned the terms' effect. Taking it out leaves all of it in the two penalized slopes.
        design = _with_intercept(terms)
        gram = (design.T * self.weights) @ design + _SLIGHT * np.eye(design.shape[1])
        rest = self.log_odds - design @ np.linalg.solve(gram, (self.weights * self.log_odds) @ design)
        penalties = self._penalties(_ON_OUTCOME, _ON_PROPENSITY, _USUAL_STRENGTH)
        return self._fit(rest, terms, terms, penalties).propensity_slopes

    def evidence(self, terms: np.ndarray) -> float:
        """The likelihood-ratio statistic of a propensity that depends on these terms, against a constant one."""
        penalties = self._penalties(_SLIGHT, _ON_TRIED, 0)  # a guessed label frequency must not pass for evidence
        varying = self._fit(self.log_odds, terms, terms, penalties)
        constant = self._fit(self.log_odds, terms, terms[:, :0], penalties)
        return 2 * (varying.log_likelihood - constant.log_likelihood)

    def _penalties(self, on_f: float, on_e: float, on_usual_frequency: float) -> _Penalties:
        if self.label_frequency is None:
            return _Penalties(on_f, on_e, _USUAL_LABEL_FREQUENCY, on_usual_frequency)
        return _Penalties(on_f, on_e, self.label_frequency, float(self.is_known.sum()))

    def _fit(self, score: np.ndarray, of_f: np.ndarray, of_e: np.ndarray, penalties: _Penalties) -> _Fit:
        """Fit f on the score and the terms `of_f`, and e on the terms `of_e`."""
        from scipy.optimize import minimize

        known, weights = self.is_known, self.weights
        f_design, e_design = _with_intercept(np.column_stack([score, of_f])), _with_intercept(of_e)
        ridge = np.repeat([_SLIGHT, penalties.on_f, _SLIGHT, penalties.on_e], [2, of_f.shape[1], 1, of_e.shape[1]])
        split = f_design.shape[1]

        def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            log_f, log_not_f = _log_chances(f_design @ coefficients[:split])
            log_e, log_not_e = _log_chances(e_design @ coefficients[split:])
            log_unlabeled = np.logaddexp(log_not_f, log_f + log_not_e)
            loss = -weights @ np.where(known, log_f + log_e, log_unlabeled)
            f, e = np.exp(log_f), np.exp(log_e)
            positive = np.where(known, 1, np.exp(log_f + log_not_e - log_unlabeled))  # the E step
            f_errors = weights * (f - positive)
            e_errors = weights * positive * (e - known)
            # Holds the mean of f near the prior.
            positives = weights @ f + 1e-9
            excess = np.log(positives * penalties.label_frequency / known.sum())
            loss += penalties.on_frequency * excess**2
            f_errors += 2 * penalties.on_frequency * excess * weights * f * (1 - f) / positives
            gradient = np.append(f_errors @ f_design, e_errors @ e_design)
            return loss + ridge @ coefficients**2 / 2, gradient + ridge * coefficients

        start = np.zeros(len(ridge))
        start[:2] = np.log(2 * known.sum() / weights.sum()), 1
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS})
        return _Fit(found.x[split + 1 :], ridge @ found.x**2 / 2 - found.fun)


def _with_intercept(terms: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(terms)), terms])


def _log_chances(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logs of a chance and of its complement."""
    log_chance = -np.logaddexp(0, -log_odds)
    return log_chance, log_chance - log_odds
