"""Finds the comparisons with peers that explain known positives, and keeps only those that earn their place.

A small model of the input's own columns says how likely each row is to be a known positive. The comparison that best
explains what it missed is added, if that is more than the best of so many would explain by chance, and if the model
then does clearly better on held-out rows. The search ends at the first that fails.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, xlogy
from threadpoolctl import threadpool_limits

from pu_spark.context.peer_screen import Screen
from pu_spark.context.peers import Candidate, PeerComparison
from pu_spark.core.batch import Batch
from pu_spark.core.draws import choice, stream
from pu_spark.forest.bagging import TrainingSet
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned, Binning
from pu_spark.forest.boosting import NEUTRAL, STEP
from pu_spark.forest.shortlists import narrowed, telling_features
from pu_spark.forest.trees import BoostingSettings, Forest

_FEWEST_POSITIVES, _MOST_POSITIVES = 10, 1_500
_FEWEST_UNLABELED, _UNLABELED_PER_POSITIVE = 3_000, 4
_MOST_FINDINGS = 4
_SEARCH_FOLDS = 3
_MOST_FEATURES = 300  # that the small model learns from
_BOOSTING = BoostingSettings(rounds=30, rate=0.2, min_leaf=5, penalty=1.0)
_BIN_SHARES = np.array([0.005, 0.02, 0.08, 0.25, 0.5, 0.75, 0.92, 0.98, 0.995])  # fine in both tails
_DISCOUNT = 0.9  # on the gain, for a divisor and again for a category, so that the simpler of two equals wins
# In standard errors of the held-out loss. The more comparisons there are to choose from, the more it takes.
_CLEAR, _VERY_CLEAR = 2.0, 3.0


def find_peers(sample: Batch, seed: int) -> list[PeerComparison]:
    """The comparisons that help to tell class 1 from class 0. Most tables have none."""
    positives = np.flatnonzero(sample.labels == 1)[:_MOST_POSITIVES]
    wanted = max(_FEWEST_UNLABELED, _UNLABELED_PER_POSITIVE * len(positives))
    unlabeled = np.flatnonzero(sample.labels == 0)[:wanted]
    if min(len(positives), len(unlabeled)) < _FEWEST_POSITIVES:
        return []
    rows = np.concatenate([unlabeled, positives])  # a random draw of each class, as a sample is in the order of keys
    screen = Screen(sample, rows)
    with threadpool_limits(1, "blas"):  # the matrices are small, so more threads would mostly wait for each other
        shortlist = screen.shortlist()
    if not shortlist:
        return []
    candidates = _select(shortlist, screen, _HeldOutModel.fit(sample.take(rows), seed))
    return [
        PeerComparison.fit(candidate, sample) for candidate in _upright(candidates, sample.features.numbers[:, rows])
    ]


@dataclass(frozen=True)
class _HeldOutModel:
    """Small boosted trees, and each row's log-odds from those that left out its fold."""

    rows: Batch
    binned: Binned
    seed: int
    margins: np.ndarray

    @classmethod
    def fit(cls, rows: Batch, seed: int) -> Self:
        binned = Binning.fit(rows.features.numbers).apply(rows.features)
        training = TrainingSet(binned, rows.labels, Membership.of(rows.groups, 1.0))
        binned = narrowed(binned, telling_features(training, _MOST_FEATURES, seed))
        return cls(rows, binned, seed, _held_out_margins(rows, binned, seed))

    def with_features(self, numbers: np.ndarray) -> Self:
        binned = self.binned.with_numbers(Binning.fit(numbers).of_numbers(numbers))
        return replace(self, binned=binned, margins=_held_out_margins(self.rows, binned, self.seed))

    def missed(self, bins: np.ndarray) -> float:
        """The log-likelihood that is gained when each bin's share of positives takes the place of the expected one."""
        rows = np.bincount(bins)
        filled = rows > 0
        found = np.bincount(bins, self.rows.labels)[filled]
        expected = np.bincount(bins, expit(self.margins))[filled]
        others = rows[filled] - found
        return float(np.sum(xlogy(found, found / expected) + xlogy(others, others / (rows[filled] - expected))))

    def errors_better_than(self, other: Self) -> float:
        """By how many standard errors the held-out log loss is lower. The rows of one group count as one draw."""
        signs = 1 - 2 * self.rows.labels
        savings = np.logaddexp(0, signs * other.margins) - np.logaddexp(0, signs * self.margins)
        by_group = np.bincount(np.unique(self.rows.groups, return_inverse=True)[1], savings)
        return float(by_group.mean() * np.sqrt(len(by_group)) / (by_group.std() + 1e-12))


