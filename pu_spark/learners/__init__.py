"""Classifiers that methods are built from."""

from typing import Literal

from pu_spark.learners import linear, naive_bayes, trees
from pu_spark.learners.base import Learner

LearnerName = Literal["naive_bayes", "svm", "logistic", "forest", "rocchio"]

LEARNERS: dict[LearnerName, Learner] = {
    "naive_bayes": naive_bayes.naive_bayes,
    "svm": linear.svm,
    "logistic": linear.logistic,
    "forest": trees.forest,
    "rocchio": linear.rocchio,
}
