import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, entropy

import pu_spark as pu
from benchmarks.sampled import batch_of
from pu_spark.core.batch import Batch
from pu_spark.methods.noise import FILTERS
from pu_spark.methods.noise.dps import entropy_window
from pu_spark.methods.noise.thresholds import RandomDrops
from pu_spark.methods.noise.votes import Votes
from tests.tables import blobs, noisy_classes, quick, source

GUARDED = [name for name in FILTERS if name != "dps_paper"]


def issues(frame, method, **keys):
    return pu.fit(frame, quick(method) if isinstance(method, str) else method, id="id", label="s", **keys).score(frame)


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("classes", [2, 4])
def test_flipped_labels_are_found(name, classes):
    frame, flipped = noisy_classes(1500, classes)
    found = issues(frame, name)
    assert flipped[found.is_label_issue].mean() > 0.9
    assert found.is_label_issue[flipped].mean() > 0.7
    truth = noisy_classes(1500, classes, noise=0)[0].s
    assert (found.suggested_label == truth)[found.is_label_issue].mean() > 0.9


@pytest.mark.parametrize("name", FILTERS)
def test_rows_inside_and_outside_the_sample_are_flagged_alike(name):
    frame, _ = noisy_classes(30_000, 2, noise=0.15, shift=2)
    model = pu.fit(frame, quick(name), id="id", label="s", sample_rows=3000)
    found = model.score(frame)
    table = source(frame, "noise", sample_rows=3000)
    inside = np.isin(batch_of(frame, table).keys, table.sample().keys)
    rate = found.is_label_issue[~inside].mean()
    assert inside.mean() == pytest.approx(0.1, abs=0.01)
    assert found.is_label_issue[inside].mean() == pytest.approx(rate, abs=3 * np.sqrt(rate * (1 - rate) / inside.sum()))
    assert found.votes[inside].mean() == pytest.approx(found.votes[~inside].mean(), rel=0.02)


@pytest.mark.parametrize("name", ["label_noise", "dps", "harf"])
@pytest.mark.parametrize("shift", [0, 0.6, 1.5, 3])
def test_a_clean_rare_class_is_left_alone_however_hard_it_is(name, shift):
    frame, truth = blobs(4000, prior=0.05, labelled=1, shift=shift)
    assert issues(frame, name).is_label_issue[truth].mean() < 0.1


def test_without_the_guard_a_hard_rare_class_is_lost_and_with_it_the_user_is_told():
    frame, truth = blobs(4000, prior=0.05, labelled=1, shift=0.6)
    assert issues(frame, pu.HARF(trees=60, guard=False)).is_label_issue[truth].mean() > 0.7
    assert "No row labeled '1' is flagged" in pu.fit(frame, quick("harf"), id="id", label="s").warnings[0]


def test_a_rare_class_swamped_by_wrong_labels_is_still_cleaned():
    frame, truth = blobs(10_000, prior=0.02, labelled=1, shift=4)
    wrong = ~truth & (np.random.default_rng(1).random(10_000) < 0.08)
    flagged = issues(frame.assign(s=truth | wrong), "label_noise").is_label_issue
    assert flagged[wrong].mean() > 0.5  # the guard passes rows that get the other class's mean vote or more
    assert flagged[truth].mean() < 0.05


@pytest.mark.parametrize(("name", "rule"), [("rf_vote", lambda c: c < 0.5), ("harf", lambda c: c <= 0.3)])
def test_unguarded_thresholds_follow_their_definitions(name, rule):
    found = issues(noisy_classes(shift=1.5)[0], {"name": name, "trees": 30, "guard": False})
    assert (found.is_label_issue == rule(found.label_confidence)).all()


def test_consensus_flags_a_subset_of_the_majority():
    frame, _ = noisy_classes(shift=1.5)
    majority, consensus = (
        issues(frame, {"name": name, "trees": 30, "guard": False}).is_label_issue for name in ("mvf", "cvf")
    )
    assert majority[consensus].all()
    assert consensus.sum() < 0.8 * majority.sum()


