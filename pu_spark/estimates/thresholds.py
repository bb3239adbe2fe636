"""How many rows to call positive. Each rule gives a top share of the unlabeled rows."""

import numpy as np

from pu_spark.estimates.ranking import HeldOut


def lee_liu(held_out: HeldOut, unlabeled_share: np.ndarray | float, recall: np.ndarray | float) -> np.ndarray:
    """Lee and Liu's criterion, recall² / Pr(ŷ=1). The denominator is over all rows, not U alone."""
    flagged = held_out.labeled_share * recall + (1 - held_out.labeled_share) * unlabeled_share
    return np.square(recall) / np.maximum(flagged, 1e-300)


def best_lee_liu_share(held_out: HeldOut) -> float:
    unlabeled, positive = held_out.curve
    return float(unlabeled[np.argmax(lee_liu(held_out, unlabeled, positive))])


def score_cut(unlabeled_scores: np.ndarray, share: float) -> float:
    """A score that about `share` of these exceed. It lies between two of them, so ties stay together."""
    distinct, rows = np.unique(np.round(unlabeled_scores, 11), return_counts=True)
    above = np.append(np.cumsum(rows[::-1])[::-1], 0) / rows.sum()
    cuts = np.concatenate([[distinct[0] - 1e-9], distinct[:-1] / 2 + distinct[1:] / 2, [distinct[-1] + 1e-9]])
    return float(cuts[np.argmin(np.abs(above - share))])
