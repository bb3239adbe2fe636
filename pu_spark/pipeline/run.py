"""One run: read, check, fit, score, review, publish."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_type

from pu_spark.config import Config
from pu_spark.core.contracts import Method, Metric, Prior, log
from pu_spark.core.errors import InputError, listing
from pu_spark.core.stages import Stages
from pu_spark.engines.session import session
from pu_spark.engines.spark_table import SparkTable
from pu_spark.fitted import Fit, metrics_frame, table_of
from pu_spark.methods import comparison
from pu_spark.pipeline.history import History, OtherJobError
from pu_spark.pipeline.publishing import Publisher
from pu_spark.pipeline.record import Record
from pu_spark.report.page import save_report
from pu_spark.review.appraisal import beats_chance
from pu_spark.store import inputs, locations, model_format
from pu_spark.store.outputs import RESULTS, Outputs, reserved_names
from pu_spark.store.publication import Publication
from pu_spark.store.spark_tables import frame_of


@dataclass(frozen=True)
class Options:
    model: str | None = None  # the run whose stored model scores, or `latest`
    replace: bool = False  # a date that another method or input wrote
    force: bool = False  # publish a much smaller input, or a model no better than chance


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


class Run:
    def __init__(
        self, spark: SparkSession, config: Config, date: datetime.date, stages: Stages, options: Options
    ) -> None:
        self.spark, self.config, self.date, self.stages, self.options = spark, config, date, stages, options
        self.record, self.outputs = Record(config, date, stages), Outputs(spark, config.output)
        self.stored: Fit | None = None
        self.input: inputs.Input | None = None
        with stages("read", "Opening the output"):
            self.outputs.check_writable()
            self.history = History(self.outputs, date)

    def check(self, methods: list[Method] | None = None) -> SparkTable:
        """Read and check everything, and write nothing. `methods` stand in for the config's, in a comparison."""
        config, record = self.config, self.record
        with self.stages("read", "Opening the input"):
            table = self._table(methods[0] if methods else config.method)
            record.warnings = table.warnings
            for warning in self.input.warnings if self.input else []:
                table.warn(warning)
            if self.date > datetime.date.today() + datetime.timedelta(30):
                table.warn(f"{self.date} is far in the future, and will be the latest date until a later one is run.")
        with self.stages("check", "Checking the input"), inputs.blaming_where(config.where):
            if not methods:
                self._check_destination(table)
            record.row_counts["input"] = table.rows
            table.check(to_fit=not self.stored)
            if not (methods or self.options.force):
                self._check_size(table)
        with self.stages("sample", "Sampling"):
            record.row_counts["sampled"] = len(table.sample())
        if not self.stored:
            self._take_audited_prior(table)
            with self.stages("leaks", "Looking for leaks"):
                table.check_fit(methods or [config.method])
        return table

    def _table(self, method: Method) -> SparkTable:
        config, record = self.config, self.record
        if self.options.model:
            record.model_run_id = self.history.model_run_id(self.options.model)
            self.stored = Fit.from_bytes(self.outputs.model_bytes(record.model_run_id))
        reading = config.model_copy(update=self.stored.text_keys()) if self.stored else config
        self.input = inputs.open_table(self.spark, config.input, config.csv, reading)
        record.input, record.input_version = self.input.name, self.input.version
        frame = inputs.filtered(self.input.frame, config.where, self.date) if config.where else self.input.frame
        # With `where`, positives may add no rows of their own: those would have escaped it.
        options: dict[str, Any] = {"own_rows": config.where is None, "name": locations.without_secrets(config.input)}
        options["csv"] = config.csv
        if (self.stored or method).task == "pu" and (confirmed := self.history.judged("positive")):
            options["confirmed"] = frame_of(self.spark, confirmed)
        if not self.stored:
            return cast(SparkTable, table_of(frame, config, method.task, config.positives, **options))
        table = self.stored.table(frame, config, config.positives, **options)
        fixed = self.stored.fixed_keys() | {"method": self.stored.method}
        given = [key for key in fixed if key in config.model_fields_set - {"id"}]
        if keys := [key for key in given if str(record.config[key]).casefold() != str(fixed[key]).casefold()]:
            table.warn(f"The stored model keeps its own {listing(keys)}. To change that, run without --model.")
        record.config |= fixed
        return cast(SparkTable, table)

    def _check_destination(self, table: SparkTable) -> None:
        model_type = type(self.stored.model) if self.stored else self.config.method.model_type
        table.check_outputs([output.name for output in model_type.outputs] + reserved_names())
        if not self.options.replace:
            self.history.check_same_job(self.record.method, self.record.input)
        ids = {name.casefold(): table.schema.types[name] for name in table.roles.ids}
        for name in RESULTS:
            fields = self.outputs.id_fields(name)
            stored = {field.name.casefold(): from_arrow_type(field.type, True).simpleString() for field in fields}
            if stored and list(stored.items()) != list(ids.items()):
                raise OtherJobError(
                    f"{self.outputs.tables.address(name)} has the id columns {stored}, and this input has {ids}. "
                    "Make the id match, or choose another `output`."
                )

    def _check_size(self, table: SparkTable) -> None:
        rows = {"input": table.rows}
        if not self.stored:
            rows["labeled"] = int(table.class_rows[1] if table.task == "pu" else table.class_rows.sum())
        self.history.check_size(self.record.method, self.record.input, rows)

    def _take_audited_prior(self, table: SparkTable) -> None:
        """A number in the config has the last word."""
        if table.task != "pu" or not (audit := self.history.audited_prior()) or not audit[1].prior:
            return
        date, (value, lower, upper) = audit[0], audit[1].prior
        known, (stated, of_unlabeled) = table.class_rows[1] / table.rows, table.prior
        stated = stated if of_unlabeled is None else known + (1 - known) * of_unlabeled
        if not isinstance(stated, float):
            if known < value < 1:
                table.prior, self.record.profile["prior_from_audit"] = Prior(value), date.isoformat()
                log.info("The prior is %.3g, from the audit of %s", value, date)
        elif not lower <= stated <= upper:
            table.warn(
                f"The prior is {stated:.3g} in the config, but {lower:.3g} to {upper:.3g} by the audit of {date}."
            )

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


@contextmanager
def prepared(config: Config, date: datetime.date, options: Options) -> Iterator[Run]:
    """A run, inside a Spark session."""
    stages = Stages()
    with ExitStack() as stack:
        with stages("start", "Starting Spark"):
            spark = stack.enter_context(session(config.spark))
        yield Run(spark, config, date, stages, options)


def compare(config: Config, date: datetime.date, methods: list[Method]) -> pd.DataFrame:
    """The config's own method stands for its name, with its parameters."""
    chosen = comparison.contenders([config.method] if config.method.task != "pu" and not methods else methods)
    chosen = [config.method if method == type(config.method)() else method for method in chosen]
    with prepared(config, date, Options()) as run:
        return comparison.compare(run.check(chosen), chosen)
