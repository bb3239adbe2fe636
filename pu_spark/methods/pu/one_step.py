"""Methods that fit one classifier, with no search for reliable negatives."""

from functools import partial
from itertools import product
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import stream, uniform
from pu_spark.core.storable import storable
from pu_spark.estimates.priors import prior_of
from pu_spark.estimates.thresholds import Threshold, lee_liu
from pu_spark.learners import LEARNERS, LearnerName
from pu_spark.learners.base import (
    Classifier,
    Learner,
    LearnerData,
    Shifted,
    class_weights,
    log_odds,
    sigmoid,
    two_classes,
)
from pu_spark.learners.by_fold import ByFold
from pu_spark.learners.linear import svm
from pu_spark.learners.neighbours import Neighbours
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking, rank_sample, stated_unlabeled_prior
from pu_spark.methods.pu.cross_fitting import CrossFitted, for_each_fold, held_out_ranking

_ONE_CLASS_ROWS = 2_000
# biased_svm's grid: the penalty on a row of U, and that on all of P as a multiple of that on all of U.
_PENALTIES = (0.1, 0.003)
_BIASES = (1, 0.3, 2)


def fit_weighted(learner: Learner, data: LearnerData, weights: np.ndarray, seed: int) -> Classifier:
    """Fit with each class scaled so that its heaviest row weighs 1, and shift the log-odds back.

    That is the same model for a calibrated learner, and a rare class is not drowned out while it learns.
    """
    scales = weights.max(axis=0) + 1e-300
    return Shifted(learner(data, weights / scales, seed), float(np.log(scales[1] / scales[0])))


def fit_naive(learner: Learner, seed: int, data: LearnerData, fold: int) -> Classifier:
    """One fold's classifier of P against U, with weights that stand for the whole table."""
    known = data.batch.labels == 1
    weights = class_weights(known, ~known) * data.batch.weights[:, None]
    return fit_weighted(learner, data, weights, stream(seed, fold))


class Naive(PUMethod):
    """One classifier, P against all of U. The baseline that other methods must beat."""

    name: ClassVar[str] = "naive"
    boundary: ClassVar[float | None] = 0.0

    learner: LearnerName = "forest"
    """naive_bayes, svm, logistic, forest or rocchio."""

    def learn(self, source: Source, sample: Batch) -> CrossFitted:
        """Fits g(x) = Pr(s=1 | x)."""
        return CrossFitted.of(source, sample, partial(fit_naive, LEARNERS[self.learner], source.seed))


@storable("nearness")
class NearestPositives:
    neighbours: Neighbours
    count: int

    def margins(self, data: LearnerData) -> np.ndarray:
        count = min(self.count, len(self.neighbours.groups))
        return two_classes(-np.sqrt(self.neighbours.nearest(data, count)[1]).mean(axis=1))


class OneClass(PUMethod):
    """Learns from P alone: a row scores by how near it is to its nearest known positives."""

    name: ClassVar[str] = "one_class"

    neighbours: int = Field(5, ge=1, le=100)
    """How many known positives the distance is averaged over."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        def fit(data: LearnerData, fold: int) -> Classifier:
            known = np.flatnonzero(data.batch.labels == 1)
            drawn = known[np.argsort(uniform(data.batch.keys[known], "one class"))[:_ONE_CLASS_ROWS]]
            return NearestPositives(Neighbours.of(data.take(drawn)), self.neighbours)

        return CrossFitted.of(source, sample, fit)


class BiasedSVM(PUMethod):
    """A linear SVM, P against U, with a larger penalty on P that the Lee-Liu criterion picks on held-out rows."""

    name: ClassVar[str] = "biased_svm"
    boundary: ClassVar[float | None] = 0.0

    def learn(self, source: Source, sample: Batch) -> Ranker:
        def fit_grid(data: LearnerData, fold: int) -> list[Classifier]:
            known = data.batch.labels == 1
            balance = (~known).sum() / known.sum()
            grid = product(_PENALTIES, _BIASES)
            return [
                svm(data, class_weights(known * max(balance * bias, 1), ~known) * penalty, 0) for penalty, bias in grid
            ]

        def criterion(candidate: CrossFitted) -> float:
            called = rank_sample(candidate, sample).score > 0
            return float(
                lee_liu(sample.labeled_share, called[sample.labels == 0].mean(), called[sample.labels == 1].mean())
            )

        preprocessor, grids = for_each_fold(source, sample, fit_grid)
        return max(
            (CrossFitted(preprocessor, ByFold(list(point))) for point in zip(*grids, strict=True)), key=criterion
        )


class _ProbabilisticMethod(PUMethod):
    """Builds on g(x) = Pr(s=1 | x), so its learner must give probabilities."""

    boundary: ClassVar[float | None] = 0.0

    learner: Literal["forest", "logistic", "naive_bayes"] = "forest"
    """forest, logistic or naive_bayes."""

    def g(self, source: Source, sample: Batch) -> CrossFitted:
        return Naive(learner=self.learner).learn(source, sample)


def mean_on_positives(g: CrossFitted, sample: Batch) -> float:
    """Elkan and Noto's estimate of the label frequency c, from held-out P."""
    return float(np.clip(sigmoid(rank_sample(g, sample.take(sample.labels == 1)).score).mean(), 1e-12, 1 - 1e-12))


