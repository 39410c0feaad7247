"""Models of the dual's Hessian, and the step that each proposes.

A step never takes an inequality's multiplier through zero, so the dual is smooth along it.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.program import Targets
from maxent.core.tolerances import ANY_RANK, FAINT, MOMENT_ROUNDING, WEAK

MEMORY = 12
DEAR_INVERSE = 40  # features; past this, BFGS updates the inverse too


class Precision(NamedTuple):
    """By feature: the miss that is tolerated, and the miss that is only rounding.

    `noise` is the variance that is only rounding.
    """

    allowed: Array
    rounding: Array
    noise: Array


def residual(targets: Targets, point: Array, slope: Array) -> Array:
    """The dual's gradient. At a zero multiplier, the least of its subgradients."""
    if targets.all_equal:
        return np.asarray(slope - targets.lower)
    return np.asarray(slope - np.where(point == 0, targets.nearest(slope), targets.pressed(point)))


class DenseCurvature:
    """The whole Hessian, kept up to date between refreshes by BFGS.

    `noise` is the rounding error of each variance. `find_root` offers a more precise factor.
    """

    def __init__(
        self, hessian: Array, noise: Array, find_root: Callable[[], Array | None] | None = None
    ) -> None:
        self.hessian = self.measured = hessian
        self.noise = noise
        self.find_root = find_root
        self.root: Array | None = None
        self.inverse: Array | None = None  # kept where all of a wide Hessian was inverted
        self.variances = np.maximum(hessian.diagonal(), 0.0)
        self.blind = False  # whether a step followed a direction without curvature
        self.weak = False

    def update(self, step: Array, change: Array) -> None:
        predicted = self.hessian @ step
        actual, modelled = step @ change, step @ predicted
        if 0.1 * modelled < actual < 10 * modelled:
            gained, lost = change[:, None] * (change / actual), predicted[:, None] * predicted
            self.hessian = self.hessian + gained - lost / modelled
            if self.inverse is not None:
                carried = self.inverse @ change / actual
                half = np.outer(step, (1 + change @ carried) / (2 * actual) * step - carried)
                self.inverse = self.inverse + half + half.T

    def step(self, targets: Targets, point: Array, slope: Array, precision: Precision) -> Array:
        """Minimise the quadratic model, by active sets where there are inequalities."""
        if targets.all_equal:
            return self._solve(None, slope - targets.lower, precision)
        side = np.where(targets.equal, 0.0, np.sign(point))
        step, model, settled = np.zeros(len(point)), slope, False
        for _ in range(2 * len(point) + 5):
            here = point + step
            gradient = residual(targets, here, model)
            wanted = np.where(targets.equal, 0.0, np.sign(np.where(here == 0, -gradient, here)))
            resting = (here == 0) & ~targets.equal
            entering = resting & (abs(gradient) > precision.rounding) & (wanted * side >= 0)
            if settled and not entering.any():
                break
            free = ~resting | entering
            move = np.zeros(len(point))
            while free.any():
                move = self._solve(free, gradient, precision)
                backwards = entering & free & (move * wanted < 0)
                if not backwards.any():
                    break
                free &= ~backwards
                move[:] = 0.0
            crossing = (here + move) * wanted < 0
            settled = not crossing.any()
            if not settled:
                move = self._stopped_at_zero(here, move, crossing, gradient)
            if not move.any():
                break
            step = np.where(here + move == 0, -point, step + move)
            model = slope + self._times(step)
        return step

    def _stopped_at_zero(self, here: Array, move: Array, crossing: Array, gradient: Array) -> Array:
        """The better of stopping at the first zero, and clipping at all of them."""
        reach = np.where(crossing, -here / np.where(crossing, move, 1.0), np.inf)
        stopped = np.where(reach == reach.min(), -here, reach.min() * move)
        clipped = np.where(crossing, -here, move)
        return min(stopped, clipped, key=lambda m: float(m @ (gradient + self._times(m) / 2)))

    def _times(self, vector: Array) -> Array:
        if self.root is None:
            return np.asarray(self.hessian @ vector)
        return np.asarray(self.root.T @ (self.root @ vector))

    def _solve(self, free: Array | None, gradient: Array, precision: Precision) -> Array:
        """−H⁻¹g on the free multipliers, leaving out features that are constant and met."""
        live = (self.variances > self.noise + precision.noise + FAINT**2) | (
            abs(gradient) > precision.rounding + FAINT
        )
        live = live if free is None else live & free
        if live.all():
            return self._solve_scaled(slice(None), self.hessian, gradient, precision)
        step = np.zeros(len(gradient))
        if live.any():
            hessian = self.hessian[live][:, live]
            step[live] = self._solve_scaled(live, hessian, gradient[live], precision)
        return step

    def _solve_scaled(
        self, chosen: slice | Array, hessian: Array, gradient: Array, precision: Precision
    ) -> Array:
        """In units of each feature's distance from its target, so that its own do not matter."""
        scale = np.sqrt(self.variances[chosen] + gradient**2)
        scales, whole = scale[:, None] * scale, isinstance(chosen, slice)
        hessian = hessian / scales
        gradient = gradient / scale
        rounding = precision.rounding[chosen] / scale
        stored = precision.noise[chosen] / scale**2
        noise = self.noise[chosen] / scale**2 + stored
        if not self.weak:
            try:
                kept = self.inverse if whole else None
                inverse = np.linalg.inv(hessian) if kept is None else kept * scales
                strain = inverse.diagonal() * (noise + WEAK)
                if strain.min() > 0 and strain.max() < 1:
                    if kept is None and whole and len(scale) > DEAR_INVERSE:
                        self.inverse = inverse / scales
                    return np.asarray(inverse @ gradient / -scale)
            except np.linalg.LinAlgError:
                pass  # singular, which the spectrum handles
            self.weak = True
        if self.root is None or not np.isfinite(self.root[:, chosen] / scale).all():
            values, vectors = np.linalg.eigh(hessian)
            floors = 32 * EPS * len(scale) + noise @ vectors**2
            flat = abs(gradient @ vectors) <= MOMENT_ROUNDING + rounding.sum()
            plain_null = (values < floors) & flat
            if self.find_root is not None and ((values < WEAK + floors) & ~plain_null).any():
                self.root = self.find_root()
        if self.root is not None and np.isfinite(self.root[:, chosen] / scale).all():
            _, singular, rows = np.linalg.svd(self.root[:, chosen] / scale)
            values, vectors = np.zeros(len(scale)), rows.T
            values[: len(singular)] = singular**2
            floors = (64 * EPS) ** 2 * len(scale) + stored @ vectors**2
        null = values < floors
        gains = 1 / np.maximum(values, floors)
        if null.any():
            allowed = precision.allowed[chosen] / scale
            excused = _excused(vectors[:, null], gradient, allowed)
            if excused is None:
                self.blind = True
            else:
                gradient, gains = gradient - excused, np.where(null, 0.0, gains)
        return np.asarray(vectors @ (gains * (gradient @ vectors)) / -scale)


