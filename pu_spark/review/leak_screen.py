"""Finds, a feature at a time, the values that come close to giving the label away.

Arrays of features are [feature, row]. The search runs on a few thousand rows, and what it finds is then
marked on the whole sample.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pu_spark.core.batch import FIRST_LEVEL, MISSING, UNSEEN, Batch, Levels
from pu_spark.core.draws import FOLDS, folds, scramble
from pu_spark.core.errors import listing

_SCREENED_ROWS = 3_000  # of each class
_FEATURES_AT_ONCE = 200
_LEAST_LIFT = 15  # a mark is this many times as common in P as in U
_SLACK = 0.8  # for the sampling error of the screened rows
# A mark takes in the values that are twice as common in P. It is sharp if asking for ten times loses few of them.
_LOOSE, _STRICT, _SHARP_COVER = 2, 10, 0.9
# The newest rows count as bare of positives below this share of the older rows' rate. A date may have a true effect.
_BARE_IDS, _BARE_DATES = 0.25, 0.1
_LEAST_NEWEST = 0.1
_CLIFF_REACH, _CLIFF_DROP = 0.2, 0.15  # the share of U on each side of the cut, and the ratio of their positives
_CLEAR_LOG_LIKELIHOOD = 12  # about five standard errors, because every cut of every such column is tried
_WIDEST_STEP = 20  # of a counter, on average
_ID_NAME = re.compile(r"(?i)(^|[\W_])(id|no|nr|num|number|key|seq|index|ts|at|date|time|timestamp)$")


@dataclass(frozen=True)
class Mark:
    """The rows that one feature points to."""

    column: str
    values: str  # completes "the column ..."
    rows: np.ndarray  # a mask over the sample
    word: int | None = None  # for a single word, whose column's other words are still evidence
    sharp: bool = True  # false when the positives thin out gradually, as on an honest measurement


def by_key(batch: Batch, rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the positions `rows`, in an order that tells nothing of their labels."""
    draws = scramble(batch.keys[rows], "leaks")
    kept = np.argpartition(draws, most)[:most] if len(rows) > most else np.arange(len(rows))
    return rows[kept[np.argsort(draws[kept])]]


def screened_rows(sample: Batch) -> Batch:
    classes = np.flatnonzero(np.bincount(sample.labels))
    most = 2 * _SCREENED_ROWS // len(classes)
    rows = np.concatenate([by_key(sample, np.flatnonzero(sample.labels == label), most) for label in classes])
    return sample.take(by_key(sample, rows, len(rows)))


def status_marks(sample: Batch, few: Batch, cover: float) -> list[Mark]:
    """Values that are on at least the share `cover` of P, and on little of U."""
    marks = [mark for find in (_number_marks, _category_marks, _word_marks) for mark in find(sample, few, cover)]
    positive = sample.labels == 1
    return [mark for mark in marks if _is_strong(mark.rows[positive].mean(), mark.rows[~positive].mean(), cover, 1)]


def _is_strong(of_positives: np.ndarray, of_unlabeled: np.ndarray, cover: float, slack: float = _SLACK) -> np.ndarray:
    return (of_positives >= slack * cover) & (of_positives >= slack * _LEAST_LIFT * of_unlabeled)


