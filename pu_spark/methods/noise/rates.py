"""Estimates how many labels are wrong, from the rows that the voter is surest of."""

from collections.abc import Sequence

import numpy as np

from pu_spark.methods.noise.votes import Votes

SUREST = 0.25


def noise_rates(votes: Votes, trusted: Sequence[int], surest: float = SUREST) -> np.ndarray:
    """For each class that wins the vote, the share of its surest rows that carry another, untrusted label."""
    disagrees = (votes.margin > 0) & ~np.isin(votes.batch.labels, trusted)
    rates = np.zeros(votes.shares.shape[1])
    for label in np.unique(votes.winner):
        rows = np.flatnonzero(votes.winner == label)
        share = votes.shares[rows, label]
        sure_rows = rows[share >= lowest_of_top(share, votes.batch.weights[rows], surest)]
        rates[label] = np.average(disagrees[sure_rows], weights=votes.batch.weights[sure_rows])
    return rates


def overall_rate(votes: Votes, rates: np.ndarray) -> float:
    return float(np.average(rates[votes.winner], weights=votes.batch.weights))


def lowest_of_top(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The lowest of the values that make up this top share."""
    return -np.quantile(-values, share, weights=weights, method="inverted_cdf")
