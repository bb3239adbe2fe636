"""Finds a delimited file's separator and header from its first lines. The rows are checked against them later."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from pu_spark.core.errors import InputError, listing
from pu_spark.store.text_files.files import TextFile
from pu_spark.store.text_files.options import FileOptions, Wanted, folded, tidy

LONGEST_ROW = 2**23  # characters
_SEPARATORS = ",;\t|"
_HEAD_LINES, _HEAD_CHARACTERS = 300, 2**20
_VALUE = re.compile(r"[-+]?\d[\d.,/:-]*")


@dataclass(frozen=True)
class Row:
    line: int  # from 1
    last_line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((position + 1 for position, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # empty where the header gives none
    lines_above: int  # the first row of data
    widths: set[int]  # that a row may have: the header and the rows can differ in their empty cells at the end
    passed_over: list[int]  # lines above the header that are as full as a row


def rows_of(lines: Iterable[str], separator: str, skip: int = 0, strict: bool = False) -> Iterator[Row]:
    """The rows that hold anything, with their line numbers, which DuckDB does not give."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    reader = csv.reader(
        islice(lines, skip, None), delimiter=separator, skipinitialspace=separator != " ", strict=strict
    )
    line = skip + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, skip + reader.line_num, cells)
            line = skip + reader.line_num + 1
    except csv.Error:
        yield Row(line, line, [])  # a quote that opens here is not closed


def layout_of(file: TextFile, options: FileOptions, wanted: Wanted) -> Layout | None:
    """None for a file that holds nothing."""
    with file.opened(options.encoding) as text:
        lines = [*islice(text, options.skip_rows or 0), *text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]]
    if lines and lines[0].count("\0") > len(lines[0]) // 4:
        raise file.not_in(options.encoding, "it is full of zero bytes")
    told = re.fullmatch(r'(?i)"?sep=(.)"?\W*', lines[0]) if lines else None
    skip = max(options.skip_rows or 0, bool(told))
    known = {folded(name) for name in [*wanted.names, *options.types]}
    separators = options.separator or (told[1] if told else _SEPARATORS)
    heads = {separator: list(rows_of(lines, separator, skip)) for separator in separators}
    separator = max(heads, key=lambda each: _fit(heads[each], known))
    # A line of bare separators reads as one value under every other separator.
    rows = heads[separator] if any(line.strip(_SEPARATORS + " \n") for line in lines[skip:]) else []
    if not rows:
        return None
    reach = _commonest(row.reach for row in rows)
    given = options.header
    if given is None and reach == len(wanted.as_text) == 1 and wanted.only == () and not _known(rows, known):
        given = list(wanted.as_text)  # a bare list of ids
    if given is False or isinstance(given, list):
        width = _commonest(len(row.cells) for row in rows)
        names = given or [f"column{position + 1}" for position in range(width)]
        if not reach <= len(names) <= width:
            raise InputError(f"`csv.header` has {len(names)} names, but the rows of {file.name} have {width} cells.")
        return Layout(separator, [*map(tidy, names), *[""] * (width - len(names))], skip, {width, len(names)}, [])
    header = rows[0] if options.skip_rows is not None else _header(rows, known, reach)
    below = [row for row in rows if row.line > header.line]
    if given is None and not _known([header], known):
        _check_is_header(file, header, below)
    width = _commonest(len(row.cells) for row in [header, *below])
    is_padding = width >= header.reach and all(row.reach <= len(header.cells) for row in below)
    widths = {len(header.cells), width} if is_padding else {len(header.cells)}
    passed_over = [row.line for row in rows if row.line < header.line and _is_full(row, reach) and reach > 1]
    return Layout(separator, [*map(tidy, header.cells)], header.last_line, widths, passed_over)


def _commonest(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _known(rows: list[Row], known: set[str]) -> int:
    """The most names that any one row has of those that the caller knows."""
    return max((len(known.intersection(map(folded, row.cells))) for row in rows), default=0)


def _fit(rows: list[Row], known: set[str]) -> tuple[int, int, int]:
    """The right separator shows the known names, and splits the most rows into the same number of cells."""
    width = _commonest(len(row.cells) for row in rows if len(row.cells) > 1)
    return _known(rows, known), sum(len(row.cells) == width for row in rows), width


def _is_full(row: Row, reach: int) -> bool:
    return row.reach >= reach and 2 * sum(map(bool, row.cells)) > reach


def _header(rows: list[Row], known: set[str], reach: int) -> Row:
    """The first row with the most known names. Failing that, the first that is too full to be a title."""
    return max(rows, key=lambda row: (_known([row], known), _is_full(row, reach)))


def _check_is_header(file: TextFile, header: Row, below: list[Row]) -> None:
    values = [
        cell
        for position, cell in enumerate(header.cells)
        if _VALUE.fullmatch(cell) or (cell and any(row.cells[position : position + 1] == [cell] for row in below))
    ]
    if values:
        raise InputError(
            f"{file.name} seems to have no header: line {header.line} holds {listing(values, 3)}. Add a row of names, "
            "or set `csv.header` to a list of them, to false for column1, column2 and so on, or to true if that "
            "line is the header."
        )
