"""Problems on listed outcomes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.convex import solve_with
from maxent.backends.pipeline import NotFiniteError, OutOfReachError, require_finite, solve_program
from maxent.backends.refusals import Conflict
from maxent.certify.gate import Checked
from maxent.core.dual import Detail, LogPartition, dual_of
from maxent.core.normalisers import FreeTotal, Normaliser
from maxent.core.program import LARGEST_FEATURE, Multipliers, Program
from maxent.errors import InfeasibleError, ProblemError
from maxent.features.rows import Chunk, Rows
from maxent.features.shifted import shifted
from maxent.supports.finite import Outcomes


@dataclass(frozen=True, eq=False)
class ListedBackend(Backend):
    """Outcomes that make one fixed Program, in memory or not."""

    @abstractmethod
    def features(self) -> tuple[Rows, Layout]: ...

    @property
    @abstractmethod
    def totals(self) -> Normaliser:
        """One, or one for each group."""

    @property
    @abstractmethod
    def group_keys(self) -> pd.Index:
        """Of the groups that the prior allows."""

    @abstractmethod
    def levels(self, name: str) -> pd.Index | None:
        """The labels that a variable has; None if it holds numbers."""

    @abstractmethod
    def unusable(self) -> ProblemError | None:
        """The error for a feature that is not finite, if one can be found."""

    @abstractmethod
    def distribution(self, checked: Checked) -> Distribution: ...

    def compile(self) -> Program:
        return self.program.centred

    @cached_property
    def _compiled(self) -> tuple[Program, Layout]:
        (rows, layout), bounds = self.features(), self.statement.ratio_bounds
        normaliser = FreeTotal() if self.statement.free_total else self.totals
        normaliser = normaliser.within(bounds, rows.log_prior_total) if bounds else normaliser
        return Program(rows, layout.targets(), normaliser.limited(self.statement.p_bounds)), layout

    @property
    def program(self) -> Program:
        """As it was stated, which is what the gate takes."""
        return self._compiled[0]

    @property
    def layout(self) -> Layout:
        return self._compiled[1]

    @property
    def log_prior_total(self) -> float:
        return self.program.rows.log_prior_total

    def prior_means(self) -> Array:
        program = replace(self.program.centred, normaliser=Normaliser())
        means = LogPartition(program).at(np.zeros(program.rows.width), None).gradient
        return np.asarray(means + program.targets.origin)

    def _not_finite(self) -> ProblemError:
        return self.unusable() or ProblemError(
            f"A feature is everywhere below {1 / LARGEST_FEATURE:g} in size, or is not a "
            "number where the prior is zero. Change its units, or its values there."
        )

    def posed(self) -> Program:
        try:
            require_finite(self.program.centred)
        except NotFiniteError:
            raise self._not_finite() from None
        return self.program.centred

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        try:
            if self.functions:
                checked = solve_with(self.program, self.functions, tol)
            else:
                checked = solve_program(self.program, method, tol, start)
        except NotFiniteError:
            raise self._not_finite() from None
        except OutOfReachError as failure:
            raise self._infeasible(failure) from None
        return self.finished(checked, self.distribution(checked))

    def _infeasible(self, failure: OutOfReachError) -> InfeasibleError:
        if failure.program.rows.width == self.program.rows.width:
            with self.program.rows.working():
                outcomes = self.support if isinstance(self.support, Outcomes) else None
                return Conflict(failure, self.layout, outcomes).error()
        owners = self.layout.owners
        weights = np.sum([abs(d.weights) for d in (*failure.faces, failure.proof.direction)], 0)
        positions = np.unique(owners[weights[: len(owners)] != 0]).tolist()
        texts = self.layout.texts(positions) or "p being a distribution that the prior allows"
        return InfeasibleError(
            f"The constraints written in CVXPY cannot hold together with {texts}.", positions
        )

    def covariance(self, answer: Answer) -> Array:
        program, means, p = answer.posed, answer.means, answer.p
        if answer.exponential and program.normaliser.is_conditional:
            return np.asarray(dual_of(program).at(answer.eta, Detail()).hessian)
        found = Multipliers(answer.eta, answer.level)

        def gram(chunk: Chunk) -> Array:
            weights = np.exp(found.log_p(program.normaliser, chunk)) if p is None else p[chunk.span]
            return shifted(chunk.features, means).gram(weights)

        return np.asarray(sum(program.rows.map(gram)))
