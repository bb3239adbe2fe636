import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from tests.tables import blobs

EXACT = pu.OneDNF(min_support=0, min_lift=1)


def texts(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.2
    words = random.zipf(1.3, (rows, 8)) % 4000
    marks = np.where(random.random(rows) < np.where(truth, 0.8, 0.02), "Refund", "")
    text = [" ".join([mark, *(f"w{word}" for word in row)]) for mark, row in zip(marks, words, strict=True)]
    return pd.DataFrame({"id": range(rows), "s": truth & (random.random(rows) < 0.3), "text": text}), truth


@pytest.mark.parametrize("sample_rows", [None, 500])
def test_words_are_counted_over_the_whole_table_and_the_exact_rule_compares_shares(sample_rows):
    frame, _ = texts()
    model = pu.fit(frame, EXACT, id="id", label="s", text="text", sample_rows=sample_rows)
    held = [set(text.lower().split()) for text in frame.text]
    in_p, in_u = (
        Counter(word for words, known in zip(held, frame.s, strict=True) if known == side for word in words)
        for side in (True, False)
    )
    table = model.tables["positive_features"].set_index("feature")
    assert set(in_p) <= set(table.index)
    assert table.labeled_rows.to_dict() == {word: in_p[word] for word in table.index}
    assert table.unlabeled_rows.to_dict() == {word: in_u[word] for word in table.index}
    positive = {word for word in in_p if in_p[word] * (~frame.s).sum() > in_u[word] * frame.s.sum()}
    assert set(table.index[table.is_positive_feature]) == positive
    expected = [not known and not words & positive for words, known in zip(held, frame.s, strict=True)]
    assert model.score(frame).is_reliable_negative.tolist() == expected


def test_the_defaults_leave_many_reliable_negatives_and_few_positives_among_them():
    frame, truth = texts()
    model = pu.fit(frame, "one_dnf", id="id", label="s", text="text")
    negative = model.score(frame).is_reliable_negative
    assert negative[~frame.s].mean() >= 0.25
    assert truth[negative].mean() < truth[~frame.s].mean() / 2
    assert model.tables["positive_features"].query("is_positive_feature").eval(
        "labeled_rate / unlabeled_rate"
    ).idxmax() in (model.tables["positive_features"].query("feature == 'refund'").index)


def test_ranges_and_categories_can_be_read_and_checked():
    frame, _ = blobs(1000)
    frame = frame[["id", "s", "a"]].assign(
        a=frame.a.round(1).mask(frame.id < 40),
        kind=np.where(frame.id % 3, "x", None),
        day=[datetime.date(2027, 1, 1 + number % 2) for number in frame.id],
    )
    table = pu.fit(frame, "one_dnf", id="id", label="s").tables["positive_features"].set_index(["column", "feature"])
    for feature, row in table.loc["a"].iterrows():
        rows = frame[frame.a.isna()] if feature == "(missing)" else frame.query("a " + feature.replace("and", "and a"))
        assert (row.labeled_rows, row.unlabeled_rows) == (rows.s.sum(), len(rows) - rows.s.sum())
    rows = table.labeled_rows + table.unlabeled_rows
    assert rows["a"].sum() == 1000
    assert rows["kind"].to_dict() == {"x": 666, "(missing)": 334}
    assert rows["day"].to_dict() == {"<= 2027-01-01": 500, "> 2027-01-01": 500, "weekday <= 4": 500, "weekday > 4": 500}


def test_a_vocabulary_past_the_limit_keeps_the_words_of_the_positives(monkeypatch):
    monkeypatch.setattr("pu_spark.features.encoder.MAX_WORDS", 400)
    frame = pd.DataFrame({"id": range(3000), "s": np.arange(3000) < 100, "text": [f"all only{n}" for n in range(3000)]})
    table = pu.fit(frame, EXACT, id="id", label="s", text="text").tables["positive_features"]
    assert len(table) == 400
    assert set(table.feature[table.is_positive_feature]) == {f"only{n}" for n in range(100)}
