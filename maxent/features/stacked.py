"""Blocks of different kinds, side by side."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Selection


def side_by_side(blocks: Sequence[Block]) -> Block:
    return blocks[0] if len(blocks) == 1 else Stacked(blocks)


class Stacked(Block):
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        starts = [0, *accumulate(block.width for block in blocks)]
        self.parts = list(zip(blocks, starmap(slice, pairwise(starts)), strict=True))
        self.height, self.width = blocks[0].height, starts[-1]
        self.entries_per_row = sum(block.entries_per_row for block in blocks)

    @property
    def chunk_height(self) -> int:
        return min(block.chunk_height for block in self.blocks)

    def times(self, vector: Array) -> Array:
        return np.asarray(sum(block.times(vector[part]) for block, part in self.parts))

    def absolute_times(self, vector: Array) -> Array:
        return np.asarray(sum(block.absolute_times(vector[part]) for block, part in self.parts))

    def transposed_times(self, weights: Array) -> Array:
        return np.concatenate([block.transposed_times(weights) for block in self.blocks])

    def squares(self, weights: Array) -> Array:
        return np.concatenate([block.squares(weights) for block in self.blocks])

    def deviations(self, weights: Array, centres: Array) -> Array:
        return np.concatenate([block.deviations(weights, centres[at]) for block, at in self.parts])

    def extremes(self) -> tuple[Array, Array]:
        least, greatest = zip(*(block.extremes() for block in self.blocks), strict=True)
        return np.concatenate(least), np.concatenate(greatest)

    def rows(self, selection: Selection) -> Block:
        return Stacked([block.rows(selection) for block in self.blocks])

    def loaded(self) -> Block:
        return Stacked([block.loaded() for block in self.blocks])

    def moved(self, origin: Array) -> tuple[Block, Array]:
        blocks, shifts = zip(*(b.moved(origin[part]) for b, part in self.parts), strict=True)
        return Stacked(blocks), np.concatenate(shifts)

    def dense(self) -> Array:
        return np.hstack([block.dense() for block in self.blocks])

    def sparse(self) -> Any:
        return scipy.sparse.hstack([block.sparse() for block in self.blocks], format="csr")
