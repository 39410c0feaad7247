"""A close search of what cannot be bounded: a callable that is not a tree."""

from dataclasses import replace

import numpy as np

from maxent.arrays import Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import FINEST_MASS, SAMPLES_AGREE
from maxent.quadrature.adaptation import too_large
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.panels import Panels
from maxent.quadrature.refinement import split
from maxent.quadrature.tails import open_sides, widened

FEWEST_PARTS, PARTS_BEYOND = 8, 128  # of a panel in the window, and of an octave outside it
OCTAVES_BEYOND = 20
MOST_INTEGERS = 4_000_000  # listed one by one; more are sampled as an interval is
NEAR_INTEGERS = 2**17  # listed even where no mass has been seen
MOST_CUTS = 60


class Sums:
    """The mass and the moments of each panel, by rules of any fineness."""

    def __init__(self, integrand: Integrand, grid: Grid, found: Multipliers, scales: Array) -> None:
        self.integrand, self.grid, self.found, self.scales = integrand, grid, found, scales
        (self.name,) = grid.panels

    def __call__(self, panels: Panels, parts: Array | None = None) -> Array:
        whole = panels, np.arange(len(panels))
        pieces, parents = whole if parts is None else _divided(panels, parts)
        points, log_weights = self.grid.with_panels(self.name, pieces).points()
        values = self.integrand.at(points)
        p = np.exp(self.integrand.log_density(values, self.found) + log_weights)
        along = [-1 if name == self.name else 1 for name in points.names]
        owners = points.flat(np.repeat(parents, panels.order).reshape(along))
        terms = (p, *(p * values.features / self.scales[:, None]))
        return np.array([np.bincount(owners, term, len(panels)) for term in terms])

    def parts(self, panels: Panels, masses: Array) -> Array:
        parts = np.ceil(masses.clip(0, 1) / FINEST_MASS).clip(FEWEST_PARTS)
        if not panels.integer:
            return np.asarray(parts)
        every = np.ceil((panels.far - panels.near) / panels.order)
        listed = (masses > SAMPLES_AGREE / 1e3) | (panels.far < NEAR_INTEGERS)
        order = np.argsort(-masses / every)  # the likeliest outcomes are the first to be listed
        counts = np.cumsum((every * listed)[order]) * panels.order * self.grid.region.listed_size
        listed[order] &= counts <= MOST_INTEGERS
        return np.asarray(np.where(listed, every, np.minimum(parts, every)))


def _divided(panels: Panels, parts: Array) -> tuple[Panels, Array]:
    parents = np.repeat(np.arange(len(panels)), parts.astype(np.intp))
    pieces, steps = panels.take(parents), np.arange(len(parents)) - parents.searchsorted(parents)
    shares = np.array([steps, steps + 1]) / parts[parents]
    near, far = pieces.near, pieces.far
    sampled = parts[parents] * panels.order < far - near if panels.integer else True
    wide = (far > 2 * near) & (near > 0) & sampled
    ends = np.where(wide, near * (far / near) ** shares, near + (far - near) * shares)
    ends = np.round(ends) if panels.integer else ends
    kept = ends[1] > ends[0]
    pieces, inner = replace(pieces, near=ends[0], far=ends[1]).take(kept).summable()
    return pieces, parents[kept][inner]


def sampled_closely(integrand: Integrand, grid: Grid, found: Multipliers, scales: Array) -> Grid:
    """The same grid, unless far more samples show something that it misses."""
    if len(grid.panels) > 1:
        return _with_light_nodes(integrand, grid, found)
    wide = grid
    for name, side in open_sides(grid) * OCTAVES_BEYOND:
        wide = widened(wide, name, side, 3.0)
    sums, ((name, panels),) = Sums(integrand, grid, found, scales), wide.panels.items()
    middles, inner = panels.anchor + panels.side * (panels.near + panels.far) / 2, grid.panels[name]
    beyond = (middles < inner.edge(-1)) | (middles > inner.edge(1))
    suspects, fewest = np.ones(len(panels), dtype=bool), PARTS_BEYOND * beyond
    for level in range(MOST_CUTS):
        taken = panels.take(suspects)
        coarse = sums(taken)
        fine = sums(taken, np.maximum(sums.parts(taken, coarse[0]), fewest[suspects]))
        wrong = abs(fine - coarse * (level > 0 or ~beyond)).max(axis=0) > SAMPLES_AGREE
        if not wrong.any() or too_large(wide):
            break
        suspects[suspects] = wrong
        suspects &= panels.far - panels.near > panels.order * panels.integer
        panels, parents = panels.cut(suspects, panels.middles())
        panels, inner_parents = panels.summable()
        suspects, fewest = suspects[parents][inner_parents], fewest[parents][inner_parents]
        wide = wide.with_panels(name, panels)
        if not suspects.any():
            return wide
    return wide if level else grid


def _with_light_nodes(integrand: Integrand, grid: Grid, found: Multipliers) -> Grid:
    """In several variables, no node may stand for more than a part of the finest mass."""
    while True:
        points, log_weights = grid.points()
        logs = integrand.log_density(integrand.at(points), found) + log_weights
        logs = logs.reshape(points.shape)
        heavy = {}
        for name, panels in grid.panels.items():
            own = np.moveaxis(logs, points.names.index(name), 0).reshape(len(panels), -1)
            heavy[name] = own.max(axis=1) > np.log(FINEST_MASS / 2)
        finer = split(grid, heavy)
        if finer is grid or too_large(finer):
            return grid
        grid = finer
