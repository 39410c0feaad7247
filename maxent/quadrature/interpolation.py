"""A dear function at very many points, from polynomials on even cells.

Each polynomial is checked where it was not fitted. The points of a cell that fails go to finer
cells, and the last few to the function itself.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from maxent.arrays import Array
from maxent.features.threads import threaded_map

DEGREE = 6
FIRST_CELLS, REFINEMENT, MOST_CELLS = 256, 8, 200_000
WORTH_A_CELL = 3 * DEGREE  # points
FEWEST_POINTS = 12_000
BATCH = 32_768  # points, which stay in cache
ACCURACY = 2e-13
NODES = (1 - np.cos(np.pi * (np.arange(DEGREE + 1) + 0.5) / (DEGREE + 1))) / 2
CHECKS = np.array([0.0, 1.0])  # the ends of a cell, where its error is greatest

Function = Callable[[Array], Array]


class Cells:
    """`scale` takes points to where the function is smooth, and `point` takes them back."""

    def __init__(self, exact: Function, scale: Function, point: Function, ends: Array) -> None:
        self.exact, self.scale, self.point = exact, scale, point
        self.low, self.span = float(ends[0]), float(ends[1] - ends[0])

    def _places(self, points: Array, count: int) -> Array:
        """In cells, of which the first and the last take all that lies beyond the ends."""
        places = (self.scale(points) - self.low) * (count / self.span) + 1
        return np.asarray(np.fmin(np.fmax(places, 0.0, out=places), count + 1.0, out=places))

    def _coefficients(self, cells: Array, count: int) -> Array:
        """A column for each cell, from the constant up; NaN where there is no good polynomial."""
        table = np.full((DEGREE + 1, count + 2), np.nan)
        points = self.point(
            (cells[:, None] - 1 + np.append(NODES, CHECKS)) * (self.span / count) + self.low
        )
        shares = self._places(points, count) - cells[:, None]  # of the points as they were rounded
        apart = (abs(shares[:, : len(NODES)] - NODES) < NODES[0]).all(axis=1)
        if not apart.any():
            return table
        cells, shares = cells[apart], shares[apart]
        values = self.exact(points[apart].ravel()).reshape(shares.shape)
        powers, base = shares[:, :, None] ** np.arange(DEGREE + 1), values[:, :1]
        found = np.linalg.solve(powers[:, : len(NODES)], (values - base)[:, : len(NODES), None])
        errors = abs((powers @ found)[:, :, 0] - (values - base)).max(axis=1)
        sizes = np.maximum(abs(values).min(axis=1), np.ptp(values, axis=1))
        found[:, 0] += base
        good = errors <= ACCURACY * sizes
        table[:, cells[good]] = found[good, :, 0].T
        return table

    def _fill(self, table: Array, points: Array, values: Array, start: int) -> None:
        shares = self._places(points[start : start + BATCH], table.shape[1] - 2)
        cells, own = shares.astype(np.intp), values[start : start + BATCH]
        shares -= cells
        table[-1].take(cells, out=own, mode="clip")
        for coefficients in table[-2::-1]:
            own *= shares
            own += coefficients.take(cells, mode="clip")

    def values(self, points: Array, count: int = FIRST_CELLS) -> Array:
        if len(points) < FEWEST_POINTS / REFINEMENT or count > MOST_CELLS or not self.span > 0:
            return self.exact(points)
        step = max(len(points) // (WORTH_A_CELL * count), 1)
        sample = self._places(points[::step], count).astype(np.intp)
        used = step * np.bincount(sample, minlength=count + 2) >= WORTH_A_CELL * (
            count > FIRST_CELLS
        )
        table, values = (
            self._coefficients(np.flatnonzero(used[1:-1]) + 1, count),
            np.empty(len(points)),
        )
        threaded_map(partial(self._fill, table, points, values), range(0, len(points), BATCH))
        if len(left := np.flatnonzero(np.isnan(values))):
            values[left] = self.values(points[left], count * REFINEMENT)
        return values
