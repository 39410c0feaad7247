"""The optimality conditions, and the unit in which a miss of a target is judged."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maxent.arrays import EPS, TINY, Array
from maxent.core.program import MOST_NOISE, Targets

LONGEST_SUM = 65_536  # terms added one after another; beyond that, sums are added in parts
LOG_ROUNDING = 100  # tolerances, by which arithmetic may move log p


@dataclass(frozen=True)
class Certificate:
    """The optimality conditions, checked. Each residual passes when it is at most `tol`.

    A miss is measured in the mean distance of its feature from the target, E|φ − b|. For a batch
    of problems, each figure is an array.

    Attributes:
        feasibility: The worst miss of a target.
        complementarity: The worst distance from its bound of a constraint with a multiplier.
        signs: How many multipliers press on a bound that does not exist.
        gap: Primal minus dual, relative to the objective.
        normalisation: The distance of Σ p from its total.
        stationarity: The rounding error of log p; held to a hundred times `tol`.
        noise: How far the rounding of the data could move log p; held to 0.05.
        statement: The worst miss of a conditional, variance or quantile, worked out as stated.
        zeros: How many of the reasons for an outcome's being zero could not be proved.
        quadrature: The disagreement with a finer and wider rule that played no part in the solve.
        sampled: Whether part of an infinite support was only sampled, and not bounded.
    """

    feasibility: float
    complementarity: float
    signs: int
    gap: float
    normalisation: float
    tol: float
    misses: Array = field(repr=False, compare=False)  # by feature, in the user's units
    units: Array = field(repr=False, compare=False)  # that each miss was measured in
    stationarity: float = 0.0
    quadrature: float = 0.0
    noise: float = 0.0
    statement: float = 0.0
    zeros: int = 0
    sampled: bool = False

    @property
    def residual(self) -> Any:
        misses = np.maximum(self.feasibility, self.complementarity)
        sums = np.maximum(self.normalisation, self.quadrature)
        return np.maximum(np.maximum(misses, self.statement), sums)

    @property
    def passed(self) -> Any:
        passed = (np.maximum(self.residual, np.abs(self.gap)) <= self.tol) & (self.signs == 0)
        passed &= (self.stationarity <= LOG_ROUNDING * self.tol) & (self.noise <= MOST_NOISE)
        passed &= self.zeros == 0
        return passed if np.ndim(passed) else bool(passed)

    def __str__(self) -> str:
        verdict = "passed" if np.all(self.passed) else "failed"
        residual, gap = np.max(self.residual), np.max(np.abs(self.gap))
        figures = f"residual {residual:.1e}, duality gap {gap:.1e}, tolerance {self.tol:g}"
        if np.any((self.stationarity > LOG_ROUNDING * self.tol) | (self.noise > MOST_NOISE)):
            rounding = np.max(np.maximum(self.stationarity, self.noise))
            figures += f", but η is so large that log p is rounded by {rounding:.0e}"
        figures += ", but a zero is not proved" * bool(self.zeros)
        return f"{verdict}: {figures}{'; sampled, and not bounded between samples' * self.sampled}"


def judge(
    targets: Targets,
    eta: Array,
    means: Array,
    deviations: Array,
    divergence: Any,
    tol: float,
    *,
    rounding: Array | float = 0.0,
    normalisation: float = 0.0,
    terms: int = 1,
) -> Certificate:
    """Check multipliers against the moments that they produce; the last axis is the features'.

    `deviations` are at most E|φ − b|. `rounding` is the mean of what cancellation left in φ.
    """
    stationarity = EPS * (abs(eta) * (abs(means) + deviations)).sum(axis=-1)
    rounding = rounding + targets.precision * deviations
    noise = (abs(eta) * (rounding + targets.resolution(means))).sum(axis=-1)
    if targets.any_soft:
        give = targets.give(eta)
        divergence = divergence + (give * eta).sum(axis=-1) / 2
        means, deviations = means + give, deviations + np.sqrt(targets.softness)
    nearest = targets.nearest(means)
    misses = means - nearest
    rounding += targets.resolution(nearest) + EPS * (4 + min(terms, LONGEST_SUM) / 4) * abs(means)
    units = np.maximum(deviations, rounding / tol) + TINY
    feasibility = (abs(misses) / units).max(axis=-1, initial=0.0)
    slack, complementarity, signs = misses, feasibility, 0
    if not targets.all_equal:
        pressed = targets.pressed(eta)
        signs = np.isinf(pressed).sum(axis=-1)
        slack = np.where((eta == 0) | np.isinf(pressed), 0.0, means - pressed)
        complementarity = (abs(slack) / units).max(axis=-1, initial=0.0)
    gap_rounding = (abs(eta) * (rounding + 64 * EPS * deviations)).sum(axis=-1)
    gap = (eta * slack).sum(axis=-1) / (np.maximum(abs(divergence), 1.0) + gap_rounding / tol)
    conditions = feasibility, complementarity, signs, gap, normalisation
    return Certificate(*conditions, tol, misses, units, stationarity, noise=noise)
