"""Cleared rows as examples of a false alarm: joining them to the sample, and checking that they do no harm.

Beside the positives that the same checks found, cleared rows show what a suspicious negative looks like. Where those
positives are missing, they only teach that suspicious rows are fine, and the ranking gets much worse.
"""

from dataclasses import replace

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.estimates.ranking import rows_a_group, share_below
from pu_spark.methods.pu.base import Ranker, rank_sample

_MOST_ROWS = np.array([50_000, 5_000])  # of U and of P, to judge by
_ROWS_AT_THE_TOP = 20  # sampled. Places among fewer rows than this are mostly chance
_TOLERATED_FALL = 0.03  # in the mean log of a positive's place: about 3% more rows to review before it is reached


def teaching(sample: Batch, cleared: Batch) -> Batch:
    """The sample with all of these cleared rows, in the order of keys. No other row is marked as cleared."""
    others = sample.take(~np.isin(sample.keys, cleared.keys))
    is_unlabeled = others.labels == 0
    rows_left = max(sample.weights[sample.labels == 0].sum() - cleared.weights.sum(), is_unlabeled.sum())
    weights = np.where(is_unlabeled, rows_left / max(is_unlabeled.sum(), 1), others.weights)
    return replace(others, weights=weights, is_cleared=np.zeros(len(others), bool)).joined(cleared)


def do_no_harm(fair: Batch, without: Ranker, taught: Ranker) -> bool:
    """Whether held-out positives surely rank no lower, among the rows that are not cleared, for the taught ranker."""
    rows = fair.at_most(_MOST_ROWS)
    rows = rows.take(~rows.is_cleared)
    if rows.labels.all():
        return False
    falls = _log_places(taught, rows) - _log_places(without, rows)
    trials = len(falls) / rows_a_group(rows.groups[rows.labels == 1])
    return bool(falls.mean() + falls.std() / np.sqrt(trials) < _TOLERATED_FALL)


def _log_places(ranker: Ranker, rows: Batch) -> np.ndarray:
    """For each known positive, the log of the share of the other rows that score higher. The log stresses the top."""
    scores = np.round(rank_sample(ranker, rows).held_out, 11)
    others = np.sort(scores[rows.labels == 0])
    return np.log(1 - share_below(scores[rows.labels == 1], others) + _ROWS_AT_THE_TOP / len(others))
