"""A product whose variables all interact, summed without a matrix of features.

The variables are split into two halves, so that the outcomes form a table. Terms within a half
add to a line or a column of it, and the terms across the halves are one matrix product.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import HUGE, Array
from maxent.features.block import Block
from maxent.features.dense import Dense
from maxent.features.factored import Factored, Factors, Scope, incidence, projection
from maxent.features.groups import Selection
from maxent.features.rows import Chunk, LocalRows, Result, Rows
from maxent.features.threads import team, threaded_map

SIDES, MANY_OUTCOMES = (512, 1024), 2**24  # a tile's side, up to that many outcomes and beyond
EXCLUDED = -HUGE / 1e8  # stands for log 0 in a matrix product, where 0 × ∞ would be NaN
ROWS_AT_ONCE = 128  # so that their pairs of parts stay in cache
RANK_OF_A_PASS = 30  # a product of this rank costs as much as the rest of a pass


class Split(NamedTuple):
    """The first variable of the second half, and the parts of the scopes that cross."""

    middle: int
    parts: tuple[list[Scope], list[Scope]]

    @classmethod
    def of(cls, sizes: Sequence[int], scopes: Iterable[Scope]) -> "Split":
        logs = np.cumsum(np.log(sizes))
        middle = 1 + int(np.argmin(abs(logs[:-1] - logs[-1] / 2)))
        crossing = [cls(middle, ([], [])).halves(s) for s in scopes if s[0] < middle <= s[-1]]
        left, right = (list(dict.fromkeys(own[side] for own in crossing)) for side in (0, 1))
        return cls(middle, (left, right))

    def halves(self, scope: Scope) -> tuple[Scope, Scope]:
        count = sum(variable < self.middle for variable in scope)
        return scope[:count], scope[count:]


class Half(NamedTuple):
    """For each state of its variables: the cells within it, and the parts that cross."""

    within: Any
    parts: Array

    def rows(self, selection: Selection) -> "Half":
        return Half(self.within[selection], self.parts[selection])


def _half(
    factors: Factors, variables: Scope, parts: list[Scope]
) -> tuple[Half, dict[Scope, slice]]:
    sizes = factors.sizes
    states = np.arange(math.prod(sizes[v] for v in variables), dtype=np.int32)

    def ones(scopes: Iterable[tuple[Scope, int]], width: int) -> Any:
        columns = [start + projection(sizes, variables, scope) for scope, start in scopes]
        return incidence([states] * len(columns), columns, (len(states), width))

    starts = [0, *accumulate(math.prod(sizes[v] for v in scope) for scope in parts)]
    tables = zip(factors.scopes, factors.starts, strict=False)
    within = ones(((s, start) for s, start in tables if {*s} <= {*variables}), factors.starts[-1])
    spans = {scope: slice(a, b) for scope, a, b in zip(parts, starts, starts[1:], strict=False)}
    return Half(within, ones(zip(parts, starts, strict=False), starts[-1]).toarray()), spans


def _by_row(first: Array, second: Array) -> Array:
    """The outer product of each pair of rows."""
    return np.asarray((first[:, :, None] * second[:, None, :]).reshape(len(first), -1))


class Tile(Block):
    """The cells of each outcome, for some states of each half.

    `across` has the cell that two parts make, or one past the last if they make none.
    """

    def __init__(self, left: Half, right: Half, across: Array) -> None:
        self.left, self.right, self.across = left, right, across
        self.shape = len(left.parts), len(right.parts)
        self.height, self.width = math.prod(self.shape), left.within.shape[1]
        self.entries_per_row = 1 + across.shape[1] / RANK_OF_A_PASS

    @classmethod
    def of(cls, factors: Factors) -> "Tile":
        split = Split.of(factors.sizes, factors.scopes)
        sides = split.halves(tuple(range(len(factors.sizes))))
        (left, lines), (right, columns) = map(_half, [factors] * 2, sides, split.parts)
        across = np.full((left.parts.shape[1], right.parts.shape[1]), factors.starts[-1])
        for scope, a, b in zip(factors.scopes, factors.starts, factors.starts[1:], strict=False):
            if all(own := split.halves(scope)):
                block = across[lines[own[0]], columns[own[1]]]
                block[...] = np.arange(a, b).reshape(block.shape)
        return cls(left, right, across)

    def times(self, vector: Array) -> Array:
        (left, right), (lines, columns) = (self.left, self.right), map(np.ones, self.shape)
        pulls = left.parts @ np.append(vector, 0.0)[self.across]
        first = np.column_stack([pulls, left.within @ vector, lines])
        second = np.column_stack([right.parts, columns, right.within @ vector])
        return np.asarray(np.dot(first, second.T).ravel())

    def transposed_times(self, weights: Array) -> Array:
        table, (lines, columns) = weights.reshape(self.shape), map(np.ones, self.shape)
        sums = np.dot(table, np.column_stack([self.right.parts, columns]))
        cells = np.zeros(self.width + 1)
        cells[self.across] = self.left.parts.T @ sums[:, :-1]
        return np.asarray(
            cells[:-1] + sums[:, -1] @ self.left.within + np.dot(lines, table) @ self.right.within
        )

    def crossing(self, values: Any) -> Any:
        """The rows of a sparse array over the cells, for each pair of parts."""
        places = [np.arange(self.across.size)], [self.across.ravel()]
        return incidence(*places, (self.across.size, self.width + 1))[:, :-1] @ values

    def totals(self, selection: Selection, values: Any) -> Array:
        """Some rows of this block times a sparse array, densely."""
        chosen = np.arange(self.height)[selection] if isinstance(selection, slice) else selection
        totals, across = np.empty((len(chosen), values.shape[1])), self.crossing(values).T.tocsr()
        states = [np.unique(own, return_inverse=True) for own in np.divmod(chosen, self.shape[1])]
        left, right = self.left.rows(states[0][0]), self.right.rows(states[1][0])
        x, y = ((half.within @ values).toarray() for half in (left, right))
        for start in range(0, len(chosen), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            lines, columns = (own[part] for _, own in states)
            pairs = left.parts[lines].T.copy()[:, None] * right.parts[columns].T.copy()
            np.add(x[lines], y[columns], out=totals[part])
            totals[part] += (across @ pairs.reshape(-1, len(lines))).T
        return totals

    def rows(self, selection: Selection) -> Block:
        return Dense(self.totals(selection, scipy.sparse.eye_array(self.width, format="csr")))

    def sparse(self) -> Any:
        return self.rows(slice(None)).sparse()


class Tiled(Factored):
    """The features on a tile."""

    cells: Tile
    drawn_share = 1 / 8000  # a row of features costs as much as hundreds of outcomes of a pass

    def __init__(self, cells: Tile, factors: Factors) -> None:
        super().__init__(cells, factors)
        self.entries_per_row = self.width

    @property
    def gram_cost(self) -> float:
        return min(self.width, 4 + self.cells.across.size / RANK_OF_A_PASS)

    def rows(self, selection: Selection) -> Block:
        return Dense(self.cells.totals(selection, self.factors.values))

    def _column(self, feature: int) -> Array:
        return self.times(1.0 * (np.arange(self.width) == feature))

    def deviations(self, weights: Array, centres: Array) -> Array:
        masses = self.cells.transposed_times(weights)
        deviations = self.factors.deviations(masses, weights.sum(), centres)
        for feature in self.factors.compound:
            deviations[feature] = weights @ abs(self._column(feature) - centres[feature])
        return deviations

    def squares(self, weights: Array) -> Array:
        squares = self.factors.transposed.power(2) @ self.cells.transposed_times(weights)
        for feature in self.factors.compound:
            squares[feature] = weights @ self._column(feature) ** 2
        return np.asarray(squares)

    def gram(self, weights: Array | None) -> Array:
        """φ is a part from each half and a part across, so there are six kinds of product."""
        weights, tile = np.ones(self.height) if weights is None else weights, self.cells
        if self.gram_cost == self.width:
            columns = (self.transposed_times(weights * self._column(j)) for j in range(self.width))
            return np.reshape([*columns], (self.width, self.width))
        table, values, (a, b) = weights.reshape(tile.shape), self.factors.values, tile.across.shape
        (x, left), (y, right) = (
            ((half.within @ values).toarray(), half.parts) for half in (tile.left, tile.right)
        )
        across = tile.crossing(values)
        pairs = _by_row(left, left).T @ table @ _by_row(right, right)
        pairs = pairs.reshape(a, a, b, b).transpose(0, 2, 1, 3).reshape(a * b, a * b)
        mixed = x.T @ (table @ y + _by_row(left, table @ right) @ across)
        mixed += y.T @ (_by_row(table.T @ left, right) @ across)
        own = (x.T * table.sum(axis=1)) @ x + (y.T * table.sum(axis=0)) @ y
        return np.asarray(own + mixed + mixed.T + across.T @ (pairs @ across))


class TiledRows(Rows):
    """Every outcome of a product, made one tile at a time. `log_prior` goes by cell."""

    def __init__(
        self,
        factors: Factors,
        log_prior: Array | None,
        tiles: tuple[Tile, list[Tile]] | None = None,
        changes: tuple[Callable[[Chunk], Chunk], ...] = (),
    ) -> None:
        self.factors, self.log_prior, self.changes = factors, log_prior, changes
        self.whole, self.tiles = tiles or _tiles(Tile.of(factors))
        self.count, self.pattern = self.whole.height, Tiled(self.tiles[0], factors)
        self.starts = [0, *accumulate(tile.height for tile in self.tiles[:-1])]

    def _chunk(self, features: Block, logs: Array | None, start: int = 0) -> Chunk:
        if logs is not None:
            logs[logs < EXCLUDED / 2] = -np.inf
        return reduce(
            lambda chunk, change: change(chunk), self.changes, Chunk(features, logs, start)
        )

    def map(self, function: Callable[[Chunk], Result]) -> list[Result]:
        def of_tile(at: int) -> Result:
            tile = self.tiles[at]
            logs = None if self.log_prior is None else tile.times(self.log_prior.clip(EXCLUDED))
            return function(self._chunk(Tiled(tile, self.factors), logs, self.starts[at]))

        return threaded_map(of_tile, range(len(self.tiles)))

    def working(self) -> Any:
        return team()

    def changed(self, change: Callable[[Chunk], Chunk]) -> "TiledRows":
        tiles = self.whole, self.tiles
        return TiledRows(self.factors, self.log_prior, tiles, (*self.changes, change))

    def at(self, outcomes: Array) -> Chunk:
        """These outcomes, by their place in the product."""
        logs = None
        if self.log_prior is not None:
            column = scipy.sparse.csr_array(self.log_prior.clip(EXCLUDED)[:, None])
            logs = self.whole.totals(outcomes, column)[:, 0]
        return self._chunk(Tiled(self.whole, self.factors).rows(outcomes), logs)

    def sample(self, count: int) -> LocalRows:
        count = min(count, self.count)
        chunk = self.at(np.sort(np.random.default_rng(0).choice(self.count, count, replace=False)))
        return LocalRows(chunk.with_prior(chunk.log_h + np.log(self.count / count)))

    def outcomes(self, tile: int, places: Array) -> Array:
        """Where some of a tile's outcomes stand in the product."""
        side, across = _side(self.whole), self.whole.shape[1]
        top, left = divmod(tile, math.ceil(across / side))
        lines, columns = np.divmod(places, self.tiles[tile].shape[1])
        return np.asarray((top * side + lines) * across + left * side + columns)

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        return self.factors.extremes


def _side(whole: Tile) -> int:
    return SIDES[whole.height > MANY_OUTCOMES]


def _tiles(whole: Tile) -> tuple[Tile, list[Tile]]:
    side = _side(whole)
    runs = (
        [half.rows(slice(start, start + side)) for start in range(0, len(half.parts), side)]
        for half in (whole.left, whole.right)
    )
    return whole, [Tile(left, right, whole.across) for left, right in product(*runs)]
