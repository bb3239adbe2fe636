import re

import pytest

from tests.conftest import always_on_both
from tests.job.conftest import FIRST, SECOND
from tests.tables import orders
from tests.test_cli import exit_code

FRAME, TRUTH = orders()
PRICE = FRAME.charge / FRAME.units


@always_on_both
def test_an_overcharge_is_found_and_told_in_the_tables_own_terms(job):
    result = job.run(FRAME, review={"top": 30, "audit": 0})
    job.assert_scores_of(FRAME)
    queue = job.rows("review_queue")
    assert TRUTH[queue.id].mean() > 0.9

    multiples = PRICE / PRICE.groupby(FRAME.item).transform("median")
    for row in queue.itertuples():
        (reason,) = row.reasons  # every other column is a part of this one
        said = re.fullmatch(r"charge / units is (\S+) times the usual for item (\w+)", reason["text"])
        assert float(said[1]) == pytest.approx(multiples[row.id], rel=0.1)
        assert said[2] == FRAME.item[row.id]
        assert float(reason["value"]) == pytest.approx(PRICE[row.id], rel=1e-5)
    page = result.report.read_text()
    assert "charge / units for its item" in page
    assert queue.sort_values("rank").reasons.iloc[0][0]["text"] in page


def test_check_lists_what_is_derived_and_drift_leaves_it_out(job, capsys):
    job.run(FRAME, FIRST)
    assert exit_code("check", "job.yaml") == 0
    assert "charge / units for its item" in capsys.readouterr().out

    metrics = job.run(date=SECOND, model="latest").metrics.metric
    assert set(metrics[metrics.str.startswith("drift:")]) == {"drift:item", "drift:units", "drift:charge"}
    assert job.rows("scores", SECOND).score.tolist() == job.rows("scores", FIRST).score.tolist()
