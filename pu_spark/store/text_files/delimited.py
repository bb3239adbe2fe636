"""The cells of a CSV or TSV file as text. DuckDB splits the rows, and a row of the wrong width is refused."""

import re
import shutil
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.store.text_files.files import TextFile
from pu_spark.store.text_files.layout import LONGEST_ROW, Layout, Row, layout_of, rows_of
from pu_spark.store.text_files.options import FileOptions, Wanted, folded
from pu_spark.store.text_files.spellings import MISSING_VALUE

_CELLS_AT_ONCE = 2_000_000
# DuckDB stops without an error at a quote that is never closed, so a last line shows whether it got to the end.
_LAST_LINE = "\x04end\x04"
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale?|合计|总计|合計|итого):?")
# No cell is null but those that pad a short row, which is how such a row is told from one with empty cells.
_DIALECT: dict[str, Any] = {
    "quotechar": '"',
    "escapechar": '"',
    "lineterminator": "\\n",
    "null_padding": True,
    "na_values": "\n",
    "allow_quoted_nulls": False,
    "max_line_size": LONGEST_ROW,
    "buffer_size": 2 * LONGEST_ROW,
    **dict.fromkeys(["auto_detect", "header", "hive_partitioning", "parallel"], False),
}


class Delimited:
    def __init__(self, file: TextFile, options: FileOptions, wanted: Wanted, warn: Callable[[str], None]) -> None:
        self.file, self._encoding = file, options.encoding
        self._layout = layout_of(file, options, wanted) or Layout(",", [], 0, {0}, [])
        self.names: list[str] = []
        self.unnamed: set[str] = set()
        taken = set()
        for position, given in enumerate(self._layout.names, 1):
            name = given or f"column{position}"
            if folded(name) in taken:
                if given and wanted.matters(name):
                    raise InputError(f"{file.name} has several columns called '{name}'. Rename all but one.")
                name = f"{name} (column{position})"
            if name != given:
                self.unnamed.add(name)
            taken.add(folded(name))
            self.names.append(name)
        if self._layout.passed_over:
            warn(f"Line {self._layout.passed_over[0]} of {file.name} is above the header, so it is not read.")

    @property
    def separator(self) -> str:
        return self._layout.separator

    def parts(self, database: duckdb.DuckDBPyConnection, scratch: Path) -> Iterator[dict[str, pa.Array]]:
        """Batches of rows, without the spaces round their cells and without the rows that hold nothing."""
        if not self.names:
            return
        body, width = scratch / "body.csv", max(self._layout.widths) + 1
        with self.file.opened(self._encoding) as text, body.open("w", encoding="utf-8", newline="\n") as copy:
            list(islice(text, self._layout.lines_above))
            shutil.copyfileobj(text, copy)
            copy.write(f"\n{_LAST_LINE}\n")
        columns = {f"c{position}": "VARCHAR" for position in range(width)}
        ended = False
        last: dict[str, pa.Array] = {}
        try:
            rows = database.read_csv(str(body), columns=columns, delimiter=self.separator, **_DIALECT)
            for batch in rows.to_arrow_reader(_CELLS_AT_ONCE // width):
                ended = batch[0][-1].as_py() == _LAST_LINE
                part = self._checked(batch[:-1] if ended else batch)
                last = part if len(part[self.names[0]]) else last
                yield part
        except (duckdb.InvalidInputException, pa.ArrowInvalid, OSError) as error:
            if "CSV" not in str(error) and "line size" not in str(error):
                raise
            raise self._broken(str(error).splitlines()[0]) from None
        if not ended:
            raise self._broken("a quote is never closed")
        self._check_no_totals(last)

    def _checked(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        columns = [pc.utf8_trim(pc.utf8_trim_whitespace(column), "\0") for column in batch.columns]
        lengths = np.array([pc.binary_length(column).fill_null(-1).to_numpy() for column in columns])
        filled = (lengths > 0).any(axis=0)
        fits = np.isin((lengths >= 0).sum(axis=0), list(self._layout.widths))
        if (filled & ~fits).any() or (lengths[len(self.names) :] > 0).any():
            raise self._broken("a row has the wrong number of cells")
        is_header = pc.equal(columns[0], self.names[0])
        for row in pc.indices_nonzero(is_header)[:100].to_pylist():
            if [column[row].as_py() for column in columns[: len(self.names)]] == self.names:
                raise InputError(
                    f"{self.file.name} repeats its header further down. Keep joined files apart in a folder."
                )
        kept = columns if filled.all() else [column.filter(filled) for column in columns]
        return {name: column.fill_null("") for name, column in zip(self.names, kept, strict=False)}

    def _check_no_totals(self, part: dict[str, pa.Array]) -> None:
        """A spreadsheet's sums would pass for one more row, with a word for its id."""
        cells = [(name, cell) for name, column in part.items() if (cell := column[-1].as_py()) not in MISSING_VALUE]
        words = [(name, cell) for name, cell in cells if not re.search(r"\d", cell)]
        if len(cells) > len(words) == 1 and _TOTAL.fullmatch(words[0][1]):
            name, word = words[0]
            if pc.sum(pc.equal(part[name], word)).as_py() == 1:
                line = self.line_of(name, word)
                raise InputError(f"Line {line} of {self.file.name} is a row of totals ('{word}'). Delete that row.")

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        with self.file.opened(self._encoding) as text:
            yield from rows_of(text, self.separator, self._layout.lines_above, strict)

    def _broken(self, otherwise: str) -> InputError:
        rows = (row for row in self._rows() if len(row.cells) not in self._layout.widths or row.reach > len(self.names))
        ragged = next(rows, None)
        unclosed = next((row for row in self._rows(strict=True) if not row.cells), None)
        if unclosed and (ragged is None or unclosed.line <= ragged.line):
            return InputError(
                f"Line {unclosed.line} of {self.file.name} has a quote that does not close at the end of its cell. "
                'Put the whole cell in quotes, and double the quotes within it: "a ""b"" c".'
            )
        if ragged is None:
            return InputError(f"{self.file.name} cannot be read as CSV: {otherwise}.")
        return InputError(
            f"Line {ragged.line} of {self.file.name} has {len(ragged.cells)} cells ({listing(ragged.cells, 3)}), but "
            f"there are {len(self.names)} columns. Mend that row: a cell that holds {self.separator!r} needs quotes. "
            "If the separator or the header was misjudged, set `csv.separator` or `csv.skip_rows`."
        )

    def line_of(self, name: str, value: str) -> int | None:
        at = [position for position, each in enumerate(self.names) if folded(each) == folded(name)]
        return next((row.line for row in self._rows() if row.cells[at[0] : at[0] + 1] == [value]), None) if at else None

    def second_header_advice(self, line: int) -> str:
        first = next(self._rows())
        if line != first.line or any(re.match(r"[-+]?\d", cell) for cell in first.cells):
            return ""
        return f"If line {line} is the real header, set `csv.skip_rows: {line - 1}`. If it holds units, delete it."
