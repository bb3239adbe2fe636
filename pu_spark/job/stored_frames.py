"""Reads a frame that is given in Python as a fitted model needs it, and scores or explains its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pu_spark.core.errors import InputError, listing
from pu_spark.core.journal import Journal
from pu_spark.data.roles import Roles, TableSettings
from pu_spark.data.text import TextOptions
from pu_spark.engines.choice import engine_and_table, frame_like, is_spark_frame, is_stream
from pu_spark.engines.interface import Engine, Table, Warn
from pu_spark.engines.whole_frames import small_frame, with_stand_ins, without_rows
from pu_spark.job.context import add_context
from pu_spark.job.explaining import explain_rows
from pu_spark.job.fitting import StoredModel
from pu_spark.job.id_lists import read_id_list
from pu_spark.job.labeling import LabeledTable, label_rows
from pu_spark.job.linking import open_links, table_on
from pu_spark.job.scoring import score_rows
from pu_spark.job.trained import TrainedModel

MOST_EXPLAINED_ON_SPARK = 100_000  # rows, as they come to the driver


@dataclass(frozen=True)
class Known:
    """What is known besides a frame's own columns, each as `fit` or `score` takes it."""

    positives: Any = None
    negatives: Any = None
    links: Any = None
    context: Any = None
    needs_id: bool = False  # whether a list of ids was given for this very frame

    def updated(self, positives: Any, negatives: Any, links: Any, context: Any = None) -> "Known":
        """With those that are given in place of its own. An iterator is kept as a list, to be read again."""
        positives, negatives = (list(ids) if isinstance(ids, Iterator) else ids for ids in (positives, negatives))
        return Known(
            positives=self.positives if positives is None else positives,
            negatives=self.negatives if negatives is None else negatives,
            links=self.links if links is None else links,
            context=context,
            needs_id=positives is not None or negatives is not None,
        )


def has_id(trained: TrainedModel, table: Table) -> bool:
    """Whether a table names its rows. One with a part of the id does, and will be refused for the rest."""
    return any(name in table.schema for name in trained.roles.ids)


def score_frame(trained: TrainedModel, frame: Any, known: Known) -> Any:
    """The model's outputs for every row, as the same kind of frame."""
    engine, table = engine_and_table(frame)
    with _opened(trained, frame, engine, table, known, is_lazy=True) as labeled:
        outputs = trained.model.outputs
        results = score_rows(labeled, trained)
    if is_spark_frame(frame) and not has_id(trained, table):
        _check_names_are_free(table, [output.name for output in outputs])
        return results.frame.drop(*_absent_keys(trained, table))  # type: ignore[attr-defined]
    return frame_like(frame, results, outputs, _own_roles(labeled, table))


def score_beside(trained: TrainedModel, frame: Any) -> Any:
    """A Spark frame or stream whose last columns are the outputs for each row as an unlabeled one. No job runs."""
    engine, table = engine_and_table(frame)
    widened = with_stand_ins(frame, table, _absent_keys(trained, table))
    labeled = _labeled(trained, engine, widened, Known(), Journal().warn, reads_labels=False)
    return score_rows(labeled, trained).frame  # type: ignore[attr-defined]


def explain_frame(trained: TrainedModel, frame: Any, known: Known) -> Any:
    """The reasons for every row, as the same kind of frame."""
    if trained.explainer is None:
        raise InputError("The model is from an earlier release, which kept no typical row to explain by. Fit it again.")
    if is_stream(frame):
        raise InputError("A stream cannot be explained. Explain its batches, with `foreachBatch`.")
    engine, table = engine_and_table(frame)
    with _opened(trained, frame, engine, table, known, is_lazy=False) as labeled:
        roles = _own_roles(labeled, table)
        kept = []
        if is_spark_frame(frame):
            kept = roles.ids or table.schema.names
            _check_few(labeled.rows)
        _check_names_are_free(table, ["reasons"], among=roles.ids or kept)
        kept_columns, reasons = explain_rows(labeled, trained, trained.explainer, kept)
    return small_frame(frame, kept_columns, reasons, roles)


