"""Constraints as Python objects: E, P, Var and their comparisons."""

import numbers
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.arrays import ROUNDOFF, Array
from maxent.errors import ProblemError, shorten
from maxent.language.parser import as_meant, parse_constraint, parse_expression, refuse_bare_names
from maxent.language.tree import (
    Given,
    Name,
    Node,
    Number,
    call,
    conditioned,
    has_moment,
    number,
    outermost_moments,
    show,
    walk,
)
from maxent.supports.frames import as_pandas


def as_node(value: Any) -> Node:
    """An expression, a number, a callable or an array, as a tree."""
    if isinstance(value, str):
        return parse_expression(value)
    if isinstance(value, Statistic):
        return value.node
    if isinstance(value, numbers.Real):
        return number(value)
    if value is None or isinstance(value, Relation):
        raise ProblemError(f"Expected an expression, a callable or an array, not {value!r}.")
    return Given(value)


def column_or_node(value: Any, names: Collection[str]) -> Node:
    """Like `as_node`, but a column's whole name needs no backticks."""
    named = isinstance(value, str | numbers.Integral) and str(value) in names
    if isinstance(value, str) and not named:
        refuse_bare_names(value, names)
    return Name(str(value)) if named else as_meant(as_node(value), names)


@dataclass(frozen=True, eq=False)
class Relation:
    """Two or three sides joined by ==, <= or >=. A spread makes it soft."""

    sides: tuple[Node, ...]
    relations: tuple[str, ...]
    spread: Node | None = None
    source: str | None = None  # the user's own words
    rounding: Any = 0.0  # of the targets, where a front worked them out from rounded data
    columns: Sequence[str] | None = None  # the names of a matrix's columns, where a front made it
    exact: Fraction | None = None  # the target to more digits, where a front knows them
    errors: Array | None = None  # the covariance of its targets, where their errors go together

    @classmethod
    def parse(cls, text: str) -> "Relation":
        return cls(*parse_constraint(text), " ".join(text.split()))

    def soft(self, spread: Any = None, *, covariance: ArrayLike | None = None) -> "Relation":
        """Allow a miss m at the price m² / (2·spread²), or else mᵀ covariance⁻¹ m / 2."""
        if (spread is None) == (covariance is None):
            raise ProblemError("soft takes either a spread or a covariance.")
        errors = None if covariance is None else self._read_covariance(covariance)
        spread = spread if errors is None else np.sqrt(errors.diagonal())
        return replace(self, spread=as_node(spread), source=None, errors=errors)

    def loosened(self, scale: float) -> "Relation":
        if self.spread is None:
            return self
        spread = call("*", number(scale**0.5), self.spread)
        return replace(
            self,
            spread=number(self.spread.value * scale**0.5)
            if isinstance(self.spread, Number)
            else spread,
            source=None,
        )

    def _read_covariance(self, covariance: Any) -> Array:
        if self.relations != ("==",):
            raise ProblemError("A covariance of errors goes with equalities: E(F) == b.")
        try:
            if isinstance(covariance, pd.DataFrame) and (names := self.column_names) is not None:
                unlabelled = covariance.columns.equals(pd.RangeIndex(len(names)))
                covariance = covariance if unlabelled else covariance.loc[names, names]
            matrix = np.array(covariance, dtype=float)
            if matrix.ndim != 2 or not np.isfinite(np.linalg.cholesky(matrix)).all():
                raise ValueError("it is not a finite matrix")
        except (KeyError, TypeError, ValueError) as error:
            raise ProblemError(
                "The covariance must be positive definite, with a row and a column for each "
                f"feature: {shorten(error)}."
            ) from None
        if (abs(matrix - matrix.T) > ROUNDOFF * np.sqrt(np.outer(*[matrix.diagonal()] * 2))).any():
            raise ProblemError("The covariance must be symmetric.")
        return np.asarray((matrix + matrix.T) / 2)

    @property
    def column_names(self) -> pd.Index | None:
        """Of its matrix of features, if that has any."""
        if self.columns is not None:
            return pd.Index(list(self.columns))
        moments = (moment for side in self.sides for moment in outermost_moments(side))
        tables = (as_pandas(n.value) for m in moments for n in walk(m) if isinstance(n, Given))
        return next((table.columns for table in tables if isinstance(table, pd.DataFrame)), None)

    def links(self, names: Collection[str]) -> "list[Relation]":
        """A ranking as its comparisons, and anything else as itself; in these variables' names."""
        refuse_bare_names(self.source or "", names)
        sides = tuple(as_meant(side, names) for side in self.sides)
        band = len(sides) == 3 and not (has_moment(sides[0]) or has_moment(sides[2]))
        if len(sides) < 3 or band:
            return [replace(self, sides=sides)]
        if {"<=", ">="} <= set(self.relations):
            raise ProblemError(f"In {shorten(self)}: a ranking runs one way, with <= or with >=.")
        pairs = zip(pairwise(sides), self.relations, strict=True)
        return [replace(self, sides=pair, relations=(op,), source=None) for pair, op in pairs]

    def __repr__(self) -> str:
        if self.source is not None:
            return self.source
        shown = ["b" if isinstance(side, Given) else show(side) for side in self.sides]
        text = shown[0] + "".join(map(" {} {}".format, self.relations, shown[1:]))
        return text if self.spread is None else f"{text} +- {show(self.spread)}"

    def __bool__(self) -> bool:
        raise ProblemError(
            "Python would drop half of a chain such as lo <= E(f) <= hi. "
            "Write E(f).between(lo, hi), or the whole constraint as a string."
        )


