"""One run: read, check, fit, score, publish."""

import datetime
import json
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pu_spark.config import Config
from pu_spark.core.contracts import Method, Metric
from pu_spark.core.errors import InputError, listing
from pu_spark.core.stages import Stages
from pu_spark.engines.session import session
from pu_spark.fitted import Fit, metrics_frame, table_of
from pu_spark.methods import comparison
from pu_spark.store import inputs, locations, model_format
from pu_spark.store.outputs import Outputs, Publication
from pu_spark.store.schemas import RUN_COLUMNS, TABLE_FORMAT

_PACKAGES = ("pu-spark", "pyspark", "delta-spark", "numpy", "pandas", "pyarrow", "numba", "scikit-learn")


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


class Run:
    """Constructing a run reads and checks everything, and writes nothing."""

    def __init__(
        self, spark: SparkSession, config: Config, date: datetime.date, stages: Stages, model: str | None, replace: bool
    ) -> None:
        self.config, self.date, self.stages, self.may_replace = config, date, stages, replace
        self.started_at = datetime.datetime.now(datetime.UTC)
        self.id = f"{self.started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        with stages("read", "Opening the input"):
            self.outputs = Outputs(spark, config.output)
            self.outputs.check_writable()
            self.input = inputs.open_table(spark, config.input)
            frame = _tonight(self.input, config, date)
            self.history = self.outputs.succeeded_runs()
            self.model_run_id = self._model_run_id(model) if model else self.id
            self.stored = Fit.from_bytes(self.outputs.model_bytes(self.model_run_id)) if model else None
            if self.stored:
                self.method, self.model_type = self.stored.method["name"], type(self.stored.model)
                self.table = self.stored.table(frame, config, config.positives, **_table_options(config))
                self._warn_of_ignored_keys(self.stored)
            else:
                self.method, self.model_type = config.method.name, config.method.model_type
                self.table = table_of(frame, config, config.method.task, config.positives, **_table_options(config))
        with stages("check", "Checking the input"), inputs.blaming_where(config.where):
            self._check_destination()
            self.table.check(to_fit=not model)
        with stages("sample", "Sampling"):
            self.row_counts = {"input": self.table.rows, "sampled": len(self.table.sample())}
            if not model:
                config.method.check(self.table)

    def _warn_of_ignored_keys(self, stored: Fit) -> None:
        given, fixed = self.config.model_dump(mode="json"), stored.fixed_keys() | {"method": stored.method}
        keys = [
            key
            for key in fixed
            if key in self.config.model_fields_set - {"id"} and str(given[key]).casefold() != str(fixed[key]).casefold()
        ]
        if keys:
            self.table.warn(f"The stored model keeps its own {listing(keys)}. To change that, run without --model.")

    def _model_run_id(self, wanted: str) -> str:
        """A run that scored with a stored model stands for that model."""
        runs = [run for run in self.history if wanted in (run.run_id, "latest")]
        return runs[0].model_run_id if runs else wanted

    def _check_destination(self) -> None:
        self.table.check_outputs(
            [output.name for output in self.model_type.outputs] + [name for name, _, _ in RUN_COLUMNS]
        )
        earlier = next((run for run in self.history if run.run_date == self.date), None)
        if earlier and (earlier.method, earlier.input) != (self.method, self.input.name) and not self.may_replace:
            raise InputError(
                f"{self.config.output} already holds {self.date} from {earlier.method} on {earlier.input}. "
                "An output holds one job: choose another `output`, or pass --replace to overwrite that date."
            )
        existing = self.outputs.read(self.model_type.table)
        if existing is not None:
            ours = {output.name for output in self.model_type.outputs} | {name for name, _, _ in RUN_COLUMNS}
            stored = {name.casefold(): type_ for name, type_ in existing.dtypes if name not in ours}
            ids = {name.casefold(): self.table.schema.types[name] for name in self.table.roles.ids}
            if stored != ids:
                raise InputError(
                    f"{self.outputs.address(self.model_type.table)} has the id columns {stored}, and this input has "
                    f"{ids}. Cast the id to match, or choose another `output`."
                )

    def execute(self) -> RunResult:
        publication = Publication(self.outputs, self.date, self.id)
        try:
            fit, metrics = self._fit()
            model_bytes = None if self.stored else model_format.dumps(fit)
            with self.outputs.locked():
                return self._publish(publication, fit, model_bytes, metrics)
        except BaseException as error:
            # A refusal writes nothing. The first error matters more than one in recording it.
            if publication.versions or not isinstance(error, InputError):
                with suppress(Exception), self.outputs.locked():
                    self._record(publication, inputs.first_line(error))
            raise

    def _fit(self) -> tuple[Fit, list[Metric]]:
        if self.stored:
            with self.stages("evaluate", "Measuring the stored model"):
                return self.stored, self.stored.model.evaluate(self.table.sample())
        with self.stages("fit", f"Fitting {self.method}"):
            fit = Fit.of(self.config.method, self.table)
        return fit, [Metric(*metric) for metric in fit.metrics]

    def _publish(
        self, publication: Publication, fit: Fit, model_bytes: bytes | None, metrics: list[Metric]
    ) -> RunResult:
        """The model goes first, then the rows that name it, and last the `runs` row that vouches for them."""
        if model_bytes:
            with self.stages("store_model", "Storing the model"):
                publication.store_model(self.method, model_bytes)
        with self.stages("score", f"Scoring {self.table.rows:,} rows"):
            publication.replace(fit.model.table, self.table.score(fit.model))
        with self.stages("publish", "Publishing"):
            row_counts, counted = fit.model.summarise(self._result_counts())
            self.row_counts |= row_counts
            figures = metrics_frame([*metrics, *counted])
            for name, table in fit.model.tables().items():
                publication.replace(name, publication.frame(name, table))
            publication.replace("metrics", publication.frame("metrics", figures))
            earlier = {name for run in self.history if run.run_date == self.date for name in run.table_versions}
            for name in sorted(earlier - {*publication.versions, "models"}):
                publication.clear(name)
        self._record(publication, None)
        return RunResult(
            self.id,
            self.date,
            self.method,
            locations.without_secrets(self.outputs.location),
            list(publication.versions),
            self.row_counts,
            figures,
            self.stages.seconds,
            self.table.warnings,
        )

    def results(self) -> DataFrame:
        """This run's rows, read back from the output."""
        written = self.outputs.read(self.model_type.table)
        assert written is not None
        return written.where((F.col("run_date") == self.date) & (F.col("run_id") == self.id))

    def _result_counts(self) -> pd.DataFrame:
        classes = {output.name for output in self.model_type.outputs if output.kind == "class"}
        columns = [F.col(name).cast("string") if name in classes else F.col(name) for name in self.model_type.counted]
        return self.results().groupBy(columns).count().toDF(*self.model_type.counted, "count").toArrow().to_pandas()

    def _record(self, publication: Publication, error: str | None) -> None:
        config = self.config.model_dump(mode="json")
        config["spark"] = locations.spark_settings_without_secrets(config["spark"])
        if self.stored:
            config |= self.stored.fixed_keys() | {"method": self.stored.method}
        row = {
            "status": "succeeded" if error is None else "failed",
            "method": self.method,
            "started_at": self.started_at,
            "finished_at": datetime.datetime.now(datetime.UTC),
            "config": json.dumps(locations.without_secrets(config), ensure_ascii=False),
            "input": self.input.name,
            "input_version": self.input.version,
            "model_run_id": self.model_run_id,
            "row_counts": self.row_counts,
            "package_versions": _package_versions(),
            "stage_seconds": self.stages.seconds,
            "warnings": self.table.warnings,
            "error": error,
            "table_versions": publication.versions,
            "format_version": TABLE_FORMAT,
        }
        publication.append("runs", publication.frame("runs", [row]))


