"""Totals, moments and any function of moments, each as a function of weighted sums.

That one form gives the value, its derivative in each row's weight, and its value in a replicate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from maxent.arrays import EPS, Array
from maxent.backends.listed.features import require_conditions
from maxent.core.tolerances import FAINT
from maxent.errors import ProblemError, shorten
from maxent.language.evaluate import Evaluator
from maxent.language.linear import quantile_level
from maxent.language.tree import (
    LOGICAL,
    Call,
    Node,
    has_moment,
    in_simpler_moments,
    outermost_moments,
    show,
    unconditioned,
    walk,
)
from maxent.supports.finite import Table
from maxent.weighting.estimates import Logit, Plain, Scale, Woodruff, multiple

SMOOTH_STEP = 1e-4  # of a moment's standard error, for a difference quotient in it
THRESHOLD_STEP = 2  # of them, where the moment is a threshold that rows must cross
LEAST_STEP = 1e6 * EPS  # of its value, so that rounding does not swamp the difference


@dataclass(frozen=True, eq=False)
class Functional:
    rows: Array
    weights: Array  # of those rows
    columns: Array  # a row a sum, and a column for each of `rows`
    of_sums: Callable[[Array], Any]  # along the first axis
    averaged: Sequence[Array] = ()  # the rows of each mean in it
    scale: Scale = field(default_factory=Plain)
    derivative: Array | None = None  # in each weight, where `of_sums` cannot give it

    @cached_property
    def sums(self) -> Array:
        return np.asarray(self.columns @ self.weights)

    @cached_property
    def value(self) -> float:
        return float(self.of_sums(self.sums))

    @cached_property
    def slopes(self) -> Array:
        """The derivative in each row's weight; by a complex step, which subtracts nothing."""
        if self.derivative is not None:
            return self.derivative
        stepped = self.sums[:, None] + 1j * FAINT * np.eye(len(self.sums))
        return np.asarray(self.of_sums(stepped).imag / FAINT @ self.columns)

    def step(self, share: float) -> float:
        """That share of its rough standard error."""
        error = float(np.linalg.norm(self.weights * self.slopes))
        return max(share * error, LEAST_STEP * abs(self.value), FAINT)

    def linearised(self, slopes: Array, **changes: Any) -> "Functional":
        """For a statistic that is not smooth, which replicates would misjudge."""
        start = self.value - slopes @ self.weights
        linear: dict[str, Any] = {"columns": slopes[None], "of_sums": lambda sums: start + sums[0]}
        return replace(self, derivative=None, **linear, **changes)


def total(rows: Array, weights: Array, values: Array) -> Functional:
    return Functional(rows, weights, values[None], lambda sums: sums[0])


def moment(kind: str, rows: Array, weights: Array, inside: Array, *arguments: Array) -> Functional:
    """E, P, Var, Std, Cov or Corr, over the rows that are `inside`."""
    own = weights * inside
    given = [np.where(own > 0, values, 0.0) for values in arguments]
    means = [own @ values / own.sum() for values in given]
    first, second = ((given[at] - means[at]) * (own > 0) for at in (0, -1))
    columns = [inside, first]
    if kind not in ("E", "P"):
        columns += [second, first * second, *[first**2, second**2] * (kind == "Corr")]

    def of_sums(sums: Array) -> Any:
        if kind in ("E", "P"):
            return means[0] + sums[1] / sums[0]
        a, b, product, *squares = sums[1:] / sums[0]
        if kind == "Corr":
            return (product - a * b) / np.sqrt((squares[0] - a * a) * (squares[1] - b * b))
        return np.sqrt(product - a * b) if kind == "Std" else product - a * b

    scale = Logit(own.sum() ** 2 / (own @ own)) if kind == "P" else Plain()
    return Functional(rows, weights, np.array(columns, float), of_sums, [rows[own > 0]], scale)


def combined(parts: Sequence[Functional], function: Callable[[list[Any]], Any]) -> Functional:
    """A function of several functionals of the same rows."""
    values, slopes = [part.value for part in parts], np.zeros(len(parts[0].rows))
    for at, part in enumerate(parts):
        moved = partial(_moved, function, values, at)
        slopes += _quotient(moved, part.value, part.step(SMOOTH_STEP)) * part.slopes
    spans = list(pairwise([0, *accumulate(len(part.columns) for part in parts)]))

    def of_sums(sums: Array) -> Any:
        return function(
            [part.of_sums(sums[a:b]) for part, (a, b) in zip(parts, spans, strict=True)]
        )

    columns = np.vstack([part.columns for part in parts])
    averaged = [rows for part in parts for rows in part.averaged]
    return Functional(parts[0].rows, parts[0].weights, columns, of_sums, averaged, Plain(), slopes)


def _moved(function: Callable[[list[Any]], Any], values: list[float], at: int, to: float) -> Any:
    return function([*values[:at], to, *values[at + 1 :]])


def _quotient(function: Callable[[float], Any], at: float, step: float) -> float:
    below, above = at - step, at + step
    return float(np.divide(function(above) - function(below), above - below))


