"""Convex constraints on p beyond moments, written in CVXPY.

Linear ones become ordinary features. For the rest, CVXPY's p is the answer, and the duals give a
half-space that contains their feasible set. The certified optimum over that half-space bounds the
true optimum, so the difference between the two is a checked duality gap.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.certify.gate import Checked, certify_primal
from maxent.core.program import Program, Targets
from maxent.errors import ProblemError
from maxent.solvers.conic.affine import linear_constraint
from maxent.solvers.conic.posing import Posed, cvxpy_lock, run
from maxent.solvers.pipeline import Answer, GaveUpError, solve_program

CONIC_TOLERANCE = 1e-7  # what an interior-point method can be held to
CONIC_ACCURACY = 1e-11  # what it is asked for
MOST_LINEAR_ROWS = 400

Writer = Callable[[Any], Any]  # the user's function, from p to a constraint or a list of them


def written(writers: Sequence[Writer], p: Any) -> list[Any]:
    import cvxpy as cp

    constraints: list[Any] = []
    for writer in writers:
        try:
            made = writer(p)
        except Exception as error:
            raise ProblemError(
                f"A constraint function raised {type(error).__name__}: {error}. It is given the "
                f"CVXPY variable p, of length {p.size}. For an expectation, write E(f) == b."
            ) from error
        constraints += made if isinstance(made, list | tuple) else [made]
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise ProblemError(
                "A constraint function must return CVXPY constraints on p, such as "
                f"cp.diff(p) >= 0, not {type(constraint).__name__}. For an expectation, write "
                "E(f) == b."
            )
        if any(parameter.value is None for parameter in constraint.parameters()):
            raise ProblemError(f"A parameter has no value in {constraint}.")
        if not constraint.is_dcp() or any(
            v.attributes["boolean"] or v.attributes["integer"] for v in constraint.variables()
        ):
            raise ProblemError(f"CVXPY cannot tell that this constraint is convex: {constraint}.")
    return constraints


def as_features(writer: Writer, count: int) -> list[tuple[Any, str, Array]] | None:
    """(features, sense, targets) for each constraint, if all are linear and they are few."""
    import cvxpy as cp

    with cvxpy_lock:
        p = cp.Variable(count, name="p")
        constraints = written([writer], p)
        if sum(constraint.size for constraint in constraints) > MOST_LINEAR_ROWS:
            return None
        found = [linear_constraint(constraint, p) for constraint in constraints]
    return [part[:3] for part in found if part] if all(found) else None


def solve_with(program: Program, writers: Sequence[Writer], tol: float) -> Answer:
    """Raises OutOfReachError on the program plus one feature, which stands for the writers."""
    import cvxpy as cp

    base = solve_program(program, "newton", tol)
    tol = max(tol, CONIC_TOLERANCE)
    with cvxpy_lock, np.errstate(all="ignore"):
        copy = cp.Variable(program.rows.count, name="p")
        own = written(writers, copy)
        posed = Posed(base.program, standardise=True, further=lambda p: [copy == p, *own])
        if not run(posed.problem, CONIC_ACCURACY):
            _refute(program.centred, copy, own, base)
            raise GaveUpError(base.checked, "CVXPY did not solve the further constraints")
        readout = posed.read()
        p = readout.p.clip(0) / readout.p.clip(0).sum()
        tilt = posed.problem.constraints[-len(own) - 1].dual_value
        copy.value = p
        violation = max(_violation(constraint) for constraint in own)
        if all(len(constraint.variables()) == 1 for constraint in own):
            copy.value = base.checked.p
            if max(_violation(constraint) for constraint in own) == 0:
                return replace(base, readout=readout)
        half_space = _half_space(base.program, tilt, copy, own)
        if half_space is None:
            raise GaveUpError(base.checked, "CVXPY gave no bound to check its answer against")
        relaxed = solve_program(half_space, "newton", 1e-9)
        checked = _compared(base.program, p, relaxed, violation, tol)
    if not checked.certificate.passed:
        raise GaveUpError(checked, "CVXPY's answer to the further constraints is not accurate")
    return replace(base, checked=checked, readout=readout, exponential=False)


def _violation(constraint: Any) -> float:
    size = max(float(np.max(np.abs(side.value))) for side in constraint.args)
    return float(np.nan_to_num(np.max(constraint.violation()) / max(size, 1.0), nan=np.inf))


def _half_space(program: Program, tilt: Array, copy: Any, own: list[Any]) -> Program | None:
    """The program plus E[tilt] ≥ the least value that the further constraints allow it."""
    import cvxpy as cp

    tilt = (tilt - tilt.mean()) / max(np.ptp(tilt), 1e-300)
    least = cp.Problem(cp.Minimize(tilt @ copy), [copy >= 0, cp.sum(copy) == 1, *own])
    if not run(least, CONIC_ACCURACY):
        return None
    floor = np.array([least.value - 10 * CONIC_ACCURACY])
    return program.extended(tilt[:, None], Targets.of(floor, floor + np.inf))


def _refute(program: Program, copy: Any, own: list[Any], base: Answer) -> None:
    """Raise OutOfReachError if a half-space parts the further constraints from the moments."""
    import cvxpy as cp

    miss = cp.Variable(copy.size)
    inside = [copy >= 0, cp.sum(copy) == 1, *own]
    if not run(alone := cp.Problem(cp.Minimize(0), inside)):
        if alone.status == cp.INFEASIBLE:
            never = Targets.of(np.ones(1), np.ones(1))
            solve_program(program.extended(np.zeros((copy.size, 1)), never), "newton", 1e-9)
        return
    posed = Posed(base.program, standardise=True, further=lambda p: [copy == p + miss, *inside])
    parting = cp.Problem(cp.Minimize(cp.norm(miss)), [*posed.problem.constraints, posed.p >= 0])
    if run(parting, CONIC_ACCURACY):
        tilt = posed.problem.constraints[-len(inside) - 1].dual_value
        if half_space := _half_space(program, tilt, copy, own):
            solve_program(half_space, "newton", 1e-9)


def _compared(program: Program, p: Array, relaxed: Answer, violation: float, tol: float) -> Checked:
    """Judge CVXPY's p against the relaxation's optimum, whose multipliers it is reported with."""
    best = relaxed.checked
    bound = best.divergence + program.targets.penalty(best.means[:-1])
    found = best.multipliers
    shift = found.eta[-1] * relaxed.program.targets.origin[-1]
    multipliers = replace(found, eta=found.eta[:-1], log_partition=found.log_partition + shift)
    return replace(certify_primal(program, p, bound, violation, tol), multipliers=multipliers)
