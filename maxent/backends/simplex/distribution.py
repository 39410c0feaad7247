"""Densities of shares."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import ROUNDOFF, TINY, Array
from maxent.backends.distribution import Distribution
from maxent.backends.listed.distribution import unused_name
from maxent.backends.region.backend import ORDERS, QuadratureBackend
from maxent.backends.simplex.sticks import Sticks, traced
from maxent.backends.statement import Statement
from maxent.core.dirichlet import log_moments
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError, shorten
from maxent.language.constraints import Statistic
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import no_variable
from maxent.language.polynomial import expand
from maxent.language.tree import Call, Name, Node, call, names_in, scaled, show
from maxent.supports.columns import as_floats

FRAME_STEPS = {2: 400, 3: 90, 4: 24}


class ShareDistribution(Distribution):
    continuous, lone = True, False

    @abstractmethod
    def _logs(self, shares: Array) -> Array: ...

    def point_columns(self, points: Any) -> tuple[list[Any], tuple[int, ...]]:
        """The last share may be left out."""
        if isinstance(points, pd.DataFrame | dict) and {*self.names} - {*map(str, points)} == {
            self.names[-1]
        }:
            points = np.stack(np.broadcast_arrays(*(points[name] for name in self.names[:-1])), -1)
        if not isinstance(points, pd.DataFrame | dict) and np.shape(points)[-1:] == (
            len(self.names) - 1,
        ):
            first = as_floats(points)
            last = 1 - first.sum(axis=-1, keepdims=True)
            points = np.concatenate(
                [first, np.where(abs(last) < ROUNDOFF / 1e3, 0.0, last)], axis=-1
            )
        return super().point_columns(points)

    @np.errstate(all="ignore")
    def log_density(self, points: Any) -> Any:
        columns, shape = self.point_columns(points)
        shares = as_floats(np.column_stack(columns))
        inside = (shares >= 0).all(axis=1) & (abs(shares.sum(axis=1) - 1) < DEFAULT_TOL)
        logs = np.where(np.isnan(shares).any(axis=1), np.nan, -np.inf)
        logs[inside] = self._logs(shares[inside])
        return logs.reshape(shape)[()]

    def tail(self, points: Any, *, upper: bool) -> Any:
        raise ProblemError(
            "Shares have no joint cdf here. For one of them, use expect('a <= 0.2')."
        )

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        raise ProblemError("ppf needs one variable. Use expect('Quantile[name, level]').")

    def typical(self, node: Node, level: float, condition: Node | None) -> float:
        return 1 / len(self.names)

    def frame(self) -> pd.DataFrame:
        if not (steps := FRAME_STEPS.get(count := len(self.names))):
            raise ProblemError("A grid in more than four shares is too large. Use rvs() or family.")
        first = np.indices([steps] * (count - 1)).reshape(count - 1, -1).T
        whole = np.column_stack([first, steps - 1 - first.sum(axis=1)])
        frame = pd.DataFrame((whole[whole[:, -1] >= 0] + 1 / count) / steps, columns=self.names)
        frame[unused_name("pdf", self.names)] = np.exp(self.log_density(frame))
        return frame


class BrokenStick(ShareDistribution):
    """`inner` is the distribution of the fractions."""

    def __init__(self, sticks: Sticks, inner: Distribution) -> None:
        self.sticks, self.inner, self.names = sticks, inner, list(sticks.names)

    def average(self, node: Node) -> Any:
        return self.inner.average(self.sticks.rewritten(node))

    def _logs(self, shares: Array) -> Array:
        fractions, log_jacobian = self.sticks.to_fractions(np.maximum(shares, TINY**0.25))
        return np.asarray(self.inner.log_density(fractions) - log_jacobian)

    @cached_property
    def entropy(self) -> float:
        return float(self.inner.entropy + self.inner.average(self.sticks.log_jacobian))

    def draw(self, count: int, generator: np.random.Generator) -> pd.DataFrame:
        return self.sticks.to_shares(self.inner.draw(count, generator))


class DirichletDistribution(ShareDistribution):
    def __init__(self, names: Sequence[str], alpha: Array) -> None:
        self.names, self.alpha = list(names), alpha

    def _logs(self, shares: Array) -> Array:
        return np.asarray(
            scipy.special.xlogy(self.alpha - 1, shares).sum(axis=1) - log_moments(self.alpha).value
        )

    @property
    def entropy(self) -> float:
        level, means, _ = log_moments(self.alpha)
        return float(level - (self.alpha - 1) @ means)

    def draw(self, count: int, generator: np.random.Generator) -> pd.DataFrame:
        return pd.DataFrame(generator.dirichlet(self.alpha, count), columns=self.names)

    def _closed_form(self, monomial: Any) -> float | None:
        """Of a product of powers of the shares, and of up to two of their logarithms."""
        powers, logs = np.zeros(len(self.names)), []
        for factor, power in monomial:
            logged = isinstance(factor, Call) and factor.op == "log"
            name = getattr(factor.args[0] if logged else factor, "name", None)
            if name not in self.names:
                return None
            logs += [self.names.index(name)] * power * logged
            powers[self.names.index(name)] += power * (not logged)
        _, means, covariance = log_moments(self.alpha + powers)
        assert covariance is not None
        weight = scipy.special.poch(self.alpha, powers).prod() / scipy.special.poch(
            self.alpha.sum(), powers.sum()
        )
        return (
            None
            if logs[2:]
            else float(weight * (means[logs].prod() + (covariance[*logs] if logs[1:] else 0)))
        )

    def average(self, node: Node) -> Any:
        node = traced(self.names, node)
        terms = {monomial: self._closed_form(monomial) for monomial in expand(node)}
        if None not in terms.values():
            return sum(value * (terms[own] or 0.0) for own, value in expand(node).items())
        return self._of(node).average(node)

    def _of(self, node: Node) -> Distribution:
        """The shares that the node mentions and the sum of the rest, which are a Dirichlet too."""
        used = np.isin(self.names, list(names_in(node))) | is_opaque([node])
        names, alpha = [*compress(self.names, used)], self.alpha[used]
        if not used.all():
            names = [*names, unused_name("rest", self.names)]
            alpha = np.append(alpha, self.alpha[~used].sum())
        if len(names) > max(ORDERS) + 1:
            raise ProblemError(
                f"E[{shorten(show(node))}] has no closed form and involves more than three shares, "
                "which is the limit. Average it over rvs()."
            )
        if len(names) < 2:
            raise ProblemError(no_variable(min(names_in(node)), self.names))
        sticks = Sticks(tuple(names))
        logs = (
            scaled(a - 1, call("log", Name(name)))
            for name, a in zip(names, alpha.tolist(), strict=True)
        )
        log_prior = call("+", sticks.rewritten(call("+", *logs)), sticks.log_jacobian)
        inner = QuadratureBackend(Statement(sticks.region, log_prior=Statistic(log_prior))).solve(
            "newton"
        )
        return BrokenStick(sticks, inner.distribution)
