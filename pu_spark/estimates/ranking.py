"""How well scores rank, from held-out positives and unlabeled rows alone.

Every figure here describes the hidden positives only if the known ones are a random draw of all (SCAR).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric

Z95 = 1.959964
_BUDGET_SHARES = {"0.1pct": 0.001, "1pct": 0.01, "5pct": 0.05, "10pct": 0.1}
_BUDGET_ROWS = (100, 1_000, 10_000)
_FEWEST_ROWS_IN_BUDGET = 10


def wilson(share: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion."""
    lower, upper = wilson_bounds(np.asarray(share), trials)
    return max(0.0, float(lower)), min(1.0, float(upper))


def wilson_bounds(share: np.ndarray, trials: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the 95% Wilson interval of each proportion."""
    centre = share + Z95**2 / (2 * trials)
    spread = Z95 * np.sqrt(share * (1 - share) / trials + (Z95 / (2 * trials)) ** 2)
    scale = 1 + Z95**2 / trials
    return (centre - spread) / scale, (centre + spread) / scale


def share_below(scores: np.ndarray, sorted_scores: np.ndarray) -> np.ndarray:
    """The share of `sorted_scores` below each score, with ties counted half."""
    ends = np.searchsorted(sorted_scores, scores, "left") + np.searchsorted(sorted_scores, scores, "right")
    return ends / (2 * len(sorted_scores))


def rows_a_group(groups: np.ndarray) -> float:
    """The size of the average row's group."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(np.square(sizes).sum() / sizes.sum()) if len(sizes) else 1.0


@dataclass(frozen=True)
class HeldOut:
    """Sorted scores of sampled P and U, made in the same way on both sides, and the table's row counts."""

    positive: np.ndarray
    unlabeled: np.ndarray
    positive_rows: float
    unlabeled_rows: float
    group_sizes: tuple[float, float] = (1.0, 1.0)  # sampled rows for each group, in P and in U

    @classmethod
    def of(cls, scores: np.ndarray, sample: Batch) -> Self:
        sides = sample.labels == 1, sample.labels == 0
        # Engines may differ in the last bits, which must not break a tie in one and keep it in the other.
        positive, unlabeled = (np.sort(np.round(scores[side & ~np.isnan(scores)], 11)) for side in sides)
        in_p, in_u = (rows_a_group(sample.groups[side]) for side in sides)
        return cls(positive, unlabeled, sample.weights[sides[0]].sum(), sample.weights[sides[1]].sum(), (in_p, in_u))

    @property
    def trials(self) -> tuple[float, float]:
        """How many independent draws P and U are worth, taking the rows of a group to rise and fall together."""
        return len(self.positive) / self.group_sizes[0], len(self.unlabeled) / self.group_sizes[1]

    @property
    def recall_trials(self) -> float:
        """The draws that a recall is worth. The hidden positives are a draw too, and may be as few as the known."""
        return self.trials[0] / 2

    def __bool__(self) -> bool:
        return len(self.positive) > 1 and len(self.unlabeled) > 0

    @property
    def labeled_share(self) -> float:
        return self.positive_rows / (self.positive_rows + self.unlabeled_rows)

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The shares of U and of P at or above each distinct score, from none of them to all."""
        cuts = np.unique(np.concatenate([self.positive, self.unlabeled, [np.inf]]))[::-1]
        unlabeled, positive = (1 - np.searchsorted(side, cuts) / len(side) for side in (self.unlabeled, self.positive))
        return unlabeled, positive

    def recall(self, share: float) -> float:
        """The share of P that scores as high as this top share of U."""
        return float(np.interp(share, *self.curve))

    def share_for_recall(self, recall: float) -> float:
        """The smallest top share of U that reaches this recall."""
        unlabeled, positive = self.curve
        return float(unlabeled[np.searchsorted(positive, recall - 1e-12)])

    def recall_interval(self, share: float) -> tuple[float, float]:
        """The 95% interval of the hidden positives' recall, allowing also for where the cut falls in U."""
        recall = self.recall(share)
        by_positives = np.subtract(wilson(recall, self.recall_trials), recall)
        by_cut = np.subtract([self.recall(end) for end in wilson(share, self.trials[1])], recall)
        below, above = np.hypot(by_positives, by_cut)
        return max(0.0, recall - below), min(1.0, recall + above)

    def auc(self) -> Metric:
        """The AUC of P against U, with DeLong's interval."""
        wins, losses = share_below(self.positive, self.unlabeled), share_below(self.unlabeled, self.positive)
        value = wins.mean()
        error = Z95 * np.sqrt(wins.var(ddof=1) / self.trials[0] + losses.var() / self.trials[1])
        return Metric("auc", value, max(0.0, value - error), min(1.0, value + error))

    def at_budget(self, name: str, share: float) -> list[Metric]:
        figures = self.recall(share), *self.recall_interval(share)
        return [Metric(f"recall_at_{name}", *figures), Metric(f"lift_at_{name}", *np.divide(figures, share))]

    def budgets(self) -> dict[str, float]:
        """The top share of U for each budget, by name, where the sample holds enough rows to place the cut."""
        shares = {f"top_{rows}": rows / self.unlabeled_rows for rows in _BUDGET_ROWS} | _BUDGET_SHARES
        fewest = _FEWEST_ROWS_IN_BUDGET
        return {name: share for name, share in shares.items() if share < 1 and share * len(self.unlabeled) >= fewest}

    def metrics(self) -> list[Metric]:
        """AUC, and recall and lift at each budget."""
        metrics = [self.auc()]
        for name, share in self.budgets().items():
            metrics += self.at_budget(name, share)
        return metrics
