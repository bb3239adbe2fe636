"""Decides each column's type from its survey, or says which value stands in the way and which option settles it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.store.text_files import spellings
from pu_spark.store.text_files.options import ColumnType
from pu_spark.store.text_files.survey import Kind, Parser, Survey, without

_A_DAY = 86_400 * 10**6  # microseconds


@dataclass
class Doubt(Exception):
    """Reads as "Column 'c' holds <value> on line 7 of f.csv, <what>. <fix>"."""

    value: str
    what: str
    fix: str


@dataclass(frozen=True)
class Typed:
    type: pa.DataType
    convert: Parser
    remark: Doubt | None = None


@dataclass(frozen=True)
class Habits:
    """How the file writes what its ambiguous columns leave open."""

    decimal: object
    day_first: object

    @classmethod
    def of(cls, surveys: list[Survey], separators: set[str]) -> "Habits":
        def shown_by(kinds: list[Kind]) -> set[object]:
            return {kind.ways[0] for kind in kinds if len(kind.ways) == 1 and kind.alike and not kind.unlike}

        decimals, orders = shown_by([each.number for each in surveys]), shown_by([each.date for each in surveys])
        # Those who group thousands with points seldom separate cells with commas.
        twofold = "".join(each.number.twofold or "" for each in surveys)
        if separators == {","} and "." in twofold and ("," not in twofold or decimals):
            decimals.add(".")
        return cls(*(ways.pop() if len(ways) == 1 else None for ways in (decimals, orders)))


def as_written() -> Typed:
    return Typed(pa.string(), lambda values: without(values, pa.array([""])))


def as_group(survey: Survey) -> Typed:
    """`NA` is a value among codes such as NZ and US, and in a column that marks its gaps by leaving them empty."""
    keeps_na = survey.is_two_capitals or "" in survey.markers
    missing = pa.array([marker for marker in spellings.MISSING_TEXT if marker != "NA" or not keeps_na])
    return Typed(pa.string(), lambda values: without(values, missing))


def as_category(survey: Survey, remark: Doubt | None = None) -> Typed:
    nulled = as_group(survey).convert

    def convert(values: pa.Array) -> pa.Array:
        if not pc.all(pc.string_is_ascii(values)).as_py():
            values = pc.replace_substring(pc.utf8_normalize(values, "NFC"), "\xa0", " ")
        return nulled(values)

    return Typed(pa.string(), convert, remark)


def check_not_mangled(survey: Survey) -> None:
    if value := survey.examples.get("mangled"):
        raise Doubt(
            value,
            "an id that a spreadsheet has rounded",
            "Its digits are lost: export the ids again, and import that column into the spreadsheet as text.",
        )


def typed(name: str, survey: Survey, habits: Habits, given: ColumnType | None) -> Typed:
    def option(type_: str) -> str:
        return f"`csv.types: {{{name if name.isidentifier() else json.dumps(name, ensure_ascii=False)}: {type_}}}`"

    if not survey.filled:
        return Typed(pa.null(), lambda values: pa.nulls(len(values)))
    if given == "date" or (given is None and 2 * survey.date.alike > survey.filled):
        return _dates(survey, habits, option, forced=bool(given))
    if given == "number":
        return _numbers(survey, habits, option, forced=True)
    if 2 * survey.number.alike >= survey.filled:
        if not survey.number.unlike and (code := survey.examples.get("code")):
            fix = f"Set {option('number')} if it holds amounts, or {option('text')} to confirm."
            return as_category(survey, Doubt(code, "so it is read as codes, not numbers", fix))
        return _numbers(survey, habits, option, forced=False)
    if survey.other.ways:
        type_ = survey.other.ways[0]
        return Typed(type_, lambda values: survey.other.parsers[type_](without(values)))
    if 2 * survey.with_unit + 10 * survey.number.alike > survey.filled:
        fix = f"If it holds amounts, remove any units and set {option('number')}. Or set {option('text')} to confirm."
        return as_category(survey, Doubt(str(survey.number.unlike), "so it is read as a category, not numbers", fix))
    return as_category(survey)


def _way(kind: Kind, habit: object, noun: str, fix: str, option: Callable[[str], str], forced: bool) -> object:
    """The one way of writing that the column allows, or else the file's."""
    ways = kind.ways
    if (kind.unlike or not ways) and not forced:
        advice = f"Correct it, or set {option(noun)} to read such values as missing, or {option('text')} for codes."
        if kind.unlike:
            raise Doubt(kind.unlike, f"among {noun}s", advice)
        value = kind.misfits.get(habit) or list(kind.misfits.values())[-1]
        raise Doubt(value, f"which is no {noun} in the way that the others are written", advice)
    # The way that held out longest is the likelier.
    ways = ways or [habit if habit in kind.parsers else list(kind.misfits)[-1]]
    if len(ways) == 1 or kind.twofold is None:
        return habit if habit in ways else ways[0]
    if habit is None:
        raise Doubt(kind.twofold, "which can be read in two ways", fix)
    return habit


