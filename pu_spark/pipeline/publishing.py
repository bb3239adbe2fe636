"""Scores every row, looks over the results, and writes the tables that come of them."""

from pu_spark.config import Review
from pu_spark.core.contracts import Metric, Model
from pu_spark.core.errors import InputError
from pu_spark.engines.spark_table import SparkTable
from pu_spark.pipeline.history import History
from pu_spark.pipeline.queue import Queue
from pu_spark.pipeline.record import Record
from pu_spark.pipeline.results import Results
from pu_spark.review.appraisal import Appraisal
from pu_spark.store.outputs import NIGHTLY, id_tuples, of_run
from pu_spark.store.publication import Publication
from pu_spark.store.tables import View

_DOUBTED_IN_REPORT = 20


def publish(
    publication: Publication, record: Record, history: History, table: SparkTable, model: Model,
    model_bytes: bytes | None, review: Review,
) -> list[Metric]:  # fmt: skip
    """All but `metrics` and `runs`. The model goes first, and then the rows that name it. Gives more metrics."""
    stages = record.stages
    if model_bytes:
        with stages("publish", "Storing the model"):
            publication.store_model(record.method, model_bytes)
    with stages("score", f"Scoring {table.rows:,} rows"):
        publication.replace_results(model.table, table.score(model))
    with stages("publish", "Counting the results"):
        written = publication.outputs.spark_tables.frame(View(model.table, of_run(record.run_date, record.run_id)))
        assert written is not None
        results = Results(written, table, model, history.judged())
        if (rows := results.counts["count"].sum()) != table.rows:
            raise InputError(
                f"{table.rows:,} rows were checked, and {rows:,} scored. The input changed during the run, or `where` "
                "is not repeatable."
            )
        row_counts, metrics = model.summarise(results.counts)
        record.row_counts |= row_counts
    with stages("review", "Reviewing the results"):
        metrics += _review(publication, record, history, results, review)
    with stages("publish", "Publishing"):
        for name, rows in model.tables().items():
            publication.replace(name, rows.to_dict("records"))
        for name in NIGHTLY:
            if name not in (*publication.versions, "metrics"):
                publication.clear(name)
    return metrics


def _review(
    publication: Publication, record: Record, history: History, results: Results, review: Review
) -> list[Metric]:
    table = results.table
    appraisal = Appraisal(results.model, table.sample())
    record.profile |= appraisal.profile()
    metrics = appraisal.importance()
    if history.last_night:
        earlier = publication.outputs.profile(history.last_night)
        metrics += appraisal.drift_from(earlier, history.last_night.method == record.method, table.warn)
    if table.task != "pu":
        record.profile["most_doubted"] = results.most_doubted(_DOUBTED_IN_REPORT)
        return metrics
    queue = Queue(results, appraisal, review, f"audit/{table.seed}/{record.run_date}")
    listed_before, judged = history.last_queue(), history.judged()
    rows = queue.named_rows(listed_before)
    # The draws are kept for good before anyone can see them in the queue.
    publication.write("audits", rows, ids=queue.id_fields)
    publication.replace("review_queue", rows, queue.id_fields)
    return metrics + queue.turnover(listed_before, set(id_tuples(judged) if judged else []))
