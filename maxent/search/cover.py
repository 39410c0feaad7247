"""Proof that no value of the one free moment t does better, by branch and bound.

Given t, the problem is linear, so any multipliers bound its optimum from below. Those found at one
t bound it at the others too, because A is convex and so lies under its chords.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import TINY, Array
from maxent.core.dual import Detail, Dual, Point
from maxent.core.program import Targets
from maxent.core.tolerances import COVER_GAP, DEFAULT_TOL, LAST_HESSIAN, SOLVE_ROUNDING
from maxent.language.pinning import Pinning, Row
from maxent.language.tree import Node
from maxent.search.tilts import QuadratureDual, Tilts
from maxent.solvers.newton import Search
from maxent.solvers.outer import Outcome

CELLS = np.linspace(0, 1, 33)
MOST_KNOTS, MOST_KNOTS_ON_NODES = 400, 60
MOST_RESTARTS = 40
LOOSEST = 0.2  # spreads from its optimum, at which a far knot will do


class Combinations:
    """A dual, seen through linear combinations of its features. It keeps its best point."""

    def __init__(self, dual: Dual, matrix: Array, targets: Targets, enough: float) -> None:
        self.dual, self.matrix, self.targets, self.enough = dual, matrix, targets, enough
        self.count, self.entries_per_row = dual.count, dual.entries_per_row
        self.gram_cost, self.density = dual.gram_cost, dual.density
        self.bound, self.eta, self.level = -np.inf, np.zeros(len(matrix)), np.inf

    def at(self, point: Array, detail: Detail | None) -> Point:
        value, means, covariance = self.dual.at(point @ self.matrix, detail)
        bound = point @ (self.targets.pressed(point) - self.targets.give(point) / 2) - value
        if bound > self.bound:
            self.bound, self.eta, self.level = float(bound), point, value
        hessian = None if covariance is None else self.matrix @ covariance @ self.matrix.T
        return Point(value, self.matrix @ means, hessian)

    def root(self, point: Array, gradient: Array) -> None:
        return None

    def noise(self, gradient: Array, variances: Array) -> Array:
        return variances * 0

    def lowest(self) -> float:
        return -self.enough


class Slices(NamedTuple):
    """The constraints that vary with t, its own first, at each of several values of it."""

    matrices: Array
    lower: Array
    upper: Array
    softness: Array

    @property
    def possible(self) -> Array:
        usable = (self.lower <= self.upper) & (self.lower < np.inf) & (self.upper > -np.inf)
        return np.asarray(usable.all(axis=1) & np.isfinite(self.matrices).all(axis=(1, 2)))


class Knot(NamedTuple):
    t: float
    eta: Array | None = None  # None where there are no multipliers to bound with
    theta: Array | None = None
    level: float = np.inf
    bound: float = np.inf


class FreeMoment(NamedTuple):
    """An expectation t that makes every constraint linear. `lines` give others at t = 0 and 1."""

    place: int
    lines: dict[int, tuple[float, float]]
    known: dict[int, float]
    formulas: list[Node]
    bounds: list[Row]

    def _pinned(self, t: Array) -> Pinning:
        return Pinning(self.known | {at: a + (b - a) * t for at, (a, b) in self.lines.items()})

    def rows(self, t: Array) -> list[Any]:
        return self._pinned(t).rows(self.formulas, self.bounds)

    def poles(self, t: Array) -> Array:
        """Whether a divisor changes sign between each value and the next."""
        signs = np.sign([t * 0, *(t * 0 + own for own in self._pinned(t).divisors(self.formulas))])
        return np.asarray((abs(np.diff(signs)) > 0).any(axis=0))


@dataclass(eq=False)
class Cover:
    """`improve` makes a local search from some θ, and gives the best outcome so far."""

    tilts: Tilts
    moment: FreeMoment
    improve: Callable[[Array], Outcome | None]
    best: Outcome | None
    narrowest: float = 0.0

    @property
    def free(self) -> int:
        return self.moment.place

    @property
    def bar(self) -> float:
        """What nothing may beat. With no answer, it is the most that any divergence can be."""
        if self.best is None:
            return 1 - self.tilts.dual.lowest()
        return self.best.objective - COVER_GAP * max(abs(self.best.objective), 1.0)

    @property
    def centre(self) -> float:
        place = self.tilts.places[self.free]
        return float(self.best.means[place] + self.tilts.origin[self.free]) if self.best else np.nan

    def _slices(self, t: Array) -> Slices:
        rows = [Row({self.free: 1.0}, t, t), *self.moment.rows(t)]
        matrices = np.zeros((len(t), len(rows), len(self.tilts.start)))
        ends = np.empty((3, len(t), len(rows)))
        for at, row in enumerate(rows):
            ends[0, :, at], ends[1, :, at], ends[2, :, at] = row.lower, row.upper, row.spread**2
            for moment, coefficient in row.terms.items():
                matrices[:, at, self.tilts.places[moment]] = coefficient
        ends[:2] -= matrices[:, :, self.tilts.places] @ self.tilts.origin
        return Slices(matrices, *ends)

    def _knot(self, t: float, near: Array | None, within: float) -> Knot:
        """`near` is a θ to start from."""
        tilts, own = self.tilts, self._slices(np.array([t]))
        if not own.possible[0]:
            return Knot(t)
        matrix = np.vstack([np.eye(len(tilts.start))[tilts.linear], own.matrices[0]])
        targets = tilts.linear_targets.joined(Targets.of(*(ends[0] for ends in own[1:])))
        dual = Combinations(tilts.dual, matrix, targets, self.bar)
        for theta in (near, tilts.start) if near is not None else (tilts.start,):
            eta = np.append(theta[tilts.linear], np.linalg.lstsq(own.matrices[0].T, theta)[0])
            eta[np.isinf(targets.pressed(eta))] = 0.0
            Search(dual, DEFAULT_TOL, within=within).run(eta)
            if dual.bound >= self.bar + within**2 or (
                within == LAST_HESSIAN and dual.level < np.inf
            ):
                break
            if dual.level < np.inf:
                return self._knot(t, dual.eta @ matrix, LAST_HESSIAN)
        if dual.level == np.inf:
            return Knot(t, bound=-np.inf)
        return Knot(t, dual.eta, dual.eta @ matrix, dual.level, dual.bound)

    def _bounds(self, knot: Knot, slices: Slices) -> Array:
        """On each cell, from one knot's multipliers."""
        if knot.eta is None or knot.theta is None:
            return np.full(len(CELLS) - 1, -np.inf)
        tilts, possible = self.tilts, slices.possible
        fixed, eta = np.split(knot.eta, [len(tilts.linear)])
        pressed = np.where(eta > 0, slices.lower, np.where(eta < 0, slices.upper, 0.0))
        bounds = (pressed - slices.softness * eta / 2) @ eta - knot.level
        bounds += fixed @ (
            tilts.linear_targets.pressed(fixed) - tilts.linear_targets.give(fixed) / 2
        )
        moves = np.where(
            possible[:, None], (eta @ slices.matrices - knot.theta)[:, tilts.places], 0.0
        )
        furthest = moves[abs(moves).sum(axis=1).argmax()]
        noise = SOLVE_ROUNDING * abs(knot.theta[tilts.places])
        if (abs(furthest) > noise).any():
            shares, theta = moves @ furthest / (furthest @ furthest), knot.theta.copy()
            theta[tilts.places] += furthest
            on_chord = (
                abs(moves - shares[:, None] * furthest) <= noise + SOLVE_ROUNDING * abs(furthest)
            ).all(axis=1)
            rise = np.where(
                shares > 0, shares * (tilts.dual.at(theta, None).value - knot.level), 0.0
            )
            bounds = np.where(on_chord & (shares > -SOLVE_ROUNDING), bounds - rise, -np.inf)
        bounds = np.where(possible, np.where(np.isnan(bounds), -np.inf, bounds), np.inf)
        sags = bounds[:-2] - 2 * bounds[1:-1] + bounds[2:]
        sags = np.where((sags > 0) & (sags < np.inf), sags / 4, 0.0)
        sags = np.maximum(np.append(sags[0], sags), np.append(sags, sags[-1]))
        return np.asarray(np.minimum(bounds[:-1], bounds[1:]) - sags)

    def _weakest(self, left: Knot, right: Knot) -> tuple[float, float]:
        """The least bound between two knots, and where it is."""
        t = left.t + (right.t - left.t) * CELLS
        slices = self._slices(t)
        bounds = np.maximum(self._bounds(left, slices), self._bounds(right, slices))
        bounds[~(slices.possible[:-1] | slices.possible[1:])] = np.inf
        if right.t - left.t > self.narrowest:  # beside a pole, samples show nothing
            bounds[self.moment.poles(t)] = -np.inf
        share = float(np.mean(np.flatnonzero(bounds == bounds.min())) + 0.5) / len(bounds)
        share = {left.t: 0.25, right.t: 0.75}.get(self.centre, min(max(share, 0.2), 0.8))
        return float(bounds.min()), left.t + (right.t - left.t) * share

    def _range(self, spread: float) -> tuple[float, float]:
        """Beyond which t alone costs more than the best answer, by Chernoff's bound."""
        tilts, place, ends = self.tilts, self.tilts.places[self.free], []
        fixed, targets = tilts.start[tilts.linear], tilts.linear_targets
        priced = fixed @ (targets.pressed(fixed) - targets.give(fixed) / 2)
        for side in (-1, 1):
            reach = side * tilts.program.rows.extremes[side > 0][place] if tilts.program else np.inf
            for steepness in (1.0, 1 / 8, 1 / 64) if self.best else ():
                theta = tilts.start * 0
                theta[tilts.linear], theta[place] = fixed, side * steepness / spread
                level = tilts.dual.at(theta, None).value
                reach = min(reach, (self.bar - priced + level) * spread / steepness)
                if reach < np.inf:
                    break
            ends.append(side * reach + tilts.origin[self.free])
        return ends[0], ends[1]

    def run(self) -> bool:
        """Whether nothing beats `best`, which it may improve; with no best, whether nothing is."""
        tilts, place, order = self.tilts, self.tilts.places[self.free], count()
        spread = (
            float(np.sqrt(self.best.at.covariance[place, place]) + TINY) if self.best else np.inf
        )
        if isinstance(tilts.dual, QuadratureDual):
            tilts.dual.proving = True
        low, high = self._range(spread)
        if not np.isfinite(high - low + self.bar):
            return False
        knots, self.narrowest = [Knot(low), Knot(high)], DEFAULT_TOL * (high - low)
        if self.best:
            knots = [
                Knot(min(low, self.centre)),
                self._knot(self.centre, self.best.at.theta, LAST_HESSIAN),
                Knot(max(high, self.centre)),
            ]
        gaps = [(*self._weakest(*pair), next(order), *pair) for pair in pairwise(knots)]
        heapq.heapify(gaps)
        restarts = MOST_RESTARTS
        for _ in range(MOST_KNOTS if tilts.program else MOST_KNOTS_ON_NODES):
            least, t, _, left, right = heapq.heappop(gaps)
            if least >= self.bar:
                return True
            nearer = min(left, right, key=lambda knot: (knot.theta is None, knot.bound))
            near = nearer.theta
            if (
                left.theta is not None
                and right.theta is not None
                and max(left.bound, right.bound) < self.bar + 1
            ):
                near = left.theta + (right.theta - left.theta) * (t - left.t) / (right.t - left.t)
            within = np.nan_to_num(abs(t - self.centre) / spread / 8, nan=LOOSEST)
            knot = self._knot(t, near, float(np.clip(within, LAST_HESSIAN, LOOSEST)))
            if knot.bound < self.bar:
                restarts -= 1
                if knot.theta is None or not restarts:
                    return False
                self.best = self.improve(knot.theta)
            for pair in ((left, knot), (knot, right)):
                heapq.heappush(gaps, (*self._weakest(*pair), next(order), *pair))
        return False
