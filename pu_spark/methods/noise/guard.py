"""Protects rare and hard classes, most of which a filter would otherwise flag even when they are clean."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import share_below
from pu_spark.methods.noise.votes import Votes

# A class is in doubt when it is both small and hard: its share of the table, and the share of its rows in
# which its label wins the vote, add up to less than this.
_LEAST_STANDING = 0.4
# Its size is taken beside the other classes' if the votes tell its rows from theirs, and agree with enough labels.
_LEAST_AGREEMENT = 0.35
_LEAST_AUC = 0.6
_ROWS_OF_A_CLASS = 20  # a label on fewer may be a slip of the pen
# A class in doubt is judged if the forest is right about it where it is surest, and its losing rows are like others.
_LEAST_PRECISION = 0.5
_MOST_SEPARATION = 0.58
_LARGE = 0.25  # half of an even share


@storable("guard")
class Guard:
    typical: np.ndarray  # each class's mean share of the vote among the rows that carry its label
    judged: np.ndarray  # for each class, whether its rows may be flagged at all
    exempt: Sequence[int] = ()  # classes whose rows may be flagged whenever their label loses

    @classmethod
    def fit(cls, votes: Votes, exempts_large_classes: bool = False) -> Self:
        labels = votes.batch.labels
        classes = votes.shares.shape[1]
        rows = np.maximum(np.bincount(labels, minlength=classes), 1)
        recall = np.bincount(labels, votes.margin <= 0, classes) / rows
        size = np.bincount(labels, votes.batch.weights, classes) / votes.batch.weights.sum()
        # Among ten classes, a tenth of the table is as much as a half is among two.
        relative_size = size * np.count_nonzero(rows >= _ROWS_OF_A_CLASS) / 2
        if size @ recall < _LEAST_AGREEMENT:
            relative_size = size
        judged = [
            recall[label] + size[label] >= _LEAST_STANDING
            or (recall[label] + relative_size[label] >= _LEAST_STANDING and _auc(votes, label) >= _LEAST_AUC)
            or _is_diluted(votes, label)
            for label in range(classes)
        ]
        exempt = np.flatnonzero(np.maximum(size, relative_size) >= _LARGE).tolist() if exempts_large_classes else []
        return cls(np.bincount(labels, votes.confidence, classes) / rows, np.array(judged), exempt)

    def allows(self, votes: Votes) -> np.ndarray:
        """Which rows may be flagged: their label lost, and another class got as many votes as its own rows do."""
        # A class that is in doubt gets next to no votes even from its own rows, so it must also beat the label.
        credible = self.judged | (votes.of_others > votes.confidence[:, None])
        convincing = (credible & (votes.of_others >= self.typical - 1e-12)).any(axis=1)
        convincing |= np.isin(votes.batch.labels, self.exempt)
        return self.judged[votes.batch.labels] & (votes.margin > 0) & convincing


def _auc(votes: Votes, label: int) -> float:
    own = votes.batch.labels == label
    return float(share_below(votes.shares[own, label], np.sort(votes.shares[~own, label])).mean())


def _is_diluted(votes: Votes, label: int) -> bool:
    """Whether a class that mostly loses the vote is a real one swamped by wrong labels, and not just hard to learn.

    Wrong labels fall at random, so the rows that carry them get no more votes for the class than other rows
    do. Hard rows of the class get somewhat more. And a real class has a core that the forest gets right.
    """
    own = votes.batch.labels == label
    share = votes.shares[:, label]
    weights = votes.batch.weights
    wins = votes.winner == label
    if (own & wins).sum() < 10 or not (~own & ~wins).any():
        return False
    precision = weights[own & wins].sum() / weights[wins].sum()
    separation = share_below(share[own & ~wins], np.sort(share[~own & ~wins])).mean()
    return bool(precision >= _LEAST_PRECISION and separation <= _MOST_SEPARATION)
