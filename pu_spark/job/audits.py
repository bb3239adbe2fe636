"""What the verdicts say of each stored audit, and the prior that a run takes from them."""

import datetime

import numpy as np
import pyarrow as pa

from pu_spark.core.journal import Journal, log
from pu_spark.data.ids import as_tuples
from pu_spark.estimates.priors import prior_of
from pu_spark.job.history import RECENT
from pu_spark.job.night import Night
from pu_spark.job.same_job import identity_of
from pu_spark.review.findings import Findings
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, PastRun, id_columns, of_run

OUTCOMES = {"positive": 1.0, "negative": 0.0}


def verdicts_by_id(rows: pa.Table | None) -> dict[tuple, str]:
    return dict(zip(as_tuples(id_columns(rows)), rows["verdict"].to_pylist(), strict=True)) if rows else {}


def findings_of(queue: pa.Table, verdicts: dict[tuple, str], run: PastRun | None) -> Findings | None:
    """What the verdicts say of one run's rows of `audits`. None while no random row has an answer."""
    outcomes = np.array([OUTCOMES.get(verdicts.get(ids, ""), np.nan) for ids in as_tuples(id_columns(queue))])
    strata = queue["stratum"].to_numpy()
    if np.isnan(outcomes[strata > 0]).all():
        return None
    return Findings.of(strata, queue["draw_probability"].to_numpy(), outcomes, run.row_counts if run else {})


def newest_precise_audit(
    outputs: Outputs, runs: list[PastRun], verdicts: pa.Table | None
) -> tuple[datetime.date, Findings] | None:
    """The newest audit of these runs that can serve as a prior, by the verdicts as they stand now."""
    if verdicts is None:
        return None
    by_key = {run.key: run for run in runs}
    answers = verdicts_by_id(verdicts)
    for key in outputs.audit_metrics():
        queue = key in by_key and outputs.store.read(View("audits", of_run(*key)))
        if queue and (findings := findings_of(queue, answers, by_key[key])) and findings.is_precise:
            return key[0], findings
    return None


def usable_audit(night: Night) -> tuple[PastRun, Findings] | None:
    """The newest precise audit of the last 90 days that describes tonight's whole table, by today's verdicts."""
    history = night.history
    if history.verdicts is None:
        return None
    same_rows = [run for run in history.runs if identity_of(run)["where"] == night.identity["where"]]
    runs = {run.key: run for run in same_rows if night.date - RECENT <= run.run_date <= night.date}
    verdicts = verdicts_by_id(history.verdicts)
    for key in history.outputs.audit_metrics():
        queue = key in runs and history.outputs.store.read(View("audits", of_run(*key)))
        if queue and (findings := findings_of(queue, verdicts, runs[key])) and findings.is_precise:
            return runs[key], findings
    return None


def audited_prior(
    audit: tuple[datetime.date, Findings],
    prior: float | str | None,
    unlabeled_prior: float | None,
    known: float,
    journal: Journal,
) -> float | None:
    """The audit's prior, unless the config gives a number. `known` is the known positives' share of the rows."""
    date, findings = audit
    assert findings.prior is not None
    value, lower, upper = findings.prior
    stated = prior if unlabeled_prior is None else prior_of(unlabeled_prior, known)
    if isinstance(stated, float):
        if not lower <= stated <= upper:
            journal.warn(
                f"The prior is {stated:.3g} in the config, but {lower:.3g} to {upper:.3g} by the audit of {date}."
            )
        return None
    if not known < value < 1:
        return None
    log.info("The prior is %.3g, from the audit of %s", value, date)
    return value
