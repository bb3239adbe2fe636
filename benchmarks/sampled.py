"""A frame as a method sees it, for benchmarks that look inside a fit."""

from typing import Any

import numpy as np
import pandas as pd

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Task
from pu_spark.core.journal import Journal
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.labeling import label_rows
from pu_spark.job.sampling import SampledTable, draw_sample


class _Silent(Journal):
    def warn(self, message: str) -> None:
        self.warnings.append(message)


def sampled(frame: Any, task: Task, **keys: Any) -> SampledTable:
    """The frame's sample, with no checks."""
    settings, journal = TableSettings(**keys), _Silent()
    return draw_sample(label_rows(engine_and_table(frame)[1], settings, task, journal.warn), settings, journal)


def batch_of(frame: pd.DataFrame, like: SampledTable) -> Batch:
    """Every row of a frame, in its own order, read as another table was."""
    everyone = np.full((len(like.classes), 1), 2**63 - 1)
    return engine_and_table(frame)[1].collect(like.selection, everyone).batch(like.encoder)
