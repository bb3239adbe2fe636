import numpy as np
import pytest

from tests.tables import blobs, source


def test_each_thinning_keeps_its_own_share():
    sample = source(blobs(20_000, prior=0.5, labelled=1)[0]).sample()
    once = sample.thinned(np.array([0.25, 1]))
    twice = once.take(np.arange(len(once))).thinned(np.array([0.25, 0.25]))
    assert np.bincount(twice.labels) / np.bincount(once.labels) == pytest.approx([0.25, 0.25], abs=0.03)
    assert twice.weights.sum() == pytest.approx(20_000)
