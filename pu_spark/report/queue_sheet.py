"""A stored review queue as the table that an investigator fills in. Nothing in it tells top rows from audit rows."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from pu_spark.core.draws import uniform
from pu_spark.data.arrow_values import shown_values
from pu_spark.data.ids import hash_keys, id_text, id_texts
from pu_spark.data.text.options import is_among
from pu_spark.data.verdict_files import answer_columns, remark_columns, spare_column
from pu_spark.data.verdict_words import Question, WhichClass
from pu_spark.store.outputs import id_columns
from pu_spark.store.query import reason_text
from pu_spark.store.schemas import id_fields, values_of

Role = Literal["id", "answer", "remark", "text", "number", "sentences"]


@dataclass(frozen=True)
class SheetColumn:
    name: str
    role: Role
    cells: list[str | None]  # sentences stand one to a line


def queue_sheet(queue: pa.Table, date: datetime.date, question: Question, value: str | None) -> list[SheetColumn]:
    """The columns, from left to right. `value` is the config's key of that name."""
    queue = shuffled(queue, date)
    ids = id_fields(queue.schema)
    blank: list[str | None] = [None] * len(queue)
    keys = [SheetColumn(field.name, "id", _id_cells(queue[field.name])) for field in ids]
    asked = [SheetColumn(question.column, "answer", blank)]
    asked += [SheetColumn(name, "remark", blank) for name in remark_columns(ids, question)]
    shown = [column for column in _shown(queue, value) if not is_among(column.name, [key.name for key in keys])]
    given = []
    if isinstance(question, WhichClass):
        given = [SheetColumn("given_label", "text", values_of(queue, "given_label"))]
        shown = [column for column in shown if not is_among(column.name, [question.column])]
    explanations = [column for column in (_related(queue, value), _reasons(queue)) if any(column.cells)]

    # `verdicts` finds its columns by name, so no other may have one of those.
    taken = [*(column.name for column in keys + asked), *answer_columns(question)]
    taken += [spare_column(field.name) for field in ids]
    given = _renamed(given, taken, "queue")
    explanations = _renamed(explanations, taken, "queue")
    shown = _renamed(shown, [*taken, *(column.name for column in given + explanations)], "input")
    return [*keys, *given, *asked, *shown, *explanations]


def shuffled(queue: pa.Table, date: datetime.date) -> pa.Table:
    """The rows in an order that depends only on their ids and the date, so any first part is a random draw of them."""
    keys = hash_keys([column.combine_chunks() for column in id_texts(id_columns(queue)).columns], seed=0)
    return queue.take(np.argsort(uniform(keys, "hand-over", date)))


def _renamed(columns: list[SheetColumn], taken: list[str], origin: str) -> list[SheetColumn]:
    return [replace(each, name=f"{each.name} ({origin})") if is_among(each.name, taken) else each for each in columns]


def _id_cells(ids: pa.ChunkedArray) -> list[str | None]:
    if pa.types.is_binary(ids.type):
        return [each.hex() for each in ids.to_pylist()]
    return shown_values(ids) if pa.types.is_timestamp(ids.type) else id_text(ids).cast(pa.large_string()).to_pylist()


def _shown(queue: pa.Table, value: str | None) -> list[SheetColumn]:
    """The columns of `review.show`, and the `value` column if that is not among them."""
    rows = [row or [] for row in values_of(queue, "shown_columns")]
    columns = [
        SheetColumn(cells[0]["column"], "number" if cells[0]["is_number"] else "text", [c["value"] for c in cells])
        for cells in zip(*rows, strict=True)
    ]
    if value and not is_among(value, [column.name for column in columns]):
        amounts = [None if amount is None else f"{amount:.15g}" for amount in values_of(queue, "row_value")]
        columns.insert(0, SheetColumn(value, "number", amounts))
    return columns


def _related(queue: pa.Table, value: str | None) -> SheetColumn:
    rows = values_of(queue, "related_rows")
    return SheetColumn("related_rows", "sentences", [_lines([_shared(each, value) for each in r or []]) for r in rows])


def _shared(related: dict[str, Any], value: str | None) -> str:
    """For example: device_id d7 has 9 rows, with amount 1,204.50 in all (also 17; 23 and 6 more)."""
    said = f"{related['column']} {related['value']} has {related['rows']:,} rows"
    if related["total_value"] is not None:
        said += f", with {value} {related['total_value']:,.2f} in all"
    others = related["other_ids"] or []
    unnamed = related["rows"] - 1 - len(others)
    rest = f" and {unnamed:,} more" if unnamed > 0 else ""
    return f"{said} (also {'; '.join(others)}{rest})" if others else said


def _reasons(queue: pa.Table) -> SheetColumn:
    """As many sentences for each row, since a row with fewer would stand out as one of the audit."""
    stored = zip(values_of(queue, "talking_points"), queue["reasons"].to_pylist(), strict=True)
    rows = [points or [*map(reason_text, reasons or [])] for points, reasons in stored]
    fewest = min(map(len, rows))
    return SheetColumn("reasons", "sentences", [_lines(sentences[:fewest]) for sentences in rows])


def _lines(sentences: list[str]) -> str | None:
    return "\n".join(re.sub(r"[\r\n]+", " ", sentence) for sentence in sentences) or None
