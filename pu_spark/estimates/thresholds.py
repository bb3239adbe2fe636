"""How many rows to call positive. Each rule gives a top share of the unlabeled rows."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings
from pu_spark.estimates.ranking import HeldOut, wilson_bounds

_KNOTS = 500
_BINS_A_KNOT = 500
_STRONG_LIFT = 3.0
_STRONG_LEE_LIU = 1.5  # flagging every row scores 1
_USEFUL_LIFT = 1.5
_SHARP_LIFT = 1.15
_SHARP_MISSES = 0.15  # the rate of positives below a sharp cut, as a share of their rate in all of U
_LOW_LABEL_FREQUENCY = 0.15


class Target(Settings):
    recall: float | None = Field(None, gt=0, le=1)
    budget: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.recall is None) == (self.budget is None):
            raise InputError("Give either `recall`, a share of the positives, or `budget`, a number of rows.")
        return self


Threshold = Literal["auto", "prior", "lee_liu", "classifier"] | Target


def flagged_share(rule: Threshold, held_out: HeldOut, warn: Callable[[str], None]) -> float:
    """The top share of U that the rule calls positive, where it does not go by a prior."""
    if isinstance(rule, Target):
        if rule.recall is not None:
            return held_out.share_for_recall(rule.recall)
        return min(1.0, (rule.budget or 0) / held_out.unlabeled_rows)
    best = best_lee_liu_share(held_out)
    if rule != "auto":
        return best
    supported = supported_share(held_out, best)
    if supported < best / 2:
        warn(
            f"The evidence is weak, so only about {supported:.1%} of the unlabeled rows are predicted positive, and "
            "most hidden positives are not among them. Go by `score`, or give a `prior` or a `threshold`."
        )
    return supported


def supported_share(held_out: HeldOut, most: float) -> float:
    """The largest top share of U, up to `most`, that the held-out positives give good reason to flag.

    Where the signal is weak, Lee and Liu's criterion is nearly flat, and its peak can take in most of the table.
    So a cut must be surely rich in positives, or surely separate them, or likely hold as many positives as not.
    The last rests on a guess at how common positives are, so it takes over half of U only if the cut may be sharp.
    """
    share, recall = held_out.curve
    low_recall, high_recall = wilson_bounds(recall, held_out.trials[0])
    is_enriched = low_recall >= _STRONG_LIFT * share
    is_separated = low_recall**2 >= _STRONG_LEE_LIU * share
    # How common the hidden positives are, if the known ones are a small part of all.
    hidden_share = held_out.positive_rows / held_out.unlabeled_rows * (1 / _LOW_LABEL_FREQUENCY - 1)
    is_useful = (share <= 0.5) & (high_recall >= _USEFUL_LIFT * share)
    is_sharp = (1 - high_recall <= _SHARP_MISSES * (1 - share)) & (high_recall >= _SHARP_LIFT * share)
    is_likely = (recall * hidden_share >= share / 2) & (is_useful | is_sharp)
    return float(share[(is_enriched | is_separated | is_likely) & (share <= most)].max(initial=0))


def lee_liu(labeled_share: float, unlabeled_share: np.ndarray | float, recall: np.ndarray | float) -> np.ndarray:
    """Lee and Liu's criterion, recall² / Pr(ŷ=1). The denominator is over all rows, not U alone."""
    flagged = labeled_share * recall + (1 - labeled_share) * unlabeled_share
    return np.square(recall) / np.maximum(flagged, 1e-300)


def best_lee_liu_share(held_out: HeldOut) -> float:
    """The top share of U at which Lee and Liu's criterion is highest.

    Left alone, one positive above every sampled row of U would win. So recall² is estimated without bias,
    and each cut is charged the few rows that thinning may have hidden above it.
    """
    unlabeled, positive = held_out.curve
    hidden_by_thinning = 3 * max(1 / len(held_out.unlabeled) - 1 / held_out.unlabeled_rows, 0)
    unbiasing = 1 - 1 / np.maximum(positive * len(held_out.positive), 1)
    criterion = unbiasing * lee_liu(held_out.labeled_share, unlabeled + hidden_by_thinning, positive)
    return float(unlabeled[np.argmax(criterion)])


def counted_cut(source: Source, scores_of: Callable[[Batch], np.ndarray], sampled: np.ndarray, budget: int) -> float:
    """The score that `budget` open rows exceed, from a count over the whole table.

    A thinned sample holds too few of the top rows to tell. Its scores only say where to put the bins.
    """
    knots = np.unique(np.round(sampled[np.isfinite(sampled)], 11))
    spread = knots[-1] - knots[0] + 1e-9
    from_top = np.unique(np.geomspace(1, len(knots), _KNOTS).astype(int))
    knots = np.append(knots[-from_top][::-1], knots[-1] + spread * np.geomspace(1e-4, 1e4, 50))
    edges = np.interp(np.arange((len(knots) - 1) * _BINS_A_KNOT) / _BINS_A_KNOT, np.arange(len(knots)), knots) + 1e-10

    def cells_of(batch: Batch) -> np.ndarray:
        scores = scores_of(batch)[(batch.labels == 0) & ~batch.is_cleared]
        return np.searchsorted(edges, scores[~np.isnan(scores)])

    above = np.cumsum(source.total(cells_of, len(edges) + 1)[:0:-1])[::-1]
    return float(edges[np.argmin(np.abs(above - budget))])


def score_cut(unlabeled_scores: np.ndarray, share: float) -> float:
    """A score that about `share` of these exceed. It lies between two of them, so ties stay together."""
    distinct, rows = np.unique(np.round(unlabeled_scores, 11), return_counts=True)
    above = np.append(np.cumsum(rows[::-1])[::-1], 0) / rows.sum()
    cuts = np.concatenate([[distinct[0] - 1e-9], distinct[:-1] / 2 + distinct[1:] / 2, [distinct[-1] + 1e-9]])
    return float(cuts[np.argmin(np.abs(above - share))])
