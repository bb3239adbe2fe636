"""One round of bags as a ranker: a row's score is the weighted mean of the members that did not learn from it."""

from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric
from pu_spark.core.draws import folds
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership
from pu_spark.methods.pu.base import Ranking
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.members import FoldVotes, Members


class Voting(Protocol):
    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[FoldVotes]: ...


AnyMembers = TypeVar("AnyMembers", bound=Voting, covariant=True)


@storable("out_of_bag_mean")
class OutOfBagMean(Generic[AnyMembers]):
    bags: FoldBags
    members: AnyMembers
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
        shares = self.members.shares if isinstance(self.members, Members) else {}
        metrics = [Metric(f"member_share:{kind}", share) for kind, share in shares.items()]
        return metrics if self.cleared_rows is None else [*metrics, Metric("cleared_rows_learned", self.cleared_rows)]
