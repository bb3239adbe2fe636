import json
from types import SimpleNamespace

import pytest

from pu_spark.core.contracts import Metric
from pu_spark.core.errors import InputError
from pu_spark.job.night_checks import check_better_than_chance
from tests.conftest import local_only
from tests.job.conftest import FIRST, FRAME

TONIGHT = [Metric("auc", 0.58, 0.48, 0.68)]


def after_a_night_with(**profile):
    outputs = SimpleNamespace(profile=lambda run: {"beats_chance": True} | profile)
    return SimpleNamespace(standing="a run", outputs=outputs)


def test_an_auc_that_falls_to_chance_stops_a_run_only_if_the_fall_is_beyond_noise():
    check_better_than_chance(after_a_night_with(auc=[0.62, 0.52, 0.72]), TONIGHT)
    for earlier in ({"auc": [0.8, 0.72, 0.88]}, {}):  # a run of an older release kept no AUC
        with pytest.raises(InputError, match="no better than chance"):
            check_better_than_chance(after_a_night_with(**earlier), TONIGHT)


@local_only
def test_a_run_keeps_its_auc_for_the_next_to_compare_with(job):
    auc = job.run(FRAME, FIRST).metrics.set_index("metric").loc["auc"]
    assert json.loads(job.rows("runs").profile[0])["auc"] == pytest.approx([auc.value, auc.lower, auc.upper])
