"""What comes before a fit: the input is opened, checked and sampled, and nothing is written."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self, cast

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_type

from pu_spark.config import Config
from pu_spark.core.contracts import Method, Prior, log
from pu_spark.core.errors import listing
from pu_spark.core.stages import Stages
from pu_spark.engines.session import session
from pu_spark.engines.spark_table import SparkTable
from pu_spark.estimates.priors import prior_of
from pu_spark.fitted import Fit, table_of
from pu_spark.methods import comparison
from pu_spark.pipeline.history import History, OtherJobError
from pu_spark.pipeline.record import Record
from pu_spark.store import inputs, locations
from pu_spark.store.outputs import Outputs, reserved_names
from pu_spark.store.schemas import RESULTS
from pu_spark.store.spark_tables import frame_of


@dataclass(frozen=True)
class Options:
    model: str | None = None  # the run whose stored model scores, or `latest`
    replace: bool = False  # a date that another method or input wrote
    force: bool = False  # publish a much smaller input, or a model no better than chance


class Preparation:
    def __init__(
        self, spark: SparkSession, config: Config, date: datetime.date, stages: Stages, options: Options
    ) -> None:
        self.spark, self.config, self.date, self.stages, self.options = spark, config, date, stages, options
        self.record, self.outputs = Record(config, date, stages), Outputs(spark, config.output)
        self.stored: Fit | None = None
        self.input: inputs.Input | None = None
        with stages("read", "Opening the output"):
            self.history = History(self.outputs, date)

    @classmethod
    @contextmanager
    def in_session(cls, config: Config, date: datetime.date, options: Options) -> Iterator[Self]:
        stages = Stages()
        with ExitStack() as stack:
            with stages("start", "Starting Spark"):
                spark = stack.enter_context(session(config.spark))
            yield cls(spark, config, date, stages, options)

    def check(self, methods: list[Method] | None = None) -> SparkTable:
        """Read and check everything, and write nothing. `methods` stand in for the config's, in a comparison."""
        config, record, will_publish = self.config, self.record, not methods
        if will_publish:
            self.outputs.check_writable()
        with self.stages("read", "Opening the input"):
            table = self._table(methods[0] if methods else config.method)
            record.warnings = table.warnings
            for warning in self.input.warnings if self.input else []:
                table.warn(warning)
            if self.date > datetime.date.today() + datetime.timedelta(30):
                table.warn(f"{self.date} is far in the future, and will be the latest date until a later one is run.")
        with self.stages("check", "Checking the input"), inputs.blaming_where(config.where):
            if will_publish:
                self._check_destination(table)
            record.row_counts["input"] = table.rows
            table.check(to_fit=not self.stored)
            if will_publish and not self.options.force:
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
        stated = stated if of_unlabeled is None else prior_of(of_unlabeled, known)
        if not isinstance(stated, float):
            if known < value < 1:
                table.prior, self.record.profile["prior_from_audit"] = Prior(value), date.isoformat()
                log.info("The prior is %.3g, from the audit of %s", value, date)
        elif not lower <= stated <= upper:
            table.warn(
                f"The prior is {stated:.3g} in the config, but {lower:.3g} to {upper:.3g} by the audit of {date}."
            )


def compare(config: Config, date: datetime.date, methods: list[Method]) -> pd.DataFrame:
    """The config's own method stands for its name, with its parameters."""
    chosen = comparison.contenders([config.method] if config.method.task != "pu" and not methods else methods)
    chosen = [config.method if method == type(config.method)() else method for method in chosen]
    with Preparation.in_session(config, date, Options()) as job:
        return comparison.compare(job.check(chosen), chosen)
