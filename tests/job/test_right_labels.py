"""Verdicts that give a class, the config's own verdict words, and the note and reviewer beside them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pu_spark.data.verdict_words import IsItPositive, WhichClass
from tests.formats.test_formats import SAMPLES
from tests.job.conftest import FRAME, Job
from tests.stored import read
from tests.test_cli import exit_code


def submit(text):
    Path("answers.csv").write_text(text)
    return exit_code("verdicts", "job.yaml", "answers.csv")


def test_a_noise_job_takes_the_right_class_under_the_labels_name(here, capsys):
    frame = FRAME[:600].assign(region=np.select([FRAME.a[:600] > 1, FRAME.b[:600] > 0], ["EU", "NA"], "Süd"))
    Job("local").run(frame.drop(columns="s"), label="region", method={"name": "label_noise", "trees": 20})
    assert submit("id,Region\n1,eu\n2,NA\n3,süd\n4,unsure\n5,\n") == 0
    assert "4 new, 1 blank" in capsys.readouterr().out
    stored = read("out/verdicts").sort_values("id")
    assert stored.verdict.tolist() == ["answered", "answered", "answered", "unsure"]
    assert stored.right_label.fillna("").tolist() == ["EU", "NA", "Süd", ""]

    assert submit("id,region\n1,NA\n2,Sud\n") == 2
    assert "Did you mean 'Süd'?" in capsys.readouterr().err
    assert submit("id,region,verdict\n1,NA,unsure\n") == 2
    assert "both NA and unsure" in capsys.readouterr().err
    assert submit("id,region\n1,NA\n2,withdrawn\n3,Süd\n") == 0
    assert "2 corrected, 1 unchanged" in capsys.readouterr().out
    assert read("out/verdicts").sort_values("id").right_label.fillna("").tolist() == ["NA", "", "Süd", ""]


@pytest.mark.parametrize(
    ("question", "meanings"),
    [
        (IsItPositive("fraud", "ok"), {"Fraud": "positive", "OK": "negative", "1": "positive", "unkn": None}),
        (IsItPositive("0"), {"0": "positive", "1": None, "no": None, "negative": "negative"}),
        (IsItPositive("0", "1"), {"0.0": "positive", "1": "negative"}),
        (IsItPositive("negative"), {"negative": "negative", "positive": "positive"}),
        (WhichClass("y", ["a", "A", "b "]), {"a": "a", "A": "A", "B": "b ", "positive": None}),
        (WhichClass("y", ["007", "2.5", "true"]), {"7": "007", "2.50": "2.5", "TRUE": "true"}),
        (WhichClass("y", ["01", "001"]), {"1": None, "01": "01"}),
    ],
)
def test_what_each_word_means(question, meanings):
    assert {word: question.meaning(word) and str(question.meaning(word)) for word in meanings} == meanings


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_stored_table_gains_the_note_and_the_reviewer(sample, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "job"))
    Path("job.yaml").write_text("output: tables")
    before = read("tables/verdicts").set_index("account_id")
    case = before.index[before.verdict == "positive"][0]

    def stored():
        rows = read("tables/verdicts").set_index("account_id")
        assert rows.run_id.sort_index().drop(case).equals(before.run_id.sort_index().drop(case))
        return rows.loc[case, ["verdict", "note", "reviewer"]].fillna("").tolist()

    assert submit(f"account_id,verdict,Note,reviewer\n{case},yes,007,NA\n") == 0
    assert "1 annotated" in capsys.readouterr().out
    assert stored() == ["positive", "007", "NA"]
    assert submit(f"account_id,verdict\n{case},positive\n") == 0
    assert stored() == ["positive", "007", "NA"]
    assert submit(f"account_id,verdict,reviewer\n{case},negative,team 2\n") == 0
    assert stored() == ["negative", "", "team 2"]
