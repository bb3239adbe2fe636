"""Fits the method once more, on the past alone, to see how it does on the newest rows that have their labels."""

from dataclasses import replace

from pu_spark.core.contracts import Method, Metric, Prior
from pu_spark.core.errors import InputError
from pu_spark.core.journal import SilentJournal
from pu_spark.job.sampling import SampledTable
from pu_spark.methods.pu.base import PUModel, rank_sample, stated_unlabeled_prior
from pu_spark.review.appraisal import beats_chance
from pu_spark.review.forward import PREFIX, forward_cut, forward_metrics


def backtest(method: Method, sampled: SampledTable) -> list[Metric]:
    """The `forward_` metrics of a PU table with `time`. There are none where it has too few known positives."""
    timeline, fair = sampled.labelled.timeline, sampled.fair_sample()
    if timeline is None or method.task != "pu":
        return []
    with sampled.journal.stage("forward", "Fitting on the past, to judge the newest period"):
        cut = forward_cut(fair)
        model = None if cut is None else _fitted_until(method, sampled, cut)
        if cut is None or model is None:
            sampled.warn(
                "There are too few known positives, or too few distinct times, to fit on the past and judge a later "
                "period. The held-out figures mix all times, and may be too good for new rows."
            )
            return []
        judged = fair.take(replace(timeline, newest=cut, delay=0).is_young(fair.times))
        metrics = forward_metrics(rank_sample(model.ranker, judged).score, judged)
    if beats_chance([metric._replace(metric=metric.metric.removeprefix(PREFIX)) for metric in metrics]) is False:
        sampled.warn(
            f"Fitted on the past, the model is not clearly better than chance on the newest period "
            f"(forward AUC {metrics[0].value:.2f})."
        )
    return metrics


def _fitted_until(method: Method, sampled: SampledTable, cut: float) -> PUModel | None:
    assert sampled.labelled.timeline is not None
    then = replace(sampled.labelled.timeline, newest=cut, delay=0)
    # The past has another share of known positives, which a prior of all rows might fall short of.
    unlabeled_prior = stated_unlabeled_prior(sampled.prior, sampled.fair_sample())
    prior = sampled.prior if unlabeled_prior is None else Prior(None, unlabeled_prior)
    past = sampled.changed(lambda batch: batch.take(~then.is_young(batch.times)))
    past = replace(past, labelled=replace(sampled.labelled, timeline=then), journal=SilentJournal(), prior=prior)
    try:
        model, _ = method.model_copy(update={"threshold": "lee_liu"}).fit(past)  # only its ranking is judged
    except InputError:  # the positives are in too few groups
        return None
    assert isinstance(model, PUModel)
    return model
