"""Cross-fitting: a classifier for each fold, which alone judges that fold's rows, sampled or not."""

from collections.abc import Iterator

import numpy as np

from pu_spark.core.draws import folds
from pu_spark.core.storable import storable
from pu_spark.learners.inputs import Classifier, Inputs


def split_by_fold(inputs: Inputs, count: int) -> Iterator[tuple[int, np.ndarray, Inputs]]:
    """Each fold, its rows' positions and those rows."""
    own = folds(inputs.batch.groups, count)
    for fold in range(count):
        rows = np.flatnonzero(own == fold)
        yield fold, rows, inputs.take(rows)


@storable("by_fold")
class ByFold:
    classifiers: list[Classifier]
    classes: int = 2

    def margins(self, inputs: Inputs) -> np.ndarray:
        margins = np.empty((len(inputs), self.classes))
        for fold, rows, own in split_by_fold(inputs, len(self.classifiers)):
            margins[rows] = self.classifiers[fold].margins(own)
        return margins

    def predict(self, inputs: Inputs) -> np.ndarray:
        return self.margins(inputs).argmax(axis=1)
