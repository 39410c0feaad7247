"""A certified answer, in the user's terms."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.backend import Solved
from maxent.backends.distribution import Distribution
from maxent.backends.duals import ConicDuals, read_back
from maxent.backends.layout import Entry
from maxent.certify.certificate import Certificate
from maxent.errors import MaxEntError, ProblemError
from maxent.language.tree import is_moment, unconditioned
from maxent.report.summary import Printable, Summary, summarise

if TYPE_CHECKING:
    from maxent.api.problem import Problem


@dataclass(frozen=True, eq=False)
class Boundary:
    """Why some outcomes have probability zero.

    On the outcomes that are left, p = h·exp(finite_eta·φ − log_partition).
    """

    constraints: list[int]  # the positions whose η is infinite
    emptied: int  # outcomes, or quadrature nodes
    finite_eta: pd.Series


class Solution(Printable):
    """The answer to a Problem. It stands where a frozen scipy.stats distribution would."""

    def __init__(self, problem: "Problem", solved: Solved) -> None:
        self.problem, self.solved = problem, solved

    @property
    def status(self) -> str:
        """`optimal`, or `boundary` when outcomes that the prior allows are forced to zero."""
        return "boundary" if self.solved.answer and self.solved.answer.faces else "optimal"

    @property
    def method(self) -> str:
        """The route that produced the answer."""
        return "cvxpy" if self.solved.answer and self.solved.answer.readout else "newton"

    @property
    def certificate(self) -> Certificate:
        """The checked residuals and duality gap."""
        return self.solved.checked.certificate

    @property
    def p(self) -> Any:
        """The probabilities of a finite support, in its order."""
        p = getattr(self.solved.distribution, "p", None)
        if p is None:
            raise ProblemError("These outcomes cannot be listed. Use pdf, pmf or to_frame().")
        return p

    @cached_property
    def _infinite_signs(self) -> Array:
        signs = np.zeros(len(self.solved.targets.lower))
        for face in self.solved.answer.faces if self.solved.answer else ():
            signs = np.where(signs == 0, np.sign(face.weights), signs)
        return signs

    @cached_property
    def eta_values(self) -> Array:
        """`eta` as a plain array, which spares making the labels."""
        signs, eta = self._infinite_signs, self.solved.checked.multipliers.eta
        return self.solved.layout.by_entry(np.where(signs == 0, eta, np.copysign(np.inf, signs)))

    @cached_property
    def eta(self) -> pd.Series:
        """The natural parameters, one for each constraint, labelled by feature."""
        return pd.Series(self.eta_values + 0.0, self.solved.layout.labels, name="eta")

    @cached_property
    def boundary(self) -> Boundary | None:
        """What forced outcomes to zero, when `status` is `boundary`."""
        answer, layout = self.solved.answer, self.solved.layout
        if answer is None or not answer.faces:
            return None
        return Boundary(
            np.unique(layout.owners[self._infinite_signs != 0]).tolist(),
            answer.emptied,
            layout.series(answer.checked.multipliers.eta, "eta"),
        )

    @property
    def redundant(self) -> list[int]:
        """The positions of constraints that earlier ones imply."""
        needed = np.ones(len(self.solved.layout.owners))
        needed[list(self.solved.answer.implied) if self.solved.answer else []] = 0
        idle = (self.solved.layout.by_entry(needed) == 0) & np.isfinite(self.eta_values)
        return list(map(int, np.flatnonzero(idle)))

    @property
    def log_partition(self) -> float:
        """A(η), with the prior as given."""
        found = self.solved.checked.multipliers
        return float(found.log_partition + found.eta @ self.solved.targets.origin)

    @property
    def entropy(self) -> float:
        """−Σ p log p, or −∫ p log p, in nats."""
        return self.solved.distribution.entropy

    @property
    def kl(self) -> float:
        """The divergence from the normalised prior, in nats; NaN if that has no finite sum."""
        total = self.problem.space.log_prior_total
        return max(self.solved.checked.divergence + total, 0.0) if total < np.inf else np.nan

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size, 1 / Σ p²; NaN unless the outcomes are listed."""
        return self.solved.distribution.ess

    @cached_property
    def cvxpy(self) -> ConicDuals | None:
        """What CVXPY returned, before the polish. None on the Newton route."""
        return read_back(self.solved)

    @cached_property
    def constraints(self) -> pd.DataFrame:
        """Each target, its value under the prior and under the answer, and its η."""
        solved, space = self.solved, self.problem.space
        layout, entries = solved.layout, solved.layout.entries
        moments = layout.by_entry(solved.checked.means + solved.targets.origin)
        achieved = np.array(
            [_value(e, m, solved.distribution) for e, m in zip(entries, moments, strict=True)]
        )
        before = space.prior_means()
        priors: Any = [None] * len(entries) if before is None else layout.by_entry(before)
        prior = [
            _value(e, m, None) if m is not None and e.is_plain else _value(e, None, space.prior)
            for e, m in zip(entries, priors, strict=True)
        ]
        lower, upper = (np.array([getattr(e, end) for e in entries]) for end in ("lower", "upper"))
        with np.errstate(invalid="ignore"):
            target = np.where(abs(achieved - lower) <= abs(upper - achieved), lower, upper)
        columns = {
            "constraint": [entry.text for entry in entries],
            "target": target,
            "prior": np.array(prior, dtype=float),
            "achieved": achieved,
            "eta": self.eta.to_numpy(),
            "binds": (lower == upper) | (self.eta.to_numpy() != 0),
        }
        return pd.DataFrame(columns, index=self.eta.index)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Cov[φ] under the answer, which is ∇²A."""
        owners = self.solved.layout.owners
        first = np.unique(owners, return_index=True)[1]
        matrix = self.solved.covariance()[np.ix_(first, first)]
        return pd.DataFrame(matrix, self.eta.index, self.eta.index)

    @cached_property
    def family(self) -> Any:
        """The named distribution that this answer is, or None."""
        from maxent.families.recognition import recognise

        return recognise(self)

    def expect(self, f: Any) -> Any:
        """E[f] for an expression, callable or array. Moments such as "Var[x]" work too."""
        return self.solved.distribution.expect(f, self.problem.space.under_prior)

    def _log_density(self, points: Any, *, continuous: bool) -> Any:
        if continuous != self.solved.distribution.continuous:
            kind, use = ("discrete", "pmf") if continuous else ("continuous", "pdf")
            raise ProblemError(f"This distribution is {kind}: use {use} or log{use}.")
        return self.solved.distribution.log_density(points)

    def logpmf(self, x: Any) -> Any:
        return self._log_density(x, continuous=False)

    def logpdf(self, x: Any) -> Any:
        return self._log_density(x, continuous=True)

    def pmf(self, x: Any) -> Any:
        """The probability of values, of points as rows, or of a table's row labels."""
        return np.exp(self.logpmf(x))

    def pdf(self, x: Any) -> Any:
        """The density at values, or at points as rows."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        return self.solved.distribution.tail(x, upper=False)

    def sf(self, x: Any) -> Any:
        return self.solved.distribution.tail(x, upper=True)

    def ppf(self, q: Any) -> Any:
        return self.solved.distribution.quantiles(q, upper=False)

    def isf(self, q: Any) -> Any:
        return self.solved.distribution.quantiles(q, upper=True)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random outcomes: an array for one variable, and a DataFrame for several."""
        shape = () if size is None else tuple(np.atleast_1d(size))
        if any(not isinstance(length, np.integer) or length < 0 for length in shape):
            raise ProblemError(f"size must be a whole number, or a tuple of them, not {size!r}.")
        drawn = self.solved.distribution.draw(math.prod(shape), np.random.default_rng(random_state))
        return drawn if isinstance(drawn, pd.DataFrame) else drawn.reshape(shape)[()]

    def mean(self) -> Any:
        """A number for one variable, and a Series for several."""
        return self.solved.distribution.by_variable("E")

    def var(self) -> Any:
        return self.solved.distribution.by_variable("Var")

    def std(self) -> Any:
        return self.solved.distribution.by_variable("Std")

    def to_frame(self) -> pd.DataFrame:
        """The outcomes with their probabilities; for an infinite support, a grid over the mass."""
        return self.solved.distribution.frame()

    def resolve(self, constraints: Any) -> "Solution":
        """Solve again with moved targets, starting from this answer."""
        problem = self.problem.with_constraints(constraints)
        same = len(problem.space.layout.owners) == len(self.solved.layout.owners)
        method = "auto" if problem.uses_cvxpy else "newton"
        return problem.solve(method, self.certificate.tol, start=self if same else None)

    def plot(self, ax: Any = None) -> Any:
        """A matplotlib figure of the answer against the prior."""
        from maxent.report.plots import plot_answer

        return plot_answer(self, ax).figure

    def explain(self, unit: str = "nats") -> Any:
        """The derivation, step by step, with this problem's own numbers."""
        from maxent.report.derivation import explain

        return explain(self, unit)

    def summary(self) -> Summary:
        return summarise(self)


def _nearest_quantile(entry: Entry, lowest: float, distribution: Distribution) -> float:
    """Where the cdf is flat at the level, any value up to the next outcome is a quantile too."""
    subject = entry.requirement.subject if entry.requirement else None
    if subject is None or not is_moment(subject) or lowest >= entry.lower:
        return lowest
    moment, condition = unconditioned(subject)
    if moment.op != "Quantile":
        return lowest
    level = float(distribution.statistic(moment.args[1])) + 1e-8
    return min(entry.lower, distribution.quantile_of(moment.args[0], level, condition))


def _value(entry: Entry, moment: float | None, distribution: Any) -> float:
    """The constraint's own quantity: from E[φ] where that gives it, else from the distribution."""
    if moment is not None and entry.form != "other":
        return entry.stated(moment)
    if distribution is None or entry.requirement is None:
        return np.nan
    try:
        value = float(distribution.statistic(entry.requirement.subject))
        return value if moment is None else _nearest_quantile(entry, value, distribution)
    except MaxEntError:  # a moment that a heavy-tailed prior does not have
        return np.nan
