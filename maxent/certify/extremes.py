"""How far an expectation can go under some of the targets, as a checked figure.

HiGHS drops small coefficients without a word. So each figure needs a distribution that attains
it, and prices under which no distribution does better. Without both, it is refused.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from maxent.arrays import EPS, NOISE_MARGIN, Array
from maxent.certify.hull import Floating, Hull, LinearProgramError
from maxent.certify.proofs import reach
from maxent.certify.simplex import Simplex
from maxent.core.direction import DIRECTION_ULPS, Direction
from maxent.core.program import Program, Targets
from maxent.core.tolerances import FIGURE_ACCEPTED, FIGURE_AIMED
from maxent.features.factored import Factored

MOST_EXACT = 4  # targets; beyond, rational arithmetic is slow, and is kept for when HiGHS fails
MOST_EXACT_AT_ALL = 40
MOST_RATIO_STEPS = 50
UNCHECKED = (
    "A range could not be checked. The targets may lie on the very edge, or the features span too "
    "many orders of magnitude; then narrow the support, take powers about the mean, or bound the "
    "logarithm instead."
)


def _solvers(hull: Hull, kept: Array, units: Array) -> Iterator[Simplex | Floating]:
    exact = hull.program.normaliser.is_simplex and len(kept) <= MOST_EXACT_AT_ALL
    if not exact or len(kept) > MOST_EXACT:
        yield Floating(hull, kept, units)
    if exact:
        yield Simplex(hull, hull.targets, kept, units)
        # Targets that repeat each other up to rounding conflict in exact arithmetic.
        for sizes in (abs(hull.centre) + hull.scale, abs(hull.targets.centres)):
            room = _rounding(hull, sizes)
            yield Simplex(hull, hull.targets.shifted(-room, room), kept, units)


def _rounding(hull: Hull, sizes: Array) -> Array:
    """Of features of these sizes. A remote outcome that is left empty must not add to it."""
    sizes = abs(hull.targets.origin) + sizes
    carried = hull.program.surveyed.rounding + hull.targets.rounding
    return np.asarray(NOISE_MARGIN * ((EPS + hull.targets.precision) * sizes + carried))


def _moments(hull: Hull, targets: Targets, p: Array) -> tuple[Array, Array, Array]:
    """E[φ], E|φ|, and the misses that are more than rounding."""
    moments, sizes = hull.columns.mended(p) @ hull.columns.features, p @ abs(hull.columns.features)
    misses = moments - targets.nearest(moments)
    real = abs(misses) > FIGURE_AIMED * sizes + targets.resolution(moments)
    return moments, sizes, misses * real


def extreme(hull: Hull, feature: int, given: Array, sign: float) -> tuple[Array, Direction]:
    """E[φ] when one feature goes as far as the `given` targets let it, and the proof of that."""
    program, own = hull.program, np.arange(len(hull.scale)) == feature
    targets = hull.targets.only(np.isin(np.arange(len(own)), given))
    for solver in _solvers(hull, given, hull.scale):
        with np.errstate(all="ignore"), suppress(LinearProgramError):
            p, prices = solver.furthest(sign * own)
            moments, sizes, misses = _moments(hull, targets, p)
            lower, upper = (np.where(own, moments, end) for end in (targets.lower, targets.upper))
            pinned = replace(targets, lower=lower, upper=upper, softness=own * 0.0)
            direction = Direction.of(program.with_targets(pinned), prices)
            gap = reach(program, direction)[0]
            rounding = DIRECTION_ULPS * EPS * sizes + ~own * targets.resolution(0 * moments)
            strayed = abs(moments - targets.nearest(moments)) + rounding
            doubt = max(gap, 0.0) + abs(prices) @ strayed
            values = abs(hull.columns.features[:, [feature]].data)
            size = sizes[feature] or values[values > 0].min(initial=np.inf)
            at_end = moments[feature] == program.rows.extremes[sign > 0][feature]
            accepted = FIGURE_ACCEPTED + DIRECTION_ULPS * targets.precision.max()
            attained = (abs(misses) <= accepted * sizes + _rounding(hull, sizes)).all()
            if attained and (at_end or doubt <= accepted * size):
                return moments, direction
    raise LinearProgramError(UNCHECKED)


def feature_range(hull: Hull, feature: int, given: Array) -> tuple[float, float]:
    """The least and greatest E[φ] of one feature when the `given` targets hold."""
    loose = isinstance(hull.program.rows.pattern, Factored)  # its extremes are only bounds
    if not len(given) and hull.program.normaliser.is_simplex and not loose:
        least, greatest = hull.program.rows.extremes
        return float(least[feature]), float(greatest[feature])
    least, greatest = (extreme(hull, feature, given, sign)[0][feature] for sign in (-1, 1))
    return float(least), float(greatest)


def nearest_moments(hull: Hull, kept: Array, units: Array) -> tuple[Array, Direction]:
    """Moments that can be had with the least total distance from the targets, and the proof."""
    for solver in _solvers(hull, kept, units):
        with np.errstate(all="ignore"), suppress(LinearProgramError):
            p, prices = solver.nearest()
            moments, sizes, misses = _moments(hull, hull.targets, p)
            # Prices no dearer than 1 / unit turn any shortfall that they prove into a distance.
            prices = prices / abs(prices * units).max()
            proved = -reach(hull.program, Direction.of(hull.program, prices))[0]
            room = FIGURE_ACCEPTED * (proved + abs(prices) @ sizes)
            if abs(misses / units)[kept].sum() <= proved + room:
                moments = hull.targets.nearest(moments) + misses
                reached = replace(hull.targets, lower=moments, upper=moments)
                return moments, Direction.of(hull.program.with_targets(reached), prices)
    raise LinearProgramError(UNCHECKED)


def _hull_with(program: Program, *columns: Array) -> Hull:
    free = np.full(len(columns), np.inf)
    return Hull(program.extended(np.column_stack(columns), Targets.of(-free, free)))


def mean_range(program: Program, given: Array, values: Array) -> tuple[float, float]:
    return feature_range(_hull_with(program, values), program.rows.width, given)


def conditional_range(
    program: Program, given: Array, values: Array, holds: Array
) -> tuple[float, float]:
    """For E[values | holds]: raise t while E[(values − t)·holds] can be positive (Dinkelbach)."""
    holds, first = np.where(program.local.log_h > -np.inf, holds, 0.0), program.rows.width
    values = np.where(holds > 0, values, 0.0)
    start = extreme(_hull_with(program, holds, values), first, given, 1.0)[0]
    if not start[first] > 0:
        return np.nan, np.nan
    ends = []
    for sign in (-1, 1):
        level = start[first + 1] / start[first]
        for _ in range(MOST_RATIO_STEPS):
            hull = _hull_with(program, (values - level) * holds, holds, values, abs(values))
            gain, share, total, size = extreme(hull, first, given, sign)[0][first:]
            if not (share > 0 and sign * gain > FIGURE_AIMED * size):
                break
            level = total / share
        else:
            raise LinearProgramError(UNCHECKED)
        ends.append(float(level))
    return ends[0], ends[1]
