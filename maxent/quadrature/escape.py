"""What can happen at the ends of a region: no finite A(η) at all, or moments carried off.

A vanishing mass far out can carry a finite share of the fastest-growing moment at no cost in
entropy. The supremum is then that of the problem without that moment, and nothing attains it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array, scaled_columns
from maxent.core.program import Targets
from maxent.core.tolerances import ROOT_ROUNDING, TANGENT
from maxent.errors import ConvergenceError
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.tails import Tails

FASTER_THAN_LOG = 0.8  # growth, on the scale of Tails.leading


def _normalised(rises: Array) -> Array:
    """Scaled by ray and by term, so that signs and ties survive a linear program."""
    return scaled_columns(scaled_columns(scaled_columns(rises.T).T).T).T


def level_rays(tails: Tails) -> Array | None:
    """The rays on which no admissible η makes the leading terms fall.

    None means that A(η) is infinite for every η.
    """
    rises, targets = _normalised(tails.leading[0]), tails.integrand.targets
    count = len(rises)
    signs = np.column_stack([-1e7 * np.isfinite(targets.upper), 1e7 * np.isfinite(targets.lower)])
    costs = np.append(np.zeros(rises.shape[1]), -np.ones(count))
    matrix = np.hstack([rises, np.eye(count)])
    found = _feasible_point(costs, matrix, np.zeros(count), [*signs, (1, 1e7), *[(0, 1)] * count])
    if found is None:
        return None
    level = found[-count:] < 0.5
    stuck = level & ((rises[:, -1] != 0) | ~rises.any(axis=1))
    return None if stuck.any() else np.asarray(level)


def can_carry(tails: Tails) -> Array:
    """The rays along which features alone lead, and outgrow the logarithm."""
    rises, growth = tails.leading
    return np.asarray((growth > FASTER_THAN_LOG) & (rises[:, -1] == 0) & rises.any(axis=1))


def without_leaders(integrand: Integrand, rises: Array, eta: Array) -> tuple[Integrand, Array]:
    """The problem in which η·rise = 0 for each rise, and the matrix that takes its η to ours."""
    targets, mixing = integrand.targets, np.eye(len(eta))
    lower, upper = targets.lower.copy(), targets.upper.copy()
    for rise in rises / abs(rises).max(axis=1, keepdims=True):
        left = mixing @ rise
        tied = abs(left) > TANGENT * (abs(mixing) @ abs(rise))
        tied &= np.isfinite(lower) | np.isfinite(upper)
        if not tied.any():
            continue
        if tied.sum() > 1:  # inequalities among them are taken to bind, or not, as they do now
            idle = tied & (eta == 0) & ~targets.equal
            lower[idle], upper[idle] = -np.inf, np.inf
            tied &= ~idle
            pressed = np.where(lower == upper, lower, targets.pressed(eta))
            lower[tied] = upper[tied] = pressed[tied]
        for pivot in np.flatnonzero(tied)[:1]:
            others = tied & (np.arange(len(eta)) != pivot)
            shares = left[others] / left[pivot]
            mixing[others] -= shares[:, None] * mixing[pivot]
            lower[others] = upper[others] = lower[others] - shares * lower[pivot]
            lower[pivot], upper[pivot] = -np.inf, np.inf
    return integrand.mixed(mixing, replace(targets, lower=lower, upper=upper)), mixing.T


def carried(
    rises: Array, targets: Targets, eta: Array, means: Array, scales: Array
) -> Array | None:
    """What mass sent along these rays adds to each moment, if it can make up what they lack.

    A target with a multiplier must be met exactly, so that these are the optimality conditions.
    """
    pressed = targets.pressed(eta)
    if np.isinf(pressed).any():
        return None
    lower, upper = (np.where(eta != 0, pressed, end) for end in (targets.lower, targets.upper))
    means = means + targets.give(eta)
    columns = rises.T / scales[:, None]
    columns = columns / abs(columns).max(axis=0)
    room = ROOT_ROUNDING + 4 * targets.resolution(means) / scales
    below, above = (lower - means) / scales - room, (upper - means) / scales + room
    limits = np.concatenate([above, -below])
    matrix = np.vstack([columns, -columns])[np.isfinite(limits)]
    masses = _feasible_point(np.ones(len(rises)), matrix, limits[np.isfinite(limits)])
    return None if masses is None else columns @ masses


def _feasible_point(costs: Array, matrix: Array, limits: Array, bounds: Any = (0, None)) -> Any:
    """The best, or None. Of linprog's statuses, only 0 and 2 (infeasible) are findings."""
    found = scipy.optimize.linprog(costs, matrix, limits, bounds=bounds)
    if found.status not in (0, 2):
        raise ConvergenceError(f"The tails could not be analysed: {found.message}")
    return found.x if found.status == 0 else None
