"""What one column holds, gathered batch by batch over every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.store.text_files import spellings

Parser = Callable[[pa.Array], pa.Array]
_MISSING = pa.array(spellings.MISSING_VALUE)


def without(values: pa.Array, missing: pa.Array = _MISSING) -> pa.Array:
    is_missing = pc.is_in(values, missing)
    return pc.if_else(is_missing, None, values) if is_missing.true_count else values


@dataclass
class Kind:
    """A kind of value, and what speaks for and against each way of writing it."""

    parsers: dict[object, Parser]
    pattern: str | None = None  # of what a person would take for this kind
    alike: int = 0
    unlike: str | None = None  # the first value that a person would not take for this kind
    misfits: dict[object, str] = field(default_factory=dict)  # of the rest, the first that each way cannot read
    twofold: str | None = None  # the first value that two ways read differently

    @property
    def ways(self) -> list[object]:
        return [way for way in self.parsers if way not in self.misfits]

    def add(self, values: pa.Array) -> None:
        # Matching the pattern costs more than parsing, so it waits until a parser fails.
        if self.pattern and (self.unlike or not self.ways or not self._read(values, if_any_fits=True)):
            is_alike = pc.match_substring_regex(values, self.pattern)
            if is_alike.false_count:
                self.unlike = self.unlike or _first(values, pc.invert(is_alike))
            self._read(values := values.filter(is_alike))
        elif not self.pattern:
            self._read(values)
        self.alike += len(values)

    def _read(self, values: pa.Array, if_any_fits: bool = False) -> bool:
        read, misfits = [], {}
        for way in self.ways if len(values) else []:
            parsed = self.parsers[way](values[:20])
            parsed = parsed if parsed.null_count or len(values) <= 20 else self.parsers[way](values)
            if parsed.null_count:
                misfits[way] = _first(values, parsed.is_null())
            else:
                read.append(parsed)
        if read or not if_any_fits:
            self.misfits |= misfits
        if self.pattern and len(read) == 2 and not self.twofold and (differs := pc.not_equal(*read)).true_count:
            self.twofold = _first(values, differs)
        return bool(read)


def _first(values: pa.Array, mask: pa.Array) -> str:
    return values[pc.index(mask, True).as_py()].as_py()


class Survey:
    def __init__(self, decimals: Sequence[str], day_firsts: list[bool], database: duckdb.DuckDBPyConnection) -> None:
        self.number = Kind({way: partial(spellings.numbers, decimal=way) for way in decimals}, spellings.LIKE_NUMBER)
        self.date = Kind(
            {way: partial(spellings.times, day_first=way, database=database) for way in day_firsts}, spellings.LIKE_DATE
        )
        self.other = Kind(
            {pa.bool_(): spellings.booleans}
            | {
                pa.list_(type_): partial(spellings.lists, item=item, database=database)
                for item, type_ in (("DOUBLE", pa.float64()), ("VARCHAR", pa.string()))
            }
        )
        self.filled = self.with_unit = 0
        self.markers: set[str] = set()  # of missing values
        self.is_whole = self.is_two_capitals = self.is_serial = True
        self.signs: dict[str, str] = {}  # each of %, $ and the like, or none, with a value that has it
        self.examples: dict[str, str] = {}

    def add(self, values: pa.Array, is_text: bool) -> None:
        is_missing = pc.is_in(values, _MISSING)
        if is_missing.true_count:
            self.markers.update(values.filter(is_missing).unique().to_pylist())
            values = values.filter(pc.invert(is_missing))
        if not len(values):
            return
        self.filled += len(values)
        self.is_two_capitals = self.is_two_capitals and spellings.all_match(values, spellings.TWO_CAPITALS)
        if is_text:
            self._note("mangled", values, spellings.MANGLED_ID)
            return
        self.is_serial = self.is_serial and spellings.all_match(values, spellings.SERIAL_DATE)
        if spellings.integers(values) is not None:
            self.number.alike += len(values)
            self.signs.setdefault("", values[0].as_py())
        else:
            self.is_whole = False
            self.number.add(values)
            self._note_signs(values)
        self._add_to_others(values)

    def _add_to_others(self, values: pa.Array) -> None:
        self._note("code", values, spellings.CODE)
        if self.number.unlike is None:
            # A number is no date, truth value or list, which spares trying each on every column.
            self.other.misfits = dict.fromkeys(self.other.parsers, "")
            self.date.unlike = self.date.unlike or values[0].as_py()
            return
        self.date.add(values)
        self.other.add(values)
        if self.date.alike:
            self._note("time", values, r"\d:\d")
            self._note("century", values, spellings.DOUBTFUL_CENTURY)
            self._note("zone", values, spellings.WITH_ZONE)
        self.with_unit += len(spellings.matching(values, spellings.WITH_UNIT))

    def _note(self, what: str, values: pa.Array, pattern: str) -> None:
        if what not in self.examples and len(found := spellings.matching(values, pattern)):
            self.examples[what] = found[0].as_py()

    def _note_signs(self, values: pa.Array) -> None:
        if self.number.unlike:
            return
        has_sign = pc.match_substring_regex(values, spellings.SIGN)
        if has_sign.false_count:
            self.signs.setdefault("", _first(values, pc.invert(has_sign)))
        signed = values.filter(has_sign)
        signs = pc.extract_regex(signed, f"(?P<sign>{spellings.SIGN})").field(0)
        for sign in signs.unique():
            self.signs.setdefault(sign.as_py(), _first(signed, pc.equal(signs, sign)))
