"""Kernel ridge regression: the classes of the rows that a row resembles. It learns much from few trusted rows.

Numbers and categories are compared by a Gaussian kernel. Texts are compared by the cosine of their words and pieces of
words, rare ones included, so that one answer carries over to other rows with the same name or stem.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from pu_spark.core.batch import Batch, Features, Levels
from pu_spark.core.draws import folds
from pu_spark.core.storable import storable
from pu_spark.learners.design import Design

_FOLDS = 20  # a row learns nothing from its own fold, and answers are too few to give up a fifth of them
_PENALTY = 0.3
_PIECE_LETTERS = 4
_MOST_WORDS = 50_000  # of each text column
_CHUNK_ROWS = 1_000


@storable("sparse_rows")
class SparseRows:
    """A sparse matrix as plain arrays."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])

    @cached_property
    def matrix(self) -> csr_array:
        matrix = csr_array((self.values, self.columns, self.starts), (len(self.starts) - 1, self.width))
        matrix.check_format()
        return matrix


@storable("word_pieces")
class WordPieces:
    """One text column as TF-IDF over whole words and their runs of a few letters, without accents."""

    pieces: SparseRows  # [word, piece]
    rarity: np.ndarray  # each piece's inverse document frequency

    @classmethod
    def fit(cls, levels: Levels, texts: csr_array) -> Self:
        from sklearn.feature_extraction.text import CountVectorizer

        cut = CountVectorizer(analyzer="char_wb", ngram_range=(_PIECE_LETTERS,) * 2, strip_accents="unicode")
        runs_of = cut.build_analyzer()
        words = levels.values[:_MOST_WORDS] or [""]
        pieces = CountVectorizer(analyzer=lambda word: [f"={word}", *runs_of(word)], dtype=np.float32)
        unweighted = cls(SparseRows.of(csr_array(pieces.fit_transform(words))), np.empty(0))
        rows = unweighted._presence(texts).sum(axis=0)
        return replace(unweighted, rarity=1 + np.log((1 + texts.shape[0]) / (1 + rows.astype(float))))

    def _presence(self, texts: csr_array) -> csr_array:
        words = min(texts.shape[1], self.pieces.matrix.shape[0])
        return (texts[:, :words] @ self.pieces.matrix[:words]).sign()

    def vectors(self, texts: csr_array) -> csr_array:
        """[row, piece], each row of length one."""
        weighted = self._presence(texts) * self.rarity
        lengths = np.sqrt((weighted * weighted).sum(axis=1))
        return csr_array(weighted / np.maximum(lengths, 1)[:, None])


@storable("row_space")
class RowSpace:
    """Turns rows into points and word vectors."""

    design: Design
    axes: np.ndarray  # [column of the design, coordinate]
    texts: list[WordPieces]

    @classmethod
    def fit(cls, sample: Batch) -> Self:
        features = sample.features
        texts = [WordPieces.fit(*column) for column in zip(features.layout.words, features.words, strict=True)]
        design = Design.fit(sample, accepts_sparse=False)
        return cls(design, _principal_axes(_columns(design, features)), texts)

    def points(self, features: Features) -> np.ndarray:
        return _columns(self.design, features) @ self.axes

    def word_vectors(self, features: Features) -> csr_array:
        blocks = [text.vectors(column) for text, column in zip(self.texts, features.words, strict=True)]
        return hstack(blocks, format="csr") if blocks else csr_array((len(features), 0))


def _columns(design: Design, features: Features) -> np.ndarray:
    return np.hstack([design.numbers(features), *(block.toarray() for block in design.indicators(features))])


def _principal_axes(columns: np.ndarray) -> np.ndarray:
    """Axes that whiten the columns halfway, so that what many columns repeat does not drown the rest."""
    if not columns.size:
        return np.empty((0, 0))
    _, lengths, axes = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    variances = np.square(lengths) / len(columns)
    varies = variances > 1e-9
    return axes[varies].T / (variances[varies] + variances.mean()) ** 0.25


def _closeness(points: np.ndarray, anchors: np.ndarray, spread: float) -> np.ndarray:
    """The Gaussian kernel, as [point, anchor]."""
    exponents = (points / spread) @ anchors.T
    exponents -= np.square(points).sum(axis=1, keepdims=True) / (2 * spread)
    exponents -= np.square(anchors).sum(axis=1) / (2 * spread)
    return np.exp(exponents, out=exponents)


@storable("similar_rows")
class SimilarRows:
    space: RowSpace
    points: np.ndarray  # [anchor, coordinate]. The anchors are the rows that it learned from
    word_vectors: SparseRows  # [anchor, piece]
    spread: float  # the anchors' mean squared distance from their center
    coefficients: np.ndarray  # [fold, anchor, class]; zero for the fold's own anchors

    def shares(self, batch: Batch) -> np.ndarray:
        """[row, class]: about the share of each class among like rows, none of them in the row's own fold."""
        shares = np.empty((len(batch), self.coefficients.shape[2]))
        own = folds(batch.groups, len(self.coefficients))
        for fold in np.unique(own):
            coefficients = self.coefficients[fold]
            piece_weights = self.word_vectors.matrix.T @ coefficients
            members = np.flatnonzero(own == fold)
            for rows in np.array_split(members, 1 + len(members) // _CHUNK_ROWS):
                features = batch.features.take(rows)
                shares[rows] = self.space.word_vectors(features) @ piece_weights
                if self.points.size:
                    shares[rows] += _closeness(self.space.points(features), self.points, self.spread) @ coefficients
                else:
                    shares[rows] += coefficients.sum(axis=0)
        return shares


class Anchors:
    """Rows to learn from, with the one matrix inverse that serves every fold and any targets."""

    def __init__(self, space: RowSpace, parts: list[Batch], weights: np.ndarray) -> None:
        self._space = space
        self._points = np.vstack([space.points(part.features) for part in parts])
        self._word_vectors = vstack([space.word_vectors(part.features) for part in parts], format="csr")
        self._folds = folds(np.concatenate([part.groups for part in parts]), _FOLDS)
        self._spread = float(self._points.var(axis=0).sum()) or 1.0
        kernel = _closeness(self._points, self._points, self._spread) + self._word_vectors @ self._word_vectors.T
        self._inverse = np.linalg.inv(kernel + np.diag(_PENALTY / weights))

    def fit(self, targets: np.ndarray) -> SimilarRows:
        """Learn `targets`, which are each anchor's chance of each class."""
        with_all = self._inverse @ targets
        coefficients = np.empty((_FOLDS, *targets.shape))
        for fold in range(_FOLDS):
            own = self._folds == fold
            held_out_errors = np.linalg.solve(self._inverse[np.ix_(own, own)], with_all[own])
            coefficients[fold] = with_all - self._inverse[:, own] @ held_out_errors
            coefficients[fold, own] = 0
        return SimilarRows(self._space, self._points, SparseRows.of(self._word_vectors), self._spread, coefficients)
