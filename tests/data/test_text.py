import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pu_spark.core.errors import InputError
from pu_spark.data.text import TextColumns, TextFile, TextOptions, delimited, has_text_ending, read_text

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


def save(path, text, **partition):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return TextFile(path, path.name, partition)


def read_all(files, columns, warn=pytest.fail, most_rows=None, **options):
    return pa.concat_tables(read_text(files, TextOptions(**options), columns, warn, most_rows))


@pytest.fixture
def read(tmp_path):
    def read(text, ids=("id",), name="t.csv", features=None, **options):
        columns = TextColumns(ids, features=features)
        return read_all([save(tmp_path / name, text)], columns, read.warnings.append, **options)

    read.warnings = []
    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 1000)


def column(*values, separator=";"):
    return f"id{separator}x\n" + "".join(f"r{row}{separator}{value}\n" for row, value in enumerate(values))


@pytest.mark.parametrize("ids", [["id"], []])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "Accounts\nExported,2024-03-01\n\n" + CLEAN + "  \n,,,,\n",
        "Accounts,,,,\n,,,,\n" + CLEAN,
        CLEAN.replace("note", '"note\n"').replace("007", "007\0"),
        GERMAN,
        "sep=;\n" + GERMAN,
        'id\tnote\tamount\tok\tday\n007\t"a, ""b""\nc"\t1,234.5\tTrue\t1/31/2024\n07\tN/A\t-\tFalse\t2/1/2024\n',
        'id, note, amount, ok, day\n007, "a, ""b""\nc", 1.2345E3, true, 31 Jan 2024,\n 07 ,,, false, 1-Feb-24,\n',
    ],
)
def test_every_spelling_gives_the_same_table(read, text, ids):
    table = read(text, ids)
    assert table.rename_columns([name.lower() for name in table.column_names]) == TRUTH
    assert len(read.warnings) == (0 if ids else 1)  # of the leading zeros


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
        (["2024-02-31", "31/01/2024"], {"types": {"x": "date"}}, [None, dt.date(2024, 1, 31)]),
        (["45306.5"], {"types": {"x": "date"}}, [dt.datetime(2024, 1, 15, 12)]),
        (["[1, 2.5]", "[]", ""], {}, [[1, 2.5], [], None]),
    ],
)
def test_values(read, values, options, expected):
    assert read(column(*values), **options)["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("value", "other", "expected"),
    [
        ("1.234", "2.000,5", 1234),
        ("1.234", "2,50 €", 1234),
        ("1.234", "0,05", 1234),
        ("1.234", "-2.5", 1.234),
        ("1,234", "3.14159", 1234),
        ("01/02/2024", "31/01/2024", dt.date(2024, 2, 1)),
        ("01/02/2024", "01/31/2024", dt.date(2024, 1, 2)),
    ],
)
def test_a_column_that_can_be_nothing_else_settles_another(read, value, other, expected):
    assert read(f"id;x;other\n1;{value};{other}\n")["x"].to_pylist() == [expected]


@pytest.mark.parametrize("other", ["1,2;a", "0,5;a", "101,102,103;a", "1.2;a", "01.2024;a", "2,5 €;0.5"])
def test_lists_versions_and_contradictions_choose_no_decimal_mark(read, other):
    with pytest.raises(InputError, match=r"'x' holds '2\.375' on line 2 of t\.csv.*csv\.decimal"):
        read(f"id;x;y;z\n1;2.375;{other}\n")


@pytest.mark.parametrize("other", ["31.01.2024;a", "31-01-2024;a", "24/01/15;a", "31/01/2024;01/31/2024"])
def test_dates_that_are_written_otherwise_choose_no_day_order(read, other):
    with pytest.raises(InputError, match=r"'x' holds '01/02/2024' .*csv\.day_first"):
        read(f"id;x;y;z\n1;01/02/2024;{other}\n")


