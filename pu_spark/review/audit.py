"""A stratified random draw of the open rows, and the count and value of the hidden cases that its verdicts give.

Rows fall into bands by how suspect they are and by what they are worth, and bands that deserve a like chance are
merged into strata. Whatever the model gets wrong costs precision and never causes bias, because every row has a known
chance of being drawn.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pu_spark.estimates.calibration import likelihood_ratios
from pu_spark.estimates.ranking import HeldOut

# Band b holds the percentiles below the first b of these. A row with no score is in the last band.
BAND_FLOORS = (99.99, 99.97, 99.9, 99.7, 99.4, 99.0, 98.5, 98.0, 97.0, 95.0, 92.0, 88.0, 80.0, 70.0, 55.0, 35.0)
BANDS = len(BAND_FLOORS) + 1
# The same for the doubt about a label, and the doubt in the middle of each band.
DOUBT_FLOORS = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.06, 0.03, 0.015, 0.007, 0.003)
BAND_DOUBTS = np.convolve([1, *DOUBT_FLOORS, 0], [0.5, 0.5], "valid")
# With `value`, each of those bands is split at these worths. Band b is then above the first b // BANDS of them.
_WORTH_FLOORS = np.append(0, 2.0 ** np.arange(-30, 70))

_EVEN_SHARE = 0.25  # of the draws ignore the score, as hidden positives may be unlike the known ones
_VALUE_SHARE = 0.5  # of the draws go by worth, where rows have one
_FEWEST_DRAWS = 10  # in a stratum


def bands_of(suspicions: np.ndarray, floors: tuple[float, ...] = BAND_FLOORS) -> np.ndarray:
    return len(floors) - np.searchsorted(floors[::-1], np.nan_to_num(suspicions), "right")


def split_by_worth(bands: np.ndarray, worths: np.ndarray) -> np.ndarray:
    """Finer bands, in each of which the rows' worths are within a factor of two."""
    return bands + BANDS * np.searchsorted(_WORTH_FLOORS, worths)


def band_odds(held_out: HeldOut | None) -> np.ndarray:
    """How much denser the held-out positives are in each band of percentiles than in the table at large."""
    edges, ratios = likelihood_ratios(held_out) if held_out else (np.array([0.0, 1.0]), np.ones(1))
    shares = 1 - np.array([100, *BAND_FLOORS, 0]) / 100
    recall = np.interp(shares, edges, np.cumsum([0, *ratios * np.diff(edges)]))
    return np.diff(recall) / np.diff(shares)


