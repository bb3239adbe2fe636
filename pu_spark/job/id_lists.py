"""Reads a list of known positives or of cleared cases, in whatever form a user has it, and joins it to the table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.core.errors import InputError, listing
from pu_spark.data import id_lists
from pu_spark.data.arrow_values import shown_values, standardized
from pu_spark.data.roles import Roles, check_kind
from pu_spark.data.schema import Schema
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.choice import engine_and_table, is_spark_frame
from pu_spark.engines.interface import Engine, Selection, Table, Warn
from pu_spark.engines.local.frames import is_frame

_ROWS_TO_COMPARE = 1000


@dataclass(frozen=True)
class IdList:
    rows: pa.Table
    schema: Schema
    may_add_rows: bool  # as case-control data does


def read_id_list(
    engine: Engine, key: str, given: Any, ids: list[str], options: TextOptions, warn: Warn, may_add_rows: bool = False
) -> IdList | None:
    """`given` is the value of `key`: a path, a catalog name, a frame, any collection of ids, or None."""
    if given is None:
        return None
    if isinstance(given, str | PathLike):
        opened = engine.open(fspath(given), options.for_lists(), TextColumns(ids, features=()), warn)
        return IdList(opened.table.to_arrow(), opened.table.schema, may_add_rows and not opened.is_text)
    _, table = engine_and_table(_as_frame(key, given, ids), f"the list of {key}")
    return IdList(table.to_arrow(), table.schema, may_add_rows)


def _as_frame(key: str, given: Any, ids: list[str]) -> Any:
    if is_spark_frame(given) or is_frame(given):
        return given
    if isinstance(given, pa.Array | pa.ChunkedArray) and len(ids) == 1:
        return pa.table({ids[0]: given})
    if isinstance(given, Mapping):
        given = pd.Series(given, name="value").rename_axis(ids)
    if isinstance(given, pd.Series) and given.index.names[0] is not None:
        return given.to_frame(given.name or "value")
    if isinstance(given, pd.Series | pd.Index | np.ndarray) and given.ndim == len(ids) == 1:
        return pd.DataFrame({ids[0]: pd.Series(given).array})  # in its own type, which shows any rounding
    if not isinstance(given, Iterable):
        raise InputError(f"`{key}` must be a list of ids, a frame or a path, but is {given!r}.")
    try:
        return pd.DataFrame(list(given), columns=ids, dtype=object)
    except ValueError:
        raise InputError(f"Each item of `{key}` must be one id, with a value for {listing(ids)} alone.") from None


def negative_ids(negatives: IdList, schema: Schema, roles: Roles) -> pa.Table:
    """The distinct `id_texts` of the cleared cases."""
    rows = id_lists.negative_rows(negatives.rows, negatives.schema, schema, roles)
    return _distinct(id_lists.listed_ids(rows, negatives.schema, schema, roles.ids))


def _distinct(ids: pa.Table) -> pa.Table:
    return ids.drop_null().group_by(ids.column_names).aggregate([])


def join_positives(table: Table, selection: Selection, positives: IdList, warn: Warn) -> tuple[Table, pa.Table]:
    """The table, with any rows that case-control data adds, and the distinct `id_texts` of the positives."""
    roles, listed = selection.roles, positives.schema
    features = [column.name for column in selection.columns]
    rows = id_lists.positive_rows(positives.rows, listed, table.schema, roles, features)
    if left_out := len(positives.rows) - len(rows):
        finding = f"Column '{roles.label}' of {listed.table} calls {left_out:,} of its rows not positive"
        advice = "Remove that column if all of them are positives."
        if not len(rows):
            raise InputError(f"{finding}, which leaves none. {advice}")
        warn(f"{finding}, so they do not count. {advice}")
    if not len(rows) and roles.label is None:
        raise InputError(f"The list of positives, {listed.table}, is empty.")
    ids = id_lists.listed_ids(rows, listed, table.schema, roles.ids)
    needed = list(dict.fromkeys([*roles.ids, *roles.groups, *roles.entities, *features]))
    needed += [column.name for column in roles.carried if column.name in listed and column.name not in needed]
    if positives.may_add_rows and all(name in listed for name in needed):
        for column in selection.columns:
            if column.name not in roles.entities:
                check_kind(column, listed)
        own_rows = pa.table({name: _cast(rows[listed[name].name], table.schema, name) for name in needed})
        table = _with_own_rows(table, selection, own_rows, ids, warn)
    return table, _distinct(ids)


def _cast(values: pa.ChunkedArray, schema: Schema, name: str) -> pa.Array:
    try:
        return standardized(values).cast(schema[name].type, safe=not pa.types.is_floating(schema[name].type))
    except pa.ArrowException as error:
        raise InputError(f"Column '{name}' of `positives` does not match that of {schema.table}: {error}") from None


def _with_own_rows(table: Table, selection: Selection, rows: pa.Table, ids: pa.Table, warn: Warn) -> Table:
    """Add the positives that the table lacks. Those that it holds must be the same things, and not just share ids."""
    found = table.look_up(Selection(selection.roles, []), ids, rows.column_names)
    compared = found.positions[:_ROWS_TO_COMPARE]
    alike = np.ones(len(compared), bool)
    for name in rows.column_names:
        ours = shown_values(found.shown[name][: len(compared)])
        theirs = shown_values(rows[name].take(compared))
        alike &= np.array(ours, object) == np.array(theirs, object)
    if alike.sum() < len(compared) / 2:
        raise InputError(
            f"{len(found.positions):,} ids are in both `positives` and {table.schema.table}, mostly with other feature "
            "values. If they are the same things, give `positives` only the id column. If not, make the ids distinct."
        )
    absent = rows.take(np.setdiff1d(np.arange(len(rows)), found.positions))
    if not len(absent):
        return table
    warn(f"{len(absent):,} positives are not in {table.schema.table}, so their own rows were added.")
    return table.with_rows(absent)
