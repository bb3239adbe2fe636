"""Classifiers of different kinds that judge each row out of sample, and the two filters that ask them once."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.storable import storable
from pu_spark.learners.base import LearnerData, Preprocessor
from pu_spark.learners.by_fold import ByFold
from pu_spark.learners.naive_bayes import naive_bayes
from pu_spark.learners.neighbours import Neighbours
from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.model import Decision
from pu_spark.methods.noise.votes import Votes, natural_rates

COMMITTEE_ROWS = 10_000  # every row that 3-NN judges is compared with all of these


class Judge(Protocol):
    def predict(self, data: LearnerData) -> np.ndarray: ...


def committee_data(sample: Batch, rows: int = COMMITTEE_ROWS) -> LearnerData:
    """The sample thinned to at most about this many rows, in the table's own proportions."""
    kept = sample.thinned(natural_rates(sample, rows))
    return LearnerData(Preprocessor.fit(kept), kept)


def outvoted(judges: Sequence[Judge], data: LearnerData, needed: int, against: np.ndarray | None = None) -> np.ndarray:
    """Whether `needed` votes go against each label. A judge sees only undecided rows, so the slowest goes last."""
    against = np.zeros(len(data), int) if against is None else against.astype(int)
    for asked, judge in enumerate(judges):
        undecided = (against < needed) & (against + len(judges) - asked >= needed)
        against[undecided] += judge.predict(data.take(undecided)) != data.batch.labels[undecided]
    return against >= needed


@storable("committee")
class Committee:
    preprocessor: Preprocessor
    judges: list[Judge]  # beside the forest
    needed: int

    def flags(self, votes: Votes) -> np.ndarray:
        return outvoted(self.judges, LearnerData(self.preprocessor, votes.batch), self.needed, votes.margin > 0)


class MVF(NoiseFilter):
    """Majority vote filter: flags a row that two of 3-NN, naive Bayes and the forest get wrong."""

    name: ClassVar[str] = "mvf"
    needed: ClassVar[int] = 2

    def decide(self, source: Source, votes: Votes) -> Decision:
        data = committee_data(votes.batch)
        bayes = ByFold.fit(naive_bayes, data, len(source.classes), source.seed)
        return Committee(data.preprocessor, [bayes, Neighbours.of(data)], self.needed)


class CVF(MVF):
    """Consensus vote filter: flags a row that 3-NN, naive Bayes and the forest all get wrong."""

    name: ClassVar[str] = "cvf"
    needed: ClassVar[int] = 3
