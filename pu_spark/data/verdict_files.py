"""Reads investigators' answers from the rows of a file."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import respelled
from pu_spark.data.schema import Schema, is_string

Answers = dict[tuple, str]  # a verdict for each id

# A spreadsheet would run a cell that begins so, and an export puts an apostrophe before it.
FORMULA_START = r"\s*[=+\-@＝＋－＠]|[\t\r]"  # noqa: RUF001

_VERDICTS = {
    **dict.fromkeys(("positive", "yes", "true", "1"), "positive"),
    **dict.fromkeys(("negative", "no", "false", "0"), "negative"),
    "unsure": "unsure",
    "withdrawn": "withdrawn",
}
_BLANK = ("", "na", "n/a", "null", "?")


def read_answers(rows: pa.Table, schema: Schema, ids: list[pa.Field]) -> tuple[Answers, int]:
    """The verdict for each id, and the number of rows whose verdict is blank."""
    file = schema.table
    texts = [(text or "").strip() for text in rows[schema["verdict"].name].cast(pa.string()).to_pylist()]
    if unknown := sorted({text for text in texts if text.casefold() not in (*_VERDICTS, *_BLANK)}):
        raise InputError(
            f"{file} has the verdict {listing(unknown)}. Write positive, negative, unsure or withdrawn, or leave an "
            "open case blank."
        )
    verdicts = [_VERDICTS[text.casefold()] for text in texts if text.casefold() in _VERDICTS]
    if not verdicts:
        raise InputError(f"{file} holds no verdicts. Fill in its `verdict` column with positive or negative.")
    rows = rows.filter(pa.array([text.casefold() in _VERDICTS for text in texts]))
    columns = [_typed(rows[schema[field.name].name], field, file) for field in ids]
    answers: Answers = {}
    for each, verdict in zip(zip(*columns, strict=True), verdicts, strict=True):
        if answers.setdefault(each, verdict) != verdict:
            raise InputError(f"{file} calls the id {listing(each)} both {answers[each]} and {verdict}. Keep one.")
    return answers, len(texts) - len(verdicts)


def _typed(values: pa.ChunkedArray, field: pa.Field, file: str) -> list:
    """A file's id column in the type that the job's tables hold it in."""
    if values.null_count:
        raise InputError(f"{file} has {values.null_count:,} verdicts with no '{field.name}'.")
    if is_string(values.type) and pa.types.is_binary(field.type):
        texts = values.to_pylist()
        if all(re.fullmatch(r"([0-9a-f]{2})*", text) for text in texts):
            return [bytes.fromhex(text) for text in texts]
    if is_string(values.type) and is_string(field.type):
        values = pc.replace_substring_regex(values, f"^'({FORMULA_START})", r"\1")
    try:
        return respelled(values, field.type, file).cast(field.type).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The column '{field.name}' of {file} does not match the job's id: {error}") from None
