import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pu_spark as pu
from pu_spark.engines.local import matrices
from pu_spark.sklearn import LabelNoiseFilter, PUClassifier, pu_scorer
from tests.tables import blobs, noisy_classes

FRAME, TRUTH = blobs(800)
X, Y = FRAME[list("abcd")].to_numpy(), FRAME.s.to_numpy()
NEW, NEW_TRUTH = blobs(500, seed=1)
NEW_X = NEW[list("abcd")].to_numpy()

# The checks that cannot pass, each with the words of the failure that is expected. docs/notebook.md says why.
EXCEPTIONS = {
    "PUClassifier": {
        "check_classifier_data_not_an_array": "at least 10 are needed",
        "check_fit2d_1feature": "at least 10 are needed",
        "check_n_features_in_after_fitting": "at least 10 are needed",  # in scikit-learn 1.6
        "check_methods_sample_order_invariance": "at least 10 are needed",  # likewise
        "check_classifiers_classes": "either could be the positive",
        "check_classifiers_train": "Arrays are not equal",
    },
    "LabelNoiseFilter": {
        "check_classifier_data_not_an_array": "needs at least 20",
        "check_fit2d_1feature": "needs at least 20",
        "check_n_features_in_after_fitting": "needs at least 20",
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [PUClassifier(trees=20, check_leaks=False), LabelNoiseFilter(trees=20)], ids=type)
def test_the_checks_of_scikit_learn_pass_but_for_those_named(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    expected = EXCEPTIONS[type(estimator).__name__]
    assert len(results) > 40
    assert set(failed) <= set(expected)
    for name, error in failed.items():
        assert expected[name] in f"{error} {error.__cause__}"


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csc_array,
        sparse.coo_matrix,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, columns=pd.MultiIndex.from_product([["x"], list("abcd")])),
        lambda rows: pl.DataFrame(rows, schema=list("abcd")),
        lambda rows: pa.table(list(rows.T), list("abcd")),
    ],
    ids=["array", "lists", "csc", "coo", "pandas", "two levels", "polars", "arrow"],
)
def test_any_kind_of_input_gives_the_scores_of_the_plain_api(convert):
    plain = pu.fit(FRAME, pu.PUBagging(trees=20), id="id", label="s", prior=0.2)
    expected = plain.score(NEW.drop(columns="s").assign(id=NEW.id + 1000))
    fitted = PUClassifier(trees=20, prior=0.2).fit(convert(X), 2 * Y - 1)
    margins = fitted.decision_function(convert(NEW_X))
    assert margins - margins[0] == pytest.approx(expected.score - expected.score[0])
    assert fitted.predict_proba(convert(NEW_X))[:, 1] == pytest.approx(expected.probability)
    assert fitted.predict(convert(NEW_X)).tolist() == np.where(expected.is_predicted_positive, 1, -1).tolist()
    assert ((margins > 0) == expected.is_predicted_positive).all()
    [reasons] = fitted.explain(convert(np.array([[4.0, 0, 0, 0]])))
    assert reasons[0]["column"] in {"a", "x0", "0", "('x', 'a')"}


@pytest.mark.parametrize("method", ["pu_bagging", "biased_svm"])
def test_without_a_prior_the_shares_still_rank(method):
    shares = PUClassifier(method).fit(X, Y).predict_proba(NEW_X)
    assert ((shares >= 0) & (shares <= 1)).all()
    assert roc_auc_score(NEW_TRUTH, shares[:, 1]) > 0.95


def test_a_raw_frame_is_left_as_it_was_and_its_index_is_no_feature():
    frame = FRAME[["a"]].assign(kind=np.where(FRAME.b > 1, "high", None)).set_axis(pd.Index(Y, name="y"))
    before = frame.copy()
    fitted = PUClassifier(trees=20).fit(frame, FRAME.s)
    pd.testing.assert_frame_equal(frame, before)
    assert fitted.feature_names_in_.tolist() == ["a", "kind"]
    assert fitted.model_.metrics.metric.str.startswith("importance:").sum() == 2
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(frame[["a"]])


