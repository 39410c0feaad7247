"""Quadratic features on the whole of ℝᵈ, where A(η) is known and no nodes are needed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.pipeline import GaveUpError
from maxent.backends.region.backend import ORDERS, QuadratureBackend
from maxent.backends.statement import Statement
from maxent.certify.certificate import judge
from maxent.certify.gate import Checked
from maxent.core.dual import Dual
from maxent.core.normal import NormalDual, normal_of, quadratic_moments
from maxent.core.tolerances import DEFAULT_TOL, FAINT
from maxent.errors import InfeasibleError, ProblemError, UnboundedError, shorten
from maxent.language.constraints import Statistic
from maxent.language.polynomial import implied_value, quadratic_form
from maxent.language.tree import Call, Name, Node, Number, call, minus, show, show_name, walk
from maxent.solvers.newton import Search
from maxent.supports.columns import as_floats
from maxent.supports.ranges import Interval
from maxent.supports.region import Region

MOST_ENTRIES = 50_000_000  # features × variables²
MOST_DROPPED = 60
LEAST_DEVIATION = 0.5  # spreads; no quadratic in a normal has a smaller mean deviation


@dataclass(frozen=True, eq=False)
class NormalBackend(QuadratureBackend):
    """On all of ℝᵈ. What is not quadratic, or is better refused on nodes, goes to quadrature."""

    @cached_property
    def _quadratic(self) -> tuple[dict[str, float], NormalDual] | None:
        """The point that each variable is measured from, and the dual there."""
        integrand, names = self.integrand, self.support.axes
        if integrand.normaliser.capped:
            return None
        if len(integrand.features) * len(names) ** 2 > MOST_ENTRIES:
            raise ProblemError(f"Features × variables² is above the limit of {MOST_ENTRIES:,}.")
        pairs = list(zip(integrand.features, integrand.targets.origin.tolist(), strict=True))
        linear = [(f, b) for f, b in pairs if all(getattr(n, "op", "") != "^" for n in walk(f))]
        centres = {name: implied_value(Name(name), linear) or 0.0 for name in names}
        trees = [*(minus(*pair) for pair in pairs), integrand.log_prior or Number(0.0)]
        forms = [quadratic_form(tree, centres) for tree in trees]
        if any(form is None for form in forms):
            return None
        stack = np.array(forms)
        return centres, NormalDual(stack[:-1], stack[-1], integrand.targets)

    @property
    def is_quadratic(self) -> bool:
        return self._quadratic is not None

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        try:
            closed = (
                method != "cvxpy" and self._quadratic and self._closed_form(*self._quadratic, tol)
            )
        except GaveUpError:
            if self._in_blocks is None:
                raise
            closed = None
        if not closed and self._in_blocks:
            return self._in_blocks.answer(method, tol, None)
        return closed or super().answer(method, tol, start)

    @cached_property
    def _in_blocks(self) -> Backend | None:
        """Where the variables are too many for one grid, but fall into independent blocks."""
        from maxent.backends.factored.regions import BlocksBackend

        with suppress(ProblemError):
            return BlocksBackend(self.statement) if len(self.support.names) > max(ORDERS) else None
        return None

    def _closed_form(
        self, centres: dict[str, float], dual: NormalDual, tol: float
    ) -> Answer | None:
        targets, start, few = dual.targets, dual.start(), len(centres) <= max(ORDERS)
        if dual.at(start, None).value == np.inf:
            free = np.flatnonzero(dual.exponent(start).diagonal()[:-1] >= 0)
            if len(free) and not dual.forms[:, free[0], free[0]].clip(max=0).any() and not few:
                name = show_name(list(centres)[free[0]])
                raise UnboundedError(
                    f"The entropy has no upper bound: nothing stops {name} from spreading. Cap "
                    f"Var[{name}] or E[{name}^2]."
                )
            if not len(free) and (loose := dual.loose()).size:
                self._refuse_loose(centres, dual, loose, tol)
            return None
        eta = Search(dual, tol, patient=True).run(start).point
        level, mean, covariance = normal_of(dual.exponent(eta))
        means, spreads = quadratic_moments(dual.forms, mean, covariance)
        divergence = float(eta @ means - level)
        deviations = LEAST_DEVIATION * np.sqrt(spreads.diagonal())
        certificate = judge(targets, eta, means, deviations, divergence, tol)
        checked = Checked(
            eta, level, targets=targets, means=means, divergence=divergence, certificate=certificate
        )
        if checked.passed:
            normal = NormalDistribution(list(centres), mean + list(centres.values()), covariance)
            return self.finished(checked, normal)
        if dual.refutes(eta) or targets.is_edge(eta):
            raise _infeasible(dual, start, self.layout)
        if few:
            return None
        raise GaveUpError(checked, "no normal distribution met the targets")

    def _refuse_loose(
        self, centres: dict[str, float], dual: NormalDual, loose: Array, tol: float
    ) -> None:
        """If the targets can be met under a prior that holds those directions in."""
        loose = loose / abs(loose).max(axis=0)
        held = replace(dual, prior=dual.prior - np.pad(loose @ loose.T, (0, 1)))
        if held.at(held.start(), None).value < np.inf and self._closed_form(centres, held, tol):
            way = zip(loose[:, 0].round(3).tolist(), centres, strict=True)
            moves = ", ".join(f"{show_name(name)}: {step:g}" for step, name in way if step)
            raise UnboundedError(
                "The entropy has no upper bound: nothing stops the mass from spreading in the "
                f"direction ({moves}). Cap the variance of one of those."
            )

    def dual(self, answer: Answer) -> Dual:
        closed = self._quadratic if answer.program is None else None
        return closed[1] if closed else super().dual(answer)


def _infeasible(dual: NormalDual, start: Array, layout: Layout) -> InfeasibleError:
    """Drop each constraint in turn. A normal prior keeps the entropy bounded meanwhile."""
    kept = dual.targets.softness == 0
    anchored = replace(dual, prior=dual.exponent(start))

    def conflicts(chosen: Array) -> bool:
        fewer = replace(anchored, targets=dual.targets.only(chosen))
        eta = Search(fewer, DEFAULT_TOL, patient=True).run(start * 0).point
        return fewer.refutes(eta) or fewer.targets.is_edge(eta)

    for feature in np.flatnonzero(kept)[::-1] if kept.sum() <= MOST_DROPPED else ():
        if conflicts(kept & (np.arange(len(kept)) != feature)):
            kept[feature] = False
    positions = np.unique(layout.owners[kept]).tolist()
    return InfeasibleError(
        f"These cannot hold together: {layout.texts(positions)}. "
        "No covariance matrix with those moments is positive definite. Change or drop one.",
        positions,
    )


class NormalDistribution(Distribution):
    continuous, lone = True, False

    def __init__(self, names: list[str], mean: Array, covariance: Array) -> None:
        self.names, self.mean, self.covariance = names, mean, covariance

    @cached_property
    def frozen(self) -> Any:
        factor = scipy.stats.Covariance.from_cholesky(np.linalg.cholesky(self.covariance))
        return scipy.stats.multivariate_normal(self.mean, factor)

    @property
    def entropy(self) -> float:
        return float(np.linalg.slogdet(2 * np.pi * np.e * self.covariance)[1] / 2)

    def average(self, node: Node) -> Any:
        centres = dict(zip(self.names, self.mean.tolist(), strict=True))
        factors = [node, Number(1.0)]
        if isinstance(node, Call) and (
            node.op == "*" or (node.args[1:] == (Number(2.0),) and node.op == "^")
        ):
            factors = [node.args[0], node.args[node.op == "*"]]
        for pair in (
            [node, Number(1.0)],
            factors,
        ):  # a product of two quadratics has a closed form too
            forms = [quadratic_form(factor, centres) for factor in pair]
            if all(form is not None for form in forms):
                means, spreads = quadratic_moments(np.array(forms), self.mean * 0, self.covariance)
                return float(means.prod() + spreads[0, 1])
        return self._marginal(node).average(node)

    def _marginal(self, node: Node) -> Distribution:
        """The variables that the node mentions, by quadrature."""
        mentioned = {getattr(part, "name", None) for part in walk(node)}
        used = [at for at, name in enumerate(self.names) if name in mentioned]
        used = used or list(range(len(self.names)))
        if len(used) > 3:
            raise ProblemError(
                f"E[{shorten(show(node))}] is not quadratic and involves more than three "
                "variables, which is the limit. Average it over rvs()."
            )
        names = [self.names[at] for at in used]
        precision = np.linalg.inv(self.covariance[np.ix_(used, used)])
        moved = [minus(Name(name), self.mean[at]) for name, at in zip(names, used, strict=True)]
        terms = (
            call("*", Number(float(precision[a, b]) / -2), call("*", moved[a], moved[b]))
            for a, b in np.ndindex(precision.shape)
        )
        region = Region(dict.fromkeys(names, Interval()), lone=False)
        spreads = np.sqrt(self.covariance.diagonal())
        hints = {self.names[a]: [self.mean[a] + k * spreads[a] for k in (0, -1, 1)] for a in used}
        statement = Statement(region, log_prior=Statistic(call("+", *terms)))
        return QuadratureBackend(statement, hints).solve("newton").distribution

    def log_density(self, points: Any) -> Any:
        return self._at(points, self.frozen.logpdf)

    def _at(self, points: Any, function: Callable[[Array], Any]) -> Any:
        """SciPy takes finite points only; this far out, the answer is the same."""
        columns, shape = self.point_columns(points)
        x, reach = as_floats(np.column_stack(columns)), self.covariance.diagonal() ** 0.5 / FAINT
        values = function(self.mean + np.nan_to_num((x - self.mean).clip(-reach, reach)))
        return np.where(np.isnan(x).any(axis=1), np.nan, values).reshape(shape)[()]

    def tail(self, points: Any, *, upper: bool) -> Any:
        if len(self.names) <= 3:
            return super().tail(points, upper=upper)
        seeded = scipy.stats.multivariate_normal(self.mean, self.covariance, True, seed=0)
        below = self._at(points, seeded.cdf)
        return 1 - below if upper else below

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        raise ProblemError("ppf needs one variable. Use expect('Quantile[name, level]').")

    def draw(self, count: int, generator: np.random.Generator) -> pd.DataFrame:
        drawn = generator.multivariate_normal(self.mean, self.covariance, count, method="cholesky")
        return pd.DataFrame(drawn, columns=self.names)

    def frame(self) -> pd.DataFrame:
        if len(self.names) <= 3:
            return self._marginal(Number(0.0)).frame()
        raise ProblemError("A grid in more than three variables is too large. Use rvs() or family.")
