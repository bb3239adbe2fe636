"""Finds, a feature at a time, the values that are far commoner in P than in U."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pu_spark.core.batch import FIRST_LEVEL, MISSING, UNSEEN, Batch, Levels
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.errors import listing
from pu_spark.review.leaks.suspects import ID_NAME, Suspect, class_shares, cumulative_shares, format_number, is_named

_MEMBER_LIFT = 2  # each value of a suspect is this many times as common in P as in U
_MOST_OUTCOME_WORDS = 30  # a text with more words that stand out differs in its subject
_FEATURES_AT_ONCE = 200
_CODE_NAME = rf"{ID_NAME}|(code|merchant|shop|store|seller|device)$"


class BestRanges(NamedTuple):
    """For each feature, a run of sorted positions, or all that is outside it, and its shares of P and U."""

    start: np.ndarray
    end: np.ndarray
    outside: np.ndarray
    in_p: np.ndarray
    in_u: np.ndarray


def status_suspects(sample: Batch, screened: Batch) -> list[Suspect]:
    """Every range, set of categories and word that stands out in P."""
    return [suspect for search in (_in_numbers, _in_categories, _in_words) for suspect in search(sample, screened)]


def is_strong(in_p: np.ndarray, in_u: np.ndarray) -> np.ndarray:
    """Whether these shares of P and U make a strong suspect. Any other is partial."""
    return (in_p >= 0.45) & (in_p >= 15 * in_u)


def _stands_out(in_p: np.ndarray, in_u: np.ndarray) -> np.ndarray:
    return (in_p >= 0.03) & (in_p >= 5 * in_u)


def _in_numbers(sample: Batch, screened: Batch) -> Iterator[Suspect]:
    names = sample.features.layout.numbers
    for first in range(0, len(names), _FEATURES_AT_ONCE):
        block = screened.features.numbers[first : first + _FEATURES_AT_ONCE]
        values, in_p, in_u = cumulative_shares(block, screened.labels == 1)
        best = best_ranges(in_p, in_u, _MEMBER_LIFT)
        for at in np.flatnonzero(_stands_out(best.in_p, best.in_u) | np.isnan(values[:, -1])):
            column, part = names[first + at]
            numbers = sample.features.numbers[first + at]
            start, end, outside, cover, of_unlabeled = (field[at] for field in best)
            missing = class_shares(np.isnan(block[at]), screened)
            if _stands_out(*missing):
                yield Suspect(column, "is missing", np.isnan(numbers))
            if _stands_out(cover, of_unlabeled) and not (_stands_out(*missing) and missing[0] >= 0.7 * cover):
                rows, wording = in_range(numbers, values[at], start, end, outside, part)
                is_inner = not outside and start > 0 and end < np.isfinite(values[at]).sum()
                is_flag = _has_few_values(numbers[sample.labels == 0]) or values[at, start] == values[at, end - 1]
                is_code = (is_inner or is_named(column, _CODE_NAME)) and not (numbers > np.floor(numbers)).any()
                # On an honest measurement P fades into U, so asking for a higher lift loses cover.
                partial_lift = 5 if is_flag else 50
                strict_lift = 10 if is_strong(cover, of_unlabeled) else partial_lift
                is_sharp = best_ranges(in_p[at, None], in_u[at, None], strict_lift).in_p[0] >= 0.9 * cover
                is_entity = is_code and _names_entities(numbers, rows, sample)
                if is_flag or not is_inner or is_strong(cover, of_unlabeled):
                    yield Suspect(column, wording, rows, may_stop=is_sharp and not is_entity)


def best_ranges(in_p: np.ndarray, in_u: np.ndarray, lift: float) -> BestRanges:
    """The ranges whose share of P most exceeds `lift` times their share of U, from cumulative shares."""
    gains = in_p - lift * in_u
    rises = gains - np.minimum.accumulate(gains, axis=1)
    falls = np.maximum.accumulate(gains, axis=1) - gains
    outside = falls.max(axis=1) + gains[:, -1] > rises.max(axis=1) + 1e-9
    end = np.where(outside, falls.argmax(axis=1), rises.argmax(axis=1))
    before = np.arange(gains.shape[1]) <= end[:, None]
    start = np.where(before, np.where(outside[:, None], -gains, gains), np.inf).argmin(axis=1)
    each = np.arange(len(gains))
    inside = (side[each, end] - side[each, start] for side in (in_p, in_u))
    return BestRanges(start, end, outside, *(np.where(outside, 1 - share, share) for share in inside))


def in_range(
    numbers: np.ndarray, values: np.ndarray, start: int, end: int, outside: bool, part: str
) -> tuple[np.ndarray, str]:
    """The rows whose number is within `values[start:end]`, or is outside, and that in words."""
    present = int((~np.isnan(values)).sum())
    rows = np.isnan(numbers) & (end > present)
    phrases = ["missing"] if end > present else []
    if start < min(end, present):
        rows |= (numbers >= (values[start] if start else -np.inf)) & (
            numbers <= (values[end - 1] if end < present else np.inf)
        )
        low, high = (format_number(values[at], part) for at in (start, min(end, present) - 1))
        if end < present:
            phrase = f"between {low} and {high}" if start else f"at most {high}"
        else:
            phrase = f"at least {low}" if start else "present"
        phrases.insert(0, low if low == high else phrase)
    wording = f"is not {' nor '.join(phrases)}" if outside else f"is {' or '.join(phrases)}"
    if part not in ("", "date", "time"):
        wording += f" (item {part})" if part.isdigit() else f" ({part})"
    return rows ^ outside, wording


def _in_categories(sample: Batch, screened: Batch) -> Iterator[Suspect]:
    """Each column's values that are commoner in P. Other folds judge a row's value, or any rare one would count."""
    cells = 2 * folds(screened.groups) + screened.labels
    for feature, levels in enumerate(sample.features.layout.categories):
        size = FIRST_LEVEL + levels.common
        codes = screened.features.categories[feature]
        counts = np.bincount(cells * size + np.where(codes < size, codes, UNSEEN), minlength=2 * FOLDS * size)
        shares = counts.reshape(FOLDS, 2, size) / np.bincount(screened.labels)[:, None]
        elsewhere = shares.sum(axis=0) - shares
        marked = elsewhere[:, 1] > _MEMBER_LIFT * elsewhere[:, 0] + 1e-12
        in_u, in_p = (shares * marked[:, None]).sum(axis=(0, 2))
        if _stands_out(in_p, in_u):
            codes = sample.features.categories[feature]
            rows = marked[folds(sample.groups), np.where(codes < size, codes, UNSEEN)]
            named = np.flatnonzero(marked.sum(axis=0) > FOLDS / 2)
            wording = _describe_levels(levels, named[np.argsort(-shares[:, 1, named].sum(axis=0))])
            is_entity = _names_entities(codes, rows, sample)
            yield Suspect(levels.column, wording, rows, may_stop=not is_entity)
            if is_entity and _stands_out(*shares[:, ::-1, MISSING].sum(axis=0)):
                yield Suspect(levels.column, "is missing", codes == MISSING)


def _has_few_values(values: np.ndarray) -> bool:
    """Whether eight values cover nine rows in ten, as in a flag or a state."""
    counts = np.sort(np.unique(values, return_counts=True)[1])
    return bool(counts[-8:].sum() >= 0.9 * len(values))


def _names_entities(codes: np.ndarray, rows: np.ndarray, sample: Batch) -> bool:
    """Whether the codes are of things like merchants, where fraud repeats, and not of states."""
    positive = sample.labels == 1
    in_p = np.sort(np.unique(codes[rows & positive], return_counts=True)[1])
    has_one_outcome = in_p.max(initial=0) >= 0.6 * positive.sum()
    has_own_outcomes = len(np.unique(codes)) <= 50 and in_p[-3:].sum() >= 0.98 * rows.sum()
    return not (_has_few_values(codes[~positive]) or has_one_outcome or has_own_outcomes)


def _describe_levels(levels: Levels, codes: np.ndarray) -> str:
    values = [levels.values[code - FIRST_LEVEL] for code in codes if code >= FIRST_LEVEL]
    phrases = [f"one of {listing(values, 3)}"] if len(values) > 1 else [listing([value]) for value in values]
    phrases += [phrase for code, phrase in ((UNSEEN, "a rare value"), (MISSING, "missing")) if code in codes]
    return f"is {' or '.join(phrases) or 'one of a few values'}"


def _in_words(sample: Batch, screened: Batch) -> Iterator[Suspect]:
    positive = screened.labels == 1
    for feature, levels in enumerate(sample.features.layout.words):
        words = sample.features.words[feature]
        sides = [screened.features.words[feature][side] for side in (positive, ~positive)]
        for filled, wording in ((True, "is present"), (False, "is empty")):
            if _stands_out(*(((np.diff(side.indptr) > 0) == filled).mean() for side in sides)):
                yield Suspect(levels.column, wording, (np.diff(words.indptr) > 0) == filled)
        in_p, in_u = (np.bincount(side.indices, minlength=side.shape[1]) / side.shape[0] for side in sides)
        found = np.flatnonzero(_stands_out(in_p, in_u) | _stands_out(1 - in_p, 1 - in_u))
        if len(found) > _MOST_OUTCOME_WORDS:
            found = np.flatnonzero(is_strong(in_p, in_u) | is_strong(1 - in_p, 1 - in_u))
        for word, holders in zip(found, words[:, found].T.tocsr(), strict=True):
            held = in_p[word] > in_u[word]
            wording = f"{'holds' if held else 'lacks'} {listing([levels.values[word]])}"
            yield Suspect(levels.column, wording, (holders.toarray().ravel() > 0) == held, word=int(word))
