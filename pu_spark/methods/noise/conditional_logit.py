"""Conditional logit: which class a row is in, from evidence about each class, with Gaussian priors on the weights."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax


class Choice(NamedTuple):
    weights: np.ndarray  # of each term
    biases: np.ndarray  # [context, class]
    log_posterior: float


def fit_choice(offsets: np.ndarray, terms: np.ndarray, contexts: np.ndarray, chosen: np.ndarray) -> Choice:
    """Fit `softmax(offsets + terms @ weights + contexts @ biases)` to the `chosen` classes.

    The layouts are [row, class], [row, class, term] and [row, context]. Every weight and bias has a standard normal
    prior, so a caller says how far each may move by scaling its term or context.
    """
    from scipy.optimize import minimize  # slow to import, and most runs never need it

    rows, classes, term_count = terms.shape
    is_chosen = np.eye(classes)[chosen]

    def split(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return parameters[:term_count], parameters[term_count:].reshape(-1, classes)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = split(parameters)
        log_chances = log_softmax(offsets + terms @ weights + contexts @ biases, axis=1)
        errors = np.exp(log_chances) - is_chosen
        loss = parameters @ parameters / 2 - log_chances[np.arange(rows), chosen].sum()
        return loss, parameters + np.append(np.tensordot(errors, terms, 2), contexts.T @ errors)

    start = np.zeros(term_count + contexts.shape[1] * classes)
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13, "gtol": 1e-7})
    return Choice(*split(best.x), -float(best.fun))
