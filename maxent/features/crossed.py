"""The indicators of margins on a full table, which need no code for each cell."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, groupby, pairwise, starmap
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.features.block import CHUNK_ENTRIES, Block
from maxent.features.categorical import Categorical
from maxent.features.groups import Selection

LONG_RUN = 16  # cells; along shorter ones, NumPy's own sums spend their time in starting


def summed_to(table: Array, shape: Sequence[int]) -> Array:
    """Over the axes where `shape` has a 1: the longest run of them first, by BLAS."""
    pairs = groupby(zip(table.shape, shape, strict=True), key=lambda pair: pair[1] < pair[0])
    runs = [(summed, math.prod(length for length, _ in own)) for summed, own in pairs]
    lengths = [length for _, length in runs]
    for at in sorted((at for at, run in enumerate(runs) if run[0]), key=lambda at: -lengths[at]):
        after, ones = math.prod(lengths[at + 1 :]), np.ones(lengths[at])
        if after == 1:
            table = np.dot(table.reshape(-1, len(ones)), ones)
        elif after * len(ones) >= LONG_RUN:
            table = ones @ table.reshape(-1, len(ones), after)
        else:
            table = np.dot(
                table.reshape(-1, len(ones) * after), np.tile(np.eye(after), (len(ones), 1))
            )
        lengths[at] = 1
    return table.reshape(shape)


class Crossed(Block):
    """Each of `codes` broadcasts to the table's shape, and has a level of its margin."""

    indicators = True
    entries_per_row = 1

    def __init__(
        self, shape: tuple[int, ...], codes: Sequence[Array], sizes: Sequence[int]
    ) -> None:
        self.shape, self.codes, self.sizes = shape, codes, sizes
        self.parts = list(starmap(slice, pairwise([0, *accumulate(sizes)])))
        self.height, self.width = math.prod(shape), sum(sizes)
        self.line = self.height // max(shape[0], 1)
        # Whether it has the margins of a full matrix, and nothing else.
        self.is_two_way = len(shape) == 2 and tuple(sizes) == shape
        self.is_two_way &= all(map(np.array_equal, codes, np.ogrid[: shape[0], : shape[-1]]))

    @property
    def chunk_height(self) -> int:
        cells = max(CHUNK_ENTRIES // 2, 4 * self.width)  # each chunk gives sums for every level
        return max(cells // self.line, 1) * self.line

    def times(self, vector: Array) -> Array:
        def add(total: Array, table: Array) -> Array:
            return np.asarray(
                np.add(total, table, out=total if total.shape == self.shape else None)
            )

        tables = (
            vector[part].take(codes) for part, codes in zip(self.parts, self.codes, strict=True)
        )
        total = reduce(add, sorted(tables, key=np.size))
        return (total if total.shape == self.shape else total + np.zeros(self.shape)).reshape(-1)

    def transposed_times(self, weights: Array) -> Array:
        table = weights.reshape(self.shape)
        sums = (
            np.bincount(codes.ravel(), summed_to(table, codes.shape).ravel(), size)
            for codes, size in zip(self.codes, self.sizes, strict=True)
        )
        return np.concatenate([*sums])

    def rows(self, selection: Selection) -> Block:
        if isinstance(selection, slice):
            start, stop, _ = selection.indices(self.height)
            if start % self.line == stop % self.line == 0 and start < stop:
                held = slice(start // self.line, stop // self.line)
                codes = [own[held] if len(own) > 1 else own for own in self.codes]
                return Crossed((held.stop - held.start, *self.shape[1:]), codes, self.sizes)
            selection = np.arange(start, stop)
        places = np.unravel_index(selection, self.shape)
        return Categorical(
            [np.broadcast_to(own, self.shape)[places] for own in self.codes], self.sizes
        )

    def _coded(self) -> Block:
        return Categorical(
            [np.broadcast_to(own, self.shape).ravel() for own in self.codes], self.sizes
        )

    def gram(self, weights: Array | None) -> Array:
        return self._coded().gram(weights)

    def dense(self) -> Array:
        return self._coded().dense()

    def sparse(self) -> Any:
        return self._coded().sparse()
