"""Finds the unlabeled rows that look like positives, which a random bag holds too few of.

Each row is drawn with a chance that grows with its score. This is local case-control sampling (Fithian and Hastie,
2014): a model of the drawn rows is a model of the table once the log of that chance is added to its log-odds.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import uniform
from pu_spark.core.storable import storable
from pu_spark.methods.pu.members import Members

_FEWEST_POSITIVES = 100  # fewer cannot show whether a second round helps
_MOST_MEAN_SCORE = 0.04  # of U. Above it, a random bag holds look-alikes enough
_ROWS_A_POSITIVE, _FEWEST_ROWS = 10, 20_000  # to be drawn, where the table has enough
_MOST_OF_SAMPLE = 0.4  # the drawn rows, as a multiple of the sample's
_LEAST_CHOICE = 4  # searched rows for each that is drawn
# The search reads this share of the table, or this many times the sample if that is more.
_SEARCHED_SHARE, _SEARCHED_SAMPLES = 0.25, 8


@storable("hard_negative_draw")
class Draw:
    """Which rows are drawn."""

    searched: float  # the share of the table
    floor: float  # added to each score, so that some easy rows are drawn too
    scale: float

    @classmethod
    def planned(cls, sample: Batch, scores: np.ndarray) -> Self | None:
        """From the sample's held-out scores. None where hard negatives would add little to the bags."""
        is_unlabeled = sample.labels == 0
        unlabeled, unlabeled_rows = scores[is_unlabeled], sample.weights[is_unlabeled].sum()
        positives = len(sample) - len(unlabeled)
        searched = min(1.0, max(_SEARCHED_SHARE, _SEARCHED_SAMPLES * len(unlabeled) / unlabeled_rows))
        most = min(searched * unlabeled_rows / _LEAST_CHOICE, _MOST_OF_SAMPLE * len(sample))
        if positives < _FEWEST_POSITIVES or unlabeled.mean() > _MOST_MEAN_SCORE or most < 2 * positives:
            return None
        mean_chance = min(max(_ROWS_A_POSITIVE * positives, _FEWEST_ROWS), most) / (searched * unlabeled_rows)
        floor = unlabeled.mean() / 3 + 1e-6
        # The table may hold look-alikes where the sample has none, so one is counted in.
        return cls(searched, floor, _scale_for_mean(np.append(unlabeled, 1) + floor, mean_chance))

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """Of a searched row with each score."""
        return np.minimum(self.scale * (scores + self.floor), 1)

    def rows(self, source: Source, screen: Members) -> Batch:
        """The drawn rows, each weighted by how many of the table's it stands for."""

        def is_wanted(batch: Batch) -> np.ndarray:
            is_drawn = uniform(batch.keys, "hard negative") < self.chances(screen.held_out(batch)[0])
            return is_drawn & (batch.labels == 0)

        drawn = source.search(self.searched, is_wanted)
        return replace(drawn, weights=1 / (self.searched * self.chances(screen.held_out(drawn)[0])))


def _scale_for_mean(values: np.ndarray, mean: float) -> float:
    """The factor at which these values, each capped at 1, have about this mean. It is never too large."""
    scale = mean / values.mean()
    for _ in range(10):
        scale *= mean / np.minimum(scale * values, 1).mean()
    return scale
