"""Opens the tables of links, and turns their pairs of ids into pairs of row keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pu_spark.context.building import Buckets, link_parcels
from pu_spark.core.errors import InputError, listing
from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.data.ids import hash_keys, id_text, respelled
from pu_spark.data.link_sources import link_sources
from pu_spark.data.roles import Roles
from pu_spark.data.rows import Rows
from pu_spark.data.schema import is_string
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.choice import engine_and_table
from pu_spark.engines.interface import Engine, Input, Selection, Table, Warn
from pu_spark.features.columns import Column
from pu_spark.job.labeling import LabeledTable


@dataclass(frozen=True)
class LinkTable:
    source: Input
    ends: list[str]  # the columns `from` and `to`
    rows: int


def open_links(engine: Engine, links: Any, options: TextOptions, warn: Warn) -> list[LinkTable]:
    """`links` is a path, a catalog name, a frame, a mapping of `input`, `from` and `to`, a list of those, or None."""
    return [_open(engine, source, options.for_lists(), warn) for source in link_sources(links)]


def _open(engine: Engine, source: dict[str, Any], options: TextOptions, warn: Warn) -> LinkTable:
    given = source["input"]
    ends = [] if source["from"] is None else [str(source["from"]), str(source["to"])]
    if isinstance(given, str):
        ends = ends or _first_two(engine.open(given, options, TextColumns(features=()), warn, most_rows=1).table)
        opened = engine.open(given, options, TextColumns(groups=ends, features=()), warn)
    else:
        opened = Input(table_on(engine, given, "the frame of links"), "links")
        ends = ends or _first_two(opened.table)
    schema = opened.table.schema
    ends = [schema.scalar(name, "id").name for name in ends]
    if ends[0] == ends[1]:
        raise InputError(f"`from` and `to` of `links` are both '{ends[0]}'. Name two columns of {schema.table}.")
    counted = opened.table.query("SELECT count(*) AS links FROM {rows}", {"one_end": ends[0]})
    return LinkTable(opened, ends, counted["links"][0].as_py())


def table_on(engine: Engine, frame: Any, name: str) -> Table:
    """A second frame as a table, which must be on the same engine as the first."""
    own_engine, table = engine_and_table(frame, name)
    if own_engine.name != engine.name:
        kind = "a Spark DataFrame" if engine.name == "spark" else "a pandas, Polars or Arrow frame"
        raise InputError(f"The rows are in {kind}, so {name} must be one too.")
    return table


def _first_two(table: Table) -> list[str]:
    names = [field.name for field in table.schema.fields if not field.is_index]
    if len(names) < 2:
        raise InputError(f"`links` needs two columns of ids, and {table.schema.table} has only {listing(names)}.")
    return names[:2]


def pack_links(links: LinkTable, labeled: LabeledTable, buckets: Buckets) -> Parcels:
    table = links.source.table
    id_type = labeled.table.schema[labeled.roles.ids[0]].type
    seed = labeled.roles.seed
    # Text may spell an id otherwise than the input does. Any other type arrives spelled as an id.
    types = [id_type if is_string(table.schema[name].type) else pa.string() for name in links.ends]
    is_binary = [table.schema[name].type == pa.binary() for name in links.ends]
    selection = Selection(
        Roles(links.ends[:1], None, None, [], seed), [Column(name, "category") for name in links.ends]
    )
    pack = partial(_pack, types=types, is_binary=is_binary, origin=table.schema.table, seed=seed, buckets=buckets)
    return table.parcels(selection, pack, sum(buckets))


def _pack(
    rows: Rows, types: list[pa.DataType], is_binary: list[bool], origin: str, seed: int, buckets: Buckets
) -> Iterator[Parcel]:
    is_complete = rows.values[0].notna() & rows.values[1].notna()
    ends = []
    for values, id_type, in_hex in zip(rows.values, types, is_binary, strict=True):
        coded = pa.array(values[is_complete], pa.large_string()).dictionary_encode()
        ids = pa.array(map(bytes.fromhex, coded.dictionary.to_pylist()), pa.binary()) if in_hex else coded.dictionary
        keys = hash_keys([id_text(respelled(ids, id_type, origin))], seed)
        ends.append(keys[coded.indices.to_numpy()])
    return link_parcels(np.stack(ends), buckets)


def link_counts(links: Sequence[LinkTable], counted: Counter[str], table: str, warn: Warn) -> dict[str, int]:
    """How many links are used, and how many are left out for each cause. Links that join no two rows are refused."""
    if not links:
        return {}
    for each in links:
        each.source.check_unchanged()
    listed = sum(each.rows for each in links)
    counts = {name: counted[name] for name in ("links", "repeated_links", "self_links")}
    counts["unmatched_links"] = listed - sum(counts.values())  # with those that lack an id
    causes = (
        f"{counts['repeated_links']:,} repeat another, {counts['self_links']:,} link a row to itself, and "
        f"{counts['unmatched_links']:,} have an id that is missing or is not in {table}"
    )
    if not counts["links"]:
        raise InputError(
            f"None of the {listed:,} links joins two rows: {causes}. "
            f"Its columns {listing(links[0].ends)} must hold row ids; choose others with `from` and `to`."
        )
    if counts["links"] < listed:
        warn(f"{counts['links']:,} of {listed:,} links are used: {causes}.")
    return counts
