"""Solving a user's cvxpy.Problem on the tuned route, and filling in what CVXPY would."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as Outcome

from maxent.api.solution import Solution, answer_of
from maxent.arrays import Array
from maxent.bridge.translation import Linear, Translation, translate
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, ProblemError, listing

IDLE_OPTIONS = {"verbose", "warm_start"}


def answer(model: Any, tol: float = DEFAULT_TOL, **options: Any) -> float:
    """An infeasible model gets CVXPY's status. `from_cvxpy(model).solve()` says why it is."""
    if unknown := set(options) - IDLE_OPTIONS:
        raise ProblemError(f'method="maxent" takes tol, and not {listing(sorted(unknown))}.')
    translation, sign = translate(model), -1.0 if isinstance(model.objective, cp.Maximize) else 1.0
    try:
        solution = translation.problem.solve("newton", tol)
    except InfeasibleError:
        model.unpack(Outcome(cp.INFEASIBLE, sign * np.inf, {}, {}, {}))
        return float(model.value)
    variable, total, objective = translation.variable, translation.total, translation.objective
    values = (total * solution.p).reshape(variable.shape, order="F")
    divergence = answer_of(solution).divergence
    value = objective.weight * total * (divergence + np.log(total)) + objective.constant
    multipliers = _multipliers(translation, solution)
    pairs = zip(translation.linears, multipliers, strict=True)
    duals = {linear.constraint.id: _dual(linear, own) for linear, own in pairs}
    model.unpack(Outcome(cp.OPTIMAL, sign * value, {variable.id: values}, duals, {}))
    return float(model.value)


def _multipliers(translation: Translation, solution: Solution) -> list[Array]:
    """λ for each constraint, such that ∇objective + Σ features·λ = 0."""
    weight, found, excess = translation.objective.weight, [], np.zeros(0)
    level = np.log(translation.total) + 1 - solution.log_partition
    eta, answer = solution.eta_values, answer_of(solution)
    if (program := answer.posed).normaliser.capped:
        scores = program.normaliser.log_ratios(answer.eta, answer.level, program.local)
        excess = scores - program.normaliser.clip(scores, program.local)
    for linear, shares in zip(translation.linears, translation.shares, strict=True):
        own = level * shares
        if linear.role == "moment":
            own, eta = own + eta[: len(own)], eta[len(own) :]
        elif linear.role in ("floor", "cap"):
            own = -(excess.clip(max=0) if linear.role == "floor" else excess.clip(min=0))
        found.append(-weight * own)
    return found


def _dual(linear: Linear, multipliers: Array) -> Array:
    sign = -linear.sign if isinstance(linear.constraint, cp.NonNeg) else linear.sign
    return np.asarray(sign * multipliers + 0.0).reshape(linear.constraint.shape, order="F")
