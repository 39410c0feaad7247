"""Newton's method on many small problems at once, one a row.

It handles only the easy course of events. What it leaves goes through the pipeline one by one.
"""

import numpy as np

from maxent.arrays import NOISE_MARGIN, ROUNDOFF, Array
from maxent.core.tolerances import BATCH_ARRIVED, LAST_HESSIAN, ROOT_ROUNDING, SOLVE_ROUNDING

MOST_STEPS = 40
WEAKEST = 1e-8  # a variance, in units of the features' own, that may hide a face


def _whitening(centred: Array, rounding: Array) -> Array:
    """T such that the columns of FT are orthonormal; a dependent feature has no part."""
    basis, transform = centred[:, :0], np.zeros((centred.shape[1], 0))
    for at, column in enumerate(centred.T):
        shares = basis.T @ column
        left = column - basis @ shares
        weights = (np.arange(centred.shape[1]) == at) - transform @ shares
        floor = ROOT_ROUNDING * np.linalg.norm(column) + NOISE_MARGIN * abs(weights) @ rounding
        if (size := np.linalg.norm(left)) > floor:
            basis = np.column_stack([basis, left / size])
            transform = np.column_stack([transform, weights / size])
    return transform


def _newton_steps(hessians: Array, slopes: Array, floors: Array | float) -> tuple[Array, Array]:
    """Elimination on matrices stacked along the last axis, in place: the steps, and the pivots.

    A direction whose pivot is under its floor is left alone, and its pivot is given as infinite.
    """
    steps, pivots = slopes.copy(), np.empty(slopes.shape)
    floors = np.broadcast_to(floors, slopes.shape)
    for at in range(len(steps)):
        pivots[at] = np.where(hessians[at, at] < floors[at], np.inf, hessians[at, at])
        shares = hessians[at, at + 1 :] / pivots[at]
        hessians[at + 1 :, at + 1 :] -= shares[:, None] * hessians[at, at + 1 :]
        steps[at + 1 :] -= shares * steps[at]
    for at in reversed(range(len(steps))):
        steps[at] -= (hessians[at, at + 1 :] * steps[at + 1 :]).sum(axis=0)
        steps[at] /= pivots[at]
    return steps, pivots


class Batch:
    """`shares` is a distribution that the answers are not far from; by default, an even one."""

    def __init__(self, features: Array, rounding: Array, shares: Array | None = None) -> None:
        shares = np.full(len(features), 1 / len(features)) if shares is None else shares
        self.centre = shares @ features
        centred = features - self.centre
        self.transform = _whitening(centred * np.sqrt(shares)[:, None], rounding)
        self.white = white = centred @ self.transform
        self.pairs = np.triu_indices(white.shape[1])
        self.terms = np.vstack(
            [np.ones(len(white)), white.T, (white[:, self.pairs[0]] * white[:, self.pairs[1]]).T]
        )

    def solve(self, targets: Array, log_h: Array) -> tuple[Array, Array]:
        """η for each row of targets, and whether it converged well inside the feasible set.

        `log_h` has a row for each problem, or one for all.
        """
        width, goals = self.white.shape[1], ((targets - self.centre) @ self.transform).T
        found, inside = np.zeros(goals.shape), np.zeros(len(targets), dtype=bool)
        active, log_h = np.arange(len(targets)), np.ascontiguousarray(np.atleast_2d(log_h).T)
        point, step, best = found.copy(), found.copy(), np.full(len(targets), np.inf)
        # Where the prior leaves outcomes out, some features are constant from the start.
        floors = np.where(np.isinf(log_h).any(axis=0), SOLVE_ROUNDING, -np.inf)
        for _ in range(MOST_STEPS if width else 0):
            trial = point + step
            scores = self.white @ trial + log_h
            peaks = scores.max(axis=0)
            sums = self.terms @ np.exp(np.subtract(scores, peaks, out=scores), out=scores)
            value = peaks + np.log(sums[0]) - (trial * goals).sum(axis=0)
            means, hessians = sums[1 : width + 1] / sums[0], np.empty((width, width, len(active)))
            hessians[self.pairs] = hessians[self.pairs[::-1]] = sums[width + 1 :] / sums[0]
            hessians -= means[:, None] * means
            newton, pivots = _newton_steps(hessians, goals - means, floors)
            floors = np.where(np.isinf(pivots), np.inf, -np.inf)
            size = np.sqrt(abs((newton * (goals - means)).sum(axis=0)))
            better = value <= best + ROUNDOFF * (1 + abs(value))
            point, best = np.where(better, trial, point), np.where(better, value, best)
            step = np.where(better, newton / np.maximum(size / 2, 1.0), step / 3)
            done = better & (size < BATCH_ARRIVED)
            firm = (pivots.min(axis=0) > WEAKEST) & (abs(newton).max(axis=0) < LAST_HESSIAN)
            found[:, active[done]], inside[active[done & firm]] = (point + step)[:, done], True
            going = ~done & np.isfinite(step).all(axis=0)
            if not going.any():
                break
            if not going.all():
                active, best, floors = active[going], best[going], floors[:, going]
                point, step, goals = point[:, going], step[:, going], goals[:, going]
                log_h = log_h[:, going] if log_h.shape[1] > 1 else log_h
        return (self.transform @ found).T, inside
