"""The step that checks the labels against an answered audit, and corrects the model where they are biased."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.estimates.label_bias import AuditedRows, is_clear
from pu_spark.estimates.open_rows import OpenRows, is_cleared, with_verdict
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import Target, score_cut
from pu_spark.job.audits import outcomes_of, usable_audit, verdicts_by_id
from pu_spark.job.history import History
from pu_spark.job.night import Night
from pu_spark.job.sampling import SampledTable
from pu_spark.job.trained import TrainedModel
from pu_spark.methods.pu.base import RECALL_ABOVE_RELIABLE_NEGATIVES, PUModel, Ranker, Ranking, rank_sample
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import PastRun, id_columns, of_run

_QUOTED_BUDGET = 0.1


class _Checked(NamedTuple):
    """Rows of U that someone has looked at, as `AuditedRows` takes them."""

    scores: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray


def correct_label_bias(
    night: Night, sampled: SampledTable, trained: TrainedModel, metrics: list[Metric]
) -> tuple[TrainedModel, list[Metric]]:
    """A new model and its figures, with recall and probabilities from the audit if that shows biased labels.

    Scores never change, and a stored model is left as it was stored.
    """
    model = trained.model
    if night.model.trained or not isinstance(model, PUModel) or model.unlabeled_prior is None:
        return trained, metrics
    if not (audit := usable_audit(night)):
        return trained, metrics
    run, _ = audit
    with night.journal.stage("bias", "Comparing the audit with the known positives"):
        fair = sampled.fair_sample()
        ranking = rank_sample(model.ranker, fair)
        known = model.held_out(ranking, fair)
        reviewed = _reviewed_rows(night.history, run, sampled, model.ranker)
        parts = zip(reviewed, _listed_as_cleared(fair, ranking), strict=True)
        scores, outcomes, weights = map(np.concatenate, parts)
        audited = AuditedRows(known, scores, outcomes, weights, model.unlabeled_prior)
        if not (bias := audited.bias()):
            return trained, metrics
        if is_clear(bias):
            unlabeled = OpenRows.of(ranking.score, fair)
            shares_below = model.percentiles.share_below(unlabeled.scores)
            calibration = unlabeled.calibration(audited.calibration(), shares_below, model.unlabeled_prior)
            corrected = replace(model, calibration=calibration)
            hidden = corrected.held_out(ranking, fair)
            corrected = _with_recall_cuts(corrected, night.config.method, hidden, unlabeled.scores)
            outdated = {metric.metric for metric in model.metrics(fair, ranking)}
            metrics = corrected.metrics(fair, ranking) + [each for each in metrics if each.metric not in outdated]
            night.journal.warn(_finding(run, known, hidden))
            trained = replace(trained, model=corrected, warnings=list(night.journal.warnings))
    metrics = [*metrics, bias]
    return replace(trained, metrics=[*metrics]), metrics


def _reviewed_rows(history: History, run: PastRun, sampled: SampledTable, ranker: Ranker) -> _Checked:
    """Those of the audit's rows that tonight's table holds."""
    ids, weights = _ids_and_weights(history, run)
    outcomes = outcomes_of(ids, verdicts_by_id(history.verdicts))
    found = sampled.labelled.table.look_up(sampled.selection, id_texts(ids))
    rows = found.rows
    # A row that the held-out figures now count as known no longer stands for itself, only for others like it.
    is_known = rows.labels == 1 if sampled.fair_sample() is sampled.sample() else rows.is_input_positive
    weights = weights[found.positions] - is_known
    scores = ranker.rank(rows.batch(sampled.encoder)).held_out
    kept = np.flatnonzero((weights > 0) & ~np.isnan(scores))
    kept = kept[np.argsort(rows.keys[kept])]
    return _Checked(scores[kept], outcomes[found.positions[kept]], weights[kept])


def _listed_as_cleared(fair: Batch, ranking: Ranking) -> _Checked:
    """The sampled rows that the input calls cleared. They are part of U, but no audit draws them."""
    listed = is_cleared(fair) & ~with_verdict(fair) & ~np.isnan(ranking.held_out)
    return _Checked(ranking.held_out[listed], np.zeros(listed.sum()), fair.weights[listed])


def _ids_and_weights(history: History, run: PastRun) -> tuple[pa.Table, np.ndarray]:
    """The run's queue and the rows that were reviewed before it, with how many rows each stands for.

    Earlier reviews took the highest scores. Without them, what is left would score low under any labelling.
    """
    queue = history.outputs.store.read(View("audits", of_run(*run.key)))
    assert queue is not None
    assert history.verdicts is not None
    listed = set(as_tuples(id_columns(queue)))
    is_earlier = [
        row["verdict"] != "withdrawn"
        and ids not in listed
        and (row["run_date"] < run.run_date or row["recorded_at"] < run.finished_at)
        for ids, row in zip(as_tuples(id_columns(history.verdicts)), history.verdicts.to_pylist(), strict=True)
    ]
    earlier = id_columns(history.verdicts).filter(pa.array(is_earlier))
    weights = np.append(1 / queue["draw_probability"].to_numpy(), np.ones(len(earlier)))
    return pa.concat_tables([id_columns(queue), earlier]), weights


def _with_recall_cuts(model: PUModel, method: Method, hidden: HeldOut, scores: np.ndarray) -> PUModel:
    """The model with the cuts that promise a recall moved to where the audit puts that recall."""
    positive_above, threshold = model.positive_above, getattr(method, "threshold", None)
    if isinstance(threshold, Target) and threshold.recall is not None:
        positive_above = score_cut(scores, hidden.share_for_recall(threshold.recall))
    negative_below = score_cut(scores, hidden.share_for_recall(RECALL_ABOVE_RELIABLE_NEGATIVES))
    return replace(model, positive_above=positive_above, negative_below=min(positive_above, negative_below))


def _finding(run: PastRun, known: HeldOut, hidden: HeldOut) -> str:
    return (
        f"The labels are biased: the positives that the audit of {run.run_date} found score clearly lower than the "
        f"known ones. The top {_QUOTED_BUDGET:.0%} holds about {hidden.recall(_QUOTED_BUDGET):.0%} of the hidden "
        f"positives, not {known.recall(_QUOTED_BUDGET):.0%}. Recall and `probability` now come from the audit."
    )
