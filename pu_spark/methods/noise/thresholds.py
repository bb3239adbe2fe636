"""Filters that compare label confidence with fixed or random thresholds."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from pu_spark.core.contracts import Source
from pu_spark.core.draws import uniform
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.model import Decision
from pu_spark.methods.noise.votes import Votes

ROUNDS = 11


def drawn_thresholds(window: tuple[float, float], seed: int) -> np.ndarray:
    """Random thresholds in the window, sorted. To be at or below most of them is to be at or below their median."""
    lower, upper = window
    return np.sort(lower + (upper - lower) * uniform(np.arange(ROUNDS, dtype=np.uint64), "threshold", seed))


@storable("confidence_threshold")
class ConfidenceThreshold:
    confidence: float

    def flags(self, votes: Votes) -> np.ndarray:
        return votes.confidence <= self.confidence


@storable("random_drops")
class RandomDrops:
    rounds: int

    def flags(self, votes: Votes) -> np.ndarray:
        dropped = [uniform(votes.batch.keys, "psam", round_) >= votes.confidence for round_ in range(self.rounds)]
        return np.sum(dropped, axis=0) > self.rounds / 2


class RFVote(NoiseFilter):
    """Flags a row when its label gets less than half of the forest's vote."""

    name: ClassVar[str] = "rf_vote"

    def decide(self, source: Source, votes: Votes) -> Decision:
        return ConfidenceThreshold(float(np.nextafter(0.5, 0)))


class HARF(NoiseFilter):
    """High-agreement random forest: flags a row when a large share of the trees vote against its label."""

    name: ClassVar[str] = "harf"

    agreement: float = Field(0.7, ge=0.5, le=1)
    """Share of the trees that must vote against the label."""

    def decide(self, source: Source, votes: Votes) -> Decision:
        return ConfidenceThreshold(round(1 - self.agreement, 12))


class PSAM(NoiseFilter):
    """Probabilistic sampling: flags a row that most of 11 rounds drop, each keeping it by its label confidence."""

    name: ClassVar[str] = "psam"

    def decide(self, source: Source, votes: Votes) -> Decision:
        return RandomDrops(ROUNDS)


class LPS(NoiseFilter):
    """Local probability sampling: flags a row at or below most of 11 thresholds drawn from a fixed window."""

    name: ClassVar[str] = "lps"

    window: tuple[float, float] = (0.2, 0.6)
    """Range of label confidence that the thresholds are drawn from."""

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if not 0 <= self.window[0] <= self.window[1] <= 1:
            raise InputError(f"`window` must be [lower, upper] within 0 and 1, but is {list(self.window)}.")
        return self

    def decide(self, source: Source, votes: Votes) -> Decision:
        return ConfidenceThreshold(float(np.median(drawn_thresholds(self.window, source.seed))))
