"""One run, from top to bottom, and the two commands that take only its first steps."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pu_spark.core.contracts import Method
from pu_spark.core.secrets import without_secrets
from pu_spark.data.config import Config
from pu_spark.engines.interface import Input
from pu_spark.job import preparing, reviewing
from pu_spark.job.committing import commit, write_report
from pu_spark.job.fitting import metrics_frame
from pu_spark.job.label_bias import correct_label_bias
from pu_spark.job.night import Night, Options, begin_night
from pu_spark.job.night_checks import auc_figures, check_better_than_chance
from pu_spark.job.record import Record
from pu_spark.job.sampling import SampledTable
from pu_spark.methods import comparison
from pu_spark.review.appraisal import beats_chance


@dataclass(frozen=True)
class RunResult:
    run_id: str
    run_date: datetime.date
    method: str
    engine: str
    output: str
    tables: list[str]
    row_counts: dict[str, int]
    metrics: pd.DataFrame
    stage_seconds: dict[str, float]
    warnings: list[str]
    report: Path | None


class _Prepared(NamedTuple):
    source: Input
    sampled: SampledTable
    audit_date: datetime.date | None  # of the audit that the prior comes from


@contextmanager
def _prepare(night: Night) -> Iterator[_Prepared]:
    """Open, label, add context, sample, check and derive. The input and its context are kept until the block ends."""
    with preparing.open_input(night) as source:
        preparing.check_destination(night, source)
        labeled = preparing.label(night, source)
        preparing.check_against_history(night, source, labeled)
        with preparing.add_context(night, labeled) as labeled:
            sampled, audit_date = preparing.sample(night, labeled)
            preparing.check_sample(night, sampled)
            yield _Prepared(source, night.model.derive(sampled), audit_date)


def run_job(config: Config, date: datetime.date, options: Options) -> RunResult:
    """Prepare the table, and then fit, score, review and commit. Only the last step writes."""
    with begin_night(config, date, options, records_failure=True) as night, _prepare(night) as prepared:
        source, sampled, audit_date = prepared
        trained, metrics = night.model.get(sampled)
        if not options.force:
            check_better_than_chance(night.history, metrics)
        trained, metrics = correct_label_bias(night, sampled, trained, metrics)

        with reviewing.score(night, sampled, trained) as results:
            review = reviewing.review(night, sampled, results)
            profile = review.profile | {"engine": night.engine.name, "beats_chance": beats_chance(metrics)}
            profile["auc"] = auc_figures(metrics)
            record = Record(
                started_at=night.started_at,
                config=night.described_config(),
                input=source.name,
                input_version=source.version,
                model_run_id=night.model.run_id or night.run_id,
                row_counts=review.row_counts,
                profile=profile | ({"prior_from_audit": audit_date.isoformat()} if audit_date else {}),
            )
            metrics += review.metrics
            commit(night, source, sampled.labeled, trained, results, review.queue, metrics, record)

    return RunResult(
        run_id=night.run_id,
        run_date=date,
        method=night.method_name,
        engine=night.engine.name,
        output=without_secrets(night.history.outputs.location),
        tables=list(night.publication.versions),
        row_counts=review.row_counts,
        metrics=metrics_frame(metrics),
        stage_seconds=night.journal.stage_seconds,
        warnings=night.journal.warnings,
        report=write_report(night),
    )


def check_job(config: Config, date: datetime.date, options: Options) -> tuple[Night, SampledTable]:
    """Take a run's steps up to the fit, which refuse whatever the run would refuse by then."""
    with begin_night(config, date, options, records_failure=False) as night, _prepare(night) as prepared:
        return night, prepared.sampled


def compare_methods(config: Config, date: datetime.date, methods: list[Method]) -> pd.DataFrame:
    """PU methods side by side on the job's input. The config's own method stands for its name, with its parameters."""
    chosen = comparison.contenders([config.method] if config.method.task != "pu" and not methods else methods)
    chosen = [config.method if method == type(config.method)() else method for method in chosen]
    config = config.model_copy(update={"method": chosen[0]})
    with begin_night(config, date, Options(), records_failure=False) as night, ExitStack() as kept:
        source = kept.enter_context(preparing.open_input(night))
        labeled = kept.enter_context(preparing.add_context(night, preparing.label(night, source)))
        sampled, _ = preparing.sample(night, labeled)
        preparing.check_sample(night, sampled)
        return comparison.compare(night.model.derive(sampled), chosen)
