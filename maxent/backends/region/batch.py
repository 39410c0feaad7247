"""Many equality problems in one continuous variable, solved and judged together.

One is solved by itself, and the rest on its nodes, made finer and wider. Each meets the same checks
as it would alone: the gate on other nodes, and bounds on what lies between them. Those that fail
try the nodes of another.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.listed.batch import BATCH_ENTRIES, figures_of
from maxent.backends.region.backend import QuadratureBackend
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.region.solver import finer_everywhere
from maxent.backends.region.verification import finer_nodes
from maxent.certify.gate import batch_probabilities, certify_many
from maxent.core.program import Multipliers
from maxent.errors import MaxEntError
from maxent.features.threads import threaded_map
from maxent.language.enclosure import is_opaque
from maxent.language.linear import Part, Requirement
from maxent.quadrature.coverage import covered_together
from maxent.quadrature.tails import open_sides, widened
from maxent.solvers.batch import Batch

FEWEST = 4  # problems; for fewer, a round costs more than solving each
MOST_FRUITLESS = 6  # rounds in a row
MOST_AT_A_TIME = 150  # problems, whose boxes must fit in one search
WIDENING = 3.0
DRIFT_SHARE, HIDDEN_SHARE = 100, 1e3  # of tol: between the two rules, and in one box


def _alone(backend: QuadratureBackend, targets: Array, tol: float) -> Answer | None:
    """None unless it is an ordinary answer, in the features as they were stated."""
    pairs = zip(backend.requirements, targets.tolist(), strict=True)
    stated = [
        Requirement.plain(item.relation, Part(item.parts[0].feature, b, b)) for item, b in pairs
    ]
    with suppress(MaxEntError):
        answer = (own := backend.restated(stated)).solve("newton", tol)
        if getattr(answer.distribution, "integrand", None) is own.integrand:
            return answer
    return None


def _near(answer: Answer, targets: Array, tol: float) -> Array:
    density = answer.distribution
    assert isinstance(density, QuadratureDistribution)
    integrand, grid, known = density.integrand, density.grid, density.integrand.targets
    for name, side in open_sides(grid):
        grid = widened(grid, name, side, WIDENING)
    program = integrand.on(grid := finer_everywhere(grid))
    nodes, (points, log_weights) = program.local.allowed(), finer_nodes(grid)
    finer, features = integrand.at(points).chunk(log_weights).allowed(), nodes.features.dense()
    log_p = answer.log_p(program.normaliser, nodes)
    batch = Batch(features, integrand.feature_blur, np.exp(log_p))
    size = int(np.clip(BATCH_ENTRIES // finer.features.height, 1, MOST_AT_A_TIME))

    def solve_rows(first: int) -> Array:
        wanted = targets[first : first + size] - known.origin
        steps, inside = batch.solve(wanted, log_p)
        eta, stated = steps + answer.eta, replace(known, lower=wanted, upper=wanted)
        _, levels, certificate = certify_many(finer, finer.log_h, stated, eta, tol)
        drift: Any = abs(batch_probabilities(features, nodes.log_h, eta)[1] - levels)
        certificate = replace(certificate, quadrature=drift)
        passed = inside & certificate.passed & (certificate.residual <= tol / DRIFT_SHARE)
        if passed.any():
            found = Multipliers(eta[passed].T, levels[passed])
            scales = certificate.units[passed].T
            passed[passed] = covered_together(integrand, grid, found, scales, tol / HIDDEN_SHARE)
        return figures_of(eta, levels + eta @ known.origin, certificate, passed)

    return np.concatenate(threaded_map(solve_rows, range(0, len(targets), size)))


def solve_on_shared_nodes(
    backend: QuadratureBackend, targets: Array, tol: float, found: Array
) -> None:
    """Fill in the rows of `found` that pass."""
    if len(backend.support.names) > 1 or is_opaque(backend.integrand.trees):
        return
    left, fruitless = np.flatnonzero(np.isfinite(targets).all(axis=1)), 0
    with np.errstate(all="ignore"):
        while len(left) >= FEWEST and fruitless < MOST_FRUITLESS:
            ranks = targets[left].argsort(axis=0).argsort(axis=0)
            middle = left[abs(ranks - len(left) / 2 / (1 + fruitless)).sum(axis=1).argmin()]
            if answer := _alone(backend, targets[middle], tol):
                found[left] = _near(answer, targets[left], tol)
            before, left = len(left), left[np.isnan(found[left, 0]) & (left != middle)]
            fruitless = fruitless + 1 if before - len(left) < FEWEST else 0
