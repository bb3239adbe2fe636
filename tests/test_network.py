import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from pu_spark.forest.bagging import TrainingSet
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned
from pu_spark.network import layers
from pu_spark.network.bags import Networks, NetworkSettings
from pu_spark.network.inputs import Inputs
from pu_spark.network.products import multiply

SETTINGS = NetworkSettings(units=32, epochs=40, rate=0.03, noise=0.05, lasso=0.01)
MULTIPLIER = np.uint32(2_654_435_761)


def plain_margins(inputs, weights, units):
    """The network written out in NumPy, in double precision."""
    width = inputs.shape[1]
    first, second, output = np.split(weights.astype(float), [(width + 1) * units, len(weights) - 33])
    for matrix in (first.reshape(width + 1, units), second.reshape(units + 1, 32)):
        totals = inputs @ matrix[:-1] + matrix[-1]
        inputs = totals * np.clip(totals / 4 + 0.5, 0, 1)
    return inputs @ output[:-1] + output[-1]


def training_set(dense, labels, rates=0.3, rising=()):
    binned = Binned(dense.astype(np.uint8), csr_array((len(labels), 0), dtype=np.uint8), rising)
    membership = Membership.of(np.arange(len(labels), dtype=np.uint64), np.where(labels, 1, rates))
    return TrainingSet(binned, labels.astype(np.uint8), membership)


def fitted(training, categories=0):
    inputs = Inputs.fit(training, categories, seed=0)
    return Networks.of([SETTINGS.network(training, inputs, MULTIPLIER, seed=0)], inputs)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(1, 70), st.integers(1, 3), st.booleans())
def test_the_product_is_numpys(row_tiles, inner, column_tiles, is_transposed):
    random = np.random.default_rng(inner)
    left = random.normal(size=(4 * row_tiles, inner)).astype(np.float32, order="F" if is_transposed else "C")
    right = random.normal(size=(inner, 32 * column_tiles)).astype(np.float32)
    out = np.full((len(left), right.shape[1]), np.nan, np.float32)
    multiply(left, right, out)
    assert out == pytest.approx(left.astype(float) @ right, abs=1e-4)


def test_margins_are_the_plain_networks_and_the_same_bits_in_any_batch():
    random = np.random.default_rng(0)
    bins, values = random.integers(256, size=(7, 300), dtype=np.uint8), random.normal(size=(8, 256)).astype(np.float32)
    weights = random.normal(0, 0.3, (2, layers.weight_count(8, 64))).astype(np.float32)
    inputs = np.column_stack([*(values[at, own] for at, own in enumerate(bins)), np.zeros(300)])
    margins = layers.margins_of(bins, values, weights, 64)
    assert margins == pytest.approx(np.array([plain_margins(inputs, each, 64) for each in weights]), abs=1e-4)
    assert (layers.margins_of(bins[:, 131:134].copy(), values, weights, 64) == margins[:, 131:134]).all()


def test_the_first_step_moves_each_weight_against_the_numerical_gradient():
    random = np.random.default_rng(0)
    bins, values = np.array([[0] * 4, [1] * 4], np.uint8), random.normal(size=(4, 256)).astype(np.float32)
    start = random.normal(0, 0.3, layers.weight_count(4, 32)).astype(np.float32)

    def loss(weights):
        positive, other = plain_margins(values[:, :2].T, weights, 32)
        return 0.3 * np.logaddexp(0, -positive) + 0.7 * np.logaddexp(0, other)

    gradient = np.array([loss(start + nudge) - loss(start - nudge) for nudge in 1e-5 * np.eye(len(start))]) / 2e-5
    weights, rows = start.copy(), np.arange(2)
    layers.train(weights, 32, bins, values, rows[:1], rows[1:], 0.3, np.zeros(9, np.float32), 1, 0.1, 0.0, np.uint64(0))
    is_clear = np.abs(gradient) > 1e-4
    assert is_clear.mean() > 0.5
    assert (np.sign(start - weights) == np.sign(gradient))[is_clear].all()


def test_a_slanted_band_is_learned_on_the_scale_of_the_trees_bags():
    random = np.random.default_rng(0)
    dense = random.integers(1, 101, size=(6, 20_000))
    labels = (np.abs(dense[0] - dense[1]) < 10) & (random.random(20_000) < 0.3)
    training = training_set(dense, labels, rates=0.2)
    scores = fitted(training).positive_votes(training.binned)[0]
    assert roc_auc_score(np.abs(dense[0] - dense[1]) < 10, scores) > 0.98
    assert np.median(scores[labels]) == pytest.approx(0.3 / (0.3 + 0.7 * 0.2), abs=0.08)


def test_a_row_outside_the_bag_cannot_change_the_network_and_only_such_rows_get_its_vote():
    random = np.random.default_rng(0)
    dense, labels = random.integers(1, 50, size=(3, 2000)), random.random(2000) < 0.1
    training = training_set(dense, labels)
    networks = fitted(training)
    is_voted_on = networks.positive_votes(training.binned, training.membership)[1] > 0
    assert not is_voted_on[labels].any()
    assert is_voted_on[~labels].mean() == pytest.approx(0.5, abs=0.05)
    changed = training_set(np.where(is_voted_on, 7, dense), labels)
    assert (SETTINGS.network(changed, networks.inputs, MULTIPLIER, seed=0).weights == networks.weights[0]).all()


def test_features_that_must_rise_are_not_read_and_a_bag_of_one_class_gives_finite_votes():
    training = training_set(np.ones((2, 50)), np.zeros(50, bool), rising=(0, 1))
    networks = fitted(training)
    assert not len(networks.inputs.features)
    assert np.isfinite(networks.positive_votes(training.binned)[0]).all()


def test_stored_weights_of_the_wrong_shape_are_refused():
    networks = fitted(training_set(np.ones((2, 50)), np.arange(50) < 10))
    with pytest.raises(ValueError, match="wrong shape"):
        Networks(networks.inputs, 64, networks.weights, networks.multipliers, 0.5)
