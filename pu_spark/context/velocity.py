"""The context of a row among the earlier rows of its card, its device or any other entity.

All rows of one entity meet in one bucket, where they are put in order of time. Rows of the very same time count as
earlier than one another. A label counts only from the time when it would have been known.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from pu_spark.context.names import column_name
from pu_spark.context.neighbours import NO_VALUE, Nodes, coarse
from pu_spark.context.recipe import RANKS_A_PERCENTILE, Recipe
from pu_spark.context.shared_sums import Offer, Offers, Totals, Values, is_first
from pu_spark.core.draws import scramble
from pu_spark.core.jit import kernel
from pu_spark.features.columns import DAY

LAST_STEP = 1


def column_names(recipe: Recipe) -> Iterator[str]:
    for entity in recipe.entities:
        yield from _names(recipe, entity)


def _names(recipe: Recipe, entity: str) -> Iterator[str]:
    assert recipe.past is not None
    yield from (column_name(kind, entity) for kind in ("earlier", "since_first", "since_previous"))
    yield from (column_name("earlier_spread", entity, other) for other in recipe.entities if other != entity)
    yield from (column_name("earlier_distance", entity, number) for number in recipe.compared)
    for window in recipe.past.windows:
        yield column_name("recent_count", entity, window=window)
        if recipe.past.summed:
            yield column_name("recent_sum", entity, recipe.past.summed, window)
    if recipe.folds and entity != recipe.grouped_entity:
        yield column_name("known_count", entity)
        yield column_name("known_share", entity)


def step(number: int, recipe: Recipe, nodes: Nodes, totals: Totals, columns: Values) -> Offers:
    """Step 0 sends each row to each of its entities. Step 1 adds what comes back to `columns`."""
    offers: Offers = {}
    for at, entity in enumerate(recipe.entities):
        is_sent = f"is sent to {at}"  # kept among the columns, so that step 1 reads nothing more of the nodes
        if number == 0:
            keys = nodes.entities[at]
            columns[is_sent] = (keys != NO_VALUE) & ~np.isnan(nodes.times)
            rows = np.flatnonzero(columns[is_sent])
            work = partial(_entity_columns, recipe=recipe, entity=entity)
            offers["past", at] = Offer(keys[rows], _events(nodes, at, rows), work=work)
        elif number == LAST_STEP:
            for name in _names(recipe, entity):
                found = totals.get(("past", at), {}).get(name, np.empty(0, np.float16))
                columns[name] = _spread_out(found, columns[is_sent])
    return offers


def _spread_out(values: np.ndarray, has_value: np.ndarray) -> np.ndarray:
    """A number for every row: these values where there is one, and NaN elsewhere."""
    if len(values) == len(has_value):
        return values
    spread = np.full(len(has_value), np.nan, values.dtype)
    spread[has_value] = values
    return spread


def _events(nodes: Nodes, entity: int, rows: np.ndarray) -> Values:
    """What an entity needs to know of these rows. Half of a hash tells the other entities' values apart within it."""
    others = np.delete(nodes.entities, entity, axis=0).take(rows, axis=1)
    return {
        "times": nodes.times[rows],
        "others": (others >> np.uint64(32)).astype(np.uint32),
        "ranks": nodes.ranks.take(rows, axis=1),
        "amounts": nodes.amounts[rows],
        "folds": nodes.folds[rows],
        "is_known": nodes.is_known[rows],
    }


def _entity_columns(keys: np.ndarray, events: Values, recipe: Recipe, entity: str) -> Values:
    """The columns of one entity, for all the rows of some of its values."""
    codes, distinct = pd.factorize(keys)
    order = _grouped(codes, np.argsort(events["times"]), len(distinct))
    ordered = {name: each.take(order, axis=-1) for name, each in events.items()}
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    columns = _in_time_order(_Runs(codes[order], ordered["times"]), ordered, recipe, entity)
    return {name: values.take(places) for name, values in columns}


