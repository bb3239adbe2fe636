"""Gathers what a column holds, batch by batch over every row."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.data.text import values

# The styles in which each kind of value is written: its decimal mark, or whether its day comes first.
STYLES: dict[str, Sequence[Any]] = {"number": [".", ","], "date": [True, False]}
_PARSERS: dict[str, Callable[[pa.Array, Any], pa.Array]] = {"number": values.numbers, "date": values.times}

_NUMBER_TRAITS = {
    "code": r"^(0\d+|\d{20,})$",  # digits that a number would not keep
    # 1,2 could be a list and 1.2 a version, but these can only be amounts.
    "amount": rf"{values.SIGN}|\d[eE][-+]|,\d{{3}}\.\d|\.\d{{3}},\d|^-?0,0\d|^0\.\d{{3}}|^-\d+\.|\.\d{{5}}",
}
_DATE_TRAITS = {
    "time": r"\d:\d",
    "zone": r":\d\d(\.\d+)?( ?[-+]\d| ?Z$| ?[A-Za-z]{3})",
    "unclear century": r"^\d\d?[-/. ]\w+[-/. ]([45]\d|6[0-8])($|,?[ T])",
    "full date with /": r"^\d\d?/\d\d?/\d{4}",
    "full date with -": r"^\d\d?-\d\d?-\d{4}",
}
# What all values must be like for the column to be of that kind.
_COLUMN_PATTERNS = {
    "two capitals": r"^[A-Z]{2}$",
    "boolean": r"^(?i:true|false)$",
    "day count": r"^[34]\d{4}([.,]\d+)?$",  # 1982 to 2036 in a spreadsheet
    "number array": values.NUMBER_ARRAY,
    "string array": values.STRING_ARRAY,
}
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°][\pL/²³]{0,7}$|^[A-Z]{3} \d[\d.,]*$"


class Profile:
    """The counts and examples from which a column's type is chosen."""

    def __init__(self, is_text: bool) -> None:
        self.is_text = is_text
        self.all_are = {*_COLUMN_PATTERNS, "whole"}
        self.counts: Counter[str] = Counter()  # of values that are filled, a number, a date or with a unit
        self.examples: dict[str, str] = {}  # the first value with each trait
        self.signs: dict[str, str] = {}  # the first number with each of %, $ and the like, or with none
        self.missing: set[str] = set()  # the marks of missing values that occur

    def add(self, cells: pa.Array) -> None:
        is_missing = pc.is_in(cells, pa.array(values.MISSING_VALUES))
        if is_missing.true_count:
            self.missing.update(cells.filter(is_missing).unique().to_pylist())
            cells = cells.filter(pc.invert(is_missing))
        self.counts["filled"] += len(cells)
        for trait in self.all_are - {"whole"}:
            if pc.match_substring_regex(cells, _COLUMN_PATTERNS[trait]).false_count:
                self.all_are.remove(trait)
        if self.is_text:
            self._find(cells, {"rounded id": r"^\d([.,]\d+)?[eE]\+\d+$"})
        elif len(cells) and not self._add_plain_numbers(cells):
            self.all_are.discard("whole")
            tally = cells.value_counts()
            self._add_numbers(self._count("number", values.NUMBER, tally))
            dates = self._count("date", values.DATE, tally)
            self._find(dates, _DATE_TRAITS)
            self._try_styles("date", dates)
            self._count("with unit", _WITH_UNIT, tally)

    def _add_plain_numbers(self, cells: pa.Array) -> bool:
        """Add the batch if Arrow reads all of it as numbers. That is the common case, so it skips most patterns."""
        plain = values.try_cast(cells, pa.float64())
        if plain is None or pc.is_nan(plain).true_count:
            return False
        self.counts["number"] += len(cells)
        self.examples.setdefault("not a date", cells[0].as_py())
        self.signs.setdefault("", cells[0].as_py())
        if "whole" in self.all_are and values.try_cast(cells, pa.int64()) is None:
            self.all_are.discard("whole")
        digits = cells.filter(pc.ascii_is_decimal(cells))
        may_be_code = pc.or_(pc.starts_with(digits, "0"), pc.greater(pc.binary_length(digits), 19))
        self._find(digits.filter(may_be_code).unique(), _NUMBER_TRAITS)
        for some in (cells[:200], cells):  # the first few nearly always rule out the decimal comma
            if "only ." not in self.examples and "whole" not in self.all_are:
                self._add_numbers(some.unique())
        return True

    def _add_numbers(self, numbers: pa.Array) -> None:
        self._find(numbers, _NUMBER_TRAITS)
        self._try_styles("number", numbers)
        signs = pc.extract_regex(numbers, f"(?P<sign>{values.SIGN}|$)").field(0)
        for sign in signs.unique():
            self.signs.setdefault(sign.as_py(), numbers[signs.index(sign).as_py()].as_py())

    def _count(self, kind: str, pattern: str, tally: pa.StructArray) -> pa.Array:
        """Count the cells that look like this kind of value, and return the distinct ones."""
        cells, repeats = tally.flatten()
        matches = pc.match_substring_regex(cells, pattern)
        self.counts[kind] += pc.sum(repeats.filter(matches), min_count=0).as_py()
        self._note(f"not a {kind}", cells, pc.invert(matches))
        return cells.filter(matches)

    def _try_styles(self, kind: str, cells: pa.Array) -> None:
        if not len(cells):
            return
        first, second = (_PARSERS[kind](cells, style) for style in STYLES[kind])
        self._note(f"ambiguous {kind}", cells, pc.not_equal(first, second))
        # A value that neither style reads, such as 31/02/2024, speaks for neither.
        self._note(f"not a {kind}", cells, pc.and_(first.is_null(), second.is_null()))
        self._note(f"only {STYLES[kind][0]}", cells, pc.and_(first.is_valid(), second.is_null()))
        self._note(f"only {STYLES[kind][1]}", cells, pc.and_(first.is_null(), second.is_valid()))

    def _find(self, cells: pa.Array, patterns: dict[str, str]) -> None:
        for trait in patterns.keys() - self.examples.keys():
            self._note(trait, cells, pc.match_substring_regex(cells, patterns[trait]))

    def _note(self, trait: str, cells: pa.Array, has_trait: pa.Array) -> None:
        if trait not in self.examples and has_trait.true_count:
            self.examples[trait] = cells.filter(has_trait)[0].as_py()

    def proofs(self, kind: str) -> dict[Any, str]:
        """Return, for each style that has one, the first number or date that no other style reads."""
        return {style: self.examples[f"only {style}"] for style in STYLES[kind] if f"only {style}" in self.examples}