def _dropped(kind: Kind, way: object) -> Doubt | None:
    value = kind.unlike or kind.misfits.get(way)
    return Doubt(value, "which is read as missing, as are any like it", "") if value else None


def _numbers(survey: Survey, habits: Habits, option: Callable[[str], str], forced: bool) -> Typed:
    fix = "Set `csv.decimal` to the mark before the fraction: '.' or ','."
    way = _way(survey.number, habits.decimal, "number", fix, option, forced)
    if len(survey.signs) > 1 and not forced:
        first, second = list(survey.signs.values())[:2]
        advice = f"Use one unit, or set {option('number')} to read 5% as 0.05 and ignore currencies."
        raise Doubt(second, f"but also '{first}'", advice)
    remark = _dropped(survey.number, way)
    if errors := sorted(survey.markers.intersection(spellings.SPREADSHEET_ERRORS)):
        remark = remark or Doubt(errors[0], "a spreadsheet error, which is read as missing", "")
    if survey.is_serial and not forced and "" in survey.signs:
        fix = f"Set {option('date')} if it is one, or {option('number')} to confirm."
        remark = remark or Doubt(survey.signs[""], "which is read as a number, but could be a spreadsheet's date", fix)
    if survey.is_whole:
        return Typed(pa.int64(), lambda values: without(values).cast(pa.int64()), remark)
    return Typed(pa.float64(), lambda values: survey.number.parsers[way](without(values)), remark)


def _dates(survey: Survey, habits: Habits, option: Callable[[str], str], forced: bool) -> Typed:
    if forced and survey.number.alike > survey.date.alike:
        return _serial_dates(survey, _numbers(survey, habits, option, forced))
    if value := survey.examples.get("century"):
        raise Doubt(value, "whose year could be in either century", "Save the dates with four-digit years.")
    fix = "Set `csv.day_first` to true for day/month/year, or to false for month/day/year."
    way = _way(survey.date, habits.day_first, "date", fix, option, forced)
    stamp = pa.timestamp("us", "UTC" if "zone" in survey.examples else None)
    type_ = stamp if "time" in survey.examples else pa.date32()
    parse = survey.date.parsers[way]
    return Typed(type_, lambda values: parse(without(values)).cast(stamp).cast(type_), _dropped(survey.date, way))


def _serial_dates(survey: Survey, days: Typed) -> Typed:
    """A spreadsheet counts days from the end of 1899, and keeps times to about a millisecond."""
    type_ = pa.date32() if survey.is_whole else pa.timestamp("us")

    def convert(values: pa.Array) -> pa.Array:
        since_1970 = pc.subtract(days.convert(values).cast(pa.float64(), safe=False), 25_569)
        possible = pc.if_else(pc.less(pc.abs(since_1970), 3e6), since_1970, None)
        return (
            pc.round(pc.multiply(possible, _A_DAY), -3).cast(pa.int64(), safe=False).cast("timestamp[us]").cast(type_)
        )

    return Typed(type_, convert, days.remark)
