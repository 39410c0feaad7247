"""Features that are sums of terms on few variables, held as small tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Selection
from maxent.features.sparse import Sparse

Scope = tuple[int, ...]  # variables, in rising order
MOST_REMEMBERED = 4096  # cells of a table whose projections are kept, since chains repeat them


def projection(sizes: Sequence[int], outer: Scope, inner: Scope) -> Array:
    """For each cell of a table over `outer`, the cell over `inner` that it agrees with."""
    shape = tuple(sizes[variable] for variable in outer)
    project = _projected if math.prod(shape) <= MOST_REMEMBERED else _projected.__wrapped__
    return project(shape, tuple(variable in inner for variable in outer))


@lru_cache(maxsize=256)
def _projected(shape: tuple[int, ...], kept: tuple[bool, ...]) -> Array:
    cells = np.zeros(1, dtype=np.int32)
    for size, own in zip(shape, kept, strict=True):
        steps = np.arange(size, dtype=np.int32)
        cells = (cells[:, None] * size + steps).ravel() if own else cells.repeat(size)
    return cells


def incidence(rows: Sequence[Array], columns: Sequence[Array], shape: tuple[int, int]) -> Any:
    """A CSR array with ones at these places."""
    places = [np.concatenate([np.zeros(0, dtype=np.int32), *own]) for own in (rows, columns)]
    return scipy.sparse.csr_array((np.ones(len(places[0])), places), shape)


class Term(NamedTuple):
    """Its values in some of the cells of a table over its scope; it is 0 in the rest."""

    scope: Scope
    cells: Array
    features: Array
    values: Array

    @classmethod
    def of(cls, scope: Scope, feature: int, table: Array) -> "Term":
        cells = np.flatnonzero(table)
        return cls(scope, cells, np.full(len(cells), feature), table.ravel()[cells])


@dataclass(frozen=True, eq=False)
class Factors:
    """One table for each scope, end to end. A feature is a column, and the sum of its terms."""

    sizes: Sequence[int]
    scopes: list[Scope]
    starts: list[int]
    values: Any

    @classmethod
    def of(
        cls, sizes: Sequence[int], terms: Sequence[Term], width: int, scopes: Sequence[Scope] = ()
    ) -> "Factors":
        """With tables for `scopes` too, whether or not a term has them."""
        every = list(dict.fromkeys([*scopes, *(term.scope for term in terms)]))
        starts = [0, *accumulate(math.prod(sizes[v] for v in scope) for scope in every)]
        first = dict(zip(every, starts, strict=False))
        parts = [(first[t.scope] + t.cells, t.features, t.values) for t in terms]
        cells, features, values = map(np.concatenate, zip([[0], [0], [0.0]], *parts, strict=True))
        matrix = scipy.sparse.csr_array(
            (values[1:], (cells[1:], features[1:])), (starts[-1], width)
        )
        return cls(sizes, every, starts, matrix)

    def split(self, cells: Array) -> list[Array]:
        """A vector over the cells, as a table for each scope."""
        ends = zip(self.scopes, self.starts, self.starts[1:], strict=False)
        return [cells[a:b].reshape([self.sizes[v] for v in scope]) for scope, a, b in ends]

    @cached_property
    def transposed(self) -> Any:
        return self.values.T.tocsr()

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        """Where each term starts among the entries of `transposed`; its feature; its table."""
        entries = self.transposed
        features = np.repeat(np.arange(entries.shape[0]), np.diff(entries.indptr))
        tables = np.searchsorted(self.starts, entries.indices, side="right") - 1
        firsts = np.flatnonzero(np.diff(features * len(self.scopes) + tables, prepend=-1))
        return firsts, features[firsts], tables[firsts]

    def _by_term(self, entries: Array, reduction: np.ufunc = np.add) -> Array:
        return np.asarray(reduction.reduceat(entries, self._terms[0]))

    def _by_feature(self, terms: Array) -> Array:
        return np.bincount(self._terms[1], terms, self.values.shape[1]).astype(float)

    @cached_property
    def compound(self) -> Array:
        """The features that have several terms."""
        return np.flatnonzero(np.bincount(self._terms[1]) > 1)

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """Bounds on each feature, which several terms may not be able to reach together."""
        values = self.transposed.data
        full = self._by_term(np.ones(len(values))) == np.diff(self.starts)[self._terms[2]]
        least, greatest = (self._by_term(values, end) for end in (np.minimum, np.maximum))
        return (
            self._by_feature(np.where(full, least, least.clip(max=0))),
            self._by_feature(np.where(full, greatest, greatest.clip(min=0))),
        )

    def variances(self, masses: Array) -> Array:
        """Of each feature, as if its terms were independent."""
        weighted = masses[self.transposed.indices] * self.transposed.data
        squares = self._by_term(weighted * self.transposed.data)
        return self._by_feature(squares - self._by_term(weighted) ** 2)

    def deviations(self, masses: Array, total: float, centres: Array) -> Array:
        """Σ p·|φ − centre|, for the features that are not compound."""
        entries = self.transposed
        own = masses[entries.indices]
        distances = abs(entries.data - np.repeat(centres, np.diff(entries.indptr)))
        rest = (total - self._by_feature(self._by_term(own))).clip(0)
        return np.asarray(self._by_feature(self._by_term(own * distances)) + rest * abs(centres))


class Factored(Block):
    """The features of `factors`. `cells` has, for each row, ones at the cells that it adds up."""

    def __init__(self, cells: Block, factors: Factors) -> None:
        self.cells, self.factors = cells, factors
        self.height, self.width = cells.height, factors.values.shape[1]
        self.entries_per_row = cells.entries_per_row

    @property
    def is_dense(self) -> bool:
        return False

    def times(self, vector: Array) -> Array:
        return self.cells.times(self.factors.values @ vector)

    def absolute_times(self, vector: Array) -> Array:
        return self.cells.times(abs(self.factors.values) @ vector)

    def transposed_times(self, weights: Array) -> Array:
        return np.asarray(self.factors.transposed @ self.cells.transposed_times(weights))

    def mixed(self, matrix: Array) -> Block:
        values = self.factors.values @ scipy.sparse.csr_array(matrix)
        return type(self)(self.cells, replace(self.factors, values=values))

    def rows(self, selection: Selection) -> Block:
        return Sparse(self.cells.rows(selection).sparse() @ self.factors.values)

    def sparse(self) -> Any:
        return self.cells.sparse() @ self.factors.values
