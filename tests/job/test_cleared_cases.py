"""`negatives`, `negative_label` and negative verdicts, from the config or the Python API to the tables."""

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.core.errors import InputError
from tests.conftest import always_on_both
from tests.job.conftest import FIRST, FRAME, SECOND, TRUTH

SUSPICION = FRAME.a + FRAME.b
# The 300 most suspicious negatives, and three hidden positives that were cleared by mistake.
CLEARED = [*SUSPICION[~TRUTH].nlargest(300).index, *SUSPICION[TRUTH & (FRAME.s == 0)].nlargest(3).index]
WORDS = FRAME.assign(s=np.select([FRAME.s == 1, FRAME.id.isin(CLEARED)], ["fraud", "ok"], None))
QUICK = {"trees": 20}


def assert_cleared(scores, ids):
    """These rows alone have no chance of being positive. They keep a score, and are not flagged."""
    scores = scores.set_index("id")
    assert set(scores.index[scores.probability == 0]) == set(ids)
    assert not scores.is_predicted_positive[ids].any()
    assert not scores.is_labeled[ids].any()
    assert scores.score[ids].notna().all()


@always_on_both
def test_a_label_value_and_a_list_clear_rows_alike_and_as_in_python(job):
    pd.DataFrame({"id": CLEARED[::2]}).to_csv("cleared.csv", index=False)
    frame = WORDS.assign(s=WORDS.s.mask(WORDS.id.isin(CLEARED[::2])))
    job.run(frame, positive_label="fraud", negative_label="ok", negatives="cleared.csv", prior=0.2, sample_rows=1500)
    assert_cleared(job.rows("scores"), CLEARED)
    queue = job.rows("review_queue")
    assert len(queue) == 400
    assert not queue.id.isin(CLEARED).any()
    job.assert_scores_of(FRAME, negatives=CLEARED, prior=0.2, sample_rows=1500)


@always_on_both
def test_negative_verdicts_are_learned_and_the_rows_that_are_left_carry_the_prior(job):
    job.run(FRAME, prior=float(TRUTH.mean()), review={"top": 500, "audit": 0})
    judged = job.rows("review_queue", FIRST).id.to_numpy()
    job.answer(judged)
    job.run(date=SECOND, prior=float(TRUTH.mean()), force=True)
    metrics = job.rows("metrics", SECOND).set_index("metric").value
    assert metrics["cleared_rows_learned"] == (~TRUTH[judged]).sum() > 50
    scores = job.rows("scores", SECOND).set_index("id")
    is_open = ~scores.is_labeled & ~scores.index.isin(judged)
    assert scores.probability[is_open].sum() == pytest.approx(TRUTH[scores.index[is_open]].sum(), abs=0.5)
    queue = job.rows("review_queue", SECOND)
    assert not queue.id.isin(judged).any()
    assert all(len(reasons) for reasons in queue.reasons[queue.kind == "top"][:10])


def test_a_row_that_is_both_cleared_and_positive_is_positive(job):
    labelled, listed, confirmed = FRAME.id[FRAME.s == 1].iloc[0], *CLEARED[-2:]
    pd.DataFrame({"id": [labelled, *CLEARED]}).to_csv("cleared.csv", index=False)
    pd.DataFrame({"id": [listed]}).to_csv("positives.csv", index=False)
    keys = {"negatives": "cleared.csv", "positives": "positives.csv", "prior": 0.2}
    job.run(FRAME, **keys)
    job.answer([confirmed])
    job.run(date=SECOND, **keys)
    scores = job.rows("scores", SECOND)
    assert scores.set_index("id").probability[[labelled, listed, confirmed]].tolist() == [1, 1, 1]
    assert_cleared(scores, CLEARED[:-2])


@pytest.mark.parametrize(
    "form", [list, set, np.array, pd.Series, iter, lambda ids: pd.DataFrame({"id": ids, "status": "cleared"})]
)
def test_python_takes_cleared_cases_in_any_form_and_remembers_them(form):
    model = pu.fit(FRAME, QUICK, id="id", label="s", negatives=form(CLEARED), prior=0.2)
    assert_cleared(model.score(FRAME), CLEARED)


def test_a_saved_model_remembers_its_negative_label(tmp_path):
    model = pu.fit(WORDS, QUICK, id="id", label="s", positive_label="fraud", negative_label="ok", prior=0.2)
    model.save(tmp_path / "model")
    assert_cleared(pu.load(tmp_path / "model").score(WORDS), CLEARED)


@pytest.mark.parametrize(("value", "given"), [(-1, -1), (-1.0, -1), (0, 0), (False, False), ("no", "no"), ("OK", "OK")])
def test_the_negative_label_may_be_a_number_a_boolean_or_a_word(value, given):
    positive = {bool: True, str: "yes"}.get(type(value), type(value)(1))
    labels = [positive if row.s else value if row.id in CLEARED else None for row in FRAME.itertuples()]
    frame = FRAME.assign(s=pd.array(labels))
    model = pu.fit(frame, QUICK, id="id", label="s", negative_label=given, prior=0.2)
    assert_cleared(model.score(frame), CLEARED)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"negative_label": 1}, "means positive"),
        ({"negative_label": 0}, "none is left to rank"),
        ({"negatives": FRAME.id}, "none is left to rank"),
        ({"negative_label": "ok", "label": None, "positives": [1]}, "is a value of `label`"),
        ({"negatives": 7}, "`negatives` must be a list of ids"),
        ({"negatives": [(1, 2)]}, "Each item of `negatives`"),
        ({"negatives": pd.DataFrame({"id": [1, 2], "outcome": ["fraud", "ok"]})}, "may not be negatives"),
        ({"negatives": [1], "method": "label_noise"}, "takes no `negatives`"),
        ({"negative_label": 0, "method": "label_noise"}, "takes no `negatives`"),
    ],
)
def test_bad_cleared_cases_are_refused_with_the_cause(keys, message):
    with pytest.raises(InputError, match=message):
        pu.fit(FRAME, **{"id": "id", "label": "s"} | keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"negative_label": "okay"}, "No row has the `negative_label` 'okay'"),
        ({"negatives": [5, 10**6, 10**7]}, "2 of the 3 cleared cases"),
    ],
)
def test_cleared_cases_that_the_table_lacks_are_warned_of(keys, message):
    assert message in str(pu.fit(FRAME, QUICK, id="id", label="s", **keys).warnings)


@pytest.mark.parametrize("cleared", [[], CLEARED[:1], [10**6]])
def test_next_to_no_cleared_cases_leave_the_ranking_as_good(cleared):
    plain, model = (pu.fit(FRAME, QUICK, id="id", label="s", negatives=each) for each in (None, cleared))
    assert np.corrcoef(model.score(FRAME).score, plain.score(FRAME).score)[0, 1] > 0.98
