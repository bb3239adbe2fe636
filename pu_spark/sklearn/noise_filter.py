"""A label-noise filter as a step before any classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from pu_spark import api
from pu_spark.core.errors import InputError
from pu_spark.engines.local.frames import with_columns
from pu_spark.sklearn.adapter import LABEL, Adapter


class LabelNoiseFilter(Adapter):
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
        frames = (with_columns(frame, {LABEL: pa.nulls(len(frame), label_type)}) for frame in self._frames(X))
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