class _Runs:
    """Rows that are ordered by entity and then by time. Positions mark out stretches of a row's entity."""

    def __init__(self, codes: np.ndarray, times: np.ndarray) -> None:
        self.codes = codes
        self.times = times
        sizes = np.bincount(codes)
        self.start = (np.cumsum(sizes) - sizes)[codes]  # of the entity's first row
        self.end = self.after(0)  # just past the last row of the row's own time

    def after(self, age: float) -> np.ndarray:
        """For each row, the position just past the rows of its entity that are at least this much older."""
        return _positions_after(self.codes, self.times, float(age))

    def sums(self, values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Whole numbers add up exactly, so that no other entity's rows, and no order of ties, can change a sum."""
        running = np.zeros(len(values) + 1, np.int64)
        np.cumsum(values, out=running[1:])
        return running[end] - running[start]


def _in_time_order(runs: _Runs, events: Values, recipe: Recipe, entity: str) -> Iterator[tuple[str, np.ndarray]]:
    past = recipe.past
    assert past is not None
    times, start, end = runs.times, runs.start, runs.end
    earlier = end - start - 1
    yield column_name("earlier", entity), _small(earlier)
    yield column_name("since_first", entity), _small((times - times[start]) / DAY)
    previous = np.where(earlier > 0, times[end - 2], np.nan)  # the row's own time, where another row shares it
    yield column_name("since_previous", entity), _small((times - previous) / DAY)

    other_entities = [other for other in recipe.entities if other != entity]
    entity_hashes = scramble(runs.codes.astype(np.uint64), "pair")
    for other, values in zip(other_entities, events["others"], strict=True):
        is_new_pair = is_first(pd.factorize(entity_hashes ^ values)[0]) & (values != NO_VALUE)
        yield column_name("earlier_spread", entity, other), _small(runs.sums(is_new_pair, start, end))

    divisors = np.where(earlier > 0, earlier, np.nan)
    for number, ranks in zip(recipe.compared, events["ranks"], strict=True):
        means = (runs.sums(ranks, start, end) - ranks) / divisors
        yield column_name("earlier_distance", entity, number), _small((ranks - means) / RANKS_A_PERCENTILE)

    for window in past.windows:
        window_start = runs.after(window)
        yield column_name("recent_count", entity, window=window), _small(end - window_start - 1)
        if past.summed:
            total = runs.sums(events["amounts"], window_start, end) * past.summed_unit
            yield column_name("recent_sum", entity, past.summed, window), total.astype(np.float32)

    if recipe.folds and entity != recipe.grouped_entity:
        known, judged = _known_by_then(runs, events, recipe)
        yield column_name("known_count", entity), _small(coarse(known, recipe.kept_bits))
        yield column_name("known_share", entity), _small(coarse(known / (judged + 1), recipe.kept_bits))


def _known_by_then(runs: _Runs, events: Values, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """For each row: its entity's positives that were confirmed by its time, and the rows that were old enough to be.

    With `group`, the row's own fold is left out, as its group's earlier rows were confirmed together with it.
    """
    assert recipe.past is not None
    end = runs.after(recipe.past.known_after)
    known = runs.sums(events["is_known"], runs.start, end)
    judged = end - runs.start
    for fold in range(recipe.folds if recipe.past.has_groups else 0):
        in_fold = events["folds"] == fold
        known -= in_fold * runs.sums(events["is_known"] & in_fold, runs.start, end)
        judged -= in_fold * runs.sums(in_fold, runs.start, end)
    return known, judged


def _small(values: np.ndarray) -> np.ndarray:
    """In half precision, which holds three digits and nothing above 65,504."""
    return np.minimum(values, np.finfo(np.float16).max).astype(np.float16)


@kernel
def _grouped(codes: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """`order`, sorted by the rows' codes and otherwise as it was."""
    starts = np.zeros(size + 1, np.int64)
    for code in codes:
        starts[code + 1] += 1
    starts = np.cumsum(starts)
    grouped = np.empty_like(order)
    for row in order:
        grouped[starts[codes[row]]] = row
        starts[codes[row]] += 1
    return grouped


@kernel
def _positions_after(codes: np.ndarray, times: np.ndarray, age: float) -> np.ndarray:
    positions = np.empty(len(codes), np.int64)
    position = 0
    for row in range(len(codes)):
        if row and codes[row] != codes[row - 1]:
            position = row
        while position < len(codes) and codes[position] == codes[row] and times[position] <= times[row] - age:
            position += 1
        positions[row] = position
    return positions
