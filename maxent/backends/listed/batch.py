"""Many equality problems on the same outcomes, solved and judged together."""

from dataclasses import fields, replace
from operator import attrgetter

import numpy as np

from maxent.arrays import Array
from maxent.backends.listed.memory import MemoryBackend
from maxent.certify.certificate import Certificate
from maxent.certify.gate import certify_many, without_empty_levels
from maxent.core.program import Program
from maxent.features.block import Block
from maxent.features.categorical import Categorical
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows
from maxent.features.threads import threaded_map
from maxent.solvers.batch import Batch

BATCH_ENTRIES = 250_000  # outcomes × problems at a time
LARGEST_BATCHED = 2_000_000  # outcomes × features²
LARGEST_VARIANT = 20_000_000  # cells × features², where the other way is a whole solve for each
WIDEST_VARIANT = 150  # features; beyond, eliminating in NumPy loses to LAPACK one at a time
FEWEST_VARIANTS = 32  # at a time, so that reading the products of the features is shared
NOT_RESIDUALS = "tol", "misses", "units", "sampled"
RESIDUALS = [field.name for field in fields(Certificate) if field.name not in NOT_RESIDUALS]


def from_medians(program: Program) -> tuple[Chunk, Array]:
    """The stated features, measured from their medians so that an offset costs no digits."""
    outcomes = program.local
    middle = np.median(outcomes.allowed().features.dense(), axis=0)
    return replace(outcomes, features=Dense(outcomes.features.dense() - middle)), middle


def _batch(program: Program, outcomes: Chunk, origin: Array) -> Batch:
    survey, precision = program.surveyed, program.targets.precision
    sizes = abs(program.targets.origin + origin) + survey.extent
    return Batch(outcomes.features.dense(), precision * sizes + survey.rounding)


def _at_a_time(outcomes: Chunk) -> int:
    return max(BATCH_ENTRIES // (outcomes.features.height + 4 * outcomes.features.width**2), 1)


def figures_of(eta: Array, levels: Array, certificate: Certificate, passed: Array) -> Array:
    """η, A and the residuals, a row a problem. A row that did not pass is NaN."""
    figures = np.broadcast_arrays(levels, *attrgetter(*RESIDUALS)(certificate))
    return np.where(passed[:, None], np.column_stack([eta, *figures]), np.nan)


def solve_together(backend: MemoryBackend, targets: Array, tol: float, found: Array) -> None:
    """Fill in the rows of `found` that pass."""
    if backend.support.size * targets.shape[1] ** 2 > LARGEST_BATCHED:
        return
    backend.posed()  # which refuses features that are not finite
    known = backend.program.targets
    outcomes, origin = from_medians(backend.program)
    outcomes = outcomes.allowed()
    size = _at_a_time(outcomes)

    def solve_rows(first: int) -> None:
        rows = slice(first, first + size)
        stated = replace(known, lower=targets[rows], upper=targets[rows]).moved(origin)
        eta, inside = batch.solve(stated.lower, outcomes.log_h)
        _, levels, certificate = certify_many(outcomes, outcomes.log_h, stated, eta, tol)
        found[rows] = figures_of(
            eta, levels + eta @ origin, certificate, inside & certificate.passed
        )

    with np.errstate(all="ignore"):
        batch = _batch(backend.program, outcomes, origin)
        threaded_map(solve_rows, range(0, len(targets), size))


class Variants:
    """Problems with one Program's features, each under its own prior and equality targets.

    Rows with the same features are solved as one cell.
    """

    def __init__(self, program: Program, tol: float) -> None:
        self.program, self.tol, self.batch = program, tol, None
        outcomes, width = program.local, program.rows.width
        if not (program.normaliser.is_simplex and 0 < width <= WIDEST_VARIANT):
            return
        first, self.cell = equal_rows(outcomes.features)
        if len(first) * width**2 > LARGEST_VARIANT:
            return
        self.cells, self.origin = outcomes.rows(first), np.zeros(width)
        if not outcomes.features.indicators:
            self.cells, self.origin = from_medians(replace(program, rows=LocalRows(self.cells)))
        self.members = Categorical([self.cell], [len(first)]).sparse().T
        self.batch = _batch(program, self.cells, self.origin)

    def solve(self, priors: Array, targets: Array) -> tuple[Array, Array]:
        """p, a column a problem, and which of those the gate passed; the rest are NaN.

        `priors` has a column a problem, or one for all, and `targets` a row a problem.
        """
        if self.batch is None:
            return np.full((len(priors), len(targets)), np.nan), np.zeros(len(targets), bool)
        batch, cells, known = self.batch, self.cells, self.program.targets
        masses = np.broadcast_to(self.members @ priors, (cells.features.height, len(targets)))
        ratios, passed = np.empty(masses.shape), np.empty(len(targets), dtype=bool)
        size = max(_at_a_time(cells), FEWEST_VARIANTS)

        def solve_some(first: int) -> None:
            some = slice(first, first + size)
            stated = replace(known, lower=targets[some], upper=targets[some]).moved(self.origin)
            log_h = np.log(masses[:, some].T)
            if cells.features.indicators:
                log_h = without_empty_levels(cells.features.dense(), log_h, stated.lower)
            eta, inside = batch.solve(stated.lower, log_h)
            p, _, certificate = certify_many(cells, log_h, stated, eta, self.tol)
            passed[some] = inside & certificate.passed
            ratios[:, some] = np.where(p.T > 0, p.T / masses[:, some], 0.0)

        with np.errstate(all="ignore"):
            threaded_map(solve_some, range(0, len(targets), size))
        ratios[:, ~passed] = np.nan
        p = ratios.take(self.cell, axis=0)
        return np.multiply(p, priors, out=p), passed


def equal_rows(features: Block) -> tuple[Array, Array]:
    """One row of each kind, and each row's kind. The gate sees only those, so that is checked."""
    blend = features.times(np.random.default_rng(0).random(features.width))
    _, first, kind = np.unique(blend, return_index=True, return_inverse=True)
    if (
        len(first) < features.height
        and not (features.sparse() != features.rows(first[kind]).sparse()).nnz
    ):
        return first, kind
    return np.arange(features.height), np.arange(features.height)
