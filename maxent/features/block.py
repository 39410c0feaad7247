"""What every kind of feature matrix offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from maxent.arrays import TINY, Array
from maxent.features.groups import Groups
from maxent.features.groups import Selection as Selection

CHUNK_ENTRIES = 400_000  # stays in cache between the two products of a pass
TALLEST_CHUNK = 65_536
WIDEST_DENSE_GRAM = 96  # up to here, BLAS on zeros beats a sparse product


class Block(ABC):
    """A matrix F with one row an outcome and one column a feature."""

    height: int
    width: int
    entries_per_row: float  # what a row costs in one pass
    indicators = False  # whether every entry is 0 or 1
    precision = 0.0  # the relative rounding of its entries, for a block that a front made
    drawn_share = 1 / 16  # of the outcomes, from which a rough Hessian is worth gathering

    @abstractmethod
    def times(self, vector: Array) -> Array:
        """F v, as a new array."""

    @abstractmethod
    def transposed_times(self, weights: Array) -> Array:
        """Fᵀw."""

    @abstractmethod
    def rows(self, selection: Selection) -> "Block":
        """Some of the rows. A slice copies no features."""

    @abstractmethod
    def sparse(self) -> Any:
        """F as a CSR array."""

    @property
    def is_dense(self) -> bool:
        return self.entries_per_row >= self.width

    @property
    def chunk_height(self) -> int:
        """How many rows a pass should take at a time."""
        return min(max(CHUNK_ENTRIES // max(self.width * self.is_dense, 1), 512), TALLEST_CHUNK)

    def dense(self) -> Array:
        return np.asarray(self.sparse().toarray())

    def loaded(self) -> "Block":
        """The block made ready for several products, at the price of a copy if need be."""
        return self

    def moved(self, origin: Array) -> "tuple[Block, Array]":
        """F minus as much of `origin` as its structure allows, and the part subtracted."""
        return self, np.zeros(self.width)

    def mixed(self, matrix: Array) -> "Block":
        """F M."""
        from maxent.features.dense import Dense

        return Dense(self.dense() @ matrix)

    def gram(self, weights: Array | None) -> Array:
        """Fᵀ diag(w) F. No weights means ones."""
        if self.width <= WIDEST_DENSE_GRAM:
            matrix = self.dense()
            return np.asarray(matrix.T @ (matrix if weights is None else matrix * weights[:, None]))
        sparse = self.sparse()
        weighted = sparse if weights is None else sparse.multiply(weights[:, None]).tocsr()
        return np.asarray((sparse.T @ weighted).toarray())

    def rough_gram(self, weights: Array | None) -> Array:
        """The Gram matrix to single precision, where that is faster."""
        return self.gram(weights)

    @property
    def density(self) -> float:
        """The share of a Gram matrix's products that a dense one would not waste."""
        return self.entries_per_row / max(self.width, 1)

    def by_group(self, weights: Array, groups: Groups) -> Any:
        """The weighted sums of the features, a row a group; sparse if the features are."""
        return groups.members(weights) @ (self.dense() if self.is_dense else self.sparse())

    def about_group_means(self, weights: Array, groups: Groups) -> Array:
        """Densely, and scaled by the roots of the weights."""
        matrix = self.dense()
        means = (groups.members(weights) @ matrix) / (groups.sums(weights)[:, None] + TINY)
        centred = matrix - groups.spread(means)
        return np.multiply(centred, np.sqrt(weights)[:, None], out=centred)  # type: ignore[no-any-return]

    def within_gram(self, weights: Array, groups: Groups, *, rough: bool = False) -> Array:
        """The Gram matrix of the features less their weighted mean in each group."""
        if self.is_dense or self.width <= WIDEST_DENSE_GRAM:
            centred = self.about_group_means(weights, groups).astype(
                np.float32 if rough else float, copy=False
            )
            return np.asarray(np.dot(centred.T, centred), dtype=np.float64)
        sums = self.by_group(weights / groups.spread(np.sqrt(groups.sums(weights)) + TINY), groups)
        return np.asarray(self.gram(weights) - (sums.T @ sums).toarray())

    def within_squares(self, weights: Array, groups: Groups) -> Array:
        """Its diagonal."""
        sums = self.by_group(weights / groups.spread(np.sqrt(groups.sums(weights)) + TINY), groups)
        return np.asarray(self.squares(weights) - (sums**2).sum(axis=0))

    @property
    def gram_cost(self) -> float:
        """About how many passes a rough Gram matrix costs."""
        return 4 + 2 * self.entries_per_row

    def squares(self, weights: Array) -> Array:
        """The diagonal of the Gram matrix."""
        if self.indicators:
            return self.transposed_times(weights)
        return np.asarray(weights @ self.sparse().power(2))

    def deviations(self, weights: Array, centres: Array) -> Array:
        """Σ w·|F − centre| for each column."""
        if self.indicators:
            return indicator_deviations(self.transposed_times(weights), weights.sum(), centres)
        entries = self.sparse()
        entries.sum_duplicates()
        own = centres[entries.indices]
        gains = scipy.sparse.csr_array(
            (abs(entries.data - own) - abs(own), entries.indices, entries.indptr), entries.shape
        )
        return np.asarray(weights @ gains + weights.sum() * abs(centres))

    def absolute_times(self, vector: Array) -> Array:
        """|F| v, which bounds the rounding error of F v."""
        if self.indicators:
            return self.times(vector)
        return np.asarray(abs(self.sparse()) @ vector)

    def extremes(self) -> tuple[Array, Array]:
        """The least and greatest entry of each column."""
        if self.indicators:
            counts = self.transposed_times(np.ones(self.height))
            return (counts == self.height).astype(float), (counts > 0).astype(float)
        columns = self.sparse().tocsc()
        return columns.min(axis=0).toarray().ravel(), columns.max(axis=0).toarray().ravel()


def indicator_deviations(sums: Array, total: float, centres: Array) -> Array:
    return np.asarray(sums * abs(1 - centres) + np.maximum(total - sums, 0) * abs(centres))
