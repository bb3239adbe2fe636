"""What every registered method must do. No JVM starts."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pu_spark as pu
from pu_spark.methods import METHODS, method_from
from tests.tables import blobs, noisy_classes, quick, raw_table

every_method = pytest.mark.parametrize("name", METHODS)
pu_methods = pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.task == "pu"])


@functools.cache
def fitted(name):
    frame, truth = blobs(1500, shift=2.5) if METHODS[name].task == "pu" else noisy_classes(1200)
    model = pu.fit(frame, quick(name), id="id", label="s")
    return frame, truth, model, model.score(frame)


@every_method
def test_every_row_gets_every_output(name):
    frame, _, _, result = fitted(name)
    assert list(result.columns) == ["id", *(output.name for output in METHODS[name].model_type.outputs)]
    assert result.id.equals(frame.id)
    assert result.drop(columns="probability", errors="ignore").notna().all(axis=None)


@every_method
def test_row_order_changes_nothing(name):
    frame, _, _, result = fitted(name)
    shuffled = frame.sample(frac=1, random_state=0)
    again = pu.fit(shuffled, quick(name), id="id", label="s").score(shuffled)
    pd.testing.assert_frame_equal(again.sort_index(), result, rtol=0, atol=1e-9)


@every_method
@pytest.mark.parametrize("rows", [0, 1, 70])
def test_a_rows_result_depends_on_that_row_alone(name, rows):
    frame, _, model, result = fitted(name)
    pd.testing.assert_frame_equal(model.score(frame.tail(rows)), result.tail(rows), rtol=0, atol=1e-9)


@every_method
def test_a_stored_model_gives_the_same_results(name, tmp_path):
    frame, _, model, result = fitted(name)
    model.save(tmp_path / "model")
    loaded = pu.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.score(frame), result, check_exact=True)
    pd.testing.assert_frame_equal(loaded.metrics, model.metrics)


@every_method
def test_every_kind_of_column_is_accepted_and_the_frame_is_untouched(name):
    frame = raw_table(400)
    result = pu.fit(frame, quick(name), id="id", label="s", text="note").score(frame)
    assert np.isfinite(result["score" if METHODS[name].task == "pu" else "label_confidence"]).all()
    pd.testing.assert_frame_equal(frame, raw_table(400))


@every_method
def test_a_method_describes_itself(name):
    method = quick(name)
    assert method_from(method.describe()) == method
    assert getattr(pu, type(method).__name__) is type(method)
    assert all(field.description for field in type(method).model_fields.values())


@pu_methods
def test_hidden_positives_rank_high(name):
    frame, truth, _, result = fitted(name)
    assert roc_auc_score(truth[frame.s == 0], result.score[frame.s == 0]) > 0.9


@pu_methods
def test_the_columns_agree_with_each_other(name):
    frame, truth, _, result = fitted(name)
    assert (result.is_labeled == (frame.s == 1)).all()
    assert result.is_predicted_positive[result.is_labeled].all()
    assert not result.is_reliable_negative[result.is_labeled].any()
    assert truth[result.is_reliable_negative].mean() < truth[frame.s == 0].mean() / 2
    assert result.sort_values("score").percentile.is_monotonic_increasing
    assert result.percentile.between(0, 100).all()
    assert result.probability.isna().all()


@pu_methods
def test_a_rows_own_label_does_not_raise_its_score(name):
    frame, _ = blobs(1500, shift=0, prior=0.5)
    frame = frame.join(pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 30))).add_prefix("noise"))
    model = pu.fit(frame, quick(name), id="id", label="s")
    assert roc_auc_score(frame.s, model.score(frame).score) < 0.56
    assert model.metrics.set_index("metric").value["auc"] < 0.56
