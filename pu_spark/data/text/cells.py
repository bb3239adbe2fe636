"""Copies a file's cells, as text, to scratch files, so that a table need not fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
from pyarrow import feather

from pu_spark.core.errors import InputError
from pu_spark.core.journal import Warn
from pu_spark.data.text.delimited import delimited_cells
from pu_spark.data.text.files import TextFile, open_text
from pu_spark.data.text.header import find_header
from pu_spark.data.text.json_lines import json_cells
from pu_spark.data.text.options import TextColumns, TextOptions, is_among, name_key
from pu_spark.features.columns import MAX_FEATURES

LINE = "Line"  # the column of line numbers; no column's key has a capital
_HEAD_LINES = 300
_MAX_COLUMNS = 2 * MAX_FEATURES  # leaves room for columns that are excluded


@dataclass(frozen=True)
class FileCells:
    name: str
    separator: str | None  # None for JSON
    table: pa.Table  # its columns go by `name_key`, which is how those of different files bind
    names: dict[str, str]  # the name of each key
    unnamed: set[str]  # the keys whose names are made up

    def column(self, key: str) -> pa.ChunkedArray:
        """Return a column's cells, of which there are none if the file lacks it."""
        return self.table[key] if key in self.names else pa.chunked_array([], pa.string())


def read_cells(
    file: TextFile, options: TextOptions, columns: TextColumns, warn: Warn, most: int, scratch: Path
) -> FileCells | None:
    """Return the cells of at most `most` rows, or None if the file holds nothing."""
    with open_text(file, options.encoding) as text:
        if file.is_json:
            return _stored(file, None, json_cells(file.name, text, most), columns, scratch)
        lines = (line.removeprefix("\ufeff") for line in text)
        head = list(islice(lines, (options.skip_rows or 0) + _HEAD_LINES))
        if head and head[0].count("\0") > len(head[0]) // 4:
            raise UnicodeError("it is full of zero bytes")
        header = find_header(file.name, head, options, columns, warn)
        if not header:
            return None
        tables = delimited_cells(file.name, chain(head, lines), header, most)
        return _stored(file, header.dialect.separator, tables, columns, scratch)


def _stored(
    file: TextFile, separator: str | None, tables: Iterable[pa.Table], columns: TextColumns, scratch: Path
) -> FileCells | None:
    parts = []
    for table in tables:
        if table.num_columns - 1 > _MAX_COLUMNS:
            raise InputError(f"{file.name} has over {_MAX_COLUMNS:,} columns, which is the limit for text.")
        for name, value in file.partition.items():
            if not is_among(name, table.column_names[1:]):
                table = table.append_column(name, pa.repeat(value or "", len(table)))
        given = table.column_names[1:]
        names = _names_by_key(file.name, given, columns)
        path = str(scratch / uuid4().hex)
        feather.write_feather(table.rename_columns([LINE, *names]), path, "uncompressed")
        parts.append(feather.read_table(path, memory_map=True))
    if not parts:
        return None
    unnamed = names.keys() - set(map(name_key, given))
    return FileCells(file.name, separator, pa.concat_tables(parts, promote_options="default"), names, unnamed)


def _names_by_key(file: str, given: list[str], columns: TextColumns) -> dict[str, str]:
    """Return a name for each column. One that has none, or that repeats another, goes by its position."""
    names: dict[str, str] = {}
    for position, written in enumerate(given, 1):
        name = written or f"column{position}"
        if name_key(name) in names:
            if written and columns.matters(name):
                raise InputError(f"{file} has several columns called '{name}'. Rename all but one.")
            name = f"{name} (column{position})"
        names[name_key(name)] = name
    return names
