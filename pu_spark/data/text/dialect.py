"""Splits lines into cells. Python's csv module is the only CSV parser."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pu_spark.core.errors import InputError

_LONGEST_CELL = 16_000_000  # characters
_ESCAPES = {'\\"': '""', "\\\\": "\\"}


@dataclass(frozen=True)
class Dialect:
    separator: str
    has_escapes: bool = False  # whether a quote within quotes is \" and not ""

    def rows(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str] | None]]:
        """Yield the line and the cells of each row that holds anything. A row with a broken quote has None."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        lines = self._tidied(_unescaped(lines, self.separator) if self.has_escapes else lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.separator != " ", strict=True)
        while True:
            line = first_line + reader.line_num
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error:
                yield line, None
                continue
            if any(map(str.strip, cells)):
                yield line, cells

    def _tidied(self, lines: Iterable[str]) -> Iterator[str]:
        """Drop NULs, which pad fixed-width exports, and spaces after a closing quote, which the parser refuses."""
        padded_quote = re.compile(rf'(?<!")("|(?<=\w)""") +(?={re.escape(self.separator)}|$)')
        for line in lines:
            if '" ' in line and self.separator != " ":
                line = padded_quote.sub(r"\1", line)
            yield line.replace("\0", "")


def broken_quote(name: str, line: int) -> InputError:
    return InputError(
        f"Line {line} of {name} has a quote that does not close at the end of its cell, or is too long. "
        'Put the whole cell in quotes, and double the quotes within it: "a ""b"" c".'
    )


def _unescaped(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Rewrite escapes within quotes as plain CSV. The parser's own way would drop the backslash of C:\\dir."""
    cell_start = re.compile(rf"(^|{re.escape(separator)}) *$")
    in_quotes = False
    for line in lines:
        pieces: list[str] = []
        for piece in re.split(r'(\\[\\"]|")', line):
            if piece == '"':  # only a quote at the start of a cell opens it
                in_quotes = not in_quotes and bool(cell_start.search(pieces[-1]))
            pieces.append(_ESCAPES.get(piece, piece) if in_quotes else piece)
        yield "".join(pieces)