def _held_out_margins(rows: Batch, binned: Binned, seed: int) -> np.ndarray:
    own_fold = choice(rows.groups, _SEARCH_FOLDS, "peer search")
    margins = np.empty(len(rows))
    for fold in range(_SEARCH_FOLDS):
        held_out = own_fold == fold
        start, trees = _BOOSTING.trees(binned, rows.labels, np.flatnonzero(~held_out), stream("peers", seed, fold))
        forest = Forest.of(trees, np.ones(len(trees), np.uint32), binned.width, _BOOSTING)
        (grades,), (voters,) = forest.grades_by_run(binned, None, runs=1)
        margins[held_out] = (start + (grades - NEUTRAL * voters) * STEP)[held_out]
    return margins


def _select(shortlist: list[Candidate], screen: Screen, model: _HeldOutModel) -> list[Candidate]:
    """Forward selection. A ratio comes with its two columns in the same category, which say which of them is off."""
    kept: list[Candidate] = []
    by_chance = len(_BIN_SHARES) + 1 + np.log(screen.size)
    clearly = np.clip(np.sqrt(2 * np.log(screen.size)), _CLEAR, _VERY_CLEAR)

    def is_new(candidate: Candidate) -> bool:
        """A column is kept on one scale only, as both would have one name."""
        return candidate not in kept and candidate._replace(is_log=not candidate.is_log) not in kept

    def gain(candidate: Candidate) -> float:
        terms = (candidate.divisor is not None) + (candidate.category is not None)
        return model.missed(_quantile_bins(screen.distances(candidate))) * _DISCOUNT**terms

    def keep_if_better(candidate: Candidate, errors: float) -> bool:
        nonlocal model
        added = [each for each in _with_parts(candidate) if is_new(each)]
        richer = model.with_features(np.array([screen.distances(each) for each in added], float))
        if richer.errors_better_than(model) <= errors:
            return False
        model = richer
        kept.extend(added)
        return True

    for _ in range(_MOST_FINDINGS):
        best = max(filter(is_new, shortlist), key=gain, default=None)
        if best is None or gain(best) < by_chance or not keep_if_better(best, clearly):
            break
        elsewhere = [best._replace(category=category) for category in screen.categories]
        # A second set of peers helps a full forest more than the small model can see, so it need only do no harm.
        if second := max(filter(is_new, elsewhere), key=gain, default=None):
            keep_if_better(second, -_CLEAR)
    return kept


def _quantile_bins(values: np.ndarray) -> np.ndarray:
    """Each value's bin. The last is for those that are missing."""
    ordered = np.sort(values[~np.isnan(values)])
    edges = ordered[(_BIN_SHARES * len(ordered)).astype(np.intp)] if len(ordered) else ordered
    return np.searchsorted(np.append(edges, np.inf), values)


def _with_parts(candidate: Candidate) -> list[Candidate]:
    if candidate.divisor is None or candidate.category is None:
        return [candidate]
    return [candidate, candidate._replace(divisor=None), candidate._replace(number=candidate.divisor, divisor=None)]


def _upright(candidates: list[Candidate], numbers: np.ndarray) -> list[Candidate]:
    """Each ratio with its larger column on top, which mostly reads best: a price per item, not items per dollar."""

    def size(number: int) -> float:
        return np.nanmedian(np.abs(numbers[number]))

    return [
        candidate._replace(number=candidate.divisor, divisor=candidate.number)
        if candidate.divisor is not None and size(candidate.divisor) > size(candidate.number)
        else candidate
        for candidate in candidates
    ]
