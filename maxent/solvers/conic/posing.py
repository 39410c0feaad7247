"""The CVXPY route: pose the primal, and read η from its dual variables.

CVXPY maximises the entropy and reports duals that are non-negative for inequalities, so

    η = −dual for `==` and `<=`,    η = +dual for `>=`,    A = ν + 1,

where ν is the dual of Σ p = 1. With the multiplier written as λ = −ν, p = h·exp(λ − 1 + η·φ).
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.core.cliques import Consistent
from maxent.core.program import Multipliers, Program, Proposal
from maxent.solvers.newton import newton
from maxent.solvers.redundancy import settle_redundancy

Further = Callable[[Any], Sequence[Any]]  # from the variable p to more CVXPY constraints
ETA_SIGNS = {"==": -1.0, ">=": 1.0, "<=": -1.0}
PLAIN_SCALES = (1e-2, 1e3)  # features of this size go to the solver in the user's own units

cvxpy_lock = threading.RLock()  # CVXPY numbers its objects, and we mute its warnings, globally


@dataclass(frozen=True, eq=False)
class Readout(Multipliers):
    """What CVXPY returned, before any polish, in the units of the user's features."""

    p: Array
    duals: dict[str, Array]  # by sense, one entry a feature; NaN where it has no such constraint
    normalisation: Any  # ν, or one for each group


