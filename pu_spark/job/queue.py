"""The review queue: the top suspects and a random audit of the rest, each row with its reasons."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from pu_spark.core.contracts import Metric
from pu_spark.core.errors import InputError
from pu_spark.data.arrow_values import shown_values
from pu_spark.data.config import QueueSettings
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.engines.interface import Warn
from pu_spark.job.results import Results
from pu_spark.job.sampling import SampledTable
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.audit import BANDS, AuditPlan
from pu_spark.review.wording import Wording

_HIGH_TURNOVER = 0.6
_FEWEST_FOR_TURNOVER = 20

Queue = tuple[pa.Table, list[dict]]  # the ids, and for each the other columns of `review_queue` and `audits`


def build_queue(
    results: Results,
    appraisal: Appraisal,
    sampled: SampledTable,
    sizes: QueueSettings,
    listed_before: Collection[tuple],
) -> Queue:
    """The top rows by score, then the audit rows in random order."""
    top = results.top(sizes.top)
    ids = top.select(results.ids)
    rows = [
        {"score": score, "kind": "top", "stratum": 0, "draw_probability": 1.0} for score in top["score"].to_pylist()
    ]
    if sizes.audit:
        audit_ids, audit_rows = _draw_audit(results, appraisal, top, sizes.audit)
        ids = pa.concat_tables([ids, audit_ids])
        rows += audit_rows
    texts = id_texts(ids)
    details = zip(rows, as_tuples(texts), _reasons_and_groups(appraisal, sampled, texts), strict=True)
    for rank, (row, text, (reasons, group)) in enumerate(details, 1):
        row |= {"rank": rank, "is_new": text not in listed_before, "reasons": reasons, "group_hash": group}
    return ids, rows


def _draw_audit(results: Results, appraisal: Appraisal, top: pa.Table, draws: int) -> Queue:
    """Random open rows besides the top, in an order whose every beginning is itself a fair audit."""
    rows_left = results.open_rows - np.bincount(top["band"].to_numpy(), minlength=BANDS)
    plan = AuditPlan.of(appraisal.held_out, rows_left, draws)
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
    scores = candidates["score"].to_pylist()
    return candidates.select(results.ids).take(drawn), [
        {"score": scores[at], "kind": "audit", "stratum": 1 + int(strata[at]), "draw_probability": probabilities[at]}
        for at in drawn
    ]


def _reasons_and_groups(
    appraisal: Appraisal, sampled: SampledTable, ids: pa.Table
) -> list[tuple[list[dict], int | None]]:
    if not len(ids):
        return []
    table, encoder = sampled.labelled.table, sampled.encoder
    wording = Wording(encoder)
    names = {column: table.schema[column].name for column in wording.input_columns(appraisal.columns)}
    found = table.look_up(sampled.selection, ids, list(names.values()))
    if len(found.rows) != len(ids):
        raise InputError("The input changed during the run. Run again when nothing is writing to it.")
    rows = found.rows.batch(encoder)
    shown = {column: shown_values(found.shown[name]) for column, name in names.items()}
    reasons = appraisal.reasons(rows, [wording.subject(column) for column in appraisal.columns])
    named = {column for own in reasons for column, _ in own}
    statements = {column: wording.statements(column, rows, shown) for column in named}
    worded = [
        [statements[column][row]._asdict() | {"contribution": share} for column, share in own]
        for row, own in enumerate(reasons)
    ]
    groups = found.rows.groups.view(np.int64).tolist() if sampled.labelled.roles.groups else [None] * len(ids)
    return list(zip(worded, groups, strict=True))


def turnover(queue: Queue, last_top: set[tuple], warn: Warn) -> list[Metric]:
    """The share of `last_top`, the last top rows that nobody reviewed, that have left the top."""
    ids, rows = queue
    top = {text for text, row in zip(as_tuples(id_texts(ids)), rows, strict=True) if row["kind"] == "top"}
    if not last_top or not top:
        return []
    share = 1 - len(last_top & top) / min(len(last_top), len(top))
    if share > _HIGH_TURNOVER and len(last_top) >= _FEWEST_FOR_TURNOVER:
        warn(f"{share:.0%} of the last run's top rows have left the list without a verdict.")
    return [Metric("turnover", share)]
