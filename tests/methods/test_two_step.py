from itertools import product
from typing import get_args

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pu_spark as pu
from benchmarks.sampled import batch_of
from pu_spark.learners.base import LearnerData, Preprocessor, log_odds
from pu_spark.learners.naive_bayes import naive_bayes
from pu_spark.methods.pu import loops, reliable_negatives
from pu_spark.methods.pu.selection import LoopFit, Rule, select
from tests.tables import blobs, source

FRAME, TRUTH = blobs(800, shift=2.5)
FINDERS = ["spies", "central_spies", "one_dnf", "rocchio", "naive_bayes"]
LEARNERS = ["naive_bayes", "svm", "logistic", "forest"]
# Every loop meets every learner, while the finders and the rules take turns.
MIXES = [
    {"negatives": FINDERS[turn % 5], "learner": learner, "loop": loop, "select": get_args(Rule)[(turn + turn // 6) % 6]}
    for turn, (learner, loop) in enumerate(product(LEARNERS, loops.LOOPS))
]


def inputs_of(frame):
    sample = source(frame).sample()
    return LearnerData(Preprocessor.fit(sample), sample)


@pytest.mark.parametrize("parts", MIXES, ids=lambda parts: "-".join(parts.values()))
def test_the_parts_combine(parts, tmp_path):
    pu.fit(FRAME, pu.TwoStep(**parts, max_rounds=6), id="id", label="s", prior=0.2).save(tmp_path / "model")
    assert roc_auc_score(TRUTH, pu.load(tmp_path / "model").score(FRAME).score) > 0.9


def run_loop(loop, values, known, negative):
    """With a learner that cuts halfway between the two sides' means, on a line."""
    seen = []

    def refit(positive, negative):
        seen.append((np.array(positive), np.array(negative)))
        cut = (np.average(values, weights=positive) + np.average(values, weights=negative)) / 2
        return cut, values - cut

    rows = np.arange(len(values))
    return [cut for cut, _ in loop(refit, np.isin(rows, known), np.isin(rows, negative))], seen


def test_growing_adds_negatives_until_none_is_left_to_add():
    cuts, _ = run_loop(loops.grow, np.array([0, 4, 5.5, 9, 10]), [4], [0])
    assert cuts == pytest.approx([5, 6, 5 + 9.5 / 6])


def test_pruning_drops_negatives_but_never_down_to_the_size_of_p():
    values = np.array([0, 0, 0, 8, 10.0])
    assert run_loop(loops.prune, values, [4], [0, 1, 2, 3])[0] == [6, 5]
    assert run_loop(loops.prune, values, [4], [0, 3])[0] == [7]


def test_the_rest_of_u_can_join_p():
    assert run_loop(loops.with_rest, np.array([0, 6, 10.0]), [2], [0])[0] == [4]


def test_self_training_labels_a_tenth_a_round_surest_first():
    values = np.append([-50, 50], np.arange(-9.5, 10))
    _, seen = run_loop(loops.self_train, values, [1], [0])
    assert [int(positive.sum() + negative.sum()) for positive, negative in seen] == list(range(2, 23, 2))
    assert values[seen[1][0]].tolist() == [50, 9.5]
    assert (seen[-1][0] == (values > 0)).all()


def test_em_keeps_p_fixed_and_softens_even_the_reliable_negatives():
    cuts, seen = run_loop(loops.em, np.array([-3, -2, 2, 3, -1.0]), [3, 4], [0])
    positive, negative = seen[-1]
    assert positive[3:].tolist() == [1, 1]
    assert 0 < positive[0] < 0.5 < positive[2]
    assert positive + negative == pytest.approx(1)
    assert cuts[-1] == pytest.approx(cuts[-2], abs=0.01)


@pytest.mark.parametrize(
    ("rule", "expected"), [("last", "e"), ("error", "c"), ("f1", "d"), ("miss_rate", "b"), ("fallback", "a")]
)
def test_each_rule_picks_the_model_that_working_by_hand_does(rule, expected):
    # With no labeled share and a prior of 0.2: errors .300 .116 .040 .044 .100, criteria 2 3.07 4.05 4.08 2.5.
    rounds = {"a": (1, 0.5), "b": (0.96, 0.3), "c": (0.9, 0.2), "d": (0.65, 0.1035), "e": (0.5, 0.1)}
    assert select(rule, [LoopFit(name, *figures) for name, figures in rounds.items()], 0, 0.2) == expected


def test_the_vote_is_a_mean_of_chances_weighted_by_the_criterion():
    class Fixed(float):
        def margins(self, inputs):
            return np.array([[0, np.log(self / (1 - self))]])

    vote = select("vote", [LoopFit(Fixed(0.9), 1, 1), LoopFit(Fixed(0.1), 1, 1 / 3)], 0, None)
    assert log_odds(vote, None) == pytest.approx(np.log(0.3 / 0.7))


@pytest.mark.parametrize("quantile", [0, 0.15])
def test_spies_leave_their_quantile_of_the_hidden_positives_among_the_negatives(quantile):
    frame, truth = blobs(30_000, shift=1.5)
    inputs = inputs_of(frame)
    spies = reliable_negatives.random_spies(inputs, 0.15)
    negative = log_odds(reliable_negatives.below_spies(naive_bayes, inputs, spies, quantile, 0), inputs) < 0
    hidden = truth[np.argsort(batch_of(frame, source(frame)).keys)] & (inputs.batch.labels == 0)
    assert len(spies) == round(0.15 * frame.s.sum())
    assert negative[hidden].mean() == pytest.approx(quantile, abs=0.05)


def test_central_spies_are_shared_by_cluster_size_and_lie_near_the_centres():
    frame, _ = blobs(2000, shift=0)
    centre = np.where(frame.id < 75, 30, 0)
    frame = frame.assign(s=frame.id < 100, **{name: frame[name] + centre for name in "abcd"})
    inputs = inputs_of(frame)
    spies = inputs.batch.features.numbers[:, reliable_negatives.central_spies(inputs, 0.12, 2, 0)].T
    assert (spies[:, 0] > 15).tolist().count(True) == 9
    assert np.linalg.norm(spies - 30 * (spies > 15), axis=1).mean() < 1.3  # a random row's is about 1.9


def test_too_few_reliable_negatives_are_topped_up_and_the_user_is_told():
    frame, _ = blobs(600, shift=0, prior=0.9, labelled=0.99)
    frame = frame[["id", "s"]].assign(x=np.arange(600) % 2)
    assert "almost no reliable negatives" in pu.fit(frame, "basic_pu", id="id", label="s").warnings[0]


def test_only_a_loop_that_did_not_settle_says_so():
    warnings = [pu.fit(FRAME, pu.SpyST(max_rounds=rounds), id="id", label="s").warnings for rounds in (3, 11)]
    assert warnings == [["spyst stopped at its limit of 3 rounds, before it settled."], []]


def test_the_error_rule_needs_a_prior():
    with pytest.raises(pu.InputError, match="needs `prior`"):
        pu.fit(FRAME, pu.SEM(select="error"), id="id", label="s")
