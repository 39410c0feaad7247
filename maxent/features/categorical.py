"""Indicators of levels, held as integer codes."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, combinations, pairwise, starmap
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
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

    @cached_property
    def parts(self) -> list[slice]:
        """The columns of each variable."""
        return list(starmap(slice, pairwise(self.starts)))

    def times(self, vector: Array) -> Array:
        lookups = (
            reduce(np.add.outer, [vector[self.parts[v]] for v in run]).take(codes, mode="wrap")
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
            gram[self.parts[a], self.parts[b]] = crossed.reshape(shape)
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