class Posed:
    """The primal as a cvxpy.Problem. Features appear as (φ − shift) / scale."""

    def __init__(self, program: Program, *, standardise: bool, further: Further | None = None):
        import cvxpy as cp

        self.program, targets, normaliser = program, program.targets, program.normaliser
        self.allowed = program.local.log_h > -np.inf
        outcomes = program.local.allowed()
        self.scale, self.shift = np.ones(program.rows.width), -targets.origin
        if standardise:
            least, greatest = program.rows.extremes
            extent = np.where(greatest > least, greatest - least, 1.0)
            size = np.maximum(abs(least + targets.origin), abs(greatest + targets.origin))
            plain = (extent > PLAIN_SCALES[0]) & (size < np.minimum(PLAIN_SCALES[1], 100 * extent))
            self.scale, self.shift = np.where(plain, 1.0, extent), np.where(plain, self.shift, 0.0)
        block = outcomes.features
        tree = normaliser.tree if isinstance(normaliser, Consistent) else None
        if block.is_dense and not tree:
            features = ((block.dense() - self.shift) / self.scale).T
        elif (
            tree and not standardise
        ):  # the first table's cells take the origin: each outcome has one
            first = scipy.sparse.csr_array(np.flatnonzero(self.allowed)[None] < tree.starts[1])
            features = block.sparse().T + scipy.sparse.csr_array(targets.origin[:, None]) @ first
        else:
            self.shift = np.zeros(block.width)
            features = block.sparse().multiply(1 / self.scale).T.tocsr()

        self.p = p = cp.Variable(block.height, name="p")
        levelled = standardise and normaliser.totals.any() and not tree
        self.level = float(outcomes.log_h.max()) if levelled else 0.0
        objective = cp.sum(cp.entr(p))
        if tree:  # the entropy of each variable, given its separator
            rows = tree.owners[self.allowed]
            shares = tree.links[self.allowed].T.tocsr()[rows] @ p + tree.roots[rows]
            objective = -cp.sum(cp.rel_entr(p, shares))
        if outcomes.log_prior is not None:
            objective += (outcomes.log_prior - self.level) @ p
        if not len(normaliser.totals):
            objective, constraints = objective + cp.sum(p), []
        elif tree:
            used = np.unique(rows)
            self.roots = tree.roots[used] > 0
            constraints = [tree.consistency[used][:, self.allowed] @ p == tree.roots[used]]
        elif len(normaliser.totals) == 1:
            constraints = [cp.sum(p) == 1]
        else:
            constraints = [normaliser.members(outcomes) @ p == normaliser.totals]
        soft = targets.softness > 0
        groups = [
            (sense, np.flatnonzero(chosen & (soft == is_soft)), bound, is_soft)
            for is_soft in (False, True)
            for sense, chosen, bound in targets.senses
        ]
        self.moments = []
        for sense, chosen, bound, is_soft in groups:
            if not len(chosen):
                continue
            moments = features[chosen] @ p
            if is_soft:
                miss = cp.Variable(len(chosen), name="miss")
                objective -= cp.sum_squares(miss) / 2
                root = scipy.sparse.diags_array(np.sqrt(targets.softness[chosen]))
                if targets.correlation is not None:
                    root = targets.error_root[np.ix_(chosen, chosen)]
                moments -= cp.multiply(1 / self.scale[chosen], root @ miss)
            relation = {"==": moments.__eq__, "<=": moments.__le__, ">=": moments.__ge__}[sense]
            constraints.append(relation(((bound - self.shift) / self.scale)[chosen]))
            self.moments.append((sense, chosen, constraints[-1]))
        floors, ceilings = normaliser.bounds(outcomes)
        constraints += [p >= floors] if normaliser.floored else []
        constraints += [p <= ceilings] if normaliser.ceilinged else []
        if further is not None:
            constraints += further(self.everywhere())
        self.problem = cp.Problem(cp.Maximize(objective), constraints)

    def everywhere(self) -> Any:
        """The variable, with zeros put back where the prior has them."""
        if self.allowed.all():
            return self.p
        return scipy.sparse.eye_array(len(self.allowed), format="csc")[:, self.allowed] @ self.p

    def read(self) -> Readout:
        width, targets = self.program.rows.width, self.program.targets
        duals = {sense: np.full(width, np.nan) for sense in ETA_SIGNS}
        eta = np.zeros(width)
        for sense, chosen, constraint in self.moments:
            duals[sense][chosen] = constraint.dual_value / self.scale[chosen]
            eta[chosen] += ETA_SIGNS[sense] * duals[sense][chosen]
        normaliser, p = self.program.normaliser, np.zeros(len(self.allowed))
        totals = np.ravel(self.problem.constraints[0].dual_value if len(normaliser.totals) else [])
        if isinstance(normaliser, Consistent):  # each root has a ν of its own
            totals = np.sum(totals[self.roots] + 1, keepdims=True) - 1
        level = normaliser.level_of(totals + 1 + self.level + eta @ self.shift)
        p[self.allowed] = self.p.value
        return Readout(eta, level, p, duals, level + eta @ targets.origin - 1)


def run(problem: Any, accuracy: float | None = None) -> bool:
    """Solve a cvxpy.Problem, and say whether it has values to read. Its status proves nothing."""
    import cvxpy as cp

    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy) if accuracy else {}
    cautious = {"max_step_fraction": 0.8, "min_switch_step_length": 1e-3, "accept_unknown": True}
    with cvxpy_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for settings in (tight, tight | cautious):
            try:
                problem.solve(solver=cp.CLARABEL, warm_start=False, **settings)
            except cp.SolverError:
                continue
            if problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
                return True
    return False


def conic(program: Program, tol: float, start: Proposal | None) -> Proposal | None:
    """CVXPY's duals, polished by Newton's method. None when it returns no duals."""
    with cvxpy_lock:
        posed = Posed(program, standardise=True)
        if not run(posed.problem):
            return None
    readout = posed.read()
    if not np.isfinite(readout.eta).all():
        return None
    found = newton(program, tol, Proposal(readout.eta, readout.level, readout=readout))
    # Clarabel gives a dependent feature whatever multiplier fits its rounding.
    noise = np.sqrt(program.noise(readout.eta * 0, program.extent**2))
    if abs(readout.eta) @ noise > tol and settle_redundancy(program, found)[0].implied:
        return replace(newton(program, tol, None), readout=readout)
    return found
