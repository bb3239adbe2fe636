"""Writes the investigators' table as a workbook or as CSV. No cell is a formula, and every id stays exact."""

import codecs
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Border, Font, NamedStyle, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from rich.cells import cell_len

from pu_spark.data.verdict_files import is_fragile, printable, spare_column
from pu_spark.data.verdict_words import Question
from pu_spark.report.queue_sheet import SheetColumn
from pu_spark.store.query import export

_GUIDE = "Guide"
_LONGEST_INLINE_LIST = 255  # characters, which is Excel's limit
_TYPING_WIDTHS = {"note": 26, "reviewer": 12}
_WIDEST = 64  # characters
_PADDING = 4
_GUIDE_WIDTH = 100
_MOST_LINES = 24
_LINE_POINTS = 15
# Whole numbers of twelve digits or more are codes, which a spreadsheet would show as 1.2E+11 and may round.
_AMOUNT = re.compile(r"-?(\d{1,11}|\d{1,15}\.\d+|\d(\.\d+)?e[-+]?\d\d?)")


def write_csv(columns: list[SheetColumn], path: Path) -> None:
    """An id that a spreadsheet would change gets a spare copy beside it, from which `verdicts` restores it."""
    table = {}
    for column in columns:
        is_prose = column.role == "sentences"
        table[column.name] = [cell and (cell.replace("\n", " | ") if is_prose else cell) for cell in column.cells]
        if column.role == "id" and any(is_fragile(str(cell).strip()) for cell in column.cells):
            table[spare_column(column.name)] = [f"'{cell}" for cell in column.cells]
    rows = pa.table({name: pa.array(cells, pa.string()) for name, cells in table.items()})
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as scratch:
        export(rows.to_reader(), plain := Path(scratch, "queue.csv"))
        path.write_bytes(codecs.BOM_UTF8 + plain.read_bytes())  # without the mark, Excel does not read it as UTF-8


def write_workbook(columns: list[SheetColumn], question: Question, guide: list[str], path: Path) -> None:
    """One sheet to fill in, and one that says how."""
    book = Workbook(write_only=True)
    for style in _styles():
        book.add_named_style(style)
    sheet: Any = book.create_sheet("Queue")
    widths = [_width(column, question) for column in columns]
    for position, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(position)].width = width
    answer = [column.role for column in columns].index("answer") + 1
    sheet.freeze_panes = f"{get_column_letter(answer + 1)}2"
    drop_down = _drop_down(question.choices, first_row=len(guide) + 1)
    drop_down.add(f"{get_column_letter(answer)}2:{get_column_letter(answer)}{len(columns[0].cells) + 1}")
    sheet.data_validations.append(drop_down)

    sheet.append([_cell(sheet, each.name, "right heading" if each.role == "number" else "heading") for each in columns])
    for number, row in enumerate(zip(*(column.cells for column in columns), strict=True), 2):
        sheet.row_dimensions[number].height = _height(row, widths)
        sheet.append([_cell(sheet, text, column.role) for text, column in zip(row, columns, strict=True)])

    notes: Any = book.create_sheet(_GUIDE)
    notes.column_dimensions["A"].width = _GUIDE_WIDTH
    for position, line in enumerate([*guide, *question.choices]):
        notes.row_dimensions[position + 1].height = _height([line], [_GUIDE_WIDTH])
        notes.append([_cell(notes, line, "sentences" if position else "heading")])
    book.save(path)


def _styles() -> list[NamedStyle]:
    """A style for each role. The format `@` keeps a cell text, whatever is typed in it."""
    line = Side("thin", color="D5D9DF")
    plain: dict[str, Any] = {"font": Font("Calibri", 11), "border": Border(bottom=line), "number_format": "@"}
    wrapped = plain | {"alignment": Alignment(vertical="top", wrap_text=True, horizontal="left", indent=1)}
    typed = wrapped | {"fill": PatternFill("solid", "FFF8DC"), "border": Border(line, line, line, line)}
    heading = wrapped | {"font": Font("Calibri", 11, bold=True, color="FFFFFF"), "fill": PatternFill("solid", "2563A8")}
    right: dict[str, Any] = {"alignment": Alignment(vertical="top", horizontal="right")}
    styles: dict[str, dict[str, Any]] = {
        "id": wrapped,
        "text": wrapped,
        "sentences": wrapped,
        "answer": typed,
        "remark": typed,
        "number": plain | right | {"number_format": "General"},
        "heading": heading,
        "right heading": heading | right,
    }
    return [NamedStyle(f"Queue {role}", **style) for role, style in styles.items()]


def _cell(sheet: Any, text: str | None, role: str) -> Any:
    cell = WriteOnlyCell(sheet)
    if text and role == "number" and _AMOUNT.fullmatch(text):
        cell.value = float(text)
    elif text:
        cell.value = printable(text)
        cell.data_type = "s"  # openpyxl would take =1+1 for a formula, and #N/A for an error
    cell.style = f"Queue {role}"
    return cell


def _width(column: SheetColumn, question: Question) -> int:
    if column.role == "remark":
        return _TYPING_WIDTHS[column.name]
    cells = question.choices if column.role == "answer" else column.cells
    lines = [column.name, *(line for cell in cells if cell for line in cell.split("\n"))]
    longest = max(map(cell_len, lines)) + _PADDING
    return longest if column.role == "id" else min(longest, _WIDEST)


def _height(texts: Sequence[str | None], widths: Sequence[int]) -> int:
    """The points that a row needs. Not every spreadsheet fits its rows when it opens a file."""
    lines = [
        sum(1 + cell_len(line) // (width - _PADDING + 1) for line in (text or "").split("\n"))
        for text, width in zip(texts, widths, strict=True)
    ]
    return min(max(lines), _MOST_LINES) * _LINE_POINTS + 4


def _drop_down(choices: Sequence[str], first_row: int) -> DataValidation:
    """A list of plain words is held in the rule itself. Any other is read from the guide, from `first_row` down."""
    inline = ",".join(choices)
    source = f"{_GUIDE}!$A${first_row}:$A${first_row + len(choices) - 1}"
    if len(inline) <= _LONGEST_INLINE_LIST and all(re.fullmatch(r"\w+", choice) for choice in choices):
        source = f'"{inline}"'
    message = "That is not one of the answers in the list."
    return DataValidation(
        "list", formula1=source, allow_blank=True, showErrorMessage=True, errorStyle="warning", error=message
    )
