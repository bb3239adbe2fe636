"""A list of positives marks exactly the rows that it means, or is refused."""

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from tests.tables import blobs

FRAME = blobs(600)[0]
KNOWN = FRAME.id[FRAME.s == 1]
CASES = FRAME[(FRAME.s == 1) | (FRAME.id % 20 == 0)]
TABLE = FRAME.drop(columns="s")


def labeled(positives, table=TABLE, **keys):
    scores = pu.fit(table, pu.PUBagging(trees=10), id="id", positives=positives, **keys).score(table)
    return scores.id[scores.is_labeled].tolist()


@pytest.mark.parametrize(
    "outcomes",
    [
        *[(0, 1), (False, True), ("no", "Yes"), ("N", "Y"), (None, 1), ("F", "T"), (None, "Y"), ("FP", "TP")],
        *[("cleared", "fraud"), ("non-fraud", "fraud"), ("normal", "fraud"), ("dismissed", "confirmed")],
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["cases.csv", "cases.parquet"])
def test_a_list_with_a_column_of_outcomes_is_refused(job, name, outcomes):
    cases = CASES[["id"]].assign(result=[outcomes[known] for known in CASES.s])
    cases.to_csv(name, index=False) if name.endswith("csv") else cases.to_parquet(name)
    with pytest.raises(pu.InputError, match=r"Column 'result' of .*cases"):
        job.run(TABLE, label=None, positives=name)


@pytest.mark.parametrize("index", ["counted", "stored"])
def test_a_saved_list_whose_id_is_its_index(job, index):
    ids = pd.RangeIndex(0, 60, 2, name="id") if index == "counted" else pd.Index(KNOWN)
    pd.DataFrame({"loss": range(len(ids))}, ids).to_parquet("cases.parquet")
    job.run(TABLE, label=None, positives="cases.parquet")
    assert sorted(job.rows("scores").query("is_labeled").id) == ids.tolist()


@pytest.mark.parametrize(
    "positives",
    [
        KNOWN.to_frame().assign(loss=range(len(KNOWN))).set_index("id"),
        pd.Series(range(len(KNOWN)), pd.Index(KNOWN), name="loss"),
        KNOWN.set_axis(KNOWN),
        KNOWN.astype(float).to_numpy(),
        KNOWN.to_frame("case").assign(),
        KNOWN.to_frame().assign(is_fraud=1, source="police"),
    ],
    ids=["frame by id", "series by id", "ids by id", "floats", "another name", "all ones"],
)
def test_the_ids_are_found_wherever_they_are(positives):
    assert labeled(positives) == KNOWN.tolist()


def test_the_label_column_of_a_list_says_which_rows_count():
    assert labeled(CASES[["id", "s"]], FRAME.assign(s=0), label="s") == KNOWN.tolist()


def test_a_flag_that_is_a_feature_judges_nothing():
    table = TABLE.assign(online=FRAME.id % 2)
    assert labeled(table.loc[FRAME.s == 1, ["id", "online"]], table) == KNOWN.tolist()


@pytest.mark.parametrize(
    ("positives", "message"),
    [
        (CASES.set_index("id").s, "Column 's' of the list"),
        (dict(zip(CASES.id, CASES.s, strict=True)), "may not be positives"),
        (FRAME.s == 1, "may not be positives"),
        (FRAME.loc[FRAME.s == 1, ["a"]].round().astype(int), "Column 'id' is not in the list"),
        ([float(2**53 + each) for each in KNOWN], "may have been rounded"),
        ((KNOWN + 2**24).to_numpy(np.float32), "may have been rounded"),
        ([f"{2**53 + each}.0" for each in KNOWN], "may have been rounded"),
        (KNOWN + 0.5, "have a fraction"),
    ],
    ids=["series", "mapping", "mask", "another column", "doubles", "floats", "floats as text", "fractions"],
)
def test_a_list_that_could_mark_wrong_rows_is_refused(positives, message):
    with pytest.raises(pu.InputError, match=message):
        labeled(positives)


def test_case_control_rows_are_added_unless_their_ids_belong_to_other_rows(job):
    cases = TABLE[FRAME.s == 1]
    cases.to_parquet("cases.parquet")
    result = job.run(TABLE.drop(cases.index[10:]), label=None, positives="cases.parquet")
    assert f"{len(cases) - 10} positives are not in" in result.warnings[0]
    job.assert_scores_of(FRAME)
    with pytest.raises(pu.InputError, match="mostly with other feature values"):
        job.run(TABLE.assign(a=0.0), label=None, positives="cases.parquet")


@pytest.mark.parametrize(
    ("positives", "message"),
    [
        (CASES[["id"]].assign(label=CASES.s + 1), "Column 'label'"),
        (CASES[["id"]].assign(is_fraud=0), "Column 'is_fraud'"),
        (CASES[["id"]].assign(result=np.resize(["yes", "no", "pending"], len(CASES))), "Column 'result'"),
        (pd.DataFrame({"loss": range(len(KNOWN))}, pd.Index(KNOWN, name="case")), "'id'"),
        (pd.Series(range(len(KNOWN)), pd.Index(KNOWN, name="case"), name="loss"), "'id'"),
        ([(case, 1) for case in KNOWN], "must be one id"),
    ],
)
def test_a_list_that_can_be_read_in_two_ways_is_refused(positives, message):
    with pytest.raises(pu.InputError, match=message):
        labeled(positives)


def test_a_list_whose_own_label_marks_nothing_is_refused():
    with pytest.raises(pu.InputError, match="leaves none"):
        labeled(FRAME.loc[FRAME.s == 0, ["id", "s"]][:20], FRAME, label="s")
