"""The user's functions from p to CVXPY constraints."""

from collections.abc import Callable, Sequence
from typing import Any

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.solvers.conic.affine import Unknowns
from maxent.solvers.conic.posing import cvxpy_lock

MOST_LINEAR_ROWS = 400
ConstraintFunction = Callable[[Any], Any]  # from p to a CVXPY constraint, or a list of them


def constraints_of(functions: Sequence[ConstraintFunction], p: Any) -> list[Any]:
    import cvxpy as cp

    constraints: list[Any] = []
    for function in functions:
        try:
            made = function(p)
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


def as_features(function: ConstraintFunction, count: int) -> list[tuple[Any, str, Array]] | None:
    """(features, sense, targets) for each constraint, if all are linear and they are few."""
    import cvxpy as cp

    with cvxpy_lock:
        p = cp.Variable(count, name="p")
        constraints = constraints_of([function], p)
        if sum(constraint.size for constraint in constraints) > MOST_LINEAR_ROWS:
            return None
        found = [
            Unknowns([p]).linear(constraint) if constraint.variables() else None
            for constraint in constraints
        ]
    return [part[:3] for part in found if part] if all(found) else None
