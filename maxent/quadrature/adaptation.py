"""Fitting the grid to a density that is already known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maxent.arrays import Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import ACCURACY
from maxent.quadrature.grid import Grid
from maxent.quadrature.refinement import ErrorEstimate, estimate_error, split
from maxent.quadrature.tails import Tails, widened

MOST_NODES = 6_000_000
MOST_PANELS = 6000
MOST_SWEEPS = 150


class Adapted(NamedTuple):
    grid: Grid
    estimate: ErrorEstimate
    done: bool  # nothing is left to split or to take in
    unspent: Array  # rays that still matter where floating point ends
    diverging: Array


def too_large(grid: Grid) -> bool:
    return grid.size > MOST_NODES or max(map(len, grid.panels.values())) > MOST_PANELS


def adapt(
    tails: Tails,
    grid: Grid,
    multipliers: Multipliers,
    watched: Array,
    *,
    accuracy: float = ACCURACY,
    by_panel: Callable[[Array], Array] | None = None,
    passes: int = MOST_SWEEPS,
    growth: float = 1e6,
) -> Adapted:
    """Split and widen until the mass and the watched moments are accurate, or the passes are used.

    A side along which the density does not fall is left where it is.
    """
    floor = float(np.log(accuracy)) - 4
    for _ in range(passes):
        found = estimate_error(tails.integrand, grid, multipliers, watched, by_panel or accuracy)
        heights = tails.heights(multipliers, watched, found.scales)
        unspent = tails.unspent(heights, floor)
        diverging = (tails.diverging(heights) & unspent) | tails.endless(heights)
        finer = split(grid, found.coarse)
        if not diverging.any():
            wider = tails.widened(finer, heights, floor, growth)
            for name, side in found.open_edges:
                if wider.panels[name].edge(side) == finer.panels[name].edge(side):
                    wider = widened(wider, name, side, 1.5)
            finer = wider
        if finer is grid or too_large(finer):
            return Adapted(grid, found, finer is grid, unspent, diverging)
        grid = finer
    return Adapted(grid, found, False, unspent, diverging)
