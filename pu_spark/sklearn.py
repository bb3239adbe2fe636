"""The methods as scikit-learn estimators, for arrays, sparse matrices and frames with no id."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import (
    Tags,
    _safe_indexing,
    check_array,
    check_consistent_length,
    check_random_state,
    gen_batches,
    get_tags,
    indexable,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pu_spark import api
from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError, listing
from pu_spark.data.labels import looks_like_pu_labels, pu_numbers
from pu_spark.data.roles import as_names
from pu_spark.engines.choice import is_spark_frame
from pu_spark.engines.local.frames import column_names, is_frame, with_columns
from pu_spark.engines.local.matrices import MOST_DENSE_CELLS, number_columns, table_of_matrix
from pu_spark.job.adapter_options import method_and_keys
from pu_spark.methods.pu.base import PUModel

__all__ = ["LabelNoiseFilter", "PUClassifier", "pu_scorer"]

# The columns that are added to `X`.
_ID, _LABEL, _GROUP = "(row)", "(y)", "(groups)"
_SET_HERE = ("id", "label", "positive_label", "negative_label", "seed")


class _Adapter(ClassifierMixin, BaseEstimator):
    """Gives each row of `X` its position as an id, and hands it to `pu_spark.fit`."""

    _task: ClassVar[Task]
    method: api.MethodChoice
    random_state: Any
    _options: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The named parameters and the options."""
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        """Set named parameters and options. `method__trees` means `trees`. An unknown option is refused by `fit`."""
        params = {name.removeprefix("method__"): value for name, value in params.items()}
        named = self._get_param_names()
        options = {name: value for name, value in params.items() if name not in named and "__" not in name}
        self._options = self._options | options
        return super().set_params(**{name: value for name, value in params.items() if name not in options})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """`X` as a frame, and `y` as an array. It notes how to read later rows."""
        rows = X if is_frame(X) else self._matrix(X)
        validate_data(self, rows, y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        check_consistent_length(rows, y)
        self._is_frame = is_frame(X)
        self._names = column_names(X) if is_frame(X) else [f"x{position}" for position in range(rows.shape[1])]
        self._numbers = np.arange(len(self._names)) if is_frame(X) else number_columns(rows)
        return X if is_frame(X) else table_of_matrix(rows, self._names, self._numbers), y

    def _matrix(self, X: Any) -> Any:
        if is_spark_frame(X):
            raise InputError("`X` is a Spark frame. Use `pu_spark.ml.PURanker` or `pu_spark.fit`, or call `toPandas`.")
        if nw.dependencies.is_polars_lazyframe(X):
            raise InputError("`X` is a LazyFrame. Call its `collect` first.")
        return check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite=False, estimator=self)

    def _fit(self, frame: Any, labels: np.ndarray, groups: Any, **keys: Any) -> Any:
        """Fit `model_`, and return the frame that it was fitted on."""
        method, own_keys = method_and_keys(self.method, self._options, self._task, _SET_HERE)
        added = {_ID: pa.array(np.arange(len(labels))), _LABEL: pa.array(labels)}
        if groups is not None:
            check_consistent_length(labels, groups)
            numbers, _ = pd.factorize(column_or_1d(groups), sort=True)
            added[_GROUP] = pa.array(numbers, mask=numbers < 0)
            keys["group"] = [_GROUP, *as_names(own_keys.get("group"))]
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        frame = with_columns(frame, added)
        self.model_ = api.fit(frame, method, id=_ID, label=_LABEL, seed=int(seed), **own_keys | keys)
        return frame

    def _frames(self, X: Any) -> Iterator[Any]:
        """`X` as frames with the columns of fitting. A sparse matrix is made dense a part at a time."""
        check_is_fitted(self)
        rows = X if is_frame(X) and self._is_frame else self._matrix(X)
        validate_data(self, X if is_frame(X) else rows, reset=False, skip_check_array=True)
        if is_frame(rows):
            yield rows
            return
        step = MOST_DENSE_CELLS // len(self._numbers) if issparse(rows) else len(rows)
        for part in gen_batches(rows.shape[0], step):
            yield table_of_matrix(rows[part], self._names, self._numbers)


