"""A folder of files is one table, exactly: it scores as the same rows do in one frame."""

import datetime
import os
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import pu_spark as pu
from pu_spark.data.arrow_values import shown_values
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.choice import started
from tests.conftest import always_on_both
from tests.job.conftest import FIRST, SECOND
from tests.tables import blobs
from tests.test_cli import exit_code

FRAME = blobs(600)[0]
NOON = datetime.datetime(2026, 3, 8, 2, 30)  # an hour that the test session's zone skips


def save(path, rows, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else pa.table(rows)
    with open(path, "wb") as file:
        (orc if str(path).endswith(".orc") else pq).write_table(rows, file, **options)


@pytest.fixture
def opened(engine, here):
    """Reads a location on the engine, and gives each column's type and its values in order of id."""

    def read(location="in", **columns):
        with started(engine, {}) as running:
            wanted = TextColumns(["id"], label="s", **columns)
            table = running.open(location, TextOptions(), wanted, read.warnings.append).table
        rows = table.to_arrow().sort_by("id")
        return {field.name: (field.type, rows[field.name].to_pylist()) for field in table.schema.fields}

    read.warnings = []
    return read


@always_on_both
def test_every_file_counts_whatever_its_name_place_and_format(job):
    frame = FRAME.assign(at=NOON + pd.to_timedelta((FRAME.a * 3000).round(), "s"), d=FRAME.d.mask(FRAME.id < 100))
    root = "set [v2] {a,b}*?%20#'`é"
    save(f"{root}/a.parquet", frame[:100].drop(columns="d").astype({"id": "int32", "at": "datetime64[ms]"}))
    save(f"{root}/late/deeper/license-checks.parquet", frame[100:200].astype({"s": bool}))
    save(f"{root}/b000000_0", frame[200:300].rename(columns=str.upper).astype({"AT": "datetime64[us]"}))
    save(f"{root}/[b] 12:30.orc", frame[300:400])
    save(f"{root}/c 12:30.parquet", frame[400:][frame.columns[::-1]])
    save(f"{root}/none.parquet", frame[:0].astype(str))
    for note in ("README.md", "LICENSE", "_SUCCESS", ".a.parquet.crc~"):
        Path(root, note).write_text("no rows here")
    result = job.run(input=root, output=f"./{root} out")
    os.symlink(f"{root} out", "out")
    job.assert_scores_of(frame)
    assert "'d' is missing in the rows of 1 files" in result.warnings[0]
    job.run(date=SECOND, input=root, output=f"./{root} out")
    job.answer(job.rows("review_queue", SECOND).id, "negative")
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0
    assert exit_code("query", "job.yaml", "FROM scores NATURAL JOIN verdicts", "--out", "rows.parquet") == 0
    assert (len(job.rows("scores")), len(pd.read_parquet("rows.parquet"))) == (600, 400)


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        (pa.array([1], "int8"), pa.array([2**40]), pa.int64()),
        (pa.array([2**32 - 1], "uint32"), pa.array([-1], "int16"), pa.int64()),
        (pa.array([2**24 + 1]), pa.array([0.5], "float32"), pa.float64()),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("100.25")]), pa.decimal128(5, 2)),
        (pa.array([None], "float64"), pa.array(["x"]), pa.string()),
        (pa.array([None]), pa.array([[1.5]]), pa.list_(pa.float64())),
        (pa.array([[1]]), pa.array([[1.5]]), pa.list_(pa.float64())),
        (pa.array(["x"]).dictionary_encode(), pa.array(["y"], pa.large_string()), pa.string()),
        (pa.array([NOON], "timestamp[ns]"), pa.array([datetime.datetime(9999, 12, 31)]), pa.timestamp("us")),
        (
            pa.array([datetime.timedelta(1)], "duration[ns]"),
            pa.array([datetime.timedelta(2)], "duration[s]"),
            "duration[us]",
        ),
        (
            pa.array([NOON], pa.timestamp("ns", "Asia/Shanghai")),
            pa.array([NOON], pa.timestamp("s", "UTC")),
            pa.timestamp("us", "UTC"),
        ),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_types_are_reconciled_without_changing_a_value(opened, first, second, merged):
    save("in/a.parquet", {"id": [1], "x": first})
    save("in/b.parquet", {"id": [2], "x": second})
    assert opened()["x"] == (merged, first.to_pylist() + second.to_pylist())


