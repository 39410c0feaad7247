"""Named families between two ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from maxent.arrays import ROUNDOFF, Array
from maxent.core.dirichlet import log_moments
from maxent.families.base import Form, Named
from maxent.families.real_line import Normal
from maxent.supports.ranges import Integers, Interval, Simplex


@dataclass(frozen=True, repr=False, eq=False)
class Uniform(Named):
    """On the interval from lo to hi, or on the integers there."""

    lo: float
    hi: float
    discrete: bool = False

    fixed = ("lo", "hi", "discrete")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form((Integers if fixed.get("discrete") else Interval)(fixed["lo"], fixed["hi"]), [])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return ()

    def closed_forms(self) -> Iterator[Any]:
        yield []
        yield np.log(self.hi - self.lo + self.discrete)

    @property
    def scipy(self) -> Any:
        if self.discrete:
            return scipy.stats.randint(self.lo, self.hi + 1)
        return scipy.stats.uniform(self.lo, self.hi - self.lo)


@dataclass(frozen=True, repr=False, eq=False)
class Beta(Named):
    a: float
    b: float

    positive = ("a", "b")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0, 1), ["log(x)", "log(1 - x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return eta[0] + 1, eta[1] + 1

    def closed_forms(self) -> Iterator[Any]:
        shapes = np.array([self.a, self.b], dtype=float)
        yield shapes - 1
        yield scipy.special.betaln(*shapes)
        yield scipy.special.digamma(shapes) - scipy.special.digamma(shapes.sum())
        yield np.diag(scipy.special.polygamma(1, shapes)) - scipy.special.polygamma(1, shapes.sum())

    @property
    def scipy(self) -> Any:
        return scipy.stats.beta(self.a, self.b)


@dataclass(frozen=True, repr=False, eq=False)
class TruncatedNormal(Named):
    """mu and sigma are those of the normal before it is cut."""

    mu: float
    sigma: float
    lo: float
    hi: float

    fixed, positive = ("lo", "hi"), ("sigma",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(fixed["lo"], fixed["hi"]), ["x", "x^2"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return Normal.usual(eta)

    def closed_forms(self) -> Iterator[Any]:
        yield Normal(self.mu, self.sigma).eta

    @property
    def scipy(self) -> Any:
        low, high = ((end - self.mu) / self.sigma for end in (self.lo, self.hi))
        return scipy.stats.truncnorm(low, high, self.mu, self.sigma)


@dataclass(frozen=True, repr=False, eq=False)
class VonMises(Named):
    """On one turn, starting at lo. SciPy's cdf and rvs use the turn centred on mu."""

    mu: float
    kappa: float
    lo: float = -np.pi

    fixed, positive = ("lo",), ("kappa",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        lo = fixed.get("lo", -np.pi)
        return Form(Interval(lo, lo + 2 * np.pi), ["cos(x)", "sin(x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        lo, angle = fixed.get("lo", -np.pi), np.arctan2(eta[1], eta[0])
        return angle + 2 * np.pi * np.ceil((lo - angle) / (2 * np.pi) - ROUNDOFF), np.hypot(*eta)

    def closed_forms(self) -> Iterator[Any]:
        heading, kappa = np.array([np.cos(self.mu), np.sin(self.mu)]), self.kappa
        yield kappa * heading
        yield np.log(2 * np.pi * scipy.special.i0e(kappa)) + kappa
        yield heading * scipy.special.i1e(kappa) / scipy.special.i0e(kappa)

    @property
    def scipy(self) -> Any:
        return scipy.stats.vonmises(self.kappa, self.mu)


@dataclass(frozen=True, repr=False, eq=False)
class Dirichlet(Named):
    alpha: Any
    positive = ("alpha",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        names = [f"x{at + 1}" for at in range(fixed["dimension"])]
        return Form(Simplex(*names), [f"log({name})" for name in names])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (eta + 1,)

    @classmethod
    def from_natural(cls, eta: Any, **fixed: Any) -> Self:
        return cls(*cls.usual(cls.form_of(dimension=np.size(eta)).vector(eta, "parameters")))

    @classmethod
    def from_mean(cls, means: Any, **fixed: Any) -> Self:
        return cls.from_natural(cls.form_of(dimension=np.size(means)).matching(means))

    @property
    def _fixed(self) -> dict[str, Any]:
        return {"dimension": len(self.alpha)}

    def closed_forms(self) -> Iterator[Any]:
        yield np.subtract(self.alpha, 1.0)
        yield from log_moments(np.asarray(self.alpha, dtype=float))

    @property
    def scipy(self) -> Any:
        return scipy.stats.dirichlet(self.alpha)
