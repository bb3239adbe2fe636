"""What the reviews have found, night by night, from the stored verdicts and the queues that they answer."""

import datetime
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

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
    draw_probability: float = 1.0


@dataclass(frozen=True)
class Case:
    """A row with an answer."""

    ids: tuple
    run: RunKey  # whose queue it counts for
    is_hit: bool  # a positive, or a wrong label
    value: float | None
    listings: dict[RunKey, Listing]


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


class NoLongerHidden(NamedTuple):
    """The part of an audit's estimate that reviews have found."""

    cases: float
    value: float
    unplaced: int  # later hits, of which it is not known whether the estimate counts them


class Progress:
    """The answers to the queues up to a date. A row that several queues listed counts once."""

    def __init__(self, outputs: Outputs, until: datetime.date) -> None:
        self._outputs = outputs
        self._all_cases = _cases(outputs)
        self._cases = [case for case in self._all_cases if case.run[0] <= until]
        self.total = Found.among(self._cases)

    def no_longer_hidden(self, run: RunKey, is_of_window: bool) -> NoLongerHidden:
        """The hits of any queue that a run's audit counts as hidden, as they were unlabeled in that run.

        The run's scores tell which those are. Where they are gone, or the audit is of a window, the audit itself
        tells: a drawn row that an earlier queue found stands for as many such rows as any other draw does.
        """
        listed = [case for case in self._all_cases if case.is_hit and run in case.listings]
        others = [case for case in self._cases if case.is_hit and run not in case.listings]
        unlabeled = None if is_of_window else self._unlabeled_in(run, others)
        if unlabeled is not None:
            found = Found.among(listed + [case for case in others if case.ids in unlabeled])
            return NoLongerHidden(found.hits, found.value, 0)
        weights = [1 / case.listings[run].draw_probability if case.run[0] < run[0] else 1 for case in listed]
        value = sum(weight * max(case.value or 0, 0) for weight, case in zip(weights, listed, strict=True))
        return NoLongerHidden(sum(weights), value, sum(case.run[0] > run[0] for case in others))

    def _unlabeled_in(self, run: RunKey, cases: list[Case]) -> set[tuple] | None:
        """Those of the cases' ids that the run scored as unlabeled. None if it was pruned, or a rerun replaced it."""
        outputs = self._outputs
        if not cases:
            return set()
        standing = next((each for each in outputs.succeeded_runs() if each.run_date == run[0]), None)
        if standing is None or standing.key != run or outputs.is_pruned(standing):
            return None
        scores = outputs.view("scores", standing)
        unlabeled = scores._replace(where=f"{scores.where} AND NOT is_labeled")
        columns = zip(*(case.ids for case in cases), strict=True)
        wanted = pa.table([*map(list, columns)], schema=pa.schema(outputs.id_fields("verdicts")))
        return set(as_tuples(outputs.store.among(unlabeled, wanted)))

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
        cases.append(Case(ids, run, row["verdict"] == "positive" or is_wrong_label, listing.value, listed))
    return cases


def _listings(outputs: Outputs, ids: pa.Table) -> dict[tuple, dict[RunKey, Listing]]:
    """How each queue that ever listed one of these ids did so."""
    listings: dict[tuple, dict[RunKey, Listing]] = defaultdict(dict)
    if audits := outputs.store.read(View("audits")):
        rows = audits.join(ids, ids.column_names, join_type="left semi").cast(audits.schema)
        runs = as_tuples(rows.select(["run_date", "run_id"]))
        details = map(Listing, *(values_of(rows, name) for name in ("row_value", "given_label", "draw_probability")))
        for each, run, listing in zip(as_tuples(id_columns(rows)), runs, details, strict=True):
            listings[each][run] = listing
    return listings