@contextmanager
def _opened(
    trained: TrainedModel, frame: Any, engine: Engine, table: Table, known: Known, is_lazy: bool
) -> Iterator[LabeledTable]:
    """The table with its labels and its context."""
    journal = Journal()
    _check_suits(trained, frame, table, known)
    if not has_id(trained, table):
        table = with_stand_ins(frame, table, _absent_keys(trained, table))
        known = Known(links=known.links)
    if is_stream(frame) and str(trained.roles.label) in table.schema:
        journal.warn("A stream's labels are not read, so `is_labeled` comes from `positives` alone.")
    labeled = _labeled(trained, engine, table, known, journal.warn, reads_labels=not is_stream(frame))
    lender = None
    if known.context is not None:
        lender = _labeled(trained, engine, table_on(engine, known.context, "`context`"), known, journal.warn)
    links = open_links(engine, known.links, TextOptions(), journal.warn)
    with add_context(labeled, links, journal, trained, lender, is_lazy) as labeled:
        yield labeled


def _check_suits(trained: TrainedModel, frame: Any, table: Table, known: Known) -> None:
    if trained.context and (is_stream(frame) or is_stream(known.context)):
        raise InputError("A model with entities or links cannot score a stream. Score its batches with `context`.")
    if trained.task == "noise" and is_stream(frame):
        raise InputError("A label-noise filter cannot score a stream. Score its batches, with `foreachBatch`.")
    if known.context is not None and not trained.context:
        raise InputError("The model has no entities or links, so it has no use for `context`.")
    if known.needs_id and not has_id(trained, table):
        raise InputError(f"A list of ids needs {listing(trained.roles.ids)}, which {table.schema.table} lacks.")
    if trained.context and not has_id(trained, table):
        raise InputError(
            f"A model with entities or links needs the id, {listing(trained.roles.ids)}, to tell a row from its "
            f"neighbors, and {table.schema.table} lacks it."
        )


def _labeled(
    trained: TrainedModel, engine: Engine, table: Table, known: Known, warn: Warn, reads_labels: bool = True
) -> LabeledTable:
    """Unless it `reads_labels`, this makes no pass over the table."""
    roles = trained.roles
    labels = {"label": roles.label, "positive_label": roles.positive_label, "negative_label": roles.negative_label}
    has_labels = trained.task == "noise" or (reads_labels and str(roles.label) in table.schema)
    settings = StoredModel(trained).settle(TableSettings(id=roles.ids, **(labels if has_labels else {})), warn)
    positives = read_id_list(engine, "positives", known.positives, roles.ids, TextOptions(), warn)
    negatives = read_id_list(engine, "negatives", known.negatives, roles.ids, TextOptions(), warn)
    surveyed = table if reads_labels else without_rows(table)
    labeled = label_rows(surveyed, settings, trained.task, warn, positives, negatives, trained=trained)
    return replace(labeled, table=table, timeline=trained.timeline)


def _absent_keys(trained: TrainedModel, table: Table) -> list[str]:
    """For a table with no id: the id's columns, and those of the group that it lacks too."""
    keys = [] if has_id(trained, table) else [*trained.roles.ids, *trained.roles.groups]
    features = {column.name for column in trained.encoder.columns}  # which a constant must not stand in for
    return [name for name in dict.fromkeys(keys) if name not in table.schema and name not in features]


def _own_roles(labeled: LabeledTable, table: Table) -> Roles:
    """The roles, less an id that is a stand-in."""
    return replace(labeled.roles, ids=[name for name in labeled.roles.ids if name in table.schema])


def _check_names_are_free(table: Table, outputs: list[str], among: list[str] | None = None) -> None:
    names = table.schema.names if among is None else among
    if clashes := [name for name in names if name.casefold() in outputs]:
        raise InputError(
            f"Column {listing(clashes)} of {table.schema.table} has the name of an output column, and would stand "
            "beside it in the result. Rename it or, if the frame has no id, add the id."
        )


def _check_few(rows: int) -> None:
    if rows > MOST_EXPLAINED_ON_SPARK:
        raise InputError(
            f"The frame has {rows:,} rows, and on Spark the limit for `explain` is {MOST_EXPLAINED_ON_SPARK:,}. "
            "Score it first, and explain the top rows."
        )
