"""The queue as a file for investigators, and its way back through a spreadsheet."""

import datetime
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pu_spark.data.text import TextOptions
from pu_spark.data.verdict_files import read_answers
from pu_spark.data.verdict_words import IsItPositive
from pu_spark.job.answer_files import open_answers
from pu_spark.report.queue_files import write_csv, write_workbook
from pu_spark.report.queue_sheet import queue_sheet
from pu_spark.store.schemas import schema_of
from tests.formats.test_formats import SAMPLES
from tests.job.conftest import FIRST, FRAME, TRUTH, Job
from tests.stored import read
from tests.test_cli import exit_code

ROWS = FRAME[:1500].assign(
    id=[f"{n:05d}" if n % 2 else f"{9_007_199_254_740_993_000 + n}" for n in range(1500)],
    shop=[f"=shop{n % 300}" for n in range(1500)],
    amount=np.arange(1500) + 0.25,
    card=4_000_000_000_000_001 + np.arange(1500) * 7919 % 1500,
    note="=1+1",
)
IS_POSITIVE = dict(zip(ROWS.id, TRUTH, strict=False))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hand-over")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        review = {"top": 60, "audit": 140, "show": ["shop", "card", "note"]}
        Job("local").run(ROWS, review=review, value="amount", entities=["shop"], exclude=["card", "note", "amount"])
    return folder


@pytest.fixture
def night(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "job"))


def export(name):
    assert exit_code("queue", "job.yaml", "--out", name) == 0
    reader = pd.read_excel if name.endswith("xlsx") else pd.read_csv
    return reader(name, dtype=str, keep_default_na=False)


def word(case):
    return "positive" if IS_POSITIVE[case] else "negative"


@pytest.mark.parametrize("name", ["queue.xlsx", "queue.csv"])
def test_the_file_is_exact_and_blind(night, name):
    rows = export(name)
    queue = read("out/review_queue").set_index("id").loc[rows.id]
    columns = ["id", "verdict", "note", "reviewer", "amount", "shop", "card", "note (input)", "related_rows", "reasons"]
    assert [column for column in rows if column != "id_as_text"] == columns
    assert len(queue) == 200
    source = ROWS.set_index("id").loc[rows.id]
    assert rows.card.tolist() == source.card.astype(str).tolist()
    assert rows.amount.astype(float).tolist() == source.amount.tolist()
    assert set(rows["note (input)"]) == {"=1+1" if name == "queue.xlsx" else "'=1+1"}
    totals = ROWS.groupby("shop").amount.sum()
    for related, shop in zip(rows.related_rows, source.shop, strict=True):
        assert related.startswith(f"shop {shop} has 5 rows, with amount {totals[shop]:,.2f} in all (also ")

    assert rows.reasons.str.count(r"\n| \| ").nunique() == 1
    assert rows.reasons.str.len().min() > 0
    assert abs(np.corrcoef(queue["rank"], np.arange(200))[0, 1]) < 0.25


