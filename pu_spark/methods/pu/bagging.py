"""PU bagging, after Mordelet and Vert (2014)."""

import math
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.learners.scikit import ScikitClassifier
from pu_spark.methods.pu import false_alarms, kinds
from pu_spark.methods.pu.base import PUMethod, Ranker
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.fold_bins import FoldBins
from pu_spark.methods.pu.member_mix import mixed_by_evidence
from pu_spark.methods.pu.members import Members
from pu_spark.methods.pu.out_of_bag import OutOfBagMean
from pu_spark.methods.pu.scikit_members import ScikitMembers
from pu_spark.methods.pu.stages import Round, in_stages, is_large

_TRIAL_TREES = 50  # in each of the two small ensembles that try the cleared rows out
_FEWEST_TREES_FOR_STAGES = 100  # a fifth of them must make a fair screen


class PUBagging(PUMethod):
    """Many learners, each on P against a random draw from U; a row's score is its out-of-bag mean."""

    name: ClassVar[str] = "pu_bagging"

    trees: int = Field(300, ge=1, le=10_000)
    """Number of bags."""
    unlabeled_per_positive: float = Field(5, ge=0.1)
    """Unlabeled rows drawn for each positive in a bag."""
    min_leaf: int = Field(5, ge=1)
    """Fewest rows in a tree's leaf."""
    extra_trees: float = Field(0.8, ge=0, le=1)
    """Share of the single trees that are extra trees; the others are random trees."""
    boosted: float = Field(0.1, ge=0, le=1)
    """Share of the bags that fit boosted trees in place of a single tree."""
    networks: float = Field(0.07, ge=0, le=1)
    """Share of the bags that fit a small neural network in place of a single tree."""
    stages: int = Field(2, ge=1, le=2)
    """2 screens a large table and learns from hard negatives, where that pays. 1 lets every bag vote on every row."""
    learner: ScikitClassifier | None = None
    """A scikit-learn classifier to fit on each bag, in place of a tree."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        cleared = self._cleared_to_learn(source, sample)
        can_be_staged = self.stages > 1 and self.learner is None and self.trees >= _FEWEST_TREES_FOR_STAGES
        first = self._first_round(source, sample, cleared, saves_time=can_be_staged and is_large(sample))
        if cleared is not None:
            first = replace(first, cleared_rows=round(cleared.weights.sum()))
        if not can_be_staged:
            return first
        return in_stages(source, sample, first, lambda rows: self._second_round(source, rows, cleared, first))

    def learn_plain(self, source: Source, sample: Batch) -> OutOfBagMean:
        """One round of P against U, where a cleared row is like any other unlabeled row."""
        return self._first_round(source, sample, None)

    def _cleared_to_learn(self, source: Source, sample: Batch) -> Batch | None:
        """A verdict comes with its review's positives. A list of cleared cases may not, so it is tried out."""
        cleared = source.cleared()
        if cleared is None or cleared.has_verdict.all():
            return cleared
        reviewed = cleared.take(cleared.has_verdict)
        trial = PUBagging(trees=_TRIAL_TREES)
        without, taught = (trial._first_round(source, sample, rows) for rows in (reviewed, cleared))
        return cleared if false_alarms.do_no_harm(source.fair_sample(), without, taught) else reviewed

    def _first_round(
        self, source: Source, sample: Batch, cleared: Batch | None, saves_time: bool = False
    ) -> OutOfBagMean:
        rows, bags = _bags(sample, cleared, self.unlabeled_per_positive)
        if self.learner is not None:
            return OutOfBagMean(bags, ScikitMembers.fit(source, rows, bags, self.learner, self.trees))
        members = Members.fit(source, rows, bags, FoldBins.fit(rows, bags.learn_cleared), self._plan())
        return OutOfBagMean(bags, mixed_by_evidence(members, source.fair_sample(), saves_time))

    def _second_round(self, source: Source, hard: Batch, cleared: Batch | None, first: Round) -> Round:
        """Bags of P against the hard negatives, of the kinds that earned a share and the sharp boosted trees.

        It reads the first round's bins. Rates counted afresh would tell the sampled positives from unsampled rows.
        """
        rows, bags = _bags(hard, cleared, unlabeled_per_positive=math.inf)  # as many as a bag may hold
        wanted = {*first.members.shares, kinds.SHARP_BOOSTED}
        plan = [each for each in self._plan() if each.kind in wanted]
        members = Members.fit(source, rows, bags, first.members.bins, plan)
        return OutOfBagMean(bags, mixed_by_evidence(members, hard, saves_time=True))

    def _plan(self) -> list[kinds.Planned]:
        return kinds.plan(self.trees, self.boosted, self.networks, self.extra_trees, self.min_leaf)


def _bags(rows: Batch, cleared: Batch | None, unlabeled_per_positive: float) -> tuple[Batch, FoldBags]:
    """The rows to learn from, and their bags."""
    if not cleared:
        return rows, FoldBags.of(rows, unlabeled_per_positive)
    rows = false_alarms.teaching(rows, cleared)
    return rows, FoldBags.with_cleared(rows, unlabeled_per_positive)
