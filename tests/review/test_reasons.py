import numpy as np
import pandas as pd
import pytest

from pu_spark.review.appraisal import Appraisal
from pu_spark.review.reasons import Subject, Swapper, source_columns, typical_row
from tests.tables import blobs, noisy_classes, quick, raw_table, source


def reasons(frame, score, **keys):
    """By id, which the column `a` holds."""
    batch = source(frame, **keys).sample()
    swapper = Swapper(score, source_columns(batch.features.layout), typical_row(batch.features))
    return dict(zip(batch.features.numbers[0].tolist(), swapper.reasons(batch), strict=True))


def test_an_additive_score_is_explained_by_its_three_largest_terms():
    frame, weights = blobs(301)[0], pd.Series([1.0, 2.0, -1.0, 0.5], list("abcd"))
    found = reasons(frame, lambda batch: weights.to_numpy() @ batch.features.numbers)
    terms = (frame[weights.index] - frame[weights.index].median()) * weights
    for a, (_, row) in zip(frame.a, terms.iterrows(), strict=True):
        expected = row[row > 0].nlargest(3)
        assert [name for name, _ in found[a]] == list(expected.index)
        assert [share for _, share in found[a]] == pytest.approx(expected.tolist())


def test_a_category_and_a_word_that_act_only_together_share_the_credit():
    rows = np.arange(100)
    frame = pd.DataFrame({"id": rows, "s": 0, "a": rows, "shop": np.where(rows < 10, "odd", "usual")})
    frame["note"] = np.where(rows % 5 == 0, "hello refund", "hello")

    def both(batch):
        refund = batch.features.words[0][:, [batch.features.layout.words[0].values.index("refund")]].toarray()[:, 0]
        return 1.0 * refund * (batch.features.categories[0] == 3)

    found = reasons(frame, both, text="note")
    assert {row: dict(own) for row, own in found.items() if own} == {row: {"note": 0.5, "shop": 0.5} for row in (0, 5)}


def test_twins_give_one_reason_and_bar_their_parts():
    terms = {"weak": 1, "strong": 2, "part": 2.5, "shop": 2.2, "other": 0.5, "tiny": 0.01}
    names = list(terms)
    frame = pd.DataFrame({name: [0.0, 0.0, 1.0] for name in names}).assign(id=range(3), s=0)
    batch = source(frame).sample()
    weights = np.array([terms[column] for column, _ in batch.features.layout.numbers])
    swapper = Swapper(lambda batch: weights @ batch.features.numbers, names, typical_row(batch.features))
    ratio = frozenset(["part", "divisor"])
    subjects = [Subject(ratio), Subject(ratio, "shop"), *(Subject(frozenset([name])) for name in names[2:])]
    odd_row = batch.take(batch.features.numbers[0] == 1)
    assert dict(swapper.reasons(odd_row, subjects, least=0.1)[0]) == pytest.approx({"strong": 3, "other": 0.5})


def test_a_row_has_fewer_reasons_when_no_other_fact_is_left():
    frame = pd.DataFrame({name: [0.0, 0.0, 1.0] for name in "abc"}).assign(id=range(3), s=0)
    batch = source(frame).sample()
    swapper = Swapper(lambda batch: [1, 2, 3] @ batch.features.numbers, list("abc"), typical_row(batch.features))
    subjects = [Subject(frozenset(columns)) for columns in ("a", "b", "ab")]
    assert swapper.reasons(batch.take(batch.features.numbers[0] == 1), subjects) == [[("c", pytest.approx(3))]]


def appraised(frame, method, task="pu", **keys):
    table = source(frame, task, **keys)
    return Appraisal(quick(method).fit(table)[0], table.sample())


def test_reasons_name_source_columns_of_every_kind():
    frame = raw_table()
    appraisal = appraised(frame, "pu_bagging", text="note")
    named = {name for own in appraisal.reasons(appraisal.sample.take(np.arange(300))) for name, _ in own}
    assert {"a.b", "note", "shop"} < named <= set(frame.columns) - {"id", "s"}


def test_importance_finds_the_columns_that_matter_among_many():
    frame = blobs()[0].join(pd.DataFrame(np.random.default_rng(1).normal(size=(3000, 100))).add_prefix("a"))
    largest = sorted(appraised(frame, "pu_bagging").importance(), key=lambda metric: metric.value)[-2:]
    assert {metric.metric for metric in largest} == {"importance:a", "importance:b"}
    of_filter = {name: value for name, value, *_ in appraised(noisy_classes()[0], "dps", "noise").importance()}
    assert of_filter["importance:x0"] > 0.05 > abs(of_filter["importance:x3"])
