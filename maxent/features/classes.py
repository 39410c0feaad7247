"""A classifier's features: each column of a matrix, where the outcome is in a given class."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from maxent.arrays import TINY, Array
from maxent.features.block import CHUNK_ENTRIES, TALLEST_CHUNK, Block
from maxent.features.dense import Dense
from maxent.features.groups import Groups, Selection
from maxent.features.sparse import Sparse

MOST_COPIED = 2_000_000  # entries, of rows that are picked out densely
SQUARED_ROWS = 2048  # at a time, which keeps a wide Gram matrix's factor in cache


class ByClass(Block):
    """The outcomes are rows × classes, the class running fastest; that array is never made.

    The features are the columns of `data` for each class from `first` on, and then an indicator of
    each class but the first.
    """

    def __init__(self, data: Dense | Sparse, classes: int, first: int) -> None:
        self.data, self.classes, self.first = data, classes, first
        self.fitted = classes - first
        self.slopes = self.fitted * data.width
        self.height, self.width = data.height * classes, self.slopes + classes - 1
        self.entries_per_row = min(
            (data.entries_per_row + 1) * (1 + self.fitted / 4) / classes, self.width - 0.5
        )

    @property
    def density(self) -> float:
        return self.data.density

    @property
    def chunk_height(self) -> int:
        """Each chunk returns a sum for every feature, so wide ones must be tall too."""
        rows = max(CHUNK_ENTRIES, 8 * self.width) // (self.data.entries_per_row + self.classes)
        return min(max(int(rows), 64), TALLEST_CHUNK // 2) * self.classes

    @property
    def gram_cost(self) -> float:
        return (
            self.data.gram_cost
            if self.fitted == 1
            else self.data.gram_cost * self.fitted + self.width / 40
        )

    @cached_property
    def _matrix(self) -> Any:
        return self.data.matrix if isinstance(self.data, Sparse) else self.data.dense()

    def _like(self, data: Any) -> "ByClass":
        return ByClass(data, self.classes, self.first)

    def loaded(self) -> Block:
        return self if (data := self.data.loaded()) is self.data else self._like(data)

    def _absolute(self) -> "ByClass":
        return self._like(self.data.mapped(np.abs))

    def times(self, vector: Array) -> Array:
        if self.classes == 2 == self.first + 1:
            scores = np.zeros(self.height)
            np.add(self.data.times(vector[:-1]), vector[-1], out=scores[1::2])
            return scores
        slopes = np.zeros((self.data.width, self.classes))
        slopes[:, self.first :] = vector[: self.slopes].reshape(self.fitted, -1).T
        scores = self._matrix.dot(slopes).ravel()
        for at, intercept in enumerate(vector[self.slopes :], 1):
            scores[at :: self.classes] += intercept
        return np.asarray(scores)

    def transposed_times(self, weights: Array) -> Array:
        table = weights.reshape(-1, self.classes)
        if self.fitted == 1:
            own = np.ascontiguousarray(table[:, 1])
            return np.append(self.data.transposed_times(own), own.sum())
        sums = self._matrix.T @ table[:, self.first :]
        return np.append(sums.T, np.dot(np.ones(len(table)), table)[1:])

    def absolute_times(self, vector: Array) -> Array:
        return self._absolute().times(vector)

    def squares(self, weights: Array) -> Array:
        return self._like(self.data.mapped(np.square)).transposed_times(weights)

    def deviations(self, weights: Array, centres: Array) -> Array:
        """A lower bound, which one product gives: a feature is zero outside its class."""
        masses = np.dot(np.ones(self.data.height), weights.reshape(-1, self.classes))
        inside = np.append(masses[self.first :].repeat(self.data.width), masses[1:])
        within = abs(self._absolute().transposed_times(weights) - inside * abs(centres))
        return np.asarray(within + (masses.sum() - inside).clip(0) * abs(centres))

    def extremes(self) -> tuple[Array, Array]:
        least, greatest = self.data.extremes()
        ones = np.ones(self.classes - 1)
        return np.append(np.tile(least.clip(max=0), self.fitted), 0 * ones), np.append(
            np.tile(greatest.clip(0), self.fitted), ones
        )

    def _variances(self, weights: Array) -> tuple[Array, Array]:
        """p(1 − p) in each row's weight, from the other classes' sum so that nothing cancels."""
        table = weights.reshape(-1, self.classes)
        totals = np.dot(table, np.ones(self.classes)) + TINY
        if self.fitted == 1:
            return (table[:, 0] * table[:, 1] / totals)[:, None], totals
        return table * np.dot(table, 1 - np.eye(self.classes)) / totals[:, None], totals

    def within_squares(self, weights: Array, groups: Groups) -> Array:
        variances = self._variances(weights)[0]
        if self.fitted == 1:
            return np.append(
                self.data.mapped(np.square).transposed_times(variances[:, 0]), variances.sum()
            )
        return self.squares(variances.ravel())

    def within_gram(self, weights: Array, groups: Groups, *, rough: bool = False) -> Array:
        (variances, totals), width = self._variances(weights), self.data.width
        gram = (
            np.zeros((self.width, self.width))
            if self.fitted == 1
            else self._crossed(weights, totals, rough=rough)
        )
        for at in range(self.first, self.classes):
            own = np.ascontiguousarray(variances[:, at % variances.shape[1]])
            slopes = slice((at - self.first) * width, (at - self.first + 1) * width)
            gram[slopes, slopes] = self.data.rough_gram(own) if rough else self.data.gram(own)
            if at:
                intercept = self.slopes + at - 1
                gram[intercept, slopes] = gram[slopes, intercept] = self.data.transposed_times(own)
                gram[intercept, intercept] = own.sum()
        return gram

    def _crossed(self, weights: Array, totals: Array, *, rough: bool) -> Array:
        """−Σ p·p′ x xᵀ between each two classes."""
        kind, gram = np.float32 if rough else np.float64, np.zeros((self.width, self.width))
        shares = (weights.reshape(-1, self.classes) / np.sqrt(totals)[:, None]).T.astype(
            kind, order="C"
        )
        height = max(min(SQUARED_ROWS, MOST_COPIED // self.width), 1)
        for start in range(0, self.data.height, height):
            own = shares[:, start : start + height]
            data = self.data.rows(slice(start, start + height))
            factor = np.empty((self.width, data.height), kind)
            slopes = factor[: self.slopes].reshape(self.fitted, -1, data.height)
            np.multiply(own[self.first :, None], data.dense().T.astype(kind, order="C"), out=slopes)
            factor[self.slopes :] = own[1:]
            gram -= np.dot(factor, factor.T)
        return gram

    def rows(self, selection: Selection) -> Block:
        if isinstance(selection, slice):
            start, stop, _ = selection.indices(self.height)
            if start % self.classes == stop % self.classes == 0:
                return self._like(
                    self.data.rows(slice(start // self.classes, stop // self.classes))
                )
            selection = np.arange(start, stop)
        rows, classes = np.divmod(selection, self.classes)
        data, width, count = self.data.rows(rows), self.data.width, len(rows)
        used, later = np.flatnonzero(classes >= self.first), np.flatnonzero(classes)
        starts, intercepts = (classes - self.first) * width, self.slopes + classes[later] - 1
        if data.is_dense and count * self.width <= MOST_COPIED:
            matrix = np.zeros((count, self.width))
            matrix[used[:, None], starts[used, None] + np.arange(width)] = data.dense()[used]
            matrix[later, intercepts] = 1.0
            return Dense(matrix)
        entries = data.sparse()[used].tocoo()
        places = (
            np.append(used[entries.row], later),
            np.append(starts[used][entries.row] + entries.col, intercepts),
        )
        return Sparse(
            scipy.sparse.csr_array(
                (np.append(entries.data, np.ones(len(later))), places), (count, self.width)
            )
        )

    def sparse(self) -> Any:
        return self.rows(np.arange(self.height)).sparse()

    def dense(self) -> Array:
        return self.rows(np.arange(self.height)).dense()
