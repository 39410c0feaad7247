"""Named families on the whole real line, in one variable or several."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.backends.region.normal import NormalDistribution
from maxent.core.normal import quadratic_moments
from maxent.errors import ProblemError
from maxent.families.base import Form, Named
from maxent.language.constraints import as_node
from maxent.language.polynomial import quadratic_form
from maxent.supports.ranges import Interval


@dataclass(frozen=True, repr=False, eq=False)
class Normal(Named):
    mu: float
    sigma: float

    positive = ("sigma",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(), ["x", "x^2"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return -eta[0] / (2 * eta[1]), np.sqrt(-0.5 / eta[1])

    def closed_forms(self) -> Iterator[Any]:
        mu, variance = self.mu, self.sigma**2
        yield [mu / variance, -0.5 / variance]
        yield mu**2 / (2 * variance) + np.log(self.sigma * np.sqrt(2 * np.pi))
        yield [mu, mu**2 + variance]
        yield np.array([[1.0, 2 * mu], [2 * mu, 4 * mu**2 + 2 * variance]]) * variance

    @property
    def scipy(self) -> Any:
        return scipy.stats.norm(self.mu, self.sigma)

    @property
    def entropy(self) -> float:
        """In closed form, because A − η·E[φ] cancels when mu is many sigmas from zero."""
        return float(np.log(self.sigma * np.sqrt(2 * np.pi * np.e)))

    def kl(self, other: Self) -> float:
        """About this member's own mean, for the same reason."""
        self._require_sibling(other)
        return Named.kl(replace(self, mu=0.0), replace(other, mu=other.mu - self.mu))


@dataclass(frozen=True, repr=False, eq=False)
class Laplace(Named):
    scale: float
    centre: float = 0.0

    fixed, positive = ("centre",), ("scale",)

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        return Form(Interval(), [f"abs(x - {float(fixed.get('centre', 0))!r})"])

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        return (-1 / eta[0],)

    def closed_forms(self) -> Iterator[Any]:
        yield [-1 / self.scale]
        yield np.log(2 * self.scale)
        yield [self.scale]
        yield [[self.scale**2]]

    @property
    def scipy(self) -> Any:
        return scipy.stats.laplace(self.centre, self.scale)


@dataclass(frozen=True, repr=False, eq=False)
class MultivariateNormal(Named):
    """φ holds each variable, then each product xᵢxⱼ with i ≤ j. The variables are x1, x2, ..."""

    mu: Any
    cov: Any

    def __post_init__(self) -> None:
        cov = np.asarray(self.cov, dtype=float)
        square = cov.shape == (len(self.mu),) * 2 and np.allclose(cov, cov.T)
        if not (square and np.isfinite(cov).all() and np.linalg.eigvalsh(cov)[0] > 0):
            raise ProblemError("MultivariateNormal needs a positive definite cov that fits mu.")

    @classmethod
    def form_of(cls, **fixed: Any) -> Form:
        names = [f"x{at + 1}" for at in range(fixed["dimension"])]
        products = [f"{a} * {b}" for at, a in enumerate(names) for b in names[at:]]
        return Form(dict.fromkeys(names, Interval()), names + products)

    @classmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        count = fixed["dimension"]
        upper = np.zeros((count, count))
        upper[np.triu_indices(count)] = eta[count:]
        cov = (
            np.linalg.inv(-(upper + upper.T))
            if np.linalg.slogdet(upper + upper.T)[0]
            else 0 * upper
        )
        return cov @ eta[:count], cov

    @classmethod
    def from_natural(cls, eta: Any, **fixed: Any) -> Self:
        count = _dimension(eta)
        vector = cls.form_of(dimension=count).vector(eta, "parameters")
        return cls(*cls.usual(vector, dimension=count))

    @classmethod
    def from_mean(cls, means: Any, **fixed: Any) -> Self:
        return cls.from_natural(cls.form_of(dimension=_dimension(means)).matching(means))

    @property
    def _fixed(self) -> dict[str, Any]:
        return {"dimension": len(self.mu)}

    def closed_forms(self) -> Iterator[Any]:
        mu, cov = np.asarray(self.mu, float), np.asarray(self.cov, float)
        precision = np.linalg.inv(cov)
        halved = np.diag(precision.diagonal()) / 2 - precision
        yield np.append(precision @ mu, halved[np.triu_indices(len(mu))])
        yield (np.linalg.solve(cov, mu) @ mu + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2
        origin = dict.fromkeys(self.form.support, 0.0)
        forms = [quadratic_form(as_node(feature), origin) for feature in self.form.features]
        yield from quadratic_moments(np.array(forms), mu, cov)

    def kl(self, other: Self) -> float:
        self._require_sibling(other)
        here, there = np.zeros(len(self.mu)), np.subtract(other.mu, self.mu)
        return Named.kl(replace(self, mu=here), replace(other, mu=there))

    @property
    def scipy(self) -> Any:
        return NormalDistribution([], np.asarray(self.mu), np.asarray(self.cov)).frozen


def _dimension(parameters: Any) -> int:
    """d, from the count d + d(d + 1)/2."""
    return round(float(np.sqrt(9 + 8 * len(parameters)) - 3) / 2)
