"""Named families on a half-line."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.families.base import Form, Named
from maxent.families.real_line import Normal
from maxent.supports.ranges import Interval


@dataclass(frozen=True, repr=False, eq=False)
class Exponential(Named):
    rate: float
    lo: float = 0.0

    fixed, positive = ("lo",), ("rate",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(fixed.get("lo", 0.0)), ["x"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-eta[0],)

    def closed_forms(self) -> Iterator[Any]:
        yield [-self.rate]
        yield -self.rate * self.lo - np.log(self.rate)
        yield [self.lo + 1 / self.rate]
        yield [[1 / self.rate**2]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.expon(self.lo, 1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False)
class Gamma(Named):
    shape: float
    rate: float

    positive = ("shape", "rate")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x", "log(x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return eta[1] + 1, -eta[0]

    def closed_forms(self) -> Iterator[Any]:
        shape, rate = self.shape, self.rate
        yield [-rate, shape - 1]
        yield scipy.special.gammaln(shape) - shape * np.log(rate)
        yield [shape / rate, scipy.special.digamma(shape) - np.log(rate)]
        yield [[shape / rate**2, 1 / rate], [1 / rate, scipy.special.polygamma(1, shape)]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False)
class LogNormal(Named):
    """mu and sigma are those of log x."""

    mu: float
    sigma: float

    positive = ("sigma",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["log(x)", "log(x)^2"], "-log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return Normal.usual(eta)

    def closed_forms(self) -> Iterator[Any]:
        yield from Normal(self.mu, self.sigma).closed_forms()

    @property
    def scipy(self) -> Any:
        return scipy.stats.lognorm(self.sigma, scale=np.exp(self.mu))


@dataclass(frozen=True, repr=False, eq=False)
class Pareto(Named):
    alpha: float
    lo: float = 1.0

    fixed, positive = ("lo",), ("alpha", "lo")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(fixed.get("lo", 1.0)), ["log(x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-eta[0] - 1,)

    def closed_forms(self) -> Iterator[Any]:
        yield [-self.alpha - 1]
        yield -np.log(self.alpha) - self.alpha * np.log(self.lo)
        yield [np.log(self.lo) + 1 / self.alpha]
        yield [[1 / self.alpha**2]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.pareto(self.alpha, scale=self.lo)


@dataclass(frozen=True, repr=False, eq=False)
class Rayleigh(Named):
    sigma: float

    positive = ("sigma",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x^2"], "log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (np.sqrt(-0.5 / eta[0]),)

    def closed_forms(self) -> Iterator[Any]:
        yield [-0.5 / self.sigma**2]
        yield 2 * np.log(self.sigma)
        yield [2 * self.sigma**2]
        yield [[4 * self.sigma**4]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.rayleigh(scale=self.sigma)


@dataclass(frozen=True, repr=False, eq=False)
class InverseGaussian(Named):
    mu: float
    shape: float

    positive = ("mu", "shape")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x", "1/x"], "-1.5*log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return np.sqrt(eta[1] / eta[0]), -2 * eta[1]

    def closed_forms(self) -> Iterator[Any]:
        mu, shape = self.mu, self.shape
        yield [-shape / (2 * mu**2), -shape / 2]
        yield np.log(2 * np.pi / shape) / 2 - shape / mu
        yield [mu, 1 / mu + 1 / shape]
        yield np.array([[mu**3, -mu], [-mu, 1 / mu + 2 / shape]]) / shape

    @property
    def scipy(self) -> Any:
        return scipy.stats.invgauss(self.mu / self.shape, scale=self.shape)
