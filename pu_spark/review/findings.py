"""What an answered audit says, as rows of `metrics`, and whether a later run may rely on it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pu_spark.core.contracts import Metric
from pu_spark.review.audit import Count, Tally

_RELIABLE_ANSWERED_SHARE = 0.9
_FEWEST_HITS = 15
_WIDEST_FACTOR = 3.0  # between the estimate and either end of its interval


@dataclass(frozen=True)
class Findings:
    hidden: Count
    prior: Count | None  # known and hidden positives, as a share of all rows
    drawn: int  # at random; the top rows are not counted here or in the next two
    answered: int
    hits: int
    unanswered_top: int
    verdicts_to_halve: int

    @classmethod
    def of(
        cls, strata: np.ndarray, probabilities: np.ndarray, verdicts: np.ndarray, row_counts: Mapping[str, int]
    ) -> Self:
        """Stratum 0 is the top of the queue, which is listed whole. `row_counts` are the audited run's."""
        tally, drawn, top = Tally.of(strata, probabilities, verdicts), verdicts[strata > 0], verdicts[strata == 0]
        hidden, prior = tally.count(), None
        if "labeled" in row_counts:
            prior = Count(*((row_counts["labeled"] + count) / row_counts["input"] for count in hidden))
        counts = len(drawn), (~np.isnan(drawn)).sum(), (drawn == 1).sum(), np.isnan(top).sum()
        return cls(hidden, prior, *map(int, counts), tally.verdicts_to_halve())  # type: ignore[call-arg]

    def metrics(self) -> list[Metric]:
        counts = [Metric(f"audit_{name}", getattr(self, name)) for name in _COUNTS]
        return [Metric("hidden_positives", *self.hidden), *counts] + (
            [Metric("audit_prior", *self.prior)] if self.prior else []
        )

    @classmethod
    def from_metrics(cls, metrics: Iterable[Mapping]) -> Self:
        found = {row["metric"]: Count(row["value"], row["lower"], row["upper"]) for row in metrics}
        counts = {name: int(found[f"audit_{name}"].value) for name in _COUNTS}
        return cls(found["hidden_positives"], found.get("audit_prior"), **counts)

    @property
    def is_reliable(self) -> bool:
        return self.answered >= _RELIABLE_ANSWERED_SHARE * self.drawn

    @property
    def is_precise(self) -> bool:
        """Enough to serve as a prior."""
        value, lower, upper = self.hidden
        is_narrow = upper <= _WIDEST_FACTOR * value and value <= _WIDEST_FACTOR * lower
        return self.is_reliable and self.prior is not None and self.hits >= _FEWEST_HITS and is_narrow

    def sentences(self) -> list[str]:
        value, lower, upper = self.hidden
        said = [f"About {value:,.0f} of the unlabeled rows are positive (95% interval {lower:,.0f} to {upper:,.0f})."]
        if 2 * self.answered < self.drawn:
            said = [f"So far, between {lower:,.0f} and {upper:,.0f} of the unlabeled rows may be positive."]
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


_COUNTS = ("drawn", "answered", "hits", "unanswered_top", "verdicts_to_halve")