def _shares_up_to(numbers: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted values, missing last, and the shares of P and U before each position. A tie counts once it is over."""
    order = np.argsort(numbers, axis=1)
    values = np.take_along_axis(numbers, order, axis=1)
    can_cut = np.ones((len(values), values.shape[1] + 1), bool)
    can_cut[:, 1:-1] = (values[:, 1:] != values[:, :-1]) & ~np.isnan(values[:, :-1])
    positives = np.zeros(can_cut.shape, np.int32)
    np.cumsum(positive[order], axis=1, out=positives[:, 1:])
    unlabeled = np.arange(can_cut.shape[1], dtype=np.int32) - positives
    in_p, in_u = (np.maximum.accumulate(counts * can_cut, axis=1) / counts[0, -1] for counts in (positives, unlabeled))
    return values, in_p, in_u


def _best_ranges(in_p: np.ndarray, in_u: np.ndarray, lift: float) -> tuple[np.ndarray, ...]:
    """The run of positions, or all but a run, whose share of P most exceeds `lift` times its share of U.

    Gives its start and end, whether it is the outside that counts, and the two shares.
    """
    each, gains = np.arange(len(in_p)), in_p - lift * in_u
    rises, falls = gains - np.minimum.accumulate(gains, axis=1), np.maximum.accumulate(gains, axis=1) - gains
    outside = falls.max(axis=1) + gains[:, -1] > rises.max(axis=1) + 1e-9
    end = np.where(outside, falls.argmax(axis=1), rises.argmax(axis=1))
    before = np.arange(gains.shape[1]) <= end[:, None]
    start = np.where(before, np.where(outside[:, None], -gains, gains), np.inf).argmin(axis=1)
    shares = (side[each, end] - side[each, start] for side in (in_p, in_u))
    return start, end, outside, *(np.where(outside, 1 - share, share) for share in shares)


def _number_marks(sample: Batch, few: Batch, cover: float) -> Iterator[Mark]:
    names = sample.features.layout.numbers
    for first in range(0, len(names), _FEATURES_AT_ONCE):
        values, in_p, in_u = _shares_up_to(few.features.numbers[first : first + _FEATURES_AT_ONCE], few.labels == 1)
        starts, ends, outside, of_positives, of_unlabeled = _best_ranges(in_p, in_u, _LOOSE)
        for at in np.flatnonzero(_is_strong(of_positives, of_unlabeled, cover)):
            column, part = names[first + at]
            rows, wording = _in_range(
                sample.features.numbers[first + at], values[at], starts[at], ends[at], outside[at], part
            )
            strict_cover = _best_ranges(in_p[at, None], in_u[at, None], _STRICT)[3][0]
            yield Mark(column, wording, rows, sharp=strict_cover >= _SHARP_COVER * of_positives[at])


def _in_range(
    numbers: np.ndarray, values: np.ndarray, start: int, end: int, outside: bool, part: str
) -> tuple[np.ndarray, str]:
    """The rows whose number is within `values[start:end]`, or is not, and that in words."""
    known = int((~np.isnan(values)).sum())
    has_missing, end = end > known, min(end, known)
    rows, phrases = np.isnan(numbers) & has_missing, ["missing"] * int(has_missing)
    if start < end:
        low, high = _spelled(values[start], part), _spelled(values[end - 1], part)
        rows |= (numbers >= (values[start] if start else -np.inf)) & (
            numbers <= (values[end - 1] if end < known else np.inf)
        )
        bounded = {(True, True): f"between {low} and {high}", (True, False): f"at least {low}"}
        bounded |= {(False, True): f"at most {high}", (False, False): "present"}
        phrases.insert(0, low if low == high else bounded[bool(start), bool(end < known)])
    place = "" if part in ("", "date", "time") else f" ({'item ' * part.isdigit()}{part})"
    return rows ^ outside, f"is {'not ' * int(outside)}{(' nor ' if outside else ' or ').join(phrases)}{place}"


def _spelled(value: float, part: str) -> str:
    if part in ("date", "time") and np.isfinite(value):
        return str(np.datetime64(int(value), "D" if part == "date" else "s"))
    return f"{value:.15g}" if value % 1 == 0 else f"{value:.6g}"


def _category_marks(sample: Batch, few: Batch, cover: float) -> Iterator[Mark]:
    """A row's value is judged by the other folds, or any column with many values would seem to know the label."""
    layout = sample.features.layout
    cells, class_rows = 2 * folds(few.groups) + few.labels, np.bincount(few.labels)
    for feature, levels in enumerate(layout.categories):
        size = FIRST_LEVEL + levels.common
        codes = few.features.categories[feature]
        counts = np.bincount(cells * size + np.where(codes < size, codes, UNSEEN), minlength=2 * FOLDS * size)
        shares = counts.reshape(FOLDS, 2, size) / class_rows[:, None]
        elsewhere = shares.sum(axis=0) - shares
        marked = elsewhere[:, 1] > _LOOSE * elsewhere[:, 0] + 1e-12
        of_unlabeled, of_positives = (shares * marked[:, None]).sum(axis=(0, 2))
        if _is_strong(of_positives, of_unlabeled, cover):
            codes = sample.features.categories[feature]
            rows = marked[folds(sample.groups), np.where(codes < size, codes, UNSEEN)]
            named = np.flatnonzero(marked.sum(axis=0) > FOLDS / 2)
            yield Mark(levels.column, _named_levels(levels, named[np.argsort(-shares[:, 1, named].sum(axis=0))]), rows)


def _named_levels(levels: Levels, codes: np.ndarray) -> str:
    values = [levels.values[code - FIRST_LEVEL] for code in codes if code >= FIRST_LEVEL]
    phrases = [f"{'one of ' * (len(values) > 1)}{listing(values, 3)}"] if values else []
    phrases += [phrase for code, phrase in ((UNSEEN, "a rare value"), (MISSING, "missing")) if code in codes]
    return f"is {' or '.join(phrases) or 'one of a few values'}"


def _word_marks(sample: Batch, few: Batch, cover: float) -> Iterator[Mark]:
    positive = few.labels == 1
    for levels, screened, words in zip(
        sample.features.layout.words, few.features.words, sample.features.words, strict=True
    ):
        is_filled = np.diff(screened.indptr) > 0
        for filled, wording in ((True, "is present"), (False, "is empty")):
            if _is_strong((is_filled == filled)[positive].mean(), (is_filled == filled)[~positive].mean(), cover):
                yield Mark(levels.column, wording, (np.diff(words.indptr) > 0) == filled)
        in_p, in_u = _holders(screened[positive]), _holders(screened[~positive])
        for word in np.flatnonzero(_is_strong(in_p, in_u, cover) | _is_strong(1 - in_p, 1 - in_u, cover)):
            holds, held = words[:, [word]].toarray()[:, 0] > 0, in_p[word] > in_u[word]
            wording = f"{'holds' if held else 'lacks'} {listing([levels.values[word]])}"
            yield Mark(levels.column, wording, holds == held, int(word))


def _holders(words: csr_array) -> np.ndarray:
    return np.bincount(words.indices, minlength=words.shape[1]) / words.shape[0]


def newest_marks(sample: Batch, few: Batch) -> Iterator[tuple[Mark, bool]]:
    """The newest rows by each id or date, where they are bare of positives, and whether it is a date."""
    table_rows = sample.weights.sum()
    for feature, (column, part) in enumerate(few.features.layout.numbers):
        numbers = few.features.numbers[feature]
        known = np.isfinite(numbers)
        numbers, positive = numbers[known], few.labels[known] == 1
        if positive.all() or not positive.any():
            continue
        is_date = part in ("date", "time") or (not part and _is_written_date(numbers))
        if not is_date and (part or not _is_serial(column, numbers[~positive], table_rows)):
            continue
        (values,), (in_p,), (in_u,) = _shares_up_to(numbers[None], positive)
        is_bare = (1 - in_p) * in_u <= (_BARE_DATES if is_date else _BARE_IDS) * in_p * (1 - in_u)
        independent = (len(np.unique(few.groups[known][side])) for side in (positive, ~positive))
        evidence = _log_likelihood_ratio(in_p, in_u, *independent) * (is_bare & (1 - in_u >= _LEAST_NEWEST))
        if evidence.max() >= _CLEAR_LOG_LIKELIHOOD:
            cut = evidence.argmax()
            rows = sample.features.numbers[feature] > values[cut - 1]
            wording = f"is {'after' if is_date else 'above'} {_spelled(values[cut - 1], part)}"
            yield Mark(column, wording, rows, sharp=_is_cliff(in_p, in_u, cut)), is_date


def _is_cliff(in_p: np.ndarray, in_u: np.ndarray, cut: int) -> bool:
    """Whether positives stop at the cut, where a true effect would only make them fewer."""
    reach = min(_CLIFF_REACH, in_u[cut], 1 - in_u[cut])
    before, after = np.interp([in_u[cut] - reach, in_u[cut] + reach], in_u, in_p)
    return bool(after - in_p[cut] <= _CLIFF_DROP * (in_p[cut] - before))


def _is_written_date(numbers: np.ndarray) -> bool:
    """Such as 20270131."""
    if numbers.min() < 19000101 or numbers.max() > 21001231:
        return False
    return bool(((numbers % 1 == 0) & (numbers % 100 <= 31) & (numbers // 100 % 100 <= 12)).all())


def _is_serial(column: str, numbers: np.ndarray, table_rows: float) -> bool:
    """Whole numbers that hardly repeat, and are named like an id or lie as closely and evenly as a counter's."""
    if (numbers != np.floor(numbers)).any() or len(distinct := np.unique(numbers)) < max(2, 0.9 * len(numbers)):
        return False
    if _ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)):
        return True
    span = distinct[-1] - distinct[0]
    unevenness = np.abs((distinct - distinct[0]) / span - np.linspace(0, 1, len(distinct))).max()
    return bool(span <= _WIDEST_STEP * table_rows and unevenness < 0.1)


def _log_likelihood_ratio(in_p: np.ndarray, in_u: np.ndarray, positives: int, unlabeled: int) -> np.ndarray:
    """Of P and U having their own shares below each cut, against their having the same."""
    pooled, total = (positives * in_p + unlabeled * in_u) / (positives + unlabeled), np.zeros(len(in_p))
    for rows, share in ((positives, in_p), (unlabeled, in_u)):
        for own, common in ((share, pooled), (1 - share, 1 - pooled)):
            total += rows * own * np.log(np.maximum(own, 1e-12) / np.maximum(common, 1e-12))
    return total


def label_copies(few: Batch, most_errors: float) -> Iterator[str]:
    """Columns by which neighbouring rows differ in label at most `most_errors` times as often as by chance."""
    features, layout = few.features, few.features.layout
    by_chance = len(few) * (1 - np.square(np.bincount(few.labels) / len(few)).sum())
    columns = [*(column for column, _ in layout.numbers), *(levels.column for levels in layout.categories)]
    for column, values in zip(columns, [*features.numbers, *features.categories], strict=True):
        if np.count_nonzero(np.diff(few.labels[np.argsort(values, kind="stable")])) < most_errors * by_chance:
            yield column
