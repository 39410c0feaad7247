"""Proof that a grid misses nothing: no mass and no switch, between its nodes or beyond them.

A box is passed when its bounds leave it no mass to speak of, or when every part of the
integrand varies slowly enough in it for the nodes to follow. A point that is neither gets panels.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.direction import CLEARLY, Direction
from maxent.core.program import Multipliers
from maxent.core.tolerances import SUM_ROUNDING, TANGENT
from maxent.errors import ConvergenceError
from maxent.language.enclosure import STEEPEST, Encloser, Enclosure, is_opaque, magnitude
from maxent.language.evaluate import Evaluator
from maxent.language.tree import LOGICAL, Call, Node, Number, call, minus, walk
from maxent.quadrature.adaptation import too_large
from maxent.quadrature.boxes import FAR, LENGTH, NEAR, Boxes, branch_and_bound
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.landmarks import kinks_of
from maxent.quadrature.sampling import sampled_closely

MOST_REPAIRS = 40
MOST_AT_ONCE = 6  # points that get panels in one round
EACH = "`each`"  # a variable that no expression can name
MARGIN = 4.0  # between what passes a box and what convicts a point, so that the search ends


class Covered(NamedTuple):
    grid: Grid
    proved: bool  # False if part of the region was only sampled


def bounds_on(integrand: Integrand, enclose: Encloser) -> tuple[list[Enclosure], Enclosure, Array]:
    """The features, log h, and the boxes that are cut off or beyond floating point."""
    origins = integrand.targets.origin.tolist()
    features = [*map(enclose, map(minus, integrand.features, origins))]
    log_h = enclose(integrand.log_prior or Number(0.0))
    least = np.reshape([magnitude(f.range)[0] for f in features], (-1, len(log_h.range[1])))
    empty = ~(log_h.range[1] > -np.inf) | (least >= integrand.limits).any(axis=0)
    for face in integrand.faces:
        highest = enclose.combination(face.weights, features).range[1] - face.demanded
        empty |= highest < -CLEARLY * face.rounding - TANGENT * abs(face.weights) @ least
    return features, log_h, empty


def log_density(
    integrand: Integrand,
    found: Multipliers,
    enclose: Encloser,
    features: list[Enclosure],
    log_h: Enclosure,
) -> Enclosure:
    ratio = enclose.combination([*found.eta, -1.0], [*features, enclose.constant(found.level)])
    normaliser = integrand.normaliser
    for cap, greatest in ((normaliser.floor, True), (normaliser.ceiling, False)):
        if np.isfinite(cap):
            ratio = enclose.extreme(ratio, enclose.constant(cap), greatest=greatest)
    return ratio if integrand.log_prior is None else enclose.combination([1.0, 1.0], [ratio, log_h])


class Coverage:
    """Of one density on one grid. A box may hide the share `allowed` of the mass or a moment."""

    def __init__(
        self, integrand: Integrand, grid: Grid, found: Multipliers, scales: Array, allowed: float
    ):
        self.integrand, self.grid, self.found, self.scales = integrand, grid, found, scales
        self.floor, across = np.log(allowed), tuple(range(1, scales.ndim))
        self.watched, used = (
            np.ravel((scales < np.inf).all(across)),
            np.ravel(found.eta.any(across)),
        )
        self.opaque = is_opaque([integrand.log_prior, *compress(integrand.features, used)])
        self.seen = {node: self._seen(node) for node in _conditions(integrand.trees)}

    def _seen(self, condition: Node) -> Array:
        """Whether the condition holds at all the nodes of each cell, and at any."""
        points = self.grid.points()[0]
        holds = np.broadcast_to(Evaluator(points)(condition) == 1, points.shape)
        orders = [getattr(self.grid.panels.get(name), "order", 1) for name in points.names]
        cells = holds.reshape(np.ravel([np.floor_divide(points.shape, orders), orders], "F"))
        within = tuple(range(1, cells.ndim, 2))
        return np.array([cells.all(axis=within), cells.any(axis=within)])

    def density_in(self, boxes: Boxes) -> tuple[Multipliers, Array]:
        """And the scales. With a column for each of several, a box's listed value says which."""
        if self.scales.ndim == 1:
            return self.found, self.scales
        eta, level, own = self.found.eta, self.found.level, boxes.listed
        return Multipliers(eta[:, own], level[own]), self.scales[:, own]

    def hidden(self, boxes: Boxes, log_volume: Array, margin: float) -> tuple[Array, Array]:
        """The log of what each box may hide, over what is allowed; and log p's slopes there."""
        integrand, enclose = self.integrand, boxes.encloser()
        features, log_h, empty = bounds_on(integrand, enclose)
        found, scales = self.density_in(boxes)
        log_p = log_density(integrand, found, enclose, features, log_h)
        watched = list(compress(zip(features, scales, strict=True), self.watched))
        lifts = (np.log(magnitude(f.range)[1]) - np.log(scale) for f, scale in watched)
        lift = np.max([0 * empty, *lifts], axis=0)
        resolved = enclose.steepness(log_p, anchored=True) <= STEEPEST * margin
        resolved |= self.opaque
        # A steep flank holds mass only over the distance in which it falls by e.
        flank = 1 / np.fmax((magnitude(log_p.slopes)[0] * enclose.closeness).max(axis=0), 1.0)
        share = np.where(log_p.unresolved < EPS, 0.0, log_p.unresolved)
        share = np.fmin(share + np.where(resolved & ~boxes.outside, 0.0, flank), 1.0)
        ripples = sum(f.unresolved / scale for f, scale in watched)
        missed = np.where(share > 0, np.log(share) + lift, -np.inf)
        stake = np.logaddexp(missed, np.log(ripples)) + boxes.log_reach
        cells = boxes.cells(self.grid)
        for condition, seen in self.seen.items():
            truth, (always, ever) = enclose(condition).range, (flags[cells] for flags in seen)
            unseen = (truth[0] < always) | (truth[1] > ever)
            stake = np.where(unseen, np.logaddexp(stake, lift + log_volume), stake)
        listed = (
            boxes.whole & (boxes.runs[LENGTH] <= [[p.order] for p in self.grid.panels.values()])
        ).all(axis=0)
        known = empty | (listed & ~boxes.outside)
        excess = np.where(known, -np.inf, log_p.range[1] + stake - self.floor)
        return np.nan_to_num(excess, nan=-np.inf), magnitude(log_p.slopes)[1]

    def doubtful(self, boxes: Boxes) -> Array:
        return np.asarray(self.hidden(boxes, boxes.log_volume, 1.0)[0] > np.log(MARGIN))

    def guilty(self, boxes: Boxes) -> Array:
        centres = boxes.centres()
        possible = self.integrand.at(centres.points()).log_h > -np.inf
        return np.asarray(possible & (self.hidden(centres, boxes.log_volume, 1 / 2)[0] > 0))

    def refined(self, found: Boxes) -> Grid:
        excess = self.hidden(found.centres(), found.log_volume, 1 / 2)[0]
        worst = found.take(np.argsort(-excess)[:: max(len(found) // MOST_AT_ONCE, 1)])
        slopes = np.nan_to_num(self.hidden(worst.centres(), worst.log_volume, 1)[1])
        lengths = worst.centres().lengths
        widths = np.minimum((worst.runs[FAR] - worst.runs[NEAR]) / 2, lengths / 4)
        return worst.cut_around(self.grid, np.minimum(widths, lengths * STEEPEST / 8 / slopes))


def _conditions(trees: Sequence[Node]) -> set[Node]:
    """Each condition, and the side of each kink."""
    parts = [part for tree in trees for part in walk(tree) if isinstance(part, Call)]
    sides = (call(">", kink, Number(0.0)) for part in parts for kink in kinks_of(part))
    return {n for n in (*(p for p in parts if p.op in LOGICAL), *sides) if not is_opaque([n])}


def cover(
    integrand: Integrand, grid: Grid, found: Multipliers, scales: Array, allowed: float
) -> Covered:
    """The same grid if it hides nothing. `scales` is infinite for a moment that does not matter."""
    for _ in range(MOST_REPAIRS):
        coverage = Coverage(integrand, grid, found, scales, allowed)
        guilty, proved = branch_and_bound(Boxes.covering(grid), coverage.doubtful, coverage.guilty)
        if guilty is None:
            break
        before, grid = grid, coverage.refined(guilty)
        if grid.size == before.size or too_large(grid):
            break
    if guilty is not None:
        where = guilty.centres().points().describe(0)
        raise ConvergenceError(f"The quadrature cannot follow the integrand near {where}.")
    if is_opaque(integrand.trees):
        return Covered(sampled_closely(integrand, grid, found, scales), False)
    return Covered(grid, proved)


def covered_together(
    integrand: Integrand, grid: Grid, found: Multipliers, scales: Array, allowed: float
) -> Array:
    """For several densities in one variable, a column each: whether the grid hides nothing."""
    count, region = scales.shape[1], grid.region
    grid = replace(grid, region=replace(region, axes={**region.axes, EACH: range(count)}))
    coverage, covered = (
        Coverage(integrand, grid, found, scales, allowed),
        np.ones(count, dtype=bool),
    )

    def doubtful(boxes: Boxes) -> Array:
        return np.asarray(coverage.doubtful(boxes) & covered[boxes.listed])

    def guilty(boxes: Boxes) -> Array:
        covered[boxes.listed[coverage.guilty(boxes)]] = False
        return np.zeros(len(boxes), dtype=bool)

    return covered & branch_and_bound(Boxes.covering(grid), doubtful, guilty)[1]


def excesses(
    integrand: Integrand, grid: Grid, direction: Direction, spreads: Array | float = np.inf
) -> tuple[Boxes | None, bool]:
    """Boxes at whose centres d·φ is above d·b; or else whether it is proved to be nowhere.

    A target that is far from zero beside its feature's spread adds only its rounding to the room.
    """
    origins = abs(integrand.targets.origin)
    origins = np.minimum(origins, spreads + origins * SUM_ROUNDING / TANGENT)

    def doubtful(boxes: Boxes) -> Array:
        enclose = boxes.encloser()
        features, _, empty = bounds_on(integrand, enclose)
        sizes = np.array([magnitude(feature.range)[0] for feature in features]) + origins[:, None]
        highest = enclose.combination(direction.weights, features).range[1] - direction.demanded
        used = direction.weights != 0
        return np.asarray(~empty & (highest > TANGENT * abs(direction.weights[used]) @ sizes[used]))

    def guilty(boxes: Boxes) -> Array:
        chunk = integrand.at(boxes.centres().points()).chunk()
        scores, error = direction.scores(chunk)
        return np.asarray((scores > error) & (chunk.log_h > -np.inf))

    found, complete = branch_and_bound(Boxes.covering(grid), doubtful, guilty)
    used = [f for f, weight in zip(integrand.features, direction.weights, strict=True) if weight]
    return found, complete and not is_opaque(used)


def bound_score(integrand: Integrand, grid: Grid, direction: Direction) -> Covered:
    """The same grid if no excess is found, and else one with panels where it is."""
    found, proved = excesses(integrand, grid, direction)
    if found is None:
        return Covered(grid, proved)
    nearest = found.take(np.argsort(found.runs[NEAR].max(axis=0))[:2])
    widths = np.minimum(nearest.runs[FAR] - nearest.runs[NEAR], nearest.centres().lengths) / 8
    return Covered(nearest.cut_around(grid, widths), False)