def test_commas_between_cells_show_a_decimal_point(read):
    assert read(column("1.234", separator=","))["x"].to_pylist() == [1.234]
    assert read('id,x,y\n1,"1,234",0.5\n')["x"].to_pylist() == [1234]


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
        ('"id"s,x\nk,a\nm,b\n', "Line 1 .* quote"),
        ('"id,x\n1,a\n', "Line 1 .* quote"),
        ("1,a\n2,b\n", "no header.*csv.header"),
        (",X1\nkey,limit\n1,2\n2,3\n", "line 2 .*csv.skip_rows: 1"),
        ("id,x\n1,2\n2,3\nTotal,5\n", "Line 4 .* totals"),
        ("id,x,X\n1,2,3\n", "several columns called 'X'"),
        ("id,x\n1,é\n".encode("cp1252"), "not UTF-8.*csv.encoding"),
        ("id,x\n1,a\n".encode("utf-16-le"), "not UTF-8.*csv.encoding"),
        ("\n\n", "is empty"),
        ("1;1,5;2,5\n2;2,5;3,5\n", "csv.separator"),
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
    table = read("id;x;x;n\n1;1.234;a;5\n", features=[])
    assert table.to_pydict() == {"id": ["1"], "x": ["1.234"], "n": [5]}
    assert not read.warnings


def test_row_numbers_with_no_name_are_used_only_when_asked_for(read):
    assert read(",id\n0,a\n").column_names == ["id"]
    assert read(",x\n0,a\n", ["column1"]).to_pydict() == {"column1": ["0"], "x": ["a"]}


def test_types_go_by_every_row(read, small_blocks):
    assert read(column(*["1"] * 999, "2,5"))["x"].to_pylist() == [1] * 999 + [2.5]
    assert read(column(*["1.234"] * 999, "2,5"))["x"].to_pylist() == [1234] * 999 + [2.5]
    assert read(column(*[""] * 999, "true"))["x"].type == pa.bool_()
    assert read(column(*["1"] * 400, *["red"] * 600))["x"].type == pa.string()
    with pytest.raises(InputError, match="'V57' on line 1001"):
        read(column(*["1"] * 999, "V57"))


def test_a_block_may_end_within_a_quoted_cell(read, small_blocks):
    notes = [f"a{row}\n\n12;b\nc" for row in range(500)]
    text = column(*(f'"{note}"' for note in notes))
    assert read(text)["x"].to_pylist() == notes
    with pytest.raises(InputError, match=r"Line 2002 .* quote"):
        read(text + 'r;"open\n' + "r;a\n" * 1000)


def test_a_big_file_comes_in_parts_of_one_schema(tmp_path, small_blocks):
    file = save(tmp_path / "t.csv", column(*[""] * 500, *["1"] * 500, "0.5"))
    parts = list(read_text([file], TextOptions(), TextColumns(["id"]), pytest.fail))
    assert max(map(len, parts)) < 500
    assert {part["x"].type for part in parts} == {pa.float64()}


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv", 'id,x\n1,5\n\n2,6\n3,V57\n4\n5,"open'), ("t.jsonl", '{"id": 1, "x": 5}\n\n{"id": 2, "x": 6}\n{"id": ')],
)
def test_most_rows_stops_before_later_rows_and_files(tmp_path, name, text):
    files = [save(tmp_path / name, text), TextFile(tmp_path / "absent.csv", "absent.csv")]
    assert read_all(files, TextColumns(["id"]), most_rows=2).to_pydict() == {"id": ["1", "2"], "x": [5, 6]}


def test_a_header_alone_gives_a_table_with_no_rows(read):
    assert read("id,x").to_pydict() == {"id": [], "x": []}


def test_files_bind_by_name(tmp_path):
    files = [
        save(tmp_path / "a.csv", "id,a.b `c` 名\n1,2\n", day="1"),
        save(tmp_path / "empty.csv", ""),
        save(tmp_path / "b.TSV.gz", gzip.compress("A.B `c` 名\tID\n0.5\t2\n".encode()), day=None),
    ]
    expected = {"id": ["1", "2"], "a.b `c` 名": [2, 0.5], "day": [1, None]}
    assert read_all(files, TextColumns(["id"])).to_pydict() == expected


