"""A stratified random draw of the unlabeled rows, and the count of hidden positives that its verdicts give.

Rows fall into bands by percentile, and neighbouring bands are merged into strata. Whatever the model gets
wrong costs precision and never causes bias, because every row has a known chance of being drawn.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pu_spark.estimates.calibration import likelihood_ratios
from pu_spark.estimates.ranking import HeldOut

# Band b holds the percentiles below the first b of these. A row with no score is in the last band.
BAND_FLOORS = (99.99, 99.97, 99.9, 99.7, 99.4, 99.0, 98.5, 98.0, 97.0, 95.0, 92.0, 88.0, 80.0, 70.0, 55.0, 35.0)
BANDS = len(BAND_FLOORS) + 1
_EVEN_SHARE = 0.25  # of the draws ignore the score, as hidden positives may be unlike the known ones
_FEWEST_DRAWS = 10  # in a stratum


def bands_of(percentiles: np.ndarray) -> np.ndarray:
    return len(BAND_FLOORS) - np.searchsorted(BAND_FLOORS[::-1], np.nan_to_num(percentiles), "right")


@dataclass(frozen=True)
class AuditPlan:
    """How many rows to draw from each stratum."""

    strata: np.ndarray  # for each band
    rows: np.ndarray  # for each stratum
    draws: np.ndarray

    @classmethod
    def of(cls, held_out: HeldOut | None, band_rows: np.ndarray, draws: int) -> Self:
        """Draws go by the square root of a band's odds, which gives a count its smallest variance."""
        draws = min(draws, int(band_rows.sum()))
        edges, ratios = likelihood_ratios(held_out) if held_out else (np.array([0.0, 1.0]), np.ones(1))
        shares = 1 - np.array([100, *BAND_FLOORS, 0]) / 100
        recall = np.interp(shares, edges, np.cumsum([0, *ratios * np.diff(edges)]))
        by_odds = band_rows * (np.sqrt(np.diff(recall) / np.diff(shares)) + 1e-9)
        wanted = draws * ((1 - _EVEN_SHARE) * _shares(by_odds) + _EVEN_SHARE * _shares(band_rows))
        strata = _merged(wanted)
        rows = np.bincount(strata, band_rows).astype(np.int64)
        return cls(strata, rows, _apportioned(np.bincount(strata, wanted), rows, draws))


def _shares(values: np.ndarray) -> np.ndarray:
    return values / max(values.sum(), 1e-300)


def _merged(wanted: np.ndarray) -> np.ndarray:
    strata, so_far = np.zeros(len(wanted), np.intp), 0.0
    for band in range(1, len(wanted)):
        so_far += wanted[band - 1]
        if min(so_far, wanted[band:].sum()) >= _FEWEST_DRAWS:
            strata[band:] += 1
            so_far = 0.0
    return strata


def _apportioned(wanted: np.ndarray, rows: np.ndarray, total: int) -> np.ndarray:
    """Whole draws by Webster's method, never more than a stratum's rows."""
    draws = np.minimum(wanted.astype(np.int64), rows)
    while draws.sum() < total:
        draws[np.argmax(np.where(draws < rows, wanted / (draws + 0.5), -1))] += 1
    return draws


class Count(NamedTuple):
    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Tally:
    """For each stratum from the top: its rows, how many were drawn, answered, and found positive."""

    rows: np.ndarray
    drawn: np.ndarray
    answered: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, strata: np.ndarray, probabilities: np.ndarray, verdicts: np.ndarray) -> Self:
        """One entry for each row of a queue. A verdict is 1, 0, or NaN where there is none."""
        numbers = np.unique(strata, return_inverse=True)[1]
        counted = (1 / probabilities, np.ones(len(numbers)), ~np.isnan(verdicts), verdicts == 1)
        return cls(*(np.round(np.bincount(numbers, weights)) for weights in counted))

    def count(self) -> Count:
        """Each stratum's rows times its hit rate, with the mid-p gamma interval of Fay and Kim.

        That interval stays valid with few hits or none. A stratum with no answer takes the hit rate of the
        nearest that has one, and may hold anything from no positives to all.
        """
        from scipy.optimize import brentq
        from scipy.special import gammainc

        seen = self.answered > 0
        rows, answered, hits = self.rows[seen], self.answered[seen], self.hits[seen]
        weights, unseen = rows / answered, self.rows[~seen]
        value = float(weights @ hits)
        variance = float((weights * (weights - 1) * hits * (answered - hits + 1) / answered).sum())
        heaviest = float(weights.max()) - 1

        def below(count: float, mean: float, variance: float) -> float:
            return gammainc(mean**2 / variance, count * mean / variance) if variance else float(count >= mean)

        def quantile(share: float) -> float:
            """Of an even mix of the count as it is, and as it would be with one more hit of the most weight."""

            def excess(count: float) -> float:
                with_another = below(count, value + heaviest, variance + heaviest**2)
                return (below(count, value, variance) + with_another) / 2 - share

            fewest, most = float(hits.sum()), float((rows - answered + hits).sum())
            return fewest if excess(fewest) >= 0 else most if excess(most) <= 0 else brentq(excess, fewest, most)

        nearest = np.abs(np.flatnonzero(~seen)[:, None] - np.flatnonzero(seen)).argmin(axis=1)
        guess = float(unseen @ (hits / answered)[nearest])
        return Count(value + guess, min(quantile(0.025), value), max(quantile(0.975), value) + float(unseen.sum()))

    def verdicts_to_halve(self) -> int:
        """How many more verdicts, drawn in the same way and hitting as often, would halve the interval's width."""
        _, lower, upper = self.count()
        rates = np.divide(self.hits, self.answered, out=np.full(len(self.rows), 0.5), where=self.answered > 0)
        for factor in np.geomspace(1, 64, 43):
            answered = np.minimum(np.round(self.drawn * factor), self.rows)
            _, low, high = Tally(self.rows, answered, answered, rates * answered).count()
            if high - low <= (upper - lower) / 2:
                break
        return int(answered.sum() - self.answered.sum())
