import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

import pu_spark as pu
from tests.tables import blobs, source

FRAME, _ = blobs(600)
QUICK = pu.PUBagging(trees=10)

REFUSALS = {
    "has no rows": FRAME.head(0),
    "has 3 known positives": FRAME.assign(s=FRAME.id < 3),
    "Every row .* is a known positive": FRAME.assign(s=1),
    "is null.* in 1 rows": FRAME.assign(id=FRAME.id.mask(FRAME.id == 5)),
    "fraction, in 300 rows": FRAME.assign(id=FRAME.id / 2),
    "not unique.*'7'": FRAME.assign(id=FRAME.id.replace(8, 7)),
    "holds '2'.*positive_label": FRAME.assign(s=FRAME.s.mask(FRAME.id == 0, 2)),
    "Column 's' is not in the frame": FRAME.rename(columns={"s": "ss"}),
    "no feature columns": FRAME[["id", "s"]],
    "'e' is of type struct.*exclude": FRAME.assign(e=[{"x": 1}] * 600),
    "'e' is of type mixed": FRAME.assign(e=["x", 1] * 300),
    "several columns called 'a', 'a'": pd.concat([FRAME, FRAME.a], axis=1),
    "6,004 features": FRAME.assign(e=[np.zeros(6000)] * 600),
    "1,000,001 bytes": FRAME.assign(e=["x" * 1_000_001, *"y" * 599]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_table_is_refused_with_its_cause(message):
    with pytest.raises(pu.InputError, match=message):
        pu.fit(REFUSALS[message], QUICK, id="id", label="s")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": "s", "exclde": ["a"]}, "Unknown key 'exclde'. Did you mean 'exclude'"),
        ({"label": "s", "exclude": ["zz"]}, "Column 'zz' is not in"),
        ({"label": "s", "features": ["a", "s"]}, "'s' is the label"),
        ({"label": "s", "text": "a"}, "listed under `text`"),
        ({"label": "s", "group": "s"}, "too few groups"),
        ({}, "Give `label`"),
    ],
)
def test_bad_keys_are_refused_with_their_cause(keys, message):
    with pytest.raises(pu.InputError, match=message):
        pu.fit(FRAME, QUICK, id="id", **keys)


def test_an_id_named_like_an_output_is_refused():
    with pytest.raises(pu.InputError, match="'Score' has the name of an output"):
        pu.fit(FRAME.rename(columns={"id": "Score"}), QUICK, id="score", label="s")


@pytest.mark.parametrize(
    ("positive", "unlabeled", "keys"),
    [
        (1, -1, {}),
        (1.0, np.nan, {}),
        (True, None, {}),
        (" Yes", "no", {}),
        ("TRUE", "", {}),
        ("fraud", "other", {"positive_label": "Fraud"}),
        ("yes", "maybe", {"positive_label": True}),
        (0.0, 1.0, {"positive_label": 0}),
    ],
)
def test_labels_may_be_spelled_in_many_ways(positive, unlabeled, keys):
    frame = FRAME.assign(s=[positive if known else unlabeled for known in FRAME.s])
    assert (pu.fit(frame, QUICK, id="id", label="s", **keys).score(frame).is_labeled == FRAME.s).all()


@pytest.mark.parametrize("text", ["id\n{}", "{}", "\ufeffID,why\r\n{},x"])
def test_a_list_of_positives_is_the_same_as_a_label(text, tmp_path):
    header, _, row = text.rpartition("\n")
    rows = [row.format(f"{number:04}") for number in [*FRAME.id[FRAME.s == 1], 7777, 7777]]
    (tmp_path / "list.csv").write_text("\n".join([header, *rows]))
    frame = FRAME.drop(columns="s")
    model = pu.fit(frame, QUICK, id="id", positives=tmp_path / "list.csv")
    pd.testing.assert_frame_equal(model.score(frame), pu.fit(FRAME, QUICK, id="id", label="s").score(FRAME))
    assert model.warnings == ["1 listed positives are not in the frame, such as '7777'."]


def test_an_id_may_be_several_columns_or_the_index():
    frame = FRAME.assign(region=(FRAME.id % 2).astype(str), id=FRAME.id // 2)
    positives = list(frame.loc[frame.s == 1, ["region", "id"]].itertuples(index=False))
    indexed = frame.drop(columns="s").set_index(["region", "id"])
    scores = pu.fit(indexed, QUICK, id=["region", "id"], positives=positives).score(indexed)
    assert scores.reset_index(drop=True)[["region", "id"]].equals(frame[["region", "id"]])
    assert scores.is_labeled.tolist() == frame.s.tolist()


def test_the_seed_changes_the_draws():
    first, second = (pu.fit(FRAME, QUICK, id="id", label="s", seed=seed).score(FRAME).score for seed in (0, 1))
    assert not first.equals(second)
    assert first.corr(second) > 0.8


def test_a_thinned_sample_keeps_the_positives_and_weighs_the_rest():
    frame, _ = blobs(20_000, prior=0.02)
    sample = source(frame, sample_rows=2000).sample()
    assert len(sample) == pytest.approx(2000, rel=0.08)
    assert sample.labels.sum() == frame.s.sum()
    assert sample.weights.sum() == pytest.approx(20_000)


def test_pandas_needs_neither_spark_nor_scikit_learn():
    code = (
        "import sys, pu_spark as pu; from tests.tables import blobs; f = blobs(300)[0];"
        "pu.fit(f, id='id', label='s').score(f); print({'pyspark', 'sklearn', 'rich'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_positives_may_be_a_generator_or_a_delta_table_but_not_of_mixed_types(tmp_path):
    model = pu.fit(FRAME, QUICK, id="id", exclude="s", positives=iter(FRAME.id[FRAME.s == 1]))
    assert (model.score(FRAME).is_labeled == FRAME.s).all()
    write_deltalake(tmp_path, FRAME.loc[FRAME.s == 1, ["id"]])
    assert (model.score(FRAME, tmp_path).is_labeled == FRAME.s).all()
    with pytest.raises(pu.InputError, match="mixed Python objects"):
        pu.fit(FRAME, QUICK, id="id", positives=[1, "2"])


def test_a_fit_ranks_its_columns_and_warns_when_it_is_useless():
    model = pu.fit(FRAME, pu.PUBagging(trees=50), id="id", label="s")
    importance = model.metrics.set_index("metric").value.filter(like="importance:")
    assert set(importance.nlargest(2).index) == {"importance:a", "importance:b"}
    assert not model.warnings
    assert "no better than chance" in str(pu.fit(FRAME[["id", "s", "c", "d"]], id="id", label="s").warnings)


@pytest.mark.parametrize("name", ["fit", "compare", "load", "run", "hide_positives", "flip_labels"])
def test_a_public_function_is_listed_and_documents_each_parameter(name):
    function = getattr(pu, name)
    assert name in dir(pu)
    assert [each for each in inspect.signature(function).parameters if each not in function.__doc__] == []
