"""Checking what a direction d proves, in plain arithmetic, whoever found it.

The targets demand E[d·φ] ≥ d·b. If no distribution reaches that, they are infeasible. If the
best only just reaches it, every outcome that the best leaves empty is forced to zero.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.direction import CLEARLY, DIRECTION_ULPS, Direction
from maxent.core.program import Program


def fill_greedily(scores: Array, least: Array, most: Array) -> tuple[Array, float]:
    """The p between the bounds with the greatest mean score, and the last score it fills."""
    order = np.argsort(-scores)
    room = (most - least)[order]
    left = 1 - least.sum() - (np.cumsum(room) - room)
    p = least.copy()
    p[order] += left.clip(0, room)
    filled = order[(left > len(scores) * EPS) & (room > 0)]
    return p, float(scores[filled[-1] if filled.size else order[0]])


def probability_bounds(log_h: Array, caps: tuple[float, float]) -> tuple[Array, Array]:
    # Any bound above 1 is idle, so e stands in for the larger ones.
    return np.exp(log_h + caps[0]), np.exp(np.minimum(log_h + caps[1], 1.0))


@dataclass(frozen=True, eq=False)
class Finding:
    """What a direction proves: infeasibility, or else that the answer lies on a face."""

    direction: Direction
    infeasible: bool
    cuts: bool = True  # False for a face that only holds some outcomes at their caps


def reach(program: Program, direction: Direction) -> tuple[float, float, Direction, bool]:
    """Bounds on the most that E[d·φ] − d·b can be; its level; and whether that empties outcomes."""
    if program.caps is None:
        low, high, shortfall = np.max(program.rows.map(direction._extent), axis=0)
        return low, high, direction, shortfall > 0
    outcomes = program.local.allowed()
    scores, error = direction.scores(outcomes)
    least, most = probability_bounds(outcomes.log_h, program.caps)
    level = fill_greedily(scores, least, most)[1]
    # This bounds the best mean score for any level, and needs no running sum.
    best = np.where(scores > level, most, least)
    mean = level + np.sum(best * (scores - level))
    ulps = DIRECTION_ULPS + 4 * abs(outcomes.log_h).max()  # the caps went through a logarithm
    slop = best @ (error + ulps * EPS * abs(scores - level)) + error[scores == level].max()
    cuts = program.caps[0] == -np.inf and (scores + CLEARLY * error < level).any()
    return mean - slop, mean + slop, replace(direction, level=level), bool(cuts)


def examine(program: Program, weights: Array) -> Finding | None:
    direction = Direction.of(program, weights)
    if not direction.weights.any() or not np.isfinite(direction.weights).all():
        return None
    low, high, direction, cuts = reach(program, direction)
    if high < 0:
        return Finding(direction, infeasible=True)
    if low <= 0 and (cuts or program.caps is not None):
        return Finding(direction, infeasible=False, cuts=bool(cuts))
    return None


def on_face(program: Program, direction: Direction) -> Program:
    """The program without the outcomes that `direction` forces to zero."""
    return replace(program, rows=program.rows.changed(partial(Direction.cut, direction)))
