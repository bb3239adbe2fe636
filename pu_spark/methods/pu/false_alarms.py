"""Cleared rows as examples of a false alarm: joining them to the sample, and checking that they do no harm.

Beside the positives that the same checks found, cleared rows show what a suspicious negative looks like. Where those
positives are missing, they only teach that suspicious rows are fine, and the ranking gets much worse.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import vstack

from pu_spark.core.batch import Batch
from pu_spark.estimates.open_rows import is_cleared
from pu_spark.estimates.ranking import HeldOut, rows_a_group, share_below
from pu_spark.methods.pu.base import Ranker, rank_sample

_MOST_ROWS = np.array([50_000, 5_000])  # of U and of P, to judge by
_ROWS_AT_THE_TOP = 20  # sampled. Places among fewer rows than this are mostly chance
_TOLERATED_FALL = 0.03  # in the mean log of a positive's place: about 3% more rows to review before it is reached
_LEAST_AUC = 0.53  # of known positives against listed rows, at the low end of its interval


def teaching(sample: Batch, cleared: Batch) -> Batch:
    """The sample with all of these cleared rows, in the order of keys. No other row is marked as cleared."""
    others = sample.take(~np.isin(sample.keys, cleared.keys))
    is_unlabeled = others.labels == 0
    rows_left = max(sample.weights[sample.labels == 0].sum() - cleared.weights.sum(), is_unlabeled.sum())
    weights = np.where(is_unlabeled, rows_left / max(is_unlabeled.sum(), 1), others.weights)
    joined = _joined(replace(others, weights=weights, is_cleared=np.zeros(len(others), bool)), cleared)
    return joined.take(np.argsort(joined.keys, kind="stable"))


def _joined(first: Batch, second: Batch) -> Batch:
    one, other = first.features, second.features
    features = replace(
        one,
        numbers=np.hstack([one.numbers, other.numbers]),
        categories=np.hstack([one.categories, other.categories]),
        words=tuple(vstack(pair, "csr") for pair in zip(one.words, other.words, strict=True)),
    )
    names = [name for name, each in vars(first).items() if isinstance(each, np.ndarray)]
    arrays = {name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names}
    return replace(first, features=features, **arrays)


def share_of_bags(fair: Batch, listed: Batch, without: Ranker, taught: Ranker) -> float:
    """The share of the bags that should learn the `listed` cleared rows, judged by a ranker without and one with them.

    All, if held-out positives rank no lower for it. They may rank lower just because they are biased as the checks
    were, so half of the bags still learn the list if it looks as if it came from the checks that found them.
    """
    rows = fair.thinned(_MOST_ROWS / np.bincount(fair.labels))
    rows = rows.take(~is_cleared(rows))
    is_known = rows.labels == 1
    if is_known.all():
        return 0
    before, after = (_held_out(ranker, rows) for ranker in (without, taught))
    falls = _log_places(after, is_known) - _log_places(before, is_known)
    trials = len(falls) / rows_a_group(rows.groups[is_known])
    if falls.mean() + falls.std() / np.sqrt(trials) < _TOLERATED_FALL:
        return 1
    # Of the rows that one process checks, the positives look the more suspicious.
    listed = listed.thinned(_MOST_ROWS[1:] / len(listed))
    both = _joined(rows.take(is_known), listed)
    auc = HeldOut.of(np.append(before[is_known], _held_out(without, listed)), both).auc()
    return 0.5 if (auc.lower or 0) > _LEAST_AUC else 0


def _held_out(ranker: Ranker, rows: Batch) -> np.ndarray:
    return np.round(rank_sample(ranker, rows).held_out, 11)


def _log_places(scores: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """For each known positive, the log of the share of the other rows that score higher. The log stresses the top."""
    others = np.sort(scores[~is_known])
    return np.log(1 - share_below(scores[is_known], others) + _ROWS_AT_THE_TOP / len(others))
