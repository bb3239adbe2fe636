from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.sampled import batch_of
from pu_spark.context.peers import Candidate, PeerComparison
from pu_spark.review.wording import Statement, Wording
from tests.tables import source

# A pen costs 2 and a desk 300, and most rows are of lamps at 40.
PRICES = np.repeat([2.0, 300.0, 40.0, 9.0], [100, 100, 400, 100])
ITEMS = np.repeat(["pen", "desk", "lamp", None], [100, 100, 400, 100])
TABLE = source(pd.DataFrame({"id": range(700), "s": 0, "charge": 10 * PRICES, "units": 10.0, "item": ITEMS}))
RATIO = Candidate(number=0, divisor=1, category=0, is_log=True)


def said(candidate, charge, units, item):
    peer = PeerComparison.fit(candidate, TABLE.sample())
    frame = pd.DataFrame({"id": [-1], "s": 0, "charge": float(charge), "units": float(units)})
    frame["item"] = pd.array([item], "string")
    shown = {"charge": [str(charge)], "units": [None if np.isnan(units) else str(units)], "item": [item]}
    wording = Wording(replace(TABLE.encoder, derived=[peer]))
    return wording.statements(peer.name(TABLE.encoder.layout), batch_of(frame, TABLE), shown)[0]


@pytest.mark.parametrize(
    ("charge", "units", "item", "text"),
    [
        (66.7, 3, "pen", "charge / units is 11 times the usual for item pen"),
        (360, 1, "desk", "charge / units is 20% above the usual for item desk"),
        (195, 1, "desk", "charge / units is 35% below the usual for item desk"),
        (15, 2, "desk", "charge / units is 1/40 of the usual for item desk"),
        (-8, 1, "pen", "charge / units is 4 times the usual size for item pen"),
        (27, 1, None, "charge / units is 3 times the usual where item is missing"),
        (100, 1, "sofa", "charge / units is 2.5 times the usual"),
        (100, np.nan, "pen", "units is missing"),
        (100, 0, "pen", "units is 0"),
    ],
)
def test_a_ratio_is_put_beside_its_peers(charge, units, item, text):
    assert said(RATIO, charge, units, item).text == text


def test_a_comparison_keeps_its_own_column_and_value():
    assert said(RATIO, 15, 2, "desk")[:2] == ("charge / units", "7.5")
    difference = Candidate(number=0, divisor=None, category=0, is_log=False)
    assert said(difference, -5, 1, "pen") == Statement("charge", "-5", "charge is 25 below the usual for item pen")


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        ("charge", "0.123456789", "charge is 0.123"),
        ("charge", "-98765.4321", "charge is -98765"),
        ("charge", "3.0", "charge is 3"),
        ("charge", "1.23456e-09", "charge is 1.23e-09"),
        ("charge", "20270104", "charge is 20270104"),
        ("item", "1.23456", "item is 1.23456"),
        ("item", "", "item is empty"),
        ("item", None, "item is missing"),
    ],
)
def test_only_numbers_are_rounded_and_only_in_the_text(column, value, text):
    assert Wording(TABLE.encoder).statements(column, TABLE.sample(), {column: [value]}) == [(column, value, text)]