@pytest.mark.parametrize("digits", [8, 0])
def test_training_rows_get_held_out_scores_so_random_labels_stay_at_chance(digits):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(1500, 5)).round(digits), random.random(1500) < 0.3
    fitted = PUClassifier(trees=50, min_leaf=1, oob_score=True).fit(rows, labels)
    assert roc_auc_score(labels, fitted.oob_decision_function_) < 0.55
    if digits:  # no row shares its features
        assert fitted.decision_function(rows) == pytest.approx(fitted.oob_decision_function_)


def test_groups_are_held_out_together():
    random = np.random.default_rng(0)
    groups = np.arange(1200) // 6
    rows = random.normal(size=(200, 4))[groups] + random.normal(0, 0.01, (1200, 4))
    labels = (random.random(200) < 0.4)[groups]
    estimator = PUClassifier(trees=30, oob_score=True, check_leaks=False)
    assert roc_auc_score(labels, estimator.fit(rows, labels).oob_decision_function_) > 0.8
    assert roc_auc_score(labels, estimator.fit(rows, labels, groups.astype(str)).oob_decision_function_) < 0.6


@pytest.mark.parametrize(
    "convert",
    [np.asarray, lambda mask: np.where(mask, 1, np.nan), lambda mask: [True if each else None for each in mask]],
    ids=["booleans", "nan", "none"],
)
def test_cleared_rows_reach_the_plain_api(convert):
    cleared = (Y == 0) & ~TRUTH & (X[:, 0] > 0.5)
    plain = pu.fit(FRAME, pu.PUBagging(trees=20), id="id", label="s", negatives=FRAME.id[cleared], prior=0.2)
    fitted = PUClassifier(trees=20, prior=0.2).fit(X, Y, cleared=convert(cleared))
    assert fitted.model_.metrics.value.tolist() == pytest.approx(plain.metrics.value.tolist(), nan_ok=True)


def test_a_list_of_cleared_rows_and_a_lazy_frame_are_refused():
    for cleared in ([0, 1], np.where(Y, "no", "yes")):
        with pytest.raises(pu.InputError, match="true or false for each of the 800 rows"):
            PUClassifier().fit(X, Y, cleared=cleared)
    with pytest.raises(pu.InputError, match="`collect`"):
        PUClassifier().fit(pl.LazyFrame(X), Y)


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (False, True), ("no", "yes"), (-1.0, 1.0)], ids=str)
def test_the_greater_label_is_the_positive_one(values):
    fitted = PUClassifier(trees=10).fit(X, np.array(values)[Y])
    assert fitted.predict([[2.5, 2.5, 0, 0], [-1, -1, 0, 0]]).tolist() == [values[1], values[0]]


def test_a_second_fit_keeps_no_scores_of_the_first_and_takes_a_parameter_of_the_method():
    fitted = PUClassifier(pu.PUBagging(trees=10), oob_score=True).fit(X, Y)
    fitted.set_params(oob_score=False, method__trees=15).fit(X, Y)
    assert not hasattr(fitted, "oob_decision_function_")
    assert fitted.model_._trained.method["trees"] == 15


def test_a_search_tunes_the_method_in_a_pipeline_with_no_negatives():
    pipeline = make_pipeline(StandardScaler(), PUClassifier(pu.PUBagging(trees=20, boosted=0)))
    search = GridSearchCV(pipeline, {"puclassifier__min_leaf": [1000, 5]}, scoring=pu_scorer, cv=2).fit(X, Y)
    assert search.best_params_ == {"puclassifier__min_leaf": 5}
    assert roc_auc_score(NEW_TRUTH, search.decision_function(NEW_X)) > 0.95
    assert cross_val_score(search.best_estimator_, X, Y, cv=2).mean() == pytest.approx(search.best_score_)


def test_a_learner_is_cloned_and_tuned_as_a_part():
    first = PUClassifier(trees=5, learner=LogisticRegression())
    second = clone(first).set_params(learner__tol=0.01)
    assert (first.get_params()["learner"].tol, second.get_params()["learner"].tol) == (1e-4, 0.01)
    assert second.fit(X, Y).score(NEW_X, NEW_TRUTH) > 0.95


