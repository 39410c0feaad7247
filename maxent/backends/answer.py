"""One flat, frozen answer, whichever backend made it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from maxent.arrays import Array, in_the_limit
from maxent.backends.distribution import Distribution
from maxent.backends.duals import ConicDuals, read_back
from maxent.backends.layout import Entry, Layout
from maxent.certify.gate import Checked
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import MaxEntError
from maxent.language.tree import is_moment, unconditioned

if TYPE_CHECKING:
    from maxent.backends.backend import Backend


@dataclass(frozen=True, eq=False)
class Boundary:
    """Why some outcomes have probability zero.

    On the outcomes that are left, p = h·exp(finite_eta·φ − log_partition).
    """

    constraints: list[int]  # the positions whose η is infinite
    emptied: int  # outcomes, or quadrature nodes
    finite_eta: pd.Series


@dataclass(frozen=True)
class OuterSearch:
    """How the moments that make a statement linear were found.

    `proof` says why nothing is better: the statement is "linear" once its equalities are used,
    "convex", or "covered" by bounds on its one free moment. It is None for a local answer.
    """

    proof: Literal["linear", "convex", "covered"] | None
    starts: int = 1
    choices: tuple[str, ...] = ()  # made where the answer is not unique


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Answer(Checked):
    """Its fields go by feature, from the stored origin. Its properties are in the user's terms."""

    backend: "Backend"
    distribution: Distribution
    search: OuterSearch | None = None  # the backend then has the linear problem that it came to

    @property
    def layout(self) -> Layout:
        return self.backend.layout

    @property
    def status(self) -> str:
        if self.search and not self.search.proof:
            return "local"
        return "boundary" if self.faces else "optimal"

    @property
    def method(self) -> str:
        return "cvxpy" if self.readout else "newton"

    @cached_property
    def eta_values(self) -> Array:
        """By entry, and infinite where a face's direction uses it."""
        ways = [face.weights for face in self.faces]
        return self.layout.by_entry(in_the_limit(self.eta, ways)) + 0.0

    @cached_property
    def boundary(self) -> Boundary | None:
        if not self.faces:
            return None
        infinite = np.flatnonzero(~np.isfinite(self.eta_values)).tolist()
        return Boundary(infinite, self.emptied, self.layout.series(self.eta, "eta"))

    @property
    def redundant(self) -> list[int]:
        needed = self.layout.by_entry(~np.isin(np.arange(len(self.eta)), self.implied))
        return list(map(int, np.flatnonzero((needed == 0) & np.isfinite(self.eta_values))))

    @property
    def log_partition(self) -> float:
        """With groups, the mean of theirs."""
        level = (
            self.program.normaliser.mean(self.level)
            if np.ndim(self.level) and self.program
            else self.level
        )
        return float(level + self.eta @ self.targets.origin)

    @property
    def log_partitions(self) -> Any:
        """Each group's own."""
        return self.level + self.eta @ self.targets.origin

    @property
    def objective(self) -> float:
        """What is minimised: the divergence from h, and the price of missing soft targets."""
        return self.divergence + self.targets.penalty(self.means)

    @property
    def kl(self) -> float:
        total = self.backend.log_prior_total
        return max(self.divergence + total, 0.0) if total < np.inf else np.nan

    @cached_property
    def cvxpy(self) -> ConicDuals | None:
        return read_back(self.readout, self.posed, self.layout) if self.readout else None

    @cached_property
    def constraints(self) -> pd.DataFrame:
        layout, entries, before = self.layout, self.layout.entries, self.backend.prior_means()
        moments = layout.by_entry(self.means + self.targets.origin)
        achieved = np.array([*map(_value, entries, moments, repeat(self.distribution))])
        means: Any = [None] * len(entries) if before is None else layout.by_entry(before)
        plain = [m if e.is_plain else None for e, m in zip(entries, means, strict=True)]
        prior = [
            _value(e, m, self.backend.prior if m is None else None)
            for e, m in zip(entries, plain, strict=True)
        ]
        lower, upper = (np.array([getattr(e, end) for e in entries]) for end in ("lower", "upper"))
        with np.errstate(invalid="ignore"):
            target = np.where(abs(achieved - lower) <= abs(upper - achieved), lower, upper)
        columns = {
            "constraint": [entry.text for entry in entries],
            "target": target,
            "prior": np.array(prior, dtype=float),
            "achieved": achieved,
            "eta": self.eta_values,
            "binds": (lower == upper) | (self.eta_values != 0),
        }
        return pd.DataFrame(columns, index=layout.labels)


def _nearest_quantile(entry: Entry, lowest: float, distribution: Distribution) -> float:
    """Where the cdf is flat at the level, any value up to the next outcome is a quantile too."""
    subject = entry.subject
    if subject is None or not is_moment(subject) or lowest >= entry.lower:
        return lowest
    moment, condition = unconditioned(subject)
    if moment.op != "Quantile":
        return lowest
    level = float(distribution.statistic(moment.args[1])) + 10 * DEFAULT_TOL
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
