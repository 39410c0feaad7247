"""Newton's method on many small problems at once, one a row.

It handles only the easy course of events. What it leaves goes through the pipeline one by one.
"""

import numpy as np

from maxent.arrays import NOISE_MARGIN, ROUNDOFF, Array
from maxent.core.tolerances import BATCH_ARRIVED, LAST_HESSIAN, ROOT_ROUNDING
from maxent.features.rows import Chunk

MOST_STEPS = 40
WEAKEST = 1e8  # the inverse of a covariance, in units of the features' own, that may hide a face


def _whitening(features: Array, rounding: Array) -> Array:
    """T such that the columns of (F − mean)T are orthonormal; a dependent feature has no part."""
    centred = (features - features.mean(axis=0)) / np.sqrt(len(features))
    basis, transform = centred[:, :0], np.zeros((features.shape[1], 0))
    for at, column in enumerate(centred.T):
        shares = basis.T @ column
        left = column - basis @ shares
        weights = (np.arange(features.shape[1]) == at) - transform @ shares
        floor = ROOT_ROUNDING * np.linalg.norm(column) + NOISE_MARGIN * abs(weights) @ rounding
        if (size := np.linalg.norm(left)) > floor:
            basis = np.column_stack([basis, left / size])
            transform = np.column_stack([transform, weights / size])
    return transform


def _inverses(matrices: Array) -> Array:
    """Gauss–Jordan on positive definite matrices stacked along the last axis, in place."""
    for at in range(len(matrices)):
        pivot, column = 1 / matrices[at, at], matrices[:, at].copy()
        matrices[:, at], matrices[at, at], column[at] = 0.0, 1.0, 0.0
        matrices[at] *= pivot
        matrices -= column[:, None] * matrices[at]
    return matrices


class Batch:
    def __init__(self, outcomes: Chunk, rounding: Array) -> None:
        features = outcomes.features.dense()
        self.log_h = outcomes.log_h[:, None]
        self.centre, self.transform = features.mean(axis=0), _whitening(features, rounding)
        self.white = white = (features - self.centre) @ self.transform
        self.pairs = np.triu_indices(white.shape[1])
        self.terms = np.vstack(
            [np.ones(len(white)), white.T, (white[:, self.pairs[0]] * white[:, self.pairs[1]]).T]
        )

    def solve(self, targets: Array) -> tuple[Array, Array]:
        """η for each row of targets, and whether it converged well inside the feasible set."""
        width, goals = self.white.shape[1], ((targets - self.centre) @ self.transform).T
        found, inside = np.zeros(goals.shape), np.zeros(len(targets), dtype=bool)
        active = np.arange(len(targets))
        point, step, best = found.copy(), found.copy(), np.full(len(targets), np.inf)
        for _ in range(MOST_STEPS if width else 0):
            trial = point + step
            scores = self.white @ trial + self.log_h
            peaks = scores.max(axis=0)
            sums = self.terms @ np.exp(np.subtract(scores, peaks, out=scores), out=scores)
            value = peaks + np.log(sums[0]) - (trial * goals).sum(axis=0)
            means, hessians = sums[1 : width + 1] / sums[0], np.empty((width, width, len(active)))
            hessians[self.pairs] = hessians[self.pairs[::-1]] = sums[width + 1 :] / sums[0]
            inverses = _inverses(hessians - means[:, None] * means)
            newton = (inverses * (goals - means)).sum(axis=1)
            size = np.sqrt(abs((newton * (goals - means)).sum(axis=0)))
            better = value <= best + ROUNDOFF * (1 + abs(value))
            point, best = np.where(better, trial, point), np.where(better, value, best)
            step = np.where(better, newton / np.maximum(size / 2, 1.0), step / 3)
            done = better & (size < BATCH_ARRIVED)
            firm = (abs(np.trace(inverses)) < WEAKEST) & (abs(newton).max(axis=0) < LAST_HESSIAN)
            found[:, active[done]], inside[active[done & firm]] = (point + step)[:, done], True
            going = ~done & np.isfinite(step).all(axis=0)
            if not going.all():
                active, best = active[going], best[going]
                point, step, goals = point[:, going], step[:, going], goals[:, going]
            if not len(active):
                break
        return (self.transform @ found).T, inside
