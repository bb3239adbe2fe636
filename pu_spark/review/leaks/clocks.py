"""Recognizes the columns that may say how old a row is, however they are written."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from pu_spark.review.leaks.suspects import ID_NAME, is_named

# An `id` is both named and spaced like one. A `count` may be of days or rows, but may as well be a price.
ClockKind = Literal["date", "tenure", "id", "counter", "count"]

_TENURE_NAME = r"tenure|seniority|_age($|_)|^age_|(^|_)(since|ago)($|_)|s_old$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = re.compile(rf"(?<![a-z])({'|'.join(_MONTHS)})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])")
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?=(\d\d){0,5}(?!\d))")
# Years, with up to five two-digit parts after them, and seconds since 1970 down to nanoseconds.
_DATE_RANGES = [(1900 * 100**parts, 2100 * 100**parts) for parts in range(6)]
_DATE_RANGES += [(3e8 * 1000**unit, 4e9 * 1000**unit) for unit in range(4)]


def clock_of(column: str, numbers: np.ndarray, table_rows: float) -> ClockKind | None:
    """What kind of clock a column would be, if any, from its name and its sorted values in U."""
    low, high = np.quantile(numbers, [0.01, 0.99], method="nearest")  # without placeholders such as 0
    if any(first <= low and high <= last for first, last in _DATE_RANGES):
        return "date"
    if is_named(column, _TENURE_NAME):
        return "tenure"
    distinct = np.unique(numbers)
    span = distinct[-1] - distinct[0]
    is_even = np.abs(numbers - np.linspace(distinct[0], distinct[-1], len(numbers))).max() < 0.1 * span
    if (numbers != np.floor(numbers)).any():
        return "count" if is_even else None
    if len(distinct) < 0.9 * len(numbers):
        return None if is_named(column, ID_NAME) else "count"  # an id that repeats is of a merchant or the like
    signs = [is_named(column, ID_NAME), is_even and len(distinct) == len(numbers) and span <= 20 * table_rows]
    return "id" if all(signs) else "counter" if any(signs) else "count"


def date_ranks(texts: Sequence[str]) -> np.ndarray | None:
    """Each text's place in time, with NaN for one that is no date, or None if the texts are not dates."""
    if sum(_date_fields(text, False) is not None for text in texts[:20]) < max(2, 0.6 * len(texts[:20])):
        return None
    day_first = any(re.match(r"(1[3-9]|2\d|3[01])\D", text) for text in texts)
    dates = [_date_fields(text, day_first) for text in texts]
    ranks = {date: rank for rank, date in enumerate(sorted({date for date in dates if date}))}
    return np.array([ranks[date] if date else np.nan for date in dates])


def _date_fields(text: str, day_first: bool) -> tuple[int, ...] | None:
    """The year and then the smaller units of a text such as 2027-01-31, 31/01/27, Jan 2027, Q1 2027 or March."""
    year = _YEAR.search(text)
    month = _MONTH.search(text.lower())
    if not (year or month or re.match(r"\d\d?([-/.])\d\d?\1\d\d\b", text)):
        return None
    rest = text[: year.start()] + " " + text[year.end() :] if year else text
    fields = [int(digits) for digits in re.findall(r"\d\d?", rest)]
    if month:
        fields.insert(0, _MONTHS.index(month[1]) + 1)
    elif day_first:
        fields[:2] = fields[1::-1]
    if year:
        return int(year[0]), *fields
    return *fields[:3][-1:], *fields  # a two-digit year is the last part of its date
