"""What every answer can be asked, whatever its support."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, shorten
from maxent.language.constraints import as_node, column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.tree import (
    Call,
    Name,
    Node,
    Number,
    call,
    is_moment,
    minus,
    show,
    unconditioned,
    walk,
)


class Distribution(ABC):
    names: Sequence[str]
    lone: bool
    continuous = False

    @abstractmethod
    def average(self, node: Node) -> Any:
        """E[node], for a node without moments."""

    @abstractmethod
    def log_density(self, points: Any) -> Any: ...

    def tail(self, points: Any, *, upper: bool) -> Any:
        """P[X ≤ x] in every variable, or else its complement."""
        columns, shape = self.point_columns(points)
        tails = []
        for point in zip(*columns, strict=True):
            limits = zip(self.names, point, strict=True)
            below = call("and", *(call("<=", Name(name), Number(float(x))) for name, x in limits))
            tails.append(self.average(call("not", below) if upper else below))
        return np.reshape(tails, shape)[()]

    @abstractmethod
    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        """The inverse of `tail`, for one variable."""

    @abstractmethod
    def draw(self, count: int, generator: np.random.Generator) -> Any:
        """An array for one variable, and a DataFrame for several."""

    @abstractmethod
    def frame(self) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def entropy(self) -> float: ...

    @property
    def ess(self) -> float:
        return np.nan

    @property
    def numeric_names(self) -> Sequence[str]:
        return self.names

    def quantile_of(self, node: Node, level: float, condition: Node | None) -> float:
        """The least value that `node` stays at or below with this probability."""
        if condition is None and list(self.names) == [getattr(node, "name", None)]:
            return float(self.quantiles(level, upper=False))
        from scipy.optimize import elementwise

        def excess(value: Any) -> Any:
            below = call("P", call("<=", node, Number(float(value))))
            return self.statistic(below if condition is None else call("given", below, condition))

        shifted = np.vectorize(lambda value: excess(value) - level)
        bracket = elementwise.bracket_root(shifted, float(self.average(node))).bracket
        return float(elementwise.find_root(shifted, bracket).x)

    def statistic(self, node: Node) -> Any:
        """The value of moments, or of arithmetic on them."""
        return Evaluator(None, self._moment)(node)

    def expect(self, f: Any, prior: "Distribution | None" = None) -> Any:
        node = column_or_node(f, self.names)
        node = self._resolved(node, prior)
        value = node.value if isinstance(node, Number) else self.average(node)
        return value if np.ndim(value) else float(value)

    def _resolved(self, node: Node, prior: "Distribution | None" = None) -> Node:
        """With each moment replaced by its value."""
        if not any(is_moment(part) for part in walk(node)):
            return node
        assert isinstance(node, Call)
        if node.op == "prior" and prior is not None:
            return as_node(prior.statistic(node.args[0]))
        if is_moment(node):
            return as_node(float(self._moment(node)))
        return call(node.op, *(self._resolved(argument, prior) for argument in node.args))

    def _moment(self, node: Call) -> Any:
        if node.op == "prior":
            raise ProblemError(f"{shorten(show(node))} cannot stand inside another moment.")
        moment, condition = unconditioned(node)
        arguments = [self._resolved(argument) for argument in moment.args]
        if condition is not None:
            condition = self._resolved(condition)
        if moment.op == "Quantile":
            return self.quantile_of(arguments[0], float(Evaluator(None)(arguments[1])), condition)

        def mean(f: Node) -> Any:
            if condition is None:
                return self.average(f)
            share = self.average(condition)
            return self.average(call("when", condition, f)) / share if share else np.nan

        if moment.op in ("E", "P"):
            return mean(arguments[0])
        means = [mean(f) for f in arguments]
        if any(np.ndim(value) for value in means):
            raise ProblemError("A variance or covariance is of one feature, not of a matrix.")
        if not np.isfinite(means).all():
            return np.inf if len(means) == 1 and np.isinf(means[0]) else np.nan
        centred = [minus(f, float(value)) for f, value in zip(arguments, means, strict=True)]
        spread = mean(call("*", centred[0], centred[-1]))
        if np.prod(np.spacing(np.abs([means[0], means[-1]]))) > 1e-18 * abs(spread):
            spread -= mean(centred[0]) * mean(centred[-1])  # what rounding the means left over
        if moment.op == "Corr":
            return spread / np.sqrt(np.prod([mean(call("*", f, f)) for f in centred]))
        return np.sqrt(spread) if moment.op == "Std" else spread

    def by_variable(self, kind: str) -> Any:
        """A moment of the lone variable, or a Series with that of each numeric one."""
        if self.lone:
            return float(self.statistic(call(kind, Name("x"))))
        names = list(self.numeric_names)
        return pd.Series([self.statistic(call(kind, Name(name))) for name in names], names, float)

    def point_columns(self, points: Any) -> tuple[list[Any], tuple[int, ...]]:
        """Points as one flat array a variable, and the shape that the results take."""
        if isinstance(points, pd.DataFrame | dict) and set(map(str, points)) >= set(self.names):
            by_name = {str(name): np.asarray(points[name]) for name in points}
            columns = np.broadcast_arrays(*(by_name[name] for name in self.names))
            return [column.ravel() for column in columns], columns[0].shape
        array = np.asarray(points)
        array = np.asarray(points, dtype=object) if array.dtype.kind == "U" else array
        if self.lone or (len(self.names) == 1 and array.ndim < 2):
            return [array.ravel()], array.shape
        if array.shape[-1:] != (len(self.names),):
            raise ProblemError(
                f"A point is a row of {len(self.names)} values ({', '.join(self.names)}), but "
                f"these have shape {array.shape}."
            )
        return list(array.reshape(-1, len(self.names)).T), array.shape[:-1]