def stated_prior(source: Source) -> float | None:
    """The positive share of all rows, where the user gave a number. Verdicts do not change it."""
    fair = source.fair_sample()
    unlabeled_prior = stated_unlabeled_prior(source.prior, fair)
    return None if unlabeled_prior is None else prior_of(unlabeled_prior, fair.labeled_share)


def stated_label_frequency(source: Source, sample: Batch) -> float | None:
    """The share of all positives that are known in this sample, where the user gave a prior."""
    prior = stated_prior(source)
    return None if prior is None else min(sample.labeled_share / prior, 1 - 1e-12)


@storable("elkan_noto")
class DividedByLabelFrequency:
    g: CrossFitted
    label_frequency: float

    def rank(self, batch: Batch) -> Ranking:
        return held_out_ranking(sigmoid(self.g.rank(batch).score) / self.label_frequency)

    def metrics(self) -> list[Metric]:
        return [Metric("mean_g_on_positives", self.label_frequency)]


class ElkanNoto(_ProbabilisticMethod):
    """Scores g(x) / c, unclipped, where g is P against U and c is its mean on held-out P."""

    name: ClassVar[str] = "elkan_noto"
    boundary: ClassVar[float | None] = 0.5

    def learn(self, source: Source, sample: Batch) -> Ranker:
        g = self.g(source, sample)
        return DividedByLabelFrequency(g, mean_on_positives(g, sample))


def positive_weights(log_odds_of_g: np.ndarray, label_frequency: float) -> np.ndarray:
    """w = (1-c)/c · g/(1-g), clipped to 1: the chance that an unlabeled row is positive."""
    return np.exp(np.minimum(np.log((1 - label_frequency) / label_frequency) + log_odds_of_g, 0))


class WeightedElkanNoto(_ProbabilisticMethod):
    """Refits with each unlabeled row as both a positive and a negative, weighted by its chance of being each."""

    name: ClassVar[str] = "weighted_elkan_noto"

    def learn(self, source: Source, sample: Batch) -> Ranker:
        g = self.g(source, sample)
        seed = source.seed
        c = stated_label_frequency(source, sample) or mean_on_positives(g, sample)

        def refit(data: LearnerData, fold: int) -> Classifier:
            known = data.batch.labels == 1
            weights = data.batch.weights
            w = np.where(known, 1, positive_weights(log_odds(g.classifier.classifiers[fold], data), c))
            # Beside a thinned U, P would weigh next to nothing. It is like the hidden positives, so it may
            # weigh as much as they do, and the log-odds are shifted back by as much.
            positive = w * weights
            positive[known] = np.clip(positive[~known].sum() / known.sum(), weights[known], positive.max())
            classifier = fit_weighted(
                LEARNERS[self.learner], data, class_weights(positive, (1 - w) * weights), stream(seed, fold)
            )
            return Shifted(classifier, float(np.log(w @ weights / positive.sum())))

        return CrossFitted.of(source, sample, refit)


class Rebalanced(_ProbabilisticMethod):
    """Reweights P and U so that the classifier is right at one probability threshold; its score is 0 there."""

    name: ClassVar[str] = "rebalanced"

    threshold: Threshold = "classifier"
    """classifier (the threshold that it was weighted for), auto, prior, lee_liu, {recall: 0.9} or {budget: 500}."""
    tau: float = Field(0.5, gt=0, lt=1)
    """The chance of being positive above which a row should be called positive."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        """Shift the log-odds of g. A weight on a whole class does no more than that, so nothing is refitted."""
        g = self.g(source, sample)
        tau = self.tau
        c = stated_label_frequency(source, sample) or mean_on_positives(g, sample)
        on_p, on_u = 1 - c * tau, (1 - tau) * c
        shift = float(np.log(on_p / on_u) - np.log(tau / (1 - tau)))
        return CrossFitted(g.preprocessor, ByFold([Shifted(each, shift) for each in g.classifier.classifiers]))


ONE_STEP: list[type[PUMethod]] = [Naive, OneClass, BiasedSVM, ElkanNoto, WeightedElkanNoto, Rebalanced]
