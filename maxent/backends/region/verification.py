"""The gate for a region: on nodes that played no part in finding the answer."""

from dataclasses import replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, TINY
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.pipeline import GaveUpError, solve_program
from maxent.backends.region.solver import OnGrid
from maxent.certify.gate import Checked, Gate, certify
from maxent.core.program import Survey
from maxent.core.tolerances import WEIGHTLESS
from maxent.features.rows import LocalRows
from maxent.language.enclosure import is_opaque
from maxent.language.logarithm import refuse_underflow
from maxent.quadrature.panels import Rule
from maxent.quadrature.tails import open_sides, widened


def certified(found: OnGrid, method: str, tol: float) -> tuple[Checked, FiniteDistribution]:
    """The answer by the route asked for, and the distribution on the nodes that judged it.

    Those have a wider window, a higher order and, for one variable, panels half the size.
    """
    integrand, grid = found.integrand, found.grid
    checked = _by_cvxpy(found, tol) if method == "cvxpy" else found.checked
    for name, side in open_sides(grid):
        grid = widened(grid, name, side, 1.5)
    if len(grid.panels) == 1:
        ((name, panels),) = grid.panels.items()
        grid = grid.with_panels(name, panels.halved()[0])
    points, log_weights = grid.points({n: Rule(p.order + 3) for n, p in grid.panels.items()})
    uncut = replace(integrand, faces=()).at(points)
    gate = Gate(integrand.program(uncut, log_weights), integrand.targets.origin, integrand.faces)
    finer = gate(checked, tol)
    noise = 4 * EPS * abs(checked.level) + abs(checked.eta) @ integrand.feature_blur
    drift = abs(finer.level - checked.level) / max(1.0, noise / tol)
    certificate = replace(finer.certificate, quadrature=float(drift), sampled=not found.proved)
    checked = replace(checked, certificate=certificate, faces=gate.faces, emptied=gate.emptied)
    if not checked.passed:
        raise GaveUpError(checked, "the answer does not hold on a finer quadrature rule")
    assert finer.p is not None
    if is_opaque([integrand.log_prior]):
        refuse_underflow(uncut.log_h, finer.p)
    return checked, FiniteDistribution(
        points, finer.p, partial(finer.log_p, integrand.normaliser, gate.program.local)
    )


def _by_cvxpy(found: OnGrid, tol: float) -> Checked:
    """Pose the problem on the nodes that carry any weight."""
    program, p = found.checked.posed, found.checked.p
    assert p is not None
    sizes = abs(program.local.features.dense())
    weight = p * (1 + (sizes / (p @ sizes + TINY)).max(axis=1, initial=0.0))
    rows = LocalRows(program.local.rows(np.flatnonzero(weight > WEIGHTLESS)))
    posed = solve_program(replace(program, rows=rows, survey=Survey.of(rows)), "cvxpy", tol)
    if found.pinned:
        return certify(posed.posed, replace(found.checked, readout=posed.readout), tol)
    return posed
