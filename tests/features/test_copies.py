"""Copies of a row are held out together, and common patterns are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import pu_spark as pu
from pu_spark.core.batch import Features, Layout
from pu_spark.features.copies import fingerprints
from tests.tables import blobs, noisy_classes, raw_table, source

KEYS = {"id": "id", "label": "s"}
BAGGING = pu.PUBagging(trees=60)


def stacked(*frames):
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(id=range(len(frame)))


def auc(model):
    return model.metrics.set_index("metric").loc["auc"]


def patterns(count, rows=3000):
    """Independent rows that each take one of `count` patterns, a quarter of which are positive."""
    random = np.random.default_rng(1)
    pattern = random.integers(0, count, rows)
    truth = pattern % 4 == 0
    frame = pd.DataFrame(random.normal(size=(count, 4))[pattern], columns=list("abcd"))
    return frame.assign(s=(truth & (random.random(rows) < 0.4)).astype(int)), truth


@pytest.mark.parametrize(("copies", "keys"), [(2, {}), (12, {}), (4, {"sample_rows": 2500}), (2, {"group": "pair"})])
def test_random_labels_stay_at_chance_however_rows_are_copied(copies, keys):
    frame = stacked(*[blobs(1500, shift=0)[0]] * copies)
    if "group" in keys:
        frame["pair"] = frame.id // 2
    model = pu.fit(frame, BAGGING, **KEYS, **keys)
    assert auc(model).value < 0.58
    assert auc(model).upper - auc(model).lower > 0.08  # 120 independent positives give about 0.11
    assert roc_auc_score(frame.s, model.score(frame).score) < 0.58


@pytest.mark.parametrize("keys", [{}, {"text": "device"}, {"group": "customer"}], ids=["category", "word", "group"])
def test_thinning_does_not_let_a_values_count_tell_of_its_label(keys):
    frame, _ = blobs(4000, prior=0.1, shift=0)
    frame["device"] = [f"d{number}" for number in np.random.default_rng(1).integers(0, 4000, 4000)]
    frame = stacked(*[frame] * 5)
    if "group" in keys:
        frame = frame.assign(customer=frame.id % 4000, a=np.random.default_rng(2).normal(size=len(frame)))
    for method in (BAGGING, "biased_svm"):
        assert auc(pu.fit(frame, method, **KEYS, **keys, sample_rows=2500)).value < 0.58


def test_copies_of_a_single_column_are_known_by_their_labels():
    frame = stacked(*[blobs(1500, shift=0)[0][["a", "s"]]] * 3)
    assert auc(pu.fit(frame, BAGGING, **KEYS)).value < 0.58


def test_copies_share_a_group_whatever_their_labels_and_columns():
    frame = raw_table(300)
    sample = source(stacked(frame, frame.assign(s=0)), text="note").sample()
    assert np.unique(sample.groups, return_counts=True)[1].tolist() == [2] * 300


def test_copies_do_not_hide_wrong_labels():
    frame, wrong = noisy_classes(1000)
    frame = stacked(frame, frame, frame)
    model = pu.fit(frame, pu.LabelNoise(trees=60), **KEYS)
    assert f1_score(np.tile(wrong, 3), model.score(frame).is_label_issue) > 0.75


def test_a_later_copy_scores_as_its_original_with_a_stored_model(tmp_path):
    frame, _ = blobs(1000)
    model = pu.fit(frame, BAGGING, **KEYS)
    model.save(tmp_path / "model")
    later = frame.assign(id=frame.id + 500, s=0)
    assert pu.load(tmp_path / "model").score(later).score.equals(model.score(frame).score)


def test_a_row_that_has_changed_is_still_held_out():
    frame = stacked(*[blobs(1000, shift=0)[0]] * 2)
    scores = pu.fit(frame, BAGGING, **KEYS).score(frame.assign(a=frame.a + 1e-9)).score
    assert roc_auc_score(frame.s, scores) < 0.58


def test_the_order_of_copies_changes_nothing():
    frame = stacked(*[blobs(500)[0]] * 3)
    results = [pu.fit(rows, BAGGING, **KEYS).score(frame) for rows in (frame, frame.sample(frac=1, random_state=0))]
    pd.testing.assert_frame_equal(*results, rtol=0, atol=1e-9)


@pytest.mark.parametrize("count", [4, 100])
def test_common_patterns_are_learned_beside_copied_rows(count):
    common, truth = patterns(count)
    noise, _ = blobs(1500, shift=0)
    frame = stacked(common, noise, noise)
    scores = pu.fit(frame, BAGGING, **KEYS).score(frame).score
    assert roc_auc_score(truth[common.s == 0], scores[: len(common)][common.s == 0]) > 0.95
    assert roc_auc_score(frame.s[len(common) :], scores[len(common) :]) < 0.58


def test_rows_that_coarse_columns_make_alike_are_not_copies():
    bits = np.random.default_rng(0).integers(0, 2, (2000, 9))
    frame = pd.DataFrame(bits).add_prefix("x").assign(id=range(2000), s=blobs(2000)[0].s)
    assert len(np.unique(source(frame).sample().groups)) > 1900


def test_copies_that_chain_all_groups_leave_them_apart_and_warn():
    frame = stacked(*[blobs(1000)[0]] * 2)
    table = source(frame.assign(shop=np.random.default_rng(0).integers(0, 100, 2000)), group="shop")
    assert len(np.unique(table.sample().groups)) == 100
    assert "link so many groups" in str(table.journal.warnings)


def test_fingerprints_go_by_value_and_never_change():
    numbers = np.array([[0.0, -0.0, np.nan, -np.nan, 1.0, 2.0], [5.0, 5.0, 5.0, 5.0, 2.0, 1.0]])
    layout = Layout([("x", "")] * len(numbers), [], [])
    hashes = fingerprints(Features(layout, numbers, np.full((1, 6), 3, np.int32), ()))
    assert pd.factorize(hashes)[0].tolist() == [0, 0, 1, 1, 2, 3]
    assert hashes[4] == 7365062413882397100  # stored models hold these


@pytest.mark.parametrize(("task", "groups"), [("noise", 2000), ("pu", 1000)])
def test_copies_that_were_labeled_apart_are_witnesses_to_a_filter(task, groups):
    frame, _ = blobs(1000)
    relabeled = frame.assign(s=frame.s ^ (frame.id % 5 == 0))
    assert len(np.unique(source(stacked(frame, relabeled), task).sample().groups)) == groups
