"""Convex constraints on p beyond moments, written in CVXPY.

Linear ones become ordinary features. For the rest, CVXPY's p is the answer, and the duals give a
half-space that contains their feasible set. The certified optimum over that half-space bounds the
true optimum, so the difference between the two is a checked duality gap.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.arrays import TINY, Array
from maxent.backends.pipeline import GaveUpError, solve_program
from maxent.certify.gate import Checked, certify_primal
from maxent.core.program import Program, Targets
from maxent.core.tolerances import CONIC_ACCURACY, CONIC_TOLERANCE, DEFAULT_TOL
from maxent.solvers.conic.functions import ConstraintFunction, constraints_of
from maxent.solvers.conic.posing import Posed, cvxpy_lock, run


def solve_with(program: Program, functions: Sequence[ConstraintFunction], tol: float) -> Checked:
    """Raises OutOfReachError on the program plus one feature, which stands for the functions."""
    import cvxpy as cp

    base = solve_program(program, "newton", tol)
    tol = max(tol, CONIC_TOLERANCE)
    with cvxpy_lock, np.errstate(all="ignore"):
        copy = cp.Variable(program.rows.count, name="p")
        own = constraints_of(functions, copy)
        posed = Posed(base.posed, standardise=True, further=lambda p: [copy == p, *own])
        if not run(posed.problem, CONIC_ACCURACY):
            _refute(program.centred, copy, own, base)
            raise GaveUpError(base, "CVXPY did not solve the further constraints")
        readout = posed.read()
        p = readout.p.clip(0) / readout.p.clip(0).sum()
        tilt = posed.problem.constraints[-len(own) - 1].dual_value
        copy.value = p
        violation = max(_violation(constraint) for constraint in own)
        if all(len(constraint.variables()) == 1 for constraint in own):
            copy.value = base.p
            if max(_violation(constraint) for constraint in own) == 0:
                return replace(base, readout=readout)
        half_space = _half_space(base.posed, tilt, copy, own)
        if half_space is None:
            raise GaveUpError(base, "CVXPY gave no bound to check its answer against")
        relaxed = solve_program(half_space, "newton", DEFAULT_TOL)
    bound = relaxed.divergence + base.targets.penalty(relaxed.means[:-1])
    checked = certify_primal(base, p, bound, violation, tol)
    if not checked.passed:
        raise GaveUpError(checked, "CVXPY's answer to the further constraints is not accurate")
    level = relaxed.level + relaxed.eta[-1] * relaxed.targets.origin[-1]
    return replace(checked, eta=relaxed.eta[:-1], level=level, readout=readout)


def _violation(constraint: Any) -> float:
    size = max(float(np.max(np.abs(side.value))) for side in constraint.args)
    return float(np.nan_to_num(np.max(constraint.violation()) / max(size, 1.0), nan=np.inf))


def _half_space(program: Program, tilt: Array, copy: Any, own: list[Any]) -> Program | None:
    """The program plus E[tilt] ≥ the least value that the further constraints allow it."""
    import cvxpy as cp

    tilt = (tilt - tilt.mean()) / max(np.ptp(tilt), TINY)
    least = cp.Problem(cp.Minimize(tilt @ copy), [copy >= 0, cp.sum(copy) == 1, *own])
    if not run(least, CONIC_ACCURACY):
        return None
    floor = np.array([least.value - 10 * CONIC_ACCURACY])
    return program.extended(tilt[:, None], Targets.of(floor, floor + np.inf))


def _refute(program: Program, copy: Any, own: list[Any], base: Checked) -> None:
    """Raise OutOfReachError if a half-space parts the further constraints from the moments."""
    import cvxpy as cp

    miss = cp.Variable(copy.size)
    inside = [copy >= 0, cp.sum(copy) == 1, *own]
    if not run(alone := cp.Problem(cp.Minimize(0), inside)):
        if alone.status == cp.INFEASIBLE:
            never = Targets.of(np.ones(1), np.ones(1))
            solve_program(program.extended(np.zeros((copy.size, 1)), never), "newton", DEFAULT_TOL)
        return
    posed = Posed(base.posed, standardise=True, further=lambda p: [copy == p + miss, *inside])
    parting = cp.Problem(cp.Minimize(cp.norm(miss)), [*posed.problem.constraints, posed.p >= 0])
    if run(parting, CONIC_ACCURACY):
        tilt = posed.problem.constraints[-len(inside) - 1].dual_value
        if half_space := _half_space(program, tilt, copy, own):
            solve_program(half_space, "newton", DEFAULT_TOL)
