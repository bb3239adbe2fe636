"""Any scikit-learn classifier as a learner. scikit-learn is imported only when one is used."""

import inspect
import threading
from contextlib import nullcontext
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from pu_spark.core.errors import InputError, did_you_mean

# liblinear and libsvm keep one random state for the process, so two fits at once would not repeat.
_SVM_LOCK = threading.Lock()


def classifier(spec: Any) -> Any:
    """An unfitted classifier, from an instance, a class name, or a mapping of `name` and parameters."""
    from sklearn.base import clone, is_classifier
    from sklearn.utils import all_estimators

    if not isinstance(spec, str | dict):
        if isinstance(spec, type) or not (hasattr(spec, "__sklearn_tags__") and is_classifier(spec)):
            raise InputError(f"{spec!r} is not an instance of a scikit-learn classifier.")
        return clone(spec)
    parameters = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = str(parameters.pop("name", "")).rpartition(".")[2]
    classes = dict(all_estimators("classifier"))
    if name not in classes:
        raise InputError(f"'{name}' is not a scikit-learn classifier. {did_you_mean(name, classes)}")
    nested = {key: classifier(value) for key, value in parameters.items() if key == "estimator"}
    try:
        estimator = classes[name](**parameters | nested)
    except TypeError as error:
        raise InputError(str(error)) from None
    estimator._validate_params()
    return estimator


def describe(estimator: Any) -> Any:
    """A classifier as a config would give it. Parameters that YAML cannot hold are given as text.

    Those at their defaults are left out, as they come and go between versions of scikit-learn.
    """
    from sklearn.base import BaseEstimator

    def plain(value: Any) -> Any:
        if isinstance(value, BaseEstimator):
            return describe(value)
        return value if isinstance(value, str | int | float | None) else repr(value)

    defaults = {key: plain(each.default) for key, each in inspect.signature(type(estimator)).parameters.items()}
    parameters = {key: plain(value) for key, value in estimator.get_params(deep=False).items()}
    chosen = {
        key: value for key, value in parameters.items() if key not in defaults or repr(value) != repr(defaults[key])
    }
    return {"name": type(estimator).__name__, **chosen}


ScikitClassifier = Annotated[Any, BeforeValidator(classifier), PlainSerializer(describe)]


def accepts_sparse(estimator: Any) -> bool:
    from sklearn.utils import get_tags

    return bool(get_tags(estimator).input_tags.sparse)


def fit(estimator: Any, matrix: Any, labels: np.ndarray, seed: int, weights: np.ndarray | None = None) -> Any:
    """A fitted copy. It starts from a fixed seed, so that every engine gets the same."""
    from sklearn.base import clone

    copy = clone(estimator)
    unseeded = [key for key, value in copy.get_params().items() if key.endswith("random_state") and value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed % 2**31))
    shares_state = any(word in repr(copy) for word in ("SVC", "SVM", "liblinear"))
    with _SVM_LOCK if shares_state else nullcontext():
        try:
            return copy.fit(matrix, labels, **({} if weights is None else {"sample_weight": weights}))
        except ValueError as error:
            raise InputError(f"{type(copy).__name__} could not be fitted: {error}") from None


def positive_score(fitted: Any, matrix: Any) -> np.ndarray:
    """The probability of class 1 where the classifier gives one, else its margin, else its verdict."""
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(matrix)[:, 1]
    return getattr(fitted, "decision_function", fitted.predict)(matrix)
