"""The gate for a region: on nodes that played no part in finding the answer."""

from dataclasses import replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, TINY, Array
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.pipeline import GaveUpError, solve_program
from maxent.backends.region.solver import OnGrid
from maxent.certify.gate import Checked, Gate, certify
from maxent.core.program import Survey
from maxent.core.tolerances import WEIGHTLESS
from maxent.features.rows import LocalRows
from maxent.language.enclosure import is_opaque
from maxent.language.logarithm import refuse_underflow
from maxent.quadrature.grid import Grid
from maxent.quadrature.panels import Rule
from maxent.quadrature.tails import open_sides, widened
from maxent.supports.points import Points


def finer_nodes(grid: Grid) -> tuple[Points, Array]:
    """With a wider window, a higher order and, for one variable, panels half the size."""
    for name, side in open_sides(grid):
        grid = widened(grid, name, side, 1.5)
    if len(grid.panels) == 1:
        ((name, panels),) = grid.panels.items()
        grid = grid.with_panels(name, panels.halved()[0])
    return grid.points({name: Rule(panels.order + 3) for name, panels in grid.panels.items()})


def confirmed(
    checked: Checked, gate: Gate, blur: float, *, sampled: bool, tol: float
) -> tuple[Checked, Checked]:
    """With the certificate of a gate on finer nodes; and as that gate found it.

    `blur` is what the rounding of the features can add to log p.
    """
    finer = gate(checked, tol)
    drift = abs(finer.level - checked.level) / max(1.0, (4 * EPS * abs(checked.level) + blur) / tol)
    certificate = replace(finer.certificate, quadrature=float(drift), sampled=sampled)
    checked = replace(checked, certificate=certificate, faces=gate.faces, emptied=gate.emptied)
    if not checked.passed:
        raise GaveUpError(checked, "the answer does not hold on a finer quadrature rule")
    return checked, finer


def certified(found: OnGrid, method: str, tol: float) -> tuple[Checked, FiniteDistribution]:
    """The answer by the route asked for, and the distribution on the nodes that judged it."""
    integrand = found.integrand
    checked = _by_cvxpy(found, tol) if method == "cvxpy" else found.checked
    points, log_weights = finer_nodes(found.grid)
    uncut = replace(integrand, faces=()).at(points)
    gate = Gate(integrand.program(uncut, log_weights), integrand.targets.origin, integrand.faces)
    blur = float(abs(checked.eta) @ integrand.feature_blur)
    checked, finer = confirmed(checked, gate, blur, sampled=not found.proved, tol=tol)
    assert finer.p is not None
    if is_opaque([integrand.log_prior]):
        refuse_underflow(uncut.log_h, finer.p)
    return checked, FiniteDistribution(
        points, finer.p, partial(finer.log_p, integrand.normaliser, gate.program.local)
    )


def weighty(checked: Checked) -> Array:
    """The nodes that carry any weight. The rest only slow CVXPY."""
    p = checked.p
    assert p is not None
    sizes = abs(checked.posed.local.features.dense())
    weight = p * (1 + (sizes / (p @ sizes + TINY)).max(axis=1, initial=0.0))
    return np.flatnonzero(weight > WEIGHTLESS)


def _by_cvxpy(found: OnGrid, tol: float) -> Checked:
    program = found.checked.posed
    rows = LocalRows(program.local.rows(weighty(found.checked)))
    posed = solve_program(replace(program, rows=rows, survey=Survey.of(rows)), "cvxpy", tol)
    if found.pinned:
        return certify(posed.posed, replace(found.checked, readout=posed.readout), tol)
    return posed