class Statistic:
    """A moment, or arithmetic on moments. Compare it with a target to get a constraint."""

    __array_ufunc__ = None  # so that `array <= E(F)` comes here, and not to NumPy
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: Node) -> None:
        self.node = node

    def __repr__(self) -> str:
        return show(self.node)

    def between(self, lower: Any, upper: Any) -> Relation:
        """lower <= self <= upper. An infinite end is open."""
        return Relation((as_node(lower), self.node, as_node(upper)), ("<=", "<="))

    def compared(self, sense: str, targets: Any) -> Relation:
        """For ==, <= or >=, where a bound may be infinite."""
        lower = -np.inf if sense == "<=" else targets
        return self.between(lower, np.inf if sense == ">=" else targets)

    def under_prior(self) -> "Statistic":
        """Its value under the prior, for use in a target."""
        return Statistic(call("prior", self.node))

    def __eq__(self, other: object) -> Relation:  # type: ignore[override]
        return Relation((self.node, as_node(other)), ("==",))

    def __ne__(self, other: object) -> Relation:  # type: ignore[override]
        return Relation((self.node, as_node(other)), ("!=",))

    def __le__(self, other: Any) -> Relation:
        return Relation((self.node, as_node(other)), ("<=",))

    def __ge__(self, other: Any) -> Relation:
        return Relation((self.node, as_node(other)), (">=",))

    def __lt__(self, other: Any) -> Relation:
        return Relation((self.node, as_node(other)), ("<",))

    def __gt__(self, other: Any) -> Relation:
        return Relation((self.node, as_node(other)), (">",))

    def __neg__(self) -> "Statistic":
        return Statistic(call("neg", self.node))

    def __add__(self, other: Any) -> "Statistic":
        return Statistic(call("+", self.node, as_node(other)))

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Statistic":
        return self + Statistic(call("neg", as_node(other)))

    def __rsub__(self, other: Any) -> "Statistic":
        return -self + other  # type: ignore[no-any-return]

    def __mul__(self, other: Any) -> "Statistic":
        return Statistic(call("*", as_node(other), self.node))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Statistic":
        return Statistic(call("/", self.node, as_node(other)))

    def __rtruediv__(self, other: Any) -> "Statistic":
        return Statistic(call("/", as_node(other), self.node))

    def __pow__(self, other: Any) -> "Statistic":
        return Statistic(call("^", self.node, as_node(other)))

    def __abs__(self) -> "Statistic":
        return Statistic(call("abs", self.node))


