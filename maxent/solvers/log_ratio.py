"""Newton's method for targets that rest on outcomes with next to no probability.

E[φ] = b says that the mean excess of φ over b equals its mean shortfall. The log of their ratio
has no unit, is nearly linear in η far into a tail, and keeps its digits at 1e-170, where the
dual function has long been flat to the last bit.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, HUGE, TINY, Array
from maxent.core.dual import Detail, dual_of
from maxent.core.program import Multipliers, Program, Proposal
from maxent.core.tolerances import LONGEST_STEP, SUM_ROUNDING
from maxent.features.rows import Chunk

WIDEST = 200  # features
WORK = 1e8  # entries, over all the passes
FEWEST_PASSES, MOST_PASSES = 20, 2500
LENGTHS = (1.0, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5)
CONVERGED = 8 * EPS
NEARLY = 0.05  # of a residual
SLOW = 0.7  # of the residual; after a step that leaves more, each multiplier is moved alone


class State(NamedTuple):
    point: Array  # η, and then −A
    residuals: Array
    jacobian: Array
    bounds: Array  # in play: 1 for the lower, −1 for the upper, 0 for both or none


def _sides(
    point: Array, program: Program, columns: Array, centres: Array, chunk: Chunk
) -> tuple[Array, Array]:
    """For each excess, each shortfall and the mass: a log scale; a sum and its derivatives."""
    chunk = chunk.allowed()
    features = chunk.features.dense()
    logs = Multipliers(point[:-1], -point[-1]).log_p(program.normaliser, chunk)
    gaps, ones = features[:, columns] - centres, np.ones((len(logs), 1))
    terms = np.log(np.hstack([gaps, -gaps, ones]).clip(0)) + logs[:, None]
    peaks = terms.max(axis=0, initial=-np.inf)
    weights = np.exp(terms - np.where(peaks > -np.inf, peaks, 0.0))
    scores = features @ point[:-1] + point[-1]
    slopes = (
        np.hstack([features, ones]) * (scores == program.normaliser.clip(scores, chunk))[:, None]
    )
    return peaks, weights.T @ np.hstack([ones, slopes])


class LogRatios:
    def __init__(self, program: Program, tol: float) -> None:
        self.program, targets, rows = program, program.targets, program.rows
        both = np.concatenate([targets.lower, np.where(targets.equal, np.inf, targets.upper)])
        self.slots = np.flatnonzero(np.isfinite(both))
        self.columns, self.centres = self.slots % rows.width, both[self.slots]
        # Added to both sides, so that a miss that is only rounding gives no residual to speak of.
        floors = np.sqrt(targets.softness) + targets.resolution(targets.centres) / tol
        self.floors = floors[self.columns]
        self.passes = int(np.clip(WORK / rows.count / (rows.width + 1), FEWEST_PASSES, MOST_PASSES))

    def at(self, point: Array) -> State:
        self.passes -= 1
        program, columns, width = self.program, self.columns, len(point) - 1
        parts = program.rows.map(partial(_sides, point, program, columns, self.centres))
        peaks, sums = map(np.array, zip(*parts, strict=True))
        top = peaks.max(axis=0)
        sums = np.einsum("cs,csd->sd", np.nan_to_num(np.exp(peaks - top)), sums)
        logs, slopes = top + np.log(sums[:, 0]), np.nan_to_num(sums[:, 1:] / sums[:, :1])
        if program.normaliser.is_simplex:
            point = np.append(point[:-1], point[-1] - logs[-1])
            logs, slopes = logs - logs[-1], slopes - slopes[-1]
        softness = program.targets.softness[columns]
        give, own = softness * point[columns], np.eye(width + 1)[columns]
        ratios, gradients = np.full(2 * width, np.inf), np.zeros((2 * width, width + 1))
        ratios[width:], ratios[self.slots] = -np.inf, 0.0
        for sign, part in ((1, slice(len(columns))), (-1, slice(len(columns), -1))):
            whole = np.logaddexp(logs[part], np.log(self.floors + (sign * give).clip(0)))
            whole = whole.clip(-HUGE)
            soft = np.where((softness > 0) & (sign * give >= 0), sign * softness / np.exp(whole), 0)
            ratios[self.slots] += sign * whole
            gradients[self.slots] += sign * (
                np.exp(logs[part] - whole)[:, None] * slopes[part] + soft[:, None] * own
            )
        eta, equal = point[:-1], program.targets.equal
        lower = equal | (eta > 0) | ((eta == 0) & (ratios[:width] < 0))
        upper = ~lower & ((eta < 0) | (ratios[width:] > 0))
        slots = np.arange(width) + width * upper
        residuals = np.append(np.where(lower | upper, ratios[slots], 0.0), logs[-1])
        jacobian = np.vstack([gradients[slots] * (lower | upper)[:, None], slopes[-1]])
        return State(point, residuals, jacobian, np.append(~equal * (1 * lower - upper), 0))

    def step(self, state: State) -> State:
        """Newton's step, as far as shrinks the residuals."""
        free, step = state.jacobian.any(axis=1), np.zeros(len(state.point))
        finite = np.isfinite(state.residuals + state.jacobian.sum(axis=1))
        while free.any() and finite[free].all():
            matrix = state.jacobian[np.ix_(free, free)]
            scale = np.sqrt(abs(matrix.diagonal())) * np.sqrt(abs(matrix).max(axis=0)) + TINY
            step[:] = 0.0
            step[free] = np.linalg.lstsq(matrix / scale, -state.residuals[free], SUM_ROUNDING)[0]
            step[free] /= scale
            backwards = (state.point == 0) & (step * state.bounds < 0)
            if not backwards.any():
                break
            free &= ~backwards

        def size(found: State) -> float:
            return float(np.linalg.norm(found.residuals))

        for length in LENGTHS if step.any() else ():
            if size(best := self.moved(state, length * step)) < size(state):
                while length >= 1 and size(best) > size(state) / 4 and self.passes > 0:
                    length *= 2
                    if not size(further := self.moved(state, length * step)) < size(best):
                        break
                    best = further
                return best
        return state

    def alone(self, state: State, unknown: int) -> State:
        """Move one unknown until its residual, which rises with it, is nearly gone."""
        first, own = state.residuals[unknown], np.arange(len(state.point)) == unknown
        length = abs(first / state.jacobian[unknown, unknown])
        if not 0 < length < np.inf:
            length = 1 / (np.append(self.program.extent, 1)[unknown] or 1)
        best, short, long, growth = state, 0.0, np.inf, 2.0
        while self.passes > 0 and short < length < long:
            found = self.moved(state, -np.sign(first) * length * own)
            left = found.residuals[unknown] / first
            best = found if abs(left) <= abs(best.residuals[unknown] / first) else best
            if abs(left) < NEARLY:
                break
            short, long = (length, long) if left > 0 else (short, length)
            growth = min(growth**2, LONGEST_STEP)
            if long == np.inf or not short:
                length = length * growth if short else length / growth
            else:
                length = np.sqrt(short) * np.sqrt(long)
        return best

    def moved(self, state: State, step: Array) -> State:
        """No multiplier of an inequality goes through zero."""
        point = state.point + step
        return self.at(np.where(point * state.bounds < 0, 0.0, point))


def log_ratio_newton(program: Program, tol: float, start: Proposal | None) -> Proposal | None:
    """The best multipliers that were found near `start`. It takes one total, and few features."""
    if program.rows.width > WIDEST or len(program.normaliser.totals) != 1:
        return None
    equations, start = LogRatios(program, tol), start or program.at_prior
    best = state = equations.at(np.append(start.eta, -start.level))
    while equations.passes > 0 and (before := abs(state.residuals).max()) > CONVERGED:
        previous, state = state, equations.step(state)
        if not abs(state.residuals).max() < SLOW * before and before > tol / 100:
            for unknown in np.flatnonzero(abs(state.residuals) > NEARLY * before):
                state = equations.alone(state, int(unknown))
        if not abs(best.residuals).max() <= abs(state.residuals).max():
            best = state
        if state is previous or (before < tol / 100 and best is not state):
            break
    found, dual = Multipliers(best.point[:-1], -float(best.point[-1])), dual_of(program)
    _, gradient, hessian = dual.at(dual.pack(found), Detail())
    return Proposal(**vars(found), gradient=gradient, hessian=hessian, readout=start.readout)
