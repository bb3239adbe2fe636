"""PU bagging in two stages.

The first stage is a screen: each row is scored by the bags that left out its fold alone, and at least nine rows in ten
stop there. The others, the finalists, get every bag's vote. Where a second round of bags was fitted on hard
negatives, and earned a say, it votes on them too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.storable import storable
from pu_spark.estimates.mixing import best_shares, log_odds
from pu_spark.estimates.ranking import HeldOut, rows_a_group
from pu_spark.estimates.thresholds import score_cut
from pu_spark.methods.pu.base import Ranking
from pu_spark.methods.pu.hard_negatives import Draw
from pu_spark.methods.pu.kinds import TREES
from pu_spark.methods.pu.members import Members
from pu_spark.methods.pu.out_of_bag import OutOfBagMean

Round = OutOfBagMean[Members]

_LARGE_TABLE = 4  # unlabeled rows for each one in the sample
# The screen aims to pass this share of the positives, with between these shares of U.
_SCREEN_RECALL, _FINALISTS = 0.98, (0.02, 0.1)
_TREES_NEEDED_IN_SCREEN = 0.25  # single trees cost most to score, so they screen only with a larger share than this
_USUAL_SHARES = np.array([0.2, 0.8])  # of the first round and the second, where the positives are too few to choose


@storable("second_round")
class SecondRound:
    bags: Round
    draw: Draw
    hard_negatives: int
    share: float  # of a finalist's log-odds

    def margins(self, first_scores: np.ndarray, own_scores: np.ndarray) -> np.ndarray:
        """Each round's log-odds, as [round, row]. Its own are corrected for how its rows were drawn."""
        return np.array([log_odds(first_scores), log_odds(own_scores) + np.log(self.draw.chances(first_scores))])

    def blend(self, first_scores: np.ndarray, own_scores: np.ndarray) -> np.ndarray:
        of_first, own = self.margins(first_scores, own_scores)
        return expit((1 - self.share) * of_first + self.share * own)


@storable("two_stages")
class TwoStages:
    first: Round
    screen_kinds: list[str]  # of the first round's members
    cut: float  # a row whose screen score is at most this keeps it; every finalist scores higher
    second: SecondRound | None

    def rank(self, batch: Batch) -> Ranking:
        score, votes = self.first.members.only(self.screen_kinds).held_out(batch)
        held_out = score.copy()
        finalists = np.flatnonzero(score > self.cut)
        if len(finalists):
            final = self._rank_finalists(batch.take(finalists))
            score[finalists] = self.cut + (1 - self.cut) * final.score
            held_out[finalists] = self.cut + (1 - self.cut) * final.held_out
            votes[finalists] = final.votes
        return Ranking(score, votes, held_out)

    def _rank_finalists(self, batch: Batch) -> Ranking:
        first = self.first.rank(batch)
        if self.second is None:
            return first
        second = self.second.bags.rank(batch)
        score = self.second.blend(first.score, second.score)
        held_out = self.second.blend(first.held_out, second.held_out)
        return Ranking(score, first.votes + second.votes, held_out)

    def metrics(self) -> list[Metric]:
        metrics = [*self.first.metrics(), Metric("stages", 2)]
        if self.second is not None:
            metrics.append(Metric("hard_negatives", self.second.hard_negatives))
            metrics.append(Metric("second_round_share", self.second.share))
        return metrics


def is_large(sample: Batch) -> bool:
    """Whether the table is so much larger than its sample that a screen saves much time."""
    return bool(sample.weights[sample.labels == 0].mean() >= _LARGE_TABLE)


def in_stages(source: Source, sample: Batch, first: Round, learn: Callable[[Batch], Round]) -> TwoStages | Round:
    """The first round behind its screen, or as it is if stages gain nothing. `learn` fits a round to some rows."""
    shares = first.members.shares
    screen_kinds = [kind for kind in shares if kind != TREES or shares[kind] > _TREES_NEEDED_IN_SCREEN]
    screen = first.members.only(screen_kinds)
    screened = screen.held_out(sample)[0]
    draw = Draw.planned(sample, screened)
    second = _second_round(sample, draw.rows(source, screen), draw, first, learn) if draw else None
    if second is None and not is_large(sample):
        return first
    needed = HeldOut.of(screened, sample).share_for_recall(_SCREEN_RECALL)
    return TwoStages(first, screen_kinds, score_cut(screened[sample.labels == 0], np.clip(needed, *_FINALISTS)), second)


def _second_round(
    sample: Batch, hard: Batch, draw: Draw, first: Round, learn: Callable[[Batch], Round]
) -> SecondRound | None:
    """None if both rounds' held-out scores show that it adds nothing."""
    rows = sample.take(sample.labels == 1).joined(hard)
    second = SecondRound(learn(rows), draw, len(hard), share=0.0)
    margins = second.margins(first.members.held_out(rows)[0], second.bags.members.held_out(rows)[0])
    is_known = rows.labels == 1
    weights = rows.weights / rows.weights[is_known].mean() / rows_a_group(rows.groups[is_known])
    _, share = best_shares(lambda shares: shares @ margins, _USUAL_SHARES, rows.labels, weights)
    return replace(second, share=float(share)) if share else None
