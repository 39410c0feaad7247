"""Many equality problems on the same outcomes, solved and judged together."""

from dataclasses import fields, replace
from operator import attrgetter

import numpy as np

from maxent.arrays import Array
from maxent.backends.backend import Backend
from maxent.backends.listed.memory import MemoryBackend
from maxent.certify.certificate import Certificate
from maxent.certify.gate import certify_many
from maxent.core.program import Program
from maxent.features.dense import Dense
from maxent.features.rows import Chunk
from maxent.features.threads import threaded_map
from maxent.solvers.batch import Batch

BATCH_ENTRIES = 250_000  # outcomes × problems at a time
LARGEST_BATCHED = 2_000_000  # outcomes × features²
NOT_RESIDUALS = "tol", "misses", "units", "sampled"
RESIDUALS = [field.name for field in fields(Certificate) if field.name not in NOT_RESIDUALS]


def from_medians(program: Program) -> tuple[Chunk, Array]:
    """The stated features, measured from their medians so that an offset costs no digits."""
    outcomes = program.local
    middle = np.median(outcomes.allowed().features.dense(), axis=0)
    return replace(outcomes, features=Dense(outcomes.features.dense() - middle)), middle


def solve_together(backend: Backend, targets: Array, tol: float) -> Array:
    """η, A and the residuals, a row a problem. A row that the gate did not pass is NaN."""
    found = np.full((len(targets), targets.shape[1] + 1 + len(RESIDUALS)), np.nan)
    work = getattr(backend.support, "size", 0) * targets.shape[1] ** 2
    if not isinstance(backend, MemoryBackend) or work > LARGEST_BATCHED:
        return found
    known, survey = backend.program.targets, backend.posed().surveyed
    outcomes, origin = from_medians(backend.program)
    outcomes = outcomes.allowed()
    size = max(BATCH_ENTRIES // (outcomes.features.height + 8 * len(origin) ** 2), 1)

    def solve_rows(first: int) -> None:
        rows = slice(first, first + size)
        stated = replace(known, lower=targets[rows], upper=targets[rows]).moved(origin)
        eta, inside = batch.solve(stated.lower)
        levels, certificate = certify_many(outcomes, stated, eta, tol)
        figures = np.broadcast_arrays(levels + eta @ origin, *attrgetter(*RESIDUALS)(certificate))
        passed = inside & certificate.passed
        found[rows] = np.where(passed[:, None], np.column_stack([eta, *figures]), np.nan)

    with np.errstate(all="ignore"):
        batch = Batch(outcomes, known.precision * (abs(origin) + survey.extent) + survey.rounding)
        threaded_map(solve_rows, range(0, len(targets), size))
    return found
