import numpy as np
import pytest

from pu_spark.context.usual import Usual


def fitted(values, codes, weights=None):
    """The statistics, and a function that gives each of these rows its own entry of a table."""
    groups = np.arange(len(values), dtype=np.uint64)
    weights = np.ones(len(values)) if weights is None else weights
    usual = Usual.fit(np.asarray(values, float), codes, codes.max() + 2, groups, weights)
    return usual, lambda table: table[usual.cells(codes, groups)]


def test_a_large_category_has_its_own_median_and_spread_despite_outliers():
    random = np.random.default_rng(0)
    codes = random.integers(3, size=30_000)
    centres, spreads = np.array([-50, 0, 80]), np.array([1, 2, 4])
    values = random.normal(centres[codes], spreads[codes])
    values[::200] = np.resize([1e9, np.nan, np.inf], 150)
    usual, _ = fitted(values, codes)
    assert np.abs(usual.centres[:, :3] - centres).max() < 0.15
    assert np.abs(usual.spreads[:, :3] / spreads - 1).max() < 0.05


def test_a_rare_category_lies_between_its_rows_and_the_table_and_a_new_one_is_the_table():
    random = np.random.default_rng(0)
    codes = np.append(random.integers(20, size=4000), [20, 20, 20])
    values = np.append(random.normal(codes[:4000] / 5), [6, 6, 6])
    usual, _ = fitted(values, codes)
    assert usual.centres[:, 21] == pytest.approx(np.median(values), abs=1e-3)
    assert not usual.is_own[:, 21].any()
    assert np.median(values) + 1 < usual.centres[:, 20].mean() < 5.5
    assert usual.spreads[:, 21].min() > usual.spreads[:, :20].max()


def test_rows_count_by_their_weights():
    random = np.random.default_rng(0)
    values = np.append(random.normal(size=2000), random.normal(10, size=3000))
    usual, _ = fitted(values, np.zeros(5000, int), np.repeat([200.0, 1.0], [2000, 3000]))
    assert usual.centres[:, 0] == pytest.approx(0, abs=0.1)


def test_a_sampled_row_looks_no_more_usual_than_an_unsampled_one():
    random = np.random.default_rng(0)
    codes = random.integers(5000, size=15_000)
    means = random.normal(0, 3, 5000)[codes]
    values, unsampled = random.normal(means), random.normal(means)
    usual, own = fitted(values, codes)
    sampled_distance, unsampled_distance = (np.abs(each - own(usual.centres)).mean() for each in (values, unsampled))
    assert sampled_distance == pytest.approx(unsampled_distance, rel=0.03)


@pytest.mark.parametrize("values", [[7.0] * 40, [1.0] * 20 + [5.0] * 20, [3.0] + [np.nan] * 39])
def test_no_spread_is_zero(values):
    usual, _ = fitted(values, np.arange(40) // 20)
    assert (usual.spreads > 0).all()
    assert np.isfinite(usual.centres).all()
