"""The step that adds entity and link context to a labeled table, as columns of numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.context.building import Buckets, build_context, column_names, node_parcels
from pu_spark.context.hashing import combined, text_hashes, value_hashes
from pu_spark.context.neighbours import COUNTS_BUCKET, NO_VALUE, Nodes
from pu_spark.context.recipe import KEPT_BITS, Past, RankScale, Recipe, telling_columns
from pu_spark.core.draws import FOLDS, folds, sampling_bound
from pu_spark.core.errors import InputError
from pu_spark.core.journal import Journal
from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.data.ids import id_text
from pu_spark.data.rows import Rows
from pu_spark.engines.interface import Selection, Warn
from pu_spark.features.columns import DAY, Column
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.linking import LinkTable, link_counts, pack_links
from pu_spark.job.trained import TrainedModel

BLOCK_BYTES = 120_000_000  # of a bucket's rows with their context; a worker holds a few times this
BLOCK_LINKS = 400_000
CROWD_ROWS = 2_000_000  # with `time`, the most rows of one entity value
_WINDOWS = [DAY / 24, DAY, 7 * DAY, 30 * DAY]
_LEAST_DELAY = 0.001  # seconds
_MOST_UNITS = 1e12  # of one summed number, so that the sum of a crowd fits 64 bits
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 5_000_000
_TOO_LITTLE = 0.5  # of what the model was fitted on


@contextmanager
def add_context(
    labeled: LabeledTable,
    links: Sequence[LinkTable],
    journal: Journal,
    trained: TrainedModel | None = None,
    lender: LabeledTable | None = None,
    is_lazy: bool = False,
) -> Iterator[LabeledTable]:
    """The table with its context, which is worked out once and kept until the block ends.

    Args:
        labeled: Without entities or links, it is handed back as it is.
        trained: A stored model, whose context is to be built. By default a new recipe is drawn up.
        lender: Other rows that count as neighbors, and get no context themselves.
        is_lazy: Keep nothing, so that the table can be used after the block. Each use then builds the context anew.
    """
    stored = trained.context if trained else None
    if trained and links and not (stored and stored.linked_id):
        journal.warn("The stored model was fitted without `links`, so it does not use them.")
        links = []
    if not (stored or links or labeled.roles.entities):
        yield labeled
        return
    with ExitStack() as stack:
        with journal.stage("context", "Adding context from entities and links"):
            recipe = stored or _new_recipe(labeled, bool(links), journal.warn)
            tables = [labeled, *([lender] if lender else [])]
            if stored:
                _check_can_build(stored, tables, links)
            buckets = _buckets(recipe, tables, links)
            parcels = [_pack_rows(each, recipe, buckets, is_scored=each is labeled) for each in tables]
            parcels += [pack_links(each, labeled, buckets) for each in links]
            built = build_context(reduce(lambda some, more: some.union(more), parcels), recipe, buckets)
            if not is_lazy:
                built = stack.enter_context(built.cached())

            counts = Counter(rows=sum(each.rows for each in tables), positives=_known_positives(tables))
            if links or not is_lazy:
                counts = sum(built.gather(COUNTS_BUCKET), Counter())
            of_links = link_counts(links, counts, labeled.table.schema.table, journal.warn)
            if stored:
                _warn_of_too_little(stored, counts, journal.warn)
            else:
                _warn_of_unshared(recipe, counts, journal.warn)
                recipe = replace(recipe, fitted_on={name: counts[name] for name in ("rows", "positives", "links")})

            names = column_names(recipe)
            table = labeled.table.with_numbers(labeled.roles, names, built, buckets.rows)
            columns = [*labeled.selection.columns, *(Column(name, "number") for name in names)]
        selection = replace(labeled.selection, columns=columns)
        yield replace(labeled, table=table, selection=selection, context=recipe, link_counts=of_links)


def _new_recipe(labeled: LabeledTable, has_links: bool, warn: Warn) -> Recipe:
    """The recipe reads no labels: its sample is drawn at one rate from all rows."""
    roles = labeled.roles
    if has_links and len(roles.ids) > 1:
        raise InputError("`links` pairs rows by one id column, and `id` has several. Join them into one first.")
    columns = [each for each in labeled.selection.columns if each.name not in roles.entities and each.kind != "vector"]
    if roles.time:  # the mean of earlier rows' dates would tell the instant
        columns = [each for each in columns if each.kind not in ("date", "timestamp")]
    entities = _entity_columns(labeled, roles.entities if roles.time else [])
    rate = min(1.0, min(_SAMPLE_ROWS, _SAMPLE_CELLS / (1 + len(columns))) / labeled.rows)
    sample = labeled.table.collect(Selection(roles, [*entities, *columns]), np.array([[sampling_bound(rate)]]))
    values = sample.values[len(entities) :]
    scales, copy_columns = telling_columns(columns, values, roles.value if roles.time else None)
    if roles.time or not roles.entities:  # then no row is told from its copies
        copy_columns = [scale.column for scale in scales]
    # In a table whose labels are all in, nothing shows when each became known.
    counts_labels = labeled.task == "pu" and (labeled.timeline is None or labeled.timeline.is_delay_known)
    return Recipe(
        entities=roles.entities,
        grouped_entity=roles.groups[0] if len(roles.groups) == 1 else None,
        linked_id=roles.ids[0] if has_links else None,
        scales=scales,
        copy_columns=copy_columns,
        folds=FOLDS if counts_labels else 0,
        kept_bits=KEPT_BITS,
        fitted_on={},
        past=_new_past(labeled, scales, sample.values[: len(entities)], warn) if labeled.timeline else None,
    )


def _new_past(labeled: LabeledTable, scales: list[RankScale], entities: Sequence[pd.Series], warn: Warn) -> Past:
    """`entities` are a sample of each entity column."""
    roles = labeled.roles
    assert labeled.timeline is not None
    assert roles.time is not None
    crowds = [np.empty(0, np.uint64)]
    for name, values in zip(roles.entities, entities, strict=True):
        hashes, rows = np.unique(text_hashes(_entity_texts(values)), return_counts=True)
        crowds.append(hashes[(rows / len(values) * labeled.rows > CROWD_ROWS) & (hashes != NO_VALUE)])
        if len(crowds[-1]):
            warn(f"{len(crowds[-1])} values of '{name}' are each in over {CROWD_ROWS:,} rows, so they link nothing.")
    usual_size = np.median(np.abs(scales[0].values)) if scales else 1.0
    return Past(
        known_after=max(labeled.timeline.delay, _LEAST_DELAY),
        windows=[window for window in _WINDOWS if window >= DAY or roles.time.kind == "timestamp"],
        summed=scales[0].column.name if scales else None,
        summed_unit=float(10 ** (np.floor(np.log10(usual_size)) - 4)),
        has_groups=bool(roles.groups),
        crowds=np.concatenate(crowds),
    )


def _buckets(recipe: Recipe, tables: Sequence[LabeledTable], links: Sequence[LinkTable]) -> Buckets:
    size = 0
    for labeled in tables:
        size += labeled.rows * (8 * len(labeled.selection.columns) + 6 * len(column_names(recipe)) + 100)
        size += sum(each.total * (8 if column.kind == "vector" else 1) for column, each in labeled.sizes.items())
    link_rows = sum(each.rows for each in links)
    return Buckets(int(size) // BLOCK_BYTES + 1, link_rows // BLOCK_LINKS + 1 if links else 0)


def _entity_columns(labeled: LabeledTable, names: Sequence[str]) -> list[Column]:
    """As a category, a float with a fraction would be null."""
    fields = [labeled.table.schema[name] for name in names]
    return [Column(each.name, "number" if pa.types.is_floating(each.type) else "category") for each in fields]


def _pack_rows(labeled: LabeledTable, recipe: Recipe, buckets: Buckets, is_scored: bool) -> Parcels:
    schema = labeled.table.schema
    columns = _entity_columns(labeled, recipe.entities)
    columns += [Column(schema[column.name].name, column.kind) for column in recipe.copy_columns]
    pack = partial(_node_parcels, recipe=recipe, buckets=buckets, is_scored=is_scored)
    return labeled.table.parcels(replace(labeled.selection, columns=columns), pack, sum(buckets))


def _node_parcels(rows: Rows, recipe: Recipe, buckets: Buckets, is_scored: bool) -> Iterator[Parcel]:
    """The values of `rows` are the entities and then the copy columns, which begin with the compared numbers."""
    entities = [text_hashes(_entity_texts(values)) for values in rows.values[: len(recipe.entities)]]
    others = rows.values[len(recipe.entities) :]
    ranks = [scale.apply(values) for scale, values in zip(recipe.scales, others, strict=False)]
    times = amounts = np.empty((0, len(rows)))
    if past := recipe.past:
        assert rows.times is not None
        times = rows.times
        entities = [np.where(np.isin(hashes, past.crowds), NO_VALUE, hashes) for hashes in entities]
        summed = others[0].to_numpy(np.float64, na_value=np.nan) if past.summed else np.zeros(len(rows))
        amounts = np.round(np.nan_to_num(summed / past.summed_unit).clip(-_MOST_UNITS, _MOST_UNITS)).astype(np.int64)
    nodes = Nodes(
        keys=rows.keys,
        folds=folds(rows.groups, max(recipe.folds, 1)).astype(np.int8),
        # Verdicts do not count. A case that was found through its neighbor would hand that neighbor its own label.
        is_known=rows.is_input_positive & bool(recipe.folds),
        is_scored=np.full(len(rows), is_scored),
        entities=np.array(entities, np.uint64).reshape(len(entities), len(rows)),
        fingerprints=combined([*entities, *map(value_hashes, others)], len(rows)),
        ranks=np.array(ranks, np.int16).reshape(len(ranks), len(rows)),
        times=times,
        amounts=amounts,
    )
    return node_parcels(nodes, buckets)


def _entity_texts(values: pd.Series) -> pa.Array:
    """Floats are spelled so that 7.0 is the same entity as 7."""
    if values.dtype == object:
        return pa.array(values, pa.large_string())
    numbers = pa.array(values.to_numpy(np.float64), from_pandas=True)
    return pc.coalesce(id_text(numbers), numbers.cast(pa.large_string()).cast(pa.large_binary()))


def _known_positives(tables: Sequence[LabeledTable]) -> int:
    return sum(int(each.class_rows[1]) for each in tables if each.task == "pu")


def _check_can_build(stored: Recipe, tables: Sequence[LabeledTable], links: Sequence[LinkTable]) -> None:
    if stored.linked_id and not links:
        raise InputError("The model was fitted with `links`, and needs them to score. Give `links` again.")
    if stored.folds and not _known_positives(tables):
        raise InputError(
            f"The model counts the known positives near each row, and {tables[0].table.schema.table} has none. Score "
            "the whole table with its labels, or pass that table as `context`."
        )


def _warn_of_too_little(stored: Recipe, counts: Counter[str], warn: Warn) -> None:
    for name, fitted in stored.fitted_on.items():
        if counts[name] < _TOO_LITTLE * fitted:
            warn(
                f"The context is built from {counts[name]:,} {name}, and the model was fitted with {fitted:,}, so rows "
                "look more alone than they are. Score the whole table, or pass it as `context`."
            )
            return


def _warn_of_unshared(recipe: Recipe, counts: Counter[str], warn: Warn) -> None:
    for entity in recipe.entities:
        if not counts[f"sharing {entity}"]:
            warn(f"No two rows share a value of '{entity}', so it links nothing. Is it an entity?")
