"""What the tables hold about one run."""

import json
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow.compute as pc

from pu_spark.data.ids import as_tuples
from pu_spark.report.progress import NightOfReview, Progress
from pu_spark.review.audit import Count
from pu_spark.review.findings import Findings
from pu_spark.store.outputs import Outputs, PastRun, RunKey, id_columns
from pu_spark.store.schemas import values_of

Row = dict[str, Any]

_MOST_CLASSES_SHOWN = 10
_TOP_COLUMNS = ("rank", "score", "is_new", "reasons", "row_value", "given_label", "suggested_label")


class Suggestions(NamedTuple):
    """How many flagged rows have each pair of a given and a suggested class."""

    given: list[str]
    suggested: list[str]
    rows: dict[tuple[str, str], int]  # for the classes that are listed


def metric_family(family: str, values: dict[str, float]) -> list[tuple[str, float]]:
    """The NAME and the value of each metric called `family:NAME`, largest first."""
    prefix = f"{family}:"
    members = [(name.removeprefix(prefix), value) for name, value in values.items() if name.startswith(prefix)]
    return sorted(members, key=lambda member: -member[1])


class Facts:
    """One run's rows in the output tables. Each part is read when the report first asks for it."""

    def __init__(self, outputs: Outputs, run: PastRun) -> None:
        self._outputs = outputs
        self.run = run
        self.profile = outputs.profile(run)
        self.is_pu = run.is_pu
        self.value_column: str | None = json.loads(run.config).get("value") if run.is_pu else None
        self.metrics = {row["metric"]: row for row in self.rows("metrics") if row["value"] is not None}

    def rows(self, table: str) -> list[Row]:
        return self._outputs.rows(self._outputs.view(table, self.run)) if table in self.run.table_versions else []

    def figure(self, metric: str) -> Count | None:
        row = self.metrics.get(metric)
        return Count(row["value"], row["lower"], row["upper"]) if row else None

    def family(self, family: str) -> list[tuple[str, float]]:
        return metric_family(family, {name: row["value"] for name, row in self.metrics.items()})

    @cached_property
    def fitting_run(self) -> PastRun | None:
        return next((run for run in self._outputs.succeeded_runs() if run.run_id == self.run.model_run_id), None)

    @cached_property
    def progress(self) -> Progress:
        return Progress(self._outputs, self.run.run_date)

    @cached_property
    def nights(self) -> list[NightOfReview]:
        return self.progress.nights()

    @cached_property
    def top(self) -> list[Row]:
        if "review_queue" not in self.run.table_versions:
            return []
        queue = self._outputs.store.read(self._outputs.view("review_queue", self.run))
        assert queue is not None
        queue = queue.filter(pc.field("kind") == "top").sort_by("rank")
        columns = {name: values_of(queue, name) for name in _TOP_COLUMNS}
        columns["id"] = [", ".join(map(str, each)) for each in as_tuples(id_columns(queue))]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @cached_property
    def positive_features(self) -> list[Row]:
        found = [row for row in self.rows("positive_features") if row["is_positive_feature"]]
        return sorted(found, key=lambda row: row["unlabeled_rate"] - row["labeled_rate"])

    @cached_property
    def audit(self) -> tuple[RunKey, Findings] | None:
        """This date's, or else the newest earlier one, with reliable ones first."""
        date = self.run.run_date
        audits = [
            (run, findings)
            for run, rows in self._outputs.audit_metrics().items()
            if run[0] <= date and (findings := Findings.from_metrics(rows)) and findings.is_of_labels != self.is_pu
        ]
        return max(audits, key=lambda audit: (audit[0][0] == date, audit[1].is_reliable), default=None)

    @cached_property
    def suggestions(self) -> Suggestions:
        """For the classes that have the most flagged rows."""
        rows = {tuple(json.loads(pair)): int(count) for pair, count in self.family("suggested")}
        sides: list[Counter[str]] = [Counter(), Counter()]
        for pair, count in rows.items():
            for side, name in zip(sides, pair, strict=True):
                side[name] += count
        given, suggested = (sorted(name for name, _ in side.most_common(_MOST_CLASSES_SHOWN)) for side in sides)
        return Suggestions(given, suggested, {(a, b): rows[a, b] for a, b in rows if a in given and b in suggested})

    @cached_property
    def sources(self) -> list[Row]:
        """The categories whose labels disagree with the other columns, worst first."""
        return [
            dict(zip(("column", "category", "action"), json.loads(name), strict=True)) | self.metrics[f"source:{name}"]
            for name, _ in self.family("source")
        ]
