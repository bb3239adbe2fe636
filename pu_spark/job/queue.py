"""The review queue: the top suspects and a random audit of the rest, each row with its reasons."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from pu_spark.core.contracts import Metric
from pu_spark.data.config import QueueSettings
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.engines.interface import Warn
from pu_spark.features.columns import DAY
from pu_spark.job.queue_details import details_of
from pu_spark.job.results import Results
from pu_spark.job.sampling import SampledTable
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.audit import BAND_DOUBTS, AuditPlan, band_odds

_HIGH_TURNOVER = 0.6
_FEWEST_FOR_TURNOVER = 20

Queue = tuple[pa.Table, list[dict]]  # the ids, and for each the other columns of `review_queue` and `audits`


def build_queue(
    results: Results,
    appraisal: Appraisal,
    sampled: SampledTable,
    settings: QueueSettings,
    listed_before: Collection[tuple],
) -> Queue:
    """The top rows, best first, then the audit rows in random order."""
    top = results.top(settings.top)
    ids = top.select(results.ids)
    rows = [row | {"kind": "top", "stratum": 0, "draw_probability": 1.0} for row in _scores(top)]
    if settings.audit and results.open_rows.sum() > len(top):
        odds = band_odds(appraisal.held_out) if sampled.labeled.task == "pu" else BAND_DOUBTS
        audit_ids, audit_rows = _draw_audit(results, odds, top, settings.audit)
        ids = pa.concat_tables([ids, audit_ids])
        rows += audit_rows
    texts = id_texts(ids)
    recent_days = None if settings.recent is None else settings.recent.total_seconds() / DAY
    details = zip(rows, as_tuples(texts), details_of(texts, appraisal, sampled, settings.show), strict=True)
    for rank, (row, text, own) in enumerate(details, 1):
        row |= own | {"rank": rank, "is_new": text not in listed_before, "recent_days": recent_days}
    return ids, rows


def _draw_audit(results: Results, odds: np.ndarray, top: pa.Table, draws: int) -> Queue:
    """Random open rows besides the top, in an order whose every beginning is itself a fair audit."""
    rows_left = results.open_rows - np.bincount(top["band"].to_numpy(), minlength=len(results.open_rows))
    plan = AuditPlan.of(odds, rows_left, draws)
    candidates = results.audit_candidates(plan)
    in_top = set(as_tuples(top.select(results.ids)))
    is_free = np.array([ids not in in_top for ids in as_tuples(candidates.select(results.ids))], bool)
    strata = plan.strata[candidates["band"].to_numpy()]
    probabilities = np.zeros(len(candidates))
    for stratum, (rows, wanted) in enumerate(zip(plan.rows, plan.draws, strict=True)):
        drawn = np.flatnonzero(is_free & (strata == stratum))[:wanted]
        probabilities[drawn] = len(drawn) / max(rows, 1)
    drawn = np.flatnonzero(probabilities)
    drawn = drawn[np.argsort(candidates["ticket"].to_numpy()[drawn] / probabilities[drawn])]
    chosen = candidates.take(drawn)
    return chosen.select(results.ids), [
        row | {"kind": "audit", "stratum": 1 + int(strata[at]), "draw_probability": probabilities[at]}
        for at, row in zip(drawn, _scores(chosen), strict=True)
    ]


def _scores(listed: pa.Table) -> list[dict]:
    return listed.select([name for name in ("score", "expected_value") if name in listed.column_names]).to_pylist()


def turnover(queue: Queue, last_top: set[tuple], warn: Warn | None) -> list[Metric]:
    """The share of `last_top`, the last top rows that nobody reviewed, that have left the top."""
    ids, rows = queue
    top = {text for text, row in zip(as_tuples(id_texts(ids)), rows, strict=True) if row["kind"] == "top"}
    if not last_top or not top:
        return []
    share = 1 - len(last_top & top) / min(len(last_top), len(top))
    if warn and share > _HIGH_TURNOVER and len(last_top) >= _FEWEST_FOR_TURNOVER:
        warn(f"{share:.0%} of the last run's top rows have left the list without a verdict.")
    return [Metric("turnover", share)]
