import numpy as np
import pytest

import pu_spark as pu
from tests.tables import blobs


def test_a_real_difference_is_called_and_a_tie_is_not():
    frame, _ = blobs(6000, shift=0)
    frame["s"] = (frame.a * frame.b > 1) & (np.random.default_rng(1).random(6000) < 0.3)
    methods = [pu.PUBagging(trees=100), pu.Naive(threshold="lee_liu"), "biased_svm"]
    table = pu.compare(frame, methods, id="id", label="s").set_index("method")
    assert set(table.index) == {"pu_bagging(trees=100)", "naive(threshold=lee_liu)", "biased_svm", "naive"}
    assert table.auc_versus_best["biased_svm"] == table.recall_at_5pct_versus_best["biased_svm"] == "worse"
    assert sorted(table.auc_versus_best.drop("biased_svm")) == ["best", "within noise", "within noise"]
    alone = pu.fit(frame, "biased_svm", id="id", label="s").metrics.set_index("metric").loc["auc"]
    assert table.loc["biased_svm", ["auc", "auc_lower", "auc_upper"]].tolist() == pytest.approx(alone.tolist())


def test_with_nothing_to_learn_methods_are_rarely_told_apart():
    methods = [pu.Naive(learner="naive_bayes"), "one_class"]
    tables = [pu.compare(blobs(800, shift=0, seed=seed)[0], methods, id="id", label="s") for seed in range(20)]
    assert sum("worse" in table.auc_versus_best.values for table in tables) <= 4


def test_a_noise_filter_is_refused():
    with pytest.raises(pu.InputError, match="dps finds wrong labels"):
        pu.compare(blobs(300)[0], ["dps"], id="id", label="s")
