"""`entities` and `links` through the Python API and the nightly job."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import pu_spark as pu
from pu_spark.context.names import is_context
from pu_spark.core.errors import InputError
from pu_spark.data.config import load_config
from pu_spark.data.roles import TableSettings
from pu_spark.engines import choice
from pu_spark.engines.local import capacity
from pu_spark.job import sampling
from pu_spark.job.fitting import NewModel
from pu_spark.job.frames import checked_sample
from pu_spark.job.night import choose_engine
from tests.context.linked_tables import KEYS, QUICK, rings
from tests.stored import read

FRAME, LINKS, TRUTH = rings()
JOB = KEYS | {"input": "in.parquet", "output": "./out", "method": QUICK, "engine": "local"}


@pytest.fixture(scope="module")
def model():
    return pu.fit(FRAME, QUICK, links=LINKS, **KEYS)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("in.parquet")
    LINKS.to_parquet("links.parquet")


def precision(frame=FRAME, **keys):
    scores = pu.fit(frame, QUICK, id="id", label="known", **keys).score(frame).score
    return average_precision_score(TRUTH[~FRAME.known], scores[~FRAME.known])


def test_rings_are_found_through_entities_and_through_links():
    alone = precision(exclude="device")
    assert precision(entities="device", exclude="device") > 5 * alone
    assert precision(links=LINKS, exclude="device") > 3 * alone


@pytest.mark.parametrize("method", [QUICK, "biased_svm"])
def test_random_labels_stay_at_chance_even_with_every_context_column_kept(method, monkeypatch):
    monkeypatch.setattr(sampling, "is_telling", lambda values, labels: not np.isnan(values).all())
    aucs = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        tender = random.integers(500, size=6000)
        frame = pd.DataFrame(random.normal(size=(500, 6))[tender]).add_prefix("x")
        frame = frame.assign(id=range(6000), tender=tender, bid=random.random(6000), known=random.random(6000) < 0.08)
        metrics = pu.fit(frame, method, id="id", label="known", entities="tender").metrics
        aucs.append(metrics.set_index("metric").value["auc"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.025)


def test_context_that_says_nothing_of_the_labels_is_left_out():
    shuffled = FRAME.assign(known=np.random.default_rng(0).permutation(FRAME.known))
    for frame, is_kept in ((FRAME, True), (shuffled, False)):
        with checked_sample(frame, NewModel(pu.PUBagging()), TableSettings(**KEYS)) as sampled:
            assert any(is_context(column.name) for column in sampled.encoder.columns) == is_kept


def test_copies_are_held_out_together_though_their_counts_of_positives_differ():
    twice = pd.concat([FRAME, FRAME.assign(id=FRAME.id + len(FRAME))])
    with checked_sample(twice, NewModel(pu.PUBagging()), TableSettings(**KEYS)) as sampled:
        assert len(np.unique(sampled.sample().groups)) == len(FRAME)


def test_context_neither_trips_the_leak_check_nor_hides_a_leak(model):
    assert not [warning for warning in model.warnings if "links are used" not in warning]
    frame, _, truth = rings(10_000)
    random = np.random.default_rng(1)
    blocked = random.random(len(frame)) < np.where(frame.known, 0.95, 0.01)
    risky = frame.assign(blocked=blocked * random.integers(1, 4, len(frame)), risk=random.normal(2 * truth))
    with pytest.raises(InputError, match="List 'blocked' under `exclude`"):
        pu.fit(risky, QUICK, **KEYS)
    with pytest.raises(InputError, match="List 'card' under `exclude`"):
        pu.fit(risky.assign(card=frame.card.where(blocked)), QUICK, exclude="blocked", **KEYS)


def test_a_saved_model_reproduces_its_scores(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = pu.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.score(FRAME, links=LINKS), model.score(FRAME), check_exact=True)
    with pytest.raises(InputError, match="fitted with `links`"):
        loaded.score(FRAME)


@pytest.mark.parametrize("holds_the_rows", [True, False])
def test_a_few_rows_score_as_in_the_whole_table_given_its_context(model, holds_the_rows):
    few = FRAME[~FRAME.known].head(20)
    others = FRAME if holds_the_rows else FRAME.drop(few.index)
    found = model.score(few.drop(columns="known").astype({"card": float}), context=others)
    assert found.score.tolist() == model.score(FRAME).score[few.index].tolist()


def test_a_model_never_scores_silently_from_too_little(model, caplog):
    with pytest.raises(InputError, match="Score the whole table with its labels"):
        model.score(FRAME.drop(columns="known"))
    model.score(FRAME.head(500))
    assert "built from 500 rows, and the model was fitted with 3,000" in caplog.text


def test_a_noise_filter_gets_context_without_labels():
    frame = FRAME.assign(known=np.where(FRAME.groupby("card").card.transform("size") > 2, "busy", "quiet"))
    issues = pu.fit(frame, {"name": "rf_vote", "trees": 50}, **KEYS).score(frame)
    assert issues.label_confidence.mean() > 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"entities": "devise"}, "Did you mean 'device'"),
        ({"entities": "known"}, "both the label and an entity"),
        ({"entities": "id"}, "is the id"),
        ({"links": LINKS + 10**6}, "None of the 6,500 links joins two rows"),
        ({"links": LINKS[:0]}, "None of the 0 links"),
        ({"links": LINKS[["payer"]]}, "needs two columns"),
        ({"links": [(1, 2)]}, "a table of pairs"),
        ({"links": {"input": LINKS, "from": "payer"}}, "both `from` and `to`"),
        ({"links": {"input": LINKS, "form": "payer"}}, "Did you mean 'from'"),
        ({"links": {"input": LINKS, "from": "payer", "to": "paye"}}, "'paye' is not in the frame of links"),
        ({"links": LINKS, "id": ["id", "age"]}, "one id column"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        pu.fit(FRAME, QUICK, **(KEYS | keys))


def test_an_entity_that_links_nothing_is_named():
    model = pu.fit(FRAME.assign(card=FRAME.id + 1), QUICK, **KEYS)
    assert model.warnings == ["No two rows share a value of 'card', so it links nothing. Is it an entity?"]


@pytest.mark.usefixtures("files")
def test_a_job_reads_text_files_and_its_stored_model_scores_the_same(model):
    FRAME.to_csv("in.csv", index=False)
    LINKS[:1000].map("{:05}".format).assign(note="x").iloc[:, ::-1].to_csv("some.csv", index=False)
    LINKS[1000:].to_csv("rest.csv", index=False)
    job = JOB | {"links": [{"input": "some.csv", "from": "payer", "to": "payee"}, "rest.csv"]}
    first = pu.run(job, "2027-01-01")
    LINKS.to_csv("links.csv", index=False)
    pu.run(job | {"input": "in.csv", "links": "links.csv"}, "2027-01-02", model="latest")
    pu.run(job | {"input": "in.csv", "links": "links.csv"}, "2027-01-03")
    expected = model.score(FRAME).score.tolist()
    for _, night in read("out/scores").astype({"id": int}).groupby("run_date"):
        assert night.sort_values("id").score.tolist() == pytest.approx(expected, abs=1e-9)
    assert first.row_counts["self_links"] == (LINKS.payer == LINKS.payee).sum()
    with pytest.raises(InputError, match="fitted with `links`"):
        pu.run(JOB, "2027-01-04", model="latest")


@pytest.mark.usefixtures("files")
def test_users_see_words_and_never_a_hidden_name(capsys):
    from tests.test_cli import exit_code

    job = JOB | {"links": "links.parquet"}
    pu.run(job, "2027-01-01")
    result = pu.run(JOB | {"entities": "device"}, "2027-01-02")
    with open("job.json", "w") as file:
        json.dump(job, file)
    assert exit_code("check", "job.json") == 0
    checked = capsys.readouterr().out
    queue = read("out/review_queue")
    reasons = [reason for own in queue.reasons for reason in own]
    seen = [checked, result.report.read_text(), *result.warnings, *read("out/metrics").metric, *map(str, reasons)]
    assert not [text for text in seen if "__context" in text]
    assert "confirmed cases that share device" in checked
    assert {reason["column"] for reason in reasons} <= set(FRAME)
    assert any("confirmed case" in reason["text"] and reason["column"] == "device" for reason in reasons)


@pytest.mark.usefixtures("files")
def test_auto_counts_context_and_links_in_its_estimate(monkeypatch):
    monkeypatch.setattr(choice, "_has_session", lambda: False)
    monkeypatch.setattr(choice, "_UNDER_SPARK", ())
    monkeypatch.setattr(capacity, "_memory", lambda: 3 * 10**6)
    plain = JOB | {"engine": "auto", "entities": []}
    assert choose_engine(load_config(plain)) == "local"
    assert choose_engine(load_config(plain | {"entities": ["card", "device"]})) == "spark"
    assert choose_engine(load_config(plain | {"links": "links.parquet"})) == "spark"
