"""An audit's rows as tonight's table holds them, weighted to stand for the unlabeled rows that are learned from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pu_spark.core.batch import Batch
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.job.audits import outcomes_of, verdicts_by_id
from pu_spark.job.history import History
from pu_spark.job.sampling import SampledTable
from pu_spark.review.audit import Tally
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import PastRun, id_columns, of_run

_EARLIER = -1  # the stratum of the rows that were reviewed before the audit
_FEWEST_ANSWERS = 30  # on random rows, for a prior


class ReviewedRows(NamedTuple):
    rows: Batch  # each weighs as many rows of U as it stands for
    outcomes: np.ndarray  # 1, 0, or NaN for a row with no answer
    strata: np.ndarray


def reviewed_rows(history: History, run: PastRun, sampled: SampledTable) -> ReviewedRows:
    """The run's queue and the rows that were reviewed before it, in order of key.

    Rows that were too young to have their labels are left out, as the sample leaves out tonight's.
    """
    ids, weights, strata = _listed_and_earlier(history, run)
    found = sampled.labeled.table.look_up(sampled.selection, id_texts(ids))
    rows = found.rows
    # A row that the held-out figures now count as known no longer stands for itself, only for others like it.
    is_known = rows.labels == 1 if sampled.fair_sample() is sampled.sample() else rows.is_input_positive
    weights = weights[found.positions] - is_known
    is_kept = weights > 0
    if (timeline := sampled.labeled.timeline) and rows.times is not None:
        newest_then = min(timeline.newest, np.nanmax(rows.times, initial=-np.inf))
        is_kept &= ~replace(timeline, newest=newest_then).is_young(rows.times)
    kept = np.flatnonzero(is_kept)
    kept = kept[np.argsort(rows.keys[kept])]
    outcomes = outcomes_of(ids, verdicts_by_id(history.verdicts))
    positions = found.positions[kept]
    return ReviewedRows(rows.take(kept).batch(sampled.encoder, weights[kept]), outcomes[positions], strata[positions])


def _listed_and_earlier(history: History, run: PastRun) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """The ids, with how many rows each stands for, and its stratum.

    Earlier reviews took the highest scores. Without them, what is left would score low under any labeling.
    """
    queue = history.outputs.store.read(View("audits", of_run(*run.key)))
    assert queue is not None
    assert history.verdicts is not None
    listed = set(as_tuples(id_columns(queue)))
    is_earlier = [
        row["verdict"] != "withdrawn"
        and ids not in listed
        and (row["run_date"] < run.run_date or row["recorded_at"] < run.finished_at)
        for ids, row in zip(as_tuples(id_columns(history.verdicts)), history.verdicts.to_pylist(), strict=True)
    ]
    earlier = id_columns(history.verdicts).filter(pa.array(is_earlier))
    weights = np.append(1 / queue["draw_probability"].to_numpy(), np.ones(len(earlier)))
    strata = np.append(queue["stratum"].to_numpy(), np.full(len(earlier), _EARLIER))
    return pa.concat_tables([id_columns(queue), earlier]), weights, strata


def is_listed_as_cleared(fair: Batch) -> np.ndarray:
    """The rows that the input calls cleared. They are part of U, but no audit draws them."""
    return fair.is_cleared & ~fair.has_verdict


def mature_unlabeled_prior(history: History, run: PastRun, sampled: SampledTable) -> float | None:
    """The positive share of the unlabeled rows that have had their chance of a label. None if too few were audited.

    The audit's own prior also counts young rows, whose rate may differ.
    """
    rows, outcomes, strata = reviewed_rows(history, run, sampled)
    if (~np.isnan(outcomes[strata > 0])).sum() < _FEWEST_ANSWERS:
        return None
    hidden = Tally.of(strata, 1 / rows.weights, outcomes).count().value
    fair = sampled.fair_sample()
    unlabeled = rows.weights.sum() + fair.weights[is_listed_as_cleared(fair)].sum()
    return float(np.clip(hidden, 0.5, unlabeled - 0.5) / unlabeled)  # half a row keeps it from 0 and 1
