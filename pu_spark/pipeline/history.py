"""What earlier runs and their verdicts mean for tonight's."""

import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.review.findings import Findings
from pu_spark.store.outputs import Outputs, id_tuples, of_run
from pu_spark.store.schemas import id_fields
from pu_spark.store.tables import View

_COLLAPSE = 0.5
_AUDIT_LIFE = datetime.timedelta(90)
_KEPT = "The earlier results are kept. If this is expected, run again with --force."


class OtherJobError(InputError):
    """The output belongs to another job, so not even a failure is recorded there."""


class History:
    def __init__(self, outputs: Outputs, date: datetime.date) -> None:
        self.outputs, self.date = outputs, date
        self.refresh()

    def refresh(self) -> None:
        """Read the runs again. The verdicts stay as first read, since the run's labels come from them."""
        self.runs, date = self.outputs.succeeded_runs(), self.date
        # Results are guarded against the run that they would replace or follow. Changes are measured from an
        # earlier date, so that a rerun reports the same ones.
        self.standing = next((run for run in self.runs if run.run_date <= date), None)
        self.last_night = next((run for run in self.runs if run.run_date < date), None)

    def model_run_id(self, wanted: str) -> str:
        """A run that scored with a stored model stands for that model."""
        return next((run.model_run_id for run in self.runs if wanted in (run.run_id, "latest")), wanted)

    def check_same_job(self, method: str, input_name: str) -> None:
        earlier = self.standing
        if earlier and earlier.run_date == self.date and (earlier.method, earlier.input) != (method, input_name):
            raise OtherJobError(
                f"{self.outputs.location} already holds {self.date} from {earlier.method} on {earlier.input}. "
                "An output holds one job: choose another `output`, or pass --replace to overwrite that date."
            )

    def check_size(self, method: str, input_name: str, row_counts: dict[str, int]) -> None:
        """Another input for the same date has passed --replace, and is another job. So is another method's label."""
        earlier = self.standing
        if earlier is None or (earlier.run_date == self.date and earlier.input != input_name):
            return
        for name, rows in row_counts.items():
            if rows < _COLLAPSE * earlier.row_counts.get(name, 0) and (name == "input" or method == earlier.method):
                raise InputError(
                    f"There are {rows:,} {name} rows, and there were {earlier.row_counts[name]:,} on "
                    f"{earlier.run_date}. Check that the input is complete. {_KEPT}"
                )

    def check_no_good_results(self, finding: str) -> None:
        """Before publishing a model that is no better than chance."""
        if self.standing and self.outputs.profile(self.standing)["beats_chance"] is not False:
            raise InputError(f"{finding} Check the labels and the features. {_KEPT}")

    @cached_property
    def _verdicts(self) -> pa.Table | None:
        return self.outputs.verdicts()

    def judged(self, verdict: str | None = None) -> pa.Table | None:
        """The ids that have this verdict, or any."""
        if (rows := self._verdicts) is None:
            return None
        rows = rows if verdict is None else rows.filter(pc.field("verdict") == verdict)
        return rows.select([field.name for field in id_fields(rows.schema)]) if len(rows) else None

    def audited_prior(self) -> tuple[datetime.date, Findings] | None:
        """The newest recent audit that is precise enough."""
        for (date, _), metrics in self.outputs.audit_metrics().items() if self._verdicts else []:
            if self.date - _AUDIT_LIFE <= date <= self.date and (findings := Findings.from_metrics(metrics)).is_precise:
                return date, findings
        return None

    def last_queue(self) -> dict[tuple, str]:
        """The kind of each row that the last night listed."""
        run = self.last_night
        rows = run and self.outputs.tables.read(View("audits", of_run(run.run_date, run.run_id)))
        return dict(zip(id_tuples(rows), rows["kind"].to_pylist(), strict=True)) if rows else {}