def test_psam_drops_by_a_binomial():
    keys, zeros = np.arange(50_000, dtype=np.uint64), np.zeros(50_000, int)
    votes = Votes(Batch(None, keys, keys, zeros, zeros, None, None), np.tile([0.6, 0.4], (50_000, 1)), zeros)
    assert RandomDrops(11).flags(votes).mean() == pytest.approx(binom.sf(5, 11, 0.4), abs=0.006)


@pytest.mark.parametrize(
    ("shares", "window"),
    [
        # p ln p is -.150 -.150 -.322 -.367 -.361, so SD is -.150 0 -.172 -.045 +.006: from bin 3, one step left.
        ([0.05, 0.05, 0.2, 0.4, 0.3], (0.2, 0.4)),
        # The steepest bin is the first, where the window would be empty.
        ([0.4, 0.15, 0.15, 0.15, 0.15], (0, 0.2)),
        # A bin holding nearly everything has little entropy; the one nearest 1/e is the steepest.
        ([0, 0, 0, 0.1, 0.9], (0.4, 0.6)),
    ],
)
def test_the_entropy_window_matches_working_by_hand(shares, window):
    assert entropy_window(np.array(shares), 0.2) == pytest.approx(window)


def test_dps_keeps_its_histogram_and_entropy_curve():
    frame, _ = noisy_classes(shift=2)
    model = pu.fit(frame, pu.DPS(trees=200), id="id", label="s")
    curve, figures = model.tables["confidence_histogram"], model.metrics.set_index("metric").value
    rows = np.histogram(model.score(frame).label_confidence.clip(upper=0.99) + 1e-9, np.arange(21) / 20)[0]
    assert curve.share.tolist() == pytest.approx(rows / len(frame))
    assert curve.entropy[0] == pytest.approx(entropy(rows))
    assert curve.upper[curve.is_in_window].max() == figures.window_upper >= figures.threshold >= figures.window_lower


@pytest.mark.parametrize("rate", [0, 0.1, 0.25])
def test_label_noise_estimates_the_noise_rate(rate):
    model = pu.fit(noisy_classes(6000, noise=rate)[0], quick("label_noise"), id="id", label="s")
    assert model.metrics.set_index("metric").value["noise_rate_ceiling"] == pytest.approx(rate, abs=0.03)


def test_a_loop_that_runs_out_of_rounds_says_so():
    model = pu.fit(noisy_classes()[0], pu.IPF(trees=20, max_rounds=2), id="id", label="s")
    assert model.warnings == ["ipf stopped at its limit of 2 rounds, before it settled."]


