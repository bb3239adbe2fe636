"""Splits lines into cells. DuckDB is the only CSV parser."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.data.text.sql import QueryError, query

_SNIFF = """SELECT Delimiter, Escape FROM sniff_csv(?, quote = '"', comment = '', all_varchar = true,
    null_padding = true, ignore_errors = true)"""
# No cell is null but those that pad a short row, which tells such a row from one with empty cells.
_SPLIT = r"""FROM read_csv(?, columns = ?, delim = ?, escape = ?, strict_mode = ?, quote = '"', new_line = '\n',
    auto_detect = false, header = false, hive_partitioning = false, parallel = false, null_padding = true,
    nullstr = chr(10), allow_quoted_nulls = false, max_line_size = 16000000, buffer_size = 32000000)"""


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str  # what stands before a quote within quotes
    scratch: Path  # the file through which DuckDB gets the lines

    @classmethod
    def sniff(cls, lines: list[str], scratch: Path) -> "Dialect":
        """Return DuckDB's guess at how the lines are written, or plain CSV if it has none."""
        text = "".join(lines)
        scratch.write_bytes(text.encode())
        try:
            guess = query(_SNIFF, glob.escape(str(scratch))).to_pylist()[0]
        except QueryError:
            return cls(",", '"', scratch)
        return cls(guess["Delimiter"], "\\" if guess["Escape"] == "\\" and '\\"' in text else '"', scratch)

    def split(self, lines: list[str], first_line: int, width: int, strict: bool = True) -> list[pa.Array]:
        """Return the line on which each row starts, and then `width` columns of trimmed cells."""
        # DuckDB gives no line numbers, so each line gets its own as a first cell.
        text = "".join([f"{number}{self.separator}{line}" for number, line in enumerate(lines, first_line)])
        # DuckDB silently drops a row whose quote never closes. One more quote makes that an error.
        ending = '\n0"0\n' if strict else "\n"
        self.scratch.write_bytes((text + ending).replace("\0", "").encode())  # fixed-width exports pad with NUL
        types = {f"c{position}": "VARCHAR" for position in range(width + 1)}
        table = query(_SPLIT, glob.escape(str(self.scratch)), types, self.separator, self.escape, strict)
        numbers, *columns = (column.combine_chunks() for column in (table[:-1] if strict else table).columns)
        if len(numbers) < len(lines):  # a quoted cell spans lines, and holds their numbers
            columns = [pc.replace_substring_regex(column, r"\n\d+.", "\n") for column in columns]
        if not text.isascii() or any(each in text for each in ' \t"' if each != self.separator):
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
        return [numbers.cast(pa.int64()), *columns]


def line_of(error: QueryError, default: int) -> int:
    """Return the line of the row that `Dialect.split` failed at."""
    found = re.search(r"Original Line: \s*(\d+)", str(error))
    return int(found[1]) if found else default