Feature: TypeAlias = str | Statistic | Callable[[Any], Any] | ArrayLike | pd.Series | pd.DataFrame
Condition: TypeAlias = Feature | None


def _moment(kind: str, given: Any, *arguments: Any) -> Statistic:
    node = call(kind, *map(as_node, arguments))
    return Statistic(conditioned(node, None if given is None else as_node(given)))


def E(f: Feature, *, given: Condition = None) -> Statistic:
    """An expectation. Compare it with a target to make a constraint.

    Args:
        f: An expression, a callable, or an array with a row an outcome and a column a feature.
        given: A condition, for a conditional moment.

    Returns:
        A statistic, which takes arithmetic, comparisons, `.between(lo, hi)` and then `.soft(s)`.

    Raises:
        ProblemError: An expression cannot be read.

    Example:
        >>> maxent.E("y", given="x > 0") == 2
        E[y | x > 0] == 2
    """
    return _moment("E", given, f)


def P(condition: Feature, *, given: Condition = None) -> Statistic:
    """The probability of a condition, as for `E`.

    >>> maxent.P("x > 4") <= 0.1
    P[x > 4] <= 0.1
    """
    return _moment("P", given, condition)


def Var(f: Feature, *, given: Condition = None) -> Statistic:
    """The variance of f, as for `E`.

    >>> maxent.Var("x") == 2
    Var[x] == 2
    """
    return _moment("Var", given, f)


def Std(f: Feature, *, given: Condition = None) -> Statistic:
    """The standard deviation of f, as for `E`.

    >>> maxent.Std("x").between(1, 2)
    1 <= Std[x] <= 2
    """
    return _moment("Std", given, f)


def Cov(f: Feature, g: Feature, *, given: Condition = None) -> Statistic:
    """The covariance of f and g, as for `E`.

    >>> maxent.Cov("x", "y") >= 0
    Cov[x, y] >= 0
    """
    return _moment("Cov", given, f, g)


def Corr(f: Feature, g: Feature, *, given: Condition = None) -> Statistic:
    """A correlation, as for `E`.

    >>> maxent.Corr("x", "y") == 0.5
    Corr[x, y] == 0.5
    """
    return _moment("Corr", given, f, g)


def Quantile(f: Feature, level: float, *, given: Condition = None) -> Statistic:
    """The value that f stays at or below with probability `level`, as for `E`.

    >>> maxent.Quantile("x", 0.5) == 3
    Quantile[x, 0.5] == 3
    """
    return _moment("Quantile", given, f, level)


def Median(f: Feature, *, given: Condition = None) -> Statistic:
    """The quantile at one half, as for `E`.

    >>> maxent.Median("x") == 3
    Quantile[x, 0.5] == 3
    """
    return Quantile(f, 0.5, given=given)


def Skew(f: Feature, *, given: Condition = None) -> Statistic:
    """The third central moment over the cube of the standard deviation, as for `E`.

    >>> maxent.Skew("x") <= -0.3
    Skew[x] <= -0.3
    """
    return _moment("Skew", given, f)


def Kurt(f: Feature, *, given: Condition = None) -> Statistic:
    """The fourth central moment over the square of the variance, which is 3 for a normal.

    >>> maxent.Kurt("x") >= 4
    Kurt[x] >= 4
    """
    return _moment("Kurt", given, f)


def CVaR(f: Feature, level: float, *, given: Condition = None) -> Statistic:
    """The mean of the lowest share `level` of f, as for `E`. A loss is negative.

    >>> maxent.CVaR("x", 0.05) <= -0.1
    CVaR[x, 0.05] <= -0.1
    """
    return _moment("CVaR", given, f, level)
