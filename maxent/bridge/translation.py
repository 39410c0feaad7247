"""A user's cvxpy.Problem as a maxent Problem, where it is exactly one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse

from maxent.api.problem import Problem
from maxent.arrays import ROUNDOFF, TINY, Array
from maxent.bridge.objective import Entropic, read_objective
from maxent.core.tolerances import SUM_ROUNDING
from maxent.errors import ProblemError, shorten
from maxent.language.constraints import E
from maxent.solvers.conic.affine import linear_constraint
from maxent.solvers.conic.posing import cvxpy_lock

HARMLESS_ATTRIBUTES = {"nonneg", "pos"}


class Linear(NamedTuple):
    """featuresᵀx `sense` targets. `role` is moment, total, floor, cap, or idle for x ≥ 0."""

    constraint: Any
    features: Any
    sense: str
    targets: Array
    sign: float
    role: str = "moment"


@dataclass(frozen=True, eq=False)
class Translation:
    """The variable is total·p. `shares` combine the equalities into Σx, an array for each."""

    problem: Problem
    variable: Any
    objective: Entropic
    linears: list[Linear]
    shares: list[Array]
    total: float


def from_cvxpy(problem: cp.Problem) -> Problem:
    """The Problem that a CVXPY entropy model states.

    Args:
        problem: A `cvxpy.Problem` in one variable, with linear constraints.

    Returns:
        A `Problem` on the variable's entries, column by column. Its p is the variable over its sum.

    Raises:
        ProblemError: The model is not exactly a maximum-entropy problem; it says which part.

    Example:
        >>> p = cvxpy.Variable(2)
        >>> model = cvxpy.Problem(cvxpy.Maximize(sum(cvxpy.entr(p))), [cvxpy.sum(p) == 1])
        >>> maxent.from_cvxpy(model).solve().p
        array([0.5, 0.5])
    """
    return translate(problem).problem


def translate(model: Any) -> Translation:
    if not isinstance(model, cp.Problem):
        raise ProblemError(f"Expected a cvxpy.Problem, not {type(model).__name__}.")
    variable = _only_variable(model)
    with cvxpy_lock:
        objective = read_objective(model.objective, variable)
        linears = [_linear(constraint, variable) for constraint in model.constraints]
    log_h = -objective.slope / objective.weight
    shares = _normalisation(linears)
    pairs = zip(shares, linears, strict=True)
    total = float(sum(share @ linear.targets for share, linear in pairs if share.any()))
    if not total > 0:
        raise ProblemError(f"The variable must add up to a positive total, not {total:g}.")
    prior = np.exp(log_h - log_h.max())
    prior *= total / prior.sum()
    ratios: dict[str, float] = {}
    for at, linear in enumerate(linears):
        if linear.targets.size == 1 and shares[at].any() and sum(map(np.any, shares)) == 1:
            linears[at] = linear._replace(role="total")
        elif (bound := _entrywise_bound(linear)) is not None:
            linears[at] = linear._replace(role=_bound_role(linear.sense, bound, prior, ratios))
    moments = (linear for linear in linears if linear.role == "moment")
    stated = [E(m.features).compared(m.sense, m.targets / total) for m in moments]
    bounds, log_prior = (ratios.get("floor"), ratios.get("cap")), log_h if log_h.any() else None
    problem = Problem(range(variable.size), stated, log_prior=log_prior, ratio_bounds=bounds)
    return Translation(problem, variable, objective, linears, shares, total)


def _only_variable(model: Any) -> Any:
    variables = model.variables()
    if len(variables) != 1:
        raise ProblemError(f"The model has {len(variables)} variables; it must have exactly one.")
    attributes = variables[0].attributes.items()
    declared = {name for name, value in attributes if value not in (None, False)}
    if odd := declared - HARMLESS_ATTRIBUTES:
        raise ProblemError(
            f"The variable is declared {', '.join(odd)}. State that as a linear constraint."
        )
    for parameter in model.parameters():
        if parameter.value is None:
            raise ProblemError(f"The parameter {parameter.name()} has no value.")
    return variables[0]


def _linear(constraint: Any, variable: Any) -> Linear:
    found = linear_constraint(constraint, variable)
    if found is None:
        raise ProblemError(
            f"The constraint {shorten(constraint)} is not a linear ==, <= or >= on the variable. "
            "maxent.solve takes other convex constraints, as functions of p."
        )
    return Linear(constraint, *found)


def _normalisation(linears: list[Linear]) -> list[Array]:
    """Weights under which the equalities add up to Σx."""
    shares = [np.zeros(linear.targets.size) for linear in linears]
    equalities = [at for at, linear in enumerate(linears) if linear.sense == "=="]
    for at in sorted(equalities, key=lambda at: len(shares[at])):
        features = linears[at].features
        sums = features @ np.ones(features.shape[1])
        if sums[0] and np.ptp(sums) <= SUM_ROUNDING * abs(sums[0]):
            shares[at] += 1 / sums[0]
            return shares
    if equalities:
        from scipy.sparse.linalg import lsmr

        matrix = scipy.sparse.hstack(
            [scipy.sparse.csc_array(linears[at].features) for at in equalities], format="csc"
        )
        ones, sizes = np.ones(matrix.shape[0]), np.sqrt(matrix.power(2).sum(axis=0)) + TINY
        scaled, weights = matrix.multiply(1 / sizes).tocsc(), np.zeros(matrix.shape[1])
        for _ in range(2):
            left = ones - scaled @ weights
            weights += lsmr(scaled, left, atol=SUM_ROUNDING, btol=SUM_ROUNDING, maxiter=1000)[0]
        if abs(scaled @ weights - 1).max() < ROUNDOFF:
            ends = np.cumsum([len(shares[at]) for at in equalities])
            for at, part in zip(equalities, np.split(weights / sizes, ends[:-1]), strict=True):
                shares[at] = part
            return shares
    raise ProblemError("No equality fixes the variable's total. Add one, such as cp.sum(p) == 1.")


def _entrywise_bound(linear: Linear) -> Array | None:
    """b, if the constraint is x ≤ b or x ≥ b."""
    features = linear.features
    square = scipy.sparse.issparse(features) and features.shape[0] == features.shape[1]
    if linear.sense == "==" or not square:
        return None
    identity = features.nnz == features.shape[0] and (features.diagonal() == 1).all()
    return linear.targets if identity else None


def _bound_role(sense: str, bound: Array, prior: Array, ratios: dict[str, float]) -> str:
    """A bound in proportion to the prior is a ratio bound, which costs no multipliers."""
    if sense == ">=" and bound.max() <= 0:
        return "idle"
    if not np.isfinite(bound).all():
        return "moment"
    role, ratio = "floor" if sense == ">=" else "cap", float(bound.sum() / prior.sum())
    proportional = (abs(bound - ratio * prior) <= ROUNDOFF * abs(bound)).all()
    if not proportional or role in ratios or (ratio > 1) != (role == "cap"):
        return "moment"
    ratios[role] = ratio
    return role
