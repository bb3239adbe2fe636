"""Exact nearest neighbors among a bounded set of rows. A row is never the neighbor of its own group."""

from typing import Self

import numpy as np

from pu_spark.core.jit import kernel
from pu_spark.core.storable import storable
from pu_spark.learners.base import LearnerData


@storable("neighbours")
class Neighbours:
    points: np.ndarray  # float32 [column, row]
    groups: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, data: LearnerData) -> Self:
        return cls(np.ascontiguousarray(data.points.T), data.batch.groups, data.batch.labels)

    def nearest(self, data: LearnerData, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions and squared distances as [row, rank]. Where too few rows qualify, -1 and infinity."""
        if self.points.shape != (data.points.shape[1], len(self.groups)):
            raise ValueError("the stored neighbors do not fit these features")
        return _nearest(data.points, data.batch.groups, self.points, self.groups, count)

    def predict(self, data: LearnerData) -> np.ndarray:
        """The class of most of the three nearest rows, or of the nearest when all differ."""
        first, second, third = np.append(self.labels, -1)[self.nearest(data, 3)[0]].T
        return np.where((second == third) & (second >= 0), second, first)


@kernel
def _nearest(
    queries: np.ndarray, query_groups: np.ndarray, points: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Search all points. Sums keep one order and ties go to the earlier row, so batching changes nothing."""
    found, distances = np.full((len(queries), count), -1), np.full((len(queries), count), np.inf)
    squares = np.empty(points.shape[1], np.float32)
    for row in range(len(queries)):
        squares[:] = 0
        for column in range(len(points)):
            value, others = queries[row, column], points[column]
            for other in range(len(squares)):
                squares[other] += (others[other] - value) * (others[other] - value)
        furthest = np.inf
        for other in range(len(squares)):
            if squares[other] < furthest and groups[other] != query_groups[row]:
                rank = count - 1
                while rank > 0 and distances[row, rank - 1] > squares[other]:
                    found[row, rank], distances[row, rank] = found[row, rank - 1], distances[row, rank - 1]
                    rank -= 1
                found[row, rank], distances[row, rank] = other, squares[other]
                furthest = distances[row, count - 1]
    return found, distances
