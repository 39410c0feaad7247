"""Boxes that cover a region, each within one cell of a grid or beyond its window."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.arrays import EPS, HUGE, TINY, Array
from maxent.core.tolerances import SLIVER
from maxent.language.enclosure import Encloser, Enclosure
from maxent.language.evaluate import Evaluator
from maxent.language.values import Anchored
from maxent.quadrature.grid import Grid
from maxent.quadrature.panels import Panels
from maxent.supports.points import Points, listed_values
from maxent.supports.ranges import Integers
from maxent.supports.region import Region

INSET = 16 * EPS  # of a position; a switch at a panel's end is known no better
MOST_BOXES = 150_000
MOST_HALVINGS = 90
# The log of each tail box's reach, over the window's: many for one variable, few for several.
TAIL_STEPS = {True: 0.25 * (1.15 ** np.arange(58) - 1) / 0.15, False: np.array([0, 1, 8, 1400])}
ANCHOR, SIDE, NEAR, FAR, PANEL, LENGTH, SPAN = range(7)
OUTSIDE = -1  # in place of a panel's number


def _runs(panels: Panels, region: Region, name: str, *, alone: bool) -> Array:
    """A column for each panel and each piece of a tail. On the integers, FAR is included."""
    near, far, count = panels.near, panels.far, len(panels)
    wide = (far > 2 * near) & (near > 0) & (not panels.integer or near > 2.0**30)
    span = np.where(wide, np.log(far) - np.log(near), 0.0)
    parts = [[panels.anchor, panels.side, near, far, np.arange(count), far - near, span]]
    for at, end in ((0, region.ranges[name].lo), (-1, region.ranges[name].hi)):
        if np.isinf(end) and far[at] < HUGE:
            edges = np.unique(np.minimum(far[at] * np.exp(TAIL_STEPS[alone]), HUGE))
            edges = np.unique(np.ceil(edges)) if panels.integer else edges
            ones = np.ones(len(edges) - 1)
            anchor, side = panels.anchor[at] * ones, panels.side[at] * ones
            parts.append([anchor, side, edges[:-1], edges[1:], OUTSIDE * ones, ones, ones])
    runs = np.hstack([np.array(part) for part in parts])
    if panels.integer:
        runs[FAR] -= 1
        return runs
    inset = INSET * (abs(runs[ANCHOR]) + runs[[NEAR, FAR]])
    floor = np.maximum(TINY, (not alone) * SLIVER * runs[FAR] * (runs[NEAR] == 0))
    runs[NEAR], runs[FAR] = np.maximum(runs[NEAR] + inset[0], floor), runs[FAR] - inset[1]
    return np.asarray(runs[:, runs[NEAR] < runs[FAR]])


@dataclass(frozen=True, eq=False)
class Boxes:
    region: Region
    runs: Array  # by field, unlisted variable and box
    listed: Array  # the combination of the listed variables' values, by box

    @classmethod
    def covering(cls, grid: Grid, most: int = MOST_BOXES) -> "Boxes | None":
        """None if that takes too many."""
        alone, region = len(grid.panels) == 1, grid.region
        runs = [_runs(panels, region, name, alone=alone) for name, panels in grid.panels.items()]
        shape = (*(run.shape[1] for run in runs), region.listed_size)
        if np.prod(shape) > most:
            return None
        *steps, listed = np.indices(shape).reshape(len(shape), -1)
        taken = [run[:, step] for run, step in zip(runs, steps, strict=True)]
        return cls(region, np.stack(taken, 1), listed)

    def __len__(self) -> int:
        return len(self.listed)

    def take(self, chosen: Array) -> "Boxes":
        return Boxes(self.region, self.runs[:, :, chosen], self.listed[chosen])

    def joined(self, other: "Boxes") -> "Boxes":
        runs = np.concatenate([self.runs, other.runs], axis=2)
        return Boxes(self.region, runs, np.append(self.listed, other.listed))

    @property
    def divisible(self) -> Array:
        near, far = self.runs[NEAR], self.runs[FAR]
        return np.asarray(far - near > INSET * (abs(self.runs[ANCHOR]) + far))

    @property
    def whole(self) -> Array:
        """By variable, whether it takes only whole numbers."""
        return np.array([[isinstance(ends, Integers)] for ends in self.region.ranges.values()])

    @property
    def outside(self) -> Array:
        return np.asarray((self.runs[PANEL] == OUTSIDE).any(axis=0))

    @property
    def lengths(self) -> Array:
        """How far each variable goes over its panel, at this box's pace; in a tail, its offset."""
        span = self.runs[SPAN]
        return np.asarray(np.where(span > 0, span * self.runs[FAR], self.runs[LENGTH]))

    @property
    def log_reach(self) -> Array:
        """The volume that a density within the box can stand for."""
        return np.asarray(np.log(np.minimum(self.lengths, self.runs[FAR] + self.whole)).sum(axis=0))

    @property
    def log_volume(self) -> Array:
        return np.asarray(np.log(self.runs[FAR] - self.runs[NEAR] + self.whole).sum(axis=0))

    def _middles(self) -> Array:
        near, far = self.runs[NEAR] + self.whole, self.runs[FAR] + self.whole
        middles = np.where(far > 4 * near, np.sqrt(near) * np.sqrt(far), near / 2 + far / 2)
        middles = np.where(self.whole, np.floor(middles) - 1, middles)
        return np.asarray(middles.clip(self.runs[NEAR], self.runs[FAR]))

    def centres(self) -> "Boxes":
        """A point of each box."""
        runs = self.runs.copy()
        runs[NEAR] = runs[FAR] = self._middles()
        return replace(self, runs=runs)

    def halved(self) -> "Boxes":
        """Along the variables that span a wide ratio, or else along all. Single points drop out."""
        wide = self.divisible & (self.runs[FAR] > 4 * (self.runs[NEAR] + self.whole))
        wanted = self.divisible & (wide | ~wide.any(axis=0))
        boxes, wanted = self.take(wanted.any(axis=0)), wanted[:, wanted.any(axis=0)]
        for at, whole in enumerate(self.whole[:, 0]):
            chosen = np.flatnonzero(wanted[at])
            middles, order = boxes._middles()[at, chosen], np.append(np.arange(len(boxes)), chosen)
            boxes, wanted = boxes.take(order), wanted[:, order]
            boxes.runs[FAR, at, chosen] = middles
            boxes.runs[NEAR, at, len(order) - len(chosen) :] = middles + whole
        return boxes

    def points(self, shares: Array | float = 0.5) -> Points:
        """This far through each box: by default, its middle."""
        region, values = self.region, dict[str, Any]()
        offsets = self.runs[NEAR] + (self.runs[FAR] - self.runs[NEAR] + self.whole) * shares
        offsets = np.where(self.whole, np.floor(offsets), offsets) * self.runs[SIDE]
        ranged = dict(zip(region.ranges, map(Anchored, self.runs[ANCHOR], offsets), strict=True))
        steps = np.unravel_index(self.listed, [*map(region.count, region.axes)])
        for name, step in zip(region.axes, steps, strict=True):
            values[name] = ranged[name] if name in ranged else listed_values(region, name, step)
        return Points(values, (len(self),), region)

    def encloser(self) -> Encloser:
        lengths, count = self.lengths, len(self.region.ranges)
        ends = self.runs[ANCHOR] + self.runs[SIDE] * self.runs[[NEAR, FAR]]
        ends = np.sort(ends, axis=0)
        slopes = np.eye(count)[:, None, :, None] * np.array([lengths, lengths])
        variables = {
            name: Enclosure(ends[:, at], ends[0, at] / 2 + ends[1, at] / 2, slopes[at])
            for at, name in enumerate(self.region.ranges)
        }
        radii = (ends[1] - ends[0]) / 2 / lengths
        closeness = np.minimum(self.runs[FAR] / lengths, 1)
        return Encloser(variables, radii, closeness, Evaluator(self.points()))

    def cells(self, grid: Grid) -> tuple[Array, ...]:
        """Each box's panel or listed value, by variable."""
        steps = np.unravel_index(self.listed, [*map(self.region.count, self.region.axes)])
        panels = dict(zip(grid.panels, self.runs[PANEL].astype(np.intp), strict=True))
        return tuple(map(panels.get, self.region.axes, steps))

    def cut_around(self, grid: Grid, widths: Array) -> Grid:
        """The grid with panels of about these half widths at the boxes' points."""
        points = self.centres().runs
        for at, (name, panels) in enumerate(grid.panels.items()):
            x = points[ANCHOR, at] + points[SIDE, at] * points[NEAR, at]
            needed = (widths[at] < self.lengths[at] / 2) | (points[PANEL, at] == OUTSIDE)
            steps = np.array([1, 4, 16] if len(grid.panels) == 1 else [1])[:, None] * widths[at]
            cuts = (x + np.concatenate([-steps, steps]))[
                np.tile(needed & (steps <= self.lengths[at]), (2, 1))
            ]
            ends = self.region.ranges[name]
            for side, end in ((-1, ends.lo), (1, ends.hi)):
                if np.isinf(end) and len(cuts):
                    panels = panels.extended(side, side * (side * cuts).max())
            grid = grid.with_panels(name, panels.with_cuts(np.unique(cuts)))
        return grid


