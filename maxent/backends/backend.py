"""What every way of summing over outcomes offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.pipeline import GaveUpError
from maxent.backends.recentring import recentring
from maxent.backends.statement import Statement
from maxent.certify.gate import Checked
from maxent.certify.statement import statement_miss
from maxent.certify.tangency import is_at_a_pole, tangency_miss, tangent_statement_miss
from maxent.core.dual import Dual, dual_of
from maxent.core.program import Program
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ConvergenceError, InfeasibleError, ProblemError, shorten
from maxent.language.constraints import Relation
from maxent.language.linear import Requirement, linearise
from maxent.language.margin import Margin
from maxent.language.tree import Node, show
from maxent.solvers.conic.functions import ConstraintFunction, constraints_of
from maxent.solvers.conic.posing import Posed, cvxpy_lock

Stated = Requirement | Margin


@dataclass(frozen=True, eq=False)
class Backend(ABC):
    """A statement, compiled. It is complete once it is made, and never changes."""

    statement: Statement

    def __post_init__(self) -> None:
        if self.is_ready:
            self.compile()

    @property
    def is_ready(self) -> bool:
        """False if a constraint is not linear in p. It then serves a search, with its prior."""
        return not any(item.is_free for item in self.requirements)

    def restated(self, stated: Sequence[Stated]) -> Self:
        """The same support and prior, under constraints that are already linear."""
        constraints = (*stated, *self.functions)
        return replace(
            self, statement=replace(self.statement, constraints=constraints, features_of=None)
        )

    @abstractmethod
    def compile(self) -> object:
        """Work out now whatever bad input could make fail."""

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def prior(self) -> Distribution | None:
        """The normalised prior, if it has a finite sum."""

    @property
    @abstractmethod
    def log_prior_total(self) -> float: ...

    @abstractmethod
    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        """It may raise GaveUpError, which `solve` puts into words."""

    @abstractmethod
    def posed(self) -> Program:
        """The Program that CVXPY is given."""

    @property
    def support(self) -> Any:
        return self.statement.support

    @cached_property
    def _constraints(self) -> tuple[list[Stated], list[ConstraintFunction]]:
        items: list[Relation | Stated] = []
        functions = []
        for item in self.statement.constraints:
            linear = self.relations_of(item) if callable(item) else [item]
            items += linear or []
            functions += [item] if callable(item) and linear is None else []
        relations = [item for item in items if isinstance(item, Relation)]
        requirements = iter(linearise(relations, self.under_prior))
        return [next(requirements) if isinstance(i, Relation) else i for i in items], functions

    @property
    def stated(self) -> list[Stated]:
        """The constraints in linear form, with numbers for targets."""
        return self._constraints[0]

    @property
    def requirements(self) -> list[Requirement]:
        return [item for item in self.stated if isinstance(item, Requirement)]

    @property
    def functions(self) -> list[ConstraintFunction]:
        """The constraints on p that only CVXPY can take."""
        return self._constraints[1]

    def relations_of(self, function: ConstraintFunction) -> Sequence[Relation | Margin] | None:
        raise ProblemError(
            "A constraint written in CVXPY needs a finite support, or a table in memory."
        )

    def under_prior(self, node: Node) -> Any:
        if self.prior is None:
            raise ProblemError("prior(...) has no value here: the prior has no finite sum.")
        return self.prior.statistic(node)

    def solve(
        self, method: str = "auto", tol: float = DEFAULT_TOL, start: Answer | None = None
    ) -> Answer:
        if method == "newton" and self.functions:
            raise ProblemError('These constraints on p need method="cvxpy" or "auto".')
        if start is not None and len(start.eta) != len(self.layout.owners):
            raise ProblemError("start must be the answer to a problem with the same features.")
        two_sided = (item for item in self.requirements if item.relation.sides[2:])
        if any(np.any(np.asarray(item.lower) > np.asarray(item.upper)) for item in two_sided):
            for at, entry in enumerate(self.layout.entries):
                if entry.lower > entry.upper:
                    complaint = "cannot hold: the lower bound is above the upper."
                    raise InfeasibleError(f"{shorten(entry.text)} {complaint}", [at])
        try:
            with np.errstate(all="ignore"):
                if all(not item.is_free for item in self.requirements) and (
                    central := recentring(self)
                ):
                    return central.solve(self, method, tol)
                return self.answer(method, tol, start)
        except GaveUpError as failure:
            raise gave_up(failure, self.layout) from None

    def finished(
        self, checked: Checked, distribution: Distribution, judged: Distribution | None = None
    ) -> Answer:
        """The gate's last step: constraints that were rewritten to be linear, as they were stated.

        They are judged on `judged` where that stands for the distribution on finer nodes.
        """
        layout, judged = self.layout, judged or distribution
        if not all(item.is_plain for item in self.requirements):
            units = layout.by_entry(checked.certificate.units)
            gives = layout.by_entry(checked.targets.give(checked.eta))
            rewritten = (pair for pair in enumerate(layout.entries) if not pair[1].is_plain)
            stated = [(at, entry.requirement) for at, entry in rewritten if entry.requirement]
            for at, item in stated:
                # The linear form of E[f | c] == b holds when P[c] is 0, but then it says nothing.
                if item.condition is not None and not judged.allows(item.condition):
                    raise self.emptied_condition(at, item.condition)
            means = layout.by_entry(checked.means + checked.targets.origin)
            measured = [(item, units[at], gives[at]) for at, item in stated if not item.tangent]
            tangents = [(item, means[at], gives[at]) for at, item in stated if item.tangent]
            tol = checked.certificate.tol
            miss = max(
                statement_miss(measured, judged.statistics, tol),
                tangent_statement_miss(tangents, judged.statistics, tol),
            )
            if is_at_a_pole([item for _, item in stated], judged.statistics, DEFAULT_TOL):
                miss = np.inf
            etas = layout.by_entry(checked.eta)
            drift = tangency_miss([(item, etas[at]) for at, item in stated], judged.statistics)
            drift += checked.certificate.stationarity
            if not (checked := checked.amended(statement=miss, stationarity=drift)).passed:
                raise GaveUpError(checked, "a constraint is not met in the form stated")
        return Answer(**vars(checked), backend=self, distribution=distribution)

    def emptied_condition(self, position: int, condition: Node) -> InfeasibleError:
        text = shorten(self.layout.entries[position].text)
        message = f"{text} cannot hold: it would leave {shorten(show(condition))} no probability."
        return InfeasibleError(message, [position])

    def sketch(self) -> Program:
        """A Program to draw from, which exists even when the problem has no answer."""
        return self.posed()

    def prior_means(self) -> Array | None:
        """E[φ] under the prior, by feature, where one pass gives them all."""
        return None

    def dual(self, answer: Answer) -> Dual:
        """A(η) and its derivatives, without any ratio bounds."""
        return dual_of(replace(answer.posed, normaliser=answer.posed.normaliser.uncapped()))

    @abstractmethod
    def covariance(self, answer: Answer) -> Array:
        """Cov[φ] under the answer, by feature."""

    def mean_range(self, feature: Node) -> tuple[float, float]:
        """The least and greatest E[feature] that the hard constraints allow."""
        raise ProblemError("bounds needs the outcomes in memory.")

    def conditional_range(self, feature: Node, condition: Node) -> tuple[float, float]:
        raise ProblemError("bounds on a conditional needs a finite support, or a table in memory.")

    def to_cvxpy(self) -> Any:
        with cvxpy_lock:
            return Posed(
                self.posed(), standardise=False, further=partial(constraints_of, self.functions)
            ).problem


def gave_up(failure: GaveUpError, layout: Layout) -> ConvergenceError:
    certificate = failure.last.certificate
    misses = layout.series(certificate.misses[: len(layout.owners)], "miss")
    worst = ""
    if len(misses) and np.isfinite(misses).all():
        at = int(np.argmax(abs(misses)))
        text = shorten(layout.entries[at].text)
        worst = f" The largest miss is {misses.iloc[at]:.3g}, on {text}."
    return ConvergenceError(
        f"The solver gave up: {failure.reason} (certificate {certificate}).{worst} This does not "
        "show that the problem has no answer. Try a looser tol, or features that are less nearly "
        "dependent, such as powers of a centred variable.",
        misses,
    )