@pytest.mark.parametrize(
    ("first", "name", "second", "option"),
    [
        ("id;x\n1;0,5\n", "b.csv", "id,x\n2,1.234\n", "decimal"),
        ("id,x\n1,0.5\n", "b.csv", "id;x\n2;1.234\n", "decimal"),
        ("id,x\n1,1.234\n1,0.5\n", "b.csv", "id;x\n2;1.234\n", "decimal"),
        ("id;x;y\n1;7;2,50 €\n", "b.csv", "id,x,y\n2,1.234,3 €\n", "decimal"),
        ("id;x;y\n1;0,5;1\n", "b.csv", "id;x;y\n2;1.234;2.5\n", "decimal"),
        ("id;x;y\n1;0,5;31.01.2024\n", "b.csv", "id;x;y\n2;1.234;01/31/2024\n", "decimal"),
        ('id,x\n1,"0,5"\n', "b.jsonl", '\n{"id": 2, "x": 1.234}', "decimal"),
        ("id;x\n1;31/01/2024\n", "b.csv", "id,x\n2,01/02/2024\n", "day_first"),
        ("id,x\n1,31-01-2024\n", "b.csv", "id,x\n2,01/02/2024\n", "day_first"),
        ("id,x,y\n1,31/01/2024,\n", "b.csv", "id,x,y\n2,01/02/2024,01/31/2024\n", "day_first"),
    ],
)
def test_a_file_settles_nothing_in_one_that_is_written_otherwise(tmp_path, first, name, second, option):
    files = [save(tmp_path / "a.csv", first), save(tmp_path / name, second)]
    with pytest.raises(InputError, match=f"'x' holds .* on line 2 of {name}.*csv.{option}"):
        read_all(files, TextColumns(["id"]))


@pytest.mark.parametrize(
    ("first", "second", "options", "expected"),
    [
        ("id;x\n1;0,5\n", "id;x\n2;1.234\n", {}, [0.5, 1234]),
        ("id,x\n1,31/01/2024\n", "id,x\n2,01/02/2024\n", {}, [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]),
        ("id,x\n1,0.5\n", "id;x\n2;1.234\n3;2.5\n", {}, [0.5, 1.234, 2.5]),
        ("id,x\n1,0.5\n", "id;x\n2;1.234\n", {"decimal": "."}, [0.5, 1.234]),
    ],
)
def test_a_file_is_settled_by_its_like_by_itself_or_by_the_option(tmp_path, first, second, options, expected):
    files = [save(tmp_path / "a.csv", first), save(tmp_path / "b.csv", second)]
    assert read_all(files, TextColumns(["id"]), **options)["x"].to_pylist() == expected


def test_a_column_of_only_some_files_is_missing_in_the_others(tmp_path):
    files = [save(tmp_path / "a.csv", "id\n1\n"), save(tmp_path / "b.csv", "id,x,day,tags\n2,5,31 Jan 2024,[1]\n")]
    warnings = []
    table = read_all(files, TextColumns(["id"]), warnings.append)
    assert table.to_pylist() == [
        {"id": "1", "x": None, "day": None, "tags": None},
        {"id": "2", "x": 5, "day": dt.date(2024, 1, 31), "tags": [1]},
    ]
    assert len(warnings) == 1
    assert "a.csv lacks 'x'" in warnings[0]


@pytest.mark.parametrize(("text", "absent"), [("id,fraud\n2,1\n", "s"), ("key,s\n2,1\n", "id")])
def test_a_file_without_an_id_or_the_label_is_named(tmp_path, text, absent):
    files = [save(tmp_path / "a.csv", "id,s\n1,0\n"), save(tmp_path / "b.csv", text)]
    with pytest.raises(InputError, match=f"b.csv lacks the column '{absent}'"):
        read_all(files, TextColumns(["id"], label="s"))


def zipped(data, names=("t.csv",)):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return packed.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_compressed_text_loads_only_if_it_is_whole(read, ending):
    name = f"t.csv.{ending}"
    packed = COMPRESSORS[ending](CLEAN.encode())
    assert has_text_ending(name)
    assert not has_text_ending(f"t.parquet.{ending}")
    assert read(packed, name=name) == TRUTH
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(packed[:-12], name=name)


def test_an_archive_of_several_files_is_refused(read):
    with pytest.raises(InputError, match="holds 2 files"):
        read(zipped(CLEAN, ["a.csv", "b.csv"]), name="t.csv.zip")


def test_paths_may_hold_any_character(tmp_path, monkeypatch):
    folder = tmp_path / "set [v2] *?'\"%20#=x"
    path = save(folder / "copy", gzip.compress(CLEAN.encode())).path
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert read_all([TextFile(path, "s3://bucket/t.csv.gz")], TextColumns(["id"])) == TRUTH


def test_quotes_may_be_escaped_as_spark_does(read):
    assert read('id,x\n1,"a, \\"b\\" c"\n')["x"].to_pylist() == ['a, "b" c']


def test_a_lone_backslash_is_kept_beside_escaped_quotes(read):
    cells = [r'"a \"b\""', r'"C:\dir"', r'"C:\\dir\\"', r"\\host\share", '"a\nb\\c \\"d\\""']
    assert read(column(*cells))["x"].to_pylist() == ['a "b"', r"C:\dir", "C:\\dir\\", r"\\host\share", 'a\nb\\c "d"']


