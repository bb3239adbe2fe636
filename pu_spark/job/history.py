"""What earlier runs and their verdicts tell tonight's."""

import datetime
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.data.rows import Mark
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, PastRun, id_columns, of_run
from pu_spark.store.schemas import values_of

_MARKS = {
    "pu": {"positive": Mark.CONFIRMED, "negative": Mark.CLEARED, "unsure": Mark.UNSURE},
    "noise": {"answered": Mark.ANSWERED, "unsure": Mark.UNSURE},
}
RECENT = datetime.timedelta(90)  # for which an audit gives the prior, and a reviewed group stays out of the top


class RightLabels(NamedTuple):
    ids: pa.Table  # as `id_texts`
    right: list[str]
    listed: list[str | None]  # each row's label on the last queue that listed it


@dataclass(frozen=True)
class History:
    outputs: Outputs
    date: datetime.date
    runs: list[PastRun]  # newest first
    verdicts: pa.Table | None  # those that are withdrawn too

    @classmethod
    def read(cls, outputs: Outputs, date: datetime.date) -> Self:
        runs = outputs.succeeded_runs()
        return cls(outputs, date, runs, outputs.verdicts() if runs else None)

    def refreshed(self) -> Self:
        """With the runs that have finished since. The verdicts stay, as tonight's labels came from them."""
        return replace(self, runs=self.outputs.succeeded_runs())

    def without_later_verdicts(self) -> Self:
        """Without the verdicts on the queues of later dates, which a backfill could not have known."""
        verdicts = self.verdicts and self.verdicts.filter(pc.field("run_date") <= self.date)
        return replace(self, verdicts=verdicts or None)

    @property
    def standing(self) -> PastRun | None:
        """The run that tonight's would replace or follow. Its results are what the checks protect."""
        return next((run for run in self.runs if run.run_date <= self.date), None)

    @property
    def last_night(self) -> PastRun | None:
        """The newest run of an earlier date. Changes are measured from it, so that a rerun reports the same ones."""
        return next((run for run in self.runs if run.run_date < self.date), None)

    def model_run_id(self, wanted: str, has_time: bool = False) -> str:
        """The run that fitted the model of `wanted`, which is a run's id or `latest`.

        With `time`, a backfill's `latest` is the latest up to its own date.
        """
        runs = self.runs
        if has_time and wanted == "latest" and runs:
            if not self.standing:
                raise InputError(
                    f"No run is dated {self.date} or earlier, so there is no `latest` model for that date."
                )
            runs = [self.standing]
        return next((run.model_run_id for run in runs if wanted in (run.run_id, "latest")), wanted)

    def judged(self, *verdicts: str, since: datetime.date = datetime.date.min) -> pa.Table | None:
        """The `id_texts` that have one of these verdicts, on a queue since a date. None when there are none."""
        if self.verdicts is None:
            return None
        rows = self.verdicts.filter(pc.field("verdict").isin(verdicts) & (pc.field("run_date") >= since))
        return id_texts(id_columns(rows)) if len(rows) else None

    def marks(self, task: Task) -> dict[Mark, pa.Table]:
        return {mark: ids for verdict, mark in _MARKS[task].items() if (ids := self.judged(verdict))}

    def right_labels(self) -> RightLabels | None:
        """The rows that a verdict gives a class. None when there are none."""
        rows = self.verdicts and self.verdicts.filter(pc.field("verdict") == "answered")
        if not rows:
            return None
        ids = id_texts(id_columns(rows))
        last_listed = {}
        if queues := self.outputs.store.read(View("audits")):
            queues = queues.sort_by([("run_date", "ascending"), ("run_id", "ascending")])
            listed_ids = as_tuples(id_texts(id_columns(queues)))
            last_listed = dict(zip(listed_ids, values_of(queues, "given_label"), strict=True))
        return RightLabels(ids, rows["right_label"].to_pylist(), [last_listed.get(each) for each in as_tuples(ids)])

    def listings(self, since: datetime.date) -> list[tuple[tuple, str, int | None]]:
        """For each row of the queues since a date: its `id_texts`, its kind, and the hash of the group it was in."""
        rows = self.outputs.store.read(View("audits", f"run_date >= DATE '{since}'"))
        if not rows:
            return []
        ids = as_tuples(id_texts(id_columns(rows)))
        return list(zip(ids, rows["kind"].to_pylist(), values_of(rows, "group_hash"), strict=True))

    def last_queue(self) -> dict[tuple, str]:
        """The kind of each row that the last night listed, by its `id_texts`."""
        rows = self.last_night and self.outputs.store.read(View("audits", of_run(*self.last_night.key)))
        if not rows:
            return {}
        return dict(zip(as_tuples(id_texts(id_columns(rows))), rows["kind"].to_pylist(), strict=True))
