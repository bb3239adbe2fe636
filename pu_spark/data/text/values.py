"""Parses cells as numbers, times and arrays. A cell that is written otherwise becomes null."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

MISSING_TEXT = ["", "?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "<NA>"]
SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Among words, the further ones can be categories.
MISSING_VALUES = [*MISSING_TEXT, *SPREADSHEET_ERRORS, "None", "none", "na", "Na", "n.a.", "Null", "NaT", "-", "--", "."]
ROUNDED_ID = r"^\d([.,]\d+)?[eE]\+\d+$"  # as a spreadsheet shows a long number

SIGN = r"[%$€£¥₹₩₽]"
_GAP = r"[ \x{a0}\x{202f}\x{2009}'\x{2019}]"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
# By decimal mark. In India, the groups before the last have two digits.
_GROUPED = {
    ".": rf"[1-9]\d{{0,2}}(((,|{_GAP})\d{{3}})+|(,\d\d)+,\d{{3}})(\.\d*)?",
    ",": rf"[1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+(,\d*)?",
}
_DIGITS = rf"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|{'|'.join(_GROUPED.values())}|(?i:inf|infinity)"
NUMBER = rf"^[-+(\x{{2212}}]?({SIGN}{_GAP}?-?)?({_DIGITS})({_GAP}?{SIGN})?\)?$"

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
DATE = rf"^({_YEAR_FIRST}|{_YEAR_LAST}|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})($|,?[ T]\d\d?:)"
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]

_ARRAY = r"^\[\s*(({0}|null)\s*(,\s*({0}|null)\s*)*)?\]$"
NUMBER_ARRAY = _ARRAY.format(r"-?\d[-+\d.eE]*|NaN|true|false")
STRING_ARRAY = _ARRAY.format(r'"([^"\\]|\\.)*"')


def without(cells: pa.Array, missing: Collection[str]) -> pa.Array:
    """Return the cells with null for each that marks a missing value."""
    return pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells) if missing else cells


def try_cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """Return the cells as Arrow reads them, or None if it cannot read all."""
    with suppress(pa.ArrowInvalid):
        cells[:50].cast(to)  # a cast that fails is slow, so a few cells go first
        return cells.cast(to)
    return None


def numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Return floats, correctly rounded, of numbers that are written with this decimal mark."""
    thousands = "," if decimal == "." else "."
    # Arrow knows only decimal points, so commas become points, and points something that it rejects.
    swapped = cells if decimal == "." else pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    if (plain := try_cast(swapped, pa.float64())) is not None:
        return plain
    text = pc.replace_substring_regex(_only(cells, NUMBER), r"^\((.*)\)$", r"-\1")
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, rf"{_GAP}?{SIGN}{_GAP}?", "")
    is_grouped = pc.match_substring_regex(text, rf"^[-+]?({_GROUPED[decimal]})$")
    ungrouped = pc.replace_substring_regex(text, f"[{thousands}]|{_GAP}", "")
    text = pc.if_else(is_grouped, ungrouped, _only(text, f"^[^{thousands}]*$"))
    text = pc.replace_substring(text, ",", ".")
    # Dividing by 100 would round a second time.
    text = pc.if_else(pc.match_substring(cells, "%"), pc.replace_substring_regex(text, "(.)$", r"\1e-2"), text)
    return _only(text, _PLAIN).cast(pa.float64())


def times(cells: pa.Array, day_first: bool) -> pa.Array:
    """Return timestamps. A time with a zone is moved to UTC, and one without stays as it is."""
    if (plain := try_cast(cells, pa.timestamp("us"))) is not None:
        return plain
    starts = ["%d/%m/", "%d-%m-"] if day_first else ["%m/%d/", "%m-%d-"]
    # Nobody who writes dates with dots puts the month first.
    starts += ["%d.%m.", "%d %b ", "%d-%b-", "%d %B ", "%d-%B-", "%b %d ", "%B %d "]
    year_last = [start + year for start, year in product(starts, ["%y", "%Y"])]

    def parse(dates: list[str]) -> str:
        zoneless = [date + clock for clock, date in product(_CLOCKS, dates)]
        zoned = [date + clock for clock, date in product([" %H:%M:%S %z", " %H:%M:%S%z"], dates)]
        return f"epoch_us(try_strptime(replace(cell, ',', ''), {zoneless})), epoch_us(try_strptime(cell, {zoned}))"

    expression = f"""CASE WHEN regexp_matches(cell, '^{_YEAR_FIRST}')
        THEN coalesce(epoch_us(try_cast(cell AS TIMESTAMPTZ)), {parse(["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"])})
        ELSE coalesce({parse(year_last)}) END"""
    return _select(expression, _only(cells, DATE)).cast(pa.timestamp("us"))


def spreadsheet_times(cells: pa.Array, decimal: str) -> pa.Array:
    """Return timestamps of days since the end of 1899, to the millisecond that a spreadsheet keeps."""
    milliseconds = "CASE WHEN abs(cell) < 3e6 THEN round((cell - 25569) * 86400000)::BIGINT END"
    return _select(milliseconds, numbers(cells, decimal)).cast(pa.timestamp("ms"))


def arrays(cells: pa.Array, item: str) -> pa.Array:
    """Return lists of JSON arrays whose items are of this SQL type."""
    return _select(f"try_cast(try_cast(cell AS JSON) AS {item}[])", cells)


def normalized(cells: pa.Array) -> pa.Array:
    """Return strings in which each accent and space is written in one way."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    # Arrow's own `utf8_normalize` leaves accents apart in its older versions.
    coded = cells.dictionary_encode()
    texts = [unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in coded.dictionary.to_pylist()]
    return pa.array(texts, cells.type).take(coded.indices)


def _only(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)


def _select(expression: str, cells: pa.Array) -> pa.Array:
    """Return what a DuckDB expression makes of each `cell`. It runs once for each distinct one."""
    distinct = cells.dictionary_encode()
    with _database().cursor() as cursor:
        parsed = cursor.from_arrow(pa.table({"cell": distinct.dictionary})).select(expression).to_arrow_table()
    return parsed[0].combine_chunks().take(distinct.indices)


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    return database.execute("SET GLOBAL TimeZone = 'UTC'")
