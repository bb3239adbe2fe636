import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from pu_spark.core.draws import stream
from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binned, Binning
from pu_spark.forest.boosting import NEUTRAL, STEP
from pu_spark.forest.growing import GRADES
from pu_spark.forest.trees import BoostingSettings, Forest, TreeSettings


def binned(dense, words=None):
    words = np.zeros((dense.shape[1], 0)) if words is None else words
    return Binned(np.ascontiguousarray(dense, np.uint8), csr_array(words.astype(np.uint8)))


def walk(nodes, row):
    node = 0
    while node >= 0:
        feature, bin_, left, right = nodes[node]
        node = left if feature < 0 or row[feature] <= bin_ else right
    return ~node


def grown(settings, data, labels, trees):
    nodes = [settings.tree(data, labels, np.arange(len(labels)), seed * 7919 + 1) for seed in range(trees)]
    return nodes, Forest.of(nodes, multipliers(np.arange(trees), 0), data.width, settings)


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 2, 63, 300, 1025]),
    classes=st.sampled_from([2, 3, 26, 200]),
    bins=st.sampled_from([1, 2, 256]),
    extra=st.booleans(),
    graded=st.booleans(),
    rate=st.sampled_from([0, 0.6, 1]),
)
def test_votes_equal_a_plain_walk(seed, rows, classes, bins, extra, graded, rate):
    random = np.random.default_rng(seed)
    classes = 2 if graded else classes
    train, test = (
        (random.integers(bins, size=(3, size)), random.random((size, 4)) < 0.2) for size in (min(rows, 200), rows)
    )
    labels = random.integers(classes, size=len(train[1]))
    trees, forest = grown(TreeSettings(classes, graded, 1 + graded, extra), binned(*train), labels, 3)
    membership = Membership.of(random.integers(2**63, size=rows).astype(np.uint64), rate)
    codes = np.array([[walk(nodes, row) for row in np.hstack([test[0].T, test[1]])] for nodes in trees])
    out = np.array([~membership.in_bag(multiplier) for multiplier in forest.multipliers])
    if graded:
        sums, voters = forest.positive_votes(binned(*test), membership)
        assert sums == pytest.approx((codes * out).sum(axis=0) / (GRADES - 1))
        assert (voters == out.sum(axis=0)).all()
    else:
        expected = ((codes[..., None] == np.arange(classes)) & out[..., None]).sum(axis=0)
        assert (forest.class_votes(binned(*test), membership) == expected).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_a_tree_on_all_features_splits_its_rows_as_scikit_learn_does(classes):
    values, labels = make_classification(4000, 6, n_informative=4, n_classes=classes, random_state=1)
    dense = Binning.fit(values.T).of_numbers(values.T)
    _, forest = grown(TreeSettings(classes, min_leaf=201, feature_share=1), binned(dense), labels, 1)
    oracle = DecisionTreeClassifier(min_samples_leaf=201).fit(dense.T, labels)
    assert len(forest.nodes) == oracle.get_n_leaves()
    assert (forest.class_votes(binned(dense)).argmax(axis=1) == oracle.predict(dense.T)).all()


@pytest.mark.parametrize(("extra", "oracle"), [(False, RandomForestClassifier), (True, ExtraTreesClassifier)])
def test_a_forest_is_as_accurate_as_scikit_learns(extra, oracle):
    values, labels = make_classification(5000, 12, n_informative=6, n_classes=3, random_state=2)
    dense = Binning.fit(values.T[:, :2000]).of_numbers(values.T)
    _, forest = grown(TreeSettings(3, extra=extra), binned(dense[:, :2000]), labels[:2000], 80)
    ours = (forest.class_votes(binned(dense[:, 2000:])).argmax(axis=1) == labels[2000:]).mean()
    theirs = oracle(80, bootstrap=False, random_state=0).fit(values[:2000], labels[:2000])
    assert ours > theirs.score(values[2000:], labels[2000:]) - 0.015


def test_graded_leaves_are_unbiased():
    labels = (np.arange(1000) < 7).astype(int)
    _, forest = grown(TreeSettings(graded=True), binned(np.zeros((1, 1000))), labels, 2000)
    sums, voters = forest.positive_votes(binned(np.zeros((1, 1))))
    assert sums[0] / voters[0] == pytest.approx(0.007, abs=0.001)


@given(arrays(np.float64, st.integers(1, 600), elements=st.floats()))
def test_bins_equal_a_sorted_search(values):
    binning = Binning.fit(values[None])
    expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(binning.edges[0], values))
    assert (binning.of_numbers(values[None])[0] == expected).all()


def test_values_that_float32_would_merge_get_their_own_bins():
    values = np.array([[-np.inf, 16777216, 16777217, 1e300, np.nextafter(1e300, np.inf), np.inf]])
    assert Binning.fit(values).of_numbers(values).tolist() == [[1, 2, 3, 4, 5, 6]]


