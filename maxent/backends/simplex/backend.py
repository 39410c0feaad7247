"""Problems on shares that add up to 1."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.pipeline import GaveUpError
from maxent.backends.region.backend import ORDERS, QuadratureBackend, UnlistedBackend
from maxent.backends.simplex.distribution import BrokenStick, DirichletDistribution
from maxent.backends.simplex.sticks import Sticks, is_product, traced
from maxent.certify.certificate import judge
from maxent.certify.gate import Checked
from maxent.core.dirichlet import DirichletDual
from maxent.core.dual import Detail, Dual
from maxent.core.program import Program
from maxent.errors import ConvergenceError, InfeasibleError, ProblemError, UnboundedError
from maxent.language.constraints import Statistic, column_or_node
from maxent.language.linear import Requirement, naming
from maxent.language.logarithm import with_logs_taken_apart
from maxent.language.polynomial import ONE, expand
from maxent.language.tree import Name, Node, Number, call
from maxent.solvers.newton import Search

LEAST_DEVIATION = 0.5  # spreads; a sum of logarithms of gammas has at least this mean deviation
MOST_SHARES = 2000


@dataclass(frozen=True, eq=False)
class SimplexBackend(UnlistedBackend):
    def compile(self) -> object:
        if len(self.support.names) > MOST_SHARES:
            raise ProblemError(f"A Simplex is limited to {MOST_SHARES:,} shares.")
        return self._dirichlet or self._on_fractions

    @cached_property
    def log_prior(self) -> Node:
        if not self.statement.has_prior:
            return Number(0.0)
        with naming("the prior"):
            node = traced(
                self.support.names, column_or_node(self.statement.given_prior, self.support.names)
            )
        return node if self.statement.prior is None else call("log", node)

    def _form(self, node: Node) -> Array | None:
        """Its coefficients, if it is a sum of the shares' logarithms and a constant."""
        places = {
            frozenset({(call("log", Name(name)), 1)}): at
            for at, name in enumerate(self.support.names)
        } | {ONE: -1}
        terms = expand(
            with_logs_taken_apart(traced(self.support.names, node), is_product, lone=False)
        )
        form = np.zeros(len(places))
        for monomial, coefficient in terms.items():
            if monomial not in places:
                return None
            form[places[monomial]] = coefficient
        return form if np.isfinite(form).all() else None

    @cached_property
    def _dirichlet(self) -> DirichletDual | None:
        features = [part.feature for item in self.requirements for part in item.parts]
        forms, targets = [*map(self._form, (*features, self.log_prior))], self.layout.targets()
        if self.statement.is_capped or any(form is None for form in forms):
            return None
        stack = np.array(forms)
        stack[:-1, -1] -= targets.centres
        return DirichletDual(stack[:-1], stack[-1], targets.moved(targets.centres))

    @cached_property
    def _on_fractions(self) -> QuadratureBackend:
        if (count := len(self.support.names)) > max(ORDERS) + 1:
            raise ProblemError(
                f"There are {count} shares. The limit is {max(ORDERS) + 1}, unless every feature, "
                "and "
                "the log of the prior, is a sum of their logarithms."
            )
        sticks = Sticks(tuple(self.support.names))

        def rewritten(item: Requirement) -> Requirement:
            with naming(item.relation):
                parts = tuple(
                    part._replace(feature=sticks.rewritten(part.feature)) for part in item.parts
                )
                thresholds = {sticks.rewritten(tail): t for tail, t in item.thresholds.items()}
                condition = item.condition and sticks.rewritten(item.condition)
                return replace(
                    item,
                    subject=sticks.rewritten(item.subject),
                    parts=parts,
                    condition=condition,
                    thresholds=thresholds,
                )

        with naming("the prior"):
            log_prior = Statistic(call("+", sticks.rewritten(self.log_prior), sticks.log_jacobian))
        constraints = tuple(map(rewritten, self.requirements))
        return QuadratureBackend(
            replace(
                self.statement,
                support=sticks.region,
                constraints=constraints,
                prior=None,
                log_prior=log_prior,
            ),
            wording=self.layout,
        )

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        few = len(self.support.names) <= max(ORDERS) + 1
        if self._dirichlet and not (method == "cvxpy" and few):
            with suppress(*[GaveUpError] * few):
                return self._closed_form(self._dirichlet, tol)
        found = self._on_fractions.solve(method, tol)
        return replace(
            found,
            backend=self,
            distribution=BrokenStick(Sticks(tuple(self.support.names)), found.distribution),
        )

    def _closed_form(self, dual: DirichletDual, tol: float) -> Answer:
        start = np.zeros(len(dual.forms))
        if dual.alpha(start).min() <= 0 and len(start):  # the prior has no finite sum
            start = np.linalg.lstsq(dual.forms[:, :-1].T, (1 - dual.alpha(start)).clip(0))[0]
            start[np.isinf(dual.targets.pressed(start))] = 0.0
        if (edges := dual.alpha(start) <= 0).any():
            if dual.forms[:, :-1][:, edges].any(axis=0).all():
                raise ConvergenceError("No η was found that gives this prior a finite sum.")
            raise UnboundedError(
                "The entropy has no upper bound: the prior has no finite sum near an edge, and no "
                "constraint keeps the mass from it."
            )
        eta = Search(dual, tol, patient=True).run(start).point
        level, means, covariance = dual.at(eta, Detail())
        assert covariance is not None
        divergence = float(eta @ means - level)
        deviations = LEAST_DEVIATION * np.sqrt(abs(covariance.diagonal()))
        certificate = judge(dual.targets, eta, means, deviations, divergence, tol)
        checked = Checked(
            eta,
            level,
            targets=dual.targets,
            means=means,
            divergence=divergence,
            certificate=certificate,
        )
        if checked.passed:
            return self.finished(
                checked, DirichletDistribution(self.support.names, dual.alpha(eta))
            )
        for direction in (eta * (abs(eta) > abs(eta).max() / 1e3), eta):
            if dual.refutes(direction):
                positions = np.unique(self.layout.owners[direction != 0]).tolist()
                raise InfeasibleError(
                    f"{self.layout.texts(positions)} cannot "
                    f"hold{' together' * (len(positions) > 1)}: "
                    "the shares' geometric means would add up to more than 1.",
                    positions,
                )
        raise GaveUpError(checked, "no Dirichlet distribution met the targets")

    def posed(self) -> Program:
        return self._on_fractions.posed()

    def sketch(self) -> Program:
        return self._on_fractions.sketch()

    def dual(self, answer: Answer) -> Dual:
        return (
            self._dirichlet if self._dirichlet and answer.program is None else super().dual(answer)
        )

    def mean_range(self, feature: Node) -> tuple[float, float]:
        return self._on_fractions.mean_range(Sticks(tuple(self.support.names)).rewritten(feature))
