"""Reads investigators' answers from a text or Parquet file."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pu_spark.core.errors import InputError, listing
from pu_spark.engines.reading import Schema
from pu_spark.engines.table import Table
from pu_spark.store.query import FORMULA_START
from pu_spark.store.text_files import FileOptions, is_text_file, read_text_table

Answers = dict[tuple, str]  # positive or negative, by id

_WORDS = dict.fromkeys(("positive", "yes", "true", "1"), "positive") | dict.fromkeys(
    ("negative", "no", "false", "0"), "negative"
)
_BLANK = ("", "na", "n/a", "null", "?")


def read_answers(file: str, ids: list[pa.Field], options: FileOptions) -> tuple[Answers, int]:
    """Also gives the number of rows whose verdict is blank."""
    rows = _read(file, [*(field.name for field in ids), "verdict"], options)
    schema = Schema(file, [(name, "category", "string") for name in rows.column_names])
    texts = [(text or "").strip() for text in rows[schema.find("verdict")].cast(pa.string()).to_pylist()]
    if unknown := sorted({text for text in texts if text.casefold() not in (*_WORDS, *_BLANK)}):
        raise InputError(
            f"{file} has the verdict {listing(unknown)}. Write positive or negative, or leave an open case blank."
        )
    verdicts = [_WORDS[text.casefold()] for text in texts if text.casefold() in _WORDS]
    if not verdicts:
        raise InputError(f"{file} holds no verdicts. Fill in its `verdict` column with positive or negative.")
    rows = rows.filter(pa.array([text.casefold() in _WORDS for text in texts]))
    columns = [_typed(rows[schema.find(field.name)], field, file) for field in ids]
    answers: Answers = {}
    for each, verdict in zip(zip(*columns, strict=True), verdicts, strict=True):
        if answers.setdefault(each, verdict) != verdict:
            raise InputError(f"{file} calls the id {listing(each)} both positive and negative. Keep one of the two.")
    return answers, len(texts) - len(verdicts)


def _read(file: str, columns: list[str], options: FileOptions) -> pa.Table:
    if is_text_file(file):
        return read_text_table(file, options.for_lists(), columns, only=())
    if not Path(file).exists():
        raise InputError(f"There is nothing at {file}. Paths count from the working directory.")
    try:
        return pq.read_table(file)
    except pa.ArrowInvalid:
        raise InputError(f"{file} is not CSV, TSV, JSON Lines or Parquet. Save a spreadsheet as CSV UTF-8.") from None


def _typed(values: pa.ChunkedArray, field: pa.Field, file: str) -> list:
    if values.null_count:
        raise InputError(f"{file} has {values.null_count:,} verdicts with no '{field.name}'.")
    if "string" in str(values.type):
        if pa.types.is_binary(field.type) and all(re.fullmatch(r"([0-9a-f]{2})*", text) for text in values.to_pylist()):
            return [bytes.fromhex(text) for text in values.to_pylist()]
        # An export puts an apostrophe before text that a spreadsheet would run.
        spelling = (f"^'({FORMULA_START})", r"\1") if pa.types.is_string(field.type) else Table.WHOLE_NUMBER
        values = pc.replace_substring_regex(values, *spelling)
    try:
        return values.cast(field.type).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The column '{field.name}' of {file} does not match the job's id: {error}") from None
