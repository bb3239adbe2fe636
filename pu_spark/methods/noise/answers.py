"""Learns from reviewers' answers how labels go wrong, so that rows which nobody reviewed can be corrected.

The corrector models a row's right class given its features and its label. The queue chooses rows by those alone, so
the answers need not be a random sample, and need no weights.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from pu_spark.core.batch import Batch
from pu_spark.core.storable import storable
from pu_spark.methods.noise.conditional_logit import fit_choice
from pu_spark.methods.noise.similar_rows import Anchors, RowSpace, SimilarRows
from pu_spark.methods.noise.votes import Votes

FEWEST_ANSWERS = 20  # fewer are trusted, and teach nothing
UNANSWERED_ANCHORS = 1_200
_ANSWERED_ANCHORS = 800
_ANSWER_WEIGHT = 3.0  # against 1 for a row whose class is inferred
_ROUNDS = 2
_WRONG_TO_OPEN = 2
# How far the answers are expected to move each part of the log-odds: standard deviations of their priors.
_TERM_SCALES = np.array([0.7, 2.0, 5.0])  # the log of the vote, the given label, and similar rows
_CLASS_SCALE = 0.5
_PAIR_SCALE = 1.0


@storable("answers")
class Answers:
    """The right class of each answered row."""

    keys: np.ndarray  # sorted
    classes: np.ndarray

    def of(self, batch: Batch) -> np.ndarray:
        """Each row's answer, or -1."""
        at = np.minimum(np.searchsorted(self.keys, batch.keys), len(self.keys) - 1)
        return np.where(self.keys[at] == batch.keys, self.classes[at], -1)


class Evidence(NamedTuple):
    """What is known of some rows without answers. The arrays are [row, class]."""

    votes: Votes
    log_votes: np.ndarray
    log_odds: np.ndarray  # of each class being the right one


@storable("corrector")
class Corrector:
    similar: SimilarRows
    weights: np.ndarray  # of `_terms`
    pair_biases: np.ndarray  # [given class, right class]; the last row is for rows with no label
    is_open: np.ndarray  # for each class, whether answers found wrong labels in it, so that any row may be corrected

    @classmethod
    def fit(cls, answered: Evidence, right: np.ndarray, others: Evidence) -> Self:
        """Alternate two steps: similar rows learn the best labels so far, and the answers weigh all the evidence."""
        classes = answered.log_odds.shape[1]
        batch = answered.votes.batch
        given = _one_hot(batch.labels, classes)
        anchored = np.arange(min(len(batch), _ANSWERED_ANCHORS))
        weights = np.repeat([_ANSWER_WEIGHT, 1.0], [len(anchored), len(others.votes.batch)])
        space = RowSpace.fit(max(batch, others.votes.batch, key=len))
        anchors = Anchors(space, [batch.take(anchored), others.votes.batch], weights)
        contexts = np.column_stack([_PAIR_SCALE * given, np.full(len(batch), _CLASS_SCALE)])
        wrong = np.bincount(batch.labels, batch.labels != right, classes)

        best_labels = _one_hot(others.votes.batch.labels, classes)
        for _ in range(_ROUNDS):
            similar = anchors.fit(np.vstack([_one_hot(right[anchored], classes), best_labels]))
            choice = fit_choice(answered.log_odds, _terms(answered, similar) * _TERM_SCALES, contexts, right)
            pairs = _PAIR_SCALE * np.vstack([choice.biases[:-1], np.zeros(classes)]) + _CLASS_SCALE * choice.biases[-1]
            corrector = cls(similar, choice.weights * _TERM_SCALES, pairs, wrong >= _WRONG_TO_OPEN)
            best_labels = softmax(corrector.log_odds(others), axis=1)
        return corrector

    def log_odds(self, evidence: Evidence) -> np.ndarray:
        """[row, class], of each class being the right one."""
        taught = _terms(evidence, self.similar) @ self.weights + self.pair_biases[evidence.votes.batch.labels]
        return evidence.log_odds + taught


def _terms(evidence: Evidence, similar: SimilarRows) -> np.ndarray:
    """[row, class, term]: the log of the vote, whether the class is the given one, and its share among similar rows."""
    batch = evidence.votes.batch
    is_given = _one_hot(batch.labels, evidence.log_votes.shape[1])
    return np.stack([evidence.log_votes, is_given, similar.shares(batch)], axis=2)


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(float)