def test_a_wide_sparse_matrix_keeps_its_rare_columns(monkeypatch):
    monkeypatch.setattr(matrices, "MOST_DENSE_COLUMNS", 5)
    monkeypatch.setattr("pu_spark.sklearn.adapter.MOST_DENSE_CELLS", 1000)
    random = np.random.default_rng(0)

    def notes(truth):
        words = [[f"w{number}" for number in random.integers(30_000, size=10)] for _ in truth]
        telling = [f"refund{random.integers(3)}" if hit else "" for hit in truth]
        return [" ".join([*own, word, "aa bb cc dd ee"]) for own, word in zip(words, telling, strict=True)]

    pipeline = make_pipeline(TfidfVectorizer(norm=None), PUClassifier(trees=50)).fit(notes(TRUTH), Y)
    assert pipeline[-1].n_features_in_ > 5000
    assert pipeline.score(notes(NEW_TRUTH), NEW_TRUTH) > 0.95


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (PUClassifier(), np.where(Y, "fraud", "other"), "either could be the positive"),
        (PUClassifier(), 2 - Y, "either could be the positive"),
        (LabelNoiseFilter(), np.array(["a", "b", " "])[np.arange(800) % 3], "blank label"),
        (PUClassifier(), Y + (X[:, 0] > 2), "Only binary"),
        (PUClassifier(), X[:, 0] > 1, "'x0' gives the label away"),
        (PUClassifier(tres=5), Y, "Did you mean 'trees'"),
        (PUClassifier(entities="x0"), Y, "scores each row alone"),
        (PUClassifier("dps"), Y, "takes a PU method"),
        (LabelNoiseFilter(method="spy"), Y, "takes a label-noise filter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(estimator, labels, message):
    with pytest.raises(pu.InputError, match=message):
        estimator.fit(X, labels)


@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, pd.DataFrame, pl.from_pandas], ids=["array", "pd", "pl"])
@pytest.mark.parametrize("names", [["cat", "dog", "ant"], [10, 2, -1]], ids=["text", "numbers"])
def test_a_filter_finds_flipped_labels_and_fits_a_classifier_to_the_rest(convert, names):
    frame, flipped = noisy_classes(600, noise=0.2)
    new, _ = noisy_classes(300, noise=0, seed=1)
    rows, new_rows = (convert(each.filter(like="x")) for each in (frame, new))
    labels, new_labels = (np.array(names)[each.s] for each in (frame, new))
    fitted = LabelNoiseFilter(trees=40).fit(rows, labels)
    named = frame.assign(s=labels)
    plain = pu.fit(named, pu.LabelNoise(trees=40), id="id", label="s").score(named)
    assert fitted.is_label_issue_.tolist() == plain.is_label_issue.tolist()
    assert fitted.corrected_label_.tolist() == plain.corrected_label.tolist()
    assert roc_auc_score(flipped, -fitted.label_confidence_) > 0.98
    assert fitted.score(new_rows, new_labels) > 0.95
    nearest = KNeighborsClassifier(1)
    cleaned = LabelNoiseFilter(nearest, trees=40).fit(rows, labels)
    assert cleaned.score(new_rows, new_labels) > 0.9 > 0.85 > nearest.fit(rows, labels).score(new_rows, new_labels)
    assert cleaned.predict_proba(new_rows).shape == (300, 3)


def test_a_filter_resamples_and_is_tuned_in_a_pipeline():
    frame, flipped = noisy_classes(400)
    rows, labels = LabelNoiseFilter(trees=40).fit_resample(frame.filter(like="x"), frame.s)
    assert rows.index.equals(labels.index)
    assert len(rows) > 330
    assert flipped[rows.index].mean() < flipped.mean() / 2
    counts = sparse.coo_array(frame.filter(like="x").to_numpy().astype(np.int8))
    assert LabelNoiseFilter(trees=10).fit_resample(counts, frame.s)[0].dtype == np.int8
    pipeline = make_pipeline(StandardScaler(), LabelNoiseFilter(LogisticRegression(), trees=20))
    grid = {"labelnoisefilter__estimator__tol": [1e9, 1e-4], "labelnoisefilter__guard": [False]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(frame.filter(like="x"), frame.s)
    assert search.best_estimator_[-1].estimator_.tol == 1e-4


def test_a_learner_is_described_by_the_parameters_that_were_changed():
    described = pu.PUBagging(learner=LogisticRegression(max_iter=7)).describe()
    assert described["learner"] == {"name": "LogisticRegression", "max_iter": 7}
