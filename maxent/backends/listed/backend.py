"""Problems on listed outcomes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.backend import Solved, Space, as_stated, require_possible_conditions
from maxent.backends.distribution import Distribution
from maxent.backends.listed.convex import solve_with
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.listed.features import (
    Stated,
    compile_features,
    read_log_prior,
    unusable_feature,
)
from maxent.backends.pipeline import (
    Answer,
    GaveUpError,
    NotFiniteError,
    OutOfReachError,
    require_finite,
    solve_program,
)
from maxent.core.dual import LogPartition
from maxent.core.program import LARGEST_FEATURE, Program, log_probabilities
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.features.rows import LocalRows, exponentiate
from maxent.language.logarithm import refuse_underflow
from maxent.solvers.conic.functions import ConstraintFunction
from maxent.supports.finite import Outcomes


class ListedSpace(Space):
    """Outcomes that make one fixed Program, in memory or not."""

    stated: Program
    functions: Sequence[ConstraintFunction] = ()  # constraints on p that only CVXPY can take

    @abstractmethod
    def unusable(self) -> ProblemError | None:
        """The error for a feature that is not finite, if one can be found."""

    @abstractmethod
    def distribution(self, answer: Answer) -> Distribution: ...

    @abstractmethod
    def require_conditions(self, answer: Answer, distribution: Distribution) -> None: ...

    @property
    def program(self) -> Program:
        return self.stated.centred

    @property
    def log_prior_total(self) -> float:
        return self.stated.rows.log_prior_total

    def prior_means(self) -> Array:
        found = LogPartition(self.program).at(np.zeros(self.program.rows.width), None)
        return np.asarray(found.gradient + self.program.targets.origin)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the solver's failures into errors in the user's words."""
        try:
            yield
        except NotFiniteError:
            raise self.unusable() or ProblemError(
                f"A feature is everywhere below {1 / LARGEST_FEATURE:g} in size, or is not a "
                "number where the prior is zero. Change its units, or its values there."
            ) from None
        except OutOfReachError as failure:
            raise self._infeasible(failure) from None
        except GaveUpError as failure:
            from maxent.backends.refusals import gave_up

            raise gave_up(failure, self.layout) from None

    def posed(self) -> Program:
        with self.explaining():
            require_finite(self.program)
        return self.program

    def solve(self, method: str, tol: float, start: Solved | None) -> Solved:
        with self.explaining():
            if self.functions:
                answer = solve_with(self.stated, self.functions, tol)
            else:
                answer = solve_program(self.stated, method, tol, start.answer if start else None)
            distribution = self.distribution(answer)
            self.require_conditions(answer, distribution)
            targets = answer.program.targets
            checked = as_stated(self.layout, targets, answer.checked, distribution)
        return Solved(self.layout, targets, checked, distribution, replace(answer, checked=checked))

    def _infeasible(self, failure: OutOfReachError) -> InfeasibleError:
        from maxent.backends.refusals import Conflict

        if failure.program.rows.width == self.program.rows.width:
            listed = self.support if isinstance(self.support, Outcomes) else None
            with np.errstate(all="ignore"), self.program.rows.working():
                return Conflict(failure, self.layout, listed).error()
        owners = self.layout.owners
        weights = np.sum([abs(d.weights) for d in (*failure.faces, failure.proof.direction)], 0)
        positions = np.unique(owners[weights[: len(owners)] != 0]).tolist()
        texts = listing(self.layout.entries[at].text for at in positions)
        return InfeasibleError(
            "The constraints written in CVXPY cannot hold together with "
            f"{texts or 'p being a distribution that the prior allows'}.",
            positions,
        )


class FiniteSpace(ListedSpace):
    support: Outcomes

    def __init__(
        self,
        outcomes: Outcomes,
        prior: Any,
        log_prior: Any,
        ratio_bounds: tuple[float, float] | None,
    ) -> None:
        self.support, self.ratio_bounds = outcomes, ratio_bounds
        self.may_underflow = prior is not None and not isinstance(prior, str)
        self.log_prior = read_log_prior(outcomes, prior, log_prior)

    @cached_property
    def prior(self) -> FiniteDistribution:
        size = self.support.size
        weights = (
            np.ones(size) if self.log_prior is None else exponentiate(self.log_prior, keep=True)[1]
        )
        return FiniteDistribution(self.support, weights / weights.sum())

    def state(self, stated: Sequence[Stated]) -> None:
        chunk, self.layout = compile_features(self.support, stated, self.log_prior)
        self.stated = Program.build(LocalRows(chunk), self.layout.targets(), self.ratio_bounds)

    def unusable(self) -> ProblemError | None:
        return unusable_feature(self.support, self.layout, self.log_prior)

    def distribution(self, answer: Answer) -> Distribution:
        assert answer.checked.p is not None
        if self.log_prior is not None and self.may_underflow:
            refuse_underflow(self.log_prior, answer.checked.p)
        program = answer.program
        logs = partial(log_probabilities, answer.checked.multipliers, program.caps, program.local)
        return FiniteDistribution(
            self.support, answer.checked.p, logs if answer.exponential else None
        )

    def require_conditions(self, answer: Answer, distribution: Distribution) -> None:
        try:
            require_possible_conditions(self.layout, distribution)
        except InfeasibleError as error:
            from maxent.backends.refusals import emptied_condition

            raise emptied_condition(
                self.program, self.layout, self.support, error.conflict[0]
            ) from None
