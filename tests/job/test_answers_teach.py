"""Answers to a noise job's queue reach the next night, whether it fits a model or uses a stored one."""

import pandas as pd
import pytest

from tests.job.conftest import FIRST, SECOND, THIRD, Job
from tests.methods.test_noise_answers import mislabeled_by_a_rule
from tests.test_cli import exit_code

KEYS = {"method": {"name": "label_noise", "trees": 40}, "review": {"top": 50, "audit": 150}}


def answer_the_first_queue(job, frame, truth):
    job.run(frame, **KEYS)
    answered = frame.id.isin(job.rows("review_queue").id)
    frame.assign(s=truth)[["id", "s"]][answered].to_csv("answers.csv", index=False)
    assert exit_code("verdicts", "job.yaml", "answers.csv") == 0
    return answered


def test_answers_are_trusted_and_teach_a_stored_model_and_a_new_one_alike(job):
    frame, truth = mislabeled_by_a_rule()
    answered = answer_the_first_queue(job, frame, truth)
    job.run(date=SECOND, model="latest", **KEYS)
    job.run(date=THIRD, **KEYS)

    before, stored, refitted = (
        job.rows("label_issues", date).sort_values("id", ignore_index=True) for date in (FIRST, SECOND, THIRD)
    )
    assert (before.corrected_label != truth)[~answered].mean() > 0.1
    assert (stored.corrected_label != truth)[~answered].mean() < 0.03
    assert (stored.corrected_label == truth)[answered].all()
    assert (stored.suggested_confidence[answered] == 1).all()
    assert stored.suggested_confidence.tolist() == pytest.approx(refitted.suggested_confidence.tolist(), abs=1e-6)
    assert not job.rows("review_queue", THIRD).id.isin(frame.id[answered]).any()

    metrics = job.rows("metrics", SECOND).set_index("metric").value
    assert metrics["answers"] == answered.sum()
    assert metrics['suggested:["1", "0"]'] == pd.crosstab(stored.given_label, stored.corrected_label)[0][1]


def test_answers_still_teach_after_they_are_copied_into_the_input(here):
    job = Job("local")
    frame, truth = mislabeled_by_a_rule()
    answered = answer_the_first_queue(job, frame, truth)
    job.run(frame.assign(s=frame.s.mask(answered, truth)), SECOND, **KEYS)
    issues = job.rows("label_issues", SECOND).sort_values("id", ignore_index=True)
    assert (issues.corrected_label != truth)[~answered].mean() < 0.03
    assert not issues.is_label_issue[answered].any()
