"""Which panels are too coarse for a density, judged against a rule on their halves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import VANISHED
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand, Values
from maxent.quadrature.panels import Rule


def ceilings(positions: Array, heights: Array) -> Array:
    """How high a smooth function can rise between neighbours in each row: its secants, extended.

    This is what finds a peak too narrow for any node to have landed on it.
    """
    widths = abs(np.diff(positions))
    slopes = np.diff(heights) / widths
    from_left, from_right = np.full((2, *widths.shape), np.inf)
    from_left[:, 1:] = heights[:, 1:-1] + np.maximum(slopes[:, :-1], 0) * widths[:, 1:]
    from_right[:, :-1] = heights[:, 1:-1] + np.maximum(-slopes[:, 1:], 0) * widths[:, :-1]
    seen = np.maximum(heights[:, :-1], heights[:, 1:])
    reach = np.minimum(from_left, from_right)
    return np.asarray(np.where(np.isfinite(reach), np.maximum(reach, seen), seen))


class Bisection(NamedTuple):
    """An integrand with one variable's panels halved."""

    values: Values
    log_weights: Array
    shape: tuple[int, int, int]  # points before, along and after that variable
    offsets: Array
    weights: Array
    parents: Array

    def profile(self, heights: Array) -> Array:
        """The greatest height at each of the variable's nodes, a row for each half."""
        return np.asarray(heights.reshape(self.shape).max(axis=(0, 2)).reshape(self.offsets.shape))

    def any_by_panel(self, flags: Array) -> Array:
        return np.bincount(self.parents, flags.any(axis=1)) > 0


def bisect(integrand: Integrand, grid: Grid, name: str) -> Bisection:
    halves, parents = grid.panels[name].halved()
    rule = Rule(halves.order, closed=True)
    points, log_weights = grid.with_panels(name, halves).points({name: rule})
    shape = _around(points.shape, points.names.index(name))
    return Bisection(integrand.at(points), log_weights, shape, *halves.nodes(rule), parents)


def _around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return int(np.prod(shape[:axis])), shape[axis], int(np.prod(shape[axis + 1 :]))


def _by_panel(p: Array, features: Array, shape: tuple[int, int, int], order: int) -> Array:
    """The mass of each panel, and its share of each moment: a row for each."""
    split = (shape[0], shape[1] // order, order * shape[2])
    moments = np.einsum("jabc,abc->jb", features.reshape(-1, *split), p.reshape(split))
    return np.vstack([p.reshape(split).sum(axis=(0, 2)), moments])


class ErrorEstimate(NamedTuple):
    coarse: dict[str, Array]  # by variable, the panels to split
    open_edges: list[tuple[str, int]]  # sides of the window where there is still mass
    means: Array
    scales: Array  # each feature's mean distance from its origin


def estimate_error(
    integrand: Integrand,
    grid: Grid,
    multipliers: Multipliers,
    watched: Array,
    accuracy: float | Callable[[Array], Array],
) -> ErrorEstimate:
    """`accuracy` is the error allowed in a panel; a function of the masses can set one for each."""
    points, log_weights = grid.points()
    values = integrand.at(points)
    p = np.exp(integrand.log_density(values, multipliers) + log_weights)
    sizes = abs(values.features)
    scales = sizes @ p
    scales[scales < VANISHED] = 1.0
    units = np.append(1.0, scales[watched])[:, None]
    # Rounding in η·φ, and in the features, is no fault of the rule.
    log_sizes = abs(multipliers.eta) @ sizes + abs(np.nan_to_num(values.log_h, neginf=0))
    blur = EPS * (8 + 4 * log_sizes)
    blur += 4 * EPS * abs(multipliers.level) + abs(multipliers.eta) @ integrand.feature_blur
    coarse, open_edges = {}, []
    for name, panels in grid.panels.items():
        shape = _around(points.shape, points.names.index(name))
        sums = _by_panel(p, values.features[watched], shape, panels.order)
        noise = _by_panel(p * blur, sizes[watched], shape, panels.order)
        noise[1:] += integrand.feature_blur[watched, None] * sums[0]
        halves = bisect(integrand, grid, name)
        logs = integrand.log_density(halves.values, multipliers)
        features = halves.values.features[watched]
        parts = _by_panel(np.exp(logs + halves.log_weights), features, halves.shape, panels.order)
        better = np.array([np.bincount(halves.parents, row) for row in parts])
        allowed = accuracy(better[0]) if callable(accuracy) else np.full(len(panels), accuracy)
        wrong = ~(abs(sums - better) <= allowed * units + noise).all(axis=0)

        importance = np.log1p((abs(features) / units[1:]).max(axis=0, initial=0.0))
        weights = halves.weights
        across = halves.log_weights.reshape(halves.shape) - np.log(weights).reshape(1, -1, 1)
        across = np.nan_to_num(across.reshape(-1), nan=-np.inf, neginf=-np.inf)
        heights = halves.profile(logs + across)
        lift = halves.profile(importance).max(axis=1) + np.log(weights.sum(axis=1))
        floor = (np.log(allowed[halves.parents]) - lift)[:, None]
        highest = ceilings(halves.offsets, heights)
        hidden = (highest > floor) & (highest > heights.max(axis=1, keepdims=True) + 2)
        coarse[name] = wrong | halves.any_by_panel(hidden)
        ends = grid.region.ranges[name]
        for side, end, at in ((-1, ends.lo, 0), (1, ends.hi, -1)):
            if np.isinf(end) and heights[at][weights[at] > 0][-1] > floor[at, 0]:
                open_edges.append((name, side))
    return ErrorEstimate(coarse, open_edges, values.features @ p, scales)


def split(grid: Grid, chosen: dict[str, Array]) -> Grid:
    """The same grid if nothing could be split."""
    for name, flags in chosen.items():
        if flags.any() and len(finer := grid.panels[name].split(flags)) > len(flags):
            grid = grid.with_panels(name, finer)
    return grid
