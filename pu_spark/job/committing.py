"""The last steps of a run: write its tables, and then its report."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from pu_spark.core.contracts import Metric
from pu_spark.core.journal import log
from pu_spark.core.secrets import first_line
from pu_spark.engines.interface import Input
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.night import Night
from pu_spark.job.preparing import check_destination
from pu_spark.job.queue import Queue
from pu_spark.job.record import Record
from pu_spark.job.results import Results
from pu_spark.job.same_job import stored_id_fields
from pu_spark.job.trained import TrainedModel
from pu_spark.report.page import save_report
from pu_spark.store import model_format
from pu_spark.store.outputs import NIGHTLY, on_date
from pu_spark.store.schemas import results_schema


def commit(
    night: Night,
    source: Input,
    labeled: LabeledTable,
    trained: TrainedModel,
    results: Results,
    queue: Queue,
    metrics: list[Metric],
    record: Record,
) -> None:
    """Write the model, then the rows that name it, and last the `runs` row that vouches for them."""
    outputs, publication = night.history.outputs, night.publication
    with outputs.locked():
        if outputs.folder:  # another run may have published since this one began
            check_destination(replace(night, history=night.history.refreshed()), source)
        ids = stored_id_fields(outputs, labeled)
        source.check_unchanged()
        with night.journal.stage("publish", "Publishing"):
            if record.model_run_id == night.run_id:
                publication.store_model(night.method_name, model_format.dumps(trained))
            _write_results(night, results, ids)
            _write_queue(night, queue, ids)
            for name, rows in trained.model.tables().items():
                publication.replace(name, rows.to_dict("records"))
            publication.replace("metrics", [metric._asdict() for metric in metrics])
            for name in sorted({*NIGHTLY} - {*publication.versions}):  # what another method left for this date
                publication.clear(name)
        publication.write("runs", [record.row(night.journal, publication.versions)])


def _write_results(night: Night, results: Results, ids: list[pa.Field]) -> None:
    model, publication = results.model, night.publication
    columns = [(output.name, results.table.schema[output.name].type, output.comment) for output in model.outputs]
    publication.versions[model.table] = night.engine.write(
        results.table,
        results_schema(ids, columns),
        publication.stamps,
        night.config.output,
        model.table,
        on_date(night.date),
    )


def _write_queue(night: Night, queue: Queue, fields: list[pa.Field]) -> None:
    ids, details = queue
    named = ids.rename_columns([field.name for field in fields]).cast(pa.schema(fields))
    rows = [row | own for row, own in zip(details, named.to_pylist(), strict=True)]
    # The draws are kept for good before anyone can see them in the queue.
    night.publication.write("audits", rows, ids=fields)
    night.publication.replace("review_queue", rows, fields)


def write_report(night: Night) -> Path | None:
    """The report beside a local output. The tables are complete by now, so a failure here only warns."""
    outputs = night.history.outputs
    if outputs.folder:
        try:
            with night.journal.stage("report", "Writing the report"):
                return save_report(outputs, outputs.last_run(night.date))
        except Exception as error:
            log.warning("The report could not be written: %s. Try `pu-spark report`.", first_line(error))
    return None
