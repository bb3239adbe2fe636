"""Reads the cells of a CSV or TSV file as text, and refuses rows that do not fit the header."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.data.text.dialect import broken_quote
from pu_spark.data.text.header import Header
from pu_spark.data.text.values import MISSING_VALUES

BLOCK_SIZE = 2**22  # characters in one table
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|合计|总计|合計|итого):?")


def delimited_cells(name: str, lines: Iterable[str], header: Header, most_rows: int) -> Iterator[pa.Table]:
    """Yield tables of the rows that hold anything: their line numbers, and then a column for each name."""
    block: dict[int, str] = {}
    size = 0
    for line, cells in islice(_rows(name, lines, header), most_rows):
        if size >= BLOCK_SIZE:
            yield _table(block, header.names)
            block = {}
            size = 0
        block[line] = "\0".join(cells)  # Arrow takes one string a row much faster than one a cell
        size += len(block[line])
        most_rows -= 1
    last = _table(block, header.names)
    if block and most_rows:
        _check_no_totals(name, last)
    yield last


def _rows(name: str, lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line of each row below the header, with one cell for each name."""
    width = len(header.names)
    header_cells = None
    for line, cells in header.dialect.rows(islice(lines, header.line - 1, None), header.line):
        if cells is None:
            raise broken_quote(name, line)
        if header.is_in_file and line == header.line:
            header_cells = cells
        elif cells in (header_cells, header.names):
            raise InputError(f"{name} repeats its header on line {line}. Keep joined files apart in a folder.")
        elif len(cells) == width:
            yield line, cells
        elif len(cells) == header.row_width and not any(map(str.strip, cells[width:])):
            yield line, cells[:width] + [""] * (width - len(cells))
        else:
            raise InputError(
                f"Line {line} of {name} has {len(cells)} cells, but there are {width} columns. Mend that row: a cell "
                f"that holds {header.dialect.separator!r} needs quotes. Or set `csv.separator` or `csv.skip_rows`."
            )


def _table(block: dict[int, str], names: list[str]) -> pa.Table:
    rows = pc.split_pattern(pa.array(block.values(), pa.string()), "\0")
    cells = pc.utf8_trim_whitespace(rows.flatten())
    columns = [cells.take(np.arange(position, len(cells), len(names))) for position in range(len(names))]
    return pa.table([pa.array(list(block), pa.int64()), *columns], ["line", *names])


def _check_no_totals(name: str, table: pa.Table) -> None:
    """Refuse a last row of numbers beside one word such as Total, which would pass for its id."""
    lines, *columns = table.columns
    filled = [column for column in columns if column[-1].as_py() not in MISSING_VALUES]
    worded = [column for column in filled if not re.search(r"\d", column[-1].as_py())]
    if len(filled) > len(worded) == 1:
        word = worded[0][-1].as_py()
        if _TOTAL.fullmatch(word) and word not in worded[0][:-1].to_pylist():
            raise InputError(f"Line {lines[-1]} of {name} is a row of totals ('{word}'). Delete that row.")
