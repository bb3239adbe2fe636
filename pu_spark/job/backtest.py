"""Fits the method once more, on the past alone, to see how it does on the newest rows that have their labels."""

from dataclasses import replace

from pu_spark.core.contracts import Method, Metric, Prior
from pu_spark.core.errors import InputError
from pu_spark.core.journal import SilentJournal
from pu_spark.data.timeline import Timeline
from pu_spark.estimates.priors import label_frequency_of
from pu_spark.job.sampling import SampledTable
from pu_spark.methods.pu.base import PUModel, rank_sample, stated_unlabeled_prior
from pu_spark.review.appraisal import beats_chance
from pu_spark.review.forward import forward_cut, forward_metrics, odds_to_match


def backtest(method: Method, sampled: SampledTable) -> tuple[Timeline | None, list[Metric]]:
    """The timeline with its `new_odds`, and the `forward_` metrics. Only a PU table with `time` has any."""
    timeline, fair = sampled.labeled.timeline, sampled.fair_sample()
    if timeline is None or method.task != "pu":
        return timeline, []
    with sampled.journal.stage("forward", "Fitting on the past, to judge the newest period"):
        cut = forward_cut(fair)
        model = None if cut is None else _fitted_until(method, sampled, cut)
        if cut is None or model is None:
            sampled.warn(
                "There are too few known positives, or too few distinct times, to fit on the past and judge a later "
                "period. The held-out figures mix all times, and may be too good for new rows."
            )
            return timeline, []
        judged = fair.take(Timeline(cut, 0).is_young(fair.times))
        scores = rank_sample(model.ranker, judged).score
        metrics = forward_metrics(scores, judged)
        if model.unreviewed_calibration and model.unlabeled_prior:
            probability = model.unreviewed_calibration.probability(model.percentiles.share_below(scores))
            label_frequency = label_frequency_of(model.unlabeled_prior, fair.labeled_share)
            needed = odds_to_match(probability, judged.weights, judged.labeled_share / label_frequency)
            timeline = replace(timeline, new_odds=needed * (1 - label_frequency))
    if beats_chance(metrics) is False:
        _, auc, lower, upper = metrics[0]
        sampled.warn(
            "Fitted on the past, the model is not clearly better than chance on the newest period: its forward AUC is "
            f"{auc:.2f} ({lower:.2f} to {upper:.2f}). What marks a positive may have changed, or that period holds "
            "too few known positives to tell."
        )
    return timeline, [metric._replace(metric=f"forward_{metric.metric}") for metric in metrics]


def _fitted_until(method: Method, sampled: SampledTable, cut: float) -> PUModel | None:
    """The model as it would have been with the rows up to this time, or None if they are too few to fit."""
    then = Timeline(cut, 0)
    # The past has another share of known positives, which a prior of all rows might fall short of.
    unlabeled_prior = stated_unlabeled_prior(sampled.prior, sampled.fair_sample())
    prior = sampled.prior if unlabeled_prior is None else Prior(None, unlabeled_prior)
    past = sampled.changed(lambda batch: batch.take(~then.is_young(batch.times)))
    past = replace(past, labeled=replace(sampled.labeled, timeline=then), journal=SilentJournal(), prior=prior)
    try:
        model, _ = method.model_copy(update={"threshold": "lee_liu"}).fit(past)  # a budget would cost another pass
    except InputError:
        return None
    assert isinstance(model, PUModel)
    return model