def test_a_first_null_is_binned_as_the_median():
    binning = Binning.fit(np.arange(101.0)[None])
    missing, median = binning.of_numbers(np.array([[np.nan, 50]]))[0]
    assert missing == median


def test_bags_hold_their_share_and_overlap_by_chance():
    membership = Membership.of(np.arange(100_000, dtype=np.uint64), 0.1)
    bags = np.array([membership.in_bag(multiplier) for multiplier in multipliers(np.arange(40), 0)], float)
    overlap = bags @ bags.T / 100_000
    assert np.diag(overlap) == pytest.approx(0.1, abs=0.004)
    assert overlap[np.triu_indices(40, 1)] == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(("column", "value"), [(0, 99), (1, 256), (2, 0), (2, 10**6), (3, -50)])
def test_arrays_that_would_read_out_of_bounds_are_refused(column, value):
    _, forest = grown(TreeSettings(), binned(np.array([[0, 1, 2, 3]])), np.array([0, 1, 0, 1]), 1)
    nodes = forest.nodes.copy()
    nodes[1, column] = value
    with pytest.raises(ValueError, match="do not describe trees"):
        Forest(nodes, forest.starts, forest.multipliers, 1, 2, 0)


@pytest.mark.parametrize("settings", [TreeSettings(3), TreeSettings(2, min_leaf=4), TreeSettings(40, feature_share=1)])
def test_sparse_words_grow_the_same_tree_as_dense_flags(settings):
    random = np.random.default_rng(0)
    numbers = random.integers(9, size=(2, 500))
    labels = random.integers(settings.classes, size=500)
    is_own_word = labels[:, None] == np.arange(30)
    words = random.random((500, 30)) < np.geomspace(0.002, 0.9, 30) + 0.6 * is_own_word
    sparse, dense = (
        grown(settings, data, labels, 2)[1] for data in (binned(numbers, words), binned(np.vstack([numbers, words.T])))
    )
    assert np.array_equal(sparse.nodes, dense.nodes)


@pytest.mark.parametrize("as_words", [False, True])
def test_boosting_loses_no_more_than_scikit_learns(as_words):
    values, labels = make_classification(4000, 10, n_informative=5, weights=[0.8], random_state=3)
    dense = values.T > 0 if as_words else Binning.fit(values.T).of_numbers(values.T)
    data = binned(dense[:0], dense.T) if as_words else binned(dense)
    start, trees = BoostingSettings(feature_share=1.0).trees(data, labels, np.arange(2000), 1)
    grades, voted = Forest.of(trees, np.ones(50, np.uint32), 10, BoostingSettings()).grades_by_run(data, None, 1)
    margins = (grades - NEUTRAL * voted) * STEP
    oracle = GradientBoostingClassifier(n_estimators=50, max_depth=None, max_leaf_nodes=8, random_state=0)
    expected = oracle.fit(dense.T[:2000], labels[:2000]).predict_proba(dense.T[2000:])
    assert log_loss(labels[2000:], expit(start + margins[0, 2000:])) < 1.05 * log_loss(labels[2000:], expected)


@pytest.mark.parametrize("extra", [False, True])
def test_a_change_on_one_side_of_a_split_leaves_the_other_side_as_it_was(extra):
    random = np.random.default_rng(0)
    side = np.arange(2000) % 2
    dense = np.vstack([side, random.integers(50, size=(5, 2000))])
    labels = random.random(2000) < 0.15 + 0.7 * side
    changed = labels ^ ((side == 0) & (random.random(2000) < 0.05))
    settings = TreeSettings(graded=True, min_leaf=5, extra=extra, feature_share=0.8)
    before, after = (grown(settings, binned(dense), night, 10)[0] for night in (labels, changed))
    split_by_side = [pair for pair in zip(before, after, strict=True) if pair[0][1, 0] == pair[1][1, 0] == 0]
    assert split_by_side
    for old, new in split_by_side:
        assert [walk(old, row) for row in dense.T[1::2]] == [walk(new, row) for row in dense.T[1::2]]


def test_each_bag_is_drawn_from_its_own_training_set_with_its_own_seed():
    random = np.random.default_rng(0)
    data = binned(random.integers(20, size=(4, 300)))
    labels = random.integers(2, size=300)
    everyone = Membership.of(np.arange(300, dtype=np.uint64), 0.5)
    subsets = random.random((3, 300)) < 0.6
    settings = TreeSettings(graded=True, min_leaf=3)
    bags = [Bag(settings, number % 3) for number in range(70)]

    grown = grow_bags(bags, lambda at: TrainingSet(data, labels, everyone.only(subsets[at])), 5, purpose="test")

    expected = []
    for number, multiplier in enumerate(multipliers(np.arange(70), 5)):
        rows = random.permutation(np.flatnonzero(everyone.in_bag(multiplier) & subsets[number % 3]))
        expected.append(settings.tree(data, labels, rows, stream("test", 5, number)))
    assert np.array_equal(forest_of(grown).nodes, np.concatenate(expected))
    assert np.array_equal(forest_of(grown).multipliers, multipliers(np.arange(70), 5))
