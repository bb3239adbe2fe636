"""Keeps one job from taking over another's output, and its verdicts.

Two runs are of the same job when they ask the same question of the same rows: they have the same task, id, `label`,
`positive_label` and `where`. The input's place, the features and the method may change from one date to the next.
"""

import datetime
import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError, listing
from pu_spark.core.secrets import without_secrets
from pu_spark.job.history import History
from pu_spark.job.labeling import LabeledTable
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, PastRun
from pu_spark.store.schemas import RESULTS

_WHOLE_NUMBERS = {pa.int8(): "TINYINT", pa.int16(): "SMALLINT", pa.int32(): "INT", pa.int64(): "BIGINT"}


class OtherJobError(InputError):
    """The output belongs to another job, so not even a failure is recorded there."""


def identity(config: dict[str, Any], task: Task, date: datetime.date) -> dict[str, str]:
    """What makes a job the same job, from its config. A `where` that spells out its own date is the same each night."""
    where = " ".join(without_secrets(config["where"] or "").replace(date.isoformat(), ":run_date").split())
    positive_label = "" if config["positive_label"] is None else str(config["positive_label"]).casefold()
    return {
        "task": "ranking positives" if task == "pu" else "finding wrong labels",
        "label": (config["label"] or "").casefold(),
        "positive_label": {"yes": "true", "no": "false"}.get(positive_label, positive_label),
        "where": where,
    }


def identity_of(run: PastRun) -> dict[str, str]:
    return identity(json.loads(run.config), "pu" if run.is_pu else "noise", run.run_date)


def check_same_job(history: History, own: dict[str, str], method: str, input_name: str) -> None:
    """Refuse an output whose nearest run is of another job, or a date that another method or input wrote."""
    if not history.runs:
        return
    location = history.outputs.location
    nearest = history.standing or history.runs[-1]
    theirs = identity_of(nearest)
    if _spelled_out(theirs["where"], nearest.run_date) == _spelled_out(own["where"], history.date):
        theirs["where"] = own["where"]  # it holds a fixed date, which happens to be one of the two runs' own
    if changes := [f"{key} is {own[key]!r}, and was {theirs[key]!r}" for key in own if own[key] != theirs[key]]:
        raise OtherJobError(
            f"{location} holds another job: tonight's {'; '.join(changes)} on {nearest.run_date}. An output holds one "
            "job. Choose another `output`, or pass --replace once if this is the same job under new settings."
        )
    if nearest.run_date == history.date and (nearest.method, nearest.input) != (method, input_name):
        raise OtherJobError(
            f"{location} already holds {history.date} from {nearest.method} on {nearest.input}. "
            "An output holds one job: choose another `output`, or pass --replace to overwrite that date."
        )


def _spelled_out(where: str, date: datetime.date) -> str:
    return where.replace(":run_date", date.isoformat())


def stored_id_fields(outputs: Outputs, labeled: LabeledTable) -> list[pa.Field]:
    """The id columns as the output's tables hold them. An id may change between text and whole numbers."""
    own = [pa.field(name, labeled.table.schema[name].type) for name in labeled.roles.ids]
    stored = next(filter(None, map(outputs.id_fields, RESULTS)), own)
    mismatch = f"{outputs.location} has the id columns {_described(stored)}, and this input has {_described(own)}"
    advice = "Make the id match, or choose another `output`."
    if [field.name.casefold() for field in stored] != [field.name.casefold() for field in own]:
        raise OtherJobError(f"{mismatch}. {advice}")
    for new, old in zip(own, stored, strict=True):
        if new.type == old.type:
            continue
        if not {new.type, old.type} <= {pa.string(), *_WHOLE_NUMBERS}:
            raise OtherJobError(f"{mismatch}. {advice}")
        if misfits := _misfits(outputs, labeled, new, old):
            raise OtherJobError(f"{mismatch}, which cannot both hold {listing(misfits)}. {advice}")
    return [new.with_type(old.type) for new, old in zip(own, stored, strict=True)]


def _misfits(outputs: Outputs, labeled: LabeledTable, new: pa.Field, old: pa.Field) -> list[str]:
    """A few ids that one of the two types would respell, or could not hold."""
    if old.type == pa.string():
        queued = outputs.store.read(View("audits"), [old.name]) if outputs.id_fields("audits") else None
        texts = pa.array([], pa.string()) if queued is None else queued[old.name]
        return texts.filter(pc.invert(pc.match_substring_regex(texts, r"^(0|-?[1-9]\d*)$")))[:3].to_pylist()
    there_and_back = f"CAST(TRY_CAST(id AS {_WHOLE_NUMBERS[old.type]}) AS STRING)"
    statement = f"SELECT id FROM {{rows}} WHERE {there_and_back} IS DISTINCT FROM CAST(id AS STRING) LIMIT 3"
    return labeled.table.query(statement, {"id": new.name})["id"].to_pylist()


def _described(fields: list[pa.Field]) -> str:
    return ", ".join(f"'{field.name}' ({field.type})" for field in fields)
