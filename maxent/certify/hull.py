"""Linear programs over the moments that some distribution can have.

HiGHS sees only a working set of outcomes, which grows until its prices hold for all of them.
Nothing here is trusted: `proofs` checks every direction that comes out.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import ROUNDOFF, Array, zeroed
from maxent.certify.proofs import reach
from maxent.core.cliques import Consistent
from maxent.core.direction import Direction
from maxent.core.dual import dual_of
from maxent.core.junction import JunctionTree
from maxent.core.program import Program, Targets
from maxent.core.tolerances import FAINT, LP_FEASIBILITY, PRICE_TOLERANCE
from maxent.errors import ConvergenceError
from maxent.features.rows import Chunk
from maxent.features.sparse import Sparse

ALL_AT_ONCE = 1500  # outcomes
MOST_ROUNDS = 200
MOST_GROUPED, MOST_GROUPED_ENTRIES = 6000, 100_000  # past these, groups are not rows of the program
MOST_CELLS = 150_000
TIGHT = {f"{side}_feasibility_tolerance": LP_FEASIBILITY for side in ("primal", "dual")}


class LinearProgramError(ConvergenceError):
    """HiGHS found no optimum."""


def _best_rows(weights: Array, above: float, count: int, chunk: Chunk) -> tuple[Array, Array, Any]:
    scores = chunk.features.times(weights)
    if chunk.log_prior is not None:
        scores[chunk.log_prior == -np.inf] = -np.inf
    best = np.flatnonzero(scores > above)
    if len(best) > count:
        best = best[np.argpartition(scores[best], -count)[-count:]]
    return scores[best], best + chunk.start, chunk.features.rows(best)


class Mixed:
    """Columns that can be mixed in any proportions."""

    features: Any

    @property
    def members(self) -> Any:
        return scipy.sparse.csr_array(np.ones((1, self.features.shape[0])))

    def bounds(self) -> Array:
        return np.tile([0.0, np.inf], (self.features.shape[0], 1))

    def mended(self, p: Array) -> Array:
        """A distribution, from what is one to within HiGHS's tolerance."""
        return np.asarray(p / p.sum())


class Vertices(Mixed):
    """Single outcomes."""

    def __init__(self, program: Program) -> None:
        self.rows = program.rows
        self.batch = 30 + 2 * self.rows.width
        self.complete = self.rows.count <= max(ALL_AT_ONCE, 8 * self.rows.width)
        first = self.rows.sample(self.rows.count if self.complete else 2 * self.batch)
        self.features = first.whole.allowed().features.sparse()
        self.taken: set[int] = set()
        if not self.features.shape[0]:
            self.grow(np.zeros(self.rows.width), -1.0)

    def grow(self, weights: Array, level: float) -> bool:
        """Add the outcomes that score highest above `level`; say whether there were any."""
        if self.complete:
            return False
        found = self.rows.map(partial(_best_rows, weights, level, self.batch))
        scores = np.concatenate([scores for scores, _, _ in found])
        cutoff = np.sort(scores)[-self.batch :].min(initial=np.inf)
        added: list[Any] = []
        for scores, positions, block in found:
            new = [i for i in np.flatnonzero(scores >= cutoff) if positions[i] not in self.taken]
            if new and sum(part.shape[0] for part in added) < self.batch:
                self.taken.update(positions[new])
                added.append(block.rows(np.array(new)).sparse())
        self.features = scipy.sparse.vstack([self.features, *added], format="csr")
        return bool(added)


class Responses(Mixed):
    """For many groups: distributions that put every group on its best outcomes for some prices."""

    def __init__(self, program: Program) -> None:
        self.program, self.features = program, scipy.sparse.csr_array((0, program.rows.width))
        self.grow(np.zeros(program.rows.width), -np.inf)

    def grow(self, weights: Array, level: float) -> bool:
        rows, normaliser = self.program.rows, self.program.normaliser
        direction = reach(self.program, Direction(weights, 0.0, 0.0, 0 * weights))[2]
        best = replace(self.program, rows=rows.changed(partial(direction.cut, normaliser)))
        moments = dual_of(best).at(0 * weights, None).gradient
        if gains := bool(weights @ moments > level):
            self.features = scipy.sparse.vstack([self.features, moments[None]], format="csr")
        return gains


class Cells(Mixed):
    """The tables of a junction tree. Any that agree with each other come from a distribution."""

    def __init__(self, program: Program, tree: JunctionTree) -> None:
        self.tree, self.allowed = tree, np.flatnonzero(program.local.log_h > -np.inf)
        self.features = program.local.features.sparse()[self.allowed]

    @property
    def members(self) -> Any:
        return self.tree.consistency[:, self.allowed]

    def grow(self, weights: Array, level: float) -> bool:
        return False

    def mended(self, p: Array) -> Array:
        tables = np.zeros(len(self.tree.owners))
        tables[self.allowed] = p + FAINT  # so that a row which HiGHS left empty has a distribution
        shares = self.tree.marginals(self.tree.given_rows(tables))[self.allowed]
        return np.asarray(zeroed(shares, FAINT**0.5))