@pytest.mark.parametrize(
    "classes",
    [
        pd.Series(["007", "7", "类"]),
        pd.Series([0.5, 2.0, -1.0]),
        pd.Series([2**60, 2**60 + 1, 3], dtype="Int64"),
        pd.Series(["x", "y", "z"], dtype="category"),
        pd.Series(pd.to_datetime(["2027-01-01", "2027-01-02", "2027-01-03"])),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_classes_keep_their_type_and_a_row_with_no_label_gets_a_suggestion(classes):
    frame, _ = noisy_classes(600, noise=0, shift=8)
    # Held out, a class's most extreme row would fall on the wrong side of about half of the trees' cuts.
    frame[["x0", "x1", "x2"]] = frame[["x0", "x1", "x2"]] > 4
    labels = classes.take(frame.s).reset_index(drop=True).rename("given_label")
    found = issues(frame.assign(s=labels.mask(frame.id < 5)), "dps")
    assert found.given_label[5:].equals(labels[5:])
    assert found.suggested_label.tolist() == labels.tolist()
    assert found.given_label[:5].isna().all()
    assert found.label_confidence[:5].isna().all()
    assert not found.is_label_issue.any()


@pytest.mark.parametrize(
    ("labels", "message"), [(0, "holds 1 class"), (range(600), "600 classes, and the limit is 255")]
)
def test_too_few_or_too_many_classes_are_refused(labels, message):
    with pytest.raises(pu.InputError, match=message):
        issues(noisy_classes(600)[0].assign(s=labels), "dps")


def test_doubtful_positives_are_left_out_of_training_and_still_scored():
    frame, truth = blobs(6000, prior=0.05, shift=3)
    wrong = ~truth & (frame.id % 150 == 0)
    frame = frame.assign(s=frame.s | wrong)
    model = pu.fit(
        frame, pu.PUBagging(trees=50, clean_positives={"name": "label_noise", "trees": 100}), id="id", label="s"
    )
    scores = model.score(frame)
    left_out = scores.is_labeled & (scores.votes == 50)
    assert left_out.sum() == model.metrics.set_index("metric").value["doubtful_positives"]
    assert left_out[wrong].mean() > 0.5
    assert left_out[truth].mean() < 0.02


def test_one_mistyped_label_does_not_lift_the_guard():
    frame, _ = noisy_classes(3000, 2, noise=0, shift=1)
    clean, mistyped = (
        issues(each, "rf_vote").is_label_issue.mean()
        for each in (frame, frame.assign(s=frame.s.mask(frame.id == 0, 9)))
    )
    assert mistyped == pytest.approx(clean, rel=0.2)


def test_a_class_too_rare_for_the_bags_is_named():
    frame, _ = blobs(20_000, prior=0.005, labelled=1)
    assert "class '1' is so rare" in pu.fit(frame, pu.DPS(trees=10, bag_rows=500), id="id", label="s").warnings[0]


def test_sampling_noise_does_not_move_the_window_along_a_level_stretch():
    bell = np.array([0, 1, 4, 10, 17, 25, 35, 47, 60, 74, 89, 103, 111, 116, 108, 95, 67, 32, 6, 0]) / 1000
    draws = np.random.default_rng(0).multinomial(2_000_000, bell, 30) / 2_000_000
    upper_ends = [entropy_window(shares, 0.2)[1] for shares in draws]
    assert 0.45 <= min(upper_ends) <= max(upper_ends) <= 0.5


def test_among_many_classes_a_hard_one_is_judged_unless_all_are_hard():
    frame, flipped = noisy_classes(2000, 10, noise=0.55, shift=3)
    assert issues(frame, "label_noise").is_label_issue[flipped].groupby(frame.s).mean().min() > 0.5
    assert issues(noisy_classes(2000, 10, noise=0, shift=0.6)[0], "label_noise").is_label_issue.mean() < 0.15


def test_text_with_no_common_word_gives_no_flags():
    frame = pd.DataFrame({"id": range(200), "y": np.arange(200) % 2, "note": [f"word{row}" for row in range(200)]})
    model = pu.fit(frame, {"name": "label_noise", "trees": 20}, id="id", label="y", text="note")
    assert not model.score(frame).is_label_issue.any()


@pytest.mark.parametrize("name", ["label_noise", "dps"])
def test_on_a_large_table_plain_rows_stop_voting_early_and_no_flag_changes(name, monkeypatch):
    frame, _ = noisy_classes(3000, 3, noise=0.1, shift=2)
    frame["s"] = frame.s.where(frame.index % 50 > 0)
    method = {"name": name, "trees": 300, "bag_rows": 500}
    whole = issues(frame, method)
    monkeypatch.setattr("pu_spark.methods.noise.base._ROWS_TO_STOP_EARLY", 1000)
    model = pu.fit(frame, method, id="id", label="s")
    early = model.score(frame)
    stopped = early.votes < whole.votes
    assert early.votes.mean() < 0.6 * whole.votes.mean()
    assert not stopped[frame.s.isna() | whole.is_label_issue].any()
    pd.testing.assert_frame_equal(early[~stopped], whole[~stopped])
    decided = ["is_label_issue", "suggested_label", "corrected_label"]
    pd.testing.assert_frame_equal(early[decided], whole[decided])
    pd.testing.assert_frame_equal(model.score(frame[::-97]), early[::-97])


def test_without_the_guard_a_winning_label_can_be_flagged_so_no_vote_stops(monkeypatch):
    frame, _ = noisy_classes(1000, 2)
    method = {"name": "dps", "trees": 200, "guard": False}
    whole = issues(frame, method)
    monkeypatch.setattr("pu_spark.methods.noise.base._ROWS_TO_STOP_EARLY", 100)
    pd.testing.assert_frame_equal(issues(frame, method), whole)
