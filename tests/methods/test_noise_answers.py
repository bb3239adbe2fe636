"""What a filter learns from answers, and `trusted_classes`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import pu_spark as pu
from benchmarks.sampled import batch_of
from pu_spark.core.contracts import Answered
from pu_spark.core.draws import folds
from pu_spark.methods.noise.conditional_logit import fit_choice
from pu_spark.methods.noise.similar_rows import Anchors, RowSpace
from pu_spark.store import model_format
from tests.tables import blobs, noisy_classes, quick, raw_table, source


class Review:
    """A filter fitted to a frame whose classes are 0, 1 and so on. Its results are in the frame's order."""

    def __init__(self, frame, truth, method="label_noise", **keys):
        self.table = source(frame, "noise", **keys)
        self.rows = batch_of(frame, self.table)
        self.truth = np.asarray(truth, int)
        self.model, _ = quick(method).fit(self.table)
        self.before = self.model.score(self.rows)

    def queue(self, top, audit):
        order = np.argsort(-self.before["doubt"])
        listed = [*order[:top], *np.random.default_rng(0).permutation(order[top:])[:audit]]
        return np.isin(np.arange(len(order)), listed)

    def informed(self, answered):
        found = Answered(self.rows.take(answered), self.truth[answered], self.rows.labels[answered])
        return self.model.informed(replace(self.table, answered=found))

    def errors(self, labels, answered):
        return np.mean((labels != self.truth)[~answered])


def mislabeled_by_a_rule():
    """Class 0 is called 1 wherever `x3`, which says nothing of the class, is positive."""
    frame, _ = noisy_classes(1200, noise=0)
    return frame.assign(s=frame.s.mask((frame.s == 0) & (frame.x3 > 0), 1)), frame.s


@pytest.mark.parametrize("method", ["label_noise", "harf"])
def test_answers_correct_errors_that_follow_the_features(method):
    review = Review(*mislabeled_by_a_rule(), method)
    answered = review.queue(50, 150)
    after = review.informed(answered).score(review.rows)
    assert review.errors(review.before["corrected_label"], answered) > 0.1
    assert review.errors(after["corrected_label"], answered) < 0.03
    assert (after["is_label_issue"] == (after["corrected_label"] != after["given_label"])).all()
    assert after["suggested_confidence"][~answered].mean() > 0.9


def test_answers_carry_over_to_texts_with_other_spellings_of_a_word():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=600)
    stems = np.array(["on weather", "on football", "on theatre"])[truth]
    endings = ["".join(random.choice(list("abcdéfghíjk"), 4)) for _ in truth]
    given = np.where(random.random(600) < 0.5, random.integers(3, size=600), truth)
    frame = pd.DataFrame({"id": range(600), "note": stems + np.array(endings), "s": given})
    review = Review(frame, truth, text="note")
    answered = review.queue(0, 60)
    assert review.errors(review.informed(answered).score(review.rows)["corrected_label"], answered) < 0.05


@pytest.mark.parametrize(("top", "audit"), [(30, 0), (0, 30), (50, 100)])
def test_on_clean_labels_answers_flag_no_new_row(top, audit):
    frame, _ = noisy_classes(800, noise=0, shift=1.5)
    review = Review(frame, frame.s)
    flagged = review.informed(review.queue(top, audit)).score(review.rows)["is_label_issue"]
    assert review.before["is_label_issue"][flagged].all()
    assert flagged.sum() < review.before["is_label_issue"].sum() / 2


@pytest.mark.parametrize("seed", range(3))
def test_wrong_labels_at_the_top_of_the_queue_do_not_overturn_the_rest(seed):
    frame, flipped = noisy_classes(800, 2, noise=0.3, shift=2, seed=seed)
    review = Review(frame, frame.s ^ flipped)
    answered = review.queue(40, 0)
    corrected = review.informed(answered).score(review.rows)["corrected_label"]
    assert review.errors(corrected, answered) < 0.7 * review.errors(frame.s, answered)


