"""Positives and negatives are unit normals, so the true Pr(y=1 | x) is known for every row."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import NearestNeighbors

import pu_spark as pu
from pu_spark.learners.base import LearnerData, Preprocessor, class_weights, log_odds
from pu_spark.learners.linear import rocchio
from pu_spark.learners.naive_bayes import naive_bayes
from pu_spark.learners.neighbours import Neighbours
from pu_spark.methods.pu.one_step import positive_weights
from tests.tables import blobs, source

# A common class in a whole table, and a prevalence of 0.5% in a sample that thins U twentyfold.
SETTINGS = pytest.mark.parametrize(("rows", "prior", "sample_rows"), [(20_000, 0.2, None), (400_000, 0.005, 20_000)])


def true_chance(frame, prior, shift):
    return expit(logit(prior) + shift * (frame.a + frame.b) - shift**2)


def inputs_of(frame, **keys):
    sample = source(frame, **keys).sample()
    return LearnerData(Preprocessor.fit(sample), sample)


@SETTINGS
def test_naive_gives_the_tables_own_chance_of_a_label(rows, prior, sample_rows):
    frame, _ = blobs(rows, prior, shift=1)
    scores = pu.fit(frame, pu.Naive(learner="logistic"), id="id", label="s", sample_rows=sample_rows).score(frame)
    assert expit(scores.score).mean() == pytest.approx(frame.s.mean(), rel=0.05)


@SETTINGS
def test_elkan_noto_recovers_the_label_frequency_when_classes_separate(rows, prior, sample_rows):
    frame, truth = blobs(rows, prior, labelled=0.4, shift=5)
    model = pu.fit(frame, "elkan_noto", id="id", label="s", sample_rows=sample_rows)
    assert model.metrics.set_index("metric").value["mean_g_on_positives"] == pytest.approx(0.4, abs=0.1)
    score = model.score(frame).score
    assert score[truth].mean() == pytest.approx(1, abs=0.06)
    assert score.max() > 1


def test_the_weights_are_the_chance_that_an_unlabeled_row_is_positive():
    chance, c = np.array([0.01, 0.5, 0.99]), 0.3
    by_bayes = chance * (1 - c) / (chance * (1 - c) + 1 - chance)
    assert positive_weights(logit(c * chance), c) == pytest.approx(by_bayes)
    assert positive_weights(logit(np.array([0.9])), c) == [1]


@SETTINGS
def test_weighted_elkan_noto_finds_as_many_positives_as_there_are(rows, prior, sample_rows):
    frame, truth = blobs(rows, prior, shift=3)
    model = pu.fit(frame, "weighted_elkan_noto", id="id", label="s", prior=prior, sample_rows=sample_rows)
    chance = expit(model.score(frame).score)
    assert chance.mean() == pytest.approx(prior, rel=0.25)
    assert truth[chance > 0.5].mean() > 0.9


@pytest.mark.parametrize("tau", [0.2, 0.5])
@pytest.mark.parametrize(("rows", "prior", "sample_rows"), [(40_000, 0.05, None), (400_000, 0.005, 20_000)])
def test_rebalanced_cuts_where_the_true_chance_is_tau(rows, prior, sample_rows, tau):
    frame, _ = blobs(rows, prior, shift=1.5)
    model = pu.fit(
        frame, pu.Rebalanced(tau=tau, learner="logistic"), id="id", label="s", prior=prior, sample_rows=sample_rows
    )
    at_the_cut = model.score(frame).score.abs().nsmallest(100).index
    assert true_chance(frame, prior, 1.5)[at_the_cut].median() == pytest.approx(tau, abs=0.13)


def test_biased_svm_recalls_hidden_positives_that_a_plain_svm_calls_negative():
    frame, truth = blobs(6000, prior=0.1, labelled=0.2)
    biased, plain = (
        pu.fit(frame, method, id="id", label="s").score(frame).score > 0
        for method in ("biased_svm", pu.Naive(learner="svm"))
    )
    assert biased[truth].mean() > 0.6 > 0.1 > plain[truth].mean()
    assert truth[biased].mean() > 0.6


def test_naive_bayes_equals_scikit_learns_on_numbers_and_on_words():
    frame, _ = blobs(500)
    inputs = inputs_of(frame)
    labels = inputs.batch.labels
    expected = GaussianNB().fit(inputs.numbers, labels).predict_log_proba(inputs.numbers) @ [-1, 1]
    assert log_odds(naive_bayes(inputs, class_weights(labels, 1 - labels), 0), inputs) == pytest.approx(
        expected, abs=0.02
    )

    text = [f"x{round(a)} y{round(b)}".replace("-", "m") for a, b in zip(frame.a, frame.b, strict=True)]
    inputs = inputs_of(frame[["id", "s"]].assign(text=text), text="text")
    expected = MultinomialNB().fit(inputs.discrete[0], labels).predict_log_proba(inputs.discrete[0]) @ [-1, 1]
    assert log_odds(naive_bayes(inputs, class_weights(labels, 1 - labels), 0), inputs) == pytest.approx(expected)


def test_rocchio_compares_cosines_with_two_prototypes():
    inputs = inputs_of(blobs(300)[0])
    known, unit = inputs.batch.labels == 1, inputs.matrix / np.linalg.norm(inputs.matrix, axis=1)[:, None]
    p, u = unit[known].mean(axis=0), unit[~known].mean(axis=0)
    to_p, to_u = (unit @ prototype / np.linalg.norm(prototype) for prototype in (16 * p - 4 * u, 16 * u - 4 * p))
    assert log_odds(rocchio(inputs, class_weights(known, ~known), 0), inputs) == pytest.approx(to_p - to_u)


def test_neighbours_equal_scikit_learns_and_never_include_the_row_itself():
    inputs = inputs_of(blobs(400)[0])
    found, _ = Neighbours.of(inputs).nearest(inputs, 5)
    assert (found == NearestNeighbors(n_neighbors=5).fit(inputs.points).kneighbors()[1]).all()
