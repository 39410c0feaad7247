"""A problem as the user stated it, read and checked but not yet compiled."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from maxent.backends.scipy_priors import without_scipy
from maxent.errors import ProblemError, shorten
from maxent.language.constraints import Feature, Relation, Statistic
from maxent.language.linear import Requirement
from maxent.language.margin import Margin
from maxent.language.tree import Given, walk
from maxent.solvers.conic.functions import ConstraintFunction
from maxent.supports.conversion import is_partitioned, read_support
from maxent.supports.finite import Outcomes
from maxent.supports.frames import Frame
from maxent.supports.partitions import Partitions, partitions_of
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Region


class SciPyDistribution(Protocol):
    def rvs(self, *arguments: Any, **options: Any) -> Any: ...


SupportPart: TypeAlias = Iterable[Any] | Integers | Interval | SciPyDistribution
AlreadyRead: TypeAlias = Outcomes | Region | Partitions
Support: TypeAlias = (
    SupportPart | Simplex | Frame | Mapping[Any, Any] | os.PathLike[str] | AlreadyRead
)
Constraint: TypeAlias = str | Relation | Margin | ConstraintFunction
Constraints: TypeAlias = "Constraint | Iterable[Constraints] | None"
Prior: TypeAlias = Feature | SciPyDistribution | Mapping[Any, float | SciPyDistribution] | None
Column: TypeAlias = Feature | None  # by name, as an expression, or as an array
Within: TypeAlias = str | Sequence[str] | ArrayLike | None  # columns, or a label an outcome
RatioBounds: TypeAlias = tuple[float | None, float | None] | None
Method: TypeAlias = Literal["auto", "cvxpy", "newton"]


@dataclass(frozen=True, eq=False)
class Statement:
    support: Any  # Outcomes, Partitions or a Region
    constraints: tuple[Relation | Requirement | Margin | ConstraintFunction, ...] = ()
    prior: Any = None
    log_prior: Any = None
    ratio_bounds: tuple[float, float] | None = None
    title: str = ""
    description: str = ""
    path: str | None = None  # of the problem file, if it came from one
    p_bounds: tuple[float, float] | None = None  # on each listed outcome that the prior allows
    within: Any = None  # the groups that each keep their share of the prior
    features_of: Any = None  # a backend with the same features and no more zeros, to share them
    free_total: bool = False  # whether p need not add up to 1, for a front that scales it itself

    @classmethod
    def read(
        cls,
        support: Support,
        constraints: Constraints = (),
        prior: Prior = None,
        log_prior: Prior = None,
        ratio_bounds: RatioBounds = None,
        **about: Any,
    ) -> "Statement":
        if prior is not None and log_prior is not None:
            raise ProblemError("Give prior or log_prior, not both.")
        support, prior, log_prior = without_scipy(support, prior, log_prior)
        bounds, items = read_ratio_bounds(ratio_bounds), _read_constraints(constraints)
        lazy = isinstance(support, range) and _mentions_dask(items, prior, log_prior)
        outcomes = partitions_of(support) if lazy else read_support(support)
        if about.get("within") is not None and not isinstance(outcomes, Outcomes | Partitions):
            raise ProblemError(
                "within needs outcomes that can be listed: a table or a finite product."
            )
        return cls(outcomes, _linked(items, outcomes), prior, log_prior, bounds, **about)

    @property
    def given_prior(self) -> Any:
        """h or log h, whichever was given."""
        return self.prior if self.log_prior is None else self.log_prior

    @property
    def has_prior(self) -> bool:
        return self.given_prior is not None

    @property
    def is_capped(self) -> bool:
        return bool(self.ratio_bounds or self.p_bounds)

    @property
    def bare(self) -> "Statement":
        """The support and the prior alone."""
        return Statement(self.support, (), self.prior, self.log_prior)

    def loosened(self, scale: float) -> "Statement":
        """With the variance of each soft target multiplied by this."""
        if all(getattr(item, "spread", None) is None for item in self.constraints):
            raise ProblemError("There is no soft target to tighten. Write one as E[x] == 3 +- 0.5.")
        own = (
            item.loosened(scale) if isinstance(item, Relation) else item
            for item in self.constraints
        )
        return replace(self, constraints=tuple(own), path=None)

    def with_constraints(self, constraints: Constraints) -> "Statement":
        return replace(
            self,
            constraints=_linked(_read_constraints(constraints), self.support),
            path=None,
            features_of=None,
        )


def _linked(items: list[Any], support: Any) -> tuple[Any, ...]:
    own = (item.links(support.names) if isinstance(item, Relation) else [item] for item in items)
    return tuple(chain.from_iterable(own))


def _mentions_dask(constraints: list[Any], *priors: Any) -> bool:
    sides = (side for item in constraints if isinstance(item, Relation) for side in item.sides)
    given = (node.value for side in sides for node in walk(side) if isinstance(node, Given))
    return "dask" in sys.modules and any(map(is_partitioned, (*given, *priors)))


def _read_constraints(constraints: Any) -> list[Any]:
    """Relations, margins and functions of p, out of whatever lists hold them."""
    if constraints is None:
        return []
    if isinstance(constraints, str):
        return [Relation.parse(constraints)]
    if isinstance(constraints, Relation | Margin) or callable(constraints):
        return [constraints]
    if isinstance(constraints, Statistic):
        raise ProblemError(f"{constraints} has no target. Compare it: {constraints} == value.")
    if isinstance(constraints, dict | bytes) or not isinstance(constraints, Iterable):
        raise ProblemError(
            f"{shorten(repr(constraints))} is not a constraint. Write a string such as "
            '"E[x] == 4.5", E(f) == b, margin(column, targets), or lambda p: a CVXPY constraint.'
        )
    return [item for part in constraints for item in _read_constraints(part)]


def read_ends(option: str, bounds: Any) -> tuple[float, float] | None:
    """None if they bound nothing."""
    try:
        low, high = (None, None) if bounds is None else [] if isinstance(bounds, str) else bounds
        low, high = float(0 if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        raise ProblemError(f"{option} must be (lo, hi), not {shorten(repr(bounds))}.") from None
    return None if (low, high) == (0, np.inf) else (low, high)


def read_ratio_bounds(bounds: Any) -> tuple[float, float] | None:
    ends = read_ends("ratio_bounds", bounds)
    if ends and not 0 <= ends[0] <= 1 <= ends[1]:
        raise ProblemError(
            f"ratio_bounds ({ends[0]:g}, {ends[1]:g}) must have 0 <= lo <= 1 <= hi. They bound p "
            "over the normalised prior, and that ratio averages 1."
        )
    return ends