class Clusters:
    """Outcomes with bounds or several totals, which move together until the prices split them."""

    def __init__(self, program: Program) -> None:
        self.normaliser, self.outcomes = program.normaliser, program.local.allowed()
        count = self.outcomes.features.height
        together = count > ALL_AT_ONCE and len(self.normaliser.totals) == 1
        together &= self.normaliser.proportional
        self.labels = np.zeros(count, dtype=np.intp) if together else np.arange(count)
        self._summarise()

    def _summarise(self) -> None:
        log_h, count = self.outcomes.log_h, len(self.labels)
        peaks = np.full(self.labels.max() + 1, -np.inf)
        np.maximum.at(peaks, self.labels, log_h)
        shares = np.exp(log_h - peaks[self.labels])
        totals = np.bincount(self.labels, shares)
        mixing = scipy.sparse.csc_array(
            (shares / totals[self.labels], self.labels, np.arange(count + 1))
        )
        features = self.outcomes.features
        dense = features.is_dense
        self.features = scipy.sparse.csr_array(
            mixing @ (features.dense() if dense else features.sparse())
        )
        counts = self.outcomes.log_counts  # which only outcomes that stay apart have
        self.merged = Chunk(Sparse(self.features), peaks + np.log(totals), log_counts=counts)
        self.members = scipy.sparse.csr_array(self.normaliser.members(self.outcomes) @ mixing.T)

    def bounds(self) -> Array:
        return np.column_stack(self.normaliser.bounds(self.merged))

    def mended(self, p: Array) -> Array:
        return np.asarray(p / p.sum())

    def grow(self, weights: Array, level: float) -> bool:
        above = self.outcomes.features.times(weights) > level
        halves = 2 * self.labels + above
        used = np.bincount(halves) > 0
        if used.sum() == self.merged.features.height:
            return False
        self.labels = (np.cumsum(used) - 1)[halves]
        self._summarise()
        return True


@dataclass(frozen=True, eq=False)
class Optimum:
    value: float
    prices: Array  # a direction d, in the units of the stored features
    level: float  # d·φ of the outcomes at the margin
    moments: Array  # within the targets
    moves: Array  # the amount of each extra column
    p: Array  # over the working set


def has_many_groups(program: Program) -> bool:
    """Or too many cells of a junction tree for a linear program, likewise."""
    rows = program.rows
    if isinstance(program.normaliser, Consistent):
        return rows.count > MOST_CELLS
    large = rows.count > MOST_GROUPED or rows.count * rows.entries_per_row > MOST_GROUPED_ENTRIES
    return program.normaliser.is_conditional and large


