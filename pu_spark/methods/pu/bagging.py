"""PU bagging, after Mordelet and Vert (2014)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.storable import storable
from pu_spark.forest.trees import Growth
from pu_spark.learners.scikit import Classifier
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.members import ClassifierMembers, Members, TreeMembers


@storable
class OutOfBagMean:
    bags: FoldBags
    members: Members

    def rank(self, batch: Batch) -> Ranking:
        sums, votes = np.zeros((2, FOLDS, len(batch)))
        for fold, scores, voters in self.members.votes(batch, self.bags.scoring(batch.groups)):
            sums[fold] += scores
            votes[fold] += voters
        own = folds(batch.groups), np.arange(len(batch))
        with np.errstate(invalid="ignore"):
            return Ranking(sums.sum(axis=0) / votes.sum(axis=0), votes.sum(axis=0), sums[own] / votes[own])


class PUBagging(PUMethod):
    """Many learners, each on P against a random draw from U; a row's score is its out-of-bag mean."""

    name: ClassVar[str] = "pu_bagging"

    trees: int = Field(500, ge=1, le=10_000)
    """Number of bags."""
    unlabeled_per_positive: float = Field(10, ge=0.1)
    """Unlabeled rows drawn for each positive in a bag."""
    min_leaf: int = Field(5, ge=1)
    """Fewest rows in a tree's leaf."""
    extra_trees: float = Field(0.5, ge=0, le=1)
    """Share of the trees that are extra trees; the others are random trees."""
    learner: Classifier | None = None
    """A scikit-learn classifier to fit on each bag, in place of a tree."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        bags = FoldBags.of(sample, self.unlabeled_per_positive)
        if self.learner is not None:
            return OutOfBagMean(bags, ClassifierMembers.fit(source, sample, bags, self.learner, self.trees))
        return OutOfBagMean(bags, TreeMembers.fit(source, sample, bags, self._growths()))

    def _growths(self) -> list[Growth]:
        """Every fold gets the same mix of the two kinds."""
        random = Growth(graded=True, min_leaf=self.min_leaf)
        extra = Growth(graded=True, min_leaf=self.min_leaf, extra=True, feature_share=0.5)
        extras_so_far = np.floor(np.arange(self.trees + 1) * self.extra_trees + 0.5)
        return [
            extra if extras_so_far[tree // FOLDS + 1] > extras_so_far[tree // FOLDS] else random
            for tree in range(self.trees)
        ]
