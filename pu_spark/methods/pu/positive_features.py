"""1-DNF: features that are commoner in P than in U, counted exactly over the whole table.

A feature is a range of a number, a category or a word. Features are numbered in that order.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from pu_spark.core.batch import FIRST_LEVEL, Batch, Features, Layout
from pu_spark.core.contracts import Source
from pu_spark.core.draws import folds
from pu_spark.core.storable import storable
from pu_spark.learners.base import LearnerData, two_classes

_RANGES = 10
_MISSING = "(missing)"
# `min_lift: auto` admits features, highest lift first, for as long as this share of U holds none of them.
_LEAST_RELIABLE_SHARE = 0.25


@storable("ranges")
class Ranges:
    """Cuts each number at values that it really takes. Its features are: missing, then each range up to a cut."""

    cuts: list[np.ndarray]

    @classmethod
    def fit(cls, sample: Batch) -> Self:
        cuts = []
        for values in sample.features.numbers:
            values = values[np.isfinite(values)]
            found = np.unique(values)
            if len(found) > _RANGES:
                found = np.unique(np.quantile(values, np.linspace(0, 1, _RANGES + 1)[1:], method="inverted_cdf"))
            cuts.append(found[:-1])
        return cls(cuts)

    def presence(self, features: Features) -> csr_array:
        """Which features each row holds, as [row, feature]."""
        codes = [
            np.where(np.isnan(values), 0, 1 + np.searchsorted(cuts, values))
            for values, cuts in zip(features.numbers, self.cuts, strict=True)
        ]
        codes += list(features.categories)
        sizes = [len(cuts) + 2 for cuts in self.cuts]
        sizes += [FIRST_LEVEL + len(levels.values) for levels in features.layout.categories]
        if not codes:
            return features.words[0] if len(features.words) == 1 else hstack(features.words, format="csr")
        held = (np.column_stack(codes) + np.cumsum([0, *sizes[:-1]])).ravel()
        starts = np.arange(len(features) + 1) * len(codes)
        one_hot = csr_array((np.ones(len(held), np.uint8), held, starts), (len(features), sum(sizes)))
        return hstack([one_hot, *features.words], format="csr")

    def names(self, layout: Layout) -> Iterator[tuple[str, str | None]]:
        """The column and the wording of each feature. Categories outside the sample share one, which has none."""
        for (column, part), cuts in zip(layout.numbers, self.cuts, strict=True):
            name = "" if part in ("", "date", "time") else f"[{part}] " if part.isdigit() else f"{part} "
            ends = [_spelled(cut, part) for cut in cuts.tolist()]
            middle = [f"> {low} and <= {high}" for low, high in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
            ranges = [f"<= {ends[0]}", *middle, f"> {ends[-1]}"] if ends else ["(any value)"]
            yield from ((column, name + text) for text in [_MISSING, *ranges])
        for levels in layout.categories:
            yield from ((levels.column, text) for text in [_MISSING, None, *levels.values])
        for levels in layout.words:
            yield from ((levels.column, word) for word in levels.values)


def _spelled(value: float, part: str) -> str:
    if part == "date":
        return str(np.datetime64(int(value), "D"))
    if part == "time":
        return str(np.datetime64(round(value * 1e6), "us")).removesuffix(".000000") + "Z"
    return repr(value).removesuffix(".0")


@storable("positive_features")
class PositiveFeatures:
    """A classifier that calls a row negative when the row holds no positive feature."""

    ranges: Ranges
    features: np.ndarray
    lifts: np.ndarray

    def margins(self, data: LearnerData) -> np.ndarray:
        held = self.ranges.presence(data.batch.features)[:, self.features]
        evidence = held @ np.log1p(np.minimum(self.lifts, 1e6))
        return two_classes(np.where(evidence > 0, evidence, -1))


@storable("feature_counts")
class FeatureCounts:
    layout: Layout
    ranges: Ranges
    counts: np.ndarray  # [label, feature]
    rows: np.ndarray  # [label]

    @classmethod
    def of(cls, source: Source, sample: Batch) -> Self:
        ranges = Ranges.fit(sample)
        width = ranges.presence(sample.features.take(np.arange(1))).shape[1] + 1  # the last cell counts rows

        def cells_of(batch: Batch) -> np.ndarray:
            held = ranges.presence(batch.features)
            first_cell = batch.labels * width
            return np.append(held.indices + np.repeat(first_cell, np.diff(held.indptr)), first_cell + width - 1)

        counts = source.total(cells_of, 2 * width).reshape(2, width)
        return cls(sample.features.layout, ranges, counts[:, :-1], counts[:, -1])

    @cached_property
    def _unnamed(self) -> np.ndarray:
        sizes = [FIRST_LEVEL + len(levels.values) for levels in self.layout.categories]
        return sum(len(cuts) + 2 for cuts in self.ranges.cuts) + np.cumsum([0, *sizes])[:-1].astype(int) + 1

    def without_fold(self, sample: Batch, fold: int) -> "FeatureCounts":
        """The counts without this fold's positives, so that no row's label picks the features that judge it."""
        positives = sample.take((sample.labels == 1) & (folds(sample.groups) != fold))
        counts = np.bincount(self.ranges.presence(positives.features).indices, minlength=self.counts.shape[1])
        return FeatureCounts(
            self.layout, self.ranges, np.array([self.counts[0], counts]), np.array([self.rows[0], len(positives)])
        )

    def positive(self, sample: Batch, min_support: float, min_lift: float | None) -> tuple[PositiveFeatures, float]:
        """The features in at least `min_support` of P whose rate there is over `min_lift` times their rate in U.

        Also gives that lift, which is chosen from the sample when it is None.
        """
        unlabeled, positives = self.counts.astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            lifts = (positives * self.rows[0]) / (unlabeled * self.rows[1])
        lifts[(positives == 0) | (positives < min_support * self.rows[1])] = 0
        lifts[self._unnamed] = 0
        if min_lift is None:
            held = self.ranges.presence(sample.take(sample.labels == 0).features)
            highest = csr_array((lifts[held.indices], held.indices, held.indptr), held.shape).max(axis=1).toarray()
            min_lift = max(1.0, float(np.quantile(highest, _LEAST_RELIABLE_SHARE, method="higher")))
        chosen = np.flatnonzero(lifts > min_lift)
        return PositiveFeatures(self.ranges, chosen, lifts[chosen]), min_lift

    def table(self, positive: PositiveFeatures) -> pd.DataFrame:
        table = pd.DataFrame(self.ranges.names(self.layout), columns=["column", "feature"]).assign(
            labeled_rows=self.counts[1],
            unlabeled_rows=self.counts[0],
            labeled_rate=self.counts[1] / self.rows[1],
            unlabeled_rate=self.counts[0] / self.rows[0],
            is_positive_feature=np.isin(np.arange(self.counts.shape[1]), positive.features),
        )
        table = table[table.feature.notna() & self.counts.any(axis=0)]
        return table.sort_values(["is_positive_feature", "labeled_rows"], ascending=False, ignore_index=True)
