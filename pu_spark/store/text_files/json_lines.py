"""The values of a JSON Lines file as text, so that ids keep their spelling and columns are typed as a CSV's are."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.store.text_files.files import TextFile
from pu_spark.store.text_files.options import FileOptions, Wanted, folded, tidy

_CELLS_AT_ONCE = 500_000
_folded = lru_cache(100_000)(folded)


class _Number(str):
    """A number as it is written. Parsing it would round a long id."""


class _Object(list[tuple[str, Any]]):
    """An object's pairs. A dict would let the last of two equal keys win."""


def _as_json(value: Any) -> str:
    if isinstance(value, _Object):
        return "{" + ",".join(f"{json.dumps(key)}:{_as_json(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value)


class JsonLines:
    separator = ","

    def __init__(self, file: TextFile, options: FileOptions, wanted: Wanted) -> None:
        self.file, self._encoding, self._wanted = file, options.encoding, wanted
        self._spellings: dict[str, str] = {}
        self.unnamed: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(self._spellings.values())

    def _rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_int=_Number, parse_float=_Number)
        with self.file.opened(self._encoding) as lines:
            for line, text in enumerate(lines, 1):
                if text.isspace():
                    continue
                try:
                    record, problem = decoder.decode(text), "it is another kind of value"
                except json.JSONDecodeError as error:
                    record, problem = None, f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
                if not isinstance(record, _Object):
                    raise InputError(
                        f"Line {line} of {self.file.name} is not a JSON object: {problem}. JSON Lines has one whole "
                        "object on each line. `jq -c '.[]'` makes that of an array."
                    )
                yield line, self._cells(record, "", {}, line)

    def _cells(self, record: _Object, prefix: str, cells: dict[str, str], line: int) -> dict[str, str]:
        """A nested object gives columns such as address.city."""
        for key, value in record:
            if isinstance(value, _Object):
                self._cells(value, f"{prefix}{key}.", cells, line)
                continue
            name = _folded(prefix + key)
            if name not in self._spellings:
                self._spellings[name] = tidy(prefix + key)
            if name in cells and self._wanted.matters(name):
                raise InputError(f"Line {line} of {self.file.name} has the key '{prefix}{key}' twice. Remove one.")
            cells[name] = value if isinstance(value, str) else "" if value is None else _as_json(value)
        return cells

    def parts(self, database: duckdb.DuckDBPyConnection, scratch: Path) -> Iterator[dict[str, pa.Array]]:
        rows: list[dict[str, str]] = []
        for _, cells in self._rows():
            rows += [cells] if cells else []
            if len(rows) * len(self._spellings) >= _CELLS_AT_ONCE:
                yield self._part(rows)
                rows = []
        if rows:
            yield self._part(rows)

    def _part(self, rows: list[dict[str, str]]) -> dict[str, pa.Array]:
        try:
            return {
                name: pc.utf8_trim_whitespace(pa.array([row.get(key, "") for row in rows], pa.string()))
                for key, name in self._spellings.items()
            }
        except UnicodeEncodeError as error:
            raise InputError(f"{self.file.name} holds half of a character, in {error.object[:80]!a}.") from None

    def line_of(self, name: str, value: str) -> int | None:
        return next((line for line, cells in self._rows() if cells.get(_folded(name), "").strip() == value), None)

    def second_header_advice(self, line: int) -> str:
        return ""