class PUClassifier(_Adapter):
    """Ranks the hidden positives among unlabeled rows. In `y`, 1 is a known positive, and 0 or -1 is unlabeled.

    Args:
        method: A PU method, as for `pu_spark.fit`.
        prior: The share of all rows that are positive, known or not. It makes `predict_proba` a probability.
        check_leaks: Whether to refuse a column that gives the label away. `trusted_columns` exempts single columns.
        oob_score: Whether to keep `oob_decision_function_`.
        random_state: The seed.
        **options: Parameters of the method, such as `trees`, and keys of `pu_spark.fit`, such as `text`.

    Attributes:
        model_: The `FittedModel`, with its `metrics` and `warnings`.
        classes_: The values of `y` for unlabeled and for positive.
        oob_decision_function_: Each training row's `decision_function`, from members that did not learn from it.
    """

    _task = "pu"

    def __init__(
        self,
        method: api.MethodChoice = "pu_bagging",
        *,
        prior: float | str | None = None,
        check_leaks: bool = True,
        oob_score: bool = False,
        random_state: Any = 0,
        **options: Any,
    ) -> None:
        self.method = method
        self.prior = prior
        self.check_leaks = check_leaks
        self.oob_score = oob_score
        self.random_state = random_state
        self._options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, cleared: Any = None) -> Self:
        """Learn from `X`.

        Args:
            groups: A value for each row. Rows that share one are held out together.
            cleared: For each row, whether it was checked and found negative.
        """
        frame, y = self._training_data(X, y)
        classes, labels, rows = np.unique(y, return_inverse=True, return_counts=True)
        _check_pu_classes(classes, rows)
        negatives = None if cleared is None else _cleared_positions(cleared, len(labels))
        trusted = {} if self.check_leaks else {"trusted_columns": column_names(frame)}
        frame = self._fit(frame, labels, groups, prior=self.prior, negatives=negatives, **trusted)
        self.classes_ = classes
        self.__dict__.pop("oob_decision_function_", None)  # of an earlier fit
        if self.oob_score:
            self.oob_decision_function_ = np.asarray(self.model_.score(frame)["score"]) - self._ranking.positive_above
        return self

    def _output(self, X: Any, name: str) -> np.ndarray:
        return np.concatenate([np.asarray(self.model_.score(frame)[name]) for frame in self._frames(X)])

    @property
    def _ranking(self) -> PUModel:
        check_is_fitted(self)
        return cast(PUModel, self.model_._trained.model)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score less the threshold. Higher is more likely positive."""
        return self._output(X, "score") - self._ranking.positive_above

    def predict(self, X: Any) -> np.ndarray:
        """Positive for the rows whose score is above the method's `threshold`."""
        is_positive = self._output(X, "is_predicted_positive")
        return self.classes_[is_positive.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """With a prior, the chances that an unlabeled row is negative and positive.

        Without one, the second column is the score, between 0 and 1. It ranks the rows, but is no probability.
        """
        ranking = self._ranking
        if ranking.calibration is not None:
            positive = self._output(X, "probability")
        elif ranking.percentiles.scores[0] >= 0 and ranking.percentiles.scores[-1] <= 1:
            positive = self._output(X, "score").clip(0, 1)
        else:  # a margin
            positive = expit(self._output(X, "score"))
        return np.column_stack([1 - positive, positive])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """`pu_scorer`, and not accuracy, which would reward calling every hidden positive negative."""
        return pu_scorer(self, X, y, sample_weight)

    def explain(self, X: Any) -> list[list[dict[str, Any]]]:
        """Each row's reasons, as `FittedModel.explain` gives them. A matrix's columns are called x0, x1 and so on."""
        explained = (nw.from_native(self.model_.explain(frame)) for frame in self._frames(X))
        return [own for part in explained for own in part["reasons"].to_list()]


def _cleared_positions(cleared: Any, rows: int) -> np.ndarray | None:
    """Where a mask is true, or None if it is nowhere. A missing value means that the row was not checked."""
    mask = pd.Series(column_or_1d(cleared))
    if len(mask) != rows or not mask.dropna().isin([0, 1]).all():
        raise InputError(f"`cleared` must hold true or false for each of the {rows:,} rows, and not a list of rows.")
    positions = np.flatnonzero(mask.isin([1]))
    return positions if len(positions) else None


def _check_pu_classes(classes: np.ndarray, rows: np.ndarray) -> None:
    """Refuse a `y` whose greater value, which scikit-learn takes for the positive class, may not mean positive."""
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported, and `y` holds {listing(classes)}. "
            "Pass 1 for a known positive, and 0 for every other row."
        )
    if len(classes) < 2:
        raise InputError(f"`y` holds one class, {listing(classes)}, and needs both known positives and unlabeled rows.")
    if not _is_greater_positive(classes, rows):
        raise InputError(f"`y` holds {listing(classes)}, and either could be the positive. Pass `y == THE_POSITIVE`.")


