"""Runs a whole procedure once for each fold, without that fold, so that every row's score is held out."""

from collections.abc import Callable
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Result, Source
from pu_spark.core.draws import folds
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.learners.base import Classifier, LearnerData, Preprocessor, log_odds
from pu_spark.learners.by_fold import ByFold, cross_fit
from pu_spark.methods.pu.base import Ranking

# A loop refits many times, so it learns from at most about this many rows of U and of P.
_MOST_ROWS = np.array([40_000, 10_000])


def for_each_fold(
    source: Source, sample: Batch, procedure: Callable[[LearnerData, int], Result]
) -> tuple[Preprocessor, list[Result]]:
    """Thin the sample, fit its preprocessor, and cross-fit `procedure` on it in parallel."""
    rows = sample.at_most(_MOST_ROWS)
    if len(np.unique(folds(rows.groups[rows.labels == 0]))) < 2:
        raise InputError(
            "The unlabeled rows are too few, or in too few groups, to hold some out and learn from the rest."
        )
    preprocessor = Preprocessor.fit(rows)
    return preprocessor, cross_fit(LearnerData(preprocessor, rows, learned_from=True), procedure, source)


def held_out_ranking(scores: np.ndarray, reliable_negative: np.ndarray | None = None) -> Ranking:
    return Ranking(scores, np.ones(len(scores), np.int32), scores, reliable_negative)


@storable("cross_fitted")
class CrossFitted:
    """A ranker that scores a row by the log-odds of the classifier that left out its fold."""

    preprocessor: Preprocessor
    classifier: ByFold

    @classmethod
    def of(cls, source: Source, sample: Batch, fit: Callable[[LearnerData, int], Classifier]) -> Self:
        preprocessor, classifiers = for_each_fold(source, sample, fit)
        return cls(preprocessor, ByFold(classifiers))

    def rank(self, batch: Batch) -> Ranking:
        return held_out_ranking(log_odds(self.classifier, LearnerData(self.preprocessor, batch)))
