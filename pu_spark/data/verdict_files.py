"""Reads investigators' answers from the rows of a file, undoing what a spreadsheet did to them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import respelled
from pu_spark.data.schema import Schema, is_string
from pu_spark.data.text.options import is_among
from pu_spark.data.text.values import ROUNDED_ID

if TYPE_CHECKING:  # it loads Numba, which `pu-spark query` should not wait for
    from pu_spark.data.verdict_words import Question, Verdict

# A spreadsheet would run a cell that begins so, and an export puts an apostrophe before it.
FORMULA_START = r"\s*[=+\-@＝＋－＠]|[\t\r]"  # noqa: RUF001
REMARKS = ("note", "reviewer")
_BLANK = ("", "na", "n/a", "null", "?")

# Text that a spreadsheet, opening a CSV file, may turn into a number, a date or a truth value, and save otherwise.
_FRAGILE = re.compile(
    r"(?i)true|false|(?![1-9]\d{0,10}$|0$)(?=.*\d)(?![etz])"
    r"([\d\s.,:/()%$€£+\-etz]|[ap]m|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+)+"
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Answer(NamedTuple):
    verdict: Verdict
    remarks: dict[str, str]  # the note and the reviewer, where the file gives them


Answers = dict[tuple, Answer]  # by id


def is_fragile(text: str) -> bool:
    """Whether a spreadsheet that opens a CSV file may change this text, as it does 007 and 1-2."""
    return bool(_FRAGILE.fullmatch(text))


def spare_column(id_name: str) -> str:
    """The name of the column that holds a copy of the id behind an apostrophe, which a spreadsheet leaves alone."""
    return f"{id_name}_as_text"


def printable(text: str) -> str:
    """The text with a mark for each character that a workbook cannot hold."""
    return _CONTROLS.sub("\ufffd", text)


def as_read_back(text: str) -> str:
    """What is left of a text once it has been through an exported file."""
    return re.sub(r"\r\n?", "\n", _unguarded(printable(text))).strip()


def _unguarded(text: str) -> str:
    return re.sub(f"^'(?={FORMULA_START})", "", text)


def remark_columns(ids: Sequence[pa.Field], question: Question) -> list[str]:
    """`note` and `reviewer`, less one whose name the id or the label has taken."""
    return [name for name in REMARKS if not is_among(name, [question.column, *(field.name for field in ids)])]


def answer_columns(question: Question) -> list[str]:
    """Where an answer may stand. A class is taken from `verdict` too."""
    return [question.column] if is_among(question.column, ["verdict"]) else [question.column, "verdict"]


def texts_of(rows: pa.Table, schema: Schema, name: str) -> list[str]:
    """A column's cells as they were typed. They are empty if the file has no such column."""
    if not (names := [each for each in (name, f"'{name}") if each in schema]):
        return [""] * len(rows)
    return [_unguarded(text or "").strip() for text in rows[schema[names[0]].name].cast(pa.string()).to_pylist()]


def read_answers(rows: pa.Table, schema: Schema, ids: list[pa.Field], question: Question) -> tuple[Answers, int]:
    """The answer for each id, and the number of rows that have none."""
    file = schema.table
    given = _verdicts(rows, schema, question)
    if not given:
        return {}, len(rows)
    blank = len(rows) - len(given)
    rows = rows.take([position for position, _ in given])
    keys = zip(*(_typed(_id_column(rows, schema, field), field, file) for field in ids), strict=True)
    remarks = {name: texts_of(rows, schema, name) for name in remark_columns(ids, question)}
    answers = [
        Answer(verdict, {name: normalize("NFC", texts[row]) for name, texts in remarks.items() if texts[row]})
        for row, (_, verdict) in enumerate(given)
    ]
    return merged(zip(keys, answers, strict=True), file), blank


