"""What the verdicts say of each stored audit, and the prior that a run takes from them."""

import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pu_spark.core.contracts import Metric
from pu_spark.core.journal import Journal, log
from pu_spark.data.ids import as_tuples
from pu_spark.estimates.priors import prior_of
from pu_spark.job.history import RECENT
from pu_spark.job.night import Night
from pu_spark.job.same_job import identity_of
from pu_spark.review.findings import Findings, hit_rate
from pu_spark.review.value import worth
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import PastRun, id_columns, of_run
from pu_spark.store.schemas import values_of


class RightLabel(NamedTuple):
    """The verdict that gives a row's class. It has a type of its own, since a class may be called `positive`."""

    name: str


Verdicts = dict[tuple, str | RightLabel]  # by id
_OUTCOMES: dict[str | RightLabel, float] = {"positive": 1.0, "negative": 0.0}


def verdicts_by_id(rows: pa.Table | None) -> Verdicts:
    if not rows:
        return {}
    pairs = zip(rows["verdict"].to_pylist(), values_of(rows, "right_label"), strict=True)
    verdicts = [RightLabel(name) if verdict == "answered" else verdict for verdict, name in pairs]
    return dict(zip(as_tuples(id_columns(rows)), verdicts, strict=True))


def outcomes_of(queue: pa.Table, verdicts: Verdicts) -> np.ndarray:
    """For each of these rows of `audits`: 1 for a positive or a wrong label, 0 for neither, and NaN for no answer."""

    def outcome(verdict: str | RightLabel, given_label: str | None) -> float:
        if given_label is None:
            return _OUTCOMES.get(verdict, np.nan)
        return float(verdict.name != given_label) if isinstance(verdict, RightLabel) else np.nan

    rows = zip(as_tuples(id_columns(queue)), values_of(queue, "given_label"), strict=True)
    return np.array([outcome(verdicts.get(ids, ""), given_label) for ids, given_label in rows])


def findings_of(queue: pa.Table, verdicts: Verdicts, run: PastRun | None) -> Findings | None:
    """What the verdicts say of one run's rows of `audits`. None while no random row has an answer."""
    outcomes = outcomes_of(queue, verdicts)
    strata = queue["stratum"].to_numpy()
    if np.isnan(outcomes[strata > 0]).all():
        return None
    is_of_labels = values_of(queue, "given_label")[0] is not None
    amounts = np.array(values_of(queue, "row_value"), float)
    return Findings.of(
        strata,
        queue["draw_probability"].to_numpy(),
        outcomes,
        run.row_counts if run else {},
        worths=None if is_of_labels or np.isnan(amounts).all() else worth(amounts),
        is_of_labels=is_of_labels,
        recent_days=values_of(queue, "recent_days")[0],
    )


def hit_rate_of(queue: pa.Table, verdicts: Verdicts) -> list[Metric]:
    return hit_rate(outcomes_of(queue, verdicts)[queue["stratum"].to_numpy() == 0])


def usable_audit(night: Night) -> tuple[PastRun, Findings] | None:
    """The newest precise audit of the last 90 days that describes tonight's whole table, by today's verdicts."""
    history = night.history
    if history.verdicts is None:
        return None
    same_rows = [run for run in history.runs if identity_of(run)["where"] == night.identity["where"]]
    runs = {run.key: run for run in same_rows if night.date - RECENT <= run.run_date <= night.date}
    verdicts = verdicts_by_id(history.verdicts)
    for key, metrics in history.outputs.audit_metrics().items():
        stored = Findings.from_metrics(metrics)
        queue = key in runs and stored and stored.prior and history.outputs.store.read(View("audits", of_run(*key)))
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
