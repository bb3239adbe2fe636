"""Reads the cells of a CSV or TSV file as text, and refuses rows that do not fit the header."""

import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.data.text.dialect import line_of
from pu_spark.data.text.header import Header
from pu_spark.data.text.sql import QueryError
from pu_spark.data.text.values import MISSING_VALUES

BLOCK_SIZE = 2**23  # characters that are split at once
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|合计|总计|合計|итого):?")


def delimited_cells(name: str, head: list[str], rest: TextIO, header: Header, most_rows: int) -> Iterator[pa.Table]:
    """Yield tables of the rows that hold anything: their line numbers, and then a column for each name."""
    named = len(header.names)
    last = None
    for lines, *columns in _blocks(name, head, rest, header, most_rows):
        widths = np.sum([np.asarray(column.is_valid()) for column in columns], axis=0)
        cells = [column.fill_null("") if column.null_count else column for column in columns]
        is_filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in cells])
        is_data = is_filled.any(axis=0)
        if header.is_in_file:
            is_data &= lines.to_numpy() > header.line
        is_data &= is_data.cumsum() <= most_rows
        is_ragged = ~np.isin(widths, [named, header.row_width]) | is_filled[named:].any(axis=0)
        for row in np.flatnonzero(is_data & is_ragged):
            raise _ragged(name, lines[row].as_py(), str(widths[row]), header)
        table = pa.table([lines, *cells[:named]], ["line", *header.names])
        table = table if is_data.all() else table.filter(is_data)
        _check_no_header(name, table, header.names)
        yield table
        last = table if len(table) else last
        most_rows -= len(table)
        if not most_rows:
            return
    if last is not None:
        _check_no_totals(name, last)


def _blocks(name: str, head: list[str], rest: TextIO, header: Header, most_rows: int) -> Iterator[list[pa.Array]]:
    """Yield the line numbers and the cells of one block of lines after another."""
    width = max(len(header.names), header.row_width) + 1
    first = header.line
    lines = head[first - 1 :]
    failed_at = None
    while lines := lines + rest.readlines(BLOCK_SIZE if failed_at else min(BLOCK_SIZE, 1000 * (most_rows + 1))):
        try:
            block = header.dialect.split(lines, first, width)
            done = len(lines)
        except QueryError as error:
            # A block can end within a quoted cell, so a row is broken only if it fails again with more lines.
            if failed_at == line_of(error, first):
                if "Expected Number of Columns" in str(error):
                    raise _ragged(name, first, f"over {width}", header) from None
                raise InputError(
                    f"Line {first} of {name} has a quote that does not close at the end of its cell, or is too long. "
                    'Put the whole cell in quotes, and double the quotes within it: "a ""b"" c".'
                ) from None
            failed_at = line_of(error, first)
            done = failed_at - first
            block = header.dialect.split(lines[:done], first, width)
        yield block
        first += done
        lines = lines[done:]


def _ragged(name: str, line: int, cells: str, header: Header) -> InputError:
    return InputError(
        f"Line {line} of {name} has {cells} cells, but there are {len(header.names)} columns. Mend that row: a cell "
        f"that holds {header.dialect.separator!r} needs quotes. Or set `csv.separator` or `csv.skip_rows`."
    )


def _check_no_header(name: str, table: pa.Table, names: list[str]) -> None:
    for position, column_name in enumerate(names, 1):
        matches = pc.indices_nonzero(pc.equal(table[position], column_name))
        if not len(matches):
            return
        table = table.take(matches)
    raise InputError(f"{name} repeats its header on line {table[0][0]}. Keep joined files apart in a folder.")


def _check_no_totals(name: str, table: pa.Table) -> None:
    """Refuse a last row of numbers beside one word such as Total, which would pass for its id."""
    lines, *columns = table.columns
    filled = [column for column in columns if column[-1].as_py() not in MISSING_VALUES]
    worded = [column for column in filled if not re.search(r"\d", column[-1].as_py())]
    if len(filled) > len(worded) == 1:
        word = worded[0][-1].as_py()
        if _TOTAL.fullmatch(word) and word not in worded[0][:-1].to_pylist():
            raise InputError(f"Line {lines[-1]} of {name} is a row of totals ('{word}'). Delete that row.")
