"""Dynamic probability sampling, after Zhang, Jiang and Wang: the thresholds' window follows the data."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from pu_spark.core.contracts import Metric, Source
from pu_spark.core.storable import storable
from pu_spark.forest.trees import TreeSettings
from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.model import Decision
from pu_spark.methods.noise.thresholds import drawn_thresholds
from pu_spark.methods.noise.votes import BOOTSTRAP_SHARE, ForestVoter, Votes

# A smaller fall than this is sampling noise. Following it along a level stretch would move the window by several
# bins between two equally good forests.
_LEVEL = 0.002


def entropy_window(shares: np.ndarray, width: float) -> tuple[float, float]:
    """The thresholds' window. Its top moves left from the entropy's steepest fall while the curvature falls."""
    first = _p_log_p(shares)
    second = np.diff(first, prepend=0)
    at = int(np.argmin(first))
    while at > 0 and second[at - 1] < second[at] - _LEVEL:
        at -= 1
    return (max(0.0, at / len(shares) - width), at / len(shares)) if at else (0.0, 1 / len(shares))


def _p_log_p(shares: np.ndarray) -> np.ndarray:
    return shares * np.log(np.where(shares > 0, shares, 1))


@storable("entropy_window")
class EntropyWindow:
    shares: np.ndarray  # of the rows, in equal bins of confidence
    window: tuple[float, float]
    thresholds: np.ndarray

    @classmethod
    def fit(cls, confidence: np.ndarray, weights: np.ndarray, bins: int, width: float, seed: int) -> Self:
        bin_of = np.minimum((confidence * bins + 1e-9).astype(int), bins - 1)
        shares = np.bincount(bin_of, weights, bins) / weights.sum()
        window = entropy_window(shares, width)
        return cls(shares, window, drawn_thresholds(window, seed))

    def flags(self, votes: Votes) -> np.ndarray:
        return votes.confidence <= np.median(self.thresholds)

    def metrics(self) -> list[Metric]:
        lower, upper = self.window
        return [
            Metric("window_lower", lower),
            Metric("window_upper", upper),
            Metric("threshold", float(np.median(self.thresholds))),
        ]

    def tables(self) -> dict[str, Any]:
        edges = np.arange(len(self.shares) + 1) / len(self.shares)
        curve = {
            "lower": edges[:-1],
            "upper": edges[1:],
            "share": self.shares,
            "entropy": np.cumsum(-_p_log_p(self.shares)[::-1])[::-1],
            "is_in_window": (edges[1:] > self.window[0] + 1e-9) & (edges[:-1] < self.window[1] - 1e-9),
        }
        return {"confidence_histogram": pd.DataFrame(curve)}


class DPS(NoiseFilter):
    """Dynamic probability sampling: flags a row at or below most of 11 thresholds from an entropy-chosen window."""

    name: ClassVar[str] = "dps"

    bins: int = Field(20, ge=2, le=1000)
    """Bins in the histogram of label confidence."""
    width: float = Field(0.2, gt=0, le=1)
    """Width of the window that the thresholds are drawn from."""

    def decide(self, source: Source, votes: Votes) -> Decision:
        return EntropyWindow.fit(votes.confidence, votes.batch.weights, self.bins, self.width, source.seed)


def _from_all_trees(votes: Votes, bag_share: float) -> np.ndarray:
    """Label confidence as if the in-bag trees voted too. A full tree repeats the label of a row in its bag."""
    return bag_share + (1 - bag_share) * votes.confidence


@storable("refitted_forests")
class RefittedForests:
    entropy: EntropyWindow
    forests: list[ForestVoter]  # for each threshold, grown on the rows above it
    bag_share: float  # of the rows, that each tree's bag holds

    def flags(self, votes: Votes) -> np.ndarray:
        """The rows that most forests contradict. None contradicts a row that it kept, as most trees hold that row."""
        against = np.zeros(len(votes.batch), int)
        for threshold, voter in zip(self.entropy.thresholds, self.forests, strict=True):
            dropped = _from_all_trees(votes, self.bag_share) <= threshold
            against[dropped] += voter.votes(votes.batch.take(dropped)).margin > 0
        return against > len(self.forests) / 2

    def metrics(self) -> list[Metric]:
        return self.entropy.metrics()

    def tables(self) -> dict[str, Any]:
        return self.entropy.tables()


class DPSPaper(DPS):
    """DPS as its paper reads: a forest for each threshold, and a row is flagged when most contradict its label."""

    name: ClassVar[str] = "dps_paper"

    guard: bool = False
    """Protect hard and rare classes from being flagged as noise."""

    def decide(self, source: Source, votes: Votes) -> Decision:
        confidence = _from_all_trees(votes, BOOTSTRAP_SHARE)
        settings = [TreeSettings(len(source.classes))] * max(self.trees // 10, 10)
        entropy = EntropyWindow.fit(confidence, votes.batch.weights, self.bins, self.width, source.seed)
        # A threshold above every row would leave nothing to learn from.
        kept = [(confidence > threshold) | (confidence == confidence.max()) for threshold in entropy.thresholds]
        forests = ForestVoter.on_subsets(source, votes.batch, kept, settings, self.bag_rows)
        return RefittedForests(entropy, forests, BOOTSTRAP_SHARE)
