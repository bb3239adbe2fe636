"""Rules for choosing among a loop's classifiers, from how each calls the rows that it was fitted on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.thresholds import lee_liu
from pu_spark.learners.base import Classifier, LearnerData, log_odds, two_classes

Rule = Literal["last", "error", "f1", "vote", "miss_rate", "fallback"]

_STOP_AT_MISS_RATE = 0.05
_FALL_BACK_AT_MISS_RATE = 0.08


class LoopFit(NamedTuple):
    classifier: Classifier
    recall: float  # the share of P that it calls positive
    flagged: float  # the share of U


@storable("weighted_vote")
class WeightedVote:
    classifiers: list[Classifier]
    weights: np.ndarray

    def margins(self, data: LearnerData) -> np.ndarray:
        votes = np.array([log_odds(classifier, data) for classifier in self.classifiers])
        log_weights = np.log(self.weights)[:, None]
        for_, against = (np.logaddexp.reduce(log_weights - np.logaddexp(0, -side)) for side in (votes, -votes))
        return two_classes(for_ - against)


def _before_first(worse: np.ndarray) -> int:
    """The position before the first round that is worse, where `worse` begins at the second round."""
    return int(np.argmax(np.append(worse, True)))


def select(rule: Rule, candidates: Sequence[LoopFit], labeled_share: float, prior: float | None) -> Classifier:
    """The classifier that `rule` picks. `prior` is the positive share of all rows, which only `error` needs."""
    classifiers = [candidate.classifier for candidate in candidates]
    recall, flagged = np.array([candidate[1:] for candidate in candidates]).T
    criterion = lee_liu(labeled_share, flagged, recall)
    match rule:
        case "error":
            assert prior is not None
            error = labeled_share * recall + (1 - labeled_share) * flagged - prior + 2 * prior * (1 - recall)
            return classifiers[_before_first(np.diff(error) > 0)]
        case "f1":
            return classifiers[np.flatnonzero(np.append(True, np.diff(criterion) > 0))[-1]]
        case "vote":
            return WeightedVote(classifiers, criterion + 1e-12)
        case "miss_rate":
            return classifiers[_before_first(1 - recall[1:] > _STOP_AT_MISS_RATE + 1e-12)]
        case "fallback":
            return classifiers[0 if 1 - recall[-1] > _FALL_BACK_AT_MISS_RATE + 1e-12 else -1]
    return classifiers[-1]
