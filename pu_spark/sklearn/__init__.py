"""The methods as scikit-learn estimators, for arrays, sparse matrices and frames with no id."""

from pu_spark.sklearn.noise_filter import LabelNoiseFilter
from pu_spark.sklearn.pu_classifier import PUClassifier, pu_scorer

__all__ = ["LabelNoiseFilter", "PUClassifier", "pu_scorer"]

# Saved estimators, and the lists of types that skops and MLflow trust, name them by this public path.
LabelNoiseFilter.__module__ = PUClassifier.__module__ = pu_scorer.__module__ = __name__
