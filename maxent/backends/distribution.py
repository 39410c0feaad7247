"""What every answer can be asked, whatever its support."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import EPS, HUGE, Array
from maxent.core.tolerances import LEAST_JUMP, LEVEL_ROUNDING, QUANTILE_ACCURACY, UNDERFLOWED
from maxent.errors import ConvergenceError, ProblemError, shorten
from maxent.language.constraints import as_node, column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.tree import (
    Call,
    Name,
    Node,
    Number,
    call,
    in_simpler_moments,
    is_moment,
    minus,
    number,
    outermost_moments,
    show,
    unconditioned,
    walk,
)
from maxent.supports.columns import as_floats
from maxent.supports.frames import as_pandas

LARGEST_LOG = math.log(HUGE)


class Distribution(ABC):
    names: Sequence[str]
    lone: bool
    continuous = False
    listed = False  # whether each outcome has an entry in p

    @abstractmethod
    def average(self, node: Node) -> Any:
        """E[node], for a node without moments."""

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        return [self.average(node) for node in nodes]

    def means(self, pairs: Sequence[tuple[Node, Node | None]]) -> list[Any]:
        """E[f | c] for each pair, together where a pass is dear. NaN if c has no probability."""
        masked = [f if c is None else call("when", c, f) for f, c in pairs]
        nodes = list(dict.fromkeys([*masked, *(c for _, c in pairs if c is not None)]))
        found = dict(zip(nodes, self.averages(nodes) if nodes else [], strict=True))
        shares = [1.0 if c is None else found[c] for _, c in pairs]
        return [found[f] / s if s else np.nan for f, s in zip(masked, shares, strict=True)]

    def allows(self, condition: Node) -> bool:
        """Whether the condition has any probability, however far below floating point."""
        return bool(self.average(condition))

    @abstractmethod
    def log_density(self, points: Any) -> Any: ...

    def tail(self, points: Any, *, upper: bool) -> Any:
        """P[X ≤ x] in every variable, or else its complement."""
        columns, shape = self.point_columns(points)
        tails = []
        for point in zip(*columns, strict=True):
            limits = zip(self.names, point, strict=True)
            below = call("and", *(call("<=", Name(name), number(x)) for name, x in limits))
            tails.append(self.average(call("not", below) if upper else below))
        return np.reshape(tails, shape)[()]

    def log_tail(self, points: Any, *, upper: bool) -> Any:
        """The logarithm of `tail`, with all its digits near 1 and beyond floating point."""
        own, other = (np.array(self.tail(points, upper=side), float) for side in (upper, not upper))
        with np.errstate(divide="ignore"):
            logs = np.where(own > 0.5, np.log1p(-other), np.log(own))
        for at in np.flatnonzero(own < UNDERFLOWED):
            self.require_one_variable()
            logs.flat[at] = self.far_log_tail(as_floats(points).flat[at], upper=upper)
        return logs[()] + 0.0

    def far_log_tail(self, point: float, *, upper: bool) -> float:
        raise ConvergenceError(f"The tail at {point:g} is too small for floating point.")

    @property
    def ends(self) -> tuple[float, float]:
        """The least and greatest value of the one variable."""
        return self.quantiles(0.0, upper=False), self.quantiles(1.0, upper=False)

    def marginal(self, names: Sequence[str]) -> pd.Series:
        """For variables whose values can be listed. The last name runs fastest."""
        raise ProblemError("A marginal needs variables whose values can be listed.")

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
    def probabilities(self) -> Any:
        raise ProblemError("These outcomes cannot be listed. Use pdf, pmf or to_frame().")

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

        def below(value: float, op: str = "<=") -> float:
            return float(self.means([(call(op, node, Number(float(value))), condition)])[0])

        start = self.typical(node, level, condition)
        slack = LEVEL_ROUNDING * min(level, 1 - level) + 8 * EPS * level
        wanted = level - slack
        if not 0 < level < 1 or np.isnan(below(start)):
            return np.nan
        for value in (start, 0.0):
            if below(value) >= wanted and below(value, "<") < wanted + 2 * slack * (value == 0):
                return float(f"{value:.15g}")
        # The search is in log |value|, so that a tiny quantile gets as many digits as any other.
        sign = 1.0 if below(0.0) < wanted else -1.0

        def excess(log: float) -> float:
            return sign * (below(sign * np.exp(log)) - wanted)

        near = math.log(abs(start) or 1.0)
        step = -math.copysign(1 / 16, excess(near))
        while excess(far := min(max(near + step, -LARGEST_LOG), LARGEST_LOG)) * step < 0:
            if far == near:
                raise ConvergenceError(f"The quantile of {shorten(show(node))} is out of range.")
            near, step = far, 4 * step
        log = scipy.optimize.brentq(excess, near, far, xtol=QUANTILE_ACCURACY, disp=False)
        reach = 8 * QUANTILE_ACCURACY * max(abs(log) / 50, 1)
        low, high = sorted(sign * math.exp(log + side * reach) for side in (-1, 1))
        before, after = below(low), below(high)
        if not before - LEVEL_ROUNDING <= wanted <= after + LEVEL_ROUNDING:
            raise ConvergenceError(f"The quantile of {shorten(show(node))} did not settle.")
        if after - before < LEAST_JUMP * min(level, 1 - level) + LEVEL_ROUNDING:
            return float(sign * np.exp(log))
        # The level falls within a jump, so the quantile is a value that `node` takes.
        around = call("and", call(">", node, Number(low)), call("<=", node, Number(high)))
        atom = self.means([(node, call("and", condition, around) if condition else around)])[0]
        return float(f"{atom:.14g}")

    def require_one_variable(self) -> None:
        if len(self.names) != 1:
            raise ProblemError(
                "This needs a support with one variable. For one of several, use "
                "expect('Quantile[name, level]') or expect('name <= value')."
            )

    def typical(self, node: Node, level: float, condition: Node | None) -> float:
        """Where to start looking for a quantile."""
        return 1.0

    def statistic(self, node: Node) -> Any:
        """The value of moments, or of arithmetic on them."""
        return self.statistics([node])[0]

    def statistics(self, nodes: Sequence[Node]) -> list[Any]:
        nodes = [*map(in_simpler_moments, nodes)]
        wanted = list(dict.fromkeys(moment for node in nodes for moment in outermost_moments(node)))
        found = dict(zip(wanted, self._moments(wanted), strict=True))
        return [Evaluator(None, found.__getitem__)(node) for node in nodes]

    def covariance_of(self, nodes: Sequence[Node]) -> Array:
        upper, matrix = np.triu_indices(len(nodes)), np.zeros((len(nodes),) * 2)
        pairs = [(nodes[a],) if a == b else (nodes[a], nodes[b]) for a, b in np.transpose(upper)]
        moments = [call("Cov" if pair[1:] else "Var", *pair) for pair in pairs]
        matrix[upper] = matrix[upper[::-1]] = self.statistics(moments)
        return matrix

    def expect(self, f: Any, prior: "Callable[[Node], Any] | None" = None) -> Any:
        """`prior` gives the value of what stands in prior(...)."""
        node = self._resolved(column_or_node(f, self.names), prior)
        value = node.value if isinstance(node, Number) else self.average(node)
        return value if np.ndim(value) else float(value)

    def _resolved(self, node: Node, prior: "Callable[[Node], Any] | None" = None) -> Node:
        """With each moment replaced by its value."""
        if not any(is_moment(part) for part in walk(node)):
            return node
        assert isinstance(node, Call)
        if node.op == "prior" and prior is not None:
            return as_node(prior(node.args[0]))
        if is_moment(node) or node.op == "prior":
            return as_node(float(self.statistic(node)))
        return call(node.op, *(self._resolved(argument, prior) for argument in node.args))

    def _moments(self, nodes: Sequence[Call]) -> list[Any]:
        """All the means at once, and then all the products about them."""
        asked = []
        for node in nodes:
            if node.op == "prior":
                raise ProblemError(f"{shorten(show(node))} cannot stand inside another moment.")
            moment, given = unconditioned(node)
            if moment.op == "Corr" and self.listed:  # which would scale rounding up to size 1
                denoised = (call("denoised", self._resolved(f)) for f in moment.args)
                moment = Call("Corr", tuple(denoised))
            arguments = [*map(self._resolved, moment.args)]
            asked.append((moment.op, arguments, given and self._resolved(given)))

        def found(pairs: list[tuple[Node, Node | None]]) -> dict[tuple[Node, Node | None], Any]:
            return dict(zip(pairs, self.means(pairs), strict=True))

        means = found([(f, c) for op, args, c in asked if op != "Quantile" for f in args])
        products = {}
        for at, (op, args, c) in enumerate(asked):
            if op in ("Var", "Std", "Cov", "Corr"):
                if any(np.ndim(means[f, c]) for f in args):
                    raise ProblemError("A variance or covariance is of one feature, not a matrix.")
                if all(np.isfinite(means[f, c]) for f in args):
                    f, g = [minus(f, float(means[f, c])) for f in (args[0], args[-1])]
                    squares = [call("*", f, f), call("*", g, g)] * (op == "Corr")
                    products[at] = [(part, c) for part in (call("*", f, g), f, g, *squares)]
        seconds = found([pair for pairs in products.values() for pair in pairs])

        def value(at: int, op: str, args: list[Node], condition: Node | None) -> Any:
            if op == "Quantile":
                return self.quantile_of(args[0], float(Evaluator(None)(args[1])), condition)
            if op in ("E", "P"):
                return means[args[0], condition]
            if at not in products:
                return np.inf if len(args) == 1 and np.isinf(means[args[0], condition]) else np.nan
            product, first, second, *squares = (seconds[pair] for pair in products[at])
            spread = product - first * second  # less what rounding the means left over
            if op == "Corr":
                return spread / np.sqrt(squares[0]) / np.sqrt(squares[1])
            return spread if op == "Cov" else max(spread, 0.0) ** (0.5 if op == "Std" else 1)

        with np.errstate(all="ignore"):
            return [value(at, *item) for at, item in enumerate(asked)]

    def by_variable(self, moment: Callable[[Node], Node]) -> Any:
        """A moment of the lone variable, or a Series with that of each numeric one."""
        if self.lone:
            return float(self.statistic(moment(Name("x"))))
        names = list(self.numeric_names)
        return pd.Series(self.statistics([moment(Name(name)) for name in names]), names, float)

    def point_columns(self, points: Any) -> tuple[list[Any], tuple[int, ...]]:
        """Points as one flat array a variable, and the shape that the results take."""
        points = as_pandas(points)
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
