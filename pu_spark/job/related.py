"""The rows that share a listed row's group or entity: how many, their total value, and a few ids, in one pass."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.core.parcels import Parcel
from pu_spark.data.arrow_values import plain_values, shown_values, standardized
from pu_spark.data.ids import EXACT_BELOW
from pu_spark.data.rows import Rows
from pu_spark.engines.interface import Found, Selection
from pu_spark.features.columns import Column, thread_safe_index
from pu_spark.job.labeling import LabeledTable
from pu_spark.review.value import worth

_OTHER_IDS = 5


class _Members(NamedTuple):
    """Rows of some circles, where a circle is all the rows with one value of the group or of an entity."""

    circles: np.ndarray  # each one's number
    rows: np.ndarray  # how many rows the member stands for
    totals: np.ndarray  # and their worth
    worths: np.ndarray  # its own
    keys: np.ndarray
    ids: np.ndarray  # [member, id column], as text

    @classmethod
    def condensed(cls, parts: Sequence[Self]) -> Self:
        """The few most valuable members of each circle, in order. The first stands for those that are left out."""
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((joined.keys, -joined.worths, joined.circles))
        circles = joined.circles[order]
        first = np.searchsorted(circles, circles)
        positions = np.arange(len(order))
        is_kept = positions - first <= _OTHER_IDS
        stands_in = np.where(is_kept, positions, first)
        rows, totals = (np.bincount(stands_in, each[order], len(order)) for each in (joined.rows, joined.totals))
        return cls(*(each[order[is_kept]] for each in joined))._replace(rows=rows[is_kept], totals=totals[is_kept])


def related_rows(labeled: LabeledTable, listed: Found) -> list[list[dict]]:
    """The column `related_rows` for these rows, whose `shown` holds their group and entity columns."""
    roles, schema = labeled.roles, labeled.table.schema
    entities = [_as_key(name, standardized(listed.shown[name])) for name in roles.entities if [name] != roles.groups]
    entity_values = [plain_values(standardized(listed.shown[each.name]), each.kind) for each in entities]
    own_keys = _keys(listed.rows, entity_values, bool(roles.groups))
    wanted = [_distinct(values) for values in own_keys]

    selection = Selection(roles, [*entities, *(Column(name, "category") for name in roles.ids)])
    pack = partial(_pack, wanted=wanted, entities=len(entities))
    parcels = labeled.table.parcels(selection, pack, 1).regroup(lambda _, parts: [(0, _Members.condensed(parts))])
    members = next(iter(parcels.gather(0)), None)
    related: list[list[dict]] = [[] for _ in range(len(listed.rows))]
    if members is None:
        return related

    ids = _spelled(members.ids, [schema[name].type for name in roles.ids])
    columns = [*([roles.groups] if roles.groups else []), *([each.name] for each in entities)]
    for names, circles in zip(columns, _circles(own_keys, wanted), strict=True):
        values = zip(*(shown_values(listed.shown[name]) for name in names), strict=True)
        starts, ends = (np.searchsorted(members.circles, circles, side) for side in ("left", "right"))
        for row, (value, start, end) in enumerate(zip(values, starts, ends, strict=True)):
            others = [ids[at] for at in range(start, end) if members.keys[at] != listed.rows.keys[row]]
            if others:
                # The last digits of a sum depend on the order of the rows.
                total = float(f"{members.totals[start:end].sum():.12g}") if roles.value else None
                shared = {"column": ", ".join(names), "value": ", ".join(map(str, value)), "total_value": total}
                related[row].append(
                    shared | {"rows": int(members.rows[start:end].sum()), "other_ids": others[:_OTHER_IDS]}
                )
    return related


def _as_key(entity: str, listed: pa.Array) -> Column:
    """How to read an entity. Whole numbers are much quicker to match as numbers, where floats hold the listed ones."""
    is_number = pa.types.is_floating(listed.type)  # as a category, a float with a fraction would be null
    if pa.types.is_integer(listed.type):
        is_number = all(abs(each) < EXACT_BELOW[pa.float64()] for each in listed.drop_null().to_pylist())
    return Column(entity, "number" if is_number else "category")


def _keys(rows: Rows, entity_values: Sequence[pd.Series], has_groups: bool) -> list[pd.Series]:
    return [*([pd.Series(rows.groups)] if has_groups else []), *entity_values]


def _distinct(values: pd.Series) -> pd.Index:
    """The values that can be shared: not a missing or blank one."""
    distinct = pd.Index(values.dropna().unique(), dtype=values.dtype)
    return thread_safe_index(distinct[np.array([bool(str(each).strip()) for each in distinct], bool)])


def _circles(keys: Sequence[pd.Series], wanted: Sequence[pd.Index]) -> Iterator[np.ndarray]:
    """For the group and each entity, the number of each row's circle. Negative where it is in none that is wanted."""
    for number, (own, among) in enumerate(zip(keys, wanted, strict=True)):
        yield among.get_indexer(own) * len(wanted) + number


def _pack(rows: Rows, wanted: Sequence[pd.Index], entities: int) -> Iterator[Parcel]:
    """The values of `rows` are the entities and then the ids."""
    worths = np.zeros(len(rows)) if rows.amounts is None else worth(rows.amounts)
    keys = _keys(rows, rows.values[:entities], has_groups=len(wanted) > entities)
    parts = []
    for circles in _circles(keys, wanted):
        found = np.flatnonzero(circles >= 0)
        ids = np.column_stack([values.to_numpy(object)[found] for values in rows.values[entities:]])
        parts.append(_Members(circles[found], np.ones(len(found)), worths[found], worths[found], rows.keys[found], ids))
    if any(len(part.keys) for part in parts):
        yield 0, _Members.condensed(parts)


def _spelled(ids: np.ndarray, types: Sequence[pa.DataType]) -> list[str]:
    """Each id as people read it. A timestamp has travelled as its microseconds."""
    columns = [
        shown_values(pa.array(texts.astype(np.int64)).cast(type_)) if pa.types.is_timestamp(type_) else texts
        for texts, type_ in zip(ids.T, types, strict=True)
    ]
    return [", ".join(map(str, parts)) for parts in zip(*columns, strict=True)]
