"""Chooses each column's type from its profile, or names the value in the way and the option that settles it."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pu_spark.data.text import values
from pu_spark.data.text.options import TextColumns, TextOptions, is_among, name_key
from pu_spark.data.text.profile import STYLES, Profile

_STYLE_OPTIONS = {
    "number": "`csv.decimal` to the mark before the fraction: '.' or ','",
    "date": "`csv.day_first` to true for day/month/year, or to false for month/day/year",
}


@dataclass
class ValueProblem(Exception):
    """Reads as "Column 'c' holds <value> on line 7 of f.csv, <explanation>"."""

    value: str
    explanation: str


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


class TypeChooser:
    """Chooses the types of one table's columns, which can settle each other's decimal mark and day order."""

    def __init__(self, profiles: Collection[Profile], options: TextOptions, columns: TextColumns, commas: bool) -> None:
        self._profiles = profiles
        self._columns = columns
        self._commas = commas  # whether commas are all that separates cells
        self._given_types = {name_key(name): given for name, given in options.types.items()}
        self._given_styles = {"number": options.decimal, "date": options.day_first}

    def choose(self, name: str, profile: Profile) -> ColumnType:
        """Return the column's type, or raise a ValueProblem."""
        given = self._given_types.get(name_key(name))
        counts = profile.counts
        examples = profile.examples
        if "rounded id" in examples and is_among(name, [*self._columns.ids, *self._columns.groups]):
            advice = "Its digits are lost: export the ids again, and import them into the spreadsheet as text."
            raise ValueProblem(examples["rounded id"], f"an id that a spreadsheet has rounded. {advice}")
        if is_among(name, self._columns.groups) and not is_among(name, self._columns.ids):
            return ColumnType(pa.string(), category(profile).missing)
        if is_among(name, self._columns.ids) or given == "text":
            return ColumnType(pa.string(), [""])
        if profile.is_text:
            return category(profile)
        if not counts["filled"]:
            return ColumnType(pa.null(), [], lambda cells: pa.nulls(len(cells)))
        if given == "date" or (not given and 2 * counts["date"] > counts["filled"]):
            return self._dates(name, profile, forced=bool(given))
        confirm = f"If it holds amounts, set {_option(name, 'number')}. Or set {_option(name, 'text')} to confirm."
        if not given and "code" in examples and "not a number" not in examples:
            return category(profile, ValueProblem(examples["code"], f"so it is read as codes, not numbers. {confirm}"))
        if given or 2 * counts["number"] >= counts["filled"]:
            return self._numbers(name, profile, forced=bool(given))
        if "boolean" in profile.all_are:
            return ColumnType(pa.bool_(), profile.missing)
        if "number array" in profile.all_are:
            return ColumnType(pa.list_(pa.float64()), profile.missing, partial(values.arrays, item="DOUBLE"))
        if "string array" in profile.all_are:
            return ColumnType(pa.list_(pa.string()), profile.missing, partial(values.arrays, item="VARCHAR"))
        if (
            2 * counts["with unit"] + 10 * counts["number"] > counts["filled"]
        ):  # half have units, or a tenth are numbers
            explanation = f"so it is read as a category, not as numbers, which have no units. {confirm}"
            return category(profile, ValueProblem(examples["not a number"], explanation))
        return category(profile)

    def _numbers(self, name: str, profile: Profile, forced: bool) -> ColumnType:
        decimal, warning = self._style("number", name, profile, forced)
        if len(profile.signs) > 1 and not forced:
            first, second, *_ = profile.signs.values()
            advice = f"Use one unit, or set {_option(name, 'number')} to read 5% as 0.05 and ignore currencies."
            raise ValueProblem(second, f"but also '{first}'. {advice}")
        if not warning and (errors := profile.missing.intersection(values.SPREADSHEET_ERRORS)):
            warning = ValueProblem(min(errors), "a spreadsheet error, which is read as missing.")
        if not warning and not forced and "day count" in profile.all_are:
            advice = f"Set {_option(name, 'date')} if it is one, or {_option(name, 'number')} to confirm."
            warning = ValueProblem(profile.signs[""], f"a number that could be a spreadsheet's date. {advice}")
        if "whole" in profile.all_are:
            return ColumnType(pa.int64(), profile.missing, warning=warning)
        return ColumnType(pa.float64(), profile.missing, partial(values.numbers, decimal=decimal), warning)

    def _dates(self, name: str, profile: Profile, forced: bool) -> ColumnType:
        if profile.counts["number"] > profile.counts["date"]:
            decimal, warning = self._style("number", name, profile, forced)
            arrow_type = pa.date32() if "whole" in profile.all_are else pa.timestamp("us")
            return ColumnType(arrow_type, profile.missing, partial(values.spreadsheet_times, decimal=decimal), warning)
        if value := profile.examples.get("unclear century"):
            raise ValueProblem(value, "whose year could be in either century. Save the dates with four-digit years.")
        day_first, warning = self._style("date", name, profile, forced)
        timestamp = pa.timestamp("us", "UTC" if "zone" in profile.examples else None)
        arrow_type = timestamp if "time" in profile.examples else pa.date32()
        return ColumnType(arrow_type, profile.missing, partial(values.times, day_first=day_first), warning)

    def _style(self, kind: str, name: str, profile: Profile, forced: bool) -> tuple[Any, ValueProblem | None]:
        """Return the column's decimal mark or day order, and a warning if some values then become missing."""
        style = self._given_styles[kind]
        proofs = profile.proofs(kind)
        if style is None and len(proofs) == 2:
            first, second = proofs.values()
            advice = f"Correct one, or set {_STYLE_OPTIONS[kind]}, and {_option(name, kind)} to drop the other kind."
            raise ValueProblem(second, f"but also '{first}'. {advice}")
        if style is None:
            style = next(iter(proofs), None)
        misfits = (value for other, value in proofs.items() if other != style)
        unreadable = profile.examples.get(f"not a {kind}") or next(misfits, None)
        if unreadable and not forced:
            advice = f"set {_option(name, kind)} to read such values as missing, or {_option(name, 'text')} for codes"
            raise ValueProblem(unreadable, f"which is no {kind} like the others. Correct it, or {advice}.")
        if style is None and (ambiguous := profile.examples.get(f"ambiguous {kind}")):
            style = self._style_of_others(kind, ambiguous)
        warning = ValueProblem(unreadable, "which is read as missing, as are any like it.") if unreadable else None
        return STYLES[kind][0] if style is None else style, warning

    def _style_of_others(self, kind: str, ambiguous: str) -> Any:
        """Return the style that another column proves and that none contradicts, or raise a ValueProblem."""
        others = [each for each in self._profiles if each.proofs(kind) and f"not a {kind}" not in each.examples]
        styles = {style for each in others for style in each.proofs(kind)}
        # Those who group thousands with points seldom separate cells with commas.
        if kind == "number" and self._commas and "," not in styles and (styles or "." in ambiguous):
            return "."
        proof = "amount" if kind == "number" else f"full date with {'/' if '/' in ambiguous else '-'}"
        if len(styles) == 1 and any(proof in each.examples for each in others):
            return styles.pop()
        raise ValueProblem(ambiguous, f"which can be read in two ways. Set {_STYLE_OPTIONS[kind]}.")


def _option(name: str, value: str) -> str:
    key = name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
    return f"`csv.types: {{{key}: {value}}}`"
