"""Finds a delimited file's separator and column names in its first lines."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import multimode

from pu_spark.core.errors import InputError, listing
from pu_spark.data.text.dialect import Dialect, line_of
from pu_spark.data.text.options import TextColumns, TextOptions, name_key
from pu_spark.data.text.sql import QueryError
from pu_spark.features.columns import MAX_FEATURES

MAX_COLUMNS = 2 * MAX_FEATURES  # leaves room for columns that are excluded
Rows = dict[int, list[str]]  # the cells of each row that holds anything, by its line


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]  # empty where the file gives none
    line: int  # on which the table starts, from 1
    is_in_file: bool  # or else that line holds data
    row_width: int  # differs from the number of names if only the rows, or only the header, end in separators


def find_header(
    name: str, lines: list[str], options: TextOptions, columns: TextColumns, scratch: Path, warn: Callable[[str], None]
) -> Header | None:
    """Return the header that the first lines of the file `name` show, or None if they hold nothing."""
    known = {name_key(each) for each in [*columns.names, *options.types]}
    is_list = options.header is None and len(columns.ids) == 1 and columns.features is not None and not columns.features
    excel_hint = re.fullmatch(r'(?i)"?sep=(.)"?\W*', lines[0]) if lines else None
    skip = max(options.skip_rows or 0, 1 if excel_hint else 0)
    lines = lines[skip:]
    if not any(line.strip(",;|\t \n") for line in lines):
        return None

    def count_known(cells: list[str]) -> int:
        return len(known.intersection(map(name_key, cells)))

    sniffed = Dialect.sniff(lines, scratch)
    guess = "," if is_list and sniffed.separator == "|" else sniffed.separator  # ids such as auth0|5f7c hold bars
    told = options.separator or (excel_hint[1] if excel_hint else None)
    # Commas within cells can mislead the guess, so a separator that shows the config's names overrules it.
    separators = told or [guess, *(each for each in ",;\t|" if each != guess and each in "".join(lines))]
    try:
        heads = {each: _rows(replace(sniffed, separator=each), lines, skip + 1) for each in separators}
    except QueryError as error:
        raise InputError(f"Line {line_of(error, 1)} of {name} is too long, or is not CSV.") from None
    separator = max(heads, key=lambda each: max(map(count_known, heads[each].values()), default=0))
    dialect = replace(sniffed, separator=separator)
    rows = heads[separator]
    if not rows:
        return None
    has_known = any(map(count_known, rows.values()))
    rivals = [each for each in ";\t" if each != separator and all(each in lines[line - skip - 1] for line in rows)]
    if rivals and not has_known and not told:
        raise InputError(f"The cells of {name} could end at {separator!r} or at {rivals[0]!r}. Set `csv.separator`.")

    width = max(multimode(map(len, rows.values())))
    filled_width = max(multimode(map(_filled_width, rows.values())))
    given = list(columns.ids) if is_list and filled_width == 1 and not has_known else options.header
    if given is False or isinstance(given, list):
        names = given or [f"column{position + 1}" for position in range(width)]
        if not filled_width <= len(names) <= width:
            raise InputError(f"`csv.header` has {len(names)} names, but the rows of {name} have {width} cells.")
        return Header(dialect, names + [""] * (width - len(names)), skip + 1, False, len(names))

    # A title fills fewer cells than a row does.
    least_filled = max(min(filled_width - 1, filled_width // 2 + 1), 1)
    full = [n for n, row in rows.items() if _filled_width(row) >= filled_width and sum(map(bool, row)) >= least_filled]
    line = max(rows, key=lambda each: (count_known(rows[each]), each in full))
    if options.skip_rows is not None:
        line = min(rows)
    if given is None and not count_known(rows[line]):
        _check_is_header(name, rows, line)
    if full and full[0] < line and filled_width > 1:
        warn(f"Line {full[0]} of {name} is above the header, so it is not read.")
    names = [unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in rows[line]]
    return Header(dialect, names, line, True, max(width, _filled_width(names)))


def _rows(dialect: Dialect, lines: list[str], first_line: int) -> Rows:
    width = min(max(line.count(dialect.separator) for line in lines) + 1, MAX_COLUMNS + 1)
    columns = [column.to_pylist() for column in dialect.split(lines, first_line, width, strict=False)]
    rows = zip(*columns, strict=True)
    return {line: [cell for cell in cells if cell is not None] for line, *cells in rows if any(cells)}


def _filled_width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell)


def _check_is_header(name: str, rows: Rows, line: int) -> None:
    """Refuse a header with a number or a date in it, or with a name that is also a value of its column."""
    below = {pair for each, cells in rows.items() if each > line for pair in enumerate(cells) if pair[1]}
    values = [
        cell for at, cell in enumerate(rows[line]) if (at, cell) in below or re.fullmatch(r"[-+]?\d[\d.,/:-]*", cell)
    ]
    if values:
        raise InputError(
            f"{name} seems to have no header: line {line} holds {listing(values, 3)}. Add a row of names, or set "
            "`csv.header` to a list of them, to false for column1, column2 and so on, or to true if that is the header."
        )
