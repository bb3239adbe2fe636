"""Chooses each column's type from its profile, or names the value in the way and the option that settles it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from pu_spark.data.text import values
from pu_spark.data.text.options import TextColumns, is_among, type_option
from pu_spark.data.text.profile import Profile, ValueProblem
from pu_spark.data.text.styles import Styles


@dataclass(frozen=True)
class ColumnType:
    arrow_type: pa.DataType
    missing: Collection[str]  # the cells that become null
    parse: Callable[[pa.Array], pa.Array] | None = None  # None where a cast is enough
    warning: ValueProblem | None = None

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = values.without(cells, self.missing)
        return (self.parse(cells) if self.parse else cells).cast(self.arrow_type)


def category(profile: Profile, warning: ValueProblem | None = None) -> ColumnType:
    """Return the type of a column of strings. NA is a value beside codes such as NZ, and beside empty cells."""
    keeps_na = "two capitals" in profile.all_are or "" in profile.missing
    missing = [mark for mark in values.MISSING_TEXT if mark != "NA" or not keeps_na]
    return ColumnType(pa.string(), missing, values.normalized, warning)


def choose_type(profile: Profile, given: str | None, columns: TextColumns, styles: Styles) -> ColumnType:
    """Return the column's type, or raise a ValueProblem. `given` is its entry in `csv.types`."""
    name = profile.name
    shares = profile.shares
    examples = profile.examples
    if "rounded id" in examples and is_among(name, [*columns.ids, *columns.groups]):
        advice = "Its digits are lost: export the ids again, and import them into the spreadsheet as text."
        raise ValueProblem(examples["rounded id"], f"an id that a spreadsheet has rounded. {advice}")
    if is_among(name, columns.groups) and not is_among(name, columns.ids):
        return ColumnType(pa.string(), category(profile).missing)
    if is_among(name, [*columns.ids, *columns.verbatim]) or given == "text":
        return ColumnType(pa.string(), [""])
    if is_among(name, columns.words):
        return category(profile)
    if profile.is_empty:
        return ColumnType(pa.null(), [], lambda cells: pa.nulls(len(cells)))
    if given == "date" or (not given and shares["date"] > 0.5):
        return _dates(profile, styles, forced=bool(given))
    confirm = f"If it holds amounts, set {type_option(name, 'number')}. Or set {type_option(name, 'text')} to confirm."
    if not given and "code" in examples and "not a number" not in examples:
        return category(profile, ValueProblem(examples["code"], f"so it is read as codes, not numbers. {confirm}"))
    if given or shares["number"] >= 0.5:
        return _numbers(profile, styles, forced=bool(given))
    if "boolean" in profile.all_are:
        return ColumnType(pa.bool_(), profile.missing)
    if "number array" in profile.all_are:
        return ColumnType(pa.list_(pa.float64()), profile.missing, partial(values.arrays, item="DOUBLE"))
    if "string array" in profile.all_are:
        return ColumnType(pa.list_(pa.string()), profile.missing, partial(values.arrays, item="VARCHAR"))
    if 2 * shares["measure"] + 10 * shares["number"] > 1:  # half have units, or a tenth are numbers
        explanation = f"so it is read as a category, not as numbers, which have no units. {confirm}"
        return category(profile, ValueProblem(examples["not a number"], explanation))
    return category(profile)


def _numbers(profile: Profile, styles: Styles, forced: bool) -> ColumnType:
    as_number = type_option(profile.name, "number")
    decimal, warning = styles.choose("number", profile, forced)
    if len(profile.signs) > 1 and not forced:
        first, second, *_ = profile.signs
        advice = f"Use one unit, or set {as_number} to read 5% as 0.05 and ignore currencies."
        raise ValueProblem(second, f"but also '{first}'. {advice}")
    if not warning and (errors := profile.missing.intersection(values.SPREADSHEET_ERRORS)):
        warning = ValueProblem(min(errors), "a spreadsheet error, which is read as missing.")
    if not warning and not forced and "day count" in profile.all_are:
        advice = f"Set {type_option(profile.name, 'date')} if it is one, or {as_number} to confirm."
        warning = ValueProblem(profile.examples["number"], f"a number that could be a spreadsheet's date. {advice}")
    if "whole" in profile.all_are:
        return ColumnType(pa.int64(), profile.missing, warning=warning)
    return ColumnType(pa.float64(), profile.missing, partial(values.numbers, decimal=decimal), warning)


def _dates(profile: Profile, styles: Styles, forced: bool) -> ColumnType:
    if profile.shares["number"] > profile.shares["date"]:
        decimal, warning = styles.choose("number", profile, forced)
        arrow_type = pa.date32() if "whole" in profile.all_are else pa.timestamp("us")
        return ColumnType(arrow_type, profile.missing, partial(values.spreadsheet_times, decimal=decimal), warning)
    if value := profile.examples.get("unclear century"):
        raise ValueProblem(value, "whose year could be in either century. Save the dates with four-digit years.")
    day_first, warning = styles.choose("date", profile, forced)
    timestamp = pa.timestamp("us", "UTC" if "zone" in profile.examples else None)
    arrow_type = timestamp if "time" in profile.examples else pa.date32()
    return ColumnType(arrow_type, profile.missing, partial(values.times, day_first=day_first), warning)