def test_a_quote_within_a_bare_cell_opens_nothing(read):
    text = column(r'"a \"b\""', '5" disk', r'"C:\\dir"')
    assert read(text)["x"].to_pylist() == ['a "b"', '5" disk', r"C:\dir"]


@pytest.mark.parametrize("separator", ",\t|")
@pytest.mark.parametrize("ids", [["id"], []])
def test_a_separator_that_breaks_the_quotes_is_passed_over(read, separator, ids):
    text = column(*"abcde", '"x;""名;x"', separator=separator)
    assert read(text, ids)["x"].to_pylist() == [*"abcde", 'x;"名;x']


def test_spaces_may_follow_a_closing_quote(read):
    text = 'id,x\n"1" ,"a ""b"" , c" \n"2"  , "say ""hi""" \n'
    assert read(text).to_pydict() == {"id": ["1", "2"], "x": ['a "b" , c', 'say "hi"']}


@pytest.mark.parametrize("text", ["id\tx\n1\ta,b,c\n2\ta,b,c\n", 'id;x\n1;a,b,c\n2;"a,b,c"\n'])
def test_commas_within_cells_are_not_taken_for_the_separator(read, text):
    assert read(text)["x"].to_pylist() == ["a,b,c"] * 2


@pytest.mark.parametrize("value", ["\\\\host\\\\share", "C:\\temp\\", '{"a": "b \\"c\\""}'])
def test_a_backslash_is_otherwise_kept(read, value):
    quoted = '"' + value.replace('"', '""') + '"'
    assert read(column(quoted, quoted))["x"].to_pylist() == [value, value]


def test_an_endless_line_is_refused(read):
    with pytest.raises(InputError, match=r"Line 2 .* too long"):
        read(column("x" * 20_000_000))


def test_options_may_come_as_typed():
    typed = TextOptions(header="true", day_first="no", skip_rows="3", separator="tab")
    assert typed == TextOptions(header=True, day_first=False, skip_rows=3, separator="\t")
    assert TextOptions(header="false").header is False
    assert TextOptions(header="y").header == ["y"]
    assert TextOptions(header=["no", "1"]).header == ["no", "1"]


def test_floats_are_correctly_rounded(read):
    random = np.random.default_rng(0)
    floats = (random.normal(size=3000) * 10.0 ** random.integers(-300, 300, 3000)).tolist()
    assert read(column(*floats))["x"].to_pylist() == floats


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
    file = save(tmp_path / "list.txt", text)
    options = TextOptions(separator="|", skip_rows=2, header=False, encoding="utf-16", types={"x": "text"})
    (table,) = read_text([file], options.for_lists(), TextColumns(["id"], features=()), pytest.fail)
    assert table.columns[-1].to_pylist() == ["007", "07"]


@pytest.mark.parametrize("header", ["", "id\n"])
def test_a_listed_id_may_hold_a_bar(read, header):
    assert read(f"{header}auth0|1\nauth0|2\n", features=()).to_pydict() == {"id": ["auth0|1", "auth0|2"]}


def test_importing_the_options_loads_neither_spark_nor_duckdb():
    code = "import sys, pu_spark.data.text; sys.exit('pyspark' in sys.modules or 'duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


ROWS = st.tuples(
    st.text("0123456789", min_size=1, max_size=25),
    st.text('ab ,;|\t"\n名\\', max_size=8).map("x{}x".format),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.datetimes(dt.datetime(1000, 1, 1)),
)


@settings(max_examples=60, derandomize=True, deadline=None)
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
    file = save(tmp_path_factory.mktemp("round") / "t.csv", text.getvalue())
    table = read_all([file], TextColumns(["id"]), lambda warning: None, decimal=decimal)
    assert [tuple(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "id,a\nx,u\nid,a\ny,v\n", "repeats its header"),
        ("t.csv", "id,a,b\nx,u,2\ny,v,3\nTotal,-,5\n", "row of totals"),
        ("t.csv", "id,born\n1,31/01/65\n2,15/02/72\n", "either century"),
        ("t.jsonl", '{"id": 1, "a": "\\ud83d"}\n', "half of a character"),
        ("t.jsonl", '{"id": 1, "a": 1, "a": 2}\n', "Line 1 .* twice"),
        ("t.jsonl", '{"id": 1, "a": 1, "A": 2}\n', "Line 1 .* twice"),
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
