"""The step that checks the labels against an answered audit, and corrects the model where they are biased."""

from dataclasses import replace

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric
from pu_spark.estimates.label_bias import AuditedRows, is_clear
from pu_spark.estimates.open_rows import OpenRows
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import Target, score_cut
from pu_spark.job.audited_rows import ReviewedRows, is_listed_as_cleared, reviewed_rows
from pu_spark.job.audits import usable_audit
from pu_spark.job.night import Night
from pu_spark.job.sampling import SampledTable
from pu_spark.job.trained import TrainedModel
from pu_spark.methods.pu.base import RECALL_ABOVE_RELIABLE_NEGATIVES, PUModel, Ranking, rank_sample
from pu_spark.store.outputs import PastRun

_QUOTED_BUDGET = 0.1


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
        audited = _scored(reviewed_rows(night.history, run, sampled), model, fair, ranking)
        known = audited.held_out
        if not (bias := audited.bias()):
            return trained, metrics
        if is_clear(bias):
            unlabeled = OpenRows.of(ranking.score, fair)
            shares_below = model.percentiles.share_below(unlabeled.scores)
            unreviewed = audited.calibration()
            calibration = unlabeled.calibration(unreviewed, shares_below, model.unlabeled_prior)
            corrected = replace(model, calibration=calibration, unreviewed_calibration=unreviewed)
            hidden = corrected.held_out(ranking, fair)
            corrected = _with_recall_cuts(corrected, night.config.method, hidden, unlabeled.scores)
            outdated = {metric.metric for metric in model.metrics(fair, ranking)}
            metrics = corrected.metrics(fair, ranking) + [each for each in metrics if each.metric not in outdated]
            night.journal.warn(_finding(run, known, hidden))
            trained = replace(trained, model=corrected, warnings=list(night.journal.warnings))
    metrics = [*metrics, bias]
    return replace(trained, metrics=[*metrics]), metrics


def _scored(reviewed: ReviewedRows, model: PUModel, fair: Batch, ranking: Ranking) -> AuditedRows:
    """The reviewed rows and the sampled ones that the input calls cleared, with their held-out scores."""
    assert model.unlabeled_prior is not None
    listed = is_listed_as_cleared(fair)
    scores = np.append(model.ranker.rank(reviewed.rows).held_out, ranking.held_out[listed])
    outcomes = np.append(reviewed.outcomes, np.zeros(listed.sum()))
    weights = np.append(reviewed.rows.weights, fair.weights[listed])
    kept = ~np.isnan(scores)
    return AuditedRows(
        model.held_out(ranking, fair), scores[kept], outcomes[kept], weights[kept], model.unlabeled_prior
    )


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
