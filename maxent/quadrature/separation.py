"""Whether what was proved on the nodes holds between them and beyond them."""

from dataclasses import replace
from typing import Literal

import numpy as np

from maxent.arrays import EPS, ROUNDOFF, Array
from maxent.core.direction import Direction
from maxent.features.rows import Chunk
from maxent.language.enclosure import is_opaque
from maxent.language.logarithm import refuse_underflow
from maxent.language.tree import Call, Number, call
from maxent.quadrature.adaptation import too_large
from maxent.quadrature.coverage import bound_score
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Values
from maxent.quadrature.refinement import Bisection, bisect, ceilings, split
from maxent.quadrature.tails import Tails

MOST_ZOOMS = 70
TAKEN_IN = 12  # points along a ray, at a time

# d·φ − d·b is positive somewhere, zero on a part with some size, zero at points, or negative.
Separation = Literal["refuted", "face", "touches", "holds", "unproved"]


def _scores(direction: Direction, chunk: Chunk) -> Array:
    """d·φ − d·b, with what is only rounding set to zero."""
    scores, error = direction.scores(chunk)
    return np.where(chunk.log_h > -np.inf, np.where(abs(scores) > error, scores, 0.0), -np.inf)


def _sharp_peaks(heights: Array) -> Array:
    """Local maxima along each row that stand out enough for their true height to be in doubt."""
    middle, sides = heights[:, 1:-1], np.minimum(heights[:, :-2], heights[:, 2:])
    highest = (middle > heights[:, :-2]) & (middle > heights[:, 2:]) & (sides > -np.inf)
    return np.asarray(np.pad(highest & (middle - sides > 0.01 * abs(middle)), ((0, 0), (1, 1))))


def _taking_in(tails: Tails, grid: Grid, direction: Direction, growth: float) -> Grid:
    """The window, widened to where the proof may fail."""
    scores = _scores(direction, tails.values.chunk()).reshape(tails.shape)
    doubtful = tails.usable & ((scores > 0) | np.roll(_sharp_peaks(scores), 1, axis=1))
    doubtful &= np.cumsum(doubtful, axis=1) <= TAKEN_IN
    return tails.widened(grid, np.where(doubtful, 1.0, -np.inf), 0.0, growth)


def _has_size(direction: Direction, halves: Bisection) -> bool:
    """On a real face, the part where d·φ = d·b does not grow when the tolerance does."""
    scores, error = direction.scores(halves.values.chunk())
    step = EPS * abs(direction.weights).sum()
    if step / 8 < abs(scores[scores != 0]).min(initial=np.inf) < 64 * step:
        error = np.maximum(error, step)  # log(u) is exactly 0 wherever u rounds to 1
    volumes = np.exp(halves.log_weights) * (halves.values.log_h > -np.inf)
    return bool(volumes @ (abs(scores) <= error) > 0.9 * (volumes @ (abs(scores) <= 1e3 * error)))


def _refuse_underflow(direction: Direction, near: Values, far: Values) -> None:
    lost = (
        (direction.scores(v.chunk())[0] > 0) & (v.log_h == -np.inf) & v.usable for v in (near, far)
    )
    if any(points.any() for points in lost):
        refuse_underflow(np.append(near.log_h, far.log_h))


def _rests_on_sampled_zeros(tails: Tails, grid: Grid, direction: Direction) -> bool:
    """Whether the proof needs a callable prior to be zero where it was not even called."""
    if not is_opaque([prior := tails.integrand.log_prior]):
        return False
    terms = prior.args if isinstance(prior, Call) and prior.op == "+" else ()
    known = call("+", Number(0.0), *(term for term in terms if not is_opaque([term])))
    bounded = bound_score(replace(tails.integrand, log_prior=known), grid, direction)
    return not bounded.proved


def check_separation(
    tails: Tails, grid: Grid, direction: Direction, growth: float
) -> tuple[Separation, Grid]:
    """The direction's separation, and the grid that was refined to find it."""
    wider = _taking_in(tails, grid, direction, growth)
    if wider is not grid:
        return "refuted", wider
    continuous = grid.region.continuous
    for _ in range(MOST_ZOOMS):
        suspect, refuted = {}, False
        for name in grid.panels:
            halves = bisect(tails.integrand, grid, name)
            heights = halves.profile(_scores(direction, halves.values.chunk()))
            refuted |= bool((heights > 0).any())
            lowest = np.where(heights > -np.inf, heights, 0.0).min(axis=1, keepdims=True)
            # The end nodes stop just short of a panel's ends, so nearly zero counts too.
            rising = ceilings(halves.offsets, heights) > ROUNDOFF * lowest * continuous
            doubtful = ((heights == 0) & (lowest < 0)) | _sharp_peaks(heights)
            suspect[name] = halves.any_by_panel(rising) | halves.any_by_panel(doubtful)
        finer = split(grid, suspect)
        if finer is grid or too_large(finer):
            break
        grid = finer
        if refuted:
            return "refuted", grid
    _refuse_underflow(direction, halves.values, tails.values)
    bounded = bound_score(tails.integrand, grid, direction)
    if bounded.grid is not grid:
        return "refuted", bounded.grid
    if not bounded.proved or _rests_on_sampled_zeros(tails, grid, direction):
        return "unproved", grid
    if _has_size(direction, halves):
        return "face", grid
    touches = continuous and any(flags.any() for flags in suspect.values())
    return "touches" if touches else "holds", grid
