"""Refuses a job's own input as a file of answers. Its labels would pass for reviewed, and none be doubted again."""

import json
from pathlib import Path

from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import as_tuples
from pu_spark.data.schema import Schema
from pu_spark.data.text.options import is_among
from pu_spark.data.verdict_files import Answers
from pu_spark.store.outputs import Outputs, PastRun

_SIGNS_OF_REVIEW = ("verdict", "given_label", "reasons")
_ADVICE = "Pass the filled-in queue, or a file of only the id and the answer for the reviewed rows. Nothing was stored."


def check_path(run: PastRun, file: str) -> None:
    source = Path(run.input)  # a local one is stored in full, unlike a catalog's name
    if source.is_absolute() and Path(file).resolve().is_relative_to(source.resolve()):
        raise InputError(f"{file} is the job's input, and not a file of answers. {_ADVICE}")


def check_columns(outputs: Outputs, run: PastRun, schema: Schema) -> None:
    """Refuse a file that has every feature, and no column that only a review would add."""
    config, features = json.loads(run.config), outputs.profile(run).get("columns", [])
    ids = [field.name for field in outputs.id_fields("audits")]
    of_input = [*features, *ids, config["label"] or "", *(config.get("exclude") or [])]
    is_reviewed = any(name in schema and not is_among(name, of_input) for name in _SIGNS_OF_REVIEW)
    if features and all(name in schema for name in features) and not is_reviewed:
        raise InputError(
            f"{schema.table} looks like a copy of the job's input, as it has every feature ({listing(features)}) and "
            f"no column of its own for answers. {_ADVICE}"
        )


def check_labels(outputs: Outputs, run: PastRun, answers: Answers, file: str) -> None:
    """Refuse answers that repeat every label of a noise job's input."""
    if run.is_pu or len(answers) < run.row_counts["labeled"]:
        return
    ids = [field.name for field in outputs.id_fields("label_issues")]
    rows = outputs.store.read(outputs.view("label_issues", run), [*ids, "given_label"])
    assert rows is not None
    labels = zip(as_tuples(rows.select(ids)), rows["given_label"].to_pylist(), strict=True)
    if all(label is None or (each in answers and answers[each].verdict.right_label == label) for each, label in labels):
        raise InputError(f"{file} looks like a copy of the job's input, as it repeats every label. {_ADVICE}")
