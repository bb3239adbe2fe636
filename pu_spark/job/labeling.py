"""Gives every row its class, in one pass, and refuses a table that would give no result or a wrong one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pu_spark.context.recipe import Recipe
from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import spelled
from pu_spark.data.labels import MAX_LABEL_VALUES, PU_CLASSES, class_numbers, pu_numbers, spellings_of
from pu_spark.data.roles import Roles, TableSettings, check_width, feature_columns, fitted_columns
from pu_spark.data.rows import Mark, Rows, final_labels, is_cleared, marks_by_id
from pu_spark.data.timeline import Timeline
from pu_spark.engines.interface import Selection, Size, Stratum, Table, Warn
from pu_spark.features.columns import MAX_TEXT_BYTES, Column
from pu_spark.job.id_lists import IdList, join_positives, negative_ids
from pu_spark.job.trained import TrainedModel

MIN_POSITIVES = 10


@dataclass(frozen=True)
class LabeledTable:
    table: Table
    selection: Selection
    task: Task
    classes: list[str]  # by class number
    strata: list[Stratum]
    sizes: dict[Column, Size]  # of the columns whose values differ in size
    listed: pa.Table | None  # the `id_texts` of `positives`
    context: Recipe | None = None  # once it is added
    link_counts: dict[str, int] = field(default_factory=dict)
    timeline: Timeline | None = None  # with `time`, once it is added

    @property
    def roles(self) -> Roles:
        return self.selection.roles

    @property
    def rows(self) -> int:
        return sum(stratum.rows for stratum in self.strata)

    @property
    def class_rows(self) -> np.ndarray:
        labels = final_labels(*self._given_and_marks())
        rows = [stratum.rows for stratum in self.strata]
        return np.bincount(labels + 1, rows, len(self.classes) + 1)[1:].astype(np.int64)

    @property
    def cleared_rows(self) -> int:
        """How many rows were checked and found negative. They count among the unlabeled in `class_rows`."""
        return int(is_cleared(*self._given_and_marks()) @ np.array([each.rows for each in self.strata], np.int64))

    @property
    def every_class_and_marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The axes of the bounds that `Table.collect` takes."""
        return np.arange(len(self.classes))[:, None], np.arange(max(each.marks for each in self.strata) + 1)

    def _given_and_marks(self) -> tuple[np.ndarray, np.ndarray]:
        given = np.array([self.selection.class_numbers[stratum.label] for stratum in self.strata], np.int32)
        return given, np.array([stratum.marks for stratum in self.strata], np.int32)

    def look_up(self, ids: pa.Table) -> tuple[np.ndarray, Rows]:
        """The positions of those `id_texts` that the table holds, and their rows without features."""
        found = self.table.look_up(replace(self.selection, columns=[]), ids)
        return found.positions, found.rows


def label_rows(
    table: Table,
    settings: TableSettings,
    task: Task,
    warn: Warn,
    positives: IdList | None = None,
    negatives: IdList | None = None,
    verdicts: Mapping[Mark, pa.Table] | None = None,
    trained: TrainedModel | None = None,
) -> LabeledTable:
    """Settle the columns' roles and count each class. With `trained`, the table is read as that model needs."""
    schema = table.schema
    roles = Roles.of(settings, schema)
    if trained:
        columns = fitted_columns(trained.encoder, schema, roles.entities)
    else:
        columns = feature_columns(settings, roles, schema)
    if task == "noise" and (positives or roles.label is None):
        raise InputError("A label-noise filter needs `label`, a column of classes, and takes no `positives`.")
    if task == "noise" and (negatives or roles.negative_label is not None):
        raise InputError("A label-noise filter takes no `negatives` or `negative_label`, as every row has a class.")
    lists = dict(verdicts or {})
    if negatives:
        lists[Mark.NEGATIVE] = negative_ids(negatives, schema, roles)
    if positives:
        table, lists[Mark.LISTED] = join_positives(table, Selection(roles, columns), positives, warn)
    marks = marks_by_id(lists)

    sized = [column for column in columns if column.kind in ("category", "text", "tags", "vector")]
    strata, sizes = table.survey(Selection(roles, sized, marks), MAX_LABEL_VALUES + 1)
    sizes_by_column = dict(zip(sized, sizes, strict=True))
    _check_survey(schema.table, roles, strata, len(columns), sizes_by_column)

    if negatives and not trained:
        _check_negatives_found(len(lists[Mark.NEGATIVE]), strata, negatives.schema.table, schema.table, warn)

    values = {None, *(stratum.label for stratum in strata)}
    if task == "pu":
        numbers, classes = pu_numbers(values, roles.label, roles.positive_label, roles.negative_label), PU_CLASSES
    else:
        is_numeric = not pa.types.is_string(schema[str(roles.label)].type)
        numbers, classes = class_numbers(values, roles.label, is_numeric, trained.classes if trained else None)
    negative_labels = spellings_of(roles.negative_label, values)
    if roles.negative_label is not None and not negative_labels and not trained:
        held = listing(sorted(value for value in values if value is not None))
        warn(f"No row has the `negative_label` '{roles.negative_label}'. Column '{roles.label}' holds {held}.")
    strata = [
        each._replace(marks=each.marks | Mark.NEGATIVE.value) if each.label in negative_labels else each
        for each in strata
    ]
    selection = Selection(roles, columns, marks, numbers, negative_labels)
    return LabeledTable(table, selection, task, classes, strata, sizes_by_column, lists.get(Mark.LISTED))


