"""Scores every row, looks over the results, and writes the tables that come of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from pu_spark.config import Review
from pu_spark.core.contracts import Metric, Model
from pu_spark.core.errors import InputError
from pu_spark.engines.spark_table import SparkTable
from pu_spark.pipeline.history import History
from pu_spark.pipeline.queue import Queue
from pu_spark.pipeline.record import Record
from pu_spark.pipeline.results import Results
from pu_spark.review.appraisal import Appraisal
from pu_spark.store.inputs import Input
from pu_spark.store.outputs import NIGHTLY, id_tuples
from pu_spark.store.publication import Publication

_DOUBTED_IN_REPORT = 20


@dataclass
class Publisher:
    """Its steps run in order, and the first two give more metrics."""

    publication: Publication
    record: Record
    history: History
    source: Input
    table: SparkTable
    model: Model

    @cached_property
    def _results(self) -> Results:
        return Results(self.publication.written(self.model.table), self.table, self.model, self.history.judged())

    @contextmanager
    def _on_the_same_input(self) -> Iterator[None]:
        """Results that may mix two states of the input do not stay in the table."""
        try:
            try:
                yield
            finally:
                self.source.check_unchanged()
        except InputError:
            self.publication.take_back(self.model.table)
            raise

    def score(self) -> list[Metric]:
        with self.record.stages("score", f"Scoring {self.table.rows:,} rows"):
            self.publication.replace_results(self.model.table, self.table.score(self.model))
        with self.record.stages("count", "Counting the results"), self._on_the_same_input():
            if (rows := self._results.counts["count"].sum()) != self.table.rows:
                raise InputError(
                    f"{self.table.rows:,} rows were checked, and {rows:,} scored. The input changed during the run, "
                    "or `where` is not repeatable."
                )
        row_counts, metrics = self.model.summarise(self._results.counts)
        self.record.row_counts |= row_counts
        return metrics

    def review(self, sizes: Review) -> list[Metric]:
        record, last_night = self.record, self.history.last_night
        with record.stages("review", "Reviewing the results"):
            appraisal = Appraisal(self.model, self.table.fair_sample())
            record.profile |= appraisal.profile()
            metrics = appraisal.importance()
            if last_night:
                earlier = self.history.outputs.profile(last_night)
                metrics += appraisal.drift_from(earlier, last_night.method == record.method, self.table.warn)
            if self.table.task == "pu":
                return metrics + self._queue(appraisal, sizes)
            record.profile["most_doubted"] = self._results.most_doubted(_DOUBTED_IN_REPORT)
            return metrics

    def _queue(self, appraisal: Appraisal, sizes: Review) -> list[Metric]:
        with self._on_the_same_input():
            queue = Queue(self._results, appraisal, sizes, f"audit/{self.table.seed}/{self.record.run_date}")
        listed_before, judged = self.history.last_queue(), self.history.judged()
        rows = queue.named_rows(listed_before)
        # The draws are kept for good before anyone can see them in the queue.
        self.publication.write("audits", rows, ids=queue.id_fields)
        self.publication.replace("review_queue", rows, queue.id_fields)
        return queue.turnover(listed_before, set(id_tuples(judged) if judged else []))

    def finish(self, metrics: list[Metric]) -> None:
        publication = self.publication
        with self.record.stages("publish", "Publishing"):
            for name, rows in self.model.tables().items():
                publication.replace(name, rows.to_dict("records"))
            publication.replace("metrics", [metric._asdict() for metric in metrics])
            for name in sorted({*NIGHTLY} - {*publication.versions}):  # what another method left for this date
                publication.clear(name)
        publication.write("runs", [self.record.row(publication.versions, None)])
