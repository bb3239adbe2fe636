"""What a learner is, what it returns, and the forms in which it reads rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from pu_spark.core.batch import Batch
from pu_spark.core.storable import storable
from pu_spark.forest.binning import Binned, Binning
from pu_spark.learners.design import Design
from pu_spark.learners.number_rates import NumberRates


@storable("preprocessor")
class Preprocessor:
    """Turns features into matrices and bins, with scales and edges learned from a sample."""

    design: Design
    dense_design: Design
    binning: Binning
    number_rates: NumberRates

    @classmethod
    def fit(cls, sample: Batch) -> Self:
        design = Design.fit(sample)
        dense_design = Design.fit(sample, accepts_sparse=False) if design.sparse else design
        return cls(design, dense_design, Binning.fit(sample.features.numbers), NumberRates.fit(sample))


class LearnerData:
    """A batch in each form that a learner may read. A form is made once, when it is first asked for.

    `learned_from` says that a classifier may have been fitted on these rows, so a forest votes out of bag.
    `fold` is the fold that the classifier holds out, whose labels no feature may count.
    """

    def __init__(
        self, preprocessor: Preprocessor, batch: Batch, learned_from: bool = False, fold: int | None = None
    ) -> None:
        self.preprocessor = preprocessor
        self.batch = batch
        self.learned_from = learned_from
        self.fold = fold

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: np.ndarray) -> "LearnerData":
        return LearnerData(self.preprocessor, self.batch.take(rows), self.learned_from, self.fold)

    def for_fold(self, fold: int) -> "LearnerData":
        """The same rows, as the classifier that holds out `fold` reads them."""
        return LearnerData(self.preprocessor, self.batch, self.learned_from, fold)

    @cached_property
    def matrix(self) -> np.ndarray | csr_array:
        return self.preprocessor.design.matrix(self.batch.features)

    @cached_property
    def points(self) -> np.ndarray:
        """A dense matrix, for distances."""
        return np.ascontiguousarray(self.preprocessor.dense_design.matrix(self.batch.features), np.float32)

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.preprocessor.design.numbers(self.batch.features)

    @cached_property
    def discrete(self) -> list[csr_array]:
        """A block of zeros and ones for each category and each text column."""
        return [
            *self.preprocessor.design.indicators(self.batch.features),
            *self.preprocessor.design.words(self.batch.features),
        ]

    @cached_property
    def binned(self) -> Binned:
        rates = self.preprocessor.number_rates.bins(self.batch, self.fold)
        return self.preprocessor.binning.apply(self.batch.features).with_numbers(rates)


class Classifier(Protocol):
    def margins(self, data: LearnerData) -> np.ndarray:
        """Scores as [row, class]. The highest wins, and a difference is on the scale of log-odds."""


# Fits on data, from the weight of each [row, class] and a seed. A row of zeros is left out.
Learner = Callable[[LearnerData, np.ndarray, int], Classifier]


def log_odds(classifier: Classifier, data: LearnerData) -> np.ndarray:
    margins = classifier.margins(data)
    return margins[:, 1] - margins[:, 0]


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """The probability with these log-odds. SciPy's `expit` differs in the last bit, which EM grows to 1e-9."""
    return np.exp(-np.logaddexp(0, -log_odds))


def two_classes(log_odds: np.ndarray) -> np.ndarray:
    """Margins, from the log-odds of class 1."""
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def class_weights(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Weights for a learner, from those of each side."""
    return np.column_stack([negative, positive]).astype(float)


@storable("shifted")
class Shifted:
    """A two-class classifier with a constant added to its log-odds."""

    classifier: Classifier
    shift: float

    def margins(self, data: LearnerData) -> np.ndarray:
        return two_classes(log_odds(self.classifier, data) + self.shift)
