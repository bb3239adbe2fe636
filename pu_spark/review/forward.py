"""How well a method ranks rows that are newer than any it learned from."""

import numpy as np
from scipy.special import expit, logit

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric
from pu_spark.estimates.ranking import Z95, HeldOut

_JUDGED_SHARE = 0.25  # of the mature rows
_FEWEST_POSITIVES = 10  # on either side of the cut
_PARTS = 3  # of the judged period, which show how much a figure varies from one period to the next


def forward_cut(sample: Batch) -> float | None:
    """The last time of the past; later rows are judged. None where either side would have too few known positives."""
    assert sample.times is not None
    is_timed = ~np.isnan(sample.times)
    positives = np.sort(sample.times[is_timed & (sample.labels == 1)])
    if len(positives) < 2 * _FEWEST_POSITIVES:
        return None
    cut = _quantiles(sample.take(is_timed), [1 - _JUDGED_SHARE])[0]
    before_enough = sample.times[sample.times < positives[-_FEWEST_POSITIVES]]
    cut = min(cut, before_enough.max(initial=-np.inf))
    has_unlabeled = all(side[sample.labels == 0].any() for side in (sample.times <= cut, sample.times > cut))
    return float(cut) if has_unlabeled and (positives <= cut).sum() >= _FEWEST_POSITIVES else None


def _quantiles(rows: Batch, shares: list[float]) -> np.ndarray:
    assert rows.times is not None
    return np.asarray(np.quantile(rows.times, shares, weights=rows.weights, method="inverted_cdf"))


def forward_metrics(scores: np.ndarray, judged: Batch) -> list[Metric]:
    """AUC and recall in the judged period, with intervals for the period that follows it."""
    whole = HeldOut.of(scores, judged)
    if not whole:
        return []
    assert judged.times is not None
    part_of_row = np.searchsorted(_quantiles(judged, [part / _PARTS for part in range(1, _PARTS)]), judged.times)
    parts = [HeldOut.of(scores[rows], judged.take(rows)) for rows in (part_of_row == part for part in range(_PARTS))]
    parts = [part for part in parts if part]

    metrics = [_widened(whole.auc(), [part.auc().value for part in parts])]
    whole, *parts = map(_before_any_label, [whole, *parts])
    for name, share in whole.budgets().items():
        recall = Metric(f"recall_at_{name}", whole.recall(share), *whole.recall_interval(share))
        metrics.append(_widened(recall, [part.recall(share) for part in parts]))
    return metrics


def _before_any_label(held_out: HeldOut) -> HeldOut:
    """The period as it was when it was new: its positives were among the unlabeled rows, and took up the budget too."""
    rate = len(held_out.unlabeled) / held_out.unlabeled_rows
    count = round(held_out.positive_rows * rate)
    evenly_spread = ((np.arange(count) + 0.5) / max(count, 1) * len(held_out.positive)).astype(np.intp)
    everyone = np.sort(np.concatenate([held_out.unlabeled, held_out.positive[evenly_spread]]))
    return HeldOut(
        held_out.positive, everyone, 0, held_out.unlabeled_rows + held_out.positive_rows, held_out.group_sizes
    )


def _widened(metric: Metric, by_part: list[float]) -> Metric:
    """The metric with an interval that is at least as wide as the differences between the parts call for."""
    assert metric.lower is not None
    assert metric.upper is not None
    if len(by_part) < 2:
        return metric
    between_periods = Z95 * np.sqrt(2 * np.var(by_part, ddof=1) / len(by_part))
    lower = max(0.0, min(metric.lower, metric.value - between_periods))
    upper = min(1.0, max(metric.upper, metric.value + between_periods))
    return metric._replace(lower=lower, upper=upper)


def odds_to_match(probability: np.ndarray, weights: np.ndarray, positive_share: float) -> float:
    """The factor on these rows' odds that makes their mean probability this share."""
    from scipy.optimize import brentq

    is_scored = ~np.isnan(probability)
    log_odds = logit(probability[is_scored].clip(1e-9, 1 - 1e-9))
    target = min(positive_share, 0.99)

    def excess(shift: float) -> float:
        return float(np.average(expit(log_odds + shift), weights=weights[is_scored]) - target)

    return float(np.exp(brentq(excess, -60, 60, xtol=1e-13)))
