"""The context of a row among the rows that share its card, its device or any other entity.

Step 0 counts rows and known positives by entity. Step 1 passes what each row learned on to its other entities, which
reaches the rows two steps away. Step 2 reads that off.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pu_spark.context.names import column_name
from pu_spark.context.neighbours import NO_VALUE, Nodes, mean_percentiles
from pu_spark.context.recipe import RANKS_A_PERCENTILE, Recipe
from pu_spark.context.shared_sums import FIRST, Offer, Offers, Totals, Values
from pu_spark.core.draws import scramble

LAST_STEP = 2


def column_names(recipe: Recipe) -> Iterator[str]:
    for entity in recipe.entities:
        yield column_name("size", entity)
        yield from (column_name("spread", entity, other) for other in recipe.entities if other != entity)
        for number in recipe.compared:
            yield column_name("mean", entity, number)
            yield column_name("distance", entity, number)
        if recipe.folds and entity != recipe.grouped_entity:
            yield column_name("known_count", entity)
            yield column_name("known_share", entity)
        if recipe.folds and len(recipe.entities) > 1:
            yield column_name("known_share_2", entity)


def step(number: int, recipe: Recipe, nodes: Nodes, totals: Totals, columns: Values) -> Offers:
    """Add to `columns` what the last totals tell, and make the next offers."""
    if number == 0:
        return _first_offers(recipe, nodes)
    if number == 1:
        columns |= _one_step_columns(recipe, nodes, totals)
        return _second_offers(recipe, nodes, totals)
    if number == 2:
        columns |= _remaining_columns(recipe, nodes, totals)
    return {}


def _first_offers(recipe: Recipe, nodes: Nodes) -> Offers:
    own = nodes.by_fold(recipe.folds)
    offers: Offers = {("entity", at): Offer(keys, own) for at, keys in enumerate(nodes.entities)}
    for at, other in combinations(range(len(nodes.entities)), 2):
        offers["pair", at, other] = Offer(scramble(nodes.entities[at], "pair") ^ nodes.entities[other], {})
    offers["copies"] = Offer(nodes.fingerprints, own)
    return offers


def _one_step_columns(recipe: Recipe, nodes: Nodes, totals: Totals) -> Values:
    columns = {}
    for at, entity in enumerate(recipe.entities):
        has_value = nodes.entities[at] != NO_VALUE
        shared = totals["entity", at]
        others = shared["rows"].sum(axis=0) - 1
        columns[column_name("size", entity)] = np.where(has_value, others, np.nan).astype(np.float32)
        # A record that was loaded twice must not vouch for itself.
        counted = {part: (shared[part] - totals["copies"][part]) * has_value for part in ("rows", "known")}
        columns[column_name("known_count", entity)] = nodes.known_count(counted, recipe.kept_bits)
        columns[column_name("known_share", entity)] = nodes.known_share(counted, recipe.kept_bits)
    return columns


def _second_offers(recipe: Recipe, nodes: Nodes, totals: Totals) -> Offers:
    """Each distinct pair of values hands the one the other's rows, less the rows that hold both."""
    own = nodes.by_fold(recipe.folds)
    offers: Offers = {}
    for at, keys in enumerate(nodes.entities):
        spreads = np.zeros((len(nodes.entities), len(nodes)), np.int8)
        beyond = {part: np.zeros(counts.shape, np.int64) for part, counts in own.items()}
        for other in set(range(len(nodes.entities))) - {at}:
            has_other = nodes.entities[other] != NO_VALUE
            spreads[other] = totals["pair", min(at, other), max(at, other)][FIRST] * has_other
            for part, counts in beyond.items():
                counts += totals["entity", other][part] * spreads[other] - own[part] * has_other
        offers["entity", at] = Offer(
            keys, beyond | {"spreads": spreads, "ranks": nodes.ranks, "all": np.ones(len(keys))}
        )
    return offers


def _remaining_columns(recipe: Recipe, nodes: Nodes, totals: Totals) -> Values:
    columns = {}
    for at, entity in enumerate(recipe.entities):
        has_value = nodes.entities[at] != NO_VALUE
        shared = totals["entity", at]
        for other, spread in zip(recipe.entities, shared["spreads"], strict=True):
            columns[column_name("spread", entity, other)] = np.where(has_value, spread, np.nan).astype(np.float32)
        means = mean_percentiles(shared["ranks"] - nodes.ranks, (shared["all"] - 1) * has_value)
        for number, mean, own in zip(recipe.compared, means, nodes.ranks / RANKS_A_PERCENTILE, strict=True):
            columns[column_name("mean", entity, number)] = mean.astype(np.float16)
            columns[column_name("distance", entity, number)] = (own - mean).astype(np.float16)
        columns[column_name("known_share_2", entity)] = nodes.known_share(shared, recipe.kept_bits) * has_value
    return columns