def _excused(null: Array, gradient: Array, allowed: Array) -> Array | None:
    """Tolerable misses that would make dependent targets agree, if there are any."""
    allowed = allowed.clip(4 * EPS, 1e3)
    wanted = gradient @ null
    shares = np.linalg.lstsq(null.T * allowed, wanted, rcond=ANY_RANK)[0]
    return np.asarray(shares * allowed) if abs(shares).max() < 0.9 else None


class DiagonalCurvature:
    """Limited-memory BFGS on top of the Hessian's diagonal, for thousands of constraints."""

    blind = weak = False

    def __init__(self, variances: Array) -> None:
        self.variances = np.maximum(variances, 0.0)
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)

    def update(self, step: Array, change: Array) -> None:
        if step @ change > 0:
            self.pairs.append((step, change))

    def step(self, targets: Targets, point: Array, slope: Array, precision: Precision) -> Array:
        gradient = residual(targets, point, slope)
        free = (targets.equal | (point != 0) | (gradient != 0)) & (
            self.variances + gradient**2 > precision.rounding**2 + precision.noise
        )
        # With the miss added, a level that is far too light grows by a bounded factor.
        inverse = free / (self.variances + gradient**2 + FAINT)
        plain = -inverse * gradient
        if targets.all_equal:
            return self._two_loops(gradient, inverse, list(self.pairs))
        side = np.where(targets.equal, 0.0, np.sign(np.where(point == 0, -gradient, point)))
        pairs = [(step * free, change * free) for step, change in self.pairs]
        for step in (self._two_loops(gradient, inverse, pairs), plain):
            step = np.where((point + step) * side < 0, -point, step)
            if step @ gradient < 0:
                break
        return step

    @staticmethod
    def _two_loops(gradient: Array, inverse: Array, pairs: list[tuple[Array, Array]]) -> Array:
        usable = [(s, y, product) for s, y in pairs if (product := s @ y) > 0]
        direction, shares = -gradient, []
        for step, change, product in reversed(usable):
            shares.append(step @ direction / product)
            direction = direction - shares[-1] * change
        direction = direction * inverse
        if usable:
            _, change, product = usable[-1]
            direction *= product / (change @ (inverse * change) + FAINT)
        for (step, change, product), share in zip(usable, reversed(shares), strict=True):
            direction += (share - change @ direction / product) * step
        return np.asarray(direction)
