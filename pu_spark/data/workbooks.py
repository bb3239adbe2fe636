"""Reads an Excel workbook by copying its sheets to CSV, so that one set of rules reads both."""

import csv
import datetime
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from pu_spark.core.errors import InputError, listing
from pu_spark.data.text import TextFile
from pu_spark.data.text.options import name_key

_HEAD_ROWS = 300
_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits of a number


def is_workbook(path: str) -> bool:
    return path.lower().endswith((".xlsx", ".xlsm"))


def sheets_as_text(path: str, needed: Sequence[str], scratch: Path) -> list[TextFile]:
    """A CSV copy, in `scratch`, of each sheet that has a row with all of the `needed` names."""
    wanted = set(map(name_key, needed))
    copies = []
    for title, rows in _sheets(path).items():
        if any(wanted <= set(map(name_key, row)) for row in rows[:_HEAD_ROWS]):
            copies.append(TextFile(scratch / uuid4().hex, f"{path} (sheet {title})"))
            _write_csv(rows, copies[-1].path)
    if not copies:
        raise InputError(f"No sheet of {path} has the column {listing(needed)}.")
    return copies


def _sheets(path: str) -> dict[str, list[list[str]]]:
    """Each sheet's cells as text. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # they tell of styles and drop-downs
            sheets: list[Any] = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs state too few rows
            return {sheet.title: [_texts(row) for row in sheet.iter_rows(values_only=True)] for sheet in sheets}
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it as .xlsx or CSV, with no password."
        ) from None


def _texts(row: Iterable[Any]) -> list[str]:
    texts = [*map(_text, row)]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if abs(value) >= _EXACT_BELOW:
            return f"{value:.14E}"
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
    return str(value)


def _write_csv(rows: list[list[str]], path: Path) -> None:
    width = max(map(len, rows))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(row + [""] * (width - len(row)) for row in rows)
