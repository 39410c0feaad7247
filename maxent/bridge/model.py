"""A user's cvxpy.Problem as entropy on outcomes u ≥ 0, under linear rows that may be soft."""

import math
from itertools import groupby
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse
from cvxpy.reductions.cvx_attr2constr import CvxAttr2Constr
from cvxpy.reductions.solution import Solution as Outcome

from maxent.arrays import ROUNDOFF, Array, in_the_limit
from maxent.bridge.elimination import System
from maxent.bridge.objective import read_objective
from maxent.bridge.pieces import constraint_pieces
from maxent.errors import ProblemError, listing
from maxent.solvers.conic.affine import SENSES, Linear, Unknowns, kind

UNSUPPORTED = ("boolean", "integer", "complex", "imag", "hermitian", "PSD", "NSD")
MOST_APART = 20  # constraints; more are read as one sparse matrix


class Block(NamedTuple):
    """featuresᵀu `sense` targets. A miss costs price·miss², and with no price it cannot be."""

    features: Any
    sense: str
    targets: Array
    prices: Array | None = None


class Model:
    """Minimise weight·Σ u log(u/h), plus the blocks' prices. It turns an answer back too."""

    def __init__(self, problem: Any) -> None:
        self.sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.reduction: tuple[Any, Any] | None = None
        self.added = 0  # constraints, which the reduction puts before the user's
        variables = _checked_variables(problem)
        if any(_attributes(variable) - {"nonneg", "pos"} for variable in variables):
            reduction = CvxAttr2Constr(reduce_bounds=True)
            reduced, undoing = reduction.apply(problem)
            self.reduction = reduction, undoing
            self.added = len(reduced.constraints) - len(problem.constraints)
            problem, variables = reduced, reduced.variables()
        self.unknowns, self.constraints = Unknowns(variables), problem.constraints
        self.objective = read_objective(problem.objective, self.unknowns)
        weights, slope, self.extra = self._outcomes()
        self.columns = np.flatnonzero(weights)
        self.weight = float(weights.max())
        self.scales = weights[self.columns] / self.weight
        self.linears: list[Linear] = []
        plain = len(self.columns) == self.unknowns.size == len(weights)
        plain &= self.scales.min() > 1 - ROUNDOFF
        plain &= not len(self.objective.prices) + len(self.objective.domain[1])
        if plain and len(self.constraints) <= MOST_APART:
            self.linears = [*filter(None, map(self.unknowns.linear, self.constraints))]
        self.system: System | None = None
        if plain and len(self.linears) == len(self.constraints):
            self.blocks = [Block(*linear[:3]) for linear in self.linears]
        else:
            self.system = self._system(np.where(np.isfinite(slope), slope, 0.0), weights)
            self.system.eliminate(np.flatnonzero(weights == 0))
            slope = np.where(np.isfinite(slope), self.system.rows[[-1]].toarray()[0, :-1], slope)
            self.blocks, self.placing = self._blocks(self.system)
        self.log_h = np.log(self.scales) - slope[self.columns] / weights[self.columns]

    def _outcomes(self) -> tuple[Array, Array, Array]:
        """Each unknown's weight and slope in Σ weight·z log z + slope·z.

        An entropy of anything but one scaled entry gets an unknown of its own, after the others.
        """
        (matrix, offsets), weights, log_priors = self.objective[:3]
        matrix.eliminate_zeros()
        firsts, size = matrix.indptr[:-1], self.unknowns.size
        factors = np.append(matrix.data, 0.0)[firsts]
        positions = np.append(matrix.indices, 0)[firsts]
        extra = np.flatnonzero((np.diff(matrix.indptr) != 1) | (offsets != 0) | (factors <= 0))
        factors[extra], positions[extra] = 1.0, size + np.arange(len(extra))
        own, size = weights * factors, size + len(extra)
        slope = np.bincount(positions, own * (np.log(factors) - log_priors), size)
        return (
            np.bincount(positions, own, size),
            slope + np.pad(self.objective.slope, (0, len(extra))),
            extra,
        )

    def _system(self, slope: Array, weights: Array) -> System:
        """The constraints' rows come first, in their order."""
        unknowns, objective, parts = self.unknowns, self.objective, list[tuple[Any, ...]]()
        self.owners: list[Array] = []
        for linear, run in groupby(enumerate(self.constraints), lambda pair: _is_linear(pair[1])):
            own = list(run)
            for at, constraint in () if linear else own:
                found = constraint_pieces(constraint, at - self.added, unknowns)
                parts.append((*found[:2], False, 0.0))
                self.owners.append(found.owners)
            if linear:
                matrix, constants = unknowns.stacked([constraint.expr for _, constraint in own])
                senses = np.repeat([SENSES[kind(c)] for _, c in own], [c.size for _, c in own])
                signs = np.where(senses == ">=", -1.0, 1.0)
                parts.append(
                    (
                        matrix @ scipy.sparse.diags_array(signs),
                        constants * signs,
                        senses == "==",
                        0.0,
                    )
                )
                self.owners += [np.arange(constraint.size) for _, constraint in own]
        signed = np.concatenate([np.full(v.size, bool(_attributes(v))) for v in unknowns.variables])
        floors = -scipy.sparse.eye_array(unknowns.size, format="csc")[
            :, signed & (weights[: unknowns.size] == 0)
        ]
        parts += [
            (floors, np.zeros(floors.shape[1]), False, 0.0),
            (-objective.domain[0], -objective.domain[1], False, 0.0),
            (*objective.misses, ~objective.one_sided, objective.prices),
        ]
        parts.append(
            (objective.outcomes[0][:, self.extra], objective.outcomes[1][self.extra], True, 0.0)
        )
        matrices, offsets, equal, prices = zip(*parts, strict=True)
        constant = np.concatenate(offsets)
        equal_, prices_ = (
            np.concatenate([*map(np.broadcast_to, own, map(np.shape, offsets)), [0]])
            for own in (equal, prices)
        )
        defined = (
            -scipy.sparse.eye_array(
                len(constant), len(self.extra), k=len(self.extra) - len(constant)
            )
            if len(self.extra)
            else scipy.sparse.csr_array((len(constant), 0))
        )
        if (
            np.isnan(constant).any()
            or (np.isinf(constant) & ((constant > 0) | (equal_[:-1] > 0))).any()
        ):
            raise ProblemError(
                "A constraint has a bound that is NaN, or infinite on the wrong side."
            )
        lifted = scipy.sparse.diags_array(1.0 - np.isinf(constant))
        rows = lifted @ scipy.sparse.hstack(
            [scipy.sparse.hstack(matrices).T, defined, np.nan_to_num(constant, neginf=0)[:, None]]
        )
        rows = scipy.sparse.csr_array(scipy.sparse.vstack([rows, np.append(slope, 0.0)[None]]))
        rows.eliminate_zeros()
        return System(rows, equal_ > 0, prices_)

    def _blocks(self, system: System) -> tuple[list[Block], list[tuple[Array, Array]]]:
        """Rows of one kind together; and for each block its rows, and what they were divided by."""
        rows = scipy.sparse.csr_array(
            system.rows[:-1][:, self.columns] @ scipy.sparse.diags_array(1 / self.scales)
        )
        targets = -system.rows[:-1][:, [-1]].toarray().ravel()
        equal = system.equal[:-1]
        prices = system.prices[:-1]
        firsts, counts = rows.indptr[:-1], np.diff(rows.indptr)
        factors, places = np.append(rows.data, 1.0)[firsts], np.append(rows.indices, 0)[firsts]
        single = (counts == 1) & ~equal & (prices == 0)
        idle = (counts == 0) & (prices > 0) | (single & (factors < 0) | (counts == 0) & ~equal) & (
            prices == 0
        ) & (targets >= 0)
        idle |= (counts == 0) & (targets == 0)
        self.constant_misses = idle & (prices > 0), targets
        divisors, blocks, placing = np.where(single, factors, 1.0), [], []
        kinds = equal + 2 * (prices > 0) + 4 * single + 4 * (divisors < 0)
        for code in np.unique(kinds[~idle]):
            own = np.flatnonzero((kinds == code) & ~idle)
            own = own[np.argsort(places[own], kind="stable")] if single[own[0]] else own
            features = (scipy.sparse.diags_array(1 / divisors[own]) @ rows[own]).T
            features = (
                features.toarray() if 2 * features.nnz > math.prod(features.shape) else features
            )
            sense = "==" if equal[own[0]] else ">=" if divisors[own[0]] < 0 else "<="
            blocks.append(
                Block(
                    features,
                    sense,
                    targets[own] / divisors[own],
                    prices[own] if prices[own[0]] else None,
                )
            )
            placing.append((own, divisors[own]))
        return blocks, placing

    def _duals(self, multipliers: list[Array], *, priced: bool) -> list[Array]:
        """By constraint, from λ by block. Misses that are constant have a price of their own."""
        if self.system is None:
            signs = (
                -linear.sign if kind(c) == "NonNeg" else linear.sign
                for c, linear in zip(self.constraints, self.linears, strict=True)
            )
            return [*map(np.multiply, signs, multipliers)]
        soft, targets = self.constant_misses
        misses = np.where(self.system.equal[:-1], -targets, np.maximum(-targets, 0))
        found = 2 * (soft & priced) * self.system.prices[:-1] * misses
        for (rows, divisors), own in zip(self.placing, multipliers, strict=True):
            found[rows] = own / divisors
        ends = np.cumsum([len(owners) for owners in self.owners], dtype=int)
        first = self.system.multipliers(found, costed=priced)
        return [*map(np.bincount, self.owners, np.split(first, ends))]

    def outcome(self, u: Array, multipliers: list[Array], ways: list[list[Array]]) -> Any:
        """CVXPY's record of this answer. `multipliers` has λ by block: ∇objective + Σ λ·row = 0.

        On an edge, λ runs off along each of the `ways`, the first of them fastest.
        """
        z = np.zeros(self.unknowns.size + len(self.extra) + 1)
        z[self.columns], z[-1] = u / self.scales, 1.0
        z = (z if self.system is None else self.system.fill(z))[: self.unknowns.size]
        duals = self._duals(multipliers, priced=True)
        for way in (self._duals(way, priced=False) for way in ways[::-1]):
            noise = ROUNDOFF * max((abs(own).max(initial=0.0) for own in way), default=0.0)
            duals = [*map(in_the_limit, duals, ([own * (abs(own) > noise)] for own in way))]
        pairs = zip(self.constraints, duals, strict=True)
        by_id = {
            constraint.id: (dual + 0.0).reshape(constraint.shape, order="F")
            for constraint, dual in pairs
        }
        outcome = Outcome(
            cp.OPTIMAL, self.sign * self.objective.at(z), self.unknowns.values(z), by_id, {}
        )
        return self.reduction[0].invert(outcome, self.reduction[1]) if self.reduction else outcome


def _attributes(variable: Any) -> set[str]:
    return {
        name
        for name, value in variable.attributes.items()
        if value is not None and value is not False
    }


def _checked_variables(problem: Any) -> list[Any]:
    variables = problem.variables()
    if odd := {name for variable in variables for name in _attributes(variable)} & {*UNSUPPORTED}:
        raise ProblemError(
            f"A variable is declared {listing(sorted(odd))}, which linear constraints cannot state."
        )
    for parameter in (parameter for parameter in problem.parameters() if parameter.value is None):
        raise ProblemError(f"The parameter {parameter.name()} has no value.")
    return list(variables)


def _is_linear(constraint: Any) -> bool:
    return kind(constraint) in SENSES and constraint.expr.is_affine() and constraint.expr.is_real()
