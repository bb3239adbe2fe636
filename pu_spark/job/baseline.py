"""Sets the fitted model beside a quick `naive` classifier, so that the report can say what the method adds."""

from functools import partial

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric, Model
from pu_spark.core.draws import folds
from pu_spark.estimates.ranking import Z95
from pu_spark.job.sampling import SampledTable
from pu_spark.learners.base import LearnerData, Preprocessor
from pu_spark.learners.by_fold import ByFold, cross_fit
from pu_spark.learners.trees import forest
from pu_spark.methods.comparison import BUDGET, paired_error, paired_parts
from pu_spark.methods.pu.base import PUModel
from pu_spark.methods.pu.cross_fitting import CrossFitted
from pu_spark.methods.pu.one_step import Naive, fit_naive

# The full method would double the time of the fit. Each pair is the most rows of U, and of P.
_LEARNED_ROWS = np.array([15_000, 4_000])
_JUDGED_ROWS = np.array([20_000, 5_000])
_TREES = 30


def baseline_metrics(method: Method, model: Model, sampled: SampledTable) -> list[Metric]:
    """The baseline's figures, and how much more recall the model has on the same held-out rows."""
    if not isinstance(model, PUModel) or isinstance(method, Naive):
        return []
    training, judged = sampled.sample().at_most(_LEARNED_ROWS), sampled.fair_sample().at_most(_JUDGED_ROWS)
    if any(len(np.unique(folds(training.groups[training.labels == label]))) < 2 for label in (0, 1)):
        return []
    with sampled.journal.stage("baseline", "Fitting the naive baseline"):
        theirs, their_parts = paired_parts(_quick_naive(training, sampled.seed), judged)
        own, own_parts = paired_parts(model.ranker, judged)
    gain = own.recall(BUDGET) - theirs.recall(BUDGET)
    error = Z95 * paired_error(own_parts["recall_at_5pct"], their_parts["recall_at_5pct"], own.trials)
    figures = theirs.auc(), theirs.at_budget("5pct", BUDGET)[0]
    named = [figure._replace(metric=f"baseline_{figure.metric}") for figure in figures]
    return [*named, Metric("gain_over_baseline", gain, gain - error, gain + error)]


def _quick_naive(rows: Batch, seed: int) -> CrossFitted:
    """`naive` with fewer trees. It is fitted in this process, as a job on a cluster would take longer to start."""
    fit = partial(fit_naive, partial(forest, trees=_TREES), seed)
    preprocessor = Preprocessor.fit(rows)
    return CrossFitted(preprocessor, ByFold(cross_fit(LearnerData(preprocessor, rows, learned_from=True), fit)))
