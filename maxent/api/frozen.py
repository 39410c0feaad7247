"""What a distribution can be asked, under the names that scipy.stats uses."""

import math
import numbers
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.backends.distribution import Distribution
from maxent.errors import ProblemError
from maxent.language.constraints import Feature
from maxent.language.evaluate import no_variable
from maxent.language.tree import Name, Node, Number, call
from maxent.report.summary import Printable
from maxent.supports.columns import as_floats


class Entropy(float):
    """A number, which can also be called as the method of a SciPy distribution is."""

    def __call__(self) -> float:
        return float(self)


class Frozen(Printable):
    """The members that a `Solution` and a `Blend` share. They stand where a frozen scipy.stats
    distribution would."""

    def __init__(self, distribution: Distribution, under_prior: Callable[[Node], Any]) -> None:
        self._distribution, self._under_prior = distribution, under_prior

    @property
    def p(self) -> Any:
        """The probabilities of listed outcomes, in their order; lazy on Dask."""
        return self._distribution.probabilities

    @property
    def entropy(self) -> float:
        """−Σ p log p, or −∫ p log p, in nats. It can be called too, as `entropy()`."""
        return Entropy(self._distribution.entropy)

    @property
    @abstractmethod
    def kl(self) -> float:
        """The divergence from the normalised prior, in nats; NaN if that has no finite sum."""

    @property
    def effective_share(self) -> float:
        """exp(−kl): the share of the prior's scenarios that are in effect still used."""
        return math.exp(-self.kl)

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size, 1 / Σ p²; NaN unless the outcomes are listed."""
        return self._distribution.ess

    def expect(self, f: Feature) -> Any:
        """E[f] for an expression, a callable or an array; or moments, such as "Corr[x, y]"."""
        return self._distribution.expect(f, self._under_prior)

    def _log_density(self, points: ArrayLike, *, continuous: bool) -> Any:
        if continuous != self._distribution.continuous:
            kind, use = ("discrete", "pmf") if continuous else ("continuous", "pdf")
            raise ProblemError(f"This distribution is {kind}: use {use} or log{use}.")
        return self._distribution.log_density(points)

    def pmf(self, x: ArrayLike) -> Any:
        """The probability of values; for a product, of points as rows; for a table, of labels.

        A table's `Solution` also takes a DataFrame of any rows, for h·exp(η·φ − A) there.
        """
        return np.exp(self.logpmf(x))

    def pdf(self, x: ArrayLike) -> Any:
        """The density at values, or at points as rows."""
        return np.exp(self.logpdf(x))

    def logpmf(self, x: ArrayLike) -> Any:
        """log `pmf`, finite even where that underflows."""
        return self._log_density(x, continuous=False)

    def logpdf(self, x: ArrayLike) -> Any:
        """log `pdf`, likewise."""
        return self._log_density(x, continuous=True)

    def cdf(self, x: ArrayLike) -> Any:
        """P[X ≤ x]; for a product, in every variable at once."""
        return self._distribution.tail(x, upper=False)

    def sf(self, x: ArrayLike) -> Any:
        """The complement of `cdf`."""
        return self._distribution.tail(x, upper=True)

    def logcdf(self, x: ArrayLike) -> Any:
        """log `cdf`, finite even where that underflows."""
        return self._distribution.log_tail(x, upper=False)

    def logsf(self, x: ArrayLike) -> Any:
        """log `sf`, likewise."""
        return self._distribution.log_tail(x, upper=True)

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`, for one variable."""
        return self._distribution.quantiles(q, upper=False)

    def isf(self, q: ArrayLike) -> Any:
        """The inverse of `sf`, for one variable."""
        return self._distribution.quantiles(q, upper=True)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random outcomes: an array for one variable, and a DataFrame for several."""
        shape = () if size is None else tuple(np.atleast_1d(size))
        if any(not isinstance(length, np.integer) or length < 0 for length in shape):
            raise ProblemError(f"size must be a whole number, or a tuple of them, not {size!r}.")
        drawn = self._distribution.draw(math.prod(shape), np.random.default_rng(random_state))
        return drawn if isinstance(drawn, pd.DataFrame) else drawn.reshape(shape)[()]

    def mean(self) -> Any:
        """A number for one variable, and a Series for several."""
        return self._distribution.by_variable(partial(call, "E"))

    def var(self) -> Any:
        """The variance, likewise."""
        return self._distribution.by_variable(partial(call, "Var"))

    def std(self) -> Any:
        """The standard deviation, likewise."""
        return self._distribution.by_variable(partial(call, "Std"))

    def median(self) -> Any:
        """The median, likewise."""
        return self._distribution.by_variable(lambda x: call("Quantile", x, Number(0.5)))

    def moment(self, order: int) -> Any:
        """E[x^order], likewise."""
        if not (isinstance(order, numbers.Real) and order >= 0 and float(order).is_integer()):
            raise ProblemError(f"A moment's order is a whole number from 0 up, not {order!r}.")
        return self._distribution.by_variable(
            lambda x: call("E", call("^", x, Number(float(order))))
        )

    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the numeric variables."""
        names = list(self._distribution.numeric_names)
        return pd.DataFrame(self._distribution.covariance_of([*map(Name, names)]), names, names)

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The ends of the central interval with this probability, for one variable."""
        share = as_floats(confidence)
        if ((share < 0) | (share > 1)).any():
            raise ProblemError(f"confidence lies from 0 to 1, as 0.95 does, not {share}.")
        return self.ppf((1 - share) / 2), self.ppf((1 + share) / 2)

    def support(self) -> tuple[float, float]:
        """The least and greatest value of one variable."""
        return self._distribution.ends

    def marginal(self, names: str | Sequence[str]) -> pd.Series:
        """The probabilities of the values of some listed variables. The last name runs fastest."""
        own = [*map(str, names if isinstance(names, list | tuple | pd.Index) else [names])]
        for name in (name for name in own if name not in self._distribution.names):
            raise ProblemError(no_variable(name, self._distribution.names))
        if not own or len(set(own)) < len(own):
            raise ProblemError("A marginal takes one or more names, each once.")
        return self._distribution.marginal(own)

    def to_frame(self) -> pd.DataFrame:
        """The outcomes with their probabilities; for an infinite support, a grid over the mass."""
        return self._distribution.frame()
