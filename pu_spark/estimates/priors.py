"""How common positives are: conversions between the ways to say it, and estimates from P and U alone.

The estimates assume that known positives are a random draw of all (SCAR). They are ceilings: negatives that
look like positives are counted in, and on real tables that can multiply the truth several times.
"""

import numpy as np

from pu_spark.core.contracts import Metric
from pu_spark.estimates.calibration import AuditedHeldOut, likelihood_ratios
from pu_spark.estimates.ranking import Z95, HeldOut, wilson

Interval = tuple[float, float, float]  # value, lower, upper


def prior_of(unlabeled_prior: float, labeled_share: float) -> float:
    """The positive share of all rows. For case-control data, `unlabeled_prior` is the population's own rate."""
    return labeled_share + (1 - labeled_share) * unlabeled_prior


def unlabeled_prior_of(prior: float, labeled_share: float) -> float:
    return (prior - labeled_share) / (1 - labeled_share)


def label_frequency_of(unlabeled_prior: float, labeled_share: float) -> float:
    """c = Pr(s=1 | y=1), in either scenario."""
    return labeled_share / prior_of(unlabeled_prior, labeled_share)


def unlabeled_prior_at(label_frequency: float, labeled_share: float) -> float:
    return float(np.clip(unlabeled_prior_of(labeled_share / max(label_frequency, 1e-300), labeled_share), 0, 1))


def best_bin(held_out: HeldOut) -> Interval:
    """The positive share of U, after Garg et al. (2021): q_U / q_P at the cut where its upper bound is lowest."""
    unlabeled, positive = (shares[held_out.curve[1] > 0] for shares in held_out.curve)
    sizes = held_out.trials[::-1]
    slack = 1.01 * sum(np.sqrt(np.log(40) / (2 * size)) for size in sizes)
    best = np.argmin((unlabeled + slack) / positive)
    value = unlabeled[best] / positive[best]
    (u_low, u_high) = wilson(unlabeled[best], sizes[0])
    (p_low, p_high) = wilson(positive[best], sizes[1])
    below = np.hypot(value - u_low / positive[best], value - unlabeled[best] / p_high)
    above = np.hypot(u_high / positive[best] - value, unlabeled[best] / p_low - value)
    return min(value, 1.0), min(max(value - below, 0.0), 1.0), min(value + above, 1.0)


def elkan_noto(held_out: HeldOut) -> Interval:
    """The positive share of U from c, the mean over held-out P of g = Pr(s=1 | score)."""
    edges, ratios = likelihood_ratios(held_out)
    share = held_out.labeled_share
    widths = np.diff(edges)
    g = share * ratios / (share * ratios + 1 - share)
    in_bin = ratios * widths  # the share of P
    c = in_bin @ g
    # The delta method, for how P and U each fall into the bins.
    by_positives = g * (2 - g)
    by_unlabeled = ratios * g * (1 - g)
    sides = zip((in_bin, widths), (by_positives, by_unlabeled), held_out.trials, strict=True)
    variance = sum((shares @ slopes**2 - (shares @ slopes) ** 2) / trials for shares, slopes, trials in sides)
    error = Z95 * np.sqrt(max(variance, 0))
    return unlabeled_prior_at(c, share), unlabeled_prior_at(c + error, share), unlabeled_prior_at(c - error, share)


ESTIMATES = {"best_bin": best_bin, "elkan_noto": elkan_noto}


def ceilings(held_out: HeldOut) -> list[Metric]:
    metrics = []
    for name, estimate in ESTIMATES.items():
        figures = estimate(held_out)
        metrics.append(Metric(f"prior_ceiling_{name}", *(prior_of(each, held_out.labeled_share) for each in figures)))
        metrics.append(Metric(f"unlabeled_prior_ceiling_{name}", *figures))
    return metrics


def given_prior(
    held_out: HeldOut, unlabeled_prior: float, flagged_share: float, cleared_share: float = 0
) -> list[Metric]:
    """What can be said of the unlabeled rows once the share of positives among them is taken as known.

    `flagged_share` of U scores above the cut. `cleared_share` of U does so but is cleared, and so is not flagged.
    """
    share = held_out.labeled_share
    metrics = [
        Metric("prior", prior_of(unlabeled_prior, share)),
        Metric("unlabeled_prior", unlabeled_prior),
        Metric("label_frequency", label_frequency_of(unlabeled_prior, share)),
    ]
    if isinstance(held_out, AuditedHeldOut):
        metrics.append(Metric("recall_from_audit", 1))
    elif unlabeled_prior < 1:
        corrected = (np.array(held_out.auc()[1:]) - unlabeled_prior / 2) / (1 - unlabeled_prior)
        metrics.append(Metric("corrected_auc", *np.clip(corrected, 0, 1)))
    if (called := flagged_share - cleared_share) > 0:
        recall = np.array([held_out.recall(flagged_share), *held_out.recall_interval(flagged_share)])
        hits = np.minimum(recall * unlabeled_prior, called)
        metrics += [Metric("precision", *hits / called), Metric("f1", *2 * hits / (called + unlabeled_prior))]
    return metrics
