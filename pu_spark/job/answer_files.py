"""The question that a run puts to its reviewers, and the files in which they answer it."""

import json
import tempfile
from pathlib import Path

import pyarrow as pa

from pu_spark.core.errors import InputError
from pu_spark.core.journal import log
from pu_spark.data.files.listing import local_files, table_files
from pu_spark.data.schema import Field, Schema
from pu_spark.data.text import TextColumns, TextOptions, read_text
from pu_spark.data.verdict_files import answer_columns, remark_columns, spare_column
from pu_spark.data.verdict_words import IsItPositive, Question, WhichClass
from pu_spark.data.workbooks import is_workbook, sheets_as_text
from pu_spark.engines.local.engine import LocalEngine, is_delta
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, PastRun


def question_of(outputs: Outputs, run: PastRun) -> Question:
    config = json.loads(run.config)
    if run.is_pu:
        labels = (config.get(key) for key in ("positive_label", "negative_label"))
        return IsItPositive(*(None if label is None else str(label) for label in labels))
    if "classes" not in (profile := outputs.profile(run)):
        raise InputError(f"An earlier release wrote the run of {run.run_date}, with no queue. Run the job again first.")
    return WhichClass(config["label"], profile["classes"])


def question_of_any_queue(outputs: Outputs, newest: PastRun) -> Question:
    """The newest run's question, with the classes of earlier queues too, as their files may still come back."""
    question = question_of(outputs, newest)
    if isinstance(question, IsItPositive):
        return question
    runs = outputs.rows(View("runs", "status = 'succeeded'"), ["profile"])
    earlier = {name for run in runs for name in json.loads(run["profile"]).get("classes", [])}
    return WhichClass(question.column, sorted({*question.classes, *earlier}))


def separate_files(location: str) -> list[str]:
    """The files of a folder or pattern, as each may answer another queue. The parts of one table stay together."""
    found = [] if is_delta(location) else local_files(location)
    is_one_table = any(each.partition or Path(each.path).name.startswith("part-") for each in found)
    if len(found) < 2 or is_one_table:
        return [location]
    return [each.path for each in table_files(found, location) if each.size] or [location]


def open_answers(file: str, options: TextOptions, ids: list[pa.Field], question: Question) -> tuple[pa.Table, Schema]:
    """The rows of a file, folder or pattern. The columns that `verdicts` reads hold what was typed."""
    id_names = [field.name for field in ids]
    names = [*id_names, *map(spare_column, id_names), *answer_columns(question), *remark_columns(ids, question)]
    columns = TextColumns(verbatim=[*names, *(f"'{name}" for name in names)], features=())
    if file.lower().endswith((".xls", ".xlsb", ".ods", ".numbers")):
        raise InputError(f"{file} is in a format that cannot be read. Save it as .xlsx or CSV.")
    paths = [each.path for each in local_files(file)]
    if not paths or not all(map(is_workbook, paths)):
        table = LocalEngine().open(file, options.for_lists(), columns, log.warning).table
        return table.to_arrow(), table.schema
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as scratch:
        sheets = [sheet for path in paths for sheet in sheets_as_text(path, id_names, Path(scratch))]
        rows = pa.concat_tables(read_text(sheets, TextOptions(separator=","), columns, log.warning))
    return rows, Schema(file, [Field(field.name, field.type) for field in rows.schema])
