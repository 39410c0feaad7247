"""The outer search: the least divergence under smooth functions of expectations.

Every θ gives a distribution h·exp(θ·ψ − A), which has the least divergence of any with its means
m = ∇A(θ): F = θ·m − A, with gradient θ and Hessian Cov[ψ]⁻¹ in m. So this is sequential quadratic
programming in m, with each step taken in θ, where no step can leave what is possible.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, ROUNDOFF, TINY, Array
from maxent.core.dual import Detail, Dual
from maxent.core.program import Targets
from maxent.core.tolerances import (
    BATCH_ARRIVED,
    DEFAULT_TOL,
    FAINT,
    LAST_HESSIAN,
    MOMENT_ROUNDING,
    ROUGH_TOL,
    SUFFICIENT_DECREASE,
)
from maxent.solvers.curvature import DenseCurvature, Precision

MOST_STEPS, MOST_HALVINGS = 80, 25
LONGEST = 3.0  # spreads in one step
SAME_PLACE = 0.03  # spreads, within which a search is bound for an optimum that is known
STIFFENINGS = (0.0, 3.0, 30.0, 1e3)
WIDEST_START = 2.0  # nats further from the prior than the first start, or than the best answer


class Constraints(NamedTuple):
    """Their values and Jacobian, and the Hessian of a combination of them."""

    values: Array
    jacobian: Array
    hessian: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Iterate:
    theta: Array
    means: Array
    covariance: Array
    divergence: float
    constraints: Constraints

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """How the means and θ move with each independent direction, by one spread."""
        variances = self.covariance.diagonal()
        live = variances > 64 * EPS * self.means**2 + FAINT**2
        spreads = np.sqrt(np.where(live, variances, np.inf))[:, None]
        sizes, axes = np.linalg.eigh(self.covariance / spreads / spreads.T)
        noise = EPS * 64 * (1 + (self.means / spreads[:, 0]) ** 2 @ axes**2)
        kept = sizes > MOMENT_ROUNDING + noise
        roots, axes = np.sqrt(sizes[kept]), axes[:, kept]
        return np.where(live[:, None], spreads, 0.0) * axes * roots, axes / roots / spreads


class Outcome(NamedTuple):
    """Where a search ended. `means` include the last step, which `at` does not."""

    at: Iterate
    means: Array
    multipliers: Array
    objective: float
    settled: bool
    flat: bool = False  # whether some direction along the constraints costs nothing


class Step(NamedTuple):
    move: Array  # in the iterate's axes
    multipliers: Array
    miss: float  # in spreads
    least: float  # curvature along the constraints that bind
    weakest: Array  # the direction that has it


class Outer:
    def __init__(self, dual: Dual, constraints: Callable[[Array], Constraints], targets: Targets):
        self.dual, self.constraints, self.targets = dual, constraints, targets
        self.hard = targets.softness == 0

    def at(self, theta: Array) -> Iterate | None:
        found = self.dual.at(theta, Detail())
        if found.hessian is None or not np.isfinite(found.value + found.hessian.sum()):
            return None
        constraints = self.constraints(found.gradient)
        if not np.isfinite(constraints.values.sum() + constraints.jacobian.sum()):
            return None
        divergence = float(theta @ found.gradient - found.value)
        return Iterate(theta, found.gradient, found.hessian, divergence, constraints)

    def objective(self, at: Iterate) -> float:
        return at.divergence + self.targets.penalty(at.constraints.values)

    def misses(self, at: Iterate) -> Array:
        values = at.constraints.values
        return np.asarray(abs(values - self.targets.nearest(values)) * self.hard)

    def _step(self, at: Iterate, multipliers: Array, damping: float) -> Step:
        targets, root = self.targets, at.axes[0]
        slopes, pull = at.constraints.jacobian @ root, at.theta @ root
        bent = np.nan_to_num(root.T @ at.constraints.hessian(multipliers) @ root)
        bend, least, weakest = self._convexified(np.eye(len(pull)) - bent, slopes, multipliers)
        sizes, axes = bend
        inverse = axes / (abs(sizes) + damping) @ axes.T
        response = slopes @ inverse
        values = at.constraints.values + targets.give(multipliers)
        predicted = values + response @ (multipliers @ slopes - pull)
        hessian = response @ slopes.T + targets.errors
        # Tangents can conflict where the constraints do not; this keeps such a step finite.
        hessian += np.diag(hessian.diagonal() * (damping / 100 + ROUNDOFF) + TINY)
        spreads = np.sqrt((slopes**2).sum(axis=1) + targets.softness)
        rounding = 8 * EPS * (abs(values) + abs(at.constraints.jacobian) @ abs(at.means))
        precision = Precision(DEFAULT_TOL * spreads + rounding, rounding, rounding**2)
        change = DenseCurvature(hessian, rounding * 0).step(
            targets, multipliers, predicted, precision
        )
        multipliers = multipliers + change
        miss = ((self.misses(at) - 8 * rounding).clip(0) / (spreads + TINY)).max()
        return Step(inverse @ (multipliers @ slopes - pull), multipliers, miss, least, weakest)

    def _convexified(
        self, bend: Array, slopes: Array, multipliers: Array
    ) -> tuple[tuple[Array, Array], float, Array]:
        """Its spectrum, stiffened across the constraints that bind, which leaves the step alone."""
        spectrum = np.linalg.eigh(bend)
        if spectrum[0].min(initial=1.0) > SAME_PLACE:
            return spectrum, 1.0, np.zeros(len(bend))
        across = slopes[self.hard & (self.targets.equal | (multipliers != 0))]
        across = across / (np.linalg.norm(across, axis=1, keepdims=True) + TINY)
        sizes, axes = np.linalg.eigh(across.T @ across)
        along = axes[:, sizes < ROUNDOFF]
        soft = slopes[~self.hard & (multipliers != 0)] / np.sqrt(
            self.targets.softness[~self.hard & (multipliers != 0), None]
        )
        sizes, axes = np.linalg.eigh(along.T @ (bend + soft.T @ soft) @ along)
        least, weakest = (sizes[0], along @ axes[:, 0]) if len(sizes) else (1.0, 0 * bend[0])
        normal, unit = np.eye(len(bend)) - along @ along.T, abs(spectrum[0]).max()
        for stiffening in STIFFENINGS if least > 0 else ():
            stiffer = np.linalg.eigh(bend + stiffening * unit * normal)
            if stiffer[0][0] > min(least, 1.0) / 4:
                return stiffer, float(least), weakest
        return spectrum, float(least), weakest

    def run(self, at: Iterate, known: Sequence[Outcome] = ()) -> Outcome:
        """To a local minimum, or to one of the `known` ones."""
        multipliers = np.linalg.lstsq(at.constraints.jacobian.T, at.theta)[0]
        multipliers[np.isinf(self.targets.pressed(multipliers))] = 0.0
        prices = np.zeros(len(multipliers))
        size, reach = 1.0, LONGEST
        for _ in range(MOST_STEPS):
            for other in known:
                if np.linalg.norm((at.means - other.means) @ other.at.axes[1]) < SAME_PLACE:
                    return other
            step = self._step(at, multipliers, min(size, 1.0) / 10 + ROUNDOFF)
            before, size = size, float(np.linalg.norm(step.move))
            if not np.isfinite(size):
                break
            stalled = ROUGH_TOL > size > before / 2
            if (size < BATCH_ARRIVED or stalled) and step.miss < ROUGH_TOL:
                moved = abs(step.multipliers - multipliers) > LAST_HESSIAN**0.5 * abs(
                    step.multipliers
                )
                if moved.any() and before > ROUGH_TOL:  # its curvature has not been seen yet
                    multipliers = step.multipliers
                    continue
                if step.least > -ROUGH_TOL:
                    means = at.means + at.axes[0] @ step.move
                    objective = self.objective(at) + (at.theta @ at.axes[0]) @ step.move
                    objective += self._soft_change(at, means)
                    return Outcome(
                        at, means, step.multipliers, objective, True, step.least < ROUGH_TOL
                    )
                at, size = self.at(at.theta + at.axes[1] @ step.weakest / 4) or at, 1.0  # a saddle
                continue
            prices = np.maximum(1.5 * abs(step.multipliers), (prices + abs(step.multipliers)) / 2)
            found = self._along(at, step.move, prices, min(1.0, reach / (size + TINY)))
            if found is None:
                break
            at, length = found
            multipliers = multipliers + length * (step.multipliers - multipliers)
            reach = min(LONGEST, max(4 * length * size, SAME_PLACE))
        return Outcome(at, at.means, multipliers, self.objective(at), settled=False)

    def _soft_change(self, at: Iterate, means: Array) -> float:
        values = at.constraints.values
        moved = values + at.constraints.jacobian @ (means - at.means)
        return self.targets.penalty(moved) - self.targets.penalty(values)

    def _along(
        self, at: Iterate, move: Array, prices: Array, length: float
    ) -> tuple[Iterate, float] | None:
        """Far enough to lower the objective plus the price of the misses."""
        start, square = self.objective(at) + prices @ self.misses(at), float(move @ move)
        for _ in range(MOST_HALVINGS):
            trial = self.at(at.theta + length * at.axes[1] @ move)
            if trial is not None:
                gain = start - self.objective(trial) - prices @ self.misses(trial)
                # So near, curvature in the constraints can outweigh a step that is right.
                if gain > SUFFICIENT_DECREASE * length * min(square, 1.0) or square < LAST_HESSIAN:
                    return trial, length
            length /= 3
        return None

    def starts(self, first: Iterate, count: int, beyond: float) -> Iterator[Iterate]:
        """Tilts of the first, in seeded directions. `beyond` is a divergence that they may pass."""
        generator, tilts = np.random.default_rng(0), first.axes[1]
        for at in range(count):
            direction = generator.standard_normal(tilts.shape[1])
            tilt = tilts @ direction * 2.0 ** (at % 4) / (np.linalg.norm(direction) + TINY)
            for shrinkage in 0.5 ** np.arange(8):
                start = self.at(first.theta + shrinkage * tilt)
                sound = start is not None and start.axes[1].shape == tilts.shape
                if (
                    start
                    and sound
                    and start.divergence < max(first.divergence, beyond) + WIDEST_START
                ):
                    yield start
                    break
