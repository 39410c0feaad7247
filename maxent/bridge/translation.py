"""A user's cvxpy.Problem as a maxent Problem, where it is exactly one."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse

from maxent.api.problem import Problem, backend_of, problem_of
from maxent.arrays import ROUNDOFF, TINY, Array
from maxent.backends.statement import Statement
from maxent.bridge.model import Block, Model
from maxent.core.tolerances import SUM_ROUNDING
from maxent.errors import InfeasibleError, ProblemError
from maxent.language.constraints import E
from maxent.solvers.conic.posing import cvxpy_lock

ALL_ZERO = "The model forces every entry that has an entropy to zero, which is no distribution."
FEW_BOUNDS = 400  # up to here, bounds on the entries that are not ratio bounds stay constraints


@dataclass(frozen=True, eq=False)
class Translation:
    """The outcomes are total·p. `shares` combine the equalities into their sum, an array a block.

    A block's role is moment, total, floor, cap, or idle for u ≥ 0.
    """

    problem: Problem
    roles: list[str]
    shares: list[Array]
    total: float


def from_cvxpy(problem: cp.Problem) -> Problem:
    """The Problem that a CVXPY entropy model states.

    Args:
        problem: A `cvxpy.Problem` that maximises an entropy.

    Returns:
        A `Problem` on the entries that have an entropy, column by column. Its p is those, each
        times its weight, over their sum. If that sum is free, the model is solved to find it.

    Raises:
        ProblemError: The model is not exactly a maximum-entropy problem; it says which part.

    Example:
        >>> p = cvxpy.Variable(2)
        >>> model = cvxpy.Problem(cvxpy.Maximize(sum(cvxpy.entr(p))), [cvxpy.sum(p) == 1])
        >>> maxent.from_cvxpy(model).solve().p
        array([0.5, 0.5])
    """
    model = read_model(problem)
    found = translate(model)
    if backend_of(found.problem).statement.free_total:
        found = translate(model, float(found.problem.solve("newton").p.sum()))
    return found.problem


def read_model(problem: Any) -> Model:
    if not isinstance(problem, cp.Problem):
        raise ProblemError(f"Expected a cvxpy.Problem, not {type(problem).__name__}.")
    with cvxpy_lock:
        return Model(problem)


def translate(model: Model, total: float | None = None) -> Translation:
    """With the total that the equalities fix, or that is given, or else with none."""
    blocks, log_h, shares = model.blocks, model.log_h, _normalisation(model.blocks)
    if any(map(np.any, shares)):
        total = float(
            sum(own @ block.targets for own, block in zip(shares, blocks, strict=True) if own.any())
        )
    if total is not None and total < 0:
        raise InfeasibleError(f"Entries that have an entropy cannot add up to {total:g}.")
    if total == 0 or log_h.max() == -np.inf:
        raise ProblemError(ALL_ZERO)
    free, total, prior = total is None, total or 1.0, np.exp(log_h - log_h.max())
    roles, ends = [], dict[str, float]()
    for block, own in zip(blocks, shares, strict=True):
        lone = block.targets.size == 1 and own.any() and sum(map(np.any, shares)) == 1
        roles.append(
            "total" if lone else _role(block, None if free else prior * total / prior.sum(), ends)
        )
    stated = []
    for block in (block for block, role in zip(blocks, roles, strict=True) if role == "moment"):
        relation = E(block.features).compared(block.sense, block.targets / total)
        spreads = None if block.prices is None else np.sqrt(model.weight / total / 2 / block.prices)
        stated.append(relation if spreads is None else relation.soft(spreads))
    log_prior = log_h - free if free or log_h.any() else None
    ratios = (ends.get("floor"), ends.get("cap"))
    limits = ends.get("least", 0.0) / total, ends.get("most", np.inf) / total
    statement = Statement.read(
        range(len(log_h)), stated, None, log_prior, ratios, free_total=free,
        p_bounds=None if limits == (0, np.inf) else limits,
    )  # fmt: skip
    return Translation(problem_of(statement), roles, shares, total)


def _normalisation(linears: list[Block]) -> list[Array]:
    """Weights under which the equalities add up to Σu; all zero if there are none."""
    shares = [np.zeros(linear.targets.size) for linear in linears]
    equalities = [
        at for at, linear in enumerate(linears) if linear.sense == "==" and linear.prices is None
    ]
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


def _role(block: Block, prior: Array | None, ends: dict[str, float]) -> str:
    """A bound on each entry that is even, or in proportion to the prior, costs no multipliers."""
    features, bound = block.features, block.targets
    square = scipy.sparse.issparse(features) and features.shape[0] == features.shape[1]
    if block.sense == "==" or block.prices is not None or not square:
        return "moment"
    if features.nnz != features.shape[0] or abs(features.diagonal() - 1).max() > SUM_ROUNDING:
        return "moment"
    if block.sense == ">=" and bound.max() <= 0:
        return "idle"
    role, limit = ("floor", "least") if block.sense == ">=" else ("cap", "most")
    if not np.isfinite(bound).all() or role in ends or limit in ends or bound.min() <= 0:
        return "moment"
    ratio = np.nan if prior is None else float(bound.sum() / prior.sum())
    if prior is not None and (ratio > 1) != (role == "cap"):
        return "moment"
    if prior is not None and (abs(bound - ratio * prior) <= ROUNDOFF * bound).all():
        ends[role] = ratio
    elif len(bound) > FEW_BOUNDS and not np.ptp(bound) and prior is not None and prior.min() > 0:
        ends[limit] = float(bound[0])
    else:
        return "moment"
    return role
