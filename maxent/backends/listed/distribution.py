"""A distribution on listed outcomes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import EPS, Array
from maxent.backends.distribution import Distribution
from maxent.backends.listed.features import evaluate_feature, feature_width
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError, shorten
from maxent.features.rows import exponentiate
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import Evaluator, is_sparse
from maxent.language.rounding import STORED, Rounding
from maxent.language.tree import Name, Node, call, number, show
from maxent.language.values import Anchored, Labels
from maxent.supports.columns import as_floats, one_spelling
from maxent.supports.finite import Product

RAREST = 1e-250  # a probability below this may be made of terms that underflowed


class FiniteDistribution(Distribution):
    """On Outcomes, or on the Points of a rule. `find_logs` gives log p even where p underflows."""

    listed = True

    def __init__(
        self, outcomes: Any, p: Array, find_logs: Callable[[], Array] | None = None
    ) -> None:
        self.outcomes, self.p, self.find_logs = outcomes, p, find_logs
        self.names, self.lone = outcomes.names, outcomes.lone

    @property
    def probabilities(self) -> Array:
        return self.p

    @cached_property
    def log_p(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.p) if self.find_logs is None else self.find_logs())

    @cached_property
    def entropy(self) -> float:
        positive = self.p[self.p > 0]
        return float(0.0 - positive @ np.log(positive))

    @property
    def ess(self) -> float:
        return 1 / float(self.p @ self.p)

    @property
    def numeric_names(self) -> Sequence[str]:
        return [name for name in self.names if not isinstance(self.outcomes.lookup(name), Labels)]

    def average(self, node: Node) -> Any:
        values = evaluate_feature(self.outcomes, node)
        if is_sparse(values):
            return values.T @ self.p
        if np.ndim(values) == 0:
            return values * self.p.sum()
        if feature_width(self.outcomes, values) is None:
            values = self.outcomes.flat(values)
        with np.errstate(invalid="ignore"):
            mean = self.p @ values
            return mean if np.isfinite(mean).all() else self.p[self.p > 0] @ values[self.p > 0]

    def allows(self, condition: Node) -> bool:
        holds = self.outcomes.flat(Evaluator(self.outcomes)(condition)) == 1
        return bool(self.p[holds].any() or (self.log_p[holds] > -np.inf).any())

    def _given(self, condition: Node) -> "FiniteDistribution":
        """From log p, so that a condition can be rarer than floating point."""
        holds = self.outcomes.flat(Evaluator(self.outcomes)(condition)) == 1
        weights = exponentiate(np.where(holds, self.log_p, -np.inf))[1]
        return FiniteDistribution(self.outcomes, weights / weights.sum())

    def means(self, pairs: Sequence[tuple[Node, Node | None]]) -> list[Any]:
        rare = {c for _, c in pairs if c and self.average(c) < RAREST and self.allows(c)}
        found = iter(super().means([pair for pair in pairs if pair[1] not in rare]))
        return [self._given(c).average(f) if c and c in rare else next(found) for f, c in pairs]

    def log_density(self, points: Any) -> Any:
        """Outcomes that share a value, or rows that share a label, add up."""
        outcomes = self.outcomes
        if isinstance(outcomes, Product) or self.lone:
            columns, shape = self.point_columns(points)
            axes = [pd.Index(outcomes.column(at)) for at in range(len(columns))]
            # Spellings of one number, such as 0.3 and 0.1 * 3, become the same.
            axes, columns = map(list, zip(*map(one_spelling, axes, columns), strict=True))
        else:
            axes, shape = [outcomes.index], np.shape(points)[:1]
            columns = [list(points) if shape else [points]]
        logs, steps = self.log_p.reshape(outcomes.shape), []
        for at, (axis, column) in enumerate(zip(axes, columns, strict=True)):
            if not axis.is_unique:
                codes, axis = axis.factorize()
                merged = np.full((len(axis), *np.delete(logs.shape, at)), -np.inf)
                np.logaddexp.at(merged, codes, np.moveaxis(logs, at, 0))
                logs = np.moveaxis(merged, 0, at)
            steps.append(axis.get_indexer(column))
        return np.where(np.min(steps, axis=0) >= 0, logs[tuple(steps)], -np.inf).reshape(shape)[()]

    def in_order(self, node: Node) -> tuple[Array, Array]:
        """Its values, sorted, and their positions. A search asks for the same ones many times."""
        last, values, order = getattr(self.outcomes, "last_sorted", (None, None, None))
        if last != node or is_opaque([node]):
            values = self.outcomes.flat(Evaluator(self.outcomes)(node)).astype(float)
            values = values[order := np.argsort(values)]
            self.outcomes.last_sorted = node, values, order
        return np.asarray(values), np.asarray(order)

    def ordered(self, node: Node, p: Array) -> tuple[Array, Array]:
        values, order = self.in_order(node)
        p = p[order]
        values, p = (values, p) if p.min() > 0 else (values[p > 0], p[p > 0])
        if np.isnan(values[-1:]).any():
            raise ProblemError(f"{shorten(show(node))} has missing values.")
        return values, p

    @cached_property
    def _cdf_table(self) -> tuple[Array, Array, Array]:
        """The lone variable in order, with the mass before each step and from it on."""
        self.require_one_variable()
        values, p = self.ordered(Name(self.names[0]), self.p)
        below, above = np.append(0.0, np.cumsum(p)), np.append(np.cumsum(p[::-1])[::-1], 0.0)
        return values, below / below[-1], above / above[0]

    def tail(self, points: Any, *, upper: bool) -> Any:
        if len(self.names) > 1 or isinstance(self.outcomes.lookup(self.names[0]), Anchored):
            return super().tail(points, upper=upper)
        values, below, above = self._cdf_table
        precision, points = self.outcomes.precision(self.names[0]) or 0.0, as_floats(points)
        with np.errstate(invalid="ignore"):
            reach = points + np.nan_to_num(Rounding(precision + STORED).of(points), posinf=0)
        tails = (above if upper else below)[np.searchsorted(values, reach, side="right")]
        return np.where(np.isnan(points), np.nan, tails)[()]

    def far_log_tail(self, point: float, *, upper: bool) -> float:
        beyond = call(">" if upper else "<=", Name(self.names[0]), number(point))
        logs = self.log_p[self.outcomes.flat(Evaluator(self.outcomes)(beyond)) == 1]
        return float(np.logaddexp.reduce(logs, initial=-np.inf))

    @property
    def ends(self) -> tuple[float, float]:
        self.require_one_variable()
        values = self.ordered(Name(self.names[0]), (self.log_p > -np.inf) * 1.0)[0]
        return values[0], values[-1]

    def marginal(self, names: Sequence[str]) -> pd.Series:
        """A product's values keep their order, and a table's are sorted."""
        outcomes = self.outcomes
        positions = [*map(outcomes.position, names)]
        if isinstance(outcomes, Product):
            others = tuple(at for at in range(len(outcomes.shape)) if at not in positions)
            sums = (
                self.p.reshape(outcomes.shape)
                .sum(axis=others)
                .transpose(np.argsort(np.argsort(positions)))
            )
            return merged(
                pd.Series(
                    sums.ravel(), crossed([*map(outcomes.column, positions)], names), name="p"
                )
            )
        keys = [outcomes.column(at).reset_index(drop=True) for at in positions]
        return pd.Series(self.p, name="p").groupby(keys, dropna=False, observed=True).sum()

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        values, below, above = self._cdf_table
        levels = as_floats(levels)
        running, wanted = (-above, -levels) if upper else (below, levels)
        steps = np.searchsorted(running[1:], wanted - 8 * EPS * levels).clip(0, len(values) - 1)
        steps = np.where(levels == (0 if upper else 1), len(values) - 1, steps)
        return np.where((levels >= 0) & (levels <= 1), values[steps], np.nan)[()]

    def quantile_of(self, node: Node, level: float, condition: Node | None) -> float:
        if condition is not None:
            allowed = self.allows(condition)
            return self._given(condition).quantile_of(node, level, None) if allowed else np.nan
        values, p = self.ordered(node, self.p)
        return float(values[quantile_step(np.cumsum(p), level)])

    def draw(self, count: int, generator: np.random.Generator) -> Any:
        rows = self.outcomes.frame(generator.choice(len(self.p), count, p=self.p / self.p.sum()))
        return rows["x"].to_numpy() if self.lone else rows

    def frame(self) -> pd.DataFrame:
        frame = self.outcomes.frame().copy(deep=False)
        frame.insert(frame.shape[1], unused_name("p", self.names), self.p)
        return frame


def quantile_step(masses: Array, level: float) -> int:
    """The first of these running sums that reaches that share of the last."""
    slack = 2 * DEFAULT_TOL * min(level, 1 - level)  # targets hold only to tol
    return min(int(masses.searchsorted((level - slack) * masses[-1])), len(masses) - 1)


def crossed(axes: Sequence[Any], names: Sequence[str]) -> pd.Index:
    index = pd.MultiIndex.from_product(axes, names=names)
    return index if len(axes) > 1 else index.get_level_values(0)


def merged(shares: pd.Series) -> pd.Series:
    """With the shares of a repeated value added."""
    levels = list(range(shares.index.nlevels))
    return shares if shares.index.is_unique else shares.groupby(level=levels, sort=False).sum()


def unused_name(wanted: str, taken: Sequence[object]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted
