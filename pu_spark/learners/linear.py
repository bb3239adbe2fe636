"""Linear learners. They are kept as coefficients, so that scoring needs no scikit-learn."""

from typing import Any

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.learners import scikit
from pu_spark.learners.base import LearnerData, two_classes

# Buckley's weights for a class's own mean and for the other's, as Li and Liu (2003) use them.
_OWN, _OTHER = 16, 4
_ABSENT = -1e6  # the margin of a class that no row had


@storable("linear")
class Linear:
    coefficients: np.ndarray  # [column, class]
    intercepts: np.ndarray

    def margins(self, data: LearnerData) -> np.ndarray:
        return data.matrix @ self.coefficients + self.intercepts


def _fitted(estimator: Any, data: LearnerData, weights: np.ndarray, seed: int) -> Linear:
    """Fit a linear estimator and keep its coefficients. A row with weight in two classes enters twice."""
    rows, labels = np.nonzero(weights)
    present = np.unique(labels)
    coefficients = np.zeros((data.matrix.shape[1], weights.shape[1]))
    intercepts = np.full(weights.shape[1], _ABSENT)
    intercepts[present] = 0
    if len(present) > 1 and data.matrix.shape[1]:
        fitted = scikit.fit(estimator, data.matrix[rows], labels, seed, weights[rows, labels])
        learned = present[-len(fitted.coef_) :]
        coefficients[:, learned], intercepts[learned] = fitted.coef_.T, fitted.intercept_
    return Linear(coefficients, intercepts)


def logistic(data: LearnerData, weights: np.ndarray, seed: int) -> Linear:
    from sklearn.linear_model import LogisticRegression

    return _fitted(LogisticRegression(max_iter=1000), data, weights, seed)


def svm(data: LearnerData, weights: np.ndarray, seed: int) -> Linear:
    from sklearn.svm import LinearSVC

    return _fitted(LinearSVC(dual=False, tol=1e-3), data, weights, seed)


def _lengths(data: LearnerData) -> np.ndarray:
    return np.maximum(np.sqrt((data.matrix * data.matrix).sum(axis=1)), 1e-12)


@storable("prototypes")
class Prototypes:
    direction: np.ndarray  # the positive prototype less the negative, both of unit length

    def margins(self, data: LearnerData) -> np.ndarray:
        """The difference of the two cosines."""
        return two_classes(data.matrix @ self.direction / _lengths(data))


def rocchio(data: LearnerData, weights: np.ndarray, seed: int) -> Prototypes:
    means = (data.matrix.T @ (weights / _lengths(data)[:, None])) / np.maximum(weights.sum(axis=0), 1e-12)
    prototypes = _OWN * means - _OTHER * means[:, ::-1]
    negative, positive = (prototypes / np.maximum(np.linalg.norm(prototypes, axis=0), 1e-12)).T
    return Prototypes(positive - negative)
