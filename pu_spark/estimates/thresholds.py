"""How many rows to call positive. Each rule gives a top share of the unlabeled rows."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings
from pu_spark.estimates.ranking import HeldOut


class Target(Settings):
    recall: float | None = Field(None, gt=0, le=1)
    budget: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.recall is None) == (self.budget is None):
            raise InputError("Give either `recall`, a share of the positives, or `budget`, a number of rows.")
        return self


Threshold = Literal["auto", "prior", "lee_liu", "classifier"] | Target


def flagged_share(rule: Threshold, held_out: HeldOut, unlabeled_prior: float | None) -> float:
    if isinstance(rule, Target):
        if rule.recall is not None:
            return held_out.share_for_recall(rule.recall)
        return min(1.0, (rule.budget or 0) / held_out.unlabeled_rows)
    return best_lee_liu_share(held_out) if rule == "lee_liu" or unlabeled_prior is None else unlabeled_prior


def lee_liu(labeled_share: float, unlabeled_share: np.ndarray | float, recall: np.ndarray | float) -> np.ndarray:
    """Lee and Liu's criterion, recall² / Pr(ŷ=1). The denominator is over all rows, not U alone."""
    flagged = labeled_share * recall + (1 - labeled_share) * unlabeled_share
    return np.square(recall) / np.maximum(flagged, 1e-300)


def best_lee_liu_share(held_out: HeldOut) -> float:
    unlabeled, positive = held_out.curve
    return float(unlabeled[np.argmax(lee_liu(held_out.labeled_share, unlabeled, positive))])


def score_cut(unlabeled_scores: np.ndarray, share: float) -> float:
    """A score that about `share` of these exceed. It lies between two of them, so ties stay together."""
    distinct, rows = np.unique(np.round(unlabeled_scores, 11), return_counts=True)
    above = np.append(np.cumsum(rows[::-1])[::-1], 0) / rows.sum()
    cuts = np.concatenate([[distinct[0] - 1e-9], distinct[:-1] / 2 + distinct[1:] / 2, [distinct[-1] + 1e-9]])
    return float(cuts[np.argmin(np.abs(above - share))])
