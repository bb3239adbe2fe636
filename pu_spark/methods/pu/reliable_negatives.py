"""Step one: ways to find reliable negatives. Each gives a classifier that calls them, and only them, negative."""

import numpy as np

from pu_spark.core.draws import uniform
from pu_spark.learners.base import Classifier, Learner, LearnerData, Shifted, class_weights, log_odds

_FEWEST_ROWS = 5
_FEWEST_SHARE = 0.02


def called_negative(learner: Learner, data: LearnerData, seed: int) -> Classifier:
    """The rows that a classifier of P against U calls negative."""
    known = data.batch.labels == 1
    return learner(data, class_weights(known, ~known), seed)


def _spy_count(data: LearnerData, share: float) -> int:
    positives = int(data.batch.labels.sum())
    return min(max(1, round(share * positives)), positives - 1)


def random_spies(data: LearnerData, share: float) -> np.ndarray:
    known = np.flatnonzero(data.batch.labels == 1)
    return known[np.argsort(uniform(data.batch.groups[known], "spy"), kind="stable")[: _spy_count(data, share)]]


def central_spies(data: LearnerData, share: float, clusters: int, seed: int) -> np.ndarray:
    """The positives nearest the K-means centers of P, shared out by cluster size."""
    from sklearn.cluster import KMeans

    known = np.flatnonzero(data.batch.labels == 1)
    count = _spy_count(data, share)
    points = data.take(known).points.astype(float)
    points /= np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
    k_means = KMeans(min(clusters, count, len(np.unique(points, axis=0))), random_state=seed % 2**31).fit(points)
    distance = np.linalg.norm(points - k_means.cluster_centers_[k_means.labels_], axis=1)
    # A row's turn is its place in its cluster over the cluster's size, so the first turns go by cluster size.
    turn = np.empty(len(known))
    for cluster in np.unique(k_means.labels_):
        members = np.flatnonzero(k_means.labels_ == cluster)
        turn[members[np.argsort(distance[members], kind="stable")]] = (np.arange(len(members)) + 0.5) / len(members)
    return known[np.argsort(turn, kind="stable")[:count]]


def below_spies(learner: Learner, data: LearnerData, spies: np.ndarray, quantile: float, seed: int) -> Classifier:
    """The rows that score below this quantile of the spies, once the spies are hidden in U."""
    known = data.batch.labels == 1
    known[spies] = False
    classifier = learner(data, class_weights(known, ~known), seed)
    # A hair lower, so that a row that equals a spy is not below it by rounding.
    return Shifted(classifier, 1e-9 - float(np.quantile(log_odds(classifier, data)[spies], quantile)))


def topped_up(finder: Classifier, data: LearnerData) -> tuple[Classifier, bool]:
    """A finder that keeps the lowest-scoring rows of U when it found almost none, and whether it had to."""
    scores = np.sort(log_odds(finder, data)[data.batch.labels == 0])
    needed = min(max(_FEWEST_ROWS, int(_FEWEST_SHARE * len(scores))), len(scores))
    if scores[needed - 1] < 0:
        return finder, False
    return Shifted(finder, -1e-9 - float(scores[needed - 1])), True
