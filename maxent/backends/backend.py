"""A support with its prior: the part of a problem that knows how to become a Program."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.features import Stated
from maxent.backends.pipeline import Answer, GaveUpError
from maxent.certify.gate import Checked
from maxent.certify.statement import with_statement
from maxent.core.dual import Detail, Dual, LogPartition
from maxent.core.program import Program, Targets, log_probabilities
from maxent.errors import InfeasibleError, ProblemError, shorten
from maxent.features.rows import Chunk
from maxent.language.tree import Node, show


@dataclass(frozen=True, eq=False)
class Solved:
    """A certified distribution. `answer` is None when it came in closed form, with no Program."""

    layout: Layout
    targets: Targets
    checked: Checked
    distribution: Distribution
    answer: Answer | None
    closed_form: Dual | None = None

    @property
    def dual(self) -> Dual:
        """A(η) and its derivatives, without any ratio bounds."""
        if self.answer is not None:
            return LogPartition(self.answer.program)
        assert self.closed_form is not None
        return self.closed_form

    def covariance(self) -> Array:
        """Cov[φ] under the answer, by feature."""
        if self.answer is None:
            return np.asarray(self.dual.at(self.checked.multipliers.eta, Detail()).hessian)
        if hasattr(self.distribution, "integrand"):
            return self.distribution.covariance()
        program, found = self.answer.program, self.checked
        means = found.means

        def gram(chunk: Chunk) -> Array:
            p = np.exp(log_probabilities(found.multipliers, program.caps, chunk))
            features, moved = chunk.features.moved(means)
            p = p if found.p is None else found.p[chunk.span]
            first, left = features.transposed_times(p), means - moved
            crossed = np.outer(first - p.sum() * left / 2, left)
            return np.asarray(features.gram(p) - crossed - crossed.T)

        return np.asarray(sum(program.rows.map(gram)))


class Space(ABC):
    support: Any
    layout: Layout

    @property
    @abstractmethod
    def prior(self) -> Distribution | None:
        """The normalised prior, if it has a finite sum."""

    @property
    @abstractmethod
    def log_prior_total(self) -> float: ...

    @abstractmethod
    def state(self, stated: Sequence[Stated]) -> None:
        """Take the constraints, once their targets are numbers."""

    @abstractmethod
    def solve(self, method: str, tol: float, start: Solved | None) -> Solved: ...

    @abstractmethod
    def posed(self) -> Program:
        """The Program that CVXPY is given."""

    def under_prior(self, node: Node) -> Any:
        if self.prior is None:
            raise ProblemError("prior(...) has no value here: the prior has no finite sum.")
        return self.prior.statistic(node)

    def sketch(self) -> Program:
        """A Program to draw from, which exists even when the problem has no answer."""
        return self.posed()

    def prior_means(self) -> Array | None:
        """E[φ] under the prior, by feature, where one pass gives them all."""
        return None


def require_possible_conditions(layout: Layout, distribution: Distribution) -> None:
    """The linear form of E[f | c] == b holds when P[c] is 0, but then it says nothing."""
    if all(getattr(group.stated, "condition", None) is None for group in layout.groups):
        return
    for position, entry in enumerate(layout.entries):
        condition = entry.requirement.condition if entry.requirement else None
        if condition is not None and not distribution.allows(condition):
            raise InfeasibleError(
                f"{shorten(entry.text)} cannot hold: it would leave {shorten(show(condition))} no "
                "probability.",
                [position],
            )


def as_stated(
    layout: Layout, targets: Targets, checked: Checked, distribution: Distribution
) -> Checked:
    """The gate's last step, for the constraints that had to be rewritten to make them linear."""
    if all(getattr(group.stated, "is_plain", True) for group in layout.groups):
        return checked
    certificate, gives = (
        checked.certificate,
        layout.by_entry(targets.softness * checked.multipliers.eta),
    )
    units = layout.by_entry(certificate.units)
    stated = [
        (entry.requirement, units[at], gives[at])
        for at, entry in enumerate(layout.entries)
        if entry.requirement and not entry.is_plain
    ]
    checked = replace(
        checked, certificate=with_statement(certificate, stated, distribution.statistics)
    )
    if not checked.certificate.passed:
        raise GaveUpError(checked, "the answer does not meet a constraint in the form stated")
    return checked