def test_dates_zoneless_times_and_old_style_instants_meet_in_utc(opened):
    save("in/a.parquet", {"id": [1], "x": [NOON.date()]})
    save("in/b.parquet", {"id": [2], "x": [NOON]})
    assert opened()["x"] == (pa.timestamp("us"), [NOON.replace(hour=0, minute=0), NOON])
    save("in/c.parquet", {"id": [3], "x": [NOON.replace(year=9999)]}, use_deprecated_int96_timestamps=True)
    assert shown_values(pa.array(opened()["x"][1])) == ["2026-03-08 00:00:00", str(NOON), "9999-03-08 02:30:00"]


@pytest.mark.parametrize(
    ("spellings", "type_", "values"),
    [
        (["007", "7", "1e3"], pa.string(), None),
        (["1.10", "1.1"], pa.string(), None),
        (["a/b=c", "é %41", "+1"], pa.string(), None),
        (["7", "-12", "__HIVE_DEFAULT_PARTITION__"], pa.int32(), [7, -12, None]),
        (["2027-01-01", "2027-01-02"], pa.date32(), [FIRST, SECOND]),
    ],
    ids=str,
)
def test_partition_values_keep_their_spelling(opened, spellings, type_, values):
    for number, spelling in enumerate(spellings):
        folder = f"in/region=EU/{'late/' * (number % 2)}code={quote(spelling, safe='é ')}"
        save(f"{folder}/part.parquet", {"id": [number]})
    found = opened()
    assert found["code"] == (type_, values or spellings)
    assert found["region"][1] == ["EU"] * len(spellings)


def test_a_files_own_column_overrules_its_folders(opened):
    save("in/day=1/a.parquet", {"id": [1], "Day": [5]})
    save("in/day=2/a.parquet", {"id": [2]})
    assert opened()["Day"][1] == [5, 2]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("b.parquet", {"id": [2], "x": [1]}, r"b\.parquet lacks 's'"),
        ("b.parquet", {"s": [0], "x": [1]}, r"b\.parquet lacks 'id'"),
        ("b.orc", {"id": [2], "s": [0], "x": ["1"]}, r"'x' is of type int64 in .*a\.parquet and string in .*b\.orc"),
        ("b.parquet", {"id": [2], "s": [0], "x": [NOON]}, r"'x' is of type int64 .* timestamp.* in .*b\.parquet"),
        ("b.csv", "id,s,x\n2,0,1", r"both text, such as 'b\.csv'"),
        ("b.parquet", "", r"b\.parquet is not a whole Parquet"),
        ("sub/b.parquet", "PAR1 cut short", r"b\.parquet is not a whole Parquet"),
        ("b.xlsx", "PK", "is a workbook"),
        ("old/_delta_log/0.json", "{}", "old is a Delta table"),
    ],
)
def test_what_cannot_be_reconciled_is_refused_by_file_and_column(opened, name, rows, message):
    save("in/a.parquet", {"id": [1], "s": [1], "x": [1]})
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    Path("in", name).write_text(rows) if isinstance(rows, str) else save(f"in/{name}", rows)
    with pytest.raises(pu.InputError, match=message):
        opened()


def test_an_excluded_column_may_hold_anything_and_an_id_may_be_text_in_one_file(job):
    odd = {"half": np.float16(1), "clock": datetime.time(1), "nothing": None}
    save("in/a.parquet", FRAME[:300].assign(x=1, **odd))
    save("in/b.parquet", FRAME[300:].assign(x="one", id=FRAME.id.astype(str), **odd))
    job.run(input="in", exclude=["x", *odd])
    job.assert_scores_of(FRAME)


