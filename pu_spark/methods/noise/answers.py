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
# The priors of what answers add to the log-odds. The terms are the log of the vote, the given label, and similar rows,
# which are expected to take over part of the vote's work.
_TERM_MEANS = np.array([-0.8, 0.0, 3.0])
_TERM_DEVIATIONS = np.array([0.4, 2.0, 2.0])
_CLASS_DEVIATION = 0.3
_PAIR_DEVIATION = 0.8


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
    is_open: np.ndarray  # [given class, whether the label wins the vote]: whether an unflagged row may be corrected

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
        contexts = np.column_stack([_PAIR_DEVIATION * given, np.full(len(batch), _CLASS_DEVIATION)])
        is_open = _open_classes(answered.votes, right)

        best_labels = _one_hot(others.votes.batch.labels, classes)
        for _ in range(_ROUNDS):
            similar = anchors.fit(np.vstack([_one_hot(right[anchored], classes), best_labels]))
            terms = _terms(answered, similar)
            fitted = fit_choice(answered.log_odds + terms @ _TERM_MEANS, terms * _TERM_DEVIATIONS, contexts, right)
            pair_biases = _PAIR_DEVIATION * np.vstack([fitted.biases[:-1], np.zeros(classes)])
            pair_biases += _CLASS_DEVIATION * fitted.biases[-1]
            corrector = cls(similar, _TERM_MEANS + _TERM_DEVIATIONS * fitted.weights, pair_biases, is_open)
            best_labels = softmax(corrector.log_odds(others), axis=1)
        return corrector

    def log_odds(self, evidence: Evidence) -> np.ndarray:
        """[row, class], of each class being the right one."""
        taught = _terms(evidence, self.similar) @ self.weights + self.pair_biases[evidence.votes.batch.labels]
        return evidence.log_odds + taught

    def may_correct(self, votes: Votes) -> np.ndarray:
        """Which rows may be corrected though the filter does not flag them."""
        return self.is_open[votes.batch.labels, (votes.margin <= 0).astype(int)]


def _open_classes(answered: Votes, right: np.ndarray) -> np.ndarray:
    """A class is open to correction once answers have found wrong labels in it.

    With two classes, wrong labels that lose the vote would look the same were every label inverted. So labels that win
    the vote are open only once some of those were found wrong too.
    """
    classes = answered.shares.shape[1]
    is_wrong = answered.batch.labels != right
    is_open = np.bincount(answered.batch.labels, is_wrong, classes) >= _WRONG_TO_OPEN
    winners_are_open = classes > 2 or np.count_nonzero(is_wrong & (answered.margin <= 0)) >= _WRONG_TO_OPEN
    return np.column_stack([is_open, is_open & winners_are_open])


def _terms(evidence: Evidence, similar: SimilarRows) -> np.ndarray:
    """[row, class, term]: the log of the vote, whether the class is the given one, and its share among similar rows."""
    batch = evidence.votes.batch
    is_given = _one_hot(batch.labels, evidence.log_votes.shape[1])
    return np.stack([evidence.log_votes, is_given, similar.shares(batch)], axis=2)


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(float)
