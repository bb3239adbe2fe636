"""What rows are worth: their expected value, and how much of the positives' value the top of a list holds."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Model
from pu_spark.core.errors import InputError
from pu_spark.estimates.calibration import Calibration
from pu_spark.estimates.priors import best_bin
from pu_spark.estimates.ranking import HeldOut, share_below
from pu_spark.methods.pu.base import PUModel, rank_sample

_LEAST_PRIOR = 1e-6
_NEAR_ROWS = 5  # sampled, on either side


def worth(amounts: np.ndarray) -> np.ndarray:
    """What each row adds to a sum of money: nothing where its value is negative, missing or infinite."""
    return np.where(np.isfinite(amounts), np.maximum(amounts, 0), 0)


def worthless_finding(sample: Batch) -> str:
    """A sentence that says most rows have no worth, as when debits are negative. Empty if that is not so."""
    if sample.amounts is None:
        return ""
    share = np.average(worth(sample.amounts) == 0, weights=sample.weights)
    if share <= 0.5:
        return ""
    return (
        f"`value` is zero, negative or missing in {share:.0%} of the rows, and those count as worth nothing. If losses "
        "are stored as negative numbers, give a column of their sizes."
    )


@dataclass(frozen=True)
class Valuation:
    """Turns a row's rank and its value into the expected value that the queue is ordered by."""

    calibration: Calibration
    typical_worth: float  # stands in for a value that is missing or infinite, so that such a row is not buried

    @classmethod
    def of(cls, model: Model, sample: Batch, held_out: HeldOut | None = None) -> Self | None:
        """None without `value`, and for a filter. Pass the sample's `held_out` scores if they are at hand.

        A prior scales all odds alike, and matters only where they reach certainty. So without one, its ceiling serves.
        """
        if sample.amounts is None or not isinstance(model, PUModel):
            return None
        calibration = model.calibration
        if calibration is None:
            held_out = held_out or HeldOut.of(rank_sample(model.ranker, sample).held_out, sample)
            if not held_out:
                raise InputError(
                    "`value` needs a prior or known positives, to turn scores into odds, and the stored model has "
                    "neither. Give tonight's table its labels, or fit the model with a prior."
                )
            calibration = Calibration.fit(held_out, max(best_bin(held_out)[0], _LEAST_PRIOR))
        worths = worth(sample.amounts[sample.labels == 0])
        return cls(calibration, float(np.median(worths[worths > 0])) if worths.any() else 0.0)

    def expected(self, shares_below: np.ndarray, amounts: np.ndarray, probabilities: np.ndarray | float) -> np.ndarray:
        """Each row's chance times its worth. `probabilities` are the published chances, and NaN without a prior."""
        chances = np.where(np.isnan(probabilities), self.calibration.probability(shares_below), probabilities)
        return chances * np.where(np.isfinite(amounts), worth(amounts), self.typical_worth)


@dataclass(frozen=True)
class _HeldOutValue(HeldOut):
    """Held-out expected values, in whose recall each positive counts by its worth."""

    shares: np.ndarray = field(kw_only=True)  # of all the positives' worth, in the order of `positive`

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        cuts = np.unique(np.concatenate([self.positive, self.unlabeled, [np.inf]]))[::-1]
        below = np.cumsum(np.append(0, self.shares))[np.searchsorted(self.positive, cuts)]
        return 1 - np.searchsorted(self.unlabeled, cuts) / len(self.unlabeled), np.maximum(1 - below, 0)

    @property
    def recall_trials(self) -> float:
        """Kish's effective number: a few large cases make the figure much less sure than their count suggests."""
        return super().recall_trials / (len(self.shares) * np.square(self.shares).sum())


def value_metrics(model: Model, sample: Batch) -> list[Metric]:
    """`value_recall_at_B`: the share of the hidden value that is in the top B of the open rows by expected value."""
    if sample.amounts is None or not isinstance(model, PUModel):
        return []
    scores = np.round(rank_sample(model.ranker, sample).held_out, 11)
    held_out = HeldOut.of(scores, sample)
    if not held_out or not (valuation := Valuation.of(model, sample, held_out)):
        return []
    expected = valuation.expected(share_below(scores, held_out.unlabeled), sample.amounts, np.nan)
    with np.errstate(divide="ignore"):  # on a log scale, so that rounding spares small units and large ones alike
        order = np.where(np.isnan(scores), np.nan, np.maximum(np.log(expected), -1000))

    is_positive = (sample.labels == 1) & ~np.isnan(order)
    is_unlabeled = (sample.labels == 0) & ~np.isnan(order)
    is_reviewed = sample.has_verdict
    left = _unreviewed_shares(order[is_positive], order[is_unlabeled], is_reviewed[is_unlabeled])
    worths = (left * worth(sample.amounts[is_positive]))[np.argsort(order[is_positive])]
    kept = is_positive | (is_unlabeled & ~is_reviewed & ~sample.is_cleared)
    by_value = HeldOut.of(order[kept], sample.take(kept))
    if not by_value or not worths.any():
        return []
    worths /= worths.max()  # so that their sum cannot overflow
    parts = {each.name: getattr(by_value, each.name) for each in fields(by_value)}
    weighted = _HeldOutValue(**parts, shares=worths / worths.sum())
    return [
        Metric(f"value_recall_at_{name}", weighted.recall(share), *weighted.recall_interval(share))
        for name, share in weighted.budgets().items()
    ]


def _unreviewed_shares(positive: np.ndarray, unlabeled: np.ndarray, is_reviewed: np.ndarray) -> np.ndarray:
    """For each held-out positive, the share of the unlabeled rows that rank near it which have no verdict.

    A held-out positive stands for hidden ones of its rank, and reviews have taken the rest of those away.
    """
    order = np.argsort(unlabeled, kind="stable")
    unreviewed = np.cumsum(np.append(0, ~is_reviewed[order]))
    starts = np.maximum(np.searchsorted(unlabeled[order], positive, "left") - _NEAR_ROWS, 0)
    ends = np.minimum(np.searchsorted(unlabeled[order], positive, "right") + _NEAR_ROWS, len(unlabeled))
    return (unreviewed[ends] - unreviewed[starts]) / (ends - starts)
