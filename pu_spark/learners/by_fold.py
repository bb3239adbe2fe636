"""Cross-fitting: a classifier for each fold, which alone judges that fold's rows, sampled or not."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from pu_spark.core.contracts import Result, Source
from pu_spark.core.draws import FOLDS, folds, stream
from pu_spark.core.storable import storable
from pu_spark.learners.base import Classifier, Learner, LearnerData


def cross_fit(
    data: LearnerData, fit: Callable[[LearnerData, int], Result], source: Source | None = None
) -> list[Result]:
    """Call `fit` with the rows outside each fold, and the fold. The folds run in parallel if there is a `source`."""
    own = folds(data.batch.groups)

    def without(fold: int) -> Result:
        return fit(data.take(own != fold).for_fold(fold), fold)

    return [without(fold) for fold in range(FOLDS)] if source is None else source.map(without, FOLDS)


def split_by_fold(data: LearnerData, count: int) -> Iterator[tuple[int, np.ndarray, LearnerData]]:
    """Each of `count` folds, its rows' positions and those rows."""
    own = folds(data.batch.groups, count)
    for fold in range(count):
        rows = np.flatnonzero(own == fold)
        yield fold, rows, data.take(rows).for_fold(fold)


@storable("by_fold")
class ByFold:
    """A classifier that hands each row to the one that was fitted without the row's fold."""

    classifiers: list[Classifier]
    classes: int = 2

    @classmethod
    def fit(cls, learner: Learner, data: LearnerData, classes: int, seed: int) -> Self:
        """Cross-fit a learner on the rows' own labels."""

        def fit(training: LearnerData, fold: int) -> Classifier:
            return learner(training, np.eye(classes)[training.batch.labels], stream(seed, fold))

        return cls(cross_fit(data, fit), classes)

    def margins(self, data: LearnerData) -> np.ndarray:
        margins = np.empty((len(data), self.classes))
        for fold, rows, own in split_by_fold(data, len(self.classifiers)):
            margins[rows] = self.classifiers[fold].margins(own)
        return margins

    def predict(self, data: LearnerData) -> np.ndarray:
        return self.margins(data).argmax(axis=1)
