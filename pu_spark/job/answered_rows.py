"""Gives a noise filter's sample the rows whose right class a reviewer has named."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pu_spark.core.contracts import Answered
from pu_spark.job.history import RightLabels
from pu_spark.job.sampling import SampledTable


def with_answers(sampled: SampledTable, right_labels: RightLabels | None) -> SampledTable:
    """The table with the rows whose right class a verdict gives."""
    if right_labels is None or sampled.labeled.task == "pu":
        return sampled
    ids, names, listed_names = right_labels
    found = sampled.labeled.table.look_up(sampled.selection, ids)
    right = pd.Index(sampled.classes).get_indexer(names)[found.positions].astype(np.int32)
    if unknown := int((right < 0).sum()):
        sampled.warn(f"{unknown:,} verdicts give a class that no row has tonight, so they are not used.")
    order = np.argsort(found.rows.keys, kind="stable")
    usable = order[right[order] >= 0]
    if not len(usable):
        return sampled
    rows = found.rows.take(usable).batch(sampled.encoder)
    listed = pd.Index(sampled.classes).get_indexer(listed_names)[found.positions][usable].astype(np.int32)
    return replace(sampled, answered=Answered(rows, right[usable], np.where(listed < 0, rows.labels, listed)))
