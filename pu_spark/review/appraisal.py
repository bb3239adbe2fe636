"""A fitted model, looked at on a small sample: what it rests on, and how tonight differs from the last run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pu_spark.context.names import is_context, title
from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Model
from pu_spark.core.draws import uniform
from pu_spark.core.errors import listing
from pu_spark.estimates.ranking import HeldOut
from pu_spark.features.derived import without_derived
from pu_spark.methods.pu.base import PUModel, Ranking, rank_sample
from pu_spark.review import drift
from pu_spark.review.explainer import Explainer
from pu_spark.review.reasons import (
    Reasons,
    Subject,
    Swapper,
    candidates,
    source_columns,
    typical_of_classes,
    typical_row,
)
from pu_spark.review.remaining import RemainingRecall

Profile = dict[str, Any]  # plain JSON, kept in `runs`

_ROWS = 40_000
_ROWS_FOR_IMPORTANCE = 500
_HISTOGRAM_BINS = 30
_LEAST_REASON = 0.01  # of the range of the scores. A reason that adds less says nothing


def beats_chance(metrics: Sequence[Metric]) -> bool | None:
    """Whether the held-out AUC is clearly above a half. None where there were no labels to judge by."""
    auc = next((metric for metric in metrics if metric.metric == "auc"), None)
    return None if auc is None else bool((auc.lower or 0) > 0.5 and auc.value > 0.52)


def chance_finding(metrics: Sequence[Metric]) -> str:
    """A sentence that says the model is useless, or an empty one if it is not."""
    if beats_chance(metrics) is not False:
        return ""
    _, auc, lower, upper = next(metric for metric in metrics if metric.metric == "auc")
    return f"The model is no better than chance: its held-out AUC is {auc:.2f} ({lower:.2f} to {upper:.2f})."


def _titled(batch: Batch) -> Batch:
    """The same rows, with context columns under the titles that users see."""
    layout = batch.features.layout
    layout = replace(layout, numbers=[(title(column), part) for column, part in layout.numbers])
    return replace(batch, features=replace(batch.features, layout=layout))


class Appraisal:
    def __init__(
        self, model: Model, sample: Batch, clock: str | None = None, of_every_age: Batch | None = None
    ) -> None:
        """`clock` is the `time` column. With one, drift is watched in `of_every_age`, which holds young rows too."""
        self._clock = clock
        self.model = model
        self.sample = sample.at_most(_ROWS)
        self._watched_rows = of_every_age or self.sample
        self._is_pu = isinstance(model, PUModel)
        # The rows that stand for the table at large.
        self._usual = self.sample.labels == 0 if self._is_pu else np.full(len(self.sample), True)

    @cached_property
    def _ranking(self) -> Ranking | None:
        return rank_sample(self.model.ranker, self.sample) if isinstance(self.model, PUModel) else None

    @cached_property
    def _scores(self) -> np.ndarray:
        return self._ranking.score if self._ranking else self.model.score(self.sample)["label_confidence"]

    @cached_property
    def held_out(self) -> HeldOut | None:
        return (
            self.model.held_out(self._ranking, self.sample)
            if isinstance(self.model, PUModel) and self._ranking
            else None
        )

    def remaining(self, reviewed: Batch) -> RemainingRecall | None:
        """The recall that is left among the rows other than these."""
        if not (isinstance(self.model, PUModel) and self.held_out):
            return None
        return RemainingRecall.of(self.held_out, rank_sample(self.model.ranker, reviewed).held_out)

    @cached_property
    def columns(self) -> list[str]:
        """The input and derived columns that may be given as reasons."""
        return candidates(self.sample)

    def _shuffled(self, chosen: np.ndarray, purpose: str) -> Batch:
        rows = np.flatnonzero(chosen)
        return self.sample.take(rows[np.argsort(uniform(self.sample.keys[rows], purpose))[:_ROWS_FOR_IMPORTANCE]])

    def importance(self) -> list[Metric]:
        """The fall in the known positives' mean rank, or in mean label confidence, when a column is shuffled."""
        donors = self._shuffled(self._usual, "donor")
        rows = self._shuffled(~self._usual if self._is_pu else self._usual, "importance")
        if not len(rows) or not len(donors):
            return []
        output, scale = ("percentile", 100) if self._is_pu else ("label_confidence", 1)
        swapper = Swapper(lambda batch: self.model.score(batch)[output] / scale, self.columns, donors.features)
        return [Metric(f"importance:{title(column)}", fall) for column, fall in swapper.mean_falls(rows).items()]

    @cached_property
    def explainer(self) -> Explainer:
        """What gives any row its reasons, against the typical rows of this sample."""
        if not self._is_pu:
            classes = np.arange(self.sample.labels.max() + 1)
            return Explainer.of(self.columns, _LEAST_REASON, typical_of_classes(self.sample, classes))
        lowest, highest = np.nanquantile(self._scores, [0.01, 0.99])
        least = max(_LEAST_REASON * (highest - lowest), 1e-9)
        return Explainer.of(self.columns, least, typical_row(self.sample.take(self._usual).features))

    def reasons(self, rows: Batch, subjects: Sequence[Subject] = ()) -> list[Reasons]:
        """As `Explainer.reasons`."""
        return self.explainer.reasons(self.model, rows, subjects)

    def recall_curve(self) -> list[list[float]] | None:
        """Rising shares of the unlabeled rows, and the held-out recall at each."""
        if not self.held_out:
            return None
        budgets = np.geomspace(min(10 / len(self.held_out.unlabeled), 0.1), 1, 50).tolist()
        return [budgets, [self.held_out.recall(budget) for budget in budgets]]

    def _score_histogram(self, edges: list[float] | None = None) -> drift.Histogram:
        return drift.number_histogram(self._scores, self.sample.weights, edges)

    def _watched(self, outlines: dict[str, Any]) -> dict[str, Any]:
        """Less the columns that move with the clock alone: `time`, and context that counts from the table's start."""
        if self._clock is None:
            return outlines
        moving = {self._clock, *(title(name) for name, _ in self.sample.features.layout.numbers if is_context(name))}
        return {name: outline for name, outline in outlines.items() if name not in moving}

    def profile(self) -> Profile:
        """What the report draws, and what the next run compares itself with."""
        inputs = without_derived(self._watched_rows)
        profile: Profile = {
            "columns": [column for column in source_columns(inputs.features.layout) if not is_context(column)],
            "outlines": self._watched(drift.column_histograms(_titled(inputs))),
            "score_outline": self._score_histogram(),
            "reviewed_rows": 0,
        }
        if self.held_out:
            sides = {"known positives": (self.held_out.positive, None), "unlabeled": (self.held_out.unlabeled, None)}
            profile["recall_curve"] = self.recall_curve()
        else:
            voted = self._usual & ~np.isnan(self._scores)
            sides = {"rows": (self._scores[voted], self.sample.weights[voted])}
        edges = np.histogram_bin_edges(np.concatenate([scores for scores, _ in sides.values()]), _HISTOGRAM_BINS)
        counts = {name: np.histogram(scores, edges, weights=weights)[0] for name, (scores, weights) in sides.items()}
        shares = {name: (each / max(float(each.sum()), 1.0)).tolist() for name, each in counts.items()}
        return profile | {"histogram": {"edges": edges.tolist(), "shares": shares}}

    def drift_from(self, earlier: Profile, same_method: bool, warn: Callable[[str], None]) -> list[Metric]:
        """The drift of each input column and, if the method and so its scale are the same, of the score."""
        moved = drift.column_drift(self._watched(earlier["outlines"]), _titled(without_derived(self._watched_rows)))
        metrics = [Metric(f"drift:{column}", index) for column, index in moved.items()]
        if large := sorted((name for name in moved if moved[name] > drift.LARGE_DRIFT), key=lambda name: -moved[name]):
            warn(f"The values of {listing(large)} have drifted since the last run (PSI {moved[large[0]]:.2f}).")
        if gone := sorted(set(earlier["columns"]) - set(source_columns(self.sample.features.layout))):
            warn(f"The last run also learned from {listing(gone)}.")
        if same_method:
            before = earlier["score_outline"]
            metrics.append(Metric("score_drift", drift.stability_index(before, self._score_histogram(before["bins"]))))
            if metrics[-1].value > drift.LARGE_DRIFT:
                warn(f"The scores have drifted since the last run (PSI {metrics[-1].value:.2f}).")
        return metrics
