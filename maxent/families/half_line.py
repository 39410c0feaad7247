"""Named families on a half-line."""

from dataclasses import dataclass
from typing import Any, ClassVar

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
    formulas: ClassVar = {"rate": r"-\eta_1"}

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(fixed.get("lo", 0.0)), ["x"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-eta[0],)

    @property
    def eta(self) -> Array:
        return np.array([-self.rate], dtype=float)

    @property
    def log_partition(self) -> float:
        return float(-self.rate * self.lo - np.log(self.rate))

    @property
    def mean_parameters(self) -> Array:
        return np.array([self.lo + 1 / self.rate])

    @property
    def covariance(self) -> Array:
        return np.array([[1 / self.rate**2]])

    @property
    def scipy(self) -> Any:
        return scipy.stats.expon(self.lo, 1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False)
class Gamma(Named):
    shape: float
    rate: float

    positive = ("shape", "rate")
    formulas: ClassVar = {"shape": r"\eta_2 + 1", "rate": r"-\eta_1"}

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x", "log(x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return eta[1] + 1, -eta[0]

    @property
    def eta(self) -> Array:
        return np.array([-self.rate, self.shape - 1.0])

    @property
    def log_partition(self) -> float:
        return float(scipy.special.gammaln(self.shape) - self.shape * np.log(self.rate))

    @property
    def mean_parameters(self) -> Array:
        return np.array(
            [self.shape / self.rate, scipy.special.digamma(self.shape) - np.log(self.rate)]
        )

    @property
    def covariance(self) -> Array:
        scale = 1 / self.rate
        return np.array(
            [[self.shape * scale**2, scale], [scale, scipy.special.polygamma(1, self.shape)]]
        )

    @property
    def scipy(self) -> Any:
        return scipy.stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False)
class LogNormal(Named):
    """mu and sigma are those of log x."""

    mu: float
    sigma: float

    positive = ("sigma",)
    formulas: ClassVar = Normal.formulas

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["log(x)", "log(x)^2"], "-log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return Normal.usual(eta)

    @property
    def eta(self) -> Array:
        return Normal(self.mu, self.sigma).eta

    @property
    def log_partition(self) -> float:
        return Normal(self.mu, self.sigma).log_partition

    @property
    def mean_parameters(self) -> Array:
        return Normal(self.mu, self.sigma).mean_parameters

    @property
    def covariance(self) -> Array:
        return Normal(self.mu, self.sigma).covariance

    @property
    def scipy(self) -> Any:
        return scipy.stats.lognorm(self.sigma, scale=np.exp(self.mu))


@dataclass(frozen=True, repr=False, eq=False)
class Pareto(Named):
    alpha: float
    lo: float = 1.0

    fixed, positive = ("lo",), ("alpha", "lo")
    formulas: ClassVar = {"alpha": r"-\eta_1 - 1"}

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(fixed.get("lo", 1.0)), ["log(x)"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-eta[0] - 1,)

    @property
    def eta(self) -> Array:
        return np.array([-self.alpha - 1.0])

    @property
    def log_partition(self) -> float:
        return float(-np.log(self.alpha) - self.alpha * np.log(self.lo))

    @property
    def mean_parameters(self) -> Array:
        return np.array([np.log(self.lo) + 1 / self.alpha])

    @property
    def covariance(self) -> Array:
        return np.array([[1 / self.alpha**2]])

    @property
    def scipy(self) -> Any:
        return scipy.stats.pareto(self.alpha, scale=self.lo)


@dataclass(frozen=True, repr=False, eq=False)
class Rayleigh(Named):
    sigma: float

    positive = ("sigma",)
    formulas: ClassVar = {"sigma": r"\sqrt{-1 / (2\eta_1)}"}

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x^2"], "log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (np.sqrt(-0.5 / eta[0]),)

    @property
    def eta(self) -> Array:
        return np.array([-0.5 / self.sigma**2])

    @property
    def log_partition(self) -> float:
        return float(2 * np.log(self.sigma))

    @property
    def mean_parameters(self) -> Array:
        return np.array([2.0 * self.sigma**2])

    @property
    def covariance(self) -> Array:
        return np.array([[4.0 * self.sigma**4]])

    @property
    def scipy(self) -> Any:
        return scipy.stats.rayleigh(scale=self.sigma)


@dataclass(frozen=True, repr=False, eq=False)
class InverseGaussian(Named):
    mu: float
    shape: float

    positive = ("mu", "shape")
    formulas: ClassVar = {"mu": r"\sqrt{\eta_2 / \eta_1}", "shape": r"-2\eta_2"}

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(0), ["x", "1/x"], "-1.5*log(x)")

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return np.sqrt(eta[1] / eta[0]), -2 * eta[1]

    @property
    def eta(self) -> Array:
        return np.array([-self.shape / (2 * self.mu**2), -self.shape / 2])

    @property
    def log_partition(self) -> float:
        return float(np.log(2 * np.pi / self.shape) / 2 - self.shape / self.mu)

    @property
    def mean_parameters(self) -> Array:
        return np.array([self.mu, 1 / self.mu + 1 / self.shape])

    @property
    def covariance(self) -> Array:
        mu, shape = self.mu, self.shape
        return np.asarray(np.array([[mu**3, -mu], [-mu, 1 / mu + 2 / shape]]) / shape)

    @property
    def scipy(self) -> Any:
        return scipy.stats.invgauss(self.mu / self.shape, scale=self.shape)
