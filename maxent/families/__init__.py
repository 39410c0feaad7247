"""Named exponential families, their recognition, and maximum likelihood."""

from maxent.families.base import ExponentialFamily
from maxent.families.bounded import Beta, Dirichlet, TruncatedNormal, Uniform, VonMises
from maxent.families.discrete import Bernoulli, Binomial, Categorical, Geometric, Poisson
from maxent.families.half_line import (
    Exponential,
    Gamma,
    InverseGaussian,
    LogNormal,
    Pareto,
    Rayleigh,
)
from maxent.families.real_line import Laplace, MultivariateNormal, Normal

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Dirichlet", "Exponential", "ExponentialFamily",
    "Gamma", "Geometric", "InverseGaussian", "Laplace", "LogNormal", "MultivariateNormal", "Normal",
    "Pareto", "Poisson", "Rayleigh", "TruncatedNormal", "Uniform", "VonMises",
]  # fmt: skip
