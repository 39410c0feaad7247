"""The integrand along rays to every end of the region, far beyond any window.

Mass at the edge of a window does not tell whether a maximum exists. The tails of η·φ do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np

from maxent.arrays import HUGE, TINY, Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import DEEPEST_TAIL, SOLVE_ROUNDING, TANGENT
from maxent.language.enclosure import is_opaque, magnitude
from maxent.language.tree import Node, walk
from maxent.language.values import Anchored, arranged
from maxent.quadrature.boxes import enclosed
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.refinement import ceilings
from maxent.supports.points import Points, listed_values

OCTAVES = np.concatenate([np.arange(0, 20, 0.25), np.arange(20, 60, 1), np.arange(60, 990, 10)])
MOST_RAY_STARTS = 32  # combinations of the listed variables that rays start from
SINGULAR = {"log", "log1p", "/", "^", "lgamma"}
SLOPES = (0.0, 1.0, -1.0, 0.4, -0.4)
SAME_GROWTH = 0.014, 0.004  # the difference that is a tie, and the share of the growth that is
LOWEST_MEASURABLE = 1e12  # beside a larger log density, the volume is lost in rounding
ERRATIC_GROWTH = 1e7  # beyond what bounds over the widest step of a ray can overstate
FADED = -150.0  # log h
BLURRED_STEPS, BLURRED_BEYOND = 4, 20  # the last steps of a ray, if it ends past so many octaves


@dataclass(frozen=True, eq=False)
class Rays:
    """Each row of `points` runs from the middle of the region to one of its ends."""

    points: Points
    log_volumes: Array
    headings: dict[str, Array]  # by variable and ray: −1 or 1 on the way to infinity, else 0

    @classmethod
    def of(cls, grid: Grid, trees: Sequence[Node]) -> "Rays":
        """An anchor inside the region is an end too, if these may be singular there."""
        parts = (part for tree in trees for part in walk(tree))
        singular = is_opaque(trees) or any(getattr(part, "op", "") in SINGULAR for part in parts)
        region, names = grid.region, list(grid.panels)
        # One way for a variable to move: anchor, first offset, and +1 outward, −1 inward or 0.
        ways: list[list[tuple[float, float, int]]] = []
        for name, panels in grid.panels.items():
            ends, lowest, highest = region.ranges[name], panels.edge(-1), panels.edge(1)
            middle = lowest + 0.47 * (highest - lowest)
            middle = float(np.round(middle)) if panels.integer else middle
            ways.append([(middle, 0.0, 0)])
            for slope in SLOPES[1 : 3 if len(names) == 1 else None]:
                if np.isinf(ends.hi if slope > 0 else ends.lo):
                    ways[-1].append((middle, slope * panels.unit, 1))
            touching = np.flatnonzero((panels.near == 0) & (not panels.integer))
            for at in (
                touching if len(names) == 1 and singular else touching[:: max(len(touching) - 1, 1)]
            ):
                ways[-1].append((panels.anchor[at], panels.side[at] * panels.far[at], -1))
        moving = (way for way in product(*ways) if any(part[2] for part in way))
        chosen = [way for way in moving if len(names) == 1 or _is_plain(way)]
        chosen = chosen or [tuple(way[0] for way in ways)]
        listed = np.unique(np.linspace(0, region.listed_size - 1, MOST_RAY_STARTS).astype(int))
        table = np.repeat(np.array(chosen), len(listed), axis=0)
        steps = np.unravel_index(np.tile(listed, len(chosen)), [*map(region.count, region.axes)])
        values: dict[str, Any] = {}
        log_volumes, headings = np.zeros((len(table), len(OCTAVES))), {}
        for name, step in zip(region.axes, steps, strict=True):
            if name not in names:
                values[name] = listed_values(region, name, step[:, None])
                continue
            anchor, first, pace = table[:, names.index(name)].T[:, :, None]
            offsets = first * 2.0 ** (pace * OCTAVES)
            offsets = np.round(offsets) if grid.panels[name].integer else offsets
            offsets = np.where(abs(offsets) < DEEPEST_TAIL, np.where(pace == 0, 0, np.nan), offsets)
            values[name] = Anchored(anchor, np.where(abs(offsets) > HUGE, np.nan, offsets))
            log_volumes += np.log(np.where(pace == 0, grid.panels[name].unit, abs(offsets)))
            headings[name] = (np.sign(first) * (pace > 0))[:, 0]
        log_volumes[~table[:, :, 2].any(axis=1)] = -np.inf  # bounded integers have no end to reach
        return cls(Points(values, log_volumes.shape, region), log_volumes, headings)


def _is_plain(way: tuple[tuple[float, float, int], ...]) -> bool:
    """Several variables move at once on the way out, or one out as another closes in."""
    paces = [part[2] for part in way if part[2]]
    return len(paces) == 1 or min(paces) > 0 or sorted(paces) == [-1, 1]


class Tails:
    def __init__(self, integrand: Integrand, rays: Rays) -> None:
        self.integrand, self.rays = integrand, rays
        self.values = integrand.at(rays.points)
        self.shape = rays.log_volumes.shape
        placed = np.ones(self.shape, dtype=bool)
        for name in rays.headings:
            placed &= np.isfinite(rays.points.values[name].offset)
        usable = self.values.usable.reshape(self.shape) & placed
        log_h = self.values.log_h.reshape(self.shape)
        # A prior that fades to nothing has underflowed; one that drops there is really zero.
        latest = np.maximum.accumulate((log_h > -np.inf) * np.arange(self.shape[1]), axis=1)
        faded = np.take_along_axis(log_h, latest, axis=1)
        if not integrand.faces:
            usable &= (log_h > -np.inf) | (faded == -np.inf) | (faded > FADED)
        if is_opaque([integrand.log_prior]):  # and a callable loses its digits just before that
            steps, end = np.arange(self.shape[1]), latest[:, -1:]
            underflows = (
                (end < steps[-1]) & (faded[:, -1:] < FADED) & (OCTAVES[end] > BLURRED_BEYOND)
            )
            usable &= ~(underflows & (steps > end - BLURRED_STEPS))
        # A ray ends at its last usable point; a singular point on the way does not end it.
        self.last = self.shape[1] - 1 - np.argmax(usable[:, ::-1], axis=1)
        self.usable = usable
        self.rows = np.arange(self.shape[0])

    @cached_property
    def _log_sizes(self) -> Array:
        return np.asarray(np.log(abs(self.values.features)))

    def heights(self, multipliers: Multipliers, watched: Array, scales: Array) -> Array:
        """The log of what each point's neighbourhood adds to the mass or to a moment."""
        sizes = self._log_sizes[watched] - np.log(scales[watched, None])
        logs = self.integrand.log_density(self.values, multipliers)
        logs = (logs + sizes.max(axis=0, initial=0.0)).reshape(self.shape)
        return np.where(self.usable, logs + self.rays.log_volumes, -np.inf)

    def unspent(self, heights: Array, floor: float) -> Array:
        """The rays that still matter where floating point ends."""
        return np.asarray(~(heights[self.rows, self.last] <= floor))

    def diverging(self, heights: Array) -> Array:
        last, before = heights[self.rows, self.last], heights[self.rows, (self.last - 1).clip(0)]
        return np.asarray((last > -np.inf) & ~(last < before - TANGENT))

    def surely_diverging(self, heights: Array) -> Array:
        """Rays that rise to their end, and do not end early while they are levelling off."""
        steps = (self.last[:, None] - [2, 1, 0]).clip(0)
        slopes = np.diff(np.take_along_axis(heights, steps, axis=1)) / np.diff(2 ** OCTAVES[steps])
        levelling = (OCTAVES[self.last] < 30) & (slopes[:, 1] < 0.97 * slopes[:, 0])
        return np.asarray(self.diverging(heights) & ~levelling)

    def endless(self, heights: Array) -> Array:
        """Rays that are level or rising where floating point ends, however low they lie."""
        measurable = heights[self.rows, self.last] > -LOWEST_MEASURABLE
        return np.asarray(self.diverging(heights) & measurable & (self.last > 0))

    def is_bounded_as_sampled(self) -> bool:
        """Whether bounds between the samples agree with `leading` on which terms grow."""
        points, integrand = self.rays.points, self.integrand
        used = list(compress(integrand.features, integrand.targets.bounded))
        if is_opaque(integrand.trees):
            return False
        steps = np.minimum(np.arange(len(OCTAVES)), self.last[:, None])
        late = OCTAVES[steps[:, 1:]] > OCTAVES[self.last, None] / 2
        columns = {
            name: np.take_along_axis(points.column(name).reshape(self.shape), steps, axis=1)
            for name in self.rays.headings
        }
        ends = {name: np.reshape([x[:, :-1], x[:, 1:]], (2, -1)) for name, x in columns.items()}
        listed = {
            name: arranged(value, lambda a: np.broadcast_to(a, late.shape).ravel())
            for name, value in points.values.items()
            if name not in ends
        }
        enclose = enclosed(points.region, listed, ends)
        for bounds in map(enclose, filter(None, [*used, integrand.log_prior])):
            (least, most), (falls, rises) = magnitude(bounds.range), bounds.slopes[:, 0]
            erratic = (~((falls >= 0) | (rises <= 0)) & ~(least > 0)).reshape(late.shape)
            sizes = most.reshape(late.shape)
            early = np.where(late, 0.0, sizes).max(axis=1, keepdims=True)
            if (late & erratic & (sizes > ERRATIC_GROWTH * early) & self.usable[:, 1:]).any():
                return False
        return True

    def widened(self, grid: Grid, heights: Array, floor: float, most: float) -> Grid:
        """The window, grown up to `most` times, to take in the points above `floor`."""
        matters = np.zeros(self.shape, dtype=bool)
        matters[:, 1:] = ceilings(np.broadcast_to(OCTAVES, self.shape), heights) > floor
        matters &= self.usable
        for name, headings in self.rays.headings.items():
            positions = self.rays.points.column(name).reshape(self.shape)
            for side in (-1, 1):
                wanted = side * positions[matters & (headings == side)[:, None]]
                if len(wanted):
                    grid = widened(grid, name, side, most, side * float(wanted.max()))
        return grid

    @cached_property
    def leading(self) -> tuple[Array, Array]:
        """For each ray, the rise of the fastest-growing terms, and how fast those grow.

        The terms are the features that have targets, and last, the log of prior times volume.
        Growth compares successive doublings of log r: log 2 for log r, log 4 for its square.
        """
        bounded = self.integrand.targets.bounded
        base = self.values.log_h.reshape(self.shape) + self.rays.log_volumes
        terms = np.concatenate([self.values.features.reshape(-1, *self.shape), base[None]])
        terms[:-1][~bounded] = 0.0
        marks = [OCTAVES.searchsorted(OCTAVES[self.last] * share) for share in (0.25, 0.5)]
        quarter, half, end = (terms[:, self.rows, at] for at in (*marks, self.last))
        rise = end - half
        early = self.usable & (OCTAVES[marks[1]][:, None] >= OCTAVES)
        least = np.where(early, terms, np.inf).min(axis=2)
        greatest = np.where(early, terms, -np.inf).max(axis=2)
        room = 1.4 * (greatest - least) + SOLVE_ROUNDING * abs(end) + TINY
        unbounded = abs(2 * end - least - greatest) > room
        growth = np.where(unbounded, np.log(abs(rise) / (abs(half - quarter) + TINY)), -np.inf)
        fastest = growth.max(axis=0)
        rises = np.where(
            unbounded & (growth >= fastest - SAME_GROWTH[0] - SAME_GROWTH[1] * abs(fastest)),
            rise,
            0.0,
        )
        rises[:, end[-1] == -np.inf] = np.append(np.zeros(len(bounded)), -1.0)[:, None]
        return rises.T, fastest


def open_sides(grid: Grid) -> list[tuple[str, int]]:
    """Each variable and side (−1 or 1) on which the region has no end."""
    ends = grid.region.ranges
    sides = ((name, side, end) for name, a in ends.items() for side, end in ((-1, a.lo), (1, a.hi)))
    return [(name, side) for name, side, end in sides if np.isinf(end)]


def widened(grid: Grid, name: str, side: int, most: float, wanted: float | None = None) -> Grid:
    """The window with one side moved towards `wanted`, at most `most` times as far out."""
    panels = grid.panels[name]
    edge = panels.edge(side)
    limit = edge + side * (most - 1) * abs(edge - panels.edge(-side)) / 2
    position = limit if wanted is None else side * min(side * limit, side * wanted)
    if side * position <= side * edge:
        return grid
    wider = panels.extended(side, position)
    return grid if wider is panels else grid.with_panels(name, wider)