@dataclass(frozen=True)
class AuditPlan:
    """How many rows to draw from each stratum."""

    strata: np.ndarray  # for each band
    rows: np.ndarray  # for each stratum
    draws: np.ndarray

    @classmethod
    def of(cls, odds: np.ndarray, band_rows: np.ndarray, draws: int) -> Self:
        """A count has its smallest variance when draws go by the root of the odds, and a sum by that times worth."""
        draws = min(draws, int(band_rows.sum()))
        bands = np.flatnonzero(band_rows)
        rows = band_rows[bands]
        root_odds = np.sqrt(odds[bands % BANDS]) + 1e-9
        worths = np.append(_WORTH_FLOORS, 2 * _WORTH_FLOORS[-1])[bands // BANDS]  # each band's ceiling
        for_value = _VALUE_SHARE * draws if worths.any() else 0
        wanted = np.zeros(len(bands))
        for sizes, budget in ((np.ones(len(bands)), draws - for_value), (worths, for_value)):
            wanted += _spread((1 - _EVEN_SHARE) * budget, rows * sizes * root_odds, rows)
            wanted += _spread(_EVEN_SHARE * budget, rows * sizes, rows)
        wanted = _spread(draws, wanted, rows)

        order = np.argsort(-np.round(np.log(wanted / rows), 6), kind="stable")
        is_whole = wanted[order] >= rows[order]  # such bands are listed whole, as a stratum of their own
        whole, drawn = order[is_whole], order[~is_whole]
        strata = np.zeros(len(band_rows), np.intp)
        strata[bands[drawn]] = _merged(wanted[drawn]) + bool(len(whole))
        stratum_rows = np.bincount(strata[bands], rows, 1).astype(np.int64)
        return cls(strata, stratum_rows, _apportioned(np.bincount(strata[bands], wanted, 1), stratum_rows, draws))


def _spread(draws: float, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Draws in proportion to the weights. What a band has too few rows for goes to the others."""
    is_full = np.zeros(len(rows), bool)
    while weights[~is_full].any():
        wanted = np.where(is_full, rows, weights / weights[~is_full].sum() * (draws - rows[is_full].sum()))
        if (wanted <= rows).all():
            return wanted
        is_full |= wanted > rows
    return np.where(is_full, rows, 0.0)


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

    def hit_rates(self) -> np.ndarray:
        """Of each stratum. One with no answer takes the rate of the nearest that has one."""
        seen = np.flatnonzero(self.answered)
        nearest = seen[np.abs(np.arange(len(self.rows))[:, None] - seen).argmin(axis=1)]
        return self.hits[nearest] / self.answered[nearest]

    def count(self) -> Count:
        """Each stratum's rows times its hit rate. A stratum with no answer may hold anything from none to all."""
        seen = self.answered > 0
        rows, answered, hits = self.rows[seen], self.answered[seen], self.hits[seen]
        weights = rows / answered
        variance = (weights * (weights - 1) * hits * (answered - hits + 1) / answered).sum()
        most = (rows - answered + hits).sum()
        lower, upper = _gamma_interval(weights @ hits, variance, weights.max() - 1, hits.sum(), most)
        guess = self.rows[~seen] @ self.hit_rates()[~seen]
        return Count(float(weights @ hits + guess), lower, upper + float(self.rows[~seen].sum()))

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


def hidden_value(strata: np.ndarray, probabilities: np.ndarray, verdicts: np.ndarray, worths: np.ndarray) -> Count:
    """The worth of the positives among the rows that a queue stands for. Each array has an entry for each of its rows.

    An answered row stands for its share of its stratum. In a stratum that is listed whole, whose rows can differ
    hugely in worth, it stands only for itself: an unanswered row there may hold anything from nothing to all its worth.
    """
    unit = worths.max() or 1.0  # so that no square overflows
    worths = worths / unit
    tally = Tally.of(strata, probabilities, verdicts)
    numbers = np.unique(strata, return_inverse=True)[1]
    is_sampled = (tally.drawn < tally.rows) & (tally.answered > 0)
    answered = np.maximum(tally.answered, 1)
    weights = np.where(is_sampled, tally.rows / answered, 1)

    found = np.where(verdicts == 1, worths, 0)
    sums, squares = np.bincount(numbers, found), np.bincount(numbers, found**2)
    variance = (weights * (weights - 1)) @ np.maximum(squares + (squares - sums**2) / answered, 0)
    heaviest = ((weights[numbers] - 1) * worths).max()
    total = float(weights @ sums)
    most = total + 10 * (np.sqrt(variance) + heaviest)  # only brackets the search
    lower, upper = _gamma_interval(total, float(variance), heaviest, sums.sum(), most)

    unseen = np.where(np.isnan(verdicts) & ~is_sampled[numbers], worths / probabilities, 0)
    value = total + unseen @ tally.hit_rates()[numbers]
    return Count(*(float(unit * each) for each in (value, lower, upper + unseen.sum())))


def _gamma_interval(total: float, variance: float, heaviest: float, least: float, most: float) -> tuple[float, float]:
    """Fay and Kim's 95% mid-p gamma interval for a weighted sum of hits, which stays valid with few hits or none.

    It is an even mix of the sum as it is, and as it would be with one more hit of the most weight.
    """
    from scipy.optimize import brentq
    from scipy.special import gammainc

    def below(point: float, mean: float, variance: float) -> float:
        return gammainc(mean**2 / variance, point * mean / variance) if variance else float(point >= mean)

    def quantile(share: float) -> float:
        def excess(point: float) -> float:
            with_another = below(point, total + heaviest, variance + heaviest**2)
            return (below(point, total, variance) + with_another) / 2 - share

        return least if excess(least) >= 0 else most if excess(most) <= 0 else brentq(excess, least, most)

    return float(min(quantile(0.025), total)), float(max(quantile(0.975), total))
