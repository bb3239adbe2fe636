"""Networks as members of a bagging ensemble.

A tree's cost grows with its bag, and a network's does not. So a network learns from a wider bag, half of the rows,
with each side weighed as in the trees' bags.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from pu_spark.core.storable import storable
from pu_spark.forest.bagging import TrainingSet
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned
from pu_spark.network import layers
from pu_spark.network.inputs import Inputs
from pu_spark.network.products import TILE_COLUMNS

BAG_RATE = 0.5
_FEWEST_STEPS, _MOST_STEPS = 300, 9_000
_NOISE_VALUES = 8192
_USUAL_POSITIVES = 500


class GrownNetwork(NamedTuple):
    multiplier: np.uint32
    units: int
    weights: np.ndarray


@dataclass(frozen=True)
class NetworkSettings:
    """How a network is trained."""

    units: int  # in the first hidden layer
    epochs: int  # how often each positive is drawn
    rate: float
    noise: float  # the standard deviation of what is added to each input
    lasso: float
    easing: float = 0  # `noise` and `lasso` fall with this power of the number of positives

    def network(self, training: TrainingSet, inputs: Inputs, multiplier: np.uint32, seed: int) -> GrownNetwork:
        binned, labels, membership = training
        rows = np.flatnonzero(membership.at_least(BAG_RATE).in_bag(multiplier))
        others, positives = (_draws(membership.limits[rows], labels[rows] == label) for label in (0, 1))
        in_a_bag = np.bincount(labels, membership.limits, 2) + 1
        random = np.random.default_rng(seed)
        weights = _starting_weights(len(inputs.values), self.units, np.log(in_a_bag[1] / in_a_bag[0]), random)
        if len(others) and len(positives):
            steps = int(np.clip(self.epochs * len(positives) / layers.STEP_POSITIVES, _FEWEST_STEPS, _MOST_STEPS))
            strength = min(1.2, (_USUAL_POSITIVES / len(positives)) ** self.easing)
            noise = random.normal(0, strength * self.noise, _NOISE_VALUES + len(inputs.values)).astype(np.float32)
            bins = np.ascontiguousarray(inputs.bins(binned).take(rows, axis=1).T)
            layers.train(
                weights, self.units, bins, inputs.values, positives, others, in_a_bag[1] / in_a_bag.sum(),
                noise, steps, self.rate, strength * self.lasso, np.uint64(seed),
            )  # fmt: skip
        return GrownNetwork(multiplier, self.units, weights)


def _draws(limits: np.ndarray, is_on_side: np.ndarray) -> np.ndarray:
    """The positions of one side's rows. A row that is in more of the trees' bags is listed that much more often."""
    positions = np.flatnonzero(is_on_side)
    if not len(positions):
        return positions
    return np.repeat(positions, np.round(limits[positions] / limits[positions].min()).astype(np.intp))


def _starting_weights(inputs: int, units: int, margin: float, random: np.random.Generator) -> np.ndarray:
    weights = np.zeros(layers.weight_count(inputs, units), np.float32)
    first, _, second, _, output, output_bias = layers.parts(weights, inputs, units)
    for matrix in (first, second, output):
        matrix[:] = random.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix))
    output_bias[:] = margin
    return weights


@storable("networks")
class Networks:
    """Networks of one shape that read the same inputs."""

    inputs: Inputs
    units: int
    weights: np.ndarray  # [network, weight]
    multipliers: np.ndarray  # of each network's bag
    bag_rate: float

    def __post_init__(self) -> None:
        """The kernels check no bounds, so arrays from storage are checked here."""
        shape = len(self.multipliers), layers.weight_count(len(self.inputs.values), self.units)
        if self.weights.shape != shape or self.units <= 0 or self.units % TILE_COLUMNS:
            raise ValueError("the networks' weights have the wrong shape")

    @classmethod
    def of(cls, grown: Sequence[GrownNetwork], inputs: Inputs) -> Self:
        multipliers, units, weights = zip(*grown, strict=True)
        return cls(inputs, units[0], np.array(weights), np.array(multipliers), BAG_RATE)

    def __len__(self) -> int:
        return len(self.multipliers)

    def positive_votes(self, binned: Binned, barred: Membership | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the out-of-bag networks' probabilities, and how many networks those are."""
        margins = layers.margins_of(self.inputs.bins(binned), self.inputs.values, self.weights, self.units)
        votes = np.ones(margins.shape, bool)
        if barred is not None:
            votes = ~barred.at_least(self.bag_rate).in_bag(self.multipliers[:, None])
        return (votes * expit(margins, dtype=np.float64)).sum(axis=0), votes.sum(axis=0)
