"""Classes that lie at exact values or in narrow ranges of a number, against the truth that made the tables."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

import pu_spark as pu
from pu_spark.core.draws import folds
from pu_spark.learners.base import LearnerData, Preprocessor
from pu_spark.learners.number_rates import NumberRates
from tests.tables import blobs, source

ROWS = 10_000
KEYS = {"id": "id", "label": "s"}


def fraud_at(kind):
    """A frame whose positives differ only in `amount`, and the truth."""
    frame, truth = blobs(ROWS, prior=0.01, shift=0)
    random = np.random.default_rng(1)
    usual, fraud = {
        "prices": (random.lognormal(4, 1, ROWS).round(2), random.choice([29.99, 59.5, 80], ROWS)),
        "band": (random.lognormal(8.5, 1.2, ROWS), random.uniform(4995, 5000, ROWS)),
        "codes": (2 * random.integers(0, 1000, ROWS), random.choice(np.arange(101, 2000, 200), ROWS)),
    }[kind]
    return frame.assign(amount=np.where(truth, fraud, usual)), truth


@pytest.mark.parametrize("kind", ["prices", "band", "codes"])
@pytest.mark.parametrize("method", [pu.PUBagging(trees=60), pu.Naive(learner="forest")], ids=["bagging", "forest"])
def test_positives_at_exact_or_narrow_values_are_found(kind, method):
    frame, truth = fraud_at(kind)
    scores = pu.fit(frame, method, **KEYS).score(frame).score
    assert average_precision_score(truth[frame.s == 0], scores[frame.s == 0]) > 0.6


def test_a_filter_learns_classes_from_numeric_codes():
    random = np.random.default_rng(0)
    code = random.integers(0, 400, 6000)
    truth = random.integers(0, 3, 400)[code]
    wrong = random.random(6000) < 0.1
    frame = blobs(6000)[0].assign(code=code, s=(truth + wrong) % 3)
    assert f1_score(wrong, pu.fit(frame, pu.LabelNoise(trees=60), **KEYS).score(frame).is_label_issue) > 0.7


@pytest.mark.parametrize(("prior", "copies"), [(0.02, 1), (0.5, 1), (0.1, 4)])
def test_random_labels_choose_no_number(prior, copies):
    frame, _ = blobs(2000, prior=prior, shift=0)
    noise = np.random.default_rng(1).normal(size=(50, 2000)).round(2)
    frame = frame.assign(**{f"noise{number}": values for number, values in enumerate(noise)})
    frame = frame.loc[frame.index.repeat(copies)].assign(id=range(2000 * copies))
    assert NumberRates.fit(source(frame).sample()).features == []


def test_the_trees_that_hold_out_a_fold_see_none_of_its_labels():
    sample = source(fraud_at("prices")[0]).sample()
    preprocessor = Preprocessor.fit(sample)
    rates = preprocessor.number_rates
    without_fold_2 = [counts * (np.arange(5) != 2)[:, None, None] for counts in rates.counts]
    blind = replace(preprocessor, number_rates=replace(rates, counts=without_fold_2))

    def changed_rows(fold):
        first, second = (LearnerData(each, sample, fold=fold).binned.dense for each in (preprocessor, blind))
        return (first != second).any(axis=0)

    assert not changed_rows(2).any()
    assert changed_rows(3).any()
    assert not changed_rows(3)[folds(sample.groups) == 2].any()
    assert not changed_rows(None)[folds(sample.groups) == 2].any()


def test_missing_and_endless_values_score_alike_after_storing(tmp_path):
    frame, _ = fraud_at("prices")
    frame.loc[:299, "amount"] = [np.nan, np.inf, -np.inf] * 100
    model = pu.fit(frame, pu.PUBagging(trees=20), **KEYS)
    model.save(tmp_path / "model")
    scores = model.score(frame).score
    assert np.isfinite(scores).all()
    assert pu.load(tmp_path / "model").score(frame[::-1]).score.sort_index().equals(scores)