def test_the_workbook_has_a_drop_down_and_no_formula(night):
    export("queue.xlsx")
    book = openpyxl.load_workbook("queue.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    (rule,) = book.worksheets[0].data_validations.dataValidation
    assert (str(rule.sqref), rule.formula1) == ("B2:B201", '"positive,negative,unsure"')


def test_a_part_worked_workbook_is_stored_and_never_overwritten(night, capsys):
    assert export("queue.xlsx").equals(export("queue.xlsx"))
    book = openpyxl.load_workbook("queue.xlsx")
    answered = list(book["Queue"].iter_rows(min_row=2, max_row=121))
    for case, verdict, note, reviewer, *_ in answered:
        verdict.value, note.value, reviewer.value = word(case.value), "line one\nline two", "team 1"
    book["Queue"].insert_rows(1)
    book["Queue"]["A1"] = "A title"
    book.create_sheet("Jottings", 0)["A1"] = "nothing"
    book.save("queue.xlsx")
    saved = Path("queue.xlsx").read_bytes()

    assert exit_code("verdicts", "job.yaml", "queue.xlsx") == 0
    assert "120 new, 80 blank" in capsys.readouterr().out
    stored = read("out/verdicts")
    assert dict(zip(stored.id, stored.verdict, strict=True)) == {row[0].value: word(row[0].value) for row in answered}
    assert (set(stored.note), set(stored.reviewer)) == ({"line one\nline two"}, {"team 1"})
    (hidden,) = read("out/metrics").query("metric == 'hidden_positives'").itertuples()
    assert hidden.lower < (TRUTH[:1500] & (ROWS.s == 0)).sum() < hidden.upper

    assert exit_code("queue", "job.yaml", "--out", "queue.xlsx") == 2
    assert "holds answers" in capsys.readouterr().err
    assert Path("queue.xlsx").read_bytes() == saved
    export("again.csv")
    assert "120 of them already have a verdict" in capsys.readouterr().out


def test_ids_that_excel_changed_in_a_csv_are_restored(night, capsys):
    rows = export("queue.csv")
    rows["verdict"] = rows.id.map(word)
    saved = rows.assign(id=[f"{int(case):.5E}".replace(".", ",") if len(case) > 5 else int(case) for case in rows.id])

    def submit(frame):
        frame.to_csv("queue.csv", index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")
        return exit_code("verdicts", "job.yaml", "queue.csv")

    assert submit(saved.drop(columns="id_as_text")) == 2
    assert "an id that a spreadsheet has rounded" in capsys.readouterr().err
    assert submit(saved.assign(id=[12, *saved.id[1:]])) == 2
    assert "has the id '12', and" in capsys.readouterr().err
    assert submit(saved) == 0
    assert read("out/verdicts").set_index("id").verdict.to_dict() == rows.set_index("id").verdict.to_dict()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,verdict,note\n00001,,called back\n", "holds answers or notes"),
        ("a.csv", "id,a\n00001,3\n", "is not a queue of this job"),
        ("a.xlsx", "not a workbook", "may hold answers"),
        ("a.ods", "", "must end in .xlsx or .csv"),
    ],
)
def test_no_other_file_is_overwritten(night, capsys, name, content, message):
    Path(name).write_text(content)
    assert exit_code("queue", "job.yaml", "--out", name) == 2
    assert message in capsys.readouterr().err
    assert Path(name).read_text() == content


def test_a_noise_job_asks_for_the_class_and_hides_its_suggestion(here):
    classes = ["007", "a, b", "=c"]
    right = np.select([FRAME.a > 0.5, FRAME.b > 0], classes[:2], classes[2])[:600]
    frame = FRAME[:600].drop(columns="s").assign(kind_of=np.where(FRAME.id[:600] % 15, right, "007"))
    review = {"top": 20, "audit": 40, "show": ["kind_of", "a"]}
    Job("local").run(frame, label="kind_of", method={"name": "label_noise", "trees": 20}, review=review)
    rows = export("queue.xlsx")
    assert list(rows) == ["id", "given_label", "kind_of", "note", "reviewer", "a", "reasons"]
    assert rows.given_label.tolist() == frame.kind_of[rows.id.astype(int)].tolist()
    book = openpyxl.load_workbook("queue.xlsx")
    (rule,) = book["Queue"].data_validations.dataValidation
    sheet, cells = rule.formula1.split("!")
    assert [cell.value for (cell,) in book[sheet][cells]] == [*sorted(classes), "unsure"]

    rows = export("queue.csv")
    rows["kind_of"] = pd.Series(right[rows.id.astype(int)]).replace({"007": "7", "=c": "'=c"})
    rows.to_csv("queue.csv", index=False)
    assert exit_code("verdicts", "job.yaml", "queue.csv") == 0
    stored = read("out/verdicts")
    assert (len(stored), stored.right_label.tolist()) == (60, right[stored.id].tolist())


