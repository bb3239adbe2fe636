"""What the reviews have found, night by night, from the stored verdicts and the queues that they answer."""

import datetime
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from pu_spark.data.ids import as_tuples
from pu_spark.review.audit import Count
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, RunKey, id_columns
from pu_spark.store.schemas import values_of

_DECIDED = ("positive", "negative", "answered")


@dataclass(frozen=True)
class Listing:
    """A row as one queue listed it."""

    value: float | None = None
    given_label: str | None = None


@dataclass(frozen=True)
class Case:
    """A row with an answer."""

    run: RunKey  # whose queue it counts for
    is_hit: bool  # a positive, or a wrong label
    value: float | None
    listed_by: list[RunKey] = field(default_factory=list)


@dataclass(frozen=True)
class Found:
    reviewed: int
    hits: int
    value: float  # of the hits; one that is worth less than nothing counts as nothing
    unvalued: int  # hits whose value is not known

    @classmethod
    def among(cls, cases: list[Case]) -> Self:
        values = [case.value for case in cases if case.is_hit]
        return cls(len(cases), len(values), sum(max(value or 0, 0) for value in values), values.count(None))


@dataclass(frozen=True)
class NightOfReview:
    date: datetime.date
    found: Found
    hit_rate: Count | None  # among the top rows


class Progress:
    """The answers to the queues up to a date. A row that several queues listed counts once."""

    def __init__(self, outputs: Outputs, until: datetime.date) -> None:
        self._outputs = outputs
        self._cases = [case for case in _cases(outputs) if case.run[0] <= until]
        self.total = Found.among(self._cases)

    def found_by(self, run: RunKey) -> Found:
        """Among the rows that one queue listed."""
        return Found.among([case for case in self._cases if run in case.listed_by])

    def nights(self) -> list[NightOfReview]:
        """The nights that have answers, newest first. Of a date's reruns, the most answered gives the hit rate."""
        by_date = defaultdict(list)
        for case in self._cases:
            by_date[case.run[0]].append(case)
        stored = self._outputs.rows(View("metrics", "metric = 'queue_hit_rate'")) if by_date else []
        rates = {(row["run_date"], row["run_id"]): Count(row["value"], row["lower"], row["upper"]) for row in stored}
        return [
            NightOfReview(date, Found.among(cases), rates.get(Counter(case.run for case in cases).most_common(1)[0][0]))
            for date, cases in sorted(by_date.items(), reverse=True)
        ]


def _cases(outputs: Outputs) -> list[Case]:
    if (verdicts := outputs.verdicts()) is None:
        return []
    listings = _listings(outputs, id_columns(verdicts))
    cases = []
    rows = zip(as_tuples(id_columns(verdicts)), verdicts.to_pylist(), values_of(verdicts, "right_label"), strict=True)
    for ids, row, right_label in rows:
        if row["verdict"] not in _DECIDED:
            continue
        listed = listings[ids]
        run = (row["run_date"], row["run_id"])
        run = run if run in listed else max(listed, default=run)  # one file may answer several nights' queues
        listing = listed.get(run, Listing())
        is_wrong_label = row["verdict"] == "answered" and listing.given_label not in (None, right_label)
        cases.append(Case(run, row["verdict"] == "positive" or is_wrong_label, listing.value, list(listed)))
    return cases


def _listings(outputs: Outputs, ids: pa.Table) -> dict[tuple, dict[RunKey, Listing]]:
    """How each queue that ever listed one of these ids did so."""
    listings: dict[tuple, dict[RunKey, Listing]] = defaultdict(dict)
    if audits := outputs.store.read(View("audits")):
        rows = audits.join(ids, ids.column_names, join_type="left semi").cast(audits.schema)
        runs = as_tuples(rows.select(["run_date", "run_id"]))
        details = map(Listing, values_of(rows, "row_value"), values_of(rows, "given_label"))
        for each, run, listing in zip(as_tuples(id_columns(rows)), runs, details, strict=True):
            listings[each][run] = listing
    return listings
