"""Named families on the integers, and on lists of values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.families.base import Form, Named
from maxent.language.constraints import Statistic
from maxent.language.tree import Name, Number, Text, call
from maxent.supports.levels import SAME_TOTAL
from maxent.supports.ranges import Integers


@dataclass(frozen=True, repr=False, eq=False)
class Binomial(Named):
    n: int
    p: float

    fixed, shares = ("n",), ("p",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        n = fixed["n"]
        return Form(Integers(0, n), ["x"], f"lgamma({n + 1}) - lgamma(x + 1) - lgamma({n + 1} - x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (scipy.special.expit(eta[0]),)

    def closed_forms(self) -> Iterator[Any]:
        yield [scipy.special.logit(self.p)]
        yield -self.n * np.log1p(-self.p)
        yield [self.n * self.p]
        yield [[self.n * self.p * (1 - self.p)]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.binom(self.n, self.p)


@dataclass(frozen=True, repr=False, eq=False)
class Bernoulli(Binomial):
    n: int = field(default=1, kw_only=True)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Integers(0, 1), ["x"])

    @property
    def scipy(self) -> Any:
        return scipy.stats.bernoulli(self.p)


@dataclass(frozen=True, repr=False, eq=False)
class Categorical(Named):
    """φ holds the indicator of each value but the last."""

    p: Any
    values: Any

    fixed, positive = ("values",), ("p",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.p) != len(self.values) or abs(np.sum(self.p) - 1) > SAME_TOTAL:
            raise ProblemError("Categorical needs one probability a value, adding up to 1.")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        values = list(fixed["values"])
        levels = (Text(v) if isinstance(v, str) else Number(float(v)) for v in values[:-1])
        return Form(values, [Statistic(call("==", Name("x"), level)) for level in levels])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (scipy.special.softmax(np.append(eta, 0.0)),)

    def closed_forms(self) -> Iterator[Any]:
        p = np.array(self.p[:-1], dtype=float)
        yield np.log(p / self.p[-1])
        yield -np.log(self.p[-1])
        yield p
        yield np.diag(p) - np.outer(p, p)

    @property
    def scipy(self) -> Any:
        """On the values if they are numbers, and on their positions otherwise."""
        numeric = np.asarray(self.values).dtype.kind in "iuf"
        values = self.values if numeric else range(len(self.p))
        return scipy.stats.rv_discrete(values=(values, self.p))()


@dataclass(frozen=True, repr=False, eq=False)
class Geometric(Named):
    """`lo` plus the number of failures before the first success."""

    p: float
    lo: int = 0

    fixed, shares = ("lo",), ("p",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Integers(fixed.get("lo", 0)), ["x"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-np.expm1(eta[0]),)

    def closed_forms(self) -> Iterator[Any]:
        yield [np.log1p(-self.p)]
        yield self.lo * np.log1p(-self.p) - np.log(self.p)
        yield [self.lo + (1 - self.p) / self.p]
        yield [[(1 - self.p) / self.p**2]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.geom(self.p, loc=self.lo - 1)


@dataclass(frozen=True, repr=False, eq=False)
class Poisson(Named):
    rate: float

    positive = ("rate",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Integers(0), ["x"], "-lgamma(x + 1)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (np.exp(eta[0]),)

    def closed_forms(self) -> Iterator[Any]:
        yield from ([np.log(self.rate)], self.rate, [self.rate], [[self.rate]])

    @property
    def scipy(self) -> Any:
        return scipy.stats.poisson(self.rate)
