"""Finds and judges columns that only say which rows are older, when the newer cases are not confirmed yet."""

from collections.abc import Collection, Iterator

import numpy as np

from pu_spark.core.batch import FIRST_LEVEL, Batch
from pu_spark.review.leaks.clocks import ClockKind, clock_of, date_ranks
from pu_spark.review.leaks.other_columns import CLEAR, Agreement, scores_without
from pu_spark.review.leaks.suspects import (
    BEYOND_CHANCE,
    Finding,
    Suspect,
    cumulative_shares,
    format_number,
    independent_draws,
    log_likelihood_ratio,
)

_LEAST_NEWEST = 0.1  # share of U
# The newest rows are bare of positives below this share of the older rows' rate. Only an id has no true effect.
_BARE = {"id": 0.25, "counter": 0.25, "date": 0.1, "tenure": 0.1, "count": 0.1}
_NEWEST_END = {"id": [1], "counter": [1, -1], "date": [1], "tenure": [-1], "count": [1, -1]}  # 1 is the high end


def time_findings(sample: Batch, screened: Batch, trusted: Collection[str], seed: int) -> list[Finding]:
    """A finding for each clock whose newest rows have almost no known positives."""
    clocks = [*_in_numbers(sample, screened), *_in_categories(sample, screened)]
    suspects = [suspect for suspect, _ in clocks]
    return [
        _judge(suspect, clock, sample, scores_without(suspects, sample, seed, train=~suspect.rows))
        for suspect, clock in clocks
        if suspect.column.casefold() not in trusted
    ]


def _in_numbers(sample: Batch, screened: Batch) -> Iterator[tuple[Suspect, ClockKind]]:
    positive = screened.labels == 1
    for feature, (column, part) in enumerate(screened.features.layout.numbers):
        numbers = screened.features.numbers[feature]
        of_p, of_u = (np.sort(numbers[side & np.isfinite(numbers)]) for side in (positive, ~positive))
        if part not in ("", "date", "time") or not (len(of_p) and len(of_u)):
            continue
        tenth = int(_LEAST_NEWEST * len(of_u))
        for sign, edge in ((1, of_u[-1 - tenth]), (-1, of_u[tenth])):
            if 2 * np.mean(sign * of_p >= sign * edge) > np.mean(sign * of_u >= sign * edge):
                continue  # most columns end here: this end is not short of positives
            clock = "date" if part else clock_of(column, of_u, sample.weights.sum())
            if clock and sign in _NEWEST_END[clock] and (found := _bare_stretch(sign * numbers, screened, clock)):
                cut, is_abrupt = found
                is_abrupt &= not (part and _has_gap_at(cut, of_u))
                wording = "is after" if clock == "date" else {1: "is above", -1: "is below"}[sign]
                rows = sign * sample.features.numbers[feature] > cut
                yield Suspect(column, f"{wording} {format_number(sign * cut, part)}", rows, is_abrupt), clock


def _in_categories(sample: Batch, screened: Batch) -> Iterator[tuple[Suspect, ClockKind]]:
    for feature, levels in enumerate(screened.features.layout.categories):
        if (ranks := date_ranks(levels.values)) is None:
            continue
        times = np.append([np.nan] * FIRST_LEVEL, ranks)
        if found := _bare_stretch(times[screened.features.categories[feature]], screened, "date"):
            cut, is_abrupt = found
            wording = f"is after '{levels.values[np.argmax(ranks == cut)]}'"
            yield Suspect(levels.column, wording, times[sample.features.categories[feature]] > cut, is_abrupt), "date"


