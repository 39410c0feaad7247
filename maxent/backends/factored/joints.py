"""The joint distribution of listed variables, known through small tables or tile by tile."""

import heapq
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.backends.factored.structure import MOST_CELLS, MOST_PARTS
from maxent.certify.elimination import eliminated
from maxent.core.cliques import CliqueRows
from maxent.core.program import Multipliers
from maxent.core.tolerances import DEEPEST_TAIL
from maxent.features.factored import Factors, Scope, Term
from maxent.features.halves import Split, TiledRows
from maxent.features.rows import Chunk

MOST_TILED_CELLS = 2**17  # of the marginals that one pass gathers
LEAST = float(np.finfo(float).smallest_subnormal)
POINTS_AT_ONCE = 20_000

Table = tuple[Scope, Array]


class TooWideError(Exception):
    """A question needs a table with this many cells."""


class Joint(ABC):
    """Outcomes are codes, with a line for each variable."""

    sizes: Sequence[int]

    @abstractmethod
    def marginals(self, scopes: Sequence[Scope]) -> list[Array]: ...

    @abstractmethod
    def mean_product(self, tables: Sequence[Table]) -> float: ...

    def covariance(self, terms: Sequence[Term], width: int) -> Array | None:
        """Of sums of terms, where there is a quicker way than by every pair of them."""
        return None

    @abstractmethod
    def draw(self, count: int, generator: np.random.Generator) -> Array: ...

    @abstractmethod
    def log_p(self, codes: Array) -> Array: ...

    @abstractmethod
    def log_tables(self) -> list[Table]:
        """Tables that add up to log p."""

    @abstractmethod
    def listed_logs(self) -> Array:
        """log p of every outcome, with an axis for each variable."""

    @property
    @abstractmethod
    def entropy(self) -> float: ...

    def require_room(self, scope: Scope, times: int = 1) -> None:
        if (cells := times * math.prod(self.sizes[v] for v in scope)) > MOST_CELLS:
            raise TooWideError(cells)

    def _spread(self, table: Table, scope: Scope) -> Array:
        return table[1].reshape([self.sizes[v] if v in table[0] else 1 for v in scope])

    def _product(self, tables: Sequence[Table]) -> Table:
        """Zero times anything is zero, since what has no probability counts for nothing."""
        scope = tuple(sorted({variable for own, _ in tables for variable in own}))
        self.require_room(scope)
        return scope, reduce(_times, (self._spread(table, scope) for table in tables), np.ones(()))


def _times(first: Array, second: Array) -> Array:
    product = first * second
    finite = np.isfinite(product).all()
    return np.asarray(product if finite else np.where((first == 0) | (second == 0), 0.0, product))


def _summed_to(table: Table, kept: Scope) -> Array:
    return np.asarray(table[1].sum(tuple(at for at, v in enumerate(table[0]) if v not in kept)))


class TreeJoint(Joint):
    """Its tables are those that the gate judged. The first `apart` variables are not its own."""

    def __init__(self, rows: CliqueRows, eta: Array, apart: int) -> None:
        self.rows, self.eta, self.apart = rows, eta, apart
        self.tree, self.sizes = rows.tree, rows.tree.sizes

    @cached_property
    def tables(self) -> tuple[Array, Array, Array]:
        """For each cell: log p(cell | row), p(cell | row), and p."""
        with np.errstate(all="ignore"):
            _, logs, p = eliminated(self.tree, self.rows.whole.log_weights(self.eta))
        return logs, np.exp(logs), p

    def _table(self, kind: int, variable: int) -> Table:
        return self.tree.cliques[variable], self.tree.table(self.tables[kind], variable)

    def _contracted(self, tables: Sequence[Table], kept: Scope) -> Array:
        """Σ p · Π tables over all but the kept variables. Only their ancestors are visited."""
        buckets: dict[int, list[Table]] = defaultdict(list)
        for table in tables:
            buckets[max(table[0], default=-1)].append(table)
        pending = {*kept, *(variable for scope, _ in tables for variable in scope)}
        shrunk = 0
        heapq.heapify(heap := [-variable for variable in pending])
        while heap:
            clique = self.tree.cliques[variable := -heapq.heappop(heap)]
            if len(pending) <= len(clique) and pending <= {*clique}:
                shares = _summed_to(self._table(2, variable), (*pending,))
                buckets[-1].append((tuple(sorted(pending)), shares))
                break
            product = self._product([*buckets.pop(variable, ()), self._table(1, variable)])
            scope = tuple(v for v in product[0] if v != variable or v in kept)
            later = max((v for v in scope if v < variable), default=-1)
            sums = _summed_to(product, scope)
            if 0 < abs(sums).max() < DEEPEST_TAIL**0.5:  # so that it is not taken for impossible
                sums, shrunk = sums / DEEPEST_TAIL**0.5, shrunk + 1
            buckets[later].append((scope, sums))
            for other in {*clique} - pending:
                heapq.heappush(heap, -other)
            pending |= {*clique}
            pending.remove(variable)
        sums = _summed_to(self._product([t for own in buckets.values() for t in own]), kept)
        return np.asarray(
            np.sign(sums) * np.maximum(abs(sums) * DEEPEST_TAIL ** (shrunk / 2), LEAST)
        )

    def marginals(self, scopes: Sequence[Scope]) -> list[Array]:
        return [self._contracted((), scope) for scope in scopes]

    def mean_product(self, tables: Sequence[Table]) -> float:
        return float(self._contracted(tables, ()))

    def covariance(self, terms: Sequence[Term], width: int) -> Array | None:
        if not all(
            self.tree.holds(term.scope) and np.isfinite(term.values).all() for term in terms
        ):
            return None
        factors = Factors.of(self.sizes, terms, width)
        return self.of_cells(self.tree.cells_of(factors).matrix @ factors.values)

    def of_cells(self, features: Any) -> Array:
        """The covariance of features that go by cell, without what the other variables add."""
        own = np.arange(len(self.tree.owners)) >= self.tree.starts[self.apart]
        return self.tree.covariance(*self.tables[1:], features.multiply(own[:, None]).tocsr())

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        return self.tree.draw(self.tables[1], count, generator)

    def log_p(self, codes: Array) -> Array:
        own = range(self.apart, len(self.sizes))
        cells = (self.tree.cells_at(codes, variable) for variable in own)
        return sum((self.tables[0][own] for own in cells), np.zeros(codes.shape[1]))

    def log_tables(self) -> list[Table]:
        return [self._table(0, variable) for variable in range(len(self.sizes))]

    def listed_logs(self) -> Array:
        logs = np.zeros(())
        for table in self.log_tables():
            logs = logs[..., None] + self._spread(table, tuple(range(logs.ndim + 1)))
        return logs

    @cached_property
    def entropy(self) -> float:
        logs, _, p = (own[self.tree.starts[self.apart] :] for own in self.tables)
        return float(0.0 - p[p > 0] @ logs[p > 0])


