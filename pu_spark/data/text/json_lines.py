"""Reads the values of a JSON Lines file as text, so that its columns are typed as a CSV's are."""

import json
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.data.text.options import name_key

_CELLS_AT_ONCE = 500_000


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("it has a key twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Decimal)  # Decimal keeps a number's digits


def json_cells(name: str, text: TextIO, most_rows: int) -> Iterator[pa.Table]:
    """Yield tables of the objects: their line numbers, and then a column for each key."""
    spellings: dict[str, str] = {}
    rows: dict[int, dict[str, str]] = {}
    filled_lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    for number, line in islice(filled_lines, most_rows):
        row = rows[number] = {}
        for spelling, cell in _flatten(_parse(line, f"Line {number} of {name}")):
            key = name_key(spelling)
            if key in row:
                raise InputError(f"Line {number} of {name} has the key '{spelling}' twice. Remove one.")
            spellings.setdefault(key, spelling.strip())
            row[key] = cell
        if len(rows) * len(spellings) >= _CELLS_AT_ONCE:
            yield _table(name, rows, spellings)
            rows = {}
    if spellings:
        yield _table(name, rows, spellings)


def _parse(line: str, place: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line.removeprefix("\ufeff"))
        if not isinstance(record, dict):
            raise ValueError("it is another kind of value")
    except ValueError as error:
        raise InputError(
            f"{place} is not a JSON object: {getattr(error, 'msg', error)}. JSON Lines has one whole object on each "
            "line. `jq -c '.[]'` makes that of an array."
        ) from None
    return record


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each name, such as address.city, with its value as text."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list | bool):
            yield prefix + key, json.dumps(value, default=float)
        else:
            yield prefix + key, "" if value is None else str(value)


def _table(name: str, rows: dict[int, dict[str, str]], spellings: dict[str, str]) -> pa.Table:
    try:
        columns = [pa.array([row.get(key, "") for row in rows.values()], pa.string()) for key in spellings]
    except UnicodeEncodeError as error:
        raise InputError(f"{name} holds half of a character, in {error.object[:80]!a}.") from None
    return pa.table([list(rows), *map(pc.utf8_trim_whitespace, columns)], ["line", *spellings.values()])
