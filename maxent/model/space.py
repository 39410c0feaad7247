"""A support with its prior: the part of a problem that knows how to become a Program."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.certify.gate import Checked
from maxent.core.dual import Detail, Dual, LogPartition
from maxent.core.program import Program, Targets, log_probabilities
from maxent.errors import InfeasibleError, shorten
from maxent.features.rows import Chunk
from maxent.language.tree import show
from maxent.model.compile import Stated
from maxent.model.distribution import Distribution
from maxent.model.layout import Layout
from maxent.solvers.pipeline import Answer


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
        program, found = self.answer.program, self.checked
        means = found.means

        def gram(chunk: Chunk) -> Array:
            p = np.exp(log_probabilities(found.multipliers, program.caps, chunk))
            return chunk.features.gram(p if found.p is None else found.p[chunk.span])

        return np.asarray(sum(program.rows.map(gram)) - np.outer(means, means))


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
        if condition is not None and not distribution.average(condition):
            raise InfeasibleError(
                f"{shorten(entry.text)} cannot hold: it would leave {shorten(show(condition))} no "
                "probability.",
                [position],
            )
