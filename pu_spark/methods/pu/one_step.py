"""Methods that fit one classifier, with no search for reliable negatives."""

from abc import abstractmethod
from itertools import product
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import stream, uniform
from pu_spark.core.storable import storable
from pu_spark.estimates.priors import label_frequency_of
from pu_spark.estimates.thresholds import Threshold, lee_liu
from pu_spark.learners import LEARNERS, LearnerName
from pu_spark.learners.by_fold import ByFold
from pu_spark.learners.inputs import Classifier, Inputs, Learner, Shifted, against, chance, log_odds, two_classes
from pu_spark.learners.linear import svm
from pu_spark.learners.neighbours import Neighbours
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking, stated_unlabeled_prior
from pu_spark.methods.pu.cross_fitting import CrossFitted, for_each_fold, held_out_ranking

_ONE_CLASS_ROWS = 2_000


def fit_weighted(learner: Learner, inputs: Inputs, weights: np.ndarray, seed: int) -> Classifier:
    """Each class is scaled so that its heaviest row weighs 1, and the log-odds are shifted back.

    That is the same model for a calibrated learner, and a rare class is not drowned out while it learns.
    """
    scales = weights.max(axis=0) + 1e-300
    return Shifted(learner(inputs, weights / scales, seed), float(np.log(scales[1] / scales[0])))


def p_against_u(inputs: Inputs) -> np.ndarray:
    """Weights that stand for the whole table."""
    batch = inputs.batch
    return against(batch.labels == 1, batch.labels == 0) * batch.weights[:, None]


class _OneStep(PUMethod):
    boundary: ClassVar[float | None] = 0.0

    @abstractmethod
    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        """`label_frequency` is None unless the user gave a prior."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        return self.cross_fitted(source, sample)

    def cross_fitted(self, source: Source, sample: Batch) -> CrossFitted:
        seed, prior = source.seed, stated_unlabeled_prior(source.prior, sample)
        c = (
            None
            if prior is None
            else label_frequency_of(prior, float(np.average(sample.labels, weights=sample.weights)))
        )
        views, classifiers = for_each_fold(
            source, sample, lambda inputs, fold: self.classifier(inputs, stream(seed, fold), c)
        )
        return CrossFitted(views, ByFold(classifiers))


class Naive(_OneStep):
    """One classifier, P against all of U. The baseline that other methods must beat."""

    name: ClassVar[str] = "naive"

    learner: LearnerName = "forest"
    """naive_bayes, svm, logistic, forest or rocchio."""

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        return fit_weighted(LEARNERS[self.learner], inputs, p_against_u(inputs), seed)


@storable
class Nearness:
    neighbours: Neighbours
    count: int

    def margins(self, inputs: Inputs) -> np.ndarray:
        count = min(self.count, len(self.neighbours.groups))
        return two_classes(-np.sqrt(self.neighbours.nearest(inputs, count)[1]).mean(axis=1))


class OneClass(_OneStep):
    """Learns from P alone: a row scores by how near it is to its nearest known positives."""

    name: ClassVar[str] = "one_class"
    boundary: ClassVar[float | None] = None

    neighbours: int = Field(5, ge=1, le=100)
    """How many known positives the distance is averaged over."""

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        known = np.flatnonzero(inputs.batch.labels == 1)
        drawn = known[np.argsort(uniform(inputs.batch.keys[known], "one class"))[:_ONE_CLASS_ROWS]]
        return Nearness(Neighbours.of(inputs, drawn), self.neighbours)


class BiasedSVM(_OneStep):
    """A linear SVM, P against U, with a larger penalty on P that the Lee-Liu criterion picks on held-out rows."""

    name: ClassVar[str] = "biased_svm"

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        known, tuning = inputs.batch.labels == 1, uniform(inputs.batch.groups, "tuning") < 0.25
        balance, share = (~known).sum() / known.sum(), float(np.average(known, weights=inputs.batch.weights))
        grid = [
            against(known * max(balance * bias, 1), ~known) * penalty
            for penalty, bias in product((0.1, 0.003), (1, 0.3, 2))
        ]

        def criterion(weights: np.ndarray) -> float:
            called = log_odds(svm(inputs, weights * ~tuning[:, None], seed), inputs) > 0
            flagged, recall = ((called & side).sum() / max(side.sum(), 1) for side in (tuning & ~known, tuning & known))
            return float(lee_liu(share, flagged, recall))

        return svm(inputs, max(grid, key=criterion), seed)


class _Calibrated(_OneStep):
    """Builds on g(x) = Pr(s=1 | x), so its learner must give probabilities."""

    learner: Literal["forest", "logistic", "naive_bayes"] = "forest"
    """forest, logistic or naive_bayes."""

    def fit_g(self, inputs: Inputs, seed: int) -> Classifier:
        return fit_weighted(LEARNERS[self.learner], inputs, p_against_u(inputs), seed)


def mean_on_positives(g: np.ndarray, batch: Batch) -> float:
    """Elkan and Noto's estimate of the label frequency c."""
    return float(np.clip(g[batch.labels == 1].mean(), 1e-12, 1 - 1e-12))


