"""Builds the context of every row: rows and links are dealt into blocks, and the blocks trade sums."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pu_spark.context import entities, links, velocity
from pu_spark.context.names import column_name
from pu_spark.context.neighbours import COUNTS_BUCKET, Nodes
from pu_spark.context.recipe import Recipe
from pu_spark.context.shared_sums import Block, Offers, Totals, Values, finish_rounds, first_step
from pu_spark.core.draws import scramble
from pu_spark.core.parcels import Numbers, Parcel, Parcels, by_bucket

BYTES_A_LINK = 150  # at the peak, when all blocks are in one process


def bytes_a_row(entities: int, has_links: bool) -> int:
    """What context adds to the peak memory of a process that holds all blocks."""
    return entities * (120 + 10 * entities) + 200 * has_links


class Buckets(NamedTuple):
    """How many blocks of each kind there are. Those of links are numbered after those of rows."""

    rows: int
    links: int


def _entity_steps(recipe: Recipe) -> ModuleType:
    return velocity if recipe.past else entities


def column_names(recipe: Recipe) -> list[str]:
    """The columns that `build_context` gives."""
    return [*_entity_steps(recipe).column_names(recipe), *(links.column_names(recipe) if recipe.linked_id else ())]


def node_parcels(nodes: Nodes, buckets: Buckets) -> Iterator[Parcel]:
    for bucket, rows in by_bucket(nodes.keys, buckets.rows):
        yield bucket, nodes.take(rows)


def link_parcels(ends: np.ndarray, buckets: Buckets) -> Iterator[Parcel]:
    """`ends` are the keys of the linked rows, as [(from, to), link]."""
    ends = np.stack([ends.min(axis=0), ends.max(axis=0)])
    for bucket, chosen in by_bucket(scramble(ends[0], "link") ^ ends[1], buckets.links):
        yield buckets.rows + bucket, ends[:, chosen]


def build_context(parcels: Parcels, recipe: Recipe, buckets: Buckets) -> Parcels:
    """From the parcels of nodes and links: `Numbers` in each bucket of rows, and Counters in COUNTS_BUCKET."""
    started = parcels.regroup(partial(_start_block, recipe=recipe, buckets=buckets))
    return finish_rounds(
        started, links.LAST_STEP if recipe.linked_id else _entity_steps(recipe).LAST_STEP, sum(buckets)
    )


def _start_block(bucket: int, contents: list[Any], recipe: Recipe, buckets: Buckets) -> Iterator[Parcel]:
    block: Block
    if bucket < buckets.rows:
        block = _RowBlock(bucket, recipe, _without_repeats(Nodes.joined(contents)))
    else:
        block = links.LinkBlock(recipe, np.concatenate(contents, axis=1))
    return first_step(bucket, block, sum(buckets))


def _without_repeats(nodes: Nodes) -> Nodes:
    """Each key once, in order. A scored row stands for its twin that lends context, and is known if either is."""
    order = np.argsort(nodes.keys)
    keys = nodes.keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if len(starts) == len(nodes):
        return nodes.take(order)
    nodes = nodes.take(np.lexsort((nodes.fingerprints, ~nodes.is_scored, nodes.keys)))
    return replace(nodes.take(starts), is_known=np.logical_or.reduceat(nodes.is_known, starts))


@dataclass
class _RowBlock:
    bucket: int
    recipe: Recipe
    nodes: Nodes
    columns: Values = field(default_factory=dict)

    def step(self, number: int, totals: Totals) -> Offers:
        offers: Offers = {}
        if self.recipe.entities:
            offers |= _entity_steps(self.recipe).step(number, self.recipe, self.nodes, totals, self.columns)
        if self.recipe.linked_id:
            offers |= links.step(number, self.recipe, self.nodes, totals, self.columns)
        elif self.recipe.past:  # the block waits in a shuffle, so it sheds what has been sent on
            nothing = np.empty((0, len(self.nodes)))
            sent = ("entities", "fingerprints", "ranks", "times", "amounts")
            self.nodes = replace(self.nodes, **dict.fromkeys(sent, nothing))
        return offers

    def results(self) -> Iterator[Parcel]:
        is_scored = self.nodes.is_scored
        scored = slice(None) if is_scored.all() else is_scored
        columns = {name: self.columns[name][scored] for name in column_names(self.recipe)}
        yield self.bucket, Numbers(self.nodes.keys[is_scored], columns)
        counts = Counter(rows=len(self.nodes), positives=int(self.nodes.is_known.sum()))
        for entity in self.recipe.entities:
            others = self.columns[column_name("earlier" if self.recipe.past else "size", entity)]
            counts[f"sharing {entity}"] = int((others > 0).sum())
        yield COUNTS_BUCKET, counts
