"""Reasons for any rows, rows with no id, and what a notebook shows."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from sklearn.linear_model import LogisticRegression

import pu_spark as pu
from tests.tables import blobs, noisy_classes, raw_table

FRAME, TRUTH = blobs(1000)
QUICK = pu.PUBagging(trees=50)


@pytest.fixture(scope="module")
def model():
    return pu.fit(FRAME, QUICK, id="id", label="s")


def test_the_reasons_name_the_columns_that_make_a_positive_and_add_up_to_the_fall_in_score(model):
    rows = FRAME[(FRAME.a > 2) & (FRAME.b > 2)]
    explained = model.explain(rows)
    assert explained.index.equals(rows.index)
    assert explained.id.equals(rows.id)
    assert np.mean([{each["column"] for each in own[:2]} == {"a", "b"} for own in explained.reasons]) > 0.9
    for (_, row), own in zip(rows.iterrows(), explained.reasons, strict=True):
        assert [float(each["value"]) for each in own] == [row[each["column"]] for each in own]
        assert all(each["text"].startswith(f"{each['column']} is ") for each in own)
    typical = FRAME[FRAME.s == 0][["a", "b"]].median()
    falls = model.score(rows).score - model.score(rows.assign(**typical)).score
    shares = [sum(each["contribution"] for each in own) for own in explained.reasons]
    assert np.abs(shares - falls).mean() < 0.05 < falls.min()


def test_a_row_has_the_same_reasons_whatever_comes_with_it(model, tmp_path):
    model.save(tmp_path / "model")
    everyone = model.explain(FRAME).reasons
    chosen = FRAME.loc[[*FRAME.nlargest(4, "a").index[::-1], 3, FRAME.a.idxmax(), 1]]
    assert pu.load(tmp_path / "model").explain(chosen).reasons.tolist() == everyone[chosen.index].tolist()
    assert model.explain(chosen.drop(columns=["id", "s"])).reasons.tolist() == everyone[chosen.index].tolist()
    assert model.explain(FRAME.head(0)).columns.tolist() == ["id", "reasons"]


def test_the_reasons_are_those_of_the_queue(tmp_path):
    frame = raw_table(600).drop(columns=["金额"])
    frame.to_parquet(tmp_path / "rows.parquet")
    keys = {"id": "id", "label": "s", "text": "note"}
    paths = {"input": tmp_path / "rows.parquet", "output": tmp_path / "out"}
    pu.run(keys | paths | {"method": QUICK, "engine": "local", "review": {"top": 10, "audit": 0}})
    queue = DeltaTable(tmp_path / "out" / "review_queue").to_pandas().set_index("id")
    explained = pu.fit(frame, QUICK, **keys).explain(frame.set_index("id").loc[queue.index])
    for own, listed in zip(explained.reasons, queue.reasons, strict=True):
        assert own
        assert own == list(listed)[: len(own)]


def test_a_filter_explains_its_doubt_by_the_columns_of_the_two_classes():
    frame, _ = noisy_classes(900)
    model = pu.fit(frame, pu.LabelNoise(trees=60), id="id", label="s")
    issues = model.score(frame).query("is_label_issue")
    reasons = model.explain(frame.loc[issues.index]).reasons
    telling = [{f"x{given}", f"x{other}"} for given, other in issues[["given_label", "suggested_label"]].to_numpy()]
    assert len(issues) > 50
    assert np.mean([bool(own) and own[0]["column"] in pair for own, pair in zip(reasons, telling, strict=True)]) > 0.9
    assert model.explain(frame.head(2).assign(s=np.nan)).reasons.tolist() == [[], []]


def test_context_gives_a_few_rows_the_reasons_that_they_have_in_their_table():
    frame = FRAME.assign(card=np.where(TRUTH, FRAME.id % 20, 20 + FRAME.id % 150), a=0.0, b=0.0)
    model = pu.fit(frame, QUICK, id="id", label="s", entities="card")
    few = frame[TRUTH].head(8)
    reasons = model.explain(few, context=frame).reasons
    assert reasons.tolist() == model.explain(frame).reasons[few.index].tolist()
    assert any("card" in each["text"] for own in reasons for each in own)
    with pytest.raises(pu.InputError, match="needs the id, 'id'"):
        model.explain(few.drop(columns="id"), context=frame)


def test_a_model_of_the_first_format_says_why_it_cannot_explain():
    with pytest.raises(pu.InputError, match="Fit it again"):
        pu.load("tests/formats/models-1/naive.model").explain(FRAME)


@pytest.mark.parametrize("keys", [{}, {"group": "household"}], ids=str)
def test_rows_with_no_id_score_as_they_do_with_one(keys):
    frame = FRAME.assign(household=FRAME.id // 3)
    model = pu.fit(frame, QUICK, id="id", label="s", exclude="household", **keys)
    new = blobs(200, seed=1)[0].assign(id=lambda rows: rows.id + 5000, household=-1)
    both = pd.concat([frame, new]).sample(frac=1, random_state=0)
    unnamed = model.score(both.drop(columns=["id", "household"]))
    pd.testing.assert_frame_equal(unnamed, model.score(both).drop(columns="id"))


@pytest.mark.parametrize("function", [pu.fit, pu.compare])
def test_fitting_needs_an_id(function):
    with pytest.raises(pu.InputError, match="Give `id`"):
        function(FRAME, label="s")


def test_a_list_or_a_part_of_the_id_needs_all_of_it(model):
    with pytest.raises(pu.InputError, match="list of ids needs 'id'"):
        model.score(FRAME.drop(columns="id"), [1, 2])
    paired = pu.fit(FRAME.assign(part=1), QUICK, id=["id", "part"], label="s")
    with pytest.raises(pu.InputError, match="'part' is not in the frame"):
        paired.score(FRAME)


@pytest.mark.parametrize("by", ["list", "label"])
def test_a_model_remembers_its_cleared_cases(by, caplog):
    cleared = FRAME[(FRAME.s == 0) & ~TRUTH].nlargest(5, "a").id
    frame = FRAME.assign(s=FRAME.s.mask(FRAME.id.isin(cleared), 2) if by == "label" else FRAME.s)
    keys = {"negatives": iter(cleared)} if by == "list" else {"negative_label": 2}
    model = pu.fit(frame, QUICK, id="id", label="s", prior=0.2, **keys)
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        assert model.score(frame.loc[cleared[:3]]).probability.tolist() == [0, 0, 0]
    assert not caplog.records
    top = model.score(frame).query("not is_labeled").nlargest(2, "score").id
    assert model.score(frame.loc[top], negatives=top[:1]).is_predicted_positive.tolist() == [False, True]
    assert model.score(frame.loc[cleared].drop(columns=["id", "s"])).probability.max() > 0


class OwnLearner(LogisticRegression):
    """One that a model file cannot hold."""


@pytest.mark.parametrize("learner", [None, OwnLearner()], ids=type)
def test_a_pickle_keeps_the_model_and_its_positives(learner):
    frame = FRAME.drop(columns="s")
    model = pu.fit(frame, pu.PUBagging(trees=5, learner=learner), id="id", positives=FRAME.id[FRAME.s == 1])
    pickled = pickle.dumps(model)
    pd.testing.assert_frame_equal(pickle.loads(pickled).score(frame), model.score(frame))
    assert (b"PUSPARK" in pickled) == (learner is None)


def test_a_notebook_shows_the_figures_and_the_recall_curve_with_names_escaped(tmp_path):
    fitted = pu.fit(FRAME.rename(columns={"a": "<script>"}), QUICK, id="id", label="s")
    fitted.save(tmp_path / "model")
    page = pu.load(tmp_path / "model")._repr_html_()
    assert f"{fitted.metrics.set_index('metric').value['auc']:.3f}" in page
    assert "Recall in the top 10%" in page
    assert "data:image/svg+xml" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize("name", ["label_noise", "naive"])
def test_a_notebook_shows_a_model_that_has_no_curve(name):
    page = pu.load(f"tests/formats/models-1/{name}.model")._repr_html_()
    assert "AUC" in page
    assert "<img" not in page
