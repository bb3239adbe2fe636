"""Naive Bayes: Gaussian in numbers, and multinomial in each category and text column."""

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.learners.base import LearnerData

_VARIANCE_FLOOR = 1e-4  # numbers arrive with a variance of about 1


@storable("naive_bayes")
class NaiveBayes:
    log_priors: np.ndarray
    means: np.ndarray  # [class, number]
    variances: np.ndarray
    log_rates: list[np.ndarray]  # for each discrete block, [value, class]

    def margins(self, data: LearnerData) -> np.ndarray:
        squares = [
            np.square(data.numbers - mean) @ (1 / variance)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        margins = self.log_priors - (np.log(self.variances).sum(axis=1) + np.column_stack(squares)) / 2
        for block, log_rates in zip(data.discrete, self.log_rates, strict=True):
            margins += block @ log_rates
        return margins


def naive_bayes(data: LearnerData, weights: np.ndarray, seed: int) -> NaiveBayes:
    totals = weights.sum(axis=0) + 1e-12
    means = weights.T @ data.numbers / totals[:, None]
    variances = np.maximum(weights.T @ np.square(data.numbers) / totals[:, None] - np.square(means), 0)
    counts = [block.T @ weights + 1 for block in data.discrete]
    log_rates = [np.log(count / count.sum(axis=0)) for count in counts]
    return NaiveBayes(np.log(totals / totals.sum()), means, variances + _VARIANCE_FLOOR, log_rates)
