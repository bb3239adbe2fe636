"""The ways that values are written. Each parser takes text, and gives null for a value that is written otherwise."""

from contextlib import suppress

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

MISSING_TEXT = ["", "?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "<NA>"]
SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Among words, these can be levels of their own.
MISSING_VALUE = [*MISSING_TEXT, *SPREADSHEET_ERRORS, "None", "none", "na", "Na", "n.a.", "Null", "NaT", "-", "--", "."]

SIGN = r"[%$€£¥₹₩₽]"
_GAP = r"[ \x{a0}\x{202f}\x{2009}'\x{2019}]"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
# In India, the groups before the last have two digits.
_GROUPED = {
    ".": rf"[1-9]\d{{0,2}}(((,|{_GAP})\d{{3}})+|(,\d\d)+,\d{{3}})(\.\d*)?",
    ",": rf"[1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+(,\d*)?",
}
_DIGITS = rf"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|{'|'.join(_GROUPED.values())}|(?i:inf|infinity)"
LIKE_NUMBER = rf"^[-+(\x{{2212}}]?({SIGN}{_GAP}?-?)?({_DIGITS})({_GAP}?{SIGN})?\)?$"
WITH_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°][\pL/²³]{0,7}$|^[A-Z]{3} \d[\d.,]*$"
CODE = r"^(0\d+|\d{20,})$"  # digits that a number would not keep
DOUBTFUL_CENTURY = r"^\d\d?[-/. ]\w+[-/. ]([45]\d|6[0-8])($|,?[ T])"  # these years would be read as 2040 to 2068
TWO_CAPITALS = r"^[A-Z]{2}$"
SERIAL_DATE = r"^[34]\d{4}([.,]\d+)?$"  # 1982 to 2036, in a spreadsheet's count of days
MANGLED_ID = r"^\d([.,]\d+)?[eE]\+\d+$"

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_NAMED = rf"\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
LIKE_DATE = rf"^({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})($|,?[ T]\d\d?:)"
WITH_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z", " %H:%M:%S%z"]
_NAMED_FORMATS = [f"%d{gap}{month}{gap}{year}" for gap in " -" for month in ("%b", "%B") for year in ("%y", "%Y")]


def matching(values: pa.Array, pattern: str) -> pa.Array:
    return values.filter(pc.match_substring_regex(values, pattern))


def all_match(values: pa.Array, pattern: str) -> bool:
    return not any(pc.match_substring_regex(some, pattern).false_count for some in (values[:20], values))


def _where(values: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, pattern), values, None)


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """The quick way, for a batch that is all plain. A cast that fails is slow, so a few values go first."""
    with suppress(pa.ArrowInvalid):
        values[:50].cast(type_)
        return values.cast(type_)
    return None


def integers(values: pa.Array) -> pa.Array | None:
    """None unless all are plain whole numbers. Arrow alone would also take hexadecimal."""
    return _cast(values, pa.int64()) if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(values, "-"))).as_py() else None


def numbers(values: pa.Array, decimal: str) -> pa.Array:
    thousands = "," if decimal == "." else "."
    if not pc.match_substring(values, thousands).true_count:
        quick = _cast(values if decimal == "." else pc.replace_substring(values, ",", "."), pa.float64())
        if quick is not None:
            return quick
    text = pc.replace_substring_regex(_where(values, LIKE_NUMBER), r"^\((.*)\)$", r"-\1")
    text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), rf"{_GAP}?{SIGN}{_GAP}?", "")
    is_grouped = pc.match_substring_regex(text, rf"^[-+]?({_GROUPED[decimal]})$")
    ungrouped = pc.replace_substring_regex(text, f"[{thousands}]|{_GAP}", "")
    text = pc.replace_substring(pc.if_else(is_grouped, ungrouped, _where(text, f"^[^{thousands}]*$")), ",", ".")
    # Dividing by 100 would round a second time.
    text = pc.if_else(pc.match_substring(values, "%"), pc.binary_join_element_wise(text, "e-2", ""), text)
    return _where(text, _PLAIN).cast(pa.float64())


def booleans(values: pa.Array) -> pa.Array:
    return _where(pc.ascii_lower(values), "^(true|false)$").cast(pa.bool_())


def _by_sql(database: duckdb.DuckDBPyConnection, values: pa.Array, expression: str) -> pa.Array:
    distinct = values.dictionary_encode()
    parsed = database.from_arrow(pa.table({"v": distinct.dictionary})).select(expression).to_arrow_table()
    return parsed[0].combine_chunks().take(distinct.indices)


def times(values: pa.Array, day_first: bool, database: duckdb.DuckDBPyConnection) -> pa.Array:
    """In microseconds. A time with no zone counts as UTC. Nobody who writes dates with dots puts the month first."""
    orders = ["%d/%m/", "%d-%m-"] if day_first else ["%m/%d/", "%m-%d-"]
    year_last = [order + year for order in [*orders, "%d.%m."] for year in ("%y", "%Y")]
    named = [*_NAMED_FORMATS, "%b %d %Y", "%B %d %Y"]

    def parsed(dates: list[str]) -> str:
        formats = [date + time for time in _TIMES for date in dates]
        plain, zoned = ([each for each in formats if ("%z" in each) == zone] for zone in (False, True))
        return f"epoch_us(try_strptime(replace(v, ',', ''), {plain})), epoch_us(try_strptime(v, {zoned}))"

    expression = f"""CASE
        WHEN regexp_matches(v, '^{_YEAR_FIRST}')
        THEN coalesce(epoch_us(try_cast(v AS TIMESTAMPTZ)), {parsed(["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"])})
        ELSE coalesce({parsed(year_last + named)}) END"""
    return _by_sql(database, _where(values, LIKE_DATE), expression)


def lists(values: pa.Array, item: str, database: duckdb.DuckDBPyConnection) -> pa.Array:
    """JSON arrays whose items are all DOUBLE or all VARCHAR."""
    one = r'"(?:[^"\\]|\\.)*"' if item == "VARCHAR" else r"-?\d[-+\d.eE]*|NaN|true|false"
    text = _where(values, rf"^\[\s*(({one}|null)\s*(,\s*({one}|null)\s*)*)?\]$")
    parsed = _by_sql(database, text, f"try_cast(try_cast(v AS JSON) AS {item}[])")
    return parsed.cast(pa.list_(pa.string() if item == "VARCHAR" else pa.float64()))
