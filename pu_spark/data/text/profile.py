"""Sums up what one column holds, so that its type can be chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.data.text import values

# The two styles in which each kind of value is written: its decimal mark, or whether its day comes first.
STYLES: dict[str, list[Any]] = {"number": [".", ","], "date": [True, False]}
_PARSERS: dict[str, Callable[[pa.Array, Any], pa.Array]] = {"number": values.numbers, "date": values.times}

_KINDS = {
    "number": values.NUMBER,
    "date": values.DATE,
    "measure": r"^[-+]?\d[\d.,]* ?[\pL°][\pL/²³]{0,7}$|^[A-Z]{3} \d[\d.,]*$",
}
_CODE = r"^(0\d+|\d{20,})$"  # digits that a number would not keep
# What is looked for among the values of each kind.
_TRAITS = {
    "number": {
        "code": _CODE,
        # 1,2 could be a list and 1.2 a version, but these can only be amounts.
        "amount": rf"{values.SIGN}|\d[eE][-+]|,\d{{3}}\.\d|\.\d{{3}},\d|^-?0,0\d|^0\.\d{{3}}|^-\d+\.|\.\d{{5}}",
    },
    "date": {
        "time": r"\d:\d",
        "zone": r":\d\d(\.\d+)?( ?[-+]\d| ?Z$| ?[A-Za-z]{3})",
        "unclear century": r"^\d\d?[-/. ]\w+[-/. ]([45]\d|6[0-8])($|,?[ T])",
        "full date with /": r"^\d\d?/\d\d?/\d{4}",
        "full date with -": r"^\d\d?-\d\d?-\d{4}",
    },
}
# What all values must be like for the column to be of that kind.
_COLUMN_PATTERNS = {
    "two capitals": r"^[A-Z]{2}$",
    "boolean": r"^(?i:true|false)$",
    "day count": r"^[34]\d{4}([.,]\d+)?$",  # 1982 to 2036 in a spreadsheet
    "number array": values.NUMBER_ARRAY,
    "string array": values.STRING_ARRAY,
}


@dataclass
class ValueProblem(Exception):
    """Reads as "Column 'c' holds <value> on line 7 of f.csv, <explanation>"."""

    value: str
    explanation: str
    file: str | None = None  # None for the first that holds the value


class Profile:
    """The shares and examples from which a column's type is chosen."""

    def __init__(self, name: str, cells: pa.ChunkedArray, is_text: bool = False) -> None:
        is_missing = pc.is_in(cells, pa.array([*values.MISSING_VALUES, None]))
        marks = cells.filter(is_missing).unique()
        filled = cells.filter(pc.invert(is_missing)) if len(marks) else cells
        self.name = name
        self.is_empty = not len(filled)
        self.missing = set(marks.drop_null().to_pylist())  # the marks of missing values that occur
        self.all_are = {trait for trait, pattern in _COLUMN_PATTERNS.items() if _all_match(filled, pattern)}
        self.shares = dict.fromkeys(_KINDS, 0.0)  # of the filled cells
        self.examples: dict[str, str] = {}  # the first value of each kind, and with each trait
        self.proofs: dict[str, dict[Any, str]] = {kind: {} for kind in STYLES}  # a value that only this style reads
        self.signs: list[str] = []  # a number with each of %, $ and the like, or with none
        self.date_forms: list[str] = []  # a date in each form, such as 2024-01-31 and 31.01.2024
        if is_text:
            self._note("rounded id", _matching(filled, values.ROUNDED_ID))
        elif not self.is_empty:
            self._add_kinds(self._telling(filled.cast(pa.large_string()).combine_chunks()))

    def _telling(self, cells: pa.Array) -> pa.Array:
        """Return the cells that need a close look. Among plain numbers, which are the common case, those are few."""
        plain = values.try_cast(cells, pa.float64())
        if plain is None or pc.is_nan(plain).true_count:
            return cells
        if values.try_cast(cells, pa.int64()) is not None:
            self.all_are.add("whole")
        elif not _matching(cells[:200], r"\.(\d\d?|\d{4,})$|^-?0\."):  # the first few leave the decimal mark open
            return cells
        codes = _matching(cells.filter(pc.ascii_is_decimal(cells)), _CODE)
        return pa.concat_arrays([cells[:200], codes[:1]])

    def _add_kinds(self, cells: pa.Array) -> None:
        distinct, repeats = cells.value_counts().flatten()
        for kind, pattern in _KINDS.items():
            is_kind = pc.match_substring_regex(distinct, pattern)
            found = distinct.filter(is_kind)
            self.shares[kind] = pc.sum(repeats.filter(is_kind), min_count=0).as_py() / len(cells)
            self._note(kind, found)
            self._note(f"not a {kind}", distinct.filter(pc.invert(is_kind)))
            if kind in STYLES and len(found):
                self._add_traits(kind, found)
            if len(found) == len(distinct):  # no other kind is left, and each pattern takes a while to compile
                break

    def _add_traits(self, kind: str, cells: pa.Array) -> None:
        for trait, pattern in _TRAITS[kind].items():
            self._note(trait, _matching(cells, pattern))
        if kind == "number":
            self.signs = _one_of_each(cells, f"{values.SIGN}|$")
        else:
            self.date_forms = _one_of_each(cells, r"\D")
        first, second = (_PARSERS[kind](cells, style) for style in STYLES[kind])
        self._note(f"ambiguous {kind}", cells.filter(pc.not_equal(first, second)))
        # A value that neither style reads, such as 31/02/2024, speaks for neither.
        self._note(f"not a {kind}", cells.filter(pc.and_(first.is_null(), second.is_null())))
        for style, own, other in zip(STYLES[kind], [first, second], [second, first], strict=True):
            if proofs := cells.filter(pc.and_(own.is_valid(), other.is_null())):
                self.proofs[kind][style] = proofs[0].as_py()

    def _note(self, trait: str, cells: pa.Array) -> None:
        if len(cells):
            self.examples.setdefault(trait, cells[0].as_py())


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return not any(pc.match_substring_regex(chunk, pattern).false_count for chunk in cells.chunks)


def _one_of_each(cells: pa.Array, pattern: str) -> list[str]:
    """Return the first cell for each text that the pattern finds."""
    found = pc.extract_regex(cells, f"(?P<found>{pattern})").field(0)
    return [cells[found.index(text).as_py()].as_py() for text in found.unique()]
