"""Non-negative PU learning, after Kiryo et al. (2017), as weighted classification.

The risk is π·R_P(+) + max(0, R_X(-) - π·R_P(-)), where π is the prior, X is all rows, and R_S(±) is the mean loss of
calling S positive or negative. With the zero-one loss, R_P(-) = 1 - R_P(+). So while the second term is above zero, the
risk is 2π·R_P(+) + R_X(-) - π, which any learner can minimize by row weights. Where that term would fall below zero,
P only weighs more, and a weight on a whole class shifts the log-odds.
"""

from typing import ClassVar, Literal

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import stream
from pu_spark.estimates import priors
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import score_cut
from pu_spark.learners import LEARNERS
from pu_spark.learners.base import Classifier, LearnerData, Shifted, class_weights
from pu_spark.learners.by_fold import ByFold
from pu_spark.methods.pu.bagging import PUBagging
from pu_spark.methods.pu.base import PUMethod, Ranker, rank_sample
from pu_spark.methods.pu.cross_fitting import CrossFitted
from pu_spark.methods.pu.one_step import stated_prior

_PILOT_TREES = 50


def non_negative_risk(held_out: HeldOut, prior: float) -> np.ndarray:
    """The risk at each cut of the held-out curve."""
    unlabeled, recall = held_out.curve
    called_positive = held_out.labeled_share * recall + (1 - held_out.labeled_share) * unlabeled
    return prior * (1 - recall) + np.maximum(0, called_positive - prior * recall)


class NNPU(PUMethod):
    """Minimizes the non-negative PU risk, an estimate of the error rate from P, U and the prior."""

    name: ClassVar[str] = "nnpu"
    boundary: ClassVar[float | None] = 0.0

    learner: Literal["forest", "logistic"] = "forest"
    """forest or logistic."""

    def learn(self, source: Source, sample: Batch) -> Ranker:
        seed = source.seed
        fair = source.fair_sample()
        prior = stated_prior(source) or _prior_ceiling(source, sample)
        label_frequency = min(sample.labeled_share / prior, 1)

        def fit(data: LearnerData, fold: int) -> Classifier:
            known, weights = data.batch.labels == 1, data.batch.weights
            # A known positive weighs 2/c in P, less 1 for being in X. Beside a thinned U that can be next to
            # nothing, so it weighs at least as much as a row of U, and the log-odds are shifted back.
            wanted = (2 / label_frequency - 1) * weights[known].mean() / weights[~known].mean()
            given = max(wanted, 1)
            classifier = LEARNERS[self.learner](data, class_weights(known * given, ~known), stream(seed, fold))
            return Shifted(classifier, float(np.log(wanted / given)))

        weighted = CrossFitted.of(source, sample, fit)
        held_out = HeldOut.of(rank_sample(weighted, fair).held_out, fair)
        risks = non_negative_risk(held_out, prior)
        cut = score_cut(held_out.unlabeled, held_out.curve[0][np.argmin(np.round(risks, 12))])
        shifted: list[Classifier] = [Shifted(each, -cut) for each in weighted.classifier.classifiers]
        return CrossFitted(weighted.preprocessor, ByFold(shifted))


def _prior_ceiling(source: Source, sample: Batch) -> float:
    """The best-bin estimate of the positive share of all rows, by a small ensemble."""
    fair = source.fair_sample()
    pilot = PUBagging(trees=_PILOT_TREES).learn_plain(source, sample)
    unlabeled_prior, _, _ = priors.best_bin(HeldOut.of(rank_sample(pilot, fair).held_out, fair))
    return priors.prior_of(unlabeled_prior, fair.labeled_share)
