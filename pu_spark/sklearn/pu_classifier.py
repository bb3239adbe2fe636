"""A PU method as a classifier, and a scorer that needs no negatives."""

from typing import Any, Self, cast

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from pu_spark import api
from pu_spark.core.errors import InputError, listing
from pu_spark.data.labels import looks_like_pu_labels, pu_numbers
from pu_spark.engines.local.frames import column_names
from pu_spark.methods.pu.base import PUModel
from pu_spark.sklearn.adapter import Adapter


class PUClassifier(Adapter):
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
