import numpy as np
import pytest

from pu_spark.estimates.label_delay import estimate_label_delay


def estimate(seed, arrived, rows=40_000, days=365):
    """Of a table in which 3% are known in the end. `arrived` gives the share that is in by each age."""
    random = np.random.default_rng(seed)
    ages = random.uniform(0, days, rows)
    return estimate_label_delay(ages, random.random(rows) < 0.03 * arrived(ages), np.ones(rows))


def estimate_among_rings(seed, arrived, rows=20_000, days=200):
    """Of a table whose 1,000 cases are 50 rings, each within one day."""
    random = np.random.default_rng(seed)
    ages = random.uniform(0, days, rows)
    ages[:1000] = random.uniform(0, days - 1, 50).repeat(20) + random.random(1000)
    return estimate_label_delay(ages, (np.arange(rows) < 1000) & (random.random(rows) < arrived(ages)), np.ones(rows))


@pytest.mark.parametrize("delay", [10, 30, 150])
def test_a_fixed_delay_is_found(delay):
    found = np.array([estimate(seed, lambda ages: ages >= delay) for seed in range(5)])
    assert found.min() > 0.97 * delay
    assert np.median(found) < delay + 2


@pytest.mark.parametrize("seed", range(3))
def test_most_of_a_gradual_delay_is_covered(seed):
    found = estimate(seed, lambda ages: 1 - np.exp(-ages / 20))
    assert 0.7 < 1 - np.exp(-found / 20) < 0.995


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "rate", [np.ones_like, lambda ages: 1 + ages / 365, lambda ages: 2 - ages / 365], ids=["level", "sinking", "rising"]
)
def test_no_delay_is_found_where_the_newest_rows_have_labels(seed, rate):
    assert estimate(seed, rate) == 0


def test_a_pause_between_rings_is_seldom_taken_for_a_delay():
    assert np.mean([estimate_among_rings(seed, np.ones_like) > 0 for seed in range(20)]) <= 0.25


def test_pauses_between_rings_do_not_stretch_a_delay():
    found = [estimate_among_rings(seed, lambda ages: (ages - 5) / 15) for seed in range(20)]
    assert 12 < np.median(found) < 22
    assert max(found) < 45


def test_rows_of_one_time_have_no_delay():
    assert estimate_label_delay(np.zeros(100), np.arange(100) < 20, np.ones(100)) == 0
