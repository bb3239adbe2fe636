from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from pu_spark.forest.bagging import Bag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned
from pu_spark.forest.growing import FEATURE
from pu_spark.forest.shortlists import WIDE, ShortlistedTree, grow_shortlisted_bags, telling_features
from pu_spark.forest.trees import TreeSettings

ROWS = 1200
IS_LEARNED = np.arange(ROWS) < 800
SOURCE = SimpleNamespace(map=lambda work, tasks: [work(task) for task in range(tasks)])


def table(features, rising=()):
    random = np.random.default_rng(0)
    words = csr_array((random.random((ROWS, 5)) < 0.3).astype(np.uint8))
    return Binned(random.integers(8, size=(features, ROWS), dtype=np.uint8), words, rising)


def forest(grow, binned, labels):
    membership = Membership.of(np.arange(ROWS, dtype=np.uint64), 0.7).only(IS_LEARNED)
    bags = [Bag(TreeSettings(graded=True, min_leaf=5, feature_share=0.75))] * 18
    return forest_of(grow(bags, lambda _: TrainingSet(binned, labels.astype(np.uint8), membership), 0, SOURCE))


def held_out_auc(grown, binned, labels):
    return roc_auc_score(labels[~IS_LEARNED], grown.positive_votes(binned)[0][~IS_LEARNED])


def test_a_few_columns_and_a_word_are_found_among_many():
    binned = table(900)
    labels = (binned.dense[700] > 3) & (binned.dense[41] > 2) | (binned.words.toarray()[:, 3] > 0)
    grown = forest(grow_shortlisted_bags, binned, labels)
    assert held_out_auc(grown, binned, labels) > 0.99
    assert {41, 700, 903} <= set(grown.nodes[:, FEATURE])


def test_random_labels_stay_at_chance_and_leave_most_columns_unread():
    binned = table(2000)
    labels = np.random.default_rng(1).random(ROWS) < 0.5
    grown = forest(grow_shortlisted_bags, binned, labels)
    assert held_out_auc(grown, binned, labels) == pytest.approx(0.5, abs=0.08)
    assert len(set(grown.nodes[:, FEATURE])) < 0.7 * len(set(forest(grow_bags, binned, labels).nodes[:, FEATURE]))


def test_a_rising_feature_still_may_not_lower_a_score():
    binned = table(400, rising=(300,))
    labels = binned.dense[300] != 7
    labels &= binned.dense[300] > 2
    grown = forest(grow_shortlisted_bags, binned, labels)
    scores = []
    for value in (0, 5, 7):
        binned.dense[300] = value
        scores.append(grown.positive_votes(binned)[0].mean())
    assert scores[0] < scores[1] <= scores[2]


def test_a_narrow_table_gets_the_same_trees():
    binned = table(WIDE)
    labels = binned.dense[0] + binned.dense[1] > 7
    assert np.array_equal(*(forest(grow, binned, labels).nodes for grow in (grow_bags, grow_shortlisted_bags)))


def test_the_telling_features_hold_one_that_matters_only_beside_another():
    binned = table(300)
    labels = (binned.dense[17] > 3) & (binned.dense[250] > 3) | (binned.dense[17] == 0) & (binned.dense[250] < 4)
    training = TrainingSet(binned, labels.astype(np.uint8), Membership.of(np.arange(ROWS, dtype=np.uint64), 0.7))
    assert telling_features(training, 2, 0).tolist() == [17, 250]
    assert len(set(telling_features(training, 200, 0))) == 200


def test_a_shortlisted_tree_finds_its_columns_and_reads_no_label_outside_its_bag():
    random = np.random.default_rng(0)
    binned = Binned(random.integers(8, size=(400, 5000), dtype=np.uint8), csr_array((5000, 0), dtype=np.uint8))
    labels = (binned.dense[333] > 3).astype(int) + (binned.dense[7] > 5)
    settings, bag = ShortlistedTree(3, min_leaf=3, feature_share=1), np.arange(4500)
    assert set(settings.tree(binned, labels, bag, 0)[1:, FEATURE]) == {7, 333}
    noisy = np.where(random.random(5000) < 0.3, random.integers(3, size=5000), labels)
    tree = settings.tree(binned, noisy, bag, 0)
    assert len(set(tree[:, FEATURE])) < 90
    noisy[4500:] = 0
    assert np.array_equal(settings.tree(binned, noisy, bag, 0), tree)
