"""Cross-fitting: a classifier for each fold, which alone judges that fold's rows, sampled or not."""

from collections.abc import Iterator

import numpy as np

from pu_spark.core.draws import folds
from pu_spark.core.storable import storable
from pu_spark.learners.base import Classifier, LearnerData


def split_by_fold(data: LearnerData, count: int) -> Iterator[tuple[int, np.ndarray, LearnerData]]:
    """Each fold, its rows' positions and those rows."""
    own = folds(data.batch.groups, count)
    for fold in range(count):
        rows = np.flatnonzero(own == fold)
        yield fold, rows, data.take(rows)


@storable("by_fold")
class ByFold:
    classifiers: list[Classifier]
    classes: int = 2

    def margins(self, data: LearnerData) -> np.ndarray:
        margins = np.empty((len(data), self.classes))
        for fold, rows, own in split_by_fold(data, len(self.classifiers)):
            margins[rows] = self.classifiers[fold].margins(own)
        return margins

    def predict(self, data: LearnerData) -> np.ndarray:
        return self.margins(data).argmax(axis=1)
