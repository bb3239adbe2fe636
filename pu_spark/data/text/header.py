"""Finds a delimited file's separator and column names in its first lines."""

import math
import re
import unicodedata
from dataclasses import dataclass
from statistics import multimode

from pu_spark.core.errors import InputError, listing
from pu_spark.core.journal import Warn
from pu_spark.data.text.dialect import Dialect, broken_quote
from pu_spark.data.text.options import TextColumns, TextOptions, name_key


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]  # empty where the file gives none
    line: int  # on which the table starts, from 1
    is_in_file: bool  # or else that line holds data
    row_width: int  # differs from the number of names if only the rows, or only the header, end in separators


class _Attempt:
    """The first lines, split in one dialect."""

    def __init__(self, dialect: Dialect, lines: list[str], first_line: int, names: set[str]) -> None:
        rows = dict(dialect.rows(lines, first_line))
        self.dialect = dialect
        self.broken = [line for line, cells in rows.items() if cells is None]
        self.rows = {line: [cell.strip() for cell in cells] for line, cells in rows.items() if cells}
        self.names_by_line = {line: len(names & set(map(name_key, cells))) for line, cells in self.rows.items()}
        self.names_found = max(self.names_by_line.values(), default=0)
        widths = [len(cells) for cells in self.rows.values()]
        self.width = max(multimode(widths), default=0)
        self.even_rows = widths.count(self.width) if self.width > 1 else 0


def find_header(name: str, lines: list[str], options: TextOptions, columns: TextColumns, warn: Warn) -> Header | None:
    """Return the header that the first lines of the file `name` show, or None if they hold nothing."""
    excel_hint = re.fullmatch(r'(?i)"?sep=(.)"?\W*', lines[0]) if lines else None
    skip = max(options.skip_rows or 0, 1 if excel_hint else 0)
    if not any(line.strip(",;|\t \n") for line in lines[skip:]):
        return None
    is_list = options.header is None and len(columns.ids) == 1 and columns.features is not None and not columns.features
    separators = options.separator or (excel_hint[1] if excel_hint else ",;\t|")
    known = {name_key(each) for each in [*columns.names, *options.types]}
    attempts = [_attempt(separator, lines[skip:], skip + 1, known) for separator in separators]
    best = _best(name, attempts, is_list)
    rows = best.rows
    # The broken row could be the header. The last row may only be cut short, where the first lines end.
    if best.broken and not best.names_found and best.broken[0] < max(rows, default=math.inf):
        raise broken_quote(name, best.broken[0])
    if not rows:
        return None

    filled_width = max(multimode(map(_filled_width, rows.values())))
    given = list(columns.ids) if is_list and filled_width == 1 and not best.names_found else options.header
    if given is False or isinstance(given, list):
        names = given or [f"column{position + 1}" for position in range(best.width)]
        if not filled_width <= len(names) <= best.width:
            raise InputError(f"`csv.header` has {len(names)} names, but the rows of {name} have {best.width} cells.")
        return Header(best.dialect, names + [""] * (best.width - len(names)), skip + 1, False, len(names))

    # A title fills fewer cells than a row does.
    least_filled = max(min(filled_width - 1, filled_width // 2 + 1), 1)
    full = [n for n, row in rows.items() if _filled_width(row) >= filled_width and sum(map(bool, row)) >= least_filled]
    line = max(rows, key=lambda each: (best.names_by_line[each], each in full))
    if options.skip_rows is not None:
        line = min(rows)
    if given is None and not best.names_by_line[line]:
        _check_is_header(name, rows, line)
    if full and full[0] < line and filled_width > 1:
        warn(f"Line {full[0]} of {name} is above the header, so it is not read.")
    names = [unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in rows[line]]
    return Header(best.dialect, names, line, True, max(best.width, _filled_width(names)))


def _attempt(separator: str, lines: list[str], first_line: int, names: set[str]) -> _Attempt:
    """Split the lines as plain CSV, or with backslash escapes if fewer rows then break."""
    plain = _Attempt(Dialect(separator), lines, first_line, names)
    if not any('\\"' in line for line in lines):
        return plain
    escaped = _Attempt(Dialect(separator, has_escapes=True), lines, first_line, names)
    return escaped if len(escaped.broken) < len(plain.broken) else plain


def _best(name: str, attempts: list[_Attempt], is_list: bool) -> _Attempt:
    """Return the attempt that shows most of the config's names, and then the most rows of one width."""
    most_names = max(each.names_found for each in attempts)
    attempts = [each for each in attempts if each.names_found == most_names]
    if is_list and len(attempts) > 1:  # ids such as auth0|5f7c hold bars
        attempts = [each for each in attempts if each.dialect.separator != "|"]
    best = max(attempts, key=lambda each: each.even_rows)
    tied = [each.dialect.separator for each in attempts if each.even_rows == best.even_rows]
    if best.even_rows and len(tied) > 1:
        raise InputError(f"The cells of {name} could end at {tied[0]!r} or at {tied[1]!r}. Set `csv.separator`.")
    return best


def _filled_width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell)


def _check_is_header(name: str, rows: dict[int, list[str]], line: int) -> None:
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