@storable
class DividedByLabelFrequency:
    g: CrossFitted
    label_frequency: float

    def rank(self, batch: Batch) -> Ranking:
        return held_out_ranking(chance(self.g.rank(batch).score) / self.label_frequency)

    def metrics(self) -> list[Metric]:
        return [Metric("mean_g_on_positives", self.label_frequency)]


class ElkanNoto(_Calibrated):
    """Scores g(x) / c, unclipped, where g is P against U and c is its mean on held-out P."""

    name: ClassVar[str] = "elkan_noto"
    boundary: ClassVar[float | None] = 0.5

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        return self.fit_g(inputs, seed)

    def learn(self, source: Source, sample: Batch) -> Ranker:
        g, positives = self.cross_fitted(source, sample), sample.take(sample.labels == 1)
        return DividedByLabelFrequency(g, mean_on_positives(chance(g.rank(positives).score), positives))


def positive_weights(log_odds_of_g: np.ndarray, label_frequency: float) -> np.ndarray:
    """w = (1-c)/c · g/(1-g), clipped to 1: the chance that an unlabeled row is positive."""
    return np.exp(np.minimum(np.log((1 - label_frequency) / label_frequency) + log_odds_of_g, 0))


class WeightedElkanNoto(_Calibrated):
    """Refits with each unlabeled row as both a positive and a negative, weighted by its chance of being each."""

    name: ClassVar[str] = "weighted_elkan_noto"

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        batch, g = inputs.batch, log_odds(self.fit_g(inputs, seed), inputs)
        w = np.where(batch.labels == 1, 1, positive_weights(g, label_frequency or mean_on_positives(chance(g), batch)))
        return fit_weighted(LEARNERS[self.learner], inputs, against(w, 1 - w) * batch.weights[:, None], seed)


class Rebalanced(_Calibrated):
    """Reweights P and U so that the classifier is right at one probability threshold; its score is 0 there."""

    name: ClassVar[str] = "rebalanced"

    threshold: Threshold = "classifier"
    """classifier (the threshold that it was weighted for), auto, prior, lee_liu, {recall: 0.9} or {budget: 500}."""
    tau: float = Field(0.5, gt=0, lt=1)
    """The chance of being positive above which a row should be called positive."""

    def classifier(self, inputs: Inputs, seed: int, label_frequency: float | None) -> Classifier:
        c = label_frequency or mean_on_positives(chance(log_odds(self.fit_g(inputs, seed), inputs)), inputs.batch)
        weights = p_against_u(inputs) * [(1 - self.tau) * c, 1 - c * self.tau]
        return Shifted(fit_weighted(LEARNERS[self.learner], inputs, weights, seed), float(np.log(1 / self.tau - 1)))


ONE_STEP: list[type[PUMethod]] = [Naive, OneClass, BiasedSVM, ElkanNoto, WeightedElkanNoto, Rebalanced]
