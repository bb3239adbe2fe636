"""Names the columns of entity and link context, and puts them and their values into words."""

from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from pu_spark.core.errors import in_words
from pu_spark.features.columns import CONTEXT_PREFIX, DAY


class _Template(NamedTuple):
    """`{key}` is the entity column, `{other}` another column, `{window}` a duration, and `{value}` in `unit`."""

    title: str
    sentence: str
    unit: str  # "share", "percentile", "distance", "days", "amount", or a noun to count in


# The kinds that begin with `known_` count labels, and trees treat them so: see `KNOWN_NEARBY_PREFIX`.
_TEMPLATES = {
    "size": _Template("rows that share {key}", "shares {key} with {value}", "other row"),
    "spread": _Template("{other} values per {key}", "its {key} is seen with {value} of {other}", "value"),
    "mean": _Template(
        "{other} of rows that share {key}", "other rows with its {key} have {other} around {value}", "percentile"
    ),
    "distance": _Template(
        "{other} against rows that share {key}", "{other} is {value} other rows with its {key}", "distance"
    ),
    "known_count": _Template(
        "confirmed cases that share {key}", "shares {key} with at least {value}", "confirmed case"
    ),
    "known_share": _Template(
        "confirmed share of rows that share {key}", "about {value} of rows with its {key} are confirmed cases", "share"
    ),
    "known_share_2": _Template(
        "confirmed share two steps away through {key}",
        "about {value} of rows two steps away through its {key} are confirmed cases",
        "share",
    ),
    "earlier": _Template("earlier rows of its {key}", "its {key} has {value}", "earlier row"),
    "earlier_spread": _Template(
        "{other} values so far per {key}", "its {key} has been seen with {value} of {other}", "value"
    ),
    "earlier_distance": _Template(
        "{other} against earlier rows of its {key}", "{other} is {value} earlier rows with its {key}", "distance"
    ),
    "since_first": _Template("time since the first row of its {key}", "its {key} was first seen {value}", "days"),
    "since_previous": _Template("time since the previous row of its {key}", "its {key} was last seen {value}", "days"),
    "recent_count": _Template(
        "rows of its {key} within {window}", "its {key} has {value} within {window}", "other row"
    ),
    "recent_sum": _Template(
        "{other} of its {key} within {window}", "its {key} has {value} in {other} within {window}", "amount"
    ),
    "link_count": _Template("linked rows", "is linked to {value}", "row"),
    "link_count_2": _Template("links of linked rows", "its linked rows have {value} on average", "other link"),
    "link_mean": _Template("{other} of linked rows", "its linked rows have {other} around {value}", "percentile"),
    "link_distance": _Template("{other} against linked rows", "{other} is {value} its linked rows", "distance"),
    "link_mean_2": _Template(
        "{other} of rows two links away", "rows two links away have {other} around {value}", "percentile"
    ),
    "known_link_count": _Template("linked confirmed cases", "is linked to at least {value}", "confirmed case"),
    "known_link_share": _Template(
        "confirmed share of linked rows", "about {value} of its linked rows are confirmed cases", "share"
    ),
    "known_link_share_2": _Template(
        "confirmed share two links away", "about {value} of rows two links away are confirmed cases", "share"
    ),
}


def column_name(kind: str, key: str, other: str = "", window: float | None = None) -> str:
    """The hidden name of a context column. `key` is the entity column or, for links, the id."""
    parts = [kind, key, other] if window is None else [kind, key, other, f"{window:.0f}"]
    return CONTEXT_PREFIX + "/".join(quote(part, safe="") for part in parts)


def is_context(column: str) -> bool:
    return column.startswith(CONTEXT_PREFIX)


def _parts(column: str) -> list[str]:
    return [unquote(part) for part in column.removeprefix(CONTEXT_PREFIX).split("/")[:3]]


def _window(column: str) -> str:
    """The length of time that a column looks back, in words. Empty for most."""
    return "".join(in_words(float(seconds)) for seconds in column.removeprefix(CONTEXT_PREFIX).split("/")[3:])


def title(column: str) -> str:
    """What users see in place of a context column's name. Any other name stays as it is."""
    if not is_context(column):
        return column
    kind, key, other = _parts(column)
    return _TEMPLATES[kind].title.format(key=key, other=other, window=_window(column))


def origin(column: str) -> str:
    """What a context column is worked out from, in words."""
    kind, key, _ = _parts(column)
    source = "`links`" if "link" in kind else f"the entity {key}"
    return f"from {source}, and the labels of the other folds" if kind.startswith("known_") else f"from {source}"


def subject(column: str) -> tuple[str, str]:
    """The input column that a context column is about, and its entity column or, for links, the id."""
    kind, key, other = _parts(column)
    return other if _TEMPLATES[kind].unit == "distance" else key, key


def count_behind(column: str) -> str:
    """For an entity column or a share of known positives, the count that says the same more plainly.

    Any other column gets a name that no model has.
    """
    if not is_context(column):
        return column_name("known_count", column)
    kind, key, _ = _parts(column)
    return column_name(kind.replace("share", "count"), key) if kind.endswith("_share") else ""


def explain(column: str, value: float) -> tuple[str, str]:
    """The input column that a context column is about, and a rounded sentence on this value of it."""
    kind, key, other = _parts(column)
    template = _TEMPLATES[kind]
    about, _ = subject(column)
    if np.isnan(value):
        if "link" in kind:
            return about, "has no rows two links away" if kind.endswith("_2") else "has no links"
        lacks = "" if kind in ("size", "spread") else ", or no time"
        if kind in ("since_previous", "earlier_distance"):
            return about, f"shares {key} with no earlier row"
        return about, f"shares {key} with no other row" if kind in ("mean", "distance") else f"has no {key}{lacks}"
    if value == 0 and kind.startswith("known_"):
        return about, f"{title(column)}: none counted"
    spelled = _spelled(float(value), template.unit)
    return about, template.sentence.format(key=key, other=other, window=_window(column), value=spelled)


def _spelled(value: float, unit: str) -> str:
    if unit == "share":
        return f"{float(f'{100 * value:.2g}'):g}%"
    if unit == "days":
        return f"{in_words(value * DAY)} before" if value else "at the same time"
    if unit == "amount":
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if unit == "percentile":
        return f"percentile {value:.0f}"
    if unit == "distance":
        side = "above" if value > 0 else "below"
        return f"{_counted(abs(value), 'percentile')} {side}" if round(value) else "level with"
    return _counted(value, unit)


def _counted(value: float, noun: str) -> str:
    count = round(value)
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
