"""Finds the ids in a list of known positives or cleared cases, and refuses a list that may also hold other rows."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import id_texts, respelled
from pu_spark.data.labels import looks_like_outcomes, pu_numbers
from pu_spark.data.roles import Roles
from pu_spark.data.schema import Field, Schema

_MOST_OUTCOMES = 6  # distinct values in a column that says how each case ended


def id_fields(listed: Schema, table: Schema, ids: list[str]) -> list[Field]:
    """The list's id columns. A list with a single column may call it anything but another column of the table."""
    named = [field.name for field in listed.fields]  # a named index counts, as it may be what holds the ids
    if len(ids) == len(named) == 1 and ids[0] not in listed and named[0] not in table:
        return [listed.scalar(named[0], "id")]
    return [listed.scalar(name, "id") for name in ids]


def positive_rows(rows: pa.Table, listed: Schema, table: Schema, roles: Roles, features: list[str]) -> pa.Table:
    """The list's rows, less those that its own copy of the label column calls not positive."""
    if roles.label is not None and roles.label in listed:
        return rows.filter(_is_called_positive(rows, listed, roles))
    for name, values in _outcome_columns(rows, listed, table, roles, features):
        raise InputError(_mixed_list("positives", listed, name, values))
    return rows


def negative_rows(rows: pa.Table, listed: Schema, table: Schema, roles: Roles) -> pa.Table:
    """The rows of a list of cleared cases, less those that its own copy of the label column calls positive."""
    if roles.label is not None and roles.label in listed:
        return rows.filter(pc.invert(_is_called_positive(rows, listed, roles)))
    for name, values in _outcome_columns(rows, listed, table, roles, table.names):
        if len(values) > 1:  # a column that says `cleared` in every row is just what such a list would have
            raise InputError(_mixed_list("negatives", listed, name, values))
    return rows


def _is_called_positive(rows: pa.Table, listed: Schema, roles: Roles) -> pa.ChunkedArray:
    labels = rows[listed[str(roles.label)].name].cast(pa.string())
    numbers = pu_numbers(pc.unique(labels).to_pylist(), roles.label, roles.positive_label, roles.negative_label)
    return pc.is_in(labels, pa.array([value for value, number in numbers.items() if number], pa.string()))


def _outcome_columns(
    rows: pa.Table, listed: Schema, table: Schema, roles: Roles, features: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each column of the list that seems to say how its cases ended, with its values."""
    ids = {field.name for field in id_fields(listed, table, roles.ids)}
    facts = {name.casefold() for name in [*features, *roles.groups]}  # they describe a row, and judge nothing
    for field in listed.fields:
        is_candidate = field.kind in ("number", "category") and field.name.casefold() not in facts
        is_numbering = field.is_index or (field.name in ids and field.type != pa.bool_())
        if is_candidate and not is_numbering and not field.is_empty:
            values = pc.unique(rows[field.name])
            texts = values[:_MOST_OUTCOMES].cast(pa.string()).to_pylist()
            if len(values) <= _MOST_OUTCOMES and looks_like_outcomes(field.name, texts):
                yield field.name, sorted(map(str, texts))


def _mixed_list(kind: str, listed: Schema, column: str, values: list[str]) -> str:
    return (
        f"Column '{column}' of {listed.table} holds {listing(values)}, so some of its rows may not be {kind}. "
        f"List the {kind} alone, or remove that column if all of them are."
    )


def listed_ids(rows: pa.Table, listed: Schema, table: Schema, ids: list[str]) -> pa.Table:
    """The `id_texts` of each of the list's rows, spelled as the table spells them."""
    columns = [
        respelled(rows[field.name], table[name].type, listed.table)
        for name, field in zip(ids, id_fields(listed, table, ids), strict=True)
    ]
    return id_texts(pa.table(columns, names=ids))
