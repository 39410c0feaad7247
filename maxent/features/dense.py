"""Features held as an ordinary array."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Selection

NARROW = 16  # up to here, BLAS's general product beats its symmetric one


class Dense(Block):
    """An array of any real type, minus a shift.

    The array is never changed or copied whole: conversion to float64 and the shift are applied
    to one cache-sized slice at a time, by `loaded`.
    """

    def __init__(self, values: Array, shift: Array | None = None) -> None:
        self.values = values
        self.shift = shift
        self.height, self.width = values.shape
        self.entries_per_row = self.width

    def dense(self) -> Array:
        if self.shift is not None:
            return np.asarray(np.subtract(self.values, self.shift, dtype=np.float64))
        return np.asarray(self.values, dtype=np.float64)

    def loaded(self) -> Block:
        ready = self.shift is None and self.values.dtype == np.float64
        return self if ready else Dense(self.dense())

    def moved(self, origin: Array) -> tuple[Block, Array]:
        if not origin.any():
            return self, origin
        return Dense(self.values, origin if self.shift is None else self.shift + origin), origin

    def times(self, vector: Array) -> Array:
        return _product(self.dense(), vector)

    def transposed_times(self, weights: Array) -> Array:
        return _product(self.dense().T, weights)

    def rows(self, selection: Selection) -> Block:
        if isinstance(selection, slice):
            return Dense(self.values[selection], self.shift)
        if self.values.flags.c_contiguous:
            return Dense(self.values.take(selection, axis=0), self.shift)
        return Dense(self.values[selection], self.shift)

    def mapped(self, function: Callable[[Array], Array]) -> "Dense":
        return Dense(function(self.dense()))

    def sparse(self) -> Any:
        return scipy.sparse.csr_array(self.dense())

    def gram(self, weights: Array | None) -> Array:
        matrix = self.dense()
        if weights is not None and self.width <= NARROW:
            return np.asarray(np.dot(matrix.T * weights, matrix))
        if weights is not None:
            matrix = matrix * np.sqrt(weights)[:, None]
        return np.asarray(np.dot(matrix.T, matrix))

    def rough_gram(self, weights: Array | None) -> Array:
        matrix = self.dense().astype(np.float32)
        if weights is not None:
            matrix *= np.sqrt(weights).astype(np.float32)[:, None]
        return np.asarray(np.dot(matrix.T, matrix), dtype=np.float64)

    @property
    def gram_cost(self) -> float:
        return 1.5 + self.width / 20

    def squares(self, weights: Array) -> Array:
        return np.asarray(np.dot(weights, np.square(self.dense())))

    def deviations(self, weights: Array, centres: Array) -> Array:
        distances = self.dense() - centres
        return np.asarray(np.dot(weights, np.abs(distances, out=distances)))

    def absolute_times(self, vector: Array) -> Array:
        return np.asarray(np.abs(self.dense()) @ vector)

    def extremes(self) -> tuple[Array, Array]:
        matrix = np.asfortranarray(self.dense())
        return matrix.min(axis=0), matrix.max(axis=0)


def _product(matrix: Array, vector: Array) -> Array:
    # `dot` lets other threads run but copies a strided array; `@` may do neither.
    product: Array = np.dot(matrix, vector) if matrix.flags.forc else matrix @ vector
    return product
