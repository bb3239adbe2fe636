"""The chance that an unlabeled row is positive, from where it ranks and a prior.

Under SCAR, Pr(y=1 | x, s=0) is the positive share of U times the ratio of P's density to U's at x. That ratio
is the slope of the held-out recall curve, so it does not change when the sample thins U. Where the labels are biased,
`label_bias` takes the same curve from an audit.
"""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import HeldOut

_POSITIVES_A_BIN = 30


def likelihood_ratios(held_out: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """Edges of bins of U, as shares from the top, and a falling ratio of P's share to U's in each."""
    from scipy.optimize import isotonic_regression

    bins = int(np.clip(len(held_out.positive) // _POSITIVES_A_BIN, 3, 50))
    by_recall = [held_out.share_for_recall(recall) for recall in np.linspace(0, 1, bins + 1)[1:]]
    edges = np.unique(np.round([*by_recall, *np.linspace(0, 1, 11)], 12))
    recall = np.array([0, *map(held_out.recall, edges[1:])])
    widths = np.diff(edges)
    return edges, isotonic_regression(np.diff(recall) / widths, weights=widths, increasing=False).x


@storable("audited_recall")
class AuditedRecall:
    """The share of the hidden positives in each top share of U, by an audit."""

    shares: np.ndarray
    recalls: np.ndarray
    trials: float  # how many independent positives the audit is worth


@dataclass(frozen=True)
class AuditedHeldOut(HeldOut):
    """Held-out scores whose recall comes from an audit. The AUC and the curve are still the known positives'."""

    audit: AuditedRecall = field(kw_only=True)

    @property
    def recall_trials(self) -> float:
        return self.audit.trials

    def recall(self, share: float) -> float:
        return float(np.interp(share, self.audit.shares, self.audit.recalls))

    def share_for_recall(self, recall: float) -> float:
        return float(np.interp(recall, self.audit.recalls, self.audit.shares))


@storable("calibration")
class Calibration:
    shares_above: np.ndarray
    probabilities: np.ndarray
    audit: AuditedRecall | None = None  # where the probabilities come from an audit

    @classmethod
    def fit(cls, held_out: HeldOut, unlabeled_prior: float) -> Self:
        """Scale the likelihood ratios, capped at 1, so that over U they average to the prior."""
        from scipy.optimize import brentq

        edges, ratios = likelihood_ratios(held_out)
        knots = np.concatenate([[0], (edges[:-1] + edges[1:]) / 2, [1]])
        ratios = np.pad(ratios, 1, "edge") + 1e-9

        def probabilities(log_scale: float) -> np.ndarray:
            return np.minimum(np.exp(log_scale) * ratios, 1)

        def mean(log_scale: float) -> float:
            return float(np.trapezoid(probabilities(log_scale), knots))

        # An estimated prior can be 0 or 1, which no scale quite reaches.
        target = np.clip(unlabeled_prior, mean(-40), mean(40))
        return cls(
            knots, probabilities(brentq(lambda log_scale: mean(log_scale) - target, -40, 40, xtol=1e-15, maxiter=1000))
        )

    def probability(self, share_below: np.ndarray) -> np.ndarray:
        return np.interp(1 - share_below, self.shares_above, self.probabilities)

    def corrected(self, held_out: HeldOut) -> HeldOut:
        """The held-out scores, with the audit's recall if these probabilities come from one."""
        if self.audit is None:
            return held_out
        return AuditedHeldOut(
            **{each.name: getattr(held_out, each.name) for each in fields(held_out)}, audit=self.audit
        )
