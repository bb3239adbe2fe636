"""Reads files in two passes: the first spools and profiles their cells, and the second converts them."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.data.text.column_types import ColumnType, TypeChooser, ValueProblem, category
from pu_spark.data.text.delimited import delimited_cells
from pu_spark.data.text.files import TextFile, open_text
from pu_spark.data.text.header import MAX_COLUMNS, find_header
from pu_spark.data.text.json_lines import json_cells
from pu_spark.data.text.options import TextColumns, TextOptions, is_among, name_key
from pu_spark.data.text.profile import Profile

_HEAD_LINES = 300
_LINE = "Line"  # no column's key has a capital


class TextReader:
    """One reading of some files. Columns go by `name_key`, which is how those of different files bind."""

    def __init__(self, options: TextOptions, columns: TextColumns, warn: Callable[[str], None], scratch: Path) -> None:
        self._options = options
        self._columns = columns
        self._warn = warn
        self._scratch = scratch
        given_texts = [name for name, given in options.types.items() if given == "text"]
        self._texts = [*columns.ids, *columns.groups, *columns.words, *given_texts]
        self._names: dict[str, str] = {}
        self._profiles: dict[str, Profile] = {}
        self._unnamed: set[str] = set()
        self._keys_by_file: dict[str, set[str]] = {}
        self._separators: set[str] = set()
        self._spooled: dict[Path, str] = {}  # each batch of cells, with the name of its file

    def read(self, files: Sequence[TextFile], most_rows: int) -> Iterator[pa.Table]:
        for file in files:
            for table in self._cells(file, most_rows):
                self._spool(file, table)
                most_rows -= len(table)
            if not most_rows and self._names:
                break
        if not self._names:
            raise InputError(f"{files[0].name} is empty.")
        self._drop_unnamed()
        self._check_columns()
        types = self._choose_types()
        for path in self._spooled:
            table = feather.read_table(path, memory_map=False)
            path.unlink()
            held = set(table.column_names)
            cells = [table[key].combine_chunks() if key in held else pa.nulls(len(table), pa.string()) for key in types]
            yield pa.table(_on_all_cores(ColumnType.convert, types.values(), cells), list(self._names.values()))

    def _cells(self, file: TextFile, most_rows: int) -> Iterator[pa.Table]:
        with open_text(file, self._options.encoding) as text:
            if file.is_json:
                yield from json_cells(file.name, text, most_rows)
                return
            head = [line.removeprefix("\ufeff") for line in islice(text, (self._options.skip_rows or 0) + _HEAD_LINES)]
            if head and head[0].count("\0") > len(head[0]) // 4:
                raise UnicodeError("it is full of zero bytes")
            header = find_header(file.name, head, self._options, self._columns, self._scratch / "lines", self._warn)
            if header:
                self._separators.add(header.dialect.separator)
                yield from delimited_cells(file.name, head, text, header, most_rows)

    def _spool(self, file: TextFile, table: pa.Table) -> None:
        if table.num_columns - 1 > MAX_COLUMNS:
            raise InputError(f"{file.name} has over {MAX_COLUMNS:,} columns, which is the limit for text.")
        for name, value in file.partition.items():
            if not is_among(name, table.column_names[1:]):
                table = table.append_column(name, pa.repeat(value or "", len(table)))
        cells: dict[str, pa.Array] = {}
        for position, given in enumerate(table.column_names[1:], 1):
            name = given or f"column{position}"
            if name_key(name) in cells:
                if given and self._columns.matters(name):
                    raise InputError(f"{file.name} has several columns called '{name}'. Rename all but one.")
                name = f"{name} (column{position})"
            key = name_key(name)
            if name != given:
                self._unnamed.add(key)
            if key not in self._names:
                self._names[key] = name
                self._profiles[key] = Profile(is_among(name, self._texts))
            cells[key] = table[position].combine_chunks()
        _on_all_cores(Profile.add, [self._profiles[key] for key in cells], cells.values())
        self._keys_by_file.setdefault(file.name, set()).update(cells)
        path = self._scratch / f"{len(self._spooled)}.arrow"
        feather.write_feather(pa.table({_LINE: table[0], **cells}), path, "uncompressed", chunksize=len(table) or None)
        self._spooled[path] = file.name

    def _drop_unnamed(self) -> None:
        """Drop columns with no name, which are mostly row numbers, unless the caller names them or knows no ids."""
        for key in sorted(self._unnamed):
            is_filled = self._profiles[key].counts["filled"] > 0
            if is_among(key, [*self._columns.names, *self._options.types]) or (is_filled and not self._columns.ids):
                continue
            if is_filled and self._columns.matters(key):
                self._warn(f"A column has no name in the header, so it is not used. To use it, call it '{key}'.")
            del self._names[key], self._profiles[key]

    def _check_columns(self) -> None:
        for name in self._options.types:
            if name_key(name) not in self._names:
                hint = did_you_mean(name, self._names.values())
                raise InputError(f"Column '{name}' of `csv.types` is not in {min(self._keys_by_file)}. {hint}")
        gaps: dict[str, str] = {}
        for file, keys in self._keys_by_file.items():
            for name in (name for key, name in self._names.items() if key not in keys):
                if is_among(name, self._columns.required):
                    raise InputError(f"{file} lacks the column '{name}', which other files have. Add or rename it.")
                if self._columns.matters(name):
                    gaps.setdefault(name, file)
        if gaps:
            name, file = next(iter(gaps.items()))
            self._warn(
                f"Only some files have {listing(gaps)}, so the others get missing values. {file} lacks '{name}'."
            )

    def _choose_types(self) -> dict[str, ColumnType]:
        chooser = TypeChooser(self._profiles.values(), self._options, self._columns, self._separators <= {","})
        types: dict[str, ColumnType] = {}
        problems: dict[str, ValueProblem] = {}
        for key, name in self._names.items():
            try:
                types[key] = chooser.choose(name, self._profiles[key])
            except ValueProblem as problem:
                types[key] = category(self._profiles[key])
                if self._columns.matters(name):
                    problems[name] = problem
        if problems:
            first, *others = problems
            more = f" Also in doubt: {listing(others, 10)}." if others else ""
            raise InputError(self._explain(first, problems[first]) + more)
        for key, column in types.items():
            if column.warning and self._columns.matters(key):
                self._warn(self._explain(self._names[key], column.warning))
        return types

    def _explain(self, name: str, problem: ValueProblem) -> str:
        key = name_key(name)
        for path, file in self._spooled.items():
            table = feather.read_table(path)
            row = pc.index(table[key], problem.value).as_py() if key in table.schema.names else -1
            if row >= 0:
                place = f"on line {table[_LINE][row]} of {file}"
                break
        message = f"Column '{name}' holds {listing([problem.value])} {place}, {problem.explanation}"
        is_first_row = row == 0 and path == next(iter(self._spooled))
        if is_first_row and not any(cell[0].as_py()[:1].isdigit() for cell in table.columns[1:]):
            message += f" If that line is the real header, set `csv.skip_rows: {table[_LINE][0].as_py() - 1}`."
        return message


def _on_all_cores(function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, *columns))


def read_text(
    files: Sequence[TextFile],
    options: TextOptions,
    columns: TextColumns,
    warn: Callable[[str], None],
    most_rows: int | None = None,
) -> Iterator[pa.Table]:
    """Yield the files as one table, in at least one part, all of one schema. Every refusal comes before the first.

    With `most_rows`, only that many rows are read, and only they decide the types.
    """
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as scratch:
        reader = TextReader(options, columns, warn, Path(scratch))
        yield from reader.read(files, sys.maxsize if most_rows is None else most_rows)