@pytest.mark.parametrize("count", [3, 40, 400])
def test_an_answered_row_is_trusted_until_its_answer_is_withdrawn(count):
    frame, _ = noisy_classes(400)
    right = (frame.s + frame.id % 2) % 3  # whatever the features say
    review = Review(frame, right)
    answered = np.arange(400) < count
    model = review.informed(answered)
    found = pd.DataFrame(model.score(review.rows))[answered]
    assert found.corrected_label.tolist() == right[answered].tolist()
    assert found.is_label_issue.tolist() == (frame.id[answered] % 2 == 1).tolist()
    assert (found.suggested_confidence == 1).all()
    assert found.doubt.isna().all()
    withdrawn = model.informed(review.table).score(review.rows)
    pd.testing.assert_frame_equal(pd.DataFrame(withdrawn), pd.DataFrame(review.before))


def test_a_taught_model_takes_every_kind_of_column_and_scores_each_row_alone():
    frame = raw_table(400)
    review = Review(frame, frame.s ^ (np.arange(400) % 7 == 0), text="note")
    model = review.informed(review.queue(20, 60))
    whole = pd.DataFrame(model.score(review.rows))
    assert whole.suggested_confidence.between(0, 1).all()
    loaded = model_format.loads(model_format.dumps(model))
    for rows in (np.arange(0), np.arange(1), np.arange(399, 300, -1)):
        found = pd.DataFrame(loaded.score(review.rows.take(rows)), index=rows)
        pd.testing.assert_frame_equal(found, whole.loc[rows], rtol=0, atol=1e-9)


def test_without_answers_the_confidence_is_near_the_share_that_is_right():
    frame, _ = noisy_classes(3000, noise=0.2, shift=2.5)
    found = pu.fit(frame, quick("label_noise"), id="id", label="s").score(frame)
    is_right = found.corrected_label == noisy_classes(3000, noise=0, shift=2.5)[0].s
    assert found.suggested_confidence.mean() == pytest.approx(is_right.mean(), abs=0.05)
    assert is_right[found.suggested_confidence > 0.9].mean() > 0.95
    assert is_right[found.suggested_confidence < 0.6].mean() < 0.75


def test_similar_rows_equal_kernel_ridge_refitted_without_each_fold():
    rows = source(noisy_classes(150)[0], "noise").sample()
    targets, weights = np.eye(3)[rows.labels], np.linspace(1, 3, 150)
    similar = Anchors(RowSpace.fit(rows), [rows], weights).fit(targets)
    kernel = rbf_kernel(similar.points, gamma=0.5 / similar.points.var(axis=0).sum())
    own = folds(rows.groups, 20) == 4
    ridge = KernelRidge(0.3, kernel="precomputed").fit(kernel[~own][:, ~own], targets[~own], weights[~own])
    assert similar.shares(rows)[own] == pytest.approx(ridge.predict(kernel[own][:, ~own]))


def test_the_conditional_logit_recovers_the_weights_that_made_the_choices():
    random = np.random.default_rng(0)
    offsets, terms = random.normal(size=(8000, 3)), random.normal(size=(8000, 3, 2))
    chosen = (offsets + terms @ [1.5, -0.5] + [1, 0, -1] + random.gumbel(size=(8000, 3))).argmax(axis=1)
    fitted = fit_choice(offsets, terms, np.ones((8000, 1)), chosen)
    assert fitted.weights == pytest.approx([1.5, -0.5], abs=0.07)
    assert softmax(fitted.biases[0]) == pytest.approx(softmax([1, 0, -1]), abs=0.02)


@pytest.mark.parametrize("name", ["label_noise", "dps_paper"])
def test_no_row_of_a_trusted_class_is_flagged(name):
    frame, flipped = noisy_classes(900)
    found = pu.fit(frame, {"name": name, "trees": 60, "trusted_classes": [1]}, id="id", label="s").score(frame)
    assert (found.corrected_label[frame.s == 1] == 1).all()
    assert (found.suggested_confidence[frame.s == 1] == 1).all()
    assert found.is_label_issue[flipped & (frame.s != 1)].mean() > 0.6


def test_a_trusted_class_is_spelled_as_yaml_reads_it_and_must_exist():
    frame, _ = blobs(300, labelled=1)
    flags = frame.assign(s=frame.s == 1)
    found = pu.fit(flags, pu.HARF(trees=20, trusted_classes=True), id="id", label="s").score(flags)
    assert (found.suggested_confidence == 1).equals(flags.s)
    with pytest.raises(pu.InputError, match=r"trusted_classes: no row is labeled 'ture'\. Did you mean 'true'"):
        pu.fit(flags, pu.HARF(trusted_classes="ture"), id="id", label="s")