def _bare_stretch(times: np.ndarray, screened: Batch, clock: ClockKind) -> tuple[float, bool] | None:
    """The time after which known positives are clearly rare, if there is one, and whether they end abruptly."""
    present = np.isfinite(times)
    positive = screened.labels == 1
    sizes = [independent_draws(present & side, screened) for side in (positive, ~positive)]
    if not all(sizes):
        return None
    (values,), (in_p,), (in_u,) = cumulative_shares(times[None, present], positive[present])
    stragglers = sizes[0] * (1 - in_p)
    most_stragglers = _BARE[clock] * sizes[0] * in_p * (1 - in_u) / np.maximum(in_u, 1e-9)
    evidence = log_likelihood_ratio(in_p, in_u, *sizes)
    is_bare = (stragglers <= most_stragglers) & (1 - in_u >= _LEAST_NEWEST) & (evidence >= BEYOND_CHANCE)
    if not is_bare.any():
        return None
    is_surely_bare = is_bare & (stragglers + 2 * np.sqrt(stragglers) <= most_stragglers)
    cut = np.argmax(evidence * (is_surely_bare if is_surely_bare.any() else is_bare))
    # Unconfirmed cases end a level rate with a drop. A true effect is a slope, which has begun well before the cut.
    older = in_u[cut]
    reach = min(0.2, older, 1 - older)
    halfway, before, after = np.interp([older / 2, older - reach, older + reach], in_u, in_p)
    is_level = halfway <= 0.7 * in_p[cut]
    is_drop = after - in_p[cut] <= 0.15 * (in_p[cut] - before)
    is_tail = clock in ("tenure", "count") and older < 0.3  # an honest effect can put all positives in one tail
    is_abrupt = bool(is_level and is_drop and is_surely_bare[cut] and not is_tail)
    if clock == "count" and not (is_drop and not is_tail and _arrives_steadily(times[present & ~positive])):
        return None
    return (values[cut - 1], is_abrupt) if is_level or clock in ("id", "date") else None


def _has_gap_at(cut: float, times: np.ndarray) -> bool:
    """Whether the sorted times skip a long period near the cut, in which positives may have faded unseen."""
    at = np.searchsorted(times, cut, "right")
    reach = len(times) // 20
    gap = np.diff(times[max(at - reach, 0) : at + reach]).max(initial=0)
    return bool(gap > 0.1 * (times[-1] - times[0]) and gap > 5 * np.median(np.diff(np.unique(times))))


def _arrives_steadily(times: np.ndarray) -> bool:
    """Whether rows keep coming up to the last time. A measurement has a thin tail there, or a heap of one value."""
    middle, late, last = np.quantile(times, [0.5, 0.98, 1])
    counts = np.unique(times, return_counts=True)[1]
    has_tail = (last - late) / 0.02 > 2 * (last - middle) / 0.5
    has_heap = counts.max() > 0.25 * len(times) or counts[-1] > 0.02 * len(times) + 3 * counts.mean()
    return not (has_tail or has_heap)


def _judge(suspect: Suspect, clock: ClockKind, sample: Batch, scores: np.ndarray) -> Finding:
    """Decide whether the newest rows lack positives or only lack labels, from a forest that learned on the older.

    Say that the share r of the older rows are known positives. If only labels are missing, the newest rows still
    hold that share, and agreement is r. If they truly have no positives, they lack the hidden ones too, and
    agreement is -r or less.
    """
    seen = suspect.describe(sample)
    if clock == "id":
        return Finding("leak", suspect.column, f"looks like an id, and only says which rows are older. It {seen}.")
    older = ~suspect.rows
    known = np.average(sample.labels[older], weights=sample.weights[older])
    agreement = Agreement(scores, sample, suspect.rows, older)
    high = scores >= np.quantile(scores[older & (sample.labels == 1)], 0.75)
    high_newest, high_older = (np.average(high[rows], weights=sample.weights[rows]) for rows in (~older, older))
    ratio = high_newest / high_older
    errors = agreement.errors_above(known)
    if clock == "count":  # nothing else says that it is a clock, so the scores must show it
        can_tell = agreement.errors_above(-known) - errors >= 2
        is_leak = can_tell and abs(errors) < CLEAR and agreement.errors_above(0) > 0 and 0.5 < ratio < 2
        is_honest = errors <= -CLEAR or not 0.5 < ratio < 2
    else:
        is_leak = errors > -CLEAR or ratio >= 0.75
        is_honest = not is_leak and (ratio < 0.5 or not suspect.may_stop or clock != "date")
    seen += f", and by the other columns those rows look positive {ratio:.1f} times as often as the rest."
    if suspect.may_stop and is_leak:
        return Finding("leak", suspect.column, f"only says which rows are older. It {seen}")
    return Finding("honest" if is_honest else "doubt", suspect.column, seen)
