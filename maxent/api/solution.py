"""A certified answer, in the user's terms."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.arrays import Array
from maxent.backends.answer import Answer, Boundary
from maxent.backends.duals import ConicDuals
from maxent.backends.statement import Constraints
from maxent.certify.certificate import Certificate
from maxent.errors import ProblemError
from maxent.language.constraints import Feature
from maxent.report.summary import Printable, Summary, summarise

if TYPE_CHECKING:
    from maxent.api.problem import Problem
    from maxent.families.base import Named
    from maxent.report.document import Derivation


class Solution(Printable):
    """The answer to a `Problem`. It stands where a frozen scipy.stats distribution would.

    Example:
        >>> waits = maxent.solve(maxent.Interval(0), "E[x] == 2")
        >>> waits.family, round(waits.expect("P[x > 2]"), 4)
        (Exponential(rate=0.5), 0.3679)
    """

    def __init__(self, problem: "Problem", answer: Answer) -> None:
        self._problem, self._answer, self._distribution = problem, answer, answer.distribution

    @property
    def problem(self) -> "Problem":
        """What it is the answer to."""
        return self._problem

    @property
    def status(self) -> str:
        """`optimal`, or `boundary` when outcomes that the prior allows are forced to zero."""
        return self._answer.status

    @property
    def method(self) -> str:
        """The route that produced it: `cvxpy` or `newton`."""
        return self._answer.method

    @property
    def certificate(self) -> Certificate:
        """The checked residuals and duality gap."""
        return self._answer.certificate

    @property
    def p(self) -> Any:
        """The probabilities of listed outcomes, in their order; lazy on Dask."""
        return self._distribution.probabilities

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
    def entropy(self) -> float:
        """−Σ p log p, or −∫ p log p, in nats."""
        return self._distribution.entropy

    @property
    def kl(self) -> float:
        """The divergence from the normalised prior, in nats; NaN if that has no finite sum."""
        return self._answer.kl

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size, 1 / Σ p²; NaN unless the outcomes are listed."""
        return self._distribution.ess

    @property
    def constraints(self) -> pd.DataFrame:
        """`constraint`, `target` (a band's nearer end), `prior`, `achieved`, `eta` and `binds`."""
        return self._answer.constraints

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Cov[φ] under the answer, which is ∇²A."""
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

    def expect(self, f: Feature) -> Any:
        """E[f] for an expression, a callable or an array; or moments, such as "Corr[x, y]"."""
        return self._distribution.expect(f, self._answer.backend.under_prior)

    def _log_density(self, points: ArrayLike, *, continuous: bool) -> Any:
        if continuous != self._distribution.continuous:
            kind, use = ("discrete", "pmf") if continuous else ("continuous", "pdf")
            raise ProblemError(f"This distribution is {kind}: use {use} or log{use}.")
        return self._distribution.log_density(points)

    def pmf(self, x: ArrayLike) -> Any:
        """The probability of values; for a product, of points as rows; for a table, of labels."""
        return np.exp(self.logpmf(x))

    def pdf(self, x: ArrayLike) -> Any:
        """The density at values, or at points as rows."""
        return np.exp(self.logpdf(x))

    def logpmf(self, x: ArrayLike) -> Any:
        """log `pmf`, finite even where that underflows."""
        return self._log_density(x, continuous=False)

    def logpdf(self, x: ArrayLike) -> Any:
        """log `pdf`, likewise."""
        return self._log_density(x, continuous=True)

    def cdf(self, x: ArrayLike) -> Any:
        """P[X ≤ x]; for a product, in every variable at once."""
        return self._distribution.tail(x, upper=False)

    def sf(self, x: ArrayLike) -> Any:
        """The complement of `cdf`."""
        return self._distribution.tail(x, upper=True)

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`, for one variable."""
        return self._distribution.quantiles(q, upper=False)

    def isf(self, q: ArrayLike) -> Any:
        """The inverse of `sf`, for one variable."""
        return self._distribution.quantiles(q, upper=True)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random outcomes: an array for one variable, and a DataFrame for several."""
        shape = () if size is None else tuple(np.atleast_1d(size))
        if any(not isinstance(length, np.integer) or length < 0 for length in shape):
            raise ProblemError(f"size must be a whole number, or a tuple of them, not {size!r}.")
        drawn = self._distribution.draw(math.prod(shape), np.random.default_rng(random_state))
        return drawn if isinstance(drawn, pd.DataFrame) else drawn.reshape(shape)[()]

    def mean(self) -> Any:
        """A number for one variable, and a Series for several."""
        return self._distribution.by_variable("E")

    def var(self) -> Any:
        """The variance, likewise."""
        return self._distribution.by_variable("Var")

    def std(self) -> Any:
        """The standard deviation, likewise."""
        return self._distribution.by_variable("Std")

    def to_frame(self) -> pd.DataFrame:
        """The outcomes with their probabilities; for an infinite support, a grid over the mass."""
        return self._distribution.frame()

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


def answer_of(solution: Solution) -> Answer:
    return solution._answer
