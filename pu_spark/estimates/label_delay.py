"""Estimates how long cases take to be confirmed, from how known positives thin out among the newest rows."""

from itertools import product

import numpy as np
from scipy.special import softmax, xlogy

_BINS = 120
_YOUNG_SHARES = (0.001, 0.7)  # of the rows: the fewest and the most that can be waiting for their labels
_EARLY_RATES = (0.002, 0.03, 0.1)  # of confirmed cases before the rise, as a share of the final rate
_RISE_STARTS = (0.0, 0.25, 0.5, 0.75, 1.0)  # as a share of the delay; 1 is a single step
_LEAST_EVIDENCE = 6.0  # a log-likelihood ratio against a level rate
_LEAST_EVIDENCE_OF_BURSTS = 2.0  # the same, where a burst of cases counts as one
_PERIODS = 60  # of equally many rows, in which bursts are looked for


def estimate_label_delay(ages: np.ndarray, is_known: np.ndarray, weights: np.ndarray) -> float:
    """The age from which a row's label has most likely arrived, or 0 if the newest rows have their share of them.

    The rate of known positives is taken to be near zero for the newest rows, to rise in a straight line, and then to
    stay level. The estimate is the end of the rise, averaged over such curves by their likelihood, and beforehand
    each doubling of the delay is as likely as the next. `weights` say how many rows each sampled row stands for.
    """
    order = np.argsort(ages, kind="stable")
    ages, is_known, weights = ages[order], is_known[order], weights[order]
    if not is_known.any():
        return 0.0
    shares = np.cumsum(weights) / weights.sum()
    wanted = np.union1d(np.geomspace(*_YOUNG_SHARES, _BINS), np.linspace(*_YOUNG_SHARES, _BINS))
    starts = np.union1d(ages[np.searchsorted(shares, wanted)], [ages[0], ages[is_known][0]])
    starts = starts[starts <= ages[np.searchsorted(shares, _YOUNG_SHARES[1])]]
    bins = np.searchsorted(starts, ages, "right") - 1
    rows = np.bincount(bins, weights)
    known = np.bincount(bins, is_known)
    middles = np.bincount(bins, weights * ages) / rows

    delays, evidence = [], []
    level = _log_likelihood(known, rows)
    for first_mature, rise_start, early_rate in product(range(1, len(starts)), _RISE_STARTS, _EARLY_RATES):
        if _falls_off(known, rows, first_mature):
            delay = starts[first_mature]
            risen = np.interp(middles[:first_mature], [rise_start * delay, delay], [early_rate, 1])
            expected = np.append(risen * rows[:first_mature], rows[first_mature:])
            delays.append(delay)
            evidence.append(_log_likelihood(known, expected) - level)
    dispersion = _dispersion(shares, is_known)
    if max(evidence, default=0) < max(_LEAST_EVIDENCE, _LEAST_EVIDENCE_OF_BURSTS * dispersion):
        return 0.0
    return float(softmax(np.divide(evidence, dispersion) - np.log(delays)) @ delays)


def _dispersion(shares: np.ndarray, is_known: np.ndarray) -> float:
    """How many times more the count of cases varies from one period to the next than that of independent cases would.

    Frauds come in bursts, so that a few quiet weeks are far weaker evidence of a delay than their counts suggest.
    `shares` is the share of the rows up to each, in order of age.
    """
    periods = np.minimum(shares * _PERIODS, _PERIODS - 1).astype(np.intp)
    known = np.bincount(periods, is_known)[np.unique(periods)]
    return max(1.0, np.square(np.diff(known)).sum() / max((known[1:] + known[:-1]).sum(), 1))


def _log_likelihood(known: np.ndarray, expected: np.ndarray) -> float:
    """Of these counts, were they in proportion to `expected`."""
    return float(xlogy(known, expected / expected.sum()).sum())


def _falls_off(known: np.ndarray, rows: np.ndarray, first_mature: int) -> bool:
    """Whether the newest third of the young rows has under half the rate of the rows just before the young ones.

    A true rate that sinks slowly over the years does not pass.
    """
    rows_so_far = np.append(0, np.cumsum(rows))
    known_so_far = np.append(0, np.cumsum(known))
    young = rows_so_far[first_mature]
    reach = min(2 * young, rows_so_far[-1])
    in_newest, in_young, in_reach = np.interp([young / 3, young, reach], rows_so_far, known_so_far)
    return bool(in_newest / (young / 3) < 0.5 * (in_reach - in_young) / (reach - young))
