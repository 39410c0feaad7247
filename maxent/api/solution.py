"""A certified answer, in the user's terms."""

import numbers
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.api.frozen import Frozen
from maxent.arrays import Array
from maxent.backends.answer import Answer, Boundary
from maxent.backends.duals import ConicDuals
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.prediction import log_density_at
from maxent.backends.mixture import divergence, mixed
from maxent.backends.statement import Constraints
from maxent.certify.certificate import Certificate
from maxent.errors import ProblemError
from maxent.language.constraints import Feature, column_or_node
from maxent.report.summary import Summary, summarise
from maxent.search.sensitivity import sensitivity
from maxent.supports.finite import Table
from maxent.supports.frames import as_pandas
from maxent.supports.partitions import Partitions

if TYPE_CHECKING:
    from maxent.api.problem import Problem
    from maxent.families.base import Named
    from maxent.report.document import Derivation


class Solution(Frozen):
    """The answer to a `Problem`. It also has the members of `Frozen`.

    Example:
        >>> waits = maxent.solve(maxent.Interval(0), "E[x] == 2")
        >>> waits.family, round(waits.expect("P[x > 2]"), 4)
        (Exponential(rate=0.5), 0.3679)
    """

    def __init__(self, problem: "Problem", answer: Answer) -> None:
        super().__init__(answer.distribution, answer.backend.under_prior)
        self._problem, self._answer = problem, answer

    @property
    def problem(self) -> "Problem":
        """What it is the answer to."""
        return self._problem

    @property
    def status(self) -> str:
        """`optimal`; `boundary` when outcomes that the prior allows are forced to zero; or
        `local` when the problem is not convex and no search has ruled out a better answer."""
        return self._answer.status

    @property
    def method(self) -> str:
        """The route that produced it: `cvxpy` or `newton`."""
        return self._answer.method

    @property
    def certificate(self) -> Certificate:
        """The checked residuals and duality gap."""
        return self._answer.certificate

    @cached_property
    def eta(self) -> pd.Series:
        """The natural parameters, one for each constraint, labelled by feature."""
        return pd.Series(self.eta_values, self._answer.layout.labels, name="eta", copy=True)

    @property
    def eta_values(self) -> Array:
        """`eta` as a plain array, which spares making the labels."""
        return self._answer.eta_values

    @property
    def log_partition(self) -> float:
        """A(η), with the prior as given."""
        return self._answer.log_partition

    @property
    def log_partitions(self) -> pd.Series:
        """With `within`: each group's own A, by group. `log_partition` is their mean."""
        answer, backend = self._answer, self._answer.backend
        if not isinstance(backend, ListedBackend) or backend.statement.within is None:
            raise ProblemError("Without within there is one A, which is log_partition.")
        return pd.Series(answer.log_partitions, backend.group_keys, name="log_partition")

    @property
    def kl(self) -> float:
        """The divergence from the normalised prior, in nats; NaN if that has no finite sum."""
        return self._answer.kl

    def _log_density(self, points: ArrayLike, *, continuous: bool) -> Any:
        support, rows = self._answer.backend.support, as_pandas(points)
        is_table = isinstance(support, Table | Partitions) and not support.lone
        if is_table and not continuous and isinstance(rows, pd.DataFrame | dict):
            with np.errstate(all="ignore"):
                return log_density_at(self._answer, rows)
        return super()._log_density(points, continuous=continuous)

    @property
    def constraints(self) -> pd.DataFrame:
        """`constraint`, `target` (a band's nearer end), `prior`, `achieved`, `eta` and `binds`."""
        return self._answer.constraints

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Cov[φ] under the answer, which is ∇²A. With groups, it is the covariance within them."""
        first = np.unique(self._answer.layout.owners, return_index=True)[1]
        matrix = self._answer.backend.covariance(self._answer)[np.ix_(first, first)]
        return pd.DataFrame(matrix, self.eta.index, self.eta.index)

    @property
    def boundary(self) -> Boundary | None:
        """What forced outcomes to zero (`constraints`, `emptied`, `finite_eta`), or None."""
        return self._answer.boundary

    @property
    def redundant(self) -> list[int]:
        """The positions of constraints that earlier ones imply."""
        return self._answer.redundant

    @property
    def cvxpy(self) -> ConicDuals | None:
        """What CVXPY returned, before the polish. None on the Newton route."""
        return self._answer.cvxpy

    @cached_property
    def family(self) -> "Named | None":
        """The named distribution that this answer is, or None."""
        from maxent.families.recognition import recognise

        return recognise(self._answer)

    @property
    def notes(self) -> list[str]:
        """What was chosen, where the answer is not unique."""
        return list(self._answer.search.choices) if self._answer.search else []

    def blend(self, confidence: float) -> "Blend":
        """confidence × this answer + (1 − confidence) × the prior: views that may be wrong."""
        if not (isinstance(confidence, numbers.Real) and 0 <= confidence <= 1):
            raise ProblemError(f"confidence lies from 0 to 1, not {confidence!r}.")
        return Blend(self, float(confidence))

    def sensitivity(self, f: Feature) -> pd.Series:
        """The slope of `expect(f)` in each target; NaN for one that cannot move alone."""
        node = column_or_node(f, self._distribution.names)
        with np.errstate(all="ignore"):
            slopes = sensitivity(self._problem._backend, self._answer, node)
        texts = [entry.text for entry in self._answer.layout.entries]
        return pd.Series(slopes + 0.0, texts, name="sensitivity")

    def resolve(self, constraints: Constraints) -> "Solution":
        """Solve again with moved targets, starting from this answer."""
        problem = self._problem.with_constraints(constraints)
        same = len(problem._backend.layout.owners) == len(self._answer.eta)
        conic = any(map(callable, problem._backend.statement.constraints))
        return problem.solve(
            "auto" if conic else "newton", self.certificate.tol, start=self if same else None
        )

    def plot(self, ax: Any = None) -> Any:
        """A matplotlib figure of the answer against the prior."""
        from maxent.report.plots import plot_answer

        return plot_answer(self._answer, ax).figure

    def explain(self, unit: Literal["nats", "bits"] = "nats") -> "Derivation":
        """The derivation, step by step, with this problem's own numbers."""
        from maxent.report.derivation import explain

        return explain(self._answer.backend, self._answer, unit)

    def _summary(self) -> Summary:
        return summarise(self._answer, self.family)


class Blend(Frozen):
    """An answer mixed with its prior. It has the members of `Frozen`, and no η.

    Example:
        >>> maxent.solve([0, 1], "E[x] == 0.9").blend(0.5).p
        array([0.3, 0.7])
    """

    def __init__(self, solution: Solution, confidence: float) -> None:
        answer = answer_of(solution)
        if (prior := answer.backend.prior) is None:
            raise ProblemError("A blend needs a prior with a finite sum.")
        super().__init__(mixed(answer.distribution, prior, confidence), answer.backend.under_prior)
        self._answer, self._prior, self._confidence = answer, prior, confidence

    @cached_property
    def kl(self) -> float:
        return divergence(self._distribution, self._prior)

    def _summary(self) -> Summary:
        entries = [entry for entry in self._answer.layout.entries if entry.subject is not None]
        values = self._distribution.statistics(
            [entry.subject for entry in entries if entry.subject]
        )
        table = pd.DataFrame({"view": [entry.text for entry in entries], "in the blend": values})
        heading = f"A blend on {self._answer.backend.support}, with confidence {self._confidence:g}"
        return Summary(heading, [], [table])


def answer_of(solution: Solution) -> Answer:
    return solution._answer
