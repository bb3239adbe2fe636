"""Chooses how much say each of several scores gets, from how well their mix separates held-out P from U."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

_MOVE = 0.1  # shares change in such steps, so that a few changed rows seldom move them
_PULL = 50.0  # the fall in summed log loss that it takes to move the shares by a squared distance of 1
_NEWTON_STEPS = 25
_SMALL_FALL = 3.0  # in summed log loss; the estimate of such a fall is close
_CLOSE_ENOUGH = 0.05  # in summed log loss


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Finite even at 0 and 1, where single trees often agree."""
    return np.log((probabilities + 1e-4) / (1 - probabilities + 1e-4))


def best_shares(
    margins_of: Callable[[np.ndarray], np.ndarray],
    usual: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    least: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The shares whose margins predict the labels best, pulled toward the usual ones. Few positives move them little.

    `margins_of` gives each row's log-odds under some shares, on any scale. No share falls below `least`.
    """
    line = np.array([0.0, np.log(weights[labels == 1].sum() / weights[labels == 0].sum())])

    def cost(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss, fitted = _calibrated_loss(margins_of(shares), labels, weights, line)
        return loss + _PULL * np.square(shares - usual).sum(), fitted

    shares = usual
    lowest, line = cost(shares)
    while moves := _moves(shares, np.broadcast_to(least, usual.shape)):
        costs = [cost(moved) for moved in moves]
        best = int(np.argmin([loss for loss, _ in costs]))
        if costs[best][0] > lowest - _CLOSE_ENOUGH:
            break
        shares, (lowest, line) = moves[best], costs[best]
    return shares


def _moves(shares: np.ndarray, least: np.ndarray) -> list[np.ndarray]:
    """Each way for one score to give a little of its share to another."""
    moves = []
    for giver, taker in permutations(range(len(shares)), 2):
        given = min(_MOVE, shares[giver] - least[giver])
        if given > 1e-9:
            moved = shares.copy()
            moved[giver] -= given
            moved[taker] += given
            moves.append(np.round(moved, 9))
    return moves


def _calibrated_loss(
    margins: np.ndarray, labels: np.ndarray, weights: np.ndarray, line: np.ndarray
) -> tuple[float, np.ndarray]:
    """The summed log loss of a logistic regression on the margins, with its slope and intercept. `line` is a guess."""
    terms = np.array([margins, np.ones(len(margins))])
    for _ in range(_NEWTON_STEPS):
        fitted = np.clip(line @ terms, -30, 30)
        odds = np.exp(fitted)
        chances = odds / (1 + odds)
        gradient = terms @ (weights * (labels - chances))
        hessian = (terms * (weights * chances * (1 - chances))) @ terms.T
        step = np.linalg.solve(hessian + 1e-3 * np.eye(2), gradient)
        line = line + step / max(1.0, np.abs(step).max())
        fall = step @ gradient / 2  # what Newton's method expects of this step
        if fall < _SMALL_FALL:
            break
    return float(weights @ (np.log(1 + odds) - labels * fitted) - min(fall, _SMALL_FALL)), line
