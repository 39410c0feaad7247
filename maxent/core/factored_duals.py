"""The log-partition function of a product that is not listed."""

from functools import partial

import numpy as np

from maxent.arrays import Array
from maxent.core.cliques import Consistent
from maxent.core.dual import LARGEST_GROUPED_ROOT, Detail, LogPartition, Point, systematic
from maxent.core.program import Program
from maxent.features.factored import Factored
from maxent.features.halves import TiledRows
from maxent.features.rows import Chunk, exponentiate

EVEN_WEIGHT = 0.02  # of a draw


class TreeDual(LogPartition):
    """For a junction tree: A by elimination. A Hessian costs about a pass for each feature."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        assert isinstance(program.normaliser, Consistent)
        self.tree, self.cells = program.normaliser.tree, program.local
        self.gram_cost, self.density = 1 + self.width / 3, 0.0

    def _tables(self, point: Array) -> tuple[float, Array, Array]:
        value, logs = self.tree.conditionals(self.cells.log_weights(point))
        return value, np.exp(logs, out=logs), self.tree.marginals(logs)

    def at(self, point: Array, detail: Detail | None) -> Point:
        (value, conditionals, p), features = self._tables(point), self.cells.features
        value = value if np.isfinite(value) else np.inf
        if detail and detail.diagonal and isinstance(features, Factored):
            masses, factors = features.cells.transposed_times(p), features.factors
            variances, compound = factors.variances(masses), factors.compound
            if len(compound) and not detail.rough:
                own = features.sparse()[:, compound]
                variances[compound] = self.tree.variances(conditionals, p, own)
            return Point(value, factors.transposed @ masses, variances)
        hessian = self.tree.covariance(conditionals, p, features.sparse()) if detail else None
        return Point(value, features.transposed_times(p), hessian)

    def root(self, point: Array, gradient: Array) -> Array | None:
        if self.count * self.width**2 > LARGEST_GROUPED_ROOT:
            return None
        _, conditionals, p = self._tables(point)
        surprises = self.tree.surprises(conditionals, self.cells.features.dense())
        return np.asarray(np.linalg.qr(surprises * np.sqrt(p)[:, None], mode="r"))


def _with_draws(eta: Array, count: int, chunk: Chunk) -> tuple[float, Array, Array]:
    peak, weights = exponentiate(chunk.log_weights(eta))
    total = weights.sum()
    means = chunk.features.transposed_times(weights) / total if total else 0 * eta
    return peak + np.log(total), means, systematic(weights, count).astype(np.int32)


class TiledDual(LogPartition):
    """A few tiles can hold nearly all the mass, so each gives draws in proportion to its own.

    A rough Hessian also has a little of outcomes from all over, since a step that overshoots can
    leave few that are likely. It may steer the search, but is no evidence against a face.
    """

    def at(self, point: Array, detail: Detail | None) -> Point:
        rows = self.program.rows
        if detail is None or detail.share == 1 or detail.diagonal:
            return super().at(point, detail)
        assert isinstance(rows, TiledRows)
        count = int(self.count * detail.share)
        logs, means, draws = zip(*rows.map(partial(_with_draws, point, count)), strict=True)
        peak, shares = exponentiate(np.array(logs))
        mean = shares @ np.array(means) / shares.sum()
        if not np.isfinite(peak + shares.sum()):
            return Point(np.inf, mean)
        counts = np.bincount(systematic(shares, count), minlength=len(shares))
        taken = (
            own[(2 * np.arange(n) + 1) * count // (2 * n or 1)]
            for own, n in zip(draws, counts, strict=True)
        )
        outcomes = np.concatenate([*map(rows.outcomes, range(len(counts)), taken)])
        outcomes, repeats = np.unique(outcomes, return_counts=True)
        even = np.random.default_rng(0).integers(self.count, size=4 * self.width * detail.rough)
        drawn = rows.at(np.append(outcomes, even))
        weights = np.append(repeats, EVEN_WEIGHT * (drawn.log_h[len(outcomes) :] > -np.inf))
        features, weights = drawn.features, weights / weights.sum()
        centre = features.transposed_times(weights)
        gram = features.rough_gram(weights) if detail.rough else features.gram(weights)
        return Point(peak + float(np.log(shares.sum())), mean, gram - np.outer(centre, centre))

    def root(self, point: Array, gradient: Array) -> Array | None:
        affordable = self.count * self.width**2 <= LARGEST_GROUPED_ROOT
        return super().root(point, gradient) if affordable else None
