"""The recommended filter: it estimates how much noise there is, and flags that much."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.special import softmax

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.storable import storable
from pu_spark.forest.shortlists import ShortlistedTree
from pu_spark.learners.base import Classifier, LearnerData, Preprocessor
from pu_spark.learners.by_fold import ByFold
from pu_spark.learners.linear import logistic
from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.committee import committee_data
from pu_spark.methods.noise.model import Decision
from pu_spark.methods.noise.rates import SUREST, lowest_of_top, noise_rates, overall_rate
from pu_spark.methods.noise.votes import ForestVoter, Voter, Votes, lead_of


@storable("blended_voter")
class BlendedVoter:
    voter: ForestVoter
    preprocessor: Preprocessor
    linear: Classifier
    linear_weight: float

    def mixed(self, votes: Votes, probabilities: np.ndarray) -> Votes:
        shares = votes.shares + self.linear_weight * (probabilities - votes.shares)
        # Rounded, so that the last bits of a matrix product cannot move a row across a threshold.
        return Votes(votes.batch, np.round(shares, 10), votes.trees)

    def votes(self, batch: Batch, enough: np.ndarray | None = None) -> Votes:
        probabilities = softmax(self.linear.margins(LearnerData(self.preprocessor, batch)), axis=1)
        if enough is not None:  # the trees must supply what the linear model's lead does not
            lacking = enough - self.linear_weight * lead_of(batch.labels, probabilities)
            enough = np.round(lacking / max(1 - self.linear_weight, 1e-3), 6)
        return self.mixed(self.voter.votes(batch, enough), probabilities)


@storable("widest_margins")
class WidestMargins:
    least_margin: np.ndarray  # for each class that can win the vote
    noise_rate: float

    def flags(self, votes: Votes) -> np.ndarray:
        return votes.margin >= self.least_margin[votes.winner]

    def metrics(self) -> list[Metric]:
        return [Metric("noise_rate_ceiling", self.noise_rate)]


class LabelNoise(NoiseFilter):
    """Recommended. Estimates each class's noise rate where the forest is surest, and flags that share of it."""

    name: ClassVar[str] = "label_noise"
    limits_its_flags: ClassVar[bool] = True

    surest: float = Field(SUREST, gt=0, le=1)
    """Share of each predicted class, surest first, whose disagreeing labels estimate its noise rate."""

    def fit_voter(self, source: Source, sample: Batch) -> tuple[Voter, Votes]:
        """Blend smoother trees with logistic regression, at the weight that fits the held-out labels best."""
        classes = len(source.classes)
        smooth = ShortlistedTree(classes, min_leaf=3)
        voter, votes = self.fit_forest(source, sample, [smooth, replace(smooth, extra=True, feature_share=0.5)])
        data = committee_data(sample)
        seed = source.seed  # a task must not hold the source
        (linear,) = source.map(lambda _: ByFold.fit(_logistic, data, classes, seed), 1)
        probabilities = softmax(linear.margins(LearnerData(data.preprocessor, votes.batch)), axis=1)
        blend = BlendedVoter(voter, data.preprocessor, linear, _least_squares_weight(votes, probabilities))
        return blend, blend.mixed(votes, probabilities)

    def decide(self, source: Source, votes: Votes) -> Decision:
        trusted = self.trusted(source)
        rates = noise_rates(votes, trusted, self.surest)
        margins = np.where(np.isin(votes.batch.labels, trusted), -1, votes.margin)
        least_margin = np.full(len(source.classes), np.inf)
        for label in np.flatnonzero(rates):
            rows = votes.winner == label
            least_margin[label] = max(lowest_of_top(margins[rows], votes.batch.weights[rows], rates[label]), 1e-9)
        return WidestMargins(least_margin, overall_rate(votes, rates))


def _logistic(data: LearnerData, weights: np.ndarray, seed: int) -> Classifier:
    """Logistic regression, penalized less when there is text: a row's words together have a length of only one."""
    return logistic(data, weights * (10 if data.batch.features.words else 1), seed)


def _least_squares_weight(votes: Votes, probabilities: np.ndarray) -> float:
    """How far to move from the votes toward `probabilities`, from 0 to 1, to come nearest the given labels."""
    shift = probabilities - votes.shares
    error = np.eye(shift.shape[1])[votes.batch.labels] - votes.shares
    along, length = (votes.batch.weights @ (shift * side).sum(axis=1) for side in (error, shift))
    return float(np.clip(along / max(length, 1e-12), 0, 1))
