"""Solving a user's cvxpy.Problem on the tuned route, and filling in what CVXPY would."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as Outcome

from maxent.api.solution import Solution, answer_of
from maxent.arrays import ROUNDOFF, Array, zeroed
from maxent.bridge.model import Block, Model
from maxent.bridge.translation import ALL_ZERO, Translation, read_model, translate
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.language.evaluate import COMPARE

IDLE_OPTIONS = {"verbose", "warm_start"}


def answer(problem: Any, tol: float = DEFAULT_TOL, **options: Any) -> float:
    """An infeasible model gets CVXPY's status. `from_cvxpy(model).solve()` says why it is."""
    if unknown := set(options) - IDLE_OPTIONS:
        raise ProblemError(f'method="maxent" takes tol, and not {listing(sorted(unknown))}.')
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    model = read_model(problem)
    try:
        translation = translate(model)
        solution = translation.problem.solve("newton", tol)
    except InfeasibleError:
        if all(_allows_zero(block) for block in model.blocks):
            raise ProblemError(ALL_ZERO) from None
        problem.unpack(Outcome(cp.INFEASIBLE, sign * np.inf, {}, {}, {}))
    else:
        multipliers = _multipliers(model, translation, solution)
        problem.unpack(model.outcome(translation.total * solution.p, *multipliers))
    return float(problem.value)


def _allows_zero(block: Block) -> bool:
    return block.prices is not None or bool(COMPARE[block.sense](0, block.targets).all())


def _multipliers(
    model: Model, translation: Translation, solution: Solution
) -> tuple[list[Array], list[list[Array]]]:
    """λ for each block, such that ∇objective + Σ features·λ = 0; and its way on each face."""
    answer, excess = answer_of(solution), np.zeros(0)

    def by_block(level: float, eta: Array, excess: Array) -> list[Array]:
        found, eta = [], answer.layout.by_entry(eta)
        for role, shares in zip(translation.roles, translation.shares, strict=True):
            own = level * shares
            if role == "moment":
                own, eta = own + eta[: len(own)], eta[len(own) :]
            elif role in ("floor", "cap"):
                own = -(excess.clip(max=0) if role == "floor" else excess.clip(min=0))
            found.append(-model.weight * own)
        return found

    if (program := answer.posed).normaliser.capped:
        scores = program.normaliser.log_ratios(answer.eta, answer.level, program.local)
        excess = np.nan_to_num(scores - program.normaliser.clip(scores, program.local))
    level = np.log(translation.total) + 1 - solution.log_partition
    found, ways = by_block(level, answer.eta, excess), []
    for face in answer.faces:
        terms = face.weights * answer.targets.origin
        level = -zeroed(face.demanded + terms.sum(), ROUNDOFF * abs(terms).sum())
        ways.append(by_block(level, face.weights, excess * 0))
    return found, ways
