"""Scores rows without the suspect columns, to see whether the rows that those point to look positive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pu_spark.core.batch import Batch, Features, Layout
from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binning
from pu_spark.forest.trees import TreeSettings
from pu_spark.review.leaks.suspects import Suspect, independent_draws, random_rows

_TREES = 300
_LEAVES = 25
_BAG_RATE = 0.7
_UNLABELED_PER_POSITIVE = 4
CLEAR = 3.0  # standard errors


def scores_without(
    suspects: Sequence[Suspect], sample: Batch, seed: int, train: np.ndarray | bool = True
) -> np.ndarray:
    """Each row's out-of-bag score from a small forest that learns from the `train` rows, without the suspects."""
    features = _without(sample.features, suspects)
    unlabeled = random_rows(sample, np.flatnonzero(train & (sample.labels == 0)), most=30_000)
    positives = random_rows(sample, np.flatnonzero(train & (sample.labels == 1)), most=4_000)
    rows = np.concatenate([unlabeled, positives])
    binning = Binning.fit(features.numbers[:, rows])
    binned = binning.apply(features)
    if not (binned.width and len(unlabeled) and len(positives)):
        return np.zeros(len(sample))
    rates = _BAG_RATE * np.array([min(1, _UNLABELED_PER_POSITIVE * len(positives) / len(unlabeled)), 1])
    labels = sample.labels[rows]
    training = TrainingSet(
        binning.apply(features.take(rows)), labels, Membership.of(sample.groups[rows], rates[labels])
    )
    # Large leaves, because where the other columns say little it is noise that hides what they do say.
    leaf = max(2, int(rates @ [len(unlabeled), len(positives)] / _LEAVES))
    bags = [Bag(TreeSettings(graded=True, min_leaf=leaf, feature_share=0.3))] * _TREES
    forest = forest_of(grow_bags(bags, lambda _: training, seed, purpose="leaks"))
    in_bag = Membership.of(sample.groups, rates[np.isin(sample.groups, sample.groups[positives]).astype(int)])
    sums, voters = forest.positive_votes(binned, in_bag)
    return sums / np.maximum(voters, 1)


def _without(features: Features, suspects: Sequence[Suspect]) -> Features:
    layout = features.layout
    dropped = {suspect.column for suspect in suspects if suspect.word is None}
    numbers = [at for at, (column, _) in enumerate(layout.numbers) if column not in dropped]
    categories = [at for at, levels in enumerate(layout.categories) if levels.column not in dropped]
    kept = Layout([layout.numbers[at] for at in numbers], [layout.categories[at] for at in categories], [])
    words = []
    for levels, held in zip(layout.words, features.words, strict=True):
        if levels.column not in dropped:
            dropped_words = [suspect.word for suspect in suspects if suspect.column == levels.column]
            kept_words = np.setdiff1d(np.arange(levels.common), np.array(dropped_words, np.intp))
            kept.words.append(replace(levels, values=[], common=len(kept_words)))
            words.append(held[:, kept_words])
    return Features(kept, features.numbers[numbers], features.categories[categories], tuple(words))


class Agreement:
    """Where the `marked` rows of U score: 0 is like the rest of U, and 1 is like the given positives."""

    def __init__(self, scores: np.ndarray, sample: Batch, marked: np.ndarray, positives: np.ndarray) -> None:
        unlabeled = sample.labels == 0
        sides = [positives & ~unlabeled, marked & unlabeled, ~marked & unlabeled]
        self.draws = np.array([independent_draws(rows, sample) for rows in sides])
        self.variances = [scores[rows].var() if rows.any() else 0 for rows in sides]
        self.positives, self.marked, self.rest = (scores[rows].mean() if rows.any() else 0 for rows in sides)
        self.gap = self.positives - self.rest

    def errors_above(self, agreement: float) -> float:
        """By how many standard errors the marked rows score above what this agreement would give."""
        if not self.draws.all():
            return 0.0
        of_positives, _, of_rest = self.variances
        share = min(max(agreement, 0), 1)
        of_marked = share * of_positives + (1 - share) * of_rest + share * (1 - share) * self.gap**2
        variance = np.sum([agreement**2 * of_positives, of_marked, (1 - agreement) ** 2 * of_rest] / self.draws)
        return float((self.marked - self.rest - agreement * self.gap) / np.sqrt(variance + 1e-12))
