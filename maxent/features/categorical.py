"""Indicators of levels, held as integer codes."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, combinations
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import CHUNK_ENTRIES, Block
from maxent.features.groups import Selection

MOST_FUSED_CELLS = 4096  # a table of this size stays in the first-level cache


def joint_codes(codes: Sequence[Array], sizes: Sequence[int]) -> Array:
    """One code for each combination of levels; the last variable runs fastest."""
    narrow = np.int16 if math.prod(sizes) < 2**15 else np.intp
    joint: Array = codes[0].astype(narrow)
    for column, size in zip(codes[1:], sizes[1:], strict=True):
        joint *= size
        joint += column
    return joint.astype(np.intp, copy=False)


class Categorical(Block):
    """One column for each level of each variable."""

    indicators = True

    def __init__(self, codes: Sequence[Array], sizes: Sequence[int]) -> None:
        self.codes = list(codes)
        self.sizes = list(sizes)
        self.starts = [0, *accumulate(sizes)]
        self.height, self.width = len(codes[0]), self.starts[-1]
        self.entries_per_row = len(codes)

    @cached_property
    def _fused(self) -> list[tuple[range, Array]]:
        """Runs of variables under one joint code, so that one lookup serves them all."""
        limit = min(MOST_FUSED_CELLS, self.height // 4)
        runs = [range(1)]
        for variable in range(1, len(self.sizes)):
            if math.prod(self.sizes[runs[-1].start : variable + 1]) <= limit:
                runs[-1] = range(runs[-1].start, variable + 1)
            else:
                runs.append(range(variable, variable + 1))
        return [
            (run, joint_codes([self.codes[v] for v in run], [self.sizes[v] for v in run]))
            for run in runs
        ]

    @property
    def cells(self) -> Array:
        """One code for each combination of all the levels."""
        fused = self._fused
        sizes = [math.prod(self.sizes[run.start : run.stop]) for run, _ in fused]
        return fused[0][1] if len(fused) == 1 else joint_codes([codes for _, codes in fused], sizes)

    def _columns(self, variable: int) -> slice:
        return slice(self.starts[variable], self.starts[variable + 1])

    def times(self, vector: Array) -> Array:
        lookups = (
            reduce(np.add.outer, [vector[self._columns(v)] for v in run]).take(codes, mode="wrap")
            for run, codes in self._fused
        )
        return np.asarray(reduce(lambda total, part: np.add(total, part, out=total), lookups))

    def transposed_times(self, weights: Array) -> Array:
        sums = []
        for run, codes in self._fused:
            table = np.bincount(codes, weights, math.prod(self.sizes[run.start : run.stop]))
            for variable in run:
                table = table.reshape(self.sizes[variable], -1)
                sums.append(table.sum(axis=1))
                table = table.sum(axis=0)
        return np.concatenate(sums)

    def gram(self, weights: Array | None) -> Array:
        gram = np.zeros((self.width, self.width))
        for a, b in combinations(range(len(self.sizes)), 2):
            shape = (self.sizes[a], self.sizes[b])
            pairs = joint_codes([self.codes[a], self.codes[b]], shape)
            crossed = np.bincount(pairs, weights, math.prod(shape))
            gram[self._columns(a), self._columns(b)] = crossed.reshape(shape)
        totals = self.transposed_times(np.ones(self.height) if weights is None else weights)
        return np.asarray(gram + gram.T + np.diag(totals))

    @property
    def gram_cost(self) -> float:
        return 1 + len(self.sizes) ** 2 / 6

    def rows(self, selection: Selection) -> Block:
        return Categorical([column[selection] for column in self.codes], self.sizes)

    def _positions(self) -> Array:
        return np.asarray(np.array(self.codes, dtype=np.intp).T + self.starts[:-1])

    def dense(self) -> Array:
        matrix = np.zeros((self.height, self.width), order="F")
        matrix[np.arange(self.height)[:, None], self._positions()] = 1.0
        return matrix

    def sparse(self) -> Any:
        columns = self._positions().ravel()
        starts = np.arange(0, columns.size + 1, len(self.codes))
        return scipy.sparse.csr_array(
            (np.ones(columns.size), columns, starts), shape=(self.height, self.width)
        )


class TwoWay(Block):
    """The row and column indicators of a full two-way table, which need no codes at all.

    It holds the cells of `held`, a run of the table's rows.
    """

    indicators = True
    entries_per_row = 1

    def __init__(self, shape: tuple[int, int], held: range | None = None) -> None:
        self.shape, self.lines = shape, shape[0]
        self.held = range(shape[0]) if held is None else held
        self.height, self.width = len(self.held) * shape[1], sum(shape)

    @property
    def chunk_height(self) -> int:
        return max(CHUNK_ENTRIES // self.shape[1], 1) * self.shape[1]  # whole lines

    def split(self, vector: Array) -> tuple[Array, Array]:
        """The entries of `vector` for these lines, and for the table's columns."""
        return vector[self.held.start : self.held.stop], vector[self.shape[0] :]

    def join(self, by_line: Array, by_column: Array) -> Array:
        vector = np.zeros(self.width)
        lines, columns = self.split(vector)
        lines[:], columns[:] = by_line, by_column
        return vector

    def times(self, vector: Array) -> Array:
        return np.asarray(np.add.outer(*self.split(vector)).ravel())

    def transposed_times(self, weights: Array) -> Array:
        table = weights.reshape(len(self.held), self.shape[1])
        return self.join(np.dot(table, np.ones(self.shape[1])), np.dot(np.ones(len(table)), table))

    def rows(self, selection: Selection) -> Block:
        across = self.shape[1]
        if isinstance(selection, slice):
            start, stop, _ = selection.indices(self.height)
            if start % across == stop % across == 0:
                return TwoWay(self.shape, self.held[start // across : stop // across])
            selection = np.arange(start, stop)
        line, column = np.divmod(selection, across)
        return Categorical([line + self.held.start, column], self.shape)

    def gram(self, weights: Array | None) -> Array:
        return self.rows(np.arange(self.height)).gram(weights)

    def sparse(self) -> Any:
        return self.rows(np.arange(self.height)).sparse()
