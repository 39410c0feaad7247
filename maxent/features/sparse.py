"""Features held as a SciPy sparse matrix."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Selection


class Sparse(Block):
    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsr()
        self.height, self.width = matrix.shape
        self.entries_per_row = max(self.matrix.nnz / max(self.height, 1), 1.0)

    @cached_property
    def _transposed(self) -> Any:
        return _view(self.matrix, "csc", (self.width, self.height), 0, self.height)

    def times(self, vector: Array) -> Array:
        return np.asarray(self.matrix @ vector)

    def transposed_times(self, weights: Array) -> Array:
        return np.asarray(self._transposed @ weights)

    def moved(self, origin: Array) -> tuple[Block, Array]:
        """Only a column with no zeros can be moved, and only such a one has a large offset."""
        if not origin.any():
            return self, origin
        matrix = self.sparse()
        matrix.sum_duplicates()
        origin = origin * (np.bincount(matrix.indices, minlength=self.width) == self.height)
        matrix.data -= origin[matrix.indices]
        return Sparse(matrix), origin

    def rows(self, selection: Selection) -> "Sparse":
        if not isinstance(selection, slice):
            return Sparse(self.matrix[selection])
        start, stop, _ = selection.indices(self.height)
        return Sparse(_view(self.matrix, "csr", (stop - start, self.width), start, stop))

    def mapped(self, function: Callable[[Array], Array]) -> "Sparse":
        """For a function that keeps zeros, on a matrix that has each entry once."""
        view = _view(self.matrix, "csr", self.matrix.shape, 0, self.height)
        view.data = function(view.data)
        return Sparse(view)

    def squares(self, weights: Array) -> Array:
        if not self.matrix.has_canonical_format:  # an entry may be stored in parts
            return super().squares(weights)
        return self.mapped(partial(np.square, dtype=np.float64)).transposed_times(weights)

    def sparse(self) -> Any:
        # A copy, because SciPy sorts and merges entries in place and these are the user's.
        return scipy.sparse.csr_array(self.matrix, dtype=np.float64, copy=True)


def _view(matrix: Any, layout: str, shape: tuple[int, int], start: int, stop: int) -> Any:
    """Rows of a CSR matrix that share its entries; SciPy's constructors would copy them."""
    view = getattr(scipy.sparse, f"{layout}_array")(shape, dtype=matrix.dtype)
    first, last = matrix.indptr[start], matrix.indptr[stop]
    view.data, view.indices = matrix.data[first:last], matrix.indices[first:last]
    view.indptr = matrix.indptr[start : stop + 1] - first
    return view
