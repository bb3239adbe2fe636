import datetime
import json
import math

import numpy as np
import pandas as pd
import pytest

from pu_spark.review.drift import LARGE_DRIFT, column_drift, column_histograms
from tests.tables import raw_table, source


def drift(before, after, **keys):
    histograms = json.loads(json.dumps(column_histograms(source(before, **keys).sample()), allow_nan=False))
    return column_drift(histograms, source(after, **keys).sample())


def test_the_index_is_the_textbook_one():
    def table(share):
        rows = np.arange(20_000)
        return pd.DataFrame({"id": rows, "s": 0, "flag": rows < share * 20_000}).assign(word=lambda t: t.flag.map(str))

    expected = (0.5 - 0.2) * math.log(0.5 / 0.2) + (0.5 - 0.8) * math.log(0.5 / 0.8)
    assert drift(table(0.2), table(0.5)) == pytest.approx({"flag": expected, "word": expected}, abs=1e-3)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_small_draws_from_one_table_raise_no_alarm(seed):
    before = raw_table(300).assign(snapshot=datetime.date(2027, 1, 1))
    after = raw_table(300, seed).assign(snapshot=datetime.date(2027, 1, 2))
    assert max(drift(before, after, text="note").values()) < LARGE_DRIFT


def test_only_the_changed_columns_drift():
    before, after = raw_table(), raw_table(seed=1)
    after["a.b"] *= 100
    after["count"] = after["count"].mask(after.index % 2 == 0)
    after["colour"] = after.colour.str.upper()
    after["note"] = after.note.str.replace("fine", "bien")
    moved = {name for name, index in drift(before, after, text="note").items() if index > LARGE_DRIFT}
    assert moved == {"a.b", "count", "colour", "note"}
