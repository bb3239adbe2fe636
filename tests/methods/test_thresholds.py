from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score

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

    def search(self, share, is_wanted):
        raise AssertionError("a small table is never searched")

    def map(self, fit, tasks):
        return [fit(task) for task in range(tasks)]

    def warn(self, message):
        self.table.warn(message)


@pytest.mark.parametrize(
    ("sample_rows", "found_positives", "counted"), [(None, 0, False), (500, 0, True), (None, 9, True)]
)
def test_a_budget_is_counted_only_when_the_samples_u_is_not_the_tables(sample_rows, found_positives, counted):
    rows = CopyingSource(source(blobs(1500)[0], sample_rows=sample_rows), found_positives)
    pu.PUBagging(trees=20, threshold={"budget": 40}).fit(rows)
    assert rows.counted == counted


def default_flags(**table):
    """The default's verdicts on the unlabeled rows, their truth, and whether it warned of weak evidence."""
    frame, truth = blobs(8000, **table)
    model = pu.fit(frame, pu.PUBagging(trees=60), id="id", label="s")
    flagged = model.score(frame).is_predicted_positive.to_numpy()
    return flagged[frame.s == 0], truth[frame.s == 0], "evidence is weak" in str(model.warnings)


@pytest.mark.parametrize(("prior", "labelled", "shift"), [(0.05, 0.3, 0.4), (0.06, 0.5, 0.3), (0.15, 0.4, 0)])
def test_weak_evidence_flags_few_rows_and_says_so(prior, labelled, shift):
    flagged, _, warned = default_flags(prior=prior, labelled=labelled, shift=shift)
    assert flagged.mean() < 0.15
    assert warned


@pytest.mark.parametrize(("prior", "labelled"), [(0.02, 0.4), (0.45, 0.03), (0.7, 0.3)])
def test_strong_evidence_flags_the_hidden_positives_however_common(prior, labelled):
    flagged, truth, warned = default_flags(prior=prior, labelled=labelled, shift=3.5)
    assert f1_score(truth, flagged) > 0.85
    assert not warned


@pytest.mark.parametrize(("prior", "labelled", "shift"), [(0.15, 0.6, 0.4), (0.11, 0.8, 0.3), (0.25, 0.4, 0.5)])
def test_a_weak_model_flags_under_half_of_the_table_however_many_positives_are_known(prior, labelled, shift):
    flagged, _, _ = default_flags(prior=prior, labelled=labelled, shift=shift)
    assert flagged.mean() < 0.5
