"""What the tables hold about one run, and what that comes to in plain words."""

import datetime
from functools import cached_property
from typing import Any

from pu_spark.review.drift import LARGE_DRIFT
from pu_spark.review.findings import Findings
from pu_spark.store.outputs import Outputs, PastRun
from pu_spark.store.schemas import id_fields

Row = dict[str, Any]


class Facts:
    def __init__(self, outputs: Outputs, run: PastRun) -> None:
        self._outputs = outputs
        self.run = run
        self.profile = outputs.profile(run)
        self.is_pu = run.is_pu
        self.metrics = {row["metric"]: row for row in self.rows("metrics") if row["value"] is not None}

    def rows(self, table: str) -> list[Row]:
        return self._outputs.rows(self._outputs.view(table, self.run)) if table in self.run.table_versions else []

    def by_name(self, family: str) -> list[tuple[str, float]]:
        """The metrics called `family:NAME`, largest first."""
        named = [(name.partition(":"), row["value"]) for name, row in self.metrics.items()]
        return sorted(((name, value) for (of, _, name), value in named if of == family and name), key=lambda p: -p[1])

    @cached_property
    def top(self) -> list[Row]:
        if "review_queue" not in self.run.table_versions:
            return []
        queue = self._outputs.store.read(self._outputs.view("review_queue", self.run))
        assert queue is not None
        names = [field.name for field in id_fields(queue.schema)]
        rows = [row for row in queue.sort_by("rank").to_pylist() if row["kind"] == "top"]
        return [row | {"id": ", ".join(str(row[name]) for name in names)} for row in rows]

    @cached_property
    def positive_features(self) -> list[Row]:
        found = [row for row in self.rows("positive_features") if row["is_positive_feature"]]
        return sorted(found, key=lambda row: row["unlabeled_rate"] - row["labeled_rate"])

    @cached_property
    def audit(self) -> tuple[datetime.date, Findings] | None:
        """This date's, or else the newest earlier one, with reliable ones first."""
        answered = self._outputs.audit_metrics().items() if self.is_pu else []
        audits = [(date, Findings.from_metrics(rows)) for (date, _), rows in answered if date <= self.run.run_date]
        audits = [(date, findings) for date, findings in audits if findings]
        return max(audits, key=lambda audit: (audit[0] == self.run.run_date, audit[1].is_reliable), default=None)

    def summary(self) -> list[str]:
        said = self._of_ranking() if self.is_pu else self._of_labels()
        if self.profile["beats_chance"] is False:
            said.insert(0, "Do not act on these results: the model did no better than chance.")
        if drifted := [name for name, index in self.by_name("drift") if index > LARGE_DRIFT]:
            said.append(f"{len(drifted)} of the input's columns changed markedly since the last run.")
        if warnings := self.run.warnings:
            said.append(f"The run gave {len(warnings)} warning{'s' * (len(warnings) > 1)}, listed below.")
        return said

    def _of_ranking(self) -> list[str]:
        counts = self.run.row_counts
        fitted = next((run for run in self._outputs.succeeded_runs() if run.run_id == self.run.model_run_id), None)
        known = f"{fitted.row_counts['labeled']:,} known cases" if fitted else "the known cases"
        if self.run.model_run_id != self.run.run_id:
            known += " that a stored model learned from"
        said = [f"{counts['unlabeled']:,} unlabeled rows were ranked by likeness to {known}."]
        if self.top:
            new = sum(row["is_new"] for row in self.top)
            said.append(f"The top {len(self.top):,} are ready for review, and {new:,} of them are new.")
        # After verdicts, plain recall also counts the cases that were found, which tonight's list leaves out.
        family = "remaining_recall" if self.profile["reviewed_rows"] else "recall"
        budgets = [percent for percent in (1, 10) if f"{family}_at_{percent}pct" in self.metrics]
        if budgets and self.profile["beats_chance"]:
            recall = self.metrics[f"{family}_at_{budgets[0]}pct"]["value"]
            said.append(
                f"Reviewing the top {budgets[0]}% would find about {recall:.0%} of the cases that are still hidden if "
                "they resemble the known ones, and fewer if they do not."
            )
        if not self.audit:
            return [*said, "How many cases are still hidden is not known until an audit is answered."]
        date, findings = self.audit
        value, lower, upper = findings.hidden
        if not findings.is_reliable:
            return [*said, f"Too much of the audit of {date} is unanswered to say how many cases are still hidden."]
        return [
            *said,
            f"By the audit of {date}, about {value:,.0f} cases were still hidden before its review, "
            "most likely between "
            f"{lower:,.0f} and {upper:,.0f}.",
        ]

    def _of_labels(self) -> list[str]:
        flagged, labeled = self.run.row_counts["flagged"], self.run.row_counts["labeled"]
        said = [f"{flagged:,} of {labeled:,} labels ({flagged / max(labeled, 1):.1%}) look wrong."]
        if flagged:
            name, rate = self.by_name("flag_rate")[0]
            said.append(f"The label most in doubt is '{name}', with {rate:.1%} of its rows flagged.")
        return [*said, "A flag is a reason to look again: hard cases are flagged too, and no label was changed."]
