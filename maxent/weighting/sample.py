"""The rows that are to be weighted, and the options that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.api.problem import Problem, backend_of, problem_of
from maxent.arrays import Array
from maxent.backends.statement import Statement
from maxent.errors import ProblemError
from maxent.supports.finite import Table
from maxent.weighting.calibration import Caps, rescaled
from maxent.weighting.columns import prior_called
from maxent.weighting.households import Households


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to be weighted, and how."""

    support: Any  # a Table, or Partitions
    weights: Any
    caps: Caps
    keep_missing: bool
    households: Households
    tol: float
    overall: float | None = None  # the population, where its groups' sizes are only estimated

    def evened(self, starts: Array) -> Array:
        """Replicates' starting weights, a column each, made ready as the sample's own were."""
        starts = self.households.shared(starts)
        return np.asarray(starts * (self.overall / starts.sum(axis=0)) if self.overall else starts)

    def problem(
        self, constraints: Sequence[Any], total: float, ratio_scale: float = 1.0
    ) -> Problem:
        statement = Statement.read(self.support, constraints, self.weights)
        bounds = rescaled(self.caps.ratio, ratio_scale)
        with prior_called("starting weight"):
            return problem_of(
                replace(statement, ratio_bounds=bounds, p_bounds=self.caps.on_p(total))
            )

    @cached_property
    def starting_total(self) -> float:
        return total_of_prior(self.problem((), 1.0))

    def table(self, needed_for: str) -> Table:
        if not isinstance(self.support, Table):
            raise ProblemError(f"{needed_for} needs the rows in memory.")
        return self.support


def total_of_prior(problem: Problem) -> float:
    total = np.exp(backend_of(problem).log_prior_total)
    return float(f"{total:.14g}")  # undo the logarithm's rounding
