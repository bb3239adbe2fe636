"""Recall among the rows that are still open, once earlier reviews have worked the top of the list.

Held-out positives stand for all that the labels missed, found since or not. A stretch of the ranking keeps the same
share of its positives as it has rows without a verdict.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pu_spark.core.contracts import Metric
from pu_spark.estimates.ranking import HeldOut, share_below, wilson

_BUDGETS = {"1pct": 0.01, "5pct": 0.05, "10pct": 0.1}
_STRETCHES = 40
_FEWEST_ROWS = 10  # sampled, in a stretch or a budget


@dataclass(frozen=True)
class RemainingRecall:
    budgets: np.ndarray  # shares of the open rows, from the top
    recalls: np.ndarray  # of the positives that are still hidden
    trials: float  # how many held-out positives that rests on
    sampled_rows: int

    @classmethod
    def of(cls, held_out: HeldOut, reviewed_scores: np.ndarray) -> Self | None:
        """None when no held-out positive is left among the open rows."""
        sampled = len(held_out.unlabeled)
        ends = np.unique(np.round(np.geomspace(1, max(sampled / _FEWEST_ROWS, 1), _STRETCHES)))
        edges = np.append(0, ends / ends[-1])
        places = 1 - share_below(np.round(reviewed_scores, 11), held_out.unlabeled)
        reviewed = np.cumsum(np.histogram(places, edges)[0]) / held_out.unlabeled_rows
        # Where a stretch seems to hold more reviewed rows than rows, the rest belong to the next.
        open_rows = np.diff(np.maximum.accumulate(np.append(0, edges[1:] - reviewed)))
        hidden = np.diff([0, *map(held_out.recall, edges[1:])]) * np.minimum(open_rows / np.diff(edges), 1)
        if hidden.sum() <= 0:
            return None
        budgets = np.cumsum(np.append(0, open_rows)) / open_rows.sum()
        recalls = np.minimum(np.cumsum(np.append(0, hidden)) / hidden.sum(), 1)
        return cls(budgets, recalls, held_out.recall_trials * hidden.sum(), sampled)

    def metrics(self) -> list[Metric]:
        recalls = {
            name: float(np.interp(share, self.budgets, self.recalls))
            for name, share in _BUDGETS.items()
            if share * self.sampled_rows >= _FEWEST_ROWS
        }
        return [
            Metric(f"remaining_recall_at_{name}", each, *wilson(each, self.trials)) for name, each in recalls.items()
        ]

    def curve(self) -> list[list[float]]:
        """Budgets and their recalls, for the report."""
        budgets = np.geomspace(min(_FEWEST_ROWS / self.sampled_rows, 0.1), 1, 50)
        return [budgets.tolist(), np.interp(budgets, self.budgets, self.recalls).tolist()]
