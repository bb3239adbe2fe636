"""Gives any row its reasons. A model keeps one, so that it needs no sample to explain a row."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from pu_spark.core.batch import Batch, Features, Layout
from pu_spark.core.contracts import Model
from pu_spark.core.storable import storable
from pu_spark.features.encoder import Encoder
from pu_spark.methods.noise.model import NoiseModel
from pu_spark.review.reasons import Reasons, Subject, Swapper
from pu_spark.review.wording import Shown, Statement, Wording


@storable("explainer")
class Explainer:
    """The typical rows that others are compared with: one for a PU model, and one for each class for a filter."""

    columns: list[str]  # the input and derived columns that may be given as reasons
    least: float  # a reason that adds less says nothing
    numbers: np.ndarray  # of the typical rows, as in `Features`
    categories: np.ndarray
    words: list[np.ndarray]  # for each text column, [2, entry]: a typical row, and a word that it holds

    @classmethod
    def of(cls, columns: list[str], least: float, typical: Features) -> Self:
        words = [np.array(held.nonzero()) for held in typical.words]
        return cls(columns, least, typical.numbers, typical.categories, words)

    def _typical(self, layout: Layout) -> Features:
        words = [
            csr_array((np.ones(held.shape[1], np.uint8), tuple(held)), (self.numbers.shape[1], len(levels.values)))
            for held, levels in zip(self.words, layout.words, strict=True)
        ]
        return Features(layout, self.numbers, self.categories, tuple(words))

    def reasons(self, model: Model, rows: Batch, subjects: Sequence[Subject] = ()) -> list[Reasons]:
        """For each row, up to three columns and how much each adds to its score, or to the doubt of its label.

        `subjects` says what each of `columns` is about. By default, each is about itself.
        """
        typical = self._typical(rows.features.layout)
        if not isinstance(model, NoiseModel):
            swapper = Swapper(lambda batch: model.score(batch)["score"], self.columns, typical)
            return swapper.reasons(rows, subjects, self.least)
        swapper = Swapper(model.evidence_against, self.columns, typical.take(np.maximum(rows.labels, 0)))
        found = swapper.reasons(rows, subjects, self.least)
        return [own if label >= 0 else [] for own, label in zip(found, rows.labels, strict=True)]

    def in_words(self, model: Model, encoder: Encoder, rows: Batch, shown: Shown) -> list[list[dict]]:
        """Each row's reasons, as the tables hold them. `shown` has the `Wording.input_columns` of `columns`."""
        wording = Wording(encoder)
        reasons = self.reasons(model, rows, [wording.subject(column) for column in self.columns])
        return worded(reasons, cache(lambda column: wording.statements(column, rows, shown)))


def worded(reasons: list[Reasons], statements: Callable[[str], list[Statement]]) -> list[list[dict]]:
    """Each row's reasons, as the tables hold them. `statements` gives what a column says of every row."""
    return [
        [statements(column)[row]._asdict() | {"contribution": share} for column, share in own]
        for row, own in enumerate(reasons)
    ]
