"""What both estimators share: reading `X` and `y`, and fitting a model to them."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pu_spark import api
from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError
from pu_spark.data.roles import as_names
from pu_spark.engines.choice import is_spark_frame
from pu_spark.engines.local.frames import column_names, is_frame, with_columns
from pu_spark.engines.local.matrices import MOST_DENSE_CELLS, number_columns, table_of_matrix
from pu_spark.job.adapter_options import method_and_keys

# The columns that are added to `X`.
_ID, LABEL, _GROUP = "(row)", "(y)", "(groups)"
_SET_HERE = ("id", "label", "positive_label", "negative_label", "seed")


class Adapter(ClassifierMixin, BaseEstimator):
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
        added = {_ID: pa.array(np.arange(len(labels))), LABEL: pa.array(labels)}
        if groups is not None:
            check_consistent_length(labels, groups)
            numbers, _ = pd.factorize(column_or_1d(groups), sort=True)
            added[_GROUP] = pa.array(numbers, mask=numbers < 0)
            keys["group"] = [_GROUP, *as_names(own_keys.get("group"))]
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        frame = with_columns(frame, added)
        self.model_ = api.fit(frame, method, id=_ID, label=LABEL, seed=int(seed), **own_keys | keys)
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
