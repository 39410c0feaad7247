"""Sums over a product by elimination, on a junction tree.

Variable v has the clique (separator..., v), whose table has a row for each value of the separator.
Its parent is the separator's last variable, and its ancestors have lower numbers. So

    p(x) = Π p(x_v | separator of v),

and the tables of those conditionals are found from the leaves up. All the tables stand end to end,
and the cliques at one depth are worked on together.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import HUGE, Array
from maxent.features.factored import Factors, Scope, incidence, projection
from maxent.features.sparse import Sparse

FEW_CELLS = 400  # up to here, one slow call beats four quick ones
MOST_AT_ONCE = 4_000_000  # cells × columns


class Level(NamedTuple):
    """The cliques at one depth. `firsts` and `owners` lead from cells to rows and back."""

    cells: slice
    rows: slice
    firsts: Array
    owners: Array
    first_rows: Array  # of each clique
    cliques: Array  # of each row
    below: Any  # for each cell, the rows of its children that agree with it
    above: Any  # for each row, the cells of its parent that agree with it


def _log_sums(logs: Array, level: Level) -> Array:
    if len(logs) <= FEW_CELLS:
        return np.asarray(np.logaddexp.reduceat(logs, level.firsts))
    peaks = np.maximum.reduceat(logs, level.firsts).clip(-HUGE)
    sums = np.bincount(level.owners, np.exp(logs - peaks[level.owners]))
    return np.asarray(np.log(sums) + peaks)


class JunctionTree:
    def __init__(self, sizes: Sequence[int], cliques: Sequence[Scope]) -> None:
        self.sizes, self.cliques = sizes, cliques
        self.heights = np.array([math.prod(sizes[v] for v in own[:-1]) for own in cliques])
        self.starts = np.append(0, np.cumsum(self.heights * sizes))
        self.first_rows = np.append(0, np.cumsum(self.heights))
        lengths = np.repeat(sizes, self.heights)
        self.owners = np.arange(len(lengths)).repeat(lengths)  # the row of each cell
        self.firsts = np.cumsum(lengths) - lengths
        self.roots = np.repeat([len(own) == 1 for own in cliques], self.heights) * 1.0  # by row
        separators = [(own[:-1], self.first_rows[own[-1]]) for own in cliques if own[1:]]
        self.links = self._agreeing(separators, len(lengths))
        self.levels = self._levels()

    def _agreeing(self, tables: Sequence[tuple[Scope, int]], width: int) -> Any:
        """For each cell, those that it agrees with in the tables whose last variable is its own."""
        rows = [np.arange(*self.starts[s[-1] : s[-1] + 2], dtype=np.int32) for s, _ in tables]
        columns = [a + projection(self.sizes, self.cliques[s[-1]], s) for s, a in tables]
        return incidence(rows, columns, (len(self.owners), width))

    def cells_of(self, factors: Factors) -> Sparse:
        tables = list(zip(factors.scopes, factors.starts, strict=False))
        return Sparse(self._agreeing(tables, factors.starts[-1]))

    def holds(self, scope: Scope) -> bool:
        """Whether some clique has all of these variables."""
        return {*scope} <= {*self.cliques[scope[-1]]}

    def _levels(self) -> list[Level]:
        depths: list[int] = []
        for clique in self.cliques:
            depths.append(depths[clique[-2]] + 1 if clique[1:] else 0)
        below, above, levels = Sparse(self.links), Sparse(self.links.T), []
        cliques = np.arange(len(depths)).repeat(self.heights)
        for a, b in pairwise(np.searchsorted(depths, np.arange(depths[-1] + 2)).tolist()):
            cells, rows = (
                slice(int(own[a]), int(own[b])) for own in (self.starts, self.first_rows)
            )
            level = Level(
                cells, rows, self.firsts[rows] - cells.start, self.owners[cells] - rows.start,
                self.first_rows[a:b] - rows.start, cliques[rows] - a,
                below.rows(cells).matrix, above.rows(rows).matrix,
            )  # fmt: skip
            levels.append(level)
        return levels

    def conditionals(self, scores: Array, *, best: bool = False) -> tuple[float, Array]:
        """log Σ exp(an outcome's total score), and log p(cell | row). `scores` is overwritten.

        With `best`: the greatest total, and how far each cell falls short of its row's best.
        """
        sums, messages, peaks = np.empty(len(self.roots)), np.zeros(len(self.roots)), []
        for level in reversed(self.levels):
            own = scores[level.cells]
            own += level.below @ messages
            found = np.maximum.reduceat(own, level.firsts) if best else _log_sums(own, level)
            # Each message is scaled, so that a long chain loses no digits to its length.
            peaks.append(np.maximum.reduceat(found, level.first_rows))
            sums[level.rows], messages[level.rows] = found, found - peaks[-1][level.cliques]
        scores -= sums.clip(-HUGE)[self.owners]
        every = np.concatenate(peaks)
        return (-np.inf if (every == -np.inf).any() else float(every.sum())), scores

    def _downward(self, conditionals: Array, sources: Array) -> Array:
        for level in self.levels[1:]:
            sources[level.cells] += (
                conditionals[level.cells] * (level.above @ sources)[level.owners]
            )
        return sources

    def marginals(self, conditionals: Array) -> Array:
        return self._downward(conditionals, conditionals * self.roots[self.owners])

    def possible(self, log_prior: Array) -> Array:
        """Which cells some outcome with a positive prior has."""
        flags = 1.0 * (self.conditionals(log_prior.copy(), best=True)[1] > -np.inf)
        for level in self.levels[1:]:
            flags[level.cells] *= (level.above @ flags > 0)[level.owners]
        return np.asarray(flags > 0)

    def given_rows(self, tables: Array) -> Array:
        """Each row over its sum."""
        return np.asarray(tables / np.bincount(self.owners, tables).clip(1 / HUGE)[self.owners])

    def surprises(self, conditionals: Array, values: Array) -> Array:
        """By how much each cell moves the expected total of a column, once its row is known.

        These are uncorrelated between cliques, so their mean products add up to a covariance.
        """
        means = np.zeros((len(self.roots), values.shape[1]))
        for level in reversed(self.levels):
            own = values[level.cells]
            own += level.below @ means
            means[level.rows] = np.add.reduceat(conditionals[level.cells, None] * own, level.firsts)
        return np.asarray(np.subtract(values, means[self.owners], out=values))

    def pulls(self, conditionals: Array, p: Array, values: Array) -> Array:
        """The covariance of each cell's indicator with the total of each column."""
        surprises = self.surprises(conditionals, values)
        return self._downward(conditionals[:, None], np.multiply(surprises, p[:, None], out=values))

    def _batches(self, features: Any) -> Iterator[Array]:
        columns, step = features.tocsc(), max(MOST_AT_ONCE // len(self.owners), 1)
        for start in range(0, max(features.shape[1], 1), step):
            yield columns[:, start : start + step].toarray(order="C")

    def variances(self, conditionals: Array, p: Array, features: Any) -> Array:
        """Of the total of each column of a sparse array over the cells."""
        parts = (p @ self.surprises(conditionals, own) ** 2 for own in self._batches(features))
        return np.concatenate([*parts])

    def covariance(self, conditionals: Array, p: Array, features: Any) -> Array:
        """Likewise."""
        parts = (features.T @ self.pulls(conditionals, p, own) for own in self._batches(features))
        matrix = np.hstack([*parts])
        return np.asarray((matrix + matrix.T) / 2)

    @cached_property
    def consistency(self) -> Any:
        """M with M p = roots: a row adds up to its parent's share of it, or to 1 at a root."""
        places = [self.owners], [np.arange(len(self.owners))]
        return scipy.sparse.csr_array(incidence(*places, self.links.shape[::-1]) - self.links.T)

    def rows_at(self, codes: Array, variable: int) -> Array:
        """The row of its clique for each outcome. `codes` has a line a variable."""
        rows = np.zeros(codes.shape[1], dtype=np.intp)
        for other in self.cliques[variable][:-1]:
            rows = rows * self.sizes[other] + codes[other]
        return rows

    def cells_at(self, codes: Array, variable: int) -> Array:
        first = self.starts[variable] + self.rows_at(codes, variable) * self.sizes[variable]
        return np.asarray(first + codes[variable])

    def table(self, cells: Array, variable: int) -> Array:
        shape = [self.sizes[v] for v in self.cliques[variable]]
        return cells[self.starts[variable] : self.starts[variable + 1]].reshape(shape)

    def draw(self, conditionals: Array, count: int, generator: np.random.Generator) -> Array:
        """Outcomes, exactly: each variable is drawn given those before it."""
        codes = np.empty((len(self.sizes), count), np.min_scalar_type(-max(self.sizes)))
        for variable, size in enumerate(self.sizes):
            running = self.table(conditionals, variable).reshape(-1, size).cumsum(axis=1)
            running = (running / running[:, -1:].clip(1 / HUGE)).ravel()
            firsts, levels = self.rows_at(codes, variable) * size, generator.random(count)
            below = np.zeros(count, dtype=np.intp)  # by bisection in every row at once
            for step in 2 ** np.arange((size - 1).bit_length())[::-1]:
                below += step * (running[firsts + np.minimum(below + step, size) - 1] <= levels)
            codes[variable] = below
        return codes
