"""Checking what a direction d proves, in plain arithmetic, whoever found it.

The targets demand E[d·φ] ≥ d·b. If no distribution reaches that, they are infeasible. If the
best only just reaches it, every outcome that the best leaves empty is forced to zero.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.cliques import Consistent
from maxent.core.direction import CLEARLY, DIRECTION_ULPS, Direction
from maxent.core.program import Program
from maxent.features.rows import Chunk


@dataclass(frozen=True, eq=False)
class Finding:
    """What a direction proves: infeasibility, or else that the answer lies on a face."""

    direction: Direction
    infeasible: bool
    cuts: bool = True  # False for a face that only holds some outcomes at their caps


def _extent(direction: Direction, chunk: Chunk) -> Array:
    scores, error = direction.scores(chunk)
    if chunk.log_prior is not None and chunk.log_prior.min(initial=0.0) == -np.inf:
        scores, error = (own[chunk.log_prior > -np.inf] for own in (scores, error))
    ends = (scores - error, scores + error, -scores - CLEARLY * error)
    return np.array([end.max(initial=-np.inf) for end in ends])


def _reach_by_elimination(
    normaliser: Consistent, cells: Chunk, direction: Direction
) -> tuple[float, float, Direction, bool]:
    """The face keeps, in each row of each table, the cells that lead to its best total."""
    scores, error = replace(direction, demanded=0.0, rounding=0.0).scores(cells)
    best, shortfalls = normaliser.best(scores, cells)
    low, high = (normaliser.best(scores + side * error, cells)[0] for side in (-1, 1))
    slop = direction.rounding + 4 * EPS * abs(best)
    cut = shortfalls + CLEARLY * (high - low + slop + error) < 0
    cut &= cells.log_h > -np.inf
    low, high = low - slop - direction.demanded, high + slop - direction.demanded
    return low, high, replace(direction, level=np.where(cut, np.inf, -np.inf)), bool(cut.any())


def _group_extents(direction: Direction, chunk: Chunk) -> tuple[slice, Array]:
    scores, error = direction.scores(chunk)
    ends = (scores - error, scores + error, scores, -scores - CLEARLY * error)
    allowed = (
        end if chunk.log_prior is None else np.where(chunk.log_prior > -np.inf, end, -np.inf)
        for end in ends
    )
    return chunk.grouping.span, np.array([*map(chunk.grouping.peaks, allowed)])


def reach(program: Program, direction: Direction) -> tuple[float, float, Direction, bool]:
    """Bounds on the most that E[d·φ] − d·b can be; its level; and whether that empties outcomes."""
    normaliser = program.normaliser
    if isinstance(normaliser, Consistent):
        return _reach_by_elimination(normaliser, program.local, direction)
    if normaliser.is_simplex:
        low, high, shortfall = np.max(program.rows.map(partial(_extent, direction)), axis=0)
        return low, high, direction, shortfall > 0
    if normaliser.is_conditional:
        ends = np.full((4, len(normaliser.totals)), -np.inf)
        for span, own in program.rows.map(partial(_group_extents, direction)):
            ends[:, span] = np.maximum(ends[:, span], own)
        low, high = ends[:2] @ normaliser.totals
        slop = DIRECTION_ULPS * EPS * abs(ends[2]) @ normaliser.totals
        # Their rounding adds up, so any one group could hide that much over its share.
        hidden = (high - low + 2 * slop) * len(normaliser.totals)
        # The level is the least that the best score can be, so nothing that may tie with it is cut.
        direction = replace(direction, level=ends[0], rounding=direction.rounding + hidden)
        return (
            low - slop,
            high + slop,
            direction,
            bool((CLEARLY * hidden - ends[3] < ends[0]).any()),
        )
    outcomes = program.local.allowed()
    scores, error = direction.scores(outcomes)
    least, most = normaliser.bounds(outcomes)
    level = normaliser.fill(scores, -direction.demanded, outcomes)[1]
    excess = scores - normaliser.spread(level, outcomes)
    # This bounds the best mean score for any level, and needs no running sum.
    best = np.where(excess > error * (most > 1 / EPS), most, least)
    mean = normaliser.mean(level) + np.sum(best * excess)
    ulps = DIRECTION_ULPS + 4 * abs(outcomes.log_h).max()  # the caps went through a logarithm
    slop = best @ (error + ulps * EPS * abs(excess))
    slop += error[excess == 0].max(initial=direction.rounding)
    cuts = not normaliser.floored and (excess + CLEARLY * error < 0).any()
    return mean - slop, mean + slop, replace(direction, level=level), bool(cuts)


def examine(program: Program, weights: Array) -> Finding | None:
    direction = Direction.of(program, weights)
    if not direction.weights.any() or not np.isfinite(direction.weights).all():
        return None
    low, high, direction, cuts = reach(program, direction)
    if high < 0:
        return Finding(direction, infeasible=True)
    if low <= 0 and (cuts or program.normaliser.capped):
        return Finding(direction, infeasible=False, cuts=bool(cuts))
    return None
