"""Step two: ways to learn from P and the reliable negatives. A loop yields each classifier that it fits."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from pu_spark.learners.base import Classifier, sigmoid

# Fits on the weights of the positive and the negative side, and gives the classifier and every row's log-odds.
Refit = Callable[[np.ndarray, np.ndarray], tuple[Classifier, np.ndarray]]
Fits = Iterator[tuple[Classifier, np.ndarray]]

_SELF_TRAINING_ROUNDS = 10
_EM_TOLERANCE = 1e-3  # mean change in the soft labels


def once(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    yield refit(known, negative)


def with_rest(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    """The rest of U joins P."""
    yield refit(~negative, negative)


def grow(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    """Rows that the classifier calls negative join the negatives, until none is added."""
    while True:
        classifier, scores = refit(known, negative)
        yield classifier, scores
        added = ~known & ~negative & (scores < 0)
        if not added.any():
            return
        negative = negative | added


def prune(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    """Negatives that the classifier calls positive leave, until none does or no more than P would remain."""
    while True:
        classifier, scores = refit(known, negative)
        yield classifier, scores
        kept = negative & (scores <= 0)
        if kept.sum() == negative.sum() or kept.sum() <= known.sum():
            return
        negative = kept


def em(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    """P stays fixed, and all of U takes soft labels until they settle."""
    classifier, scores = refit(known, negative)
    before = np.full(len(known), np.inf)
    while True:
        yield classifier, scores
        soft = np.where(known, 1, sigmoid(scores))
        if np.abs(soft - before).mean() < _EM_TOLERANCE:
            return
        classifier, scores = refit(soft, 1 - soft)
        before = soft


def self_train(refit: Refit, known: np.ndarray, negative: np.ndarray) -> Fits:
    """Each round labels the most confident tenth of the rows that were undecided at the start."""
    positive, negative = known.copy(), negative.copy()
    step = -(-(~positive & ~negative).sum() // _SELF_TRAINING_ROUNDS)
    while True:
        classifier, scores = refit(positive, negative)
        yield classifier, scores
        undecided = np.flatnonzero(~positive & ~negative)
        if not len(undecided):
            return
        surest = undecided[np.argsort(-np.abs(scores[undecided]), kind="stable")[:step]]
        positive[surest], negative[surest] = scores[surest] > 0, scores[surest] <= 0


LoopName = Literal["once", "with_rest", "grow", "prune", "em", "self_train"]
LOOPS = {loop.__name__: loop for loop in (once, with_rest, grow, prune, em, self_train)}
