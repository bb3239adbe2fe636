"""The recommended filter: it estimates how much noise there is, and flags that much."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.storable import storable
from pu_spark.forest.trees import Growth
from pu_spark.learners.inputs import Classifier, Inputs, Views
from pu_spark.learners.linear import logistic
from pu_spark.methods.noise.base import Decision, NoiseFilter
from pu_spark.methods.noise.committee import committee_inputs, cross_fitted
from pu_spark.methods.noise.votes import Electorate, Voters, Votes


def _chances(classifier: Classifier, inputs: Inputs) -> np.ndarray:
    margins = classifier.margins(inputs)
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@storable("blended_voter")
class Blend:
    voters: Voters
    views: Views
    linear: Classifier
    linear_weight: float

    def mixed(self, votes: Votes, chances: np.ndarray) -> Votes:
        # Rounded, so that the last bits of a matrix product cannot move a row across a threshold.
        return Votes(
            votes.batch, np.round(votes.shares + self.linear_weight * (chances - votes.shares), 10), votes.trees
        )

    def votes(self, batch: Batch) -> Votes:
        return self.mixed(self.voters.votes(batch), _chances(self.linear, Inputs(self.views, batch)))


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

    surest: float = Field(0.25, gt=0, le=1)
    """Share of each predicted class, surest first, whose disagreeing labels estimate its noise rate."""

    def poll(self, source: Source, sample: Batch) -> tuple[Electorate, Votes]:
        """Smoother trees, and logistic regression at the weight that fits the held-out labels best."""
        classes = len(source.classes)
        smooth = [Growth(classes, min_leaf=3), Growth(classes, min_leaf=3, extra=True, feature_share=0.5)]
        voters, votes = self.poll_forest(source, sample, smooth)
        inputs, seed = committee_inputs(sample), source.seed
        (linear,) = source.map(lambda _: cross_fitted(logistic, inputs, np.ones(len(inputs), bool), classes, seed), 1)
        chances = _chances(linear, Inputs(inputs.views, votes.batch))
        shift, error = chances - votes.shares, np.eye(classes)[votes.batch.labels] - votes.shares
        along, length = (votes.batch.weights @ (shift * side).sum(axis=1) for side in (error, shift))
        blend = Blend(voters, inputs.views, linear, float(np.clip(along / max(length, 1e-12), 0, 1)))
        return blend, blend.mixed(votes, chances)

    def decide(self, source: Source, votes: Votes) -> Decision:
        least_margin, wrong_rows = np.full(len(source.classes), np.inf), 0.0
        for label in np.unique(votes.winner):
            rows = votes.winner == label
            share, margin, weights = votes.shares[rows, label], votes.margin[rows], votes.batch.weights[rows]
            surest = share >= _top(share, weights, self.surest)
            noise_rate = np.average(margin[surest] > 0, weights=weights[surest])
            if noise_rate > 0:
                least_margin[label] = max(_top(margin, weights, noise_rate), 1e-9)
            wrong_rows += noise_rate * weights.sum()
        return WidestMargins(least_margin, float(wrong_rows / votes.batch.weights.sum()))


def _top(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The lowest of the values that make up this top share."""
    return -np.quantile(-values, share, weights=weights, method="inverted_cdf")
