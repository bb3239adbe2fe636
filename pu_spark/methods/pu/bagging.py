"""PU bagging, after Mordelet and Vert (2014)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.storable import storable
from pu_spark.forest.trees import BagSettings, BoostingSettings, TreeSettings
from pu_spark.learners.scikit import ScikitClassifier
from pu_spark.methods.pu import false_alarms
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.members import Members, ScikitMembers, TreeMembers

_TRIAL_TREES = 50  # in each of the two small ensembles that try the cleared rows out


@storable("out_of_bag_mean")
class OutOfBagMean:
    bags: FoldBags
    members: Members
    cleared_rows: int | None = None  # how many of the table's were learned; None where it had none

    def rank(self, batch: Batch) -> Ranking:
        sums, weights = np.zeros((2, self.bags.fold_count, len(batch)))
        voters = np.zeros(len(batch), np.int32)
        for votes in self.members.votes(batch, self.bags.scoring(batch.groups)):
            sums[votes.fold] += votes.weight * votes.scores
            weights[votes.fold] += votes.weight * votes.voters
            voters += votes.voters
        own = folds(batch.groups, self.bags.fold_count), np.arange(len(batch))
        with np.errstate(invalid="ignore"):
            return Ranking(sums.sum(axis=0) / weights.sum(axis=0), voters, sums[own] / weights[own])

    def metrics(self) -> list[Metric]:
        return [] if self.cleared_rows is None else [Metric("cleared_rows_learned", self.cleared_rows)]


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
    """Share of the bags that fit small boosted trees in place of a single tree."""
    learner: ScikitClassifier | None = None
    """A scikit-learn classifier to fit on each bag, in place of a tree."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        cleared = source.cleared()
        if cleared is None:
            return self.learn_plain(source, sample)
        # A verdict comes with the positives of the same review. A list of cleared cases may not, so it is tried out.
        reviewed = cleared.take(cleared.has_verdict)
        if len(reviewed) < len(cleared):
            trial = PUBagging(trees=_TRIAL_TREES)
            without, taught = (trial._learn_with(source, sample, rows) for rows in (reviewed, cleared))
            if not false_alarms.do_no_harm(source.fair_sample(), without, taught):
                cleared = reviewed
        return replace(self._learn_with(source, sample, cleared), cleared_rows=round(cleared.weights.sum()))

    def learn_plain(self, source: Source, sample: Batch) -> OutOfBagMean:
        """P against U, where a cleared row is like any other unlabeled row."""
        return self._fit_bags(source, sample, FoldBags.of(sample, self.unlabeled_per_positive))

    def _learn_with(self, source: Source, sample: Batch, cleared: Batch) -> OutOfBagMean:
        if not len(cleared):
            return self.learn_plain(source, sample)
        sample = false_alarms.teaching(sample, cleared)
        return self._fit_bags(source, sample, FoldBags.with_cleared(sample, self.unlabeled_per_positive))

    def _fit_bags(self, source: Source, sample: Batch, bags: FoldBags) -> OutOfBagMean:
        if self.learner is not None:
            return OutOfBagMean(bags, ScikitMembers.fit(source, sample, bags, self.learner, self.trees))
        return OutOfBagMean(bags, TreeMembers.fit(source, sample, bags, self._bag_settings()))

    def _bag_settings(self) -> list[BagSettings]:
        """What to grow on each bag. Bags are dealt to the folds in rounds, so that every fold gets the same mix."""
        rounds = -(-self.trees // FOLDS)
        boosted = int(rounds * self.boosted + 1e-9)
        extra = round((rounds - boosted) * self.extra_trees)
        kinds: list[BagSettings] = [BoostingSettings()] * boosted
        kinds += [TreeSettings(graded=True, min_leaf=self.min_leaf, extra=True, feature_share=0.75)] * extra
        kinds += [TreeSettings(graded=True, min_leaf=self.min_leaf)] * (rounds - boosted - extra)
        return [kinds[bag // FOLDS] for bag in range(self.trees)]