def merged(answers: Iterable[tuple[tuple, Answer]], file: str) -> Answers:
    """One answer for each id. A decided one beats `unsure`, and any other difference is refused."""
    kept: Answers = {}
    for each, answer in answers:
        first = kept.get(each, answer)
        if first.verdict == answer.verdict:
            kept[each] = Answer(answer.verdict, first.remarks | answer.remarks)
        elif answer.verdict.beats(first.verdict):
            kept[each] = answer
        elif not first.verdict.beats(answer.verdict):
            raise InputError(
                f"{file} calls the id {listing(each)} both {first.verdict} and {answer.verdict}. Keep one."
            )
    return kept


def _verdicts(rows: pa.Table, schema: Schema, question: Question) -> list[tuple[int, Verdict]]:
    """Each verdict in the file, with the position of its row."""
    names = answer_columns(question)
    if not any(name in schema or f"'{name}" in schema for name in names):
        schema[question.column]  # refuses the file, with the nearest name
    cells = [cell for name in names for cell in enumerate(texts_of(rows, schema, name))]
    meanings = {text: question.meaning(text) if text else None for text in {text for _, text in cells}}
    if unknown := sorted(text for text, meaning in meanings.items() if not meaning and text.casefold() not in _BLANK):
        raise InputError(f"{schema.table} has the answer {listing(unknown)}. {question.advice(unknown[0])}")
    by_row: dict[int, Verdict] = {}
    for position, text in cells:
        if (meaning := meanings[text]) and (first := by_row.setdefault(position, meaning)) != meaning:
            raise InputError(f"A row of {schema.table} answers both {first} and {meaning}. Keep one.")
    return list(by_row.items())


def _id_column(rows: pa.Table, schema: Schema, field: pa.Field) -> pa.ChunkedArray:
    """A column of ids, restored from its spare copy where the file has one."""
    name = f"'{field.name}" if f"'{field.name}" in schema else field.name
    values = rows[schema[name].name]
    if not is_string(values.type):
        return values
    spares = texts_of(rows, schema, spare_column(field.name))
    texts = [_restored(text, spare, schema.table) for text, spare in zip(values.to_pylist(), spares, strict=True)]
    return pa.chunked_array([texts], pa.string())


def _restored(text: str | None, spare: str, file: str) -> str | None:
    text = text and _unguarded(text)
    if not spare:
        if text and re.match(ROUNDED_ID, text):
            raise InputError(
                f"{file} holds '{text}', an id that a spreadsheet has rounded. Its digits are lost: hand out the "
                "queue with `pu-spark queue`, or import the ids into the spreadsheet as text."
            )
        return text
    exact = spare.removeprefix("'").strip()
    if text and text.strip() != exact and not _may_become(exact, text):
        raise InputError(f"A row of {file} has the id '{text}', and '{exact}' in its spare copy. Clear the wrong one.")
    return exact


def _may_become(exact: str, saved: str) -> bool:
    """Whether a spreadsheet may have saved one text as the other, or else someone has typed another id over it."""
    try:
        before, after = float(exact), float(saved.replace(",", "."))
    except ValueError:
        return is_fragile(exact)
    return math.isclose(before, after, rel_tol=1e-2 if "e" in saved.lower() else 1e-14)


def _typed(values: pa.ChunkedArray, field: pa.Field, file: str) -> list:
    """A file's id column in the type that the job's tables hold it in."""
    if values.null_count:
        raise InputError(f"{file} has {values.null_count:,} verdicts with no '{field.name}'.")
    if is_string(values.type) and pa.types.is_binary(field.type):
        texts = values.to_pylist()
        if all(re.fullmatch(r"([0-9a-f]{2})*", text) for text in texts):
            return [bytes.fromhex(text) for text in texts]
    try:
        if is_string(values.type) and pa.types.is_timestamp(field.type) and field.type.tz:
            values = pc.replace_substring_regex(values, r"^([-\d]+[ T][\d:.]+)$", r"\1Z")  # exports are in UTC
        return respelled(values, field.type, file).cast(field.type).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The column '{field.name}' of {file} does not match the job's id: {error}") from None
