import csv
import datetime as dt
import gzip
import io
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pu_spark.core.errors import InputError
from pu_spark.store import id_lists
from pu_spark.store.text_files import FileOptions, delimited, is_text_file, read_text_table

CLEAN = 'id,note,amount,ok,day\n007,"a, ""b""\nc",1234.5,true,2024-01-31\n07,,,false,2024-02-01\n'
TRUTH = pa.table(
    {
        "id": ["007", "07"],
        "note": ['a, "b"\nc', None],
        "amount": [1234.5, None],
        "ok": [True, False],
        "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
    }
)
GERMAN = 'ID ;Note;Amount;OK;Day;\n007;"a, ""b""\nc";1.234,5 €;TRUE;31.01.2024;\n;;;;;\n07;?;NA;FALSE;01.02.2024;\n'


@pytest.fixture
def read(tmp_path):
    def read(text, as_text=("id",), name="t.csv", only=None, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_text_table(tmp_path / name, FileOptions(**options), as_text, only=only, warn=read.warnings.append)

    read.warnings = []
    return read


def column(*values, separator=";"):
    return f"id{separator}x\n" + "".join(f"r{row}{separator}{value}\n" for row, value in enumerate(values))


@pytest.mark.parametrize("as_text", [["id"], []])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "Accounts\nExported,2024-03-01\n\n" + CLEAN + "  \n,,,,\n",
        "Accounts,,,,\n,,,,\n" + CLEAN,
        GERMAN,
        "sep=;\n" + GERMAN,
        'id\tnote\tamount\tok\tday\n007\t"a, ""b""\nc"\t1,234.5\tTrue\t1/31/2024\n07\tN/A\t-\tFalse\t2/1/2024\n',
        'id, note, amount, ok, day\n007, "a, ""b""\nc", 1.2345E3, true, 31 Jan 2024,\n 07 ,,, false, 1-Feb-24,\n',
    ],
)
def test_every_spelling_gives_the_same_table(read, text, as_text):
    table = read(text, as_text)
    assert table.rename_columns([name.lower() for name in table.column_names]) == TRUTH
    assert len(read.warnings) == (0 if as_text else 1)  # of the leading zeros


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["1.234", "0.5"], {}, [1.234, 0.5]),
        (["1.234", "0,5"], {}, [1234, 0.5]),
        (["1.234", "7"], {"decimal": ","}, [1234, 7]),
        (["1\xa0234,5", "\u22122"], {}, [1234.5, -2]),
        (["$1,23,456.50", "($2)", "-$3"], {}, [123456.5, -2, -3]),
        (["7%", "0.7 %"], {}, [0.07, 0.007]),
        (["9007199254740993", "?"], {}, [2**53 + 1, None]),
        (["1,5", "about 2", "2,5"], {"types": {"X": "number"}}, [1.5, None, 2.5]),
        (["250", "V57", "NA"], {"types": {"x": "text"}}, ["250", "V57", "NA"]),
        (["NA", "NZ", "?"], {}, ["NA", "NZ", None]),
        (["NA", "EMEA", ""], {}, ["NA", "EMEA", None]),
        (["NA", "red", "None"], {}, [None, "red", "None"]),
        (["10.0.0.1", "192.168.1.20"], {}, ["10.0.0.1", "192.168.1.20"]),
        (["0x1F", "0x20"], {}, ["0x1F", "0x20"]),
        (["01/02/2024"], {"day_first": True}, [dt.date(2024, 2, 1)]),
        (["45306"], {"types": {"x": "date"}}, [dt.date(2024, 1, 15)]),
        (["1/31/24 1:05 PM"], {}, [dt.datetime(2024, 1, 31, 13, 5)]),
        (
            ["9999-12-31", "2024-03-10T02:30:00.25"],
            {},
            [dt.datetime(9999, 12, 31), dt.datetime(2024, 3, 10, 2, 30, 0, 250_000)],
        ),
        (
            ["2024-01-15 10:30:00+02:00", "2024-01-15 10:30:00 +0200"],
            {},
            [dt.datetime(2024, 1, 15, 8, 30, tzinfo=dt.UTC)] * 2,
        ),
        (["[1, 2.5]", "[]", ""], {}, [[1, 2.5], [], None]),
    ],
)
def test_values(read, values, options, expected):
    assert read(column(*values), **options)["x"].to_pylist() == expected


