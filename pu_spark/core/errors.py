"""Errors that a user can fix, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The config, the table or a stored model is wrong. The message gives the cause and the fix."""


class SetupError(RuntimeError):
    """The machine lacks something that the job needs. The message says how to get it."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    return f"Choose from {listing(by_folded.values(), 30)}."


def listing(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, with a count of the rest."""
    texts = [repr(str(value)[:80]) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def value_text(column: str, value: str | None) -> str:
    """A column's value in words."""
    return f"{column} is {'missing' if value is None else value or 'empty'}"


def in_words(seconds: float) -> str:
    """A length of time, such as `30 days` or `4.5 hours`."""
    units = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
    unit = next((name for name, length in units.items() if seconds >= length), "second" if seconds else "day")
    number = seconds / units[unit]
    text = f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
    return f"{text} {unit}" if text == "1" else f"{text} {unit}s"
