"""Gives each kind of member the share of the mean that it has earned on held-out rows."""

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.estimates.mixing import best_shares, log_odds
from pu_spark.estimates.ranking import rows_a_group
from pu_spark.methods.pu.kinds import TREES, USUAL_SHARES
from pu_spark.methods.pu.members import Members

_MOST_ROWS = np.array([20_000, 5_000])  # of U and of P, to judge by
_LEAST_FOR_TREES = 0.02
_LEAST_WORTH_ITS_TIME = 0.075


def mixed_by_evidence(members: Members, sample: Batch, saves_time: bool) -> Members:
    """The members with their shares, less the kinds that earn none. `saves_time` also drops those that earn little."""
    names = [kind.name for kind in members.kinds]
    usual = np.array([USUAL_SHARES[name] for name in names])
    shares = usual / usual.sum() if usual.any() else np.full(len(names), 1 / len(names))
    if len(names) > 1:
        rows = sample.at_most(_MOST_ROWS)
        means = members.held_out_by_kind(rows)[0]
        is_judged = ~np.isnan(means).any(axis=0)
        means, labels = means[:, is_judged], rows.labels[is_judged]
        least = np.where(np.array(names) == TREES, _LEAST_FOR_TREES, 0)
        if 0 < labels.sum() < len(labels):
            weights = np.full(len(labels), 1 / rows_a_group(rows.groups[rows.labels == 1]))  # a group is one witness
            shares = best_shares(lambda tried: log_odds(tried @ means), shares, labels, weights, least)
    if saves_time:
        shares = shares * (shares > _LEAST_WORTH_ITS_TIME)
    return members.with_shares(dict(zip(names, shares.tolist(), strict=True)))
