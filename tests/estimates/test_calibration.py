import numpy as np
import pytest

from pu_spark.estimates.calibration import Calibration
from pu_spark.estimates.ranking import HeldOut


@pytest.mark.parametrize("prior", [0, 1e-6, 0.3, 0.999, 1])
@pytest.mark.parametrize("shift", [0, 2, 50])
def test_probabilities_average_to_the_prior(prior, shift):
    random = np.random.default_rng(0)
    held_out = HeldOut(np.sort(random.normal(shift, size=300)), np.sort(random.normal(size=3000)), 300, 3000)
    calibration = Calibration.fit(held_out, prior)
    assert np.trapezoid(calibration.probabilities, calibration.shares_above) == pytest.approx(prior, abs=1e-12)
