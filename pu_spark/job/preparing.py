"""The steps of a run that come before the model. None of them writes."""

import datetime
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import pyarrow as pa

from pu_spark.core.contracts import Prior
from pu_spark.core.errors import InputError
from pu_spark.data.schema import Schema
from pu_spark.data.text import TextColumns
from pu_spark.data.text.options import is_among
from pu_spark.engines.interface import Input
from pu_spark.job import context, night_checks
from pu_spark.job.answered_rows import with_answers
from pu_spark.job.audited_rows import mature_unlabeled_prior
from pu_spark.job.audits import audited_prior, usable_audit
from pu_spark.job.id_lists import read_id_list
from pu_spark.job.labeling import LabeledTable, label_rows
from pu_spark.job.linking import open_links
from pu_spark.job.night import Night
from pu_spark.job.same_job import check_same_job, stored_id_fields
from pu_spark.job.sampling import SampledTable, draw_sample
from pu_spark.job.scoring import check_id_names
from pu_spark.job.timing import add_timeline
from pu_spark.store.ownership import check_own_tables
from pu_spark.store.schemas import RESERVED_NAMES


@contextmanager
def open_input(night: Night) -> Iterator[Input]:
    """The input's rows that pass `where`."""
    config = night.config
    keys = [*config.group, *config.entities]
    named = [name for name in (config.time, config.value) if name]
    features = [*config.features, *named] if config.features else None
    exclude = [name for name in config.exclude if not is_among(name, named)]
    columns = TextColumns(config.id, keys, config.text, config.label, features, exclude)
    with night.journal.stage("read", "Opening the input"):
        source = night.engine.open(config.input, config.csv, columns, night.journal.warn)
        if config.where:
            source = replace(source, table=night.engine.filtered(source.table, config.where, night.date))
    try:
        yield source
    except Exception:  # a file that is rewritten under a run can fail it in any way at all
        source.check_unchanged()
        raise


def label(night: Night, source: Input) -> LabeledTable:
    """The table with each row's class, from the label column, the list of positives and the verdicts, and its age."""
    config, model, warn = night.config, night.model, night.journal.warn
    with night.journal.stage("check", "Checking the input"):
        _check_shown(config.review.show, source.table.schema)
        # With `where`, positives may add no rows of their own: those would have escaped it.
        positives = read_id_list(
            night.engine, "positives", config.positives, config.id, config.csv, warn, not config.where
        )
        negatives = read_id_list(night.engine, "negatives", config.negatives, config.id, config.csv, warn)
        verdicts = night.history.marks(model.task)
        labeled = label_rows(source.table, config, model.task, warn, positives, negatives, verdicts, model.trained)
        model.check_table(labeled, config, warn)
    return add_timeline(labeled, config, night.date, night.journal, model.trained)


def _check_shown(names: list[str], schema: Schema) -> None:
    for field in (schema[name] for name in names):
        if field.kind is None and field.type != pa.binary():
            raise InputError(f"Column '{field.name}' is of type {field.type_name}, which `review.show` cannot show.")


def check_destination(night: Night, source: Input) -> None:
    """Refuse an output that cannot be written, or that belongs to another job."""
    night.history.outputs.check_writable()
    check_own_tables(night.history.outputs, night.history.runs)
    reserved = RESERVED_NAMES if night.model.task == "pu" else [*RESERVED_NAMES, "right_label"]
    check_id_names(night.config.id, night.model.model_type.outputs, reserved)
    if not night.options.replace:
        check_same_job(night.history, night.identity, night.method_name, source.name)


def check_against_history(night: Night, source: Input, labeled: LabeledTable) -> None:
    """Refuse a table whose ids or labels do not follow on from the output's, or that has collapsed."""
    history, earlier = night.history, night.history.standing
    with night.journal.stage("check", "Comparing with earlier runs"):
        stored_id_fields(history.outputs, labeled)
        if labeled.task == "pu":
            night_checks.check_verdicts_apply(history, night.identity, night.config.positives, labeled)
        # Another input for the same date has passed --replace. It owes nothing to the results that it replaces,
        # but must still follow on from the night before.
        if earlier and earlier.run_date == night.date and earlier.input != source.name:
            earlier = history.last_night
        if night.options.force or earlier is None:
            return
        row_counts = {"input": labeled.rows}
        is_same_task = earlier.is_pu == (labeled.task == "pu")
        if is_same_task and night.model.trained is None:
            row_counts["labeled"] = int(labeled.class_rows[1] if earlier.is_pu else labeled.class_rows.sum())
        night_checks.check_size(earlier, row_counts)
        if is_same_task and earlier.is_pu:
            night_checks.check_labels_kept(history, earlier, labeled)


def add_context(night: Night, labeled: LabeledTable) -> AbstractContextManager[LabeledTable]:
    """The table with what its entities and links tell of each row, for as long as the block lasts."""
    links = open_links(night.engine, night.config.links, night.config.csv, night.journal.warn)
    return context.add_context(labeled, links, night.journal, night.model.trained)


def sample(night: Night, labeled: LabeledTable) -> tuple[SampledTable, datetime.date | None]:
    """The sample, and the date of the audit that its prior comes from, if one does."""
    config, trained = night.config, night.model.trained
    with night.journal.stage("sample", "Sampling"):
        sampled = draw_sample(labeled, config, night.journal, trained.encoder if trained else None)
        sampled = with_answers(sampled, night.history.right_labels())
    if labeled.task != "pu" or trained or not (audit := usable_audit(night)):
        return sampled, None
    run, findings = audit
    known = labeled.class_rows[1] / labeled.rows
    overall = audited_prior((run.run_date, findings), config.prior, config.unlabeled_prior, known, night.journal)
    if overall is None:
        return sampled, None
    if not (labeled.timeline and labeled.timeline.delay):
        return replace(sampled, prior=Prior(overall)), run.run_date
    if of_mature := mature_unlabeled_prior(night.history, run, sampled):
        return replace(sampled, prior=Prior(None, of_mature)), run.run_date
    return sampled, None


def check_sample(night: Night, sampled: SampledTable) -> None:
    with night.journal.stage("leaks", "Looking for leaks"):
        night.model.check_sample(sampled, night.config)
