"""Problems on a product of listed variables, which is summed without being listed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.distribution import Distribution
from maxent.backends.factored.distribution import FactoredDistribution, ListedOnRequest
from maxent.backends.factored.joints import Joint, TiledJoint, TreeJoint
from maxent.backends.factored.structure import Structure
from maxent.backends.factored.tables import Tables
from maxent.backends.layout import Group, Layout
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.pipeline import GaveUpError, NotFiniteError, OutOfReachError, solve_program
from maxent.backends.refusals import Conflict
from maxent.certify.extremes import feature_range
from maxent.certify.gate import Checked
from maxent.certify.hull import Hull
from maxent.core.cliques import CliqueRows
from maxent.core.dual import Detail, dual_of
from maxent.core.program import LARGEST_FEATURE, Multipliers, Program
from maxent.errors import ProblemError
from maxent.features.factored import Factored
from maxent.features.halves import TiledRows
from maxent.language.linear import Requirement, naming
from maxent.language.tree import Node
from maxent.solvers.conic.functions import ConstraintFunction

MOST_POSED = 1_000_000  # outcomes; up to here, `to_cvxpy` has a p for each
HUGE_TERM = 1e7  # beside a sum of size 1, whose ninth digit its rounding then reaches
CANCELLING = "the terms of a feature or of the log prior are huge, and cancel. Subtract the offsets"
TOO_SMALL = f"A feature is everywhere below {1 / LARGEST_FEATURE:g} in size. Change its units."


def needs_listing(what: str, support: object) -> ProblemError:
    return ProblemError(f"{what} needs the outcomes listed, and {support} are too many.")


def joint_of(program: Program, found: Multipliers, apart: int = 0) -> Joint:
    if isinstance(program.rows, TiledRows):
        return TiledJoint(program.rows, found)
    assert isinstance(program.rows, CliqueRows)
    return TreeJoint(program.rows, found.eta, apart)


@dataclass(frozen=True, eq=False)
class FactoredBackend(Backend):
    def compile(self) -> object:
        statement = self.statement
        if statement.is_capped or statement.free_total or statement.within is not None:
            raise needs_listing(
                "within" if not statement.is_capped else "ratio_bounds", self.support
            )
        for name in self.structure.plan.names:
            if not getattr(self.structure.variables.axes[name], "is_unique", True):
                raise needs_listing(f"A repeated value, as of {name},", self.support)
        return self.structure.plan

    def relations_of(self, function: ConstraintFunction) -> None:
        raise needs_listing("A constraint written in CVXPY", self.support)

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.statement, self.stated)

    @cached_property
    def layout(self) -> Layout:
        for item in self.requirements:
            if np.ndim(item.lower) or np.ndim(item.upper):
                with naming(item.relation):
                    Group(item).bounds()
        return Layout([Group(item) for item in self.stated])

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.structure, self.layout.targets())

    @cached_property
    def program(self) -> Program:
        return self.tables.program()

    @property
    def is_listable(self) -> bool:
        return bool(getattr(self.support, "is_listable", False))

    @cached_property
    def listed(self) -> MemoryBackend:
        if not self.is_listable:
            raise needs_listing("This", self.support)
        return MemoryBackend(self.statement)

    def _distribution(self, program: Program, found: Multipliers) -> Distribution:
        joint = joint_of(program, found)
        own = FactoredDistribution(self.structure.variables, joint, self.tables.places)
        return ListedOnRequest(self.support, own) if self.is_listable else own

    @cached_property
    def prior(self) -> Distribution | None:
        bare = self if not self.statement.constraints else type(self)(self.statement.bare)
        return bare._distribution(bare.program, bare.program.at_prior)

    @property
    def log_prior_total(self) -> float:
        return self.program.rows.log_prior_total

    def prior_means(self) -> Array | None:
        program = self.program
        with np.errstate(all="ignore"):
            means = dual_of(program).at(np.zeros(program.rows.width), None).gradient
        return np.asarray(means + program.targets.origin)

    def posed(self) -> Program:
        return self.program

    def _require_cliques(self) -> None:
        if self.structure.plan.cliques is None:
            raise needs_listing("Where all the variables interact, CVXPY", self.support)

    def to_cvxpy(self) -> Any:
        tiled = self.structure.plan.cliques is None
        if self.is_listable and (tiled or self.support.size <= MOST_POSED):
            return self.listed.to_cvxpy()
        self._require_cliques()
        return super().to_cvxpy()

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        if method == "cvxpy":
            if self.is_listable and self.structure.plan.cliques is None:
                return self.listed.answer(method, tol, None)
            self._require_cliques()
        start = start if start and isinstance(start.backend, FactoredBackend) else None
        try:
            checked = solve_program(self.program, method, tol, start)
            self._require_digits(checked)
            return self.finished(checked, self._distribution(checked.posed, checked))
        except OutOfReachError as failure:
            with self.program.rows.working():
                raise Conflict(failure, self.layout, None).error() from None
        except NotFiniteError:
            raise ProblemError(TOO_SMALL) from None
        except GaveUpError:
            if not self.is_listable:
                raise
        return self.listed.solve(method, tol)  # which has slower solvers to fall back on

    def _require_digits(self, checked: Checked) -> None:
        """Huge terms that cancel where the mass is leave only their rounding."""
        program = checked.posed
        assert isinstance(program.rows.pattern, Factored)
        factors = program.rows.pattern.factors
        compound, scopes = factors.compound, list(self.tables.priors)
        if compound.size and abs(factors.values).max() > HUGE_TERM:
            tables = joint_of(program, checked).marginals(factors.scopes)
            sizes = abs(factors.transposed) @ np.concatenate([own.ravel() for own in tables])
            variances = np.asarray(dual_of(program).at(checked.eta, Detail(diagonal=True)).hessian)
            own = np.sqrt(abs(variances)) + abs(checked.means + program.targets.origin)
            if ((sizes > HUGE_TERM) & (sizes > HUGE_TERM * own))[compound].any():
                raise GaveUpError(checked.amended(noise=np.inf), CANCELLING)
        logs = [np.where(np.isfinite(own), abs(own), 0.0) for own in self.tables.priors.values()]
        if logs[1:] and max(own.max() for own in logs) > HUGE_TERM:
            tables = joint_of(program, checked).marginals(scopes)
            if sum(p.ravel() @ own for p, own in zip(tables, logs, strict=True)) > HUGE_TERM:
                raise GaveUpError(checked.amended(noise=np.inf), CANCELLING)

    def covariance(self, answer: Answer) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(dual_of(answer.posed).at(answer.eta, Detail()).hessian)

    def _watching(self, feature: Node) -> Program:
        return self.restated([*self.stated, Requirement.watching(feature)]).program

    def crossed(self, answer: Answer, feature: Node) -> Array:
        """Cov[φ, feature]."""
        found = dual_of(self._watching(feature)).at(np.append(answer.eta, 0.0), Detail())
        return np.asarray(found.hessian)[-1, :-1]

    def mean_range(self, feature: Node) -> tuple[float, float]:
        try:
            program = self._watching(feature)
        except ProblemError:
            if not self.is_listable:
                raise
            return self.listed.mean_range(feature)
        with np.errstate(all="ignore"):
            ends = feature_range(Hull(program), program.rows.width - 1, program.targets.hard)
        return ends[0] + program.targets.origin[-1], ends[1] + program.targets.origin[-1]

    def conditional_range(self, feature: Node, condition: Node) -> tuple[float, float]:
        if not self.is_listable:
            raise needs_listing("bounds on a conditional", self.support)
        return self.listed.conditional_range(feature, condition)