def test_other_columns_settle_what_one_leaves_open(read):
    table = read("id;a;b;c;d\n1;1.234;0,5;01/02/2024;31/01/2024\n")
    assert table.select(["a", "c"]).to_pylist() == [{"a": 1234, "c": dt.date(2024, 2, 1)}]
    assert read(column("1.234", separator=","))["x"].to_pylist() == [1.234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("7", "1.234"), "'1.234' on line 3 .*csv.decimal"),
        (column('"1,234"', separator=","), "'1,234' on line 2 .*csv.decimal"),
        ('id,x,codes\n1,1.234,"1,2"\n', "'1.234' on line 2 .*csv.decimal"),
        (column("1.5", "2,5"), "on line . .*csv.types"),
        (column("01/01/2024", "01/02/2024"), "'01/02/2024' on line 3 .*csv.day_first"),
        (column("2024-01-31", "2024-02-31"), "'2024-02-31' on line 3"),
        (column("250", "V57", "8"), "'V57' on line 3 .*csv.types: {x: text}"),
        (column("$5", "€5"), "'€5' on line 3 .* but also '.5'"),
        ("id,x\n1,2\n1.23E+17,3\n", "'1.23E.17' on line 3 .*spreadsheet"),
        ('id,x,y\n1,"a\nb",c\n2,b\n3,a,c\n', "Line 4 .* has 2 cells"),
        ("id,x\n1,2\n2,3,4\n3,4\n", "Line 3 .* has 3 cells"),
        ("id,x\n1,2\n2,3,\n3,4\n", "Line 3 .* has 3 cells"),
        ("id,x\n1,2\n2,3,4,5,6\n3,4\n", "Line 3 .* has 5 cells"),
        ('id,x\n1,a\n"2,b\n3,c\n', "Line 3 .* quote"),
        ('id,x\n1,"a\n2,"b"\n3,c\n', "Line 2 .* quote"),
        ("1,a\n2,b\n", "no header.*csv.header"),
        (",X1\nkey,limit\n1,2\n2,3\n", "line 2 .*csv.skip_rows: 1"),
        ("id,x\n1,2\n2,3\nTotal,5\n", "Line 4 .* totals"),
        ("id,x,X\n1,2,3\n", "several columns called 'X'"),
        ("id,x\n1,é\n".encode("cp1252"), "not UTF-8.*csv.encoding"),
        ("id,x\n1,a\n".encode("utf-16-le"), "not UTF-8.*csv.encoding"),
        ("\n\n", "is empty"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_the_layout(read):
    assert read("1,é\n".encode("utf-16"), encoding="utf-16", header=["id", "x"]).to_pydict() == {
        "id": ["1"],
        "x": ["é"],
    }
    assert read("a b\nc d\n1 2\n", [], skip_rows=1, separator=" ").to_pydict() == {"c": [1], "d": [2]}
    assert read("1,2\n", [], header=False).column_names == ["column1", "column2"]
    assert read("1,2\n3,4\n", [], header=True).column_names == ["1", "2"]


@pytest.mark.parametrize(("value", "warning"), [("02134", "codes"), ("12 kg", "units"), ("45306", "date")])
def test_a_doubtful_type_is_never_chosen_silently(read, value, warning):
    read(column(value))
    assert warning in read.warnings[0]


def test_a_column_that_does_not_matter_is_never_refused(read):
    table = read("id;x;x;n\n1;1.234;a;5\n", only=[])
    assert table.to_pydict() == {"id": ["1"], "x": ["1.234"], "n": [5]}
    assert not read.warnings


def test_row_numbers_with_no_name_are_used_only_when_asked_for(read):
    assert read(",id\n0,a\n").column_names == ["id"]
    assert read(",x\n0,a\n", ["column1"]).to_pydict() == {"column1": ["0"], "x": ["a"]}


def test_types_go_by_every_row(read, monkeypatch):
    monkeypatch.setattr(delimited, "_CELLS_AT_ONCE", 300)
    assert read(column(*["1"] * 999, "2,5"))["x"].to_pylist() == [1] * 999 + [2.5]
    assert read(column(*["1.234"] * 999, "2,5"))["x"].to_pylist() == [1234] * 999 + [2.5]
    assert read(column(*[""] * 999, "true"))["x"].type == pa.bool_()
    assert read(column(*["1"] * 400, *["red"] * 600))["x"].type == pa.string()
    with pytest.raises(InputError, match="'V57' on line 1001"):
        read(column(*["1"] * 999, "V57"))


def test_a_folder_binds_by_name(tmp_path):
    for day in "12":
        (tmp_path / f"day={day}").mkdir()
    (tmp_path / "day=1/a.csv").write_text("id,a.b `c` 名\n1,2\n", encoding="utf-8")
    (tmp_path / "day=2/b.TSV.gz").write_bytes(gzip.compress("A.B `c` 名\tID\n0.5\t2\n".encode()))
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "empty.csv").touch()
    assert is_text_file(tmp_path)
    expected = {"id": ["1", "2"], "a.b `c` 名": [2, 0.5], "day": [1, 2]}
    assert read_text_table(tmp_path, as_text=["id"]).to_pydict() == expected
    (tmp_path / "day=2/c.csv").write_text("id\n3\n")
    with pytest.raises(InputError, match=r"c\.csv lacks 'a\.b"):
        read_text_table(tmp_path, as_text=["id"])
    (tmp_path / "d.parquet").touch()
    assert not is_text_file(tmp_path)
    assert not is_text_file("warehouse.data")


