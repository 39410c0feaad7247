"""Problems on listed outcomes."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.core.certificate import log_probabilities
from maxent.core.dual import LogPartition
from maxent.core.program import Program
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.features.rows import LocalRows, exponentiate
from maxent.language.evaluate import Evaluator
from maxent.model.compile import Stated, compile_features, read_log_prior, unusable_feature
from maxent.model.distribution import Distribution
from maxent.model.finite_distribution import FiniteDistribution
from maxent.model.space import Solved, Space
from maxent.solvers.conic.further import Writer, solve_with
from maxent.solvers.pipeline import (
    Answer,
    GaveUpError,
    NotFiniteError,
    OutOfReachError,
    require_finite,
    solve_program,
)
from maxent.supports.finite import Outcomes


class FiniteSpace(Space):
    support: Outcomes
    program: Program

    def __init__(
        self,
        outcomes: Outcomes,
        prior: Any,
        log_prior: Any,
        ratio_bounds: tuple[float, float] | None,
    ) -> None:
        self.support, self.ratio_bounds = outcomes, ratio_bounds
        self.log_prior = read_log_prior(outcomes, prior, log_prior)
        self.writers: list[Writer] = []

    @cached_property
    def prior(self) -> FiniteDistribution:
        size = self.support.size
        weights = np.ones(size) if self.log_prior is None else exponentiate(self.log_prior.copy())[1]
        return FiniteDistribution(self.support, weights / weights.sum())

    @property
    def log_prior_total(self) -> float:
        return self.program.rows.log_prior_total

    def state(self, stated: Sequence[Stated]) -> None:
        features, self.layout = compile_features(self.support, stated, self.log_prior)
        rows = LocalRows(features, self.log_prior)
        with np.errstate(all="ignore"):
            self.program = Program.build(rows, self.layout.targets(), self.ratio_bounds)

    def posed(self) -> Program:
        try:
            require_finite(self.program)
        except NotFiniteError:
            raise self.unusable() from None
        return self.program

    def unusable(self) -> ProblemError:
        return unusable_feature(self.support, self.layout, self.log_prior)

    def prior_means(self) -> Array:
        found = LogPartition(self.program).at(np.zeros(self.program.rows.width), None)
        return np.asarray(found.gradient + self.program.targets.origin)

    def solve(self, method: str, tol: float, start: Solved | None) -> Solved:
        try:
            if self.writers:
                answer = solve_with(self.program, self.writers, tol)
            else:
                answer = solve_program(self.program, method, tol, start and start.answer)
        except NotFiniteError:
            raise self.unusable() from None
        except OutOfReachError as failure:
            raise self._infeasible(failure) from None
        except GaveUpError as failure:
            from maxent.model.refusals import gave_up

            raise gave_up(failure, self.layout) from None
        distribution = self.distribution(answer)
        self.require_conditions(answer)
        return Solved(self.layout, answer.program.targets, answer.checked, distribution, answer)

    def distribution(self, answer: Answer) -> Distribution:
        assert answer.checked.p is not None
        answer.checked.p.flags.writeable = False
        program = answer.program
        logs = partial(log_probabilities, answer.checked.multipliers, program.caps, program.local)
        return FiniteDistribution(self.support, answer.checked.p, logs if answer.exponential else None)

    def _infeasible(self, failure: OutOfReachError) -> InfeasibleError:
        from maxent.model.refusals import Conflict

        if failure.program.rows.width == self.program.rows.width:
            return Conflict(failure, self.layout, self.support).error()
        owners = self.layout.owners
        weights = np.sum([abs(d.weights) for d in (*failure.faces, failure.proof.direction)], 0)
        positions = np.unique(owners[weights[: len(owners)] != 0]).tolist()
        texts = listing(self.layout.entries[at].text for at in positions)
        return InfeasibleError(
            "The constraints written in CVXPY cannot hold together with "
            f"{texts or 'p being a distribution that the prior allows'}.",
            positions,
        )

    def require_conditions(self, answer: Answer) -> None:
        """A conditional moment means nothing once its condition is forced to probability 0."""
        if all(getattr(group.stated, "condition", None) is None for group in self.layout.groups):
            return
        from maxent.model.refusals import emptied_condition

        possible = answer.program.local.log_h > -np.inf
        for position, entry in enumerate(self.layout.entries):
            condition = entry.requirement and entry.requirement.condition
            if condition is not None:
                holds = self.support.flat(Evaluator(self.support)(condition))
                if not holds[possible].any():
                    raise emptied_condition(
                        self.program, self.layout, self.support, position, condition
                    )
