"""Asks the other columns whether the unlabeled rows that a suspect column points to look positive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pu_spark.core.batch import Batch, Features, Layout
from pu_spark.core.draws import stream
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binning
from pu_spark.forest.trees import Forest, TreeSettings
from pu_spark.review.leak_screen import Mark, by_key

_TREES, _BAG_RATE = 300, 0.7
_MOST_POSITIVES, _MOST_UNLABELED, _UNLABELED_PER_POSITIVE = 4_000, 30_000, 4
_LEAVES = 25


def witness_scores(sample: Batch, suspects: Sequence[Mark], seed: int, taught: np.ndarray | bool = True) -> np.ndarray:
    """Each row's out-of-bag score from a small forest that learns from the `taught` rows, without the suspects."""
    features = _without(sample.features, suspects)
    sides = ((0, _MOST_UNLABELED), (1, _MOST_POSITIVES))
    unlabeled, positives = (
        by_key(sample, np.flatnonzero(taught & (sample.labels == label)), most) for label, most in sides
    )
    rows = np.concatenate([unlabeled, positives])
    binned = Binning.fit(features.numbers[:, rows]).apply(features)
    if not (binned.width and len(unlabeled) and len(positives)):
        return np.zeros(len(sample))
    rates = _BAG_RATE * np.array([min(1, _UNLABELED_PER_POSITIVE * len(positives) / len(unlabeled)), 1])
    training = Membership.of(sample.groups[rows], rates[sample.labels[rows]])
    # Large leaves, because where the other columns say little it is noise that hides what they do say.
    leaf = max(2, int(rates @ [len(unlabeled), len(positives)] / _LEAVES))
    growth, bags = TreeSettings(graded=True, min_leaf=leaf, feature_share=0.3), multipliers(np.arange(_TREES), seed)
    trees = [
        growth.tree(binned, sample.labels, rows[training.in_bag(bag)], stream("witness", seed, number))
        for number, bag in enumerate(bags)
    ]
    barred = Membership.of(sample.groups, rates[np.isin(sample.groups, sample.groups[positives]).astype(int)])
    sums, voters = Forest.of(trees, bags, binned.width, growth).positive_votes(binned, barred)
    return sums / np.maximum(voters, 1)


def _without(features: Features, suspects: Sequence[Mark]) -> Features:
    layout, whole = features.layout, {mark.column for mark in suspects if mark.word is None}
    numbers = [at for at, (column, _) in enumerate(layout.numbers) if column not in whole]
    categories = [at for at, levels in enumerate(layout.categories) if levels.column not in whole]
    word_levels, words = [], []
    for levels, held in zip(layout.words, features.words, strict=True):
        if levels.column not in whole:
            barred = [mark.word for mark in suspects if mark.column == levels.column]
            kept = np.setdiff1d(np.arange(levels.common), np.array(barred, np.intp))
            word_levels.append(replace(levels, values=[], common=len(kept)))
            words.append(held[:, kept])
    return Features(
        Layout([layout.numbers[at] for at in numbers], [layout.categories[at] for at in categories], word_levels),
        features.numbers[numbers],
        features.categories[categories],
        tuple(words),
    )


@dataclass(frozen=True)
class Scores:
    """Of some rows. The rows of one group count as one draw."""

    mean: float
    variance: float
    draws: int

    @classmethod
    def of(cls, scores: np.ndarray, sample: Batch, rows: np.ndarray) -> Self:
        if not rows.any():
            return cls(0.0, 0.0, 0)
        return cls(scores[rows].mean(), scores[rows].var(), len(np.unique(sample.groups[rows])))


@dataclass(frozen=True)
class Agreement:
    """Where the marked rows of U score: 0 is like the rest of U, and 1 is like the marked positives."""

    positives: Scores
    marked: Scores
    rest: Scores

    @classmethod
    def of(cls, scores: np.ndarray, sample: Batch, mark: Mark) -> Self:
        positive = sample.labels == 1
        sides = positive & mark.rows, ~positive & mark.rows, ~positive & ~mark.rows
        return cls(*(Scores.of(scores, sample, rows) for rows in sides))

    @property
    def gap(self) -> float:
        return self.positives.mean - self.rest.mean

    def errors_above(self, agreement: float) -> float:
        """By how many standard errors the marked rows score above what this agreement would give."""
        positives, marked, rest = self.positives, self.marked, self.rest
        if not (positives.draws and marked.draws and rest.draws):
            return 0.0
        share = min(max(agreement, 0), 1)
        mixed = share * positives.variance + (1 - share) * rest.variance + share * (1 - share) * self.gap**2
        variance = (
            mixed / marked.draws
            + agreement**2 * positives.variance / positives.draws
            + (1 - agreement) ** 2 * rest.variance / rest.draws
        )
        return float((marked.mean - rest.mean - agreement * self.gap) / np.sqrt(variance + 1e-12))