@pytest.mark.spark
@pytest.mark.slow
def test_a_catalog_hands_over_and_takes_back(spark_job, spark):
    spark.sql("CREATE SCHEMA hand_over")
    spark_job.run(
        ROWS[:600].drop(columns=["card", "note"]), output="hand_over", value="amount", review={"show": "shop"}
    )
    rows = export("queue.xlsx")
    assert rows.shop.tolist() == ROWS.set_index("id").shop[rows.id].tolist()
    rows.assign(verdict=rows.id.map(word), note="seen").to_excel("queue.xlsx", index=False)
    assert exit_code("verdicts", "job.yaml", "queue.xlsx") == 0
    assert spark.table("hand_over.verdicts").where("note = 'seen'").count() == 400
    assert exit_code("report", "job.yaml", "--out", "report.html") == 0
    found = rows.amount.astype(float)[rows.id.map(IS_POSITIVE)].sum()
    assert f'Value found so far</h3><p class="figure">{found:,.0f}<' in Path("report.html").read_text()


def test_the_oldest_tables_can_be_handed_over(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(SAMPLES[0], tmp_path / "job"))
    Path("job.yaml").write_text("output: tables")
    queue = read("tables/review_queue").query("run_date == run_date.max()")
    assert set(export("queue.xlsx").account_id) == set(queue.account_id.astype(str))
    assert exit_code("queue", "job.yaml", "--date", "2026-12-30", "--out", "noise.csv") == 2
    assert "holds no review queue of 2026-12-30" in capsys.readouterr().err


def sheet_of(ids, date=FIRST):
    rows = [{"=id": each, "rank": rank, "reasons": []} for rank, each in enumerate(ids.to_pylist())]
    queue = pa.Table.from_pylist(rows, schema_of("review_queue", [pa.field("=id", ids.type)]))
    return queue_sheet(queue, date, IsItPositive(), None)


def test_every_row_is_as_likely_to_be_reached_by_one_who_stops_early():
    ids = pa.array(range(40))
    dates = [FIRST + datetime.timedelta(days) for days in range(300)]
    reached = np.bincount([int(each) for date in dates for each in sheet_of(ids, date)[0].cells[:10]], minlength=40)
    assert np.abs(reached - 75).max() < 4 * np.sqrt(300 * 0.25 * 0.75)
    assert sheet_of(ids) == sheet_of(ids[::-1])


WORDS = st.text('01.-+=@eE,;"é账 \n#N/A', min_size=1, max_size=20).filter(lambda text: text == text.strip())
ID_ARRAYS = st.one_of(
    st.lists(values, min_size=1, max_size=5, unique=True).map(lambda ids, type_=type_: pa.array(ids, type_))
    for values, type_ in [
        (WORDS, pa.string()),
        (st.integers(-(2**63), 2**63 - 1), pa.int64()),
        (st.integers(-(2**52), 2**52).map(float), pa.float64()),
        (st.binary(min_size=1, max_size=8), pa.binary()),
        (st.dates(datetime.date(1900, 1, 1)), pa.date32()),
        (st.datetimes(datetime.datetime(1900, 1, 1)), pa.timestamp("us", "UTC")),
        (st.decimals(-1000, 1000, places=2), pa.decimal128(10, 2)),
    ]
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(ID_ARRAYS, st.sampled_from(["xlsx", "csv"]))
def test_any_id_comes_back_as_it_went_out(tmp_path_factory, ids, ending):
    columns = sheet_of(ids)
    columns[1].cells[:] = ["unsure"] * len(ids)
    path = tmp_path_factory.getbasetemp() / f"ids.{ending}"
    if ending == "csv":
        write_csv(columns, path)
    else:
        write_workbook(columns, IsItPositive(), ["A guide"], path)
    fields = [pa.field("=id", ids.type)]
    answers, _ = read_answers(*open_answers(str(path), TextOptions(), fields, IsItPositive()), fields, IsItPositive())
    assert sorted(each for (each,) in answers) == sorted(ids.to_pylist())