def test_json_lines(read):
    lines = (
        '{"id": 12345678901234567890123, "x": 1.234, "at": {"city": "Oslo"}}\n\n{"tags": ["a"], "ID": "07", "x": null}'
    )
    assert read(lines, name="t.jsonl").to_pydict() == {
        "id": ["12345678901234567890123", "07"],
        "x": [1.234, None],
        "at.city": ["Oslo", None],
        "tags": [None, ["a"]],
    }
    with pytest.raises(InputError, match=r"Line 2 .* not a JSON object"):
        read('{"id": 1}\n{"id": ', name="t.jsonl")


@pytest.mark.parametrize("text", ["007\n07\n", "Known fraud\n\nID\n007\n07", "why;id\n1.234;007\n01/02/2024;07\n"])
def test_a_list_takes_nothing_from_the_inputs_options(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    options = FileOptions(separator="|", skip_rows=2, header=False, encoding="utf-16", types={"x": "text"})
    assert id_lists.for_pandas(tmp_path / "list.txt", ["id"], options).to_dict("list") == {"id": ["007", "07"]}


@pytest.mark.parametrize("header", ["", "id\n"])
def test_a_listed_id_may_hold_a_bar(tmp_path, header):
    (tmp_path / "list.csv").write_text(f"{header}auth0|1\nauth0|2\n")
    assert id_lists.for_pandas(tmp_path / "list.csv", ["id"]).id.tolist() == ["auth0|1", "auth0|2"]


def test_reading_never_imports_spark():
    code = "import sys, pu_spark.store.id_lists; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


ROWS = st.tuples(
    st.text("0123456789", min_size=1, max_size=25),
    st.text('ab ,;|\t"\n名\\', max_size=8).map("x{}x".format),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.datetimes(dt.datetime(1000, 1, 1)),
)


@given(
    st.lists(ROWS, min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, separator, decimal, line_end):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end)
    writer.writerow(["id", "words", "whole", "real", "truth", "time"])
    writer.writerows([*row[:3], repr(row[3]).replace(".", decimal), *row[4:]] for row in rows)
    path = tmp_path_factory.mktemp("round") / "t.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_text_table(path, FileOptions(decimal=decimal), ["id"])
    assert [tuple(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "id,a\nx,u\nid,a\ny,v\n", "repeats its header"),
        ("t.csv", "id,a,b\nx,u,2\ny,v,3\nTotal,-,5\n", "row of totals"),
        ("t.csv", "id,born\n1,31/01/65\n2,15/02/72\n", "either century"),
        ("t.jsonl", '{"id": 1, "a": "\\ud83d"}\n', "half of a character"),
    ],
)
def test_what_would_pass_for_good_data_is_refused(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name=name)


@pytest.mark.parametrize(
    "values",
    [["5", "7", "unknown", "unknown", "unknown"], ["USD 5", "USD 7.5"], ["1.5", "02134"], ["1" * 20, "1" * 21]],
)
def test_digits_that_stay_text_are_warned_of(read, values):
    assert read("id;a\n" + "".join(f"{at};{value}\n" for at, value in enumerate(values)))["a"].to_pylist() == values
    assert "csv.types" in read.warnings[0]