@contextmanager
def prepared(config: Config, date: datetime.date, model: str | None = None, replace: bool = False) -> Iterator[Run]:
    """A checked run, inside a Spark session."""
    stages = Stages()
    with _spark(config, stages) as spark:
        yield Run(spark, config, date, stages, model, replace)


def compare(config: Config, date: datetime.date, methods: list[Method]) -> pd.DataFrame:
    """The config's own method stands for its name, with its parameters."""
    stages = Stages()
    chosen = comparison.contenders([config.method] if config.method.task != "pu" and not methods else methods)
    chosen = [config.method if method == type(config.method)() else method for method in chosen]
    with _spark(config, stages) as spark:
        with stages("sample", "Reading the input"), inputs.blaming_where(config.where):
            frame = _tonight(inputs.open_table(spark, config.input), config, date)
            table = table_of(frame, config, "pu", config.positives, **_table_options(config))
            table.check()
            for method in chosen:
                method.check(table)
        return comparison.compare(table, chosen)


def _table_options(config: Config) -> dict[str, Any]:
    """With `where`, positives may add no rows of their own: those would have escaped it."""
    return {"own_rows": config.where is None, "name": locations.without_secrets(config.input)}


def _tonight(table: inputs.Input, config: Config, date: datetime.date) -> DataFrame:
    return inputs.filtered(table.frame, config.where, date) if config.where else table.frame


@contextmanager
def _spark(config: Config, stages: Stages) -> Iterator[SparkSession]:
    with ExitStack() as stack:
        with stages("start", "Starting Spark"):
            spark = stack.enter_context(session(config.spark))
        yield spark


def _package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):  # a cluster may supply Spark or this package without metadata
            versions[package] = version(package)
    return versions