class TiledJoint(Joint):
    def __init__(self, rows: TiledRows, found: Multipliers) -> None:
        self.rows, self.found, self.sizes = rows, found, rows.factors.sizes

    def _logs(self, chunk: Chunk) -> Array:
        return np.asarray(chunk.log_weights(self.found.eta) - self.found.level)

    def marginals(self, scopes: Sequence[Scope]) -> list[Array]:
        factors = Factors.of(self.sizes, [], 0, scopes)
        parts = Split.of(self.sizes, scopes).parts
        wide = any(
            sum(math.prod(self.sizes[v] for v in s) for s in own) > MOST_PARTS for own in parts
        )
        if wide or factors.starts[-1] > MOST_TILED_CELLS:
            if len(scopes) == 1:
                raise TooWideError(factors.starts[-1])
            half = len(scopes) // 2
            return self.marginals(scopes[:half]) + self.marginals(scopes[half:])
        tiles = dict(zip(self.rows.starts, TiledRows(factors, None).tiles, strict=True))
        sums = self.rows.map(lambda c: tiles[c.start].transposed_times(np.exp(self._logs(c))))
        found = dict(zip(factors.scopes, factors.split(reduce(np.add, sums)), strict=True))
        return [found[scope] for scope in scopes]

    def mean_product(self, tables: Sequence[Table]) -> float:
        scope = tuple(sorted({variable for own, _ in tables for variable in own}))
        shares = self.marginals([scope])[0] if scope else np.ones(())
        return float(self._product([(scope, shares), *tables])[1].sum())

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        rows = self.rows
        masses = np.array(rows.map(lambda chunk: np.exp(self._logs(chunk)).sum()))
        counts = generator.multinomial(count, masses / masses.sum())
        levels = dict(zip(rows.starts, map(generator.random, counts), strict=True))

        def within(chunk: Chunk) -> Array:
            running = np.exp(self._logs(chunk)).cumsum()
            return np.asarray(running.searchsorted(levels[chunk.start] * running[-1], "right"))

        outcomes = np.concatenate([*map(rows.outcomes, range(len(counts)), rows.map(within))])
        return np.array(np.unravel_index(generator.permutation(outcomes), self.sizes))

    def log_p(self, codes: Array) -> Array:
        outcomes = np.ravel_multi_index(tuple(codes), self.sizes)
        batches = np.array_split(outcomes, len(outcomes) // POINTS_AT_ONCE + 1)
        return np.concatenate([self._logs(self.rows.at(own)) for own in batches])

    def log_tables(self) -> list[Table]:
        rows, factors = self.rows, self.rows.factors
        if rows.changes:  # a face leaves zeros that no small table has
            raise TooWideError(rows.count)
        logs = factors.values @ self.found.eta + (0.0 if rows.log_prior is None else rows.log_prior)
        level = (0,), np.full(self.sizes[0], -self.found.level)
        return [level, *zip(factors.scopes, factors.split(logs), strict=True)]

    def listed_logs(self) -> Array:
        logs = np.empty(self.rows.count)
        for at, own in enumerate(self.rows.map(self._logs)):
            logs[self.rows.outcomes(at, np.arange(len(own)))] = own
        return logs.reshape(self.sizes)

    @cached_property
    def entropy(self) -> float:
        return float(sum(self.rows.map(lambda c: scipy.special.entr(np.exp(self._logs(c))).sum())))