def _check_negatives_found(listed: int, strata: list[Stratum], source: str, table: str, warn: Warn) -> None:
    present = sum(stratum.rows for stratum in strata if stratum.marks & Mark.NEGATIVE)
    if present < listed:
        warn(f"{listed - present:,} of the {listed:,} cleared cases in {source} are not in {table}.")


def _check_survey(table: str, roles: Roles, strata: list[Stratum], width: int, sizes: dict[Column, Size]) -> None:
    if len(strata) > MAX_LABEL_VALUES:
        raise InputError(f"Column '{roles.label}' holds over {MAX_LABEL_VALUES:,} values. Is it the label?")
    if bad_ids := sum(stratum.bad_ids for stratum in strata):
        raise InputError(
            f"The id ({listing(roles.ids)}) is null, or a float that is too large to be exact or has a fraction, in "
            f"{bad_ids:,} rows of {table}. Fill it in as text or whole numbers, or filter those rows out with `where`."
        )
    for column, size in sizes.items():
        if column.kind == "vector":
            width += size.most - 1
        elif size.most > MAX_TEXT_BYTES:
            raise InputError(
                f"Column '{column.name}' holds a value of {size.most:,} bytes, and the limit is "
                f"{MAX_TEXT_BYTES:,}. Shorten it, or list the column under `exclude`."
            )
    check_width(width, table)


def check_rows(labeled: LabeledTable, warn: Warn) -> None:
    """Refuse a table with no rows or with repeated ids, and warn of listed positives that it lacks."""
    table = labeled.table.schema.table
    if not labeled.rows:
        raise InputError(f"{table} has no rows. Check `input`, and `where` if you set it.")
    if repeated := labeled.table.repeated_ids(labeled.roles, labeled.rows):
        raise InputError(
            f"The id ({listing(labeled.roles.ids)}) is not unique in {table}: {listing(repeated[:5])} repeat. "
            "Remove the repeats, add a column to `id`, or choose one snapshot with `where`."
        )
    if absent := _absent_positives(labeled):
        warn(absent)


def _absent_positives(labeled: LabeledTable) -> str:
    """A sentence on the listed ids that are not in the table; empty when there are none."""
    listed = labeled.listed
    present = sum(stratum.rows for stratum in labeled.strata if stratum.marks & Mark.LISTED)
    if listed is None or present == len(listed):
        return ""
    absent = listed.take(np.setdiff1d(np.arange(len(listed)), labeled.look_up(listed)[0]))
    examples = spelled(absent.sort_by([(name, "ascending") for name in absent.column_names])[:5])
    return f"{len(absent):,} listed positives are not in {labeled.table.schema.table}, such as {listing(examples)}."


def check_classes(labeled: LabeledTable, settings: TableSettings) -> None:
    """Refuse labels that no model can be fitted to."""
    table = labeled.table.schema.table
    label = labeled.roles.label
    if labeled.task == "noise":
        if len(labeled.classes) < 2:
            raise InputError(f"Column '{label}' holds {len(labeled.classes)} class, and a filter needs two or more.")
        return
    if label is None and labeled.listed is None:
        raise InputError("Give `label`, a column that marks the known positives, or `positives`, a list of ids.")
    unlabeled, positives = labeled.class_rows
    if positives < MIN_POSITIVES:
        values = sorted({"null" if stratum.label is None else stratum.label for stratum in labeled.strata})
        hint = f"Column '{label}' holds {listing(values)}." if label else _absent_positives(labeled)
        raise InputError(f"{table} has {positives} known positives, and at least {MIN_POSITIVES} are needed. {hint}")
    if isinstance(settings.prior, float) and settings.prior <= positives / labeled.rows:
        raise InputError(
            f"`prior` is {settings.prior:g}, but the known positives alone are {positives / labeled.rows:.3g} of the "
            "rows. It counts known and hidden positives together; for the hidden share alone, use `unlabeled_prior`."
        )
    if not unlabeled:
        raise InputError(f"Every row of {table} is a known positive. Add the unlabeled rows to be ranked.")
    if unlabeled == labeled.cleared_rows and any(stratum.marks & Mark.NEGATIVE for stratum in labeled.strata):
        raise InputError(
            f"Every row of {table} is a known positive or a cleared case, so none is left to rank. "
            "`negative_label` and `negatives` are for rows that someone has checked, not for all the others."
        )
