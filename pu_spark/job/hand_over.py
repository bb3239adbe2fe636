"""Exports a run's review queue as a file for investigators. It reads only the stored tables."""

import datetime
import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pu_spark.core.errors import InputError
from pu_spark.data.ids import as_tuples
from pu_spark.data.text import TextOptions
from pu_spark.data.verdict_files import answer_columns, remark_columns, texts_of
from pu_spark.data.verdict_words import Question, WhichClass
from pu_spark.job.answer_files import open_answers, question_of
from pu_spark.report.queue_files import write_csv, write_workbook
from pu_spark.report.queue_sheet import queue_sheet
from pu_spark.store.outputs import Outputs, PastRun, id_columns
from pu_spark.store.schemas import id_fields
from pu_spark.store.whole_files import replacing


@dataclass(frozen=True)
class HandedOver:
    date: datetime.date
    rows: int
    answered: int  # of those rows, since the run
    answer_column: str


def export_queue(outputs: Outputs, date: datetime.date | None, path: Path, options: TextOptions) -> HandedOver:
    """Write the queue of a date, or of the newest one, to a .xlsx or .csv file."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"--out must end in .xlsx or .csv, but is {path}.")
    run = outputs.last_run(date)
    queue = _stored_queue(outputs, run)
    question = question_of(outputs, run)
    _check_no_answers(path, options, id_fields(queue.schema), question)
    columns = queue_sheet(queue, run.run_date, question, json.loads(run.config).get("value"))
    try:
        with replacing(path) as partial:
            if path.suffix.lower() == ".csv":
                write_csv(columns, partial)
            else:
                write_workbook(columns, question, _guide(run, question), partial)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    return HandedOver(run.run_date, len(queue), _answered(outputs, queue), question.column)


def _stored_queue(outputs: Outputs, run: PastRun) -> pa.Table:
    queue = outputs.store.read(outputs.view("review_queue", run)) if "review_queue" in run.table_versions else None
    if not queue:
        cause = "It has been pruned" if outputs.is_pruned(run) else "Check `review`, and run that date again"
        raise InputError(f"{outputs.location} holds no review queue of {run.run_date}. {cause}.")
    return queue


def _check_no_answers(path: Path, options: TextOptions, ids: list[pa.Field], question: Question) -> None:
    """Only an empty file, or a queue in which nobody has written an answer or a remark, may be replaced."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    advice = "It was left as it is. Choose another --out, or move it away."
    try:
        rows, schema = open_answers(str(path), options, ids, question)
    except InputError as error:
        raise InputError(f"{path} exists, and may hold answers. {advice} It could not be read: {error}") from None
    if any(any(texts_of(rows, schema, name)) for name in (*answer_columns(question), *remark_columns(ids, question))):
        raise InputError(f"{path} holds answers or notes. {advice}")
    if question.column not in schema and f"'{question.column}" not in schema:
        raise InputError(f"{path} exists, and is not a queue of this job. {advice}")


def _answered(outputs: Outputs, queue: pa.Table) -> int:
    if (verdicts := outputs.verdicts()) is None:
        return 0
    stored = zip(as_tuples(id_columns(verdicts)), verdicts["verdict"].to_pylist(), strict=True)
    return len({each for each, verdict in stored if verdict != "withdrawn"} & set(as_tuples(id_columns(queue))))


def _guide(run: PastRun, question: Question) -> list[str]:
    """The lines of the workbook's second sheet. The possible answers follow them."""
    task = "Choose positive if the row is a real case, and negative if you checked it and it is not."
    if isinstance(question, WhichClass):
        task = "Choose each row's right class, also where given_label is already right."
    return [
        f"Review queue of {run.run_date}",
        f"Answer in the column {question.column}. {task} Choose unsure if you looked and cannot tell.",
        "Work from the top down, without sorting or skipping rows. You can stop anywhere: leave the rest blank.",
        "Some rows are suspects, and others were drawn at random to measure what the list misses. They are mixed, "
        "so that every row gets the same care. The reasons say what to look at first, and are no proof.",
        "A note and your name are optional, and are stored with the answer. Save the file as .xlsx, and send it back.",
        "The answers:",
    ]
