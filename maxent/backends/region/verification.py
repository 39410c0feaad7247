"""The certificate for a region: on nodes that played no part in finding the answer."""

from dataclasses import replace

import numpy as np

from maxent.backends.backend import as_stated, require_possible_conditions
from maxent.backends.layout import Layout
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.pipeline import Answer, GaveUpError, solve_program
from maxent.backends.region.solver import OnGrid
from maxent.certify.certificate import UNDERFLOWED, Certificate
from maxent.certify.gate import certify
from maxent.core.program import Multipliers, Survey
from maxent.features.rows import LocalRows
from maxent.language.enclosure import is_opaque
from maxent.language.logarithm import refuse_underflow
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.panels import Rule
from maxent.quadrature.tails import open_sides, widened
from maxent.solvers.newton import newton


def certified(on_grid: OnGrid, layout: Layout, method: str, tol: float) -> Answer:
    """The answer by the route asked for."""
    integrand, answer = on_grid.integrand, on_grid.answer
    if answer is None:
        program = integrand.on(on_grid.grid)
        run = newton(program, tol, on_grid.multipliers)[1]
        answer = Answer(program, certify(program, on_grid.multipliers, tol), run, None)
    if method == "cvxpy":
        answer = _by_cvxpy(answer, tol, keep=on_grid.answer is None)
    finer, nodes = _on_other_nodes(integrand, on_grid.grid, answer.checked.multipliers, tol)
    checked = replace(answer.checked, certificate=replace(finer, sampled=not on_grid.proved))
    if not finer.passed:
        raise GaveUpError(checked, "the answer does not hold on a finer quadrature rule")
    require_possible_conditions(layout, nodes)
    conditions = (getattr(group.stated, "condition", None) for group in layout.groups)
    if any(nodes.average(condition) < UNDERFLOWED for condition in conditions if condition):
        raise GaveUpError(checked, "a condition is too rare for floating point")
    return replace(
        answer, checked=as_stated(layout, integrand.targets, checked, nodes), faces=integrand.faces
    )


def _on_other_nodes(
    integrand: Integrand, grid: Grid, found: Multipliers, tol: float
) -> tuple[Certificate, FiniteDistribution]:
    """With a wider window, a higher order and, for one variable, panels half the size."""
    for name, side in open_sides(grid):
        grid = widened(grid, name, side, 1.5)
    if len(grid.panels) == 1:
        ((name, panels),) = grid.panels.items()
        grid = grid.with_panels(name, panels.halved()[0])
    points, log_weights = grid.points({n: Rule(p.order + 3) for n, p in grid.panels.items()})
    values = integrand.at(points)
    finer = certify(integrand.program(values, log_weights), found, tol)
    drift = abs(finer.multipliers.log_partition - found.log_partition)
    noise = 1e-15 * abs(found.log_partition) + abs(found.eta) @ integrand.feature_blur
    assert finer.p is not None
    if is_opaque([integrand.log_prior]):
        refuse_underflow(values.log_h, finer.p)
    nodes = FiniteDistribution(
        points, finer.p, lambda: integrand.log_density(values, found) + log_weights
    )  # type: ignore[arg-type]
    return replace(finer.certificate, quadrature=float(drift / max(1.0, noise / tol))), nodes


def _by_cvxpy(answer: Answer, tol: float, *, keep: bool) -> Answer:
    """Pose the problem on the nodes that carry any weight. `keep` pins η to the edge it is on."""
    program, p = answer.program, answer.checked.p
    assert p is not None
    sizes = abs(program.local.features.dense())
    weight = p * (1 + (sizes / (p @ sizes + 1e-300)).max(axis=1, initial=0.0))
    taken = program.local.rows(np.flatnonzero(weight > 1e-19))
    rows = LocalRows(taken)
    posed = solve_program(replace(program, rows=rows, survey=Survey.of(rows)), "cvxpy", tol)
    if keep:
        return replace(posed, checked=certify(posed.program, answer.checked.multipliers, tol))
    return posed
