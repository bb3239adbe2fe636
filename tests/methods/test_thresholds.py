from dataclasses import replace

import numpy as np
import pytest

import pu_spark as pu
from pu_spark.core.contracts import Prior, Source
from tests.tables import blobs, source


class CopyingSource(Source):
    """Gives a new copy of its sample each time, and notes whether the whole table was counted."""

    seed = 0
    prior = Prior()

    def __init__(self, table, found_positives):
        self.table = table
        self.found_positives = found_positives
        self.counted = False

    def sample(self):
        return replace(self.table.sample())

    def fair_sample(self):
        sample = self.sample()
        is_found = np.cumsum(sample.labels) <= self.found_positives
        return replace(sample, labels=sample.labels * ~is_found)

    def total(self, cells_of, cells):
        self.counted = True
        return self.table.total(cells_of, cells)

    def map(self, fit, tasks):
        return [fit(task) for task in range(tasks)]


@pytest.mark.parametrize(
    ("sample_rows", "found_positives", "counted"), [(None, 0, False), (500, 0, True), (None, 9, True)]
)
def test_a_budget_is_counted_only_when_the_samples_u_is_not_the_tables(sample_rows, found_positives, counted):
    rows = CopyingSource(source(blobs(1500)[0], sample_rows=sample_rows), found_positives)
    pu.PUBagging(trees=20, threshold={"budget": 40}).fit(rows)
    assert rows.counted == counted
