"""The context of a row among the rows that it is linked to. Links have no direction, and each counts once.

Rows and links are in blocks of their own, and meet at the rows' keys. In step 0 each link learns what its two ends
are. In step 1 it tells each end of the other. In step 2 it does so again, with all that the ends have just learned.
With `time`, a link tells an end only of an end that is no later, and of its label only if that was known by then.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pu_spark.context.names import column_name
from pu_spark.context.neighbours import COUNTS_BUCKET, Nodes, mean_percentiles
from pu_spark.context.recipe import RANKS_A_PERCENTILE, Recipe
from pu_spark.context.shared_sums import FIRST, Offer, Offers, Totals, Values
from pu_spark.core.parcels import Parcel

LAST_STEP = 3
_TOPIC = "node"
_TICKS = 1e6  # in a second
_RETURNS = "returns"  # how many of a row's links also lead back to it: all, unless there is `time`


def column_names(recipe: Recipe) -> Iterator[str]:
    key = str(recipe.linked_id)
    kinds = ["link_count", "link_count_2"]
    if recipe.folds:
        kinds += ["known_link_count", "known_link_share", "known_link_share_2"]
    yield from (column_name(kind, key) for kind in kinds)
    for number in recipe.compared:
        yield from (column_name(kind, key, number) for kind in ("link_mean", "link_distance", "link_mean_2"))


def step(number: int, recipe: Recipe, nodes: Nodes, totals: Totals, columns: Values) -> Offers:
    """The rows' side: add to `columns` what the last totals tell, and make the next offers."""
    if number == 0:
        own = _nothing(recipe, len(nodes)) | nodes.by_fold(recipe.folds) | {"ranks": nodes.ranks}
        if recipe.past:
            own["times"] = np.stack([np.round(np.nan_to_num(nodes.times) * _TICKS), ~np.isnan(nodes.times)])
        return {_TOPIC: Offer(nodes.keys, own, wants_totals=False)}
    if number == 2:
        columns |= _one_step_columns(recipe, nodes, totals[_TOPIC])
    if number == 3:
        columns |= _two_step_columns(recipe, nodes, totals[_TOPIC], columns)
        return {}
    return {_TOPIC: Offer(nodes.keys, _nothing(recipe, len(nodes)))}


def _nothing(recipe: Recipe, rows: int) -> Values:
    counts = np.zeros((max(recipe.folds, 1), rows), np.int8)
    nothing = {"rows": counts, "known": counts, "ranks": np.zeros((len(recipe.scales), rows), np.int8)}
    if recipe.past:  # `times` are the ticks, and whether the row has a time
        nothing |= {"times": np.zeros((2, rows), np.int8), _RETURNS: np.zeros((1, rows), np.int8)}
    return nothing


def _one_step_columns(recipe: Recipe, nodes: Nodes, linked: Values) -> Values:
    key = str(recipe.linked_id)
    links = linked["rows"].sum(axis=0)
    columns = {
        _RETURNS: linked[_RETURNS][0] if recipe.past else links,
        column_name("link_count", key): links,
        column_name("known_link_count", key): nodes.known_count(linked, recipe.kept_bits),
        column_name("known_link_share", key): nodes.known_share(linked, recipe.kept_bits),
    }
    means = mean_percentiles(linked["ranks"], links)
    for number, mean, own in zip(recipe.compared, means, nodes.ranks / RANKS_A_PERCENTILE, strict=True):
        columns[column_name("link_mean", key, number)] = mean.astype(np.float16)
        columns[column_name("link_distance", key, number)] = (own - mean).astype(np.float16)
    return columns


def _two_step_columns(recipe: Recipe, nodes: Nodes, reached: Values, earlier: Values) -> Values:
    """A row counts once for each path of two links to it. The paths that lead back to the row are taken off."""
    key = str(recipe.linked_id)
    links = earlier[column_name("link_count", key)]
    paths = reached["rows"].sum(axis=0) - earlier[_RETURNS]
    columns = {
        column_name("link_count_2", key): (paths / np.where(links > 0, links, np.nan)).astype(np.float32),
        column_name("known_link_share_2", key): nodes.known_share(reached, recipe.kept_bits),
    }
    means = mean_percentiles(reached["ranks"] - earlier[_RETURNS] * nodes.ranks, paths)
    for number, mean in zip(recipe.compared, means, strict=True):
        columns[column_name("link_mean_2", key, number)] = mean.astype(np.float16)
    return columns


@dataclass
class LinkBlock:
    """The links' side. All repeats of a link are in one block."""

    recipe: Recipe
    ends: np.ndarray  # uint64 keys [(lower, higher), link]
    counts: Counter[str] = field(default_factory=Counter)
    ages: np.ndarray | None = None  # with `time`, how much older the other end is, in seconds [end, link]

    def step(self, number: int, totals: Totals) -> Offers:
        if number == 0:
            self._keep(self.ends[0] != self.ends[1], "self_links")
            self.ends = self.ends[:, np.lexsort(self.ends)]
            self._keep(_differs_from_previous(self.ends), "repeated_links")
            return {_TOPIC: Offer(self.ends.ravel(), _nothing(self.recipe, self.ends.size))}
        if number == LAST_STEP or not self.ends.size:
            return {}
        learned = {name: each for name, each in totals[_TOPIC].items() if name != FIRST}
        at_ends = {name: each.reshape(len(each), *self.ends.shape) for name, each in learned.items()}
        if number == 1:
            is_in_table = at_ends["rows"].sum(axis=0).all(axis=0)
            self._keep(is_in_table, "unmatched_links")
            self.counts["links"] = self.ends.shape[1]
            at_ends = {name: each[..., is_in_table] for name, each in at_ends.items()}
        at_other_end = {name: each[:, ::-1] for name, each in at_ends.items()}
        if self.recipe.past:
            at_other_end = self._known_by_then(at_other_end, number, self.recipe.past.known_after)
        told = {name: each.reshape(len(each), self.ends.size) for name, each in at_other_end.items()}
        return {_TOPIC: Offer(self.ends.ravel(), told, wants_totals=number == 1)}

    def _known_by_then(self, at_other_end: Values, number: int, known_after: float) -> Values:
        """What each end may hear of the other, as [part, end, link]. In step 2, the labels are already old enough."""
        if number == 1:
            ticks, has_time = at_other_end["times"]
            self.ages = np.where(has_time.all(axis=0), (ticks[::-1] - ticks) / _TICKS, np.nan)
        assert self.ages is not None
        heard = {name: each * (self.ages >= 0) for name, each in at_other_end.items()}
        heard["times"] *= 0
        if number == 1:
            heard["known"] *= self.ages >= known_after
            heard[_RETURNS] = (self.ages == 0)[None]
        return heard

    def results(self) -> Iterator[Parcel]:
        yield COUNTS_BUCKET, self.counts

    def _keep(self, is_kept: np.ndarray, name_of_others: str) -> None:
        self.counts[name_of_others] += int((~is_kept).sum())
        self.ends = self.ends[:, is_kept]


def _differs_from_previous(ends: np.ndarray) -> np.ndarray:
    differs = np.ones(ends.shape[1], bool)
    differs[1:] = (ends[:, 1:] != ends[:, :-1]).any(axis=0)
    return differs
