"""How far a column, or the score, has moved from an earlier table: the population stability index (PSI).

A histogram is what is kept of the earlier table, as plain JSON: for each feature, bins and their shares of the rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pu_spark.core.batch import FIRST_LEVEL, MISSING, Batch, Levels

Histogram = dict[str, Any]

LARGE_DRIFT = 0.25
_DECILES = np.linspace(0.1, 0.9, 9)
_LEVELS = 20


def number_histogram(values: np.ndarray, weights: np.ndarray, edges: list[float] | None = None) -> Histogram:
    """Each edge has a bin of its own, so that a move away from a common value shows. The last bin is for missing."""
    if edges is None:
        finite = values[np.isfinite(values)]
        edges = np.unique(np.quantile(finite, _DECILES, method="lower")).tolist() if len(finite) else []
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    totals = np.bincount(np.where(np.isnan(values), 2 * len(edges) + 1, bins), weights, 2 * len(edges) + 2)
    return _histogram(edges, totals, weights)


def _level_histogram(totals: np.ndarray, missing: float, levels: Levels, weights: np.ndarray, named: Any) -> Histogram:
    """`totals` has a weight for each of the levels, and then one for all values besides."""
    named = levels.values[: min(levels.common, _LEVELS)] if named is None else named
    positions = {value: position for position, value in enumerate(levels.values)}
    own = [totals[positions[value]] if value in positions else 0.0 for value in named]
    return _histogram(named, np.array([*own, max(totals.sum() - sum(own), 0), missing]), weights)


def _histogram(bins: list, totals: np.ndarray, weights: np.ndarray) -> Histogram:
    worth_rows = weights.sum() ** 2 / np.square(weights).sum()
    return {"bins": bins, "shares": np.round(totals / totals.sum(), 6).tolist(), "rows": round(worth_rows)}


def _histograms(batch: Batch, earlier: dict[str, dict[str, Histogram]]) -> Iterator[tuple[str, str, Histogram]]:
    """Of each column and part of it, in the earlier table's bins where it has them."""
    features, layout, weights = batch.features, batch.features.layout, batch.weights

    def bins(column: str, part: str) -> Any:
        return earlier.get(column, {}).get(part, {}).get("bins")

    # A date that is the same in every row names the snapshot, and is meant to change.
    parts = list(zip(layout.numbers, features.numbers, strict=True))
    stamps = {column for (column, part), values in parts if part in ("date", "time") and np.ptp(values) == 0}
    for (column, part), values in parts:
        if column not in stamps:
            yield column, part, number_histogram(values, weights, bins(column, part))
    for levels, codes in zip(layout.categories, features.categories, strict=True):
        totals = np.bincount(codes, weights, FIRST_LEVEL + len(levels.values))
        present = np.roll(totals[MISSING + 1 :], -1)
        named = bins(levels.column, "category")
        yield levels.column, "category", _level_histogram(present, totals[MISSING], levels, weights, named)
    for levels, words in zip(layout.words, features.words, strict=True):
        empty, named = weights[np.diff(words.indptr) == 0].sum(), bins(levels.column, "words")
        yield levels.column, "words", _level_histogram(words.T @ weights, empty, levels, weights, named)


def column_histograms(batch: Batch) -> dict[str, dict[str, Histogram]]:
    histograms: dict[str, dict[str, Histogram]] = {}
    for column, part, histogram in _histograms(batch, {}):
        histograms.setdefault(column, {})[part] = histogram
    return histograms


def column_drift(earlier: dict[str, dict[str, Histogram]], batch: Batch) -> dict[str, float]:
    """For each column in both tables, the largest index of any part of it."""
    drift: dict[str, float] = {}
    for column, part, histogram in _histograms(batch, earlier):
        if part in earlier.get(column, {}):
            drift[column] = max(drift.get(column, 0.0), stability_index(earlier[column][part], histogram))
    return drift


def stability_index(earlier: Histogram, later: Histogram) -> float:
    """Less what two samples of these sizes from one table would give, so that a small table raises no alarm."""
    before, after = (np.array(each["shares"]) + 0.5 / each["rows"] for each in (earlier, later))
    filled = np.count_nonzero(np.add(earlier["shares"], later["shares"]))
    by_chance = (filled - 1) * (1 / earlier["rows"] + 1 / later["rows"])
    return max(0.0, float((after - before) @ np.log(after / before)) - by_chance)
