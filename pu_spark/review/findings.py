"""What an answered audit says, as rows of `metrics`, and whether a later run may rely on it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pu_spark.core.contracts import Metric
from pu_spark.estimates.ranking import wilson
from pu_spark.review.audit import Count, Tally, hidden_value

_RELIABLE_ANSWERED_SHARE = 0.9
_FEWEST_HITS = 15
_WIDEST_FACTOR = 3.0  # between the estimate and either end of its interval

# The metrics that hold a finding's parts.
_HIDDEN = {False: "hidden_positives", True: "hidden_wrong_labels"}
_ESTIMATES = {"prior": "audit_prior", "wrong_rate": "wrong_label_rate", "hidden_value": "hidden_value"}
_COUNTS = ("drawn", "answered", "hits", "unanswered_top", "verdicts_to_halve")


@dataclass(frozen=True)
class Findings:
    hidden: Count  # positives among the unlabeled rows, or wrong labels among the rows that had no answer
    drawn: int  # at random; the top rows are not counted here or in the next two
    answered: int
    hits: int
    unanswered_top: int
    verdicts_to_halve: int
    is_of_labels: bool = False  # the job finds wrong labels
    recent_days: float | None = None  # the window that the audit describes, if not the whole table
    prior: Count | None = None  # known and hidden positives, as a share of all rows
    wrong_rate: Count | None = None  # the share of wrong labels
    hidden_value: Count | None = None

    @classmethod
    def of(
        cls,
        strata: np.ndarray,
        probabilities: np.ndarray,
        verdicts: np.ndarray,
        row_counts: Mapping[str, int],
        worths: np.ndarray | None = None,
        is_of_labels: bool = False,
        recent_days: float | None = None,
    ) -> Self:
        """Stratum 0 is the top of the queue, which is listed whole. `row_counts` are the audited run's."""
        tally = Tally.of(strata, probabilities, verdicts)
        hidden = tally.count()
        drawn, top = verdicts[strata > 0], verdicts[strata == 0]

        def share(known: float, rows: float) -> Count:
            return Count(*((known + count) / rows for count in hidden))

        prior = wrong_rate = None
        if is_of_labels and (recent_days is not None or "labeled" not in row_counts):
            wrong_rate = share(0, tally.rows.sum())
        elif is_of_labels:
            wrong_rate = share(row_counts.get("answered_wrong", 0), row_counts["labeled"])
        elif recent_days is None and "labeled" in row_counts:
            prior = share(row_counts["labeled"], row_counts["input"])
        return cls(
            hidden=hidden,
            drawn=len(drawn),
            answered=int((~np.isnan(drawn)).sum()),
            hits=int((drawn == 1).sum()),
            unanswered_top=int(np.isnan(top).sum()),
            verdicts_to_halve=tally.verdicts_to_halve(),
            is_of_labels=is_of_labels,
            recent_days=recent_days,
            prior=prior,
            wrong_rate=wrong_rate,
            hidden_value=None if worths is None else hidden_value(strata, probabilities, verdicts, worths),
        )

    def metrics(self) -> list[Metric]:
        metrics = [Metric(_HIDDEN[self.is_of_labels], *self.hidden)]
        metrics += [Metric(f"audit_{name}", getattr(self, name)) for name in _COUNTS]
        metrics += [Metric(metric, *getattr(self, name)) for name, metric in _ESTIMATES.items() if getattr(self, name)]
        if self.recent_days is not None:
            metrics.append(Metric("audit_recent_days", self.recent_days))
        return metrics

    @classmethod
    def from_metrics(cls, metrics: Iterable[Mapping]) -> Self | None:
        """None for a run whose verdicts give no estimate, as they answer only its top."""
        found = {row["metric"]: Count(row["value"], row["lower"], row["upper"]) for row in metrics}
        if "audit_drawn" not in found:
            return None
        is_of_labels = _HIDDEN[True] in found
        parts: dict[str, Any] = {name: int(found[f"audit_{name}"].value) for name in _COUNTS}
        parts |= {name: found.get(metric) for name, metric in _ESTIMATES.items()}
        recent_days = found["audit_recent_days"].value if "audit_recent_days" in found else None
        return cls(found[_HIDDEN[is_of_labels]], is_of_labels=is_of_labels, recent_days=recent_days, **parts)

    @property
    def is_reliable(self) -> bool:
        return self.answered >= _RELIABLE_ANSWERED_SHARE * self.drawn

    @property
    def is_precise(self) -> bool:
        """Enough to serve as a prior."""
        value, lower, upper = self.hidden
        is_narrow = upper <= _WIDEST_FACTOR * value and value <= _WIDEST_FACTOR * lower
        return self.is_reliable and self.prior is not None and self.hits >= _FEWEST_HITS and is_narrow

    def _estimates(self) -> list[str]:
        """A sentence for each estimate. While most answers are missing, only its range is given."""
        window = "" if self.recent_days is None else f" of the last {self.recent_days:g} days"
        is_early = 2 * self.answered < self.drawn

        def sentence(count: Count, spell: Callable[[float], str], sure: str, unsure: str) -> str:
            value, lower, upper = map(spell, count)
            if is_early:
                return f"So far, {unsure.format(f'between {lower} and {upper}')}."
            return f"{sure.format(value)} (95% interval {lower} to {upper})."

        if self.wrong_rate:
            labels = "{} of the labels" + (f"{window} that were not yet reviewed" if window else "")
            return [sentence(self.wrong_rate, "{:.1%}".format, f"About {labels} are wrong", f"{labels} may be wrong")]
        rows = "{} of the unlabeled rows" + window
        said = [sentence(self.hidden, "{:,.0f}".format, f"About {rows} are positive", f"{rows} may be positive")]
        if self.hidden_value:
            said.append(sentence(self.hidden_value, money, "They are worth about {}", "they may be worth {}"))
        return said

    def sentences(self) -> list[str]:
        said = self._estimates()
        if not self.is_reliable:
            said.append(
                f"That is unreliable: {self.drawn - self.answered:,} of the {self.drawn:,} audit rows have no verdict, "
                "and cases that are left open are seldom like those that get answered."
            )
        if self.unanswered_top:
            said.append(f"{self.unanswered_top:,} of the top rows have no verdict, which widens the interval.")
        if self.verdicts_to_halve:
            said.append(f"About {self.verdicts_to_halve:,} more verdicts would halve the interval's width.")
        return said


def money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def hit_rate(verdicts: np.ndarray) -> list[Metric]:
    """`queue_hit_rate`, the share of hits among the top rows that have an answer. Empty while none has."""
    answered = verdicts[~np.isnan(verdicts)]
    if not len(answered):
        return []
    return [Metric("queue_hit_rate", float(answered.mean()), *wilson(answered.mean(), len(answered)))]
