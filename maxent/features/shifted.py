"""Features less a constant each, without filling in their zeros."""

from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Selection


def shifted(block: Block, origin: Array) -> Block:
    """F − origin. A block that can subtract in its own entries does, which keeps more digits."""
    moved, done = block.moved(origin)
    return Shifted(moved, origin - done) if (origin != done).any() else moved


class Shifted(Block):
    def __init__(self, block: Block, shift: Array) -> None:
        self.block, self.shift = block, shift
        self.height, self.width = block.height, block.width
        self.entries_per_row = block.entries_per_row

    def times(self, vector: Array) -> Array:
        return np.asarray(self.block.times(vector) - self.shift @ vector)

    def absolute_times(self, vector: Array) -> Array:
        return np.asarray(self.block.absolute_times(vector) + abs(self.shift) @ vector)

    def transposed_times(self, weights: Array) -> Array:
        return np.asarray(self.block.transposed_times(weights) - weights.sum() * self.shift)

    def gram(self, weights: Array | None) -> Array:
        each = np.ones(self.height) if weights is None else weights
        sums = self.block.transposed_times(each) - each.sum() * self.shift / 2
        crossed = np.outer(sums, self.shift)
        return np.asarray(self.block.gram(weights) - crossed - crossed.T)

    def squares(self, weights: Array) -> Array:
        sums = 2 * self.block.transposed_times(weights) - weights.sum() * self.shift
        return np.asarray(self.block.squares(weights) - sums * self.shift)

    def deviations(self, weights: Array, centres: Array) -> Array:
        return self.block.deviations(weights, centres + self.shift)

    def extremes(self) -> tuple[Array, Array]:
        least, greatest = self.block.extremes()
        return least - self.shift, greatest - self.shift

    def rows(self, selection: Selection) -> Block:
        return Shifted(self.block.rows(selection), self.shift)

    def loaded(self) -> Block:
        return Shifted(self.block.loaded(), self.shift)

    def dense(self) -> Array:
        return np.asarray(self.block.dense() - self.shift)

    def sparse(self) -> Any:
        return scipy.sparse.csr_array(self.dense())
