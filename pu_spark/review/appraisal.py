"""A fitted model, looked at on a small sample: what it rests on, and how tonight differs from the last run."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Model
from pu_spark.core.draws import uniform
from pu_spark.core.errors import listing
from pu_spark.estimates.ranking import HeldOut
from pu_spark.methods.pu.base import PUModel, rank_sample
from pu_spark.review import drift
from pu_spark.review.reasons import Swapper, candidates, source_columns, typical_row

Profile = dict[str, Any]  # plain JSON, kept in `runs`

_ROWS = 40_000
_ROWS_FOR_IMPORTANCE = 500
_HISTOGRAM_BINS = 30


def beats_chance(metrics: Sequence[Metric]) -> bool | None:
    """None where there were no labels to judge by."""
    auc = next((metric for metric in metrics if metric.metric == "auc"), None)
    return None if auc is None else bool((auc.lower or 0) > 0.5 and auc.value > 0.52)


class Appraisal:
    def __init__(self, model: Model, sample: Batch) -> None:
        rows = np.bincount(sample.labels)
        self.model, self.sample = model, sample.thinned(_ROWS / len(rows) / np.maximum(rows, 1))
        self.held_out: HeldOut | None = None
        if isinstance(model, PUModel):
            ranking = rank_sample(model.ranker, self.sample)
            self._scores, self.held_out = ranking.score, HeldOut.of(ranking.held_out, self.sample)
        else:
            self._scores = model.score(self.sample)["label_confidence"]
        # The rows that stand for the table at large.
        self._usual = np.full(len(self.sample), True) if self.held_out is None else self.sample.labels == 0

    @cached_property
    def columns(self) -> list[str]:
        return candidates(self.sample)

    def _shuffled(self, chosen: np.ndarray, purpose: str) -> Batch:
        rows = np.flatnonzero(chosen)
        return self.sample.take(rows[np.argsort(uniform(self.sample.keys[rows], purpose))[:_ROWS_FOR_IMPORTANCE]])

    def importance(self) -> list[Metric]:
        """The fall in the known positives' mean rank, or in mean label confidence, when a column is shuffled."""
        is_pu, donors = self.held_out is not None, self._shuffled(self._usual, "donor")
        rows = self._shuffled(~self._usual if is_pu else self._usual, "importance")
        if not len(rows) or not len(donors):
            return []
        output, scale = ("percentile", 100) if is_pu else ("label_confidence", 1)
        swapper = Swapper(lambda batch: self.model.score(batch)[output] / scale, self.columns, donors.features)
        return [Metric(f"importance:{column}", fall) for column, fall in swapper.mean_falls(rows).items()]

    def reasons(self, rows: Batch) -> list[list[tuple[str, float]]]:
        typical = typical_row(self.sample.take(self._usual).features)
        return Swapper(lambda batch: self.model.score(batch)["score"], self.columns, typical).reasons(rows)

    def _score_outline(self, edges: list[float] | None = None) -> drift.Outline:
        return drift.number_outline(self._scores, self.sample.weights, edges)

    def profile(self) -> Profile:
        """What the report draws, and what the next run compares itself with."""
        profile: Profile = {
            "columns": source_columns(self.sample.features.layout),
            "outlines": drift.column_outlines(self.sample),
            "score_outline": self._score_outline(),
        }
        if self.held_out:
            sides = {"known positives": (self.held_out.positive, None), "unlabeled": (self.held_out.unlabeled, None)}
            budgets = np.geomspace(min(10 / len(self.held_out.unlabeled), 0.1), 1, 50).tolist()
            profile["recall_curve"] = [budgets, [self.held_out.recall(budget) for budget in budgets]]
        else:
            voted = self._usual & ~np.isnan(self._scores)
            sides = {"rows": (self._scores[voted], self.sample.weights[voted])}
        edges = np.histogram_bin_edges(np.concatenate([scores for scores, _ in sides.values()]), _HISTOGRAM_BINS)
        counts = {name: np.histogram(scores, edges, weights=weights)[0] for name, (scores, weights) in sides.items()}
        shares = {name: (each / max(each.sum(), 1)).tolist() for name, each in counts.items()}
        return profile | {"histogram": {"edges": edges.tolist(), "shares": shares}}

    def drift_from(self, earlier: Profile, same_method: bool, warn: Callable[[str], None]) -> list[Metric]:
        """Scores of two methods are on different scales, and are not compared."""
        moved = drift.column_drift(earlier["outlines"], self.sample)
        metrics = [Metric(f"drift:{column}", index) for column, index in moved.items()]
        if large := sorted((name for name in moved if moved[name] > drift.LARGE_DRIFT), key=lambda name: -moved[name]):
            warn(f"The values of {listing(large)} have drifted since the last run (PSI {moved[large[0]]:.2f}).")
        if gone := sorted(set(earlier["columns"]) - set(source_columns(self.sample.features.layout))):
            warn(f"The last run also learned from {listing(gone)}.")
        if same_method:
            before = earlier["score_outline"]
            metrics.append(Metric("score_drift", drift.stability_index(before, self._score_outline(before["bins"]))))
            if metrics[-1].value > drift.LARGE_DRIFT:
                warn(f"The scores have drifted since the last run (PSI {metrics[-1].value:.2f}).")
        return metrics