def branch_and_bound(
    boxes: Boxes | None, doubtful: Callable[[Boxes], Array], guilty: Callable[[Boxes], Array]
) -> tuple[Boxes | None, bool]:
    """Boxes whose centres are `guilty`, if any are found; and whether the search was complete."""
    if boxes is None:
        return None, False
    left = MOST_BOXES
    for _ in range(MOST_HALVINGS):
        left -= len(boxes)
        if left < 0:
            break
        boxes = boxes.take(doubtful(boxes)) if len(boxes) else boxes
        if not len(boxes):
            return None, True
        if (found := guilty(boxes)).any():
            return boxes.take(found), True
        boxes = boxes.halved()
        while (
            len(boxes.whole) == 1
            and 0 < len(boxes) < 100
            and len(finer := boxes.halved()) == 2 * len(boxes)
        ):
            boxes = finer  # a level costs the same for a hundred boxes as for one
    return None, False


def enclosed(region: Region, values: Mapping[str, Any], ends: Mapping[str, Array]) -> Encloser:
    """Over plain intervals of some variables, which move together; the rest take `values`."""
    count = next(iter(ends.values())).shape[1]
    variables = {}
    for name, (first, last) in ends.items():
        slopes = np.broadcast_to(last - first, (2, 1, count))
        variables[name] = Enclosure(np.sort([first, last], axis=0), first / 2 + last / 2, slopes)
    points = Points(
        {**values, **{name: v.centre for name, v in variables.items()}}, (count,), region
    )
    return Encloser(variables, np.full((1, count), 0.5), 1.0, Evaluator(points))