@pytest.mark.parametrize("index", ["counted", "id", "id and more", "unnamed levels"])
def test_what_pandas_saved_reads_as_pandas_had_it(job, index):
    frame = FRAME.assign(shop=pd.Categorical(FRAME.id % 7 * 100))
    saved = {
        "counted": frame.drop(columns="id").rename_axis("id"),
        "id": frame.sample(frac=1, random_state=0).set_index("id"),
        "id and more": frame.assign(batch=FRAME.s).set_index(["id", "batch"]),
        "unnamed levels": frame.set_index([FRAME.s.to_numpy(), FRAME.id.to_numpy()]),
    }
    job.run(saved[index])
    job.assert_scores_of(frame)


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.bz2", "csv.xz"])
def test_a_folder_or_a_pattern_of_text(job, ending):
    Path("in/late").mkdir(parents=True)
    FRAME[:300].to_csv(f"in/checks.{ending}", index=False)
    FRAME[300:].to_csv(f"in/late/license.{ending}", index=False, sep=";")
    Path("in/README.txt").write_text("Exported each night")
    job.run(input="in")
    job.assert_scores_of(FRAME)
    assert job.run(date=SECOND, input=f"in/*/*.{ending}", force=True).row_counts["input"] == 300


@pytest.mark.parametrize("types", [(str, "int64"), ("int32", "int64"), ("int64", str), ("int64", "int16")], ids=str)
def test_an_id_that_changes_type_keeps_its_history(job, types):
    job.run(FRAME.astype({"id": types[0]}), review={"top": 20, "audit": 0})
    first = job.rows("review_queue").sort_values("rank").id
    job.answer(first[:5], "unsure")  # which keeps a row out of the top, and changes no score
    job.run(FRAME.astype({"id": types[1]}), SECOND, review={"top": 15, "audit": 0})
    second = job.rows("review_queue", SECOND).sort_values("rank")
    assert second.id.tolist() == first[5:].tolist()
    assert not second.is_new.any()
    job.assert_scores_of(FRAME, SECOND)


@pytest.mark.parametrize(
    ("first", "second", "example"),
    [
        (FRAME.id.map("{:04}".format), FRAME.id, r"'0\d+'"),
        (FRAME.id, FRAME.id.map("{:04}".format), r"'0\d+'"),
        (FRAME.id.astype("int32"), FRAME.id + 2**31, r"'21474\d+'"),
        (FRAME.id, FRAME.id * 1.0, "double"),
    ],
)
def test_an_id_whose_values_would_change_is_refused(job, first, second, example):
    job.run(FRAME.assign(id=first))
    with pytest.raises(pu.InputError, match=f"has the id columns.*{example}"):
        job.run(FRAME.assign(id=second), SECOND)


def test_a_pattern_keeps_partition_columns_and_passes_over_hidden_folders(opened):
    for number, folder in enumerate(["zip=007", "zip=008", "_temporary"]):
        save(f"in/{folder}/part.parquet", {"id": [number], "s": [1]})
    assert opened("in/*/*.parquet")["zip"] == (pa.string(), ["007", "008"])


@pytest.mark.parametrize("pattern", ["in/**/*.parquet", "in/**"])
def test_two_stars_match_each_file_once_at_any_depth(opened, pattern):
    for number, folder in enumerate(["in", "in/a", "in/a/b"]):
        save(f"{folder}/part.parquet", {"id": [number], "s": [1]})
    assert opened(pattern)["id"][1] == [0, 1, 2]


def test_a_narrow_float_id_is_not_hidden_by_another_file(opened):
    save("in/1.parquet", {"id": pa.array([2.0**24 + 1], pa.float32()), "s": [1]})
    save("in/2.parquet", {"id": [5], "s": [1]})
    with pytest.raises(pu.InputError, match="'id' is of type"):
        opened()


def test_decimals_beside_long_numbers_are_numbers(opened):
    save("in/1.parquet", {"id": [1], "s": [1], "amount": pa.array([Decimal("1.5")], pa.decimal128(38, 30))})
    save("in/2.parquet", {"id": [2], "s": [1], "amount": [10**12]})
    assert opened()["amount"][1] == [1.5, 1e12]
