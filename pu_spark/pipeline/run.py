"""One run: prepare, fit, score, review, publish."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pu_spark.core.contracts import Metric, log
from pu_spark.core.errors import InputError
from pu_spark.engines.spark_table import SparkTable
from pu_spark.fitted import Fit, metrics_frame
from pu_spark.pipeline.history import OtherJobError
from pu_spark.pipeline.preparation import Preparation
from pu_spark.pipeline.publishing import Publisher
from pu_spark.report.page import save_report
from pu_spark.review.appraisal import beats_chance
from pu_spark.store import inputs, locations, model_format
from pu_spark.store.publication import Publication


@dataclass(frozen=True)
class RunResult:
    run_id: str
    run_date: datetime.date
    method: str
    output: str
    tables: list[str]
    row_counts: dict[str, int]
    metrics: pd.DataFrame
    stage_seconds: dict[str, float]
    warnings: list[str]
    report: Path | None


class Run(Preparation):
    def execute(self) -> RunResult:
        publication, record = Publication(self.outputs, self.date, self.record.run_id), self.record
        try:
            with self._blaming_changes():
                metrics = self._fit_and_publish(publication)
        except BaseException as error:
            # A refusal starts no output of its own. The first error matters more than one in recording it.
            is_refusal = isinstance(error, InputError) and not publication.versions
            if not is_refusal or (self.history.runs and not isinstance(error, OtherJobError)):
                with suppress(Exception), self.outputs.locked():
                    publication.write("runs", [record.row(publication.versions, inputs.first_line(error))])
            raise
        output, tables = locations.without_secrets(self.outputs.location), list(publication.versions)
        return RunResult(
            record.run_id, self.date, record.method, output, tables, record.row_counts, metrics_frame(metrics),
            self.stages.seconds, record.warnings, self._report(),
        )  # fmt: skip

    @contextmanager
    def _blaming_changes(self) -> Iterator[None]:
        """A file that is rewritten under a run can fail it in any way at all."""
        try:
            yield
        except Exception:
            if self.input:
                self.input.check_unchanged()
            raise

    def _fit_and_publish(self, publication: Publication) -> list[Metric]:
        """The model goes first, then the rows that name it, and last the `runs` row that vouches for them."""
        table, record = self.check(), self.record
        fit, metrics = self._fit(table)
        assert self.input is not None
        with self.outputs.locked():
            if self.outputs.folder:  # another run may have published since this one began
                self.history.refresh()
                self._check_destination(table)
            self.input.check_unchanged()
            if not self.stored:
                with self.stages("publish", "Storing the model"):
                    publication.store_model(record.method, model_format.dumps(fit))
            publisher = Publisher(publication, record, self.history, self.input, table, fit.model)
            metrics += publisher.score() + publisher.review(self.config.review)
            publisher.finish(metrics)
        return metrics

    def _fit(self, table: SparkTable) -> tuple[Fit, list[Metric]]:
        if fit := self.stored:
            with self.stages("evaluate", "Measuring the stored model"):
                metrics = fit.model.evaluate(table.fair_sample())
        else:
            with self.stages("fit", f"Fitting {self.record.method}"):
                fit = Fit.of(self.config.method, table)
            metrics = [Metric(*metric) for metric in fit.metrics]
        self.record.profile["beats_chance"] = beats_chance(metrics)
        if self.record.profile["beats_chance"] is False:
            _, auc, lower, upper = next(metric for metric in metrics if metric.metric == "auc")
            finding = f"The model is no better than chance: its held-out AUC is {auc:.2f} ({lower:.2f} to {upper:.2f})."
            if not self.options.force:
                self.history.check_no_good_results(finding)
            table.warn(finding)
        return fit, metrics

    def _report(self) -> Path | None:
        """The tables are complete by now, and a page that cannot be written must not make the night look lost."""
        if self.outputs.folder:
            try:
                with self.stages("report", "Writing the report"):
                    return save_report(self.outputs, self.outputs.last_run(self.date))
            except Exception as error:
                log.warning("The report could not be written: %s. Try `pu-spark report`.", inputs.first_line(error))
        return None