class Hull:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.targets = program.targets.only(program.targets.softness == 0)
        self.totals = program.normaliser.totals
        self.columns: Vertices | Responses | Cells | Clusters
        if has_many_groups(program):
            self.columns, self.totals = Responses(program), np.ones(1)
        elif isinstance(program.normaliser, Consistent):
            self.columns = Cells(program, program.normaliser.tree)
        else:
            self.columns = (Vertices if program.normaliser.is_simplex else Clusters)(program)
        least, greatest = program.rows.extremes
        self.centre = self.targets.nearest(least * 0).clip(least, greatest) * self.totals.any()
        self.centre *= not isinstance(self.columns, Cells)  # an outcome has a cell in every table
        self.scale = self._typical_distances(greatest - least)

    def _typical_distances(self, extent: Array) -> Array:
        """A unit for each feature that a few huge outcomes do not set."""
        scale = np.where(extent > 0, extent, np.abs(self.targets.origin + self.centre))
        sample = self.program.rows.sample(ALL_AT_ONCE).whole.allowed().features
        if (
            sample.is_dense
            and sample.height
            and not isinstance(self.program.normaliser, Consistent)
        ):
            distances = np.abs(sample.dense() - self.centre)
            typical = np.quantile(distances, 0.6, axis=0)
            scale = np.where(typical > ROUNDOFF * scale, typical, scale)
        return np.asarray(np.where(scale > 0, scale, 1.0))

    def solve(
        self,
        targets: Targets,
        kept: Array,
        extra: Any,
        costs: Array,
        limits: tuple[float, float],
        own_costs: Array | float = 0.0,
    ) -> Optimum:
        """Minimise costs·e over the working set, with E[φ] + extra·e within the kept targets.

        `extra` has a row for each kept feature, in units of `scale`. `own_costs` adds a cost for
        each probability.
        """
        centre, scale, count = self.centre[kept], self.scale[kept], len(kept)
        outcomes = self.columns.features[:, kept].T
        if outcomes.nnz > outcomes.shape[0] * outcomes.shape[1] / 4 or count < 50:
            outcomes = scipy.sparse.csc_array(outcomes.toarray() - centre[:, None])
        else:
            centre = np.zeros(count)
        outcomes = scipy.sparse.diags_array(1 / scale) @ outcomes
        # HiGHS drops tiny entries and rejects huge ones, so far outcomes are drawn in.
        sizes = np.ones(outcomes.shape[1])
        if count:
            sizes = np.maximum(abs(outcomes).max(axis=0).toarray().ravel(), 1.0)
        by_feature = [outcomes.multiply(1 / sizes), -scipy.sparse.eye_array(count), extra]
        totals = [self.columns.members.multiply(1 / sizes), None, None]
        matrix = scipy.sparse.block_array([by_feature, totals], format="csc")
        ends = (np.column_stack([targets.lower, targets.upper])[kept] - centre[:, None]).T / scale
        bounds = [self.columns.bounds() * sizes[:, None], ends.T, np.tile(limits, (len(costs), 1))]
        objective = np.concatenate([own_costs / sizes, np.zeros(count), costs])
        wanted = np.append(np.zeros(count), self.totals)
        problem = partial(
            scipy.optimize.linprog, objective, A_eq=matrix, b_eq=wanted, bounds=np.vstack(bounds)
        )
        result = problem(method="highs-ds", options={**TIGHT, "presolve": False})
        if result.status not in (0, 3):
            result = problem(method="highs")
        if result.status != 0:
            raise LinearProgramError(f"A linear program failed: {result.message}")
        prices, moments = np.zeros(len(self.scale)), np.zeros(len(self.scale))
        prices[kept] = result.eqlin.marginals[:count] / scale
        moments[kept] = result.x[len(sizes) : len(sizes) + count] * scale + centre
        level = prices[kept] @ centre - result.eqlin.marginals[count:] @ self.totals
        p = result.x[: len(sizes)].clip(0) / sizes
        return Optimum(result.fun, prices, level, moments, result.x[len(sizes) + count :], p)

    def grow(self, optimum: Optimum) -> bool:
        margin = PRICE_TOLERANCE * np.abs(optimum.prices * self.scale).max(initial=0.0)
        return self.columns.grow(optimum.prices, optimum.level + margin)

    def closest(self, kept: Array, units: Array | None = None) -> Optimum:
        """The least total miss of the kept targets, over the working set."""
        identity = scipy.sparse.eye_array(len(kept))
        costs = np.ones(len(kept)) if units is None else self.scale[kept] / units[kept]
        costs /= 1 if units is None else np.sqrt(costs.min(initial=1.0) * costs.max(initial=1.0))
        both = scipy.sparse.hstack([identity, -identity])
        return self.solve(self.targets, kept, both, np.tile(costs, 2), (0.0, np.inf))

    def nearest(self, kept: Array, units: Array | None = None) -> Optimum:
        """The least total miss of the kept targets, over all the outcomes."""
        for _ in range(MOST_ROUNDS):
            optimum = self.closest(kept, units)
            if optimum.value <= 0 or not self.grow(optimum):
                break
        return optimum

    def furthest(
        self, targets: Targets, kept: Array, heading: Array, limits: tuple[float, float]
    ) -> Optimum:
        """How far E[φ] + e·heading can stay within the targets. The working set must allow it."""
        column = scipy.sparse.csc_array((heading / self.scale)[kept][:, None])
        for _ in range(MOST_ROUNDS):
            optimum = self.solve(targets, kept, column, -np.ones(1), limits)
            if -optimum.value >= limits[1] or not self.grow(optimum):
                break
        return optimum


class Floating(NamedTuple):
    """HiGHS, asked what the exact simplex method is asked."""

    hull: Hull
    kept: Array
    units: Array

    def nearest(self) -> tuple[Array, Array]:
        optimum = self.hull.nearest(self.kept, self.units)
        return optimum.p, optimum.prices

    def furthest(self, heading: Array) -> tuple[Array, Array]:
        hull, nothing = self.hull, scipy.sparse.csc_array((len(self.kept), 0))
        unit = float(abs(heading) @ hull.scale)
        if len(self.kept):
            hull.nearest(self.kept)
        for _ in range(MOST_ROUNDS):
            costs = hull.columns.features @ heading / -unit
            found = hull.solve(hull.targets, self.kept, nothing, np.zeros(0), (0, 0), costs)
            found = replace(found, prices=heading + unit * found.prices, level=unit * found.level)
            if not hull.grow(found):
                break
        return found.p, found.prices
