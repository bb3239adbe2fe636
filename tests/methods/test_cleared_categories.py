import numpy as np

from pu_spark.core.batch import UNSEEN
from pu_spark.methods.pu.category_rates import CategoryRates
from pu_spark.methods.pu.false_alarms import teaching
from tests.tables import blobs, source


def test_cleared_rows_outside_the_sample_say_nothing_of_other_unseen_values():
    frame, truth = blobs(10_000, prior=0.02)
    frame["shop"] = np.random.default_rng(1).integers(3000, size=len(frame)).astype(str)
    frame["s"] -= ~truth & (frame.a > 1.5)
    table = source(frame, negative_label=-1, sample_rows=1500)
    rows = teaching(table.sample(), table.cleared())
    is_unseen = rows.features.categories[0] == UNSEEN
    assert is_unseen.sum() > 50
    # To the other folds, a value that one row alone holds is as new as an unseen one.
    codes = rows.features.categories[0]
    is_alone = np.bincount(codes)[codes] == 1
    bins = CategoryRates.fit(rows, with_cleared=True).bins(rows, None)
    assert np.unique(bins[:, is_unseen | is_alone], axis=1).shape[1] == 1