class Expression:
    """Arithmetic on moments, over a table. `error` gives a standard error and its degrees."""

    def __init__(
        self, table: Table, node: Node, error: Callable[[Functional], tuple[float, float]]
    ) -> None:
        self.table, self.node, self.error = table, in_simpler_moments(node), error
        self.evaluated: dict[Node, Array] = {}
        if any(isinstance(part, Call) and part.op == "prior" for part in walk(node)):
            raise ProblemError("prior(...) has no meaning in an estimate.")
        if not has_moment(node):
            raise ProblemError(f"there is no moment here. For a mean, write E[{show(node)}].")
        for part in self.moments:
            if not _inner_moments(part):
                require_conditions(table, part)

    @property
    def moments(self) -> list[Call]:
        return list(dict.fromkeys(outermost_moments(self.node)))

    def gaps(self) -> Array:
        """The rows that lack something which one of the moments needs."""
        return np.any([self._gaps(part) for part in self.moments], axis=0)  # type: ignore[no-any-return]

    def _gaps(self, node: Call) -> Array:
        inner = _inner_moments(node)
        inside, arguments = self._arguments(node, inner, [1.0] * len(inner))
        own = np.isnan(inside) | ((inside != 0) & np.isnan(arguments).any(axis=0))
        return np.any([own, *map(self._gaps, inner)], axis=0)  # type: ignore[no-any-return]

    def _values(self, node: Node, known: dict[Call, float]) -> Array:
        if has_moment(node) or node not in self.evaluated:
            values = Evaluator(self.table, known.__getitem__)(node)
            self.evaluated[node] = self.table.flat(values).astype(float)
        return self.evaluated[node]

    def _arguments(
        self, node: Call, inner: list[Call], values: list[float]
    ) -> tuple[Array, list[Array]]:
        known, (own, condition) = dict(zip(inner, values, strict=True)), unconditioned(node)
        inside = self.table.flat(1.0) if condition is None else self._values(condition, known)
        variables = own.args[:1] if own.op == "Quantile" else own.args
        return inside, [self._values(argument, known) for argument in variables]

    def functional(self, rows: Array, weights: Array) -> Functional:
        moments = self.moments
        parts = [self._moment(part, rows, weights) for part in moments]
        if moments == [self.node]:
            return parts[0]

        def arithmetic(values: list[Any]) -> Any:
            known = dict(zip(moments, map(np.asarray, values), strict=True))
            return Evaluator(None, known.__getitem__)(self.node)

        return combined(parts, arithmetic)

    def _moment(self, node: Call, rows: Array, weights: Array) -> Functional:
        """A moment that stands inside this one moves it too."""
        inner, own = _inner_moments(node), unconditioned(node)[0]
        parts = [self._moment(part, rows, weights) for part in inner]

        def given(values: list[float]) -> Functional:
            inside, arguments = self._arguments(node, inner, values)
            inside, arguments = inside[rows] != 0, [values[rows] for values in arguments]
            if np.isinf(np.array(arguments)[:, inside & (weights > 0)]).any():
                raise ProblemError(f"what stands in {shorten(show(node))} is infinite in some row.")
            if own.op != "Quantile":
                return moment(own.op, rows, weights, inside, *arguments)
            return self._quantile(
                quantile_level(Evaluator(None)(own.args[1])), rows, weights, inside, arguments[0]
            )

        values = [part.value for part in parts]
        found = given(values)
        if not parts:
            return found
        slopes, logical = found.slopes, [p for p in walk(node) if getattr(p, "op", "") in LOGICAL]
        for at, part in enumerate(parts):
            crossed = any(inner[at] in walk(test) for test in logical)
            moved = partial(_moved, lambda values: given(values).value, values, at)
            step = part.step(THRESHOLD_STEP if crossed else SMOOTH_STEP)
            slopes = slopes + _quotient(moved, part.value, step) * part.slopes
        scale = found.scale if isinstance(found.scale, Logit) else Plain()
        return found.linearised(slopes, scale=scale)

    def _quantile(
        self, level: float, rows: Array, weights: Array, inside: Array, values: Array
    ) -> Functional:
        """The density that its derivative needs is the one that Woodruff's interval implies."""
        order = np.flatnonzero(inside & (weights > 0))
        if not len(order):
            return moment("E", rows, weights, inside, values)
        order = order[np.argsort(values[order], kind="stable")]
        scale = Woodruff(values[order], np.cumsum(weights[order]) / weights[order].sum(), level)
        value = float(scale.quantiles(level))
        below = moment("E", rows, weights, inside, values <= value)
        error, degrees = self.error(below)
        ends = (level + multiple(degrees) * error * np.array([-1, 1])).clip(0, 1)
        stretch = np.ptp(scale.quantiles(ends)) / max(np.ptp(ends), FAINT)
        found = replace(below, of_sums=lambda sums: value)
        return found.linearised(-stretch * below.slopes, scale=replace(scale, error=error))


def _inner_moments(node: Call) -> list[Call]:
    own, condition = unconditioned(node)
    parts = [*own.args, *([condition] if condition else [])]
    return list(dict.fromkeys(inner for part in parts for inner in outermost_moments(part)))