def _is_greater_positive(classes: np.ndarray, rows: np.ndarray) -> bool:
    texts = [str(each) for each in classes]
    if looks_like_pu_labels(texts) and list(pu_numbers(texts, "y", None).values()) == [0, 1]:
        return True
    return not isinstance(classes[1], str) and rows[1] <= rows[0]  # known positives are seldom the majority


def pu_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The AUC of known positives against unlabeled rows, for `scoring=`. It needs no negatives.

    Where the known positives are a random draw of all positives, it orders models as the true AUC does.
    """
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(X)
    else:
        scores = estimator.predict_proba(X)[:, 1]
    return float(roc_auc_score(y, scores, sample_weight=sample_weight))


class LabelNoiseFilter(_Adapter):
    """Finds the rows whose label is probably wrong, and fits a classifier to the others.

    Args:
        estimator: The classifier. With none, `predict` gives the class that wins the filter's own vote.
        method: A label-noise filter, as for `pu_spark.fit`.
        random_state: The filter's seed.
        **options: Parameters of the filter, such as `trees`, and keys of `pu_spark.fit`, such as `text`.

    Attributes:
        model_: The `FittedModel`, with its `metrics` and `warnings`.
        estimator_: The fitted classifier, or None.
        classes_: The values of `y`.
        is_label_issue_: For each training row, whether its label is in doubt.
        label_confidence_: For each training row, the share of the held-out vote that its label gets.
        corrected_label_: For each training row, its best label.
    """

    _task = "noise"

    def __init__(
        self, estimator: Any = None, *, method: api.MethodChoice = "label_noise", random_state: Any = 0, **options: Any
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.random_state = random_state
        self._options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Judge each label of `y`, and fit `estimator`. Rows that share a value of `groups` are held out together."""
        frame, y = self._training_data(X, y)
        classes, rows = np.unique(y, return_counts=True)
        if any(isinstance(each, str) and not each.strip() for each in classes):
            raise InputError("`y` holds a blank label. Give that class a name, or leave its rows out.")
        frame = self._fit(frame, y, groups)
        issues = self.model_.score(frame)
        self.classes_ = classes
        self._commonest = int(rows.argmax())
        self.is_label_issue_ = np.array(issues["is_label_issue"], bool)
        self.label_confidence_ = np.array(issues["label_confidence"], float)
        self.corrected_label_ = self._as_classes(issues["corrected_label"])
        self.estimator_: Any = None if self.estimator is None else clone(self.estimator).fit(*self._kept(X, y))
        self.classes_ = getattr(self.estimator_, "classes_", self.classes_)  # less any class that lost all its rows
        return self

    def fit_resample(self, X: Any, y: Any, groups: Any = None) -> tuple[Any, Any]:
        """`X` and `y` without the rows whose label is in doubt, as an imbalanced-learn pipeline expects."""
        return self.fit(X, y, groups)._kept(X, y)

    def _kept(self, X: Any, y: Any) -> tuple[Any, Any]:
        rows = np.flatnonzero(~self.is_label_issue_)
        X, y = indexable(X, y)
        return _safe_indexing(X, rows), _safe_indexing(y, rows)

    def _as_classes(self, labels: Any) -> np.ndarray:
        """A column of results as values of `y`. A row that no tree voted on gets the commonest class."""
        positions = pd.Index(self.classes_).get_indexer(np.asarray(labels))
        return self.classes_[np.where(positions < 0, self._commonest, positions)]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class."""
        check_is_fitted(self)
        if self.estimator_ is not None:
            return self.estimator_.predict(X)
        label_type = pa.array(self.classes_).type
        frames = (with_columns(frame, {_LABEL: pa.nulls(len(frame), label_type)}) for frame in self._frames(X))
        return np.concatenate([self._as_classes(self.model_.score(frame)["suggested_label"]) for frame in frames])

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class probabilities of `estimator`."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The decision function of `estimator`."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)
