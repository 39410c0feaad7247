"""A formula's value with its first and second derivatives, by the chain rule."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.language.tree import Call, Name, Node, Number, call, names_in

Derivatives = Callable[[Any], tuple[Any, Any, Any]]
SMOOTH: dict[str, Derivatives] = {
    "neg": lambda v: (-v, -1.0, 0.0),
    "abs": lambda v: (abs(v), np.copysign(1.0, v), 0.0),
    "sqrt": lambda v: (np.sqrt(v), 0.5 * v**-0.5, -0.25 * v**-1.5),
    "log": lambda v: (np.log(v), 1 / v, -1 / v**2),
    "exp": lambda v: (np.exp(v),) * 3,
    "sin": lambda v: (np.sin(v), np.cos(v), -np.sin(v)),
    "cos": lambda v: (np.cos(v), -np.sin(v), -np.cos(v)),
    "tanh": lambda v: (np.tanh(v), np.cosh(v) ** -2, -2 * np.tanh(v) * np.cosh(v) ** -2),
    "lgamma": lambda v: (scipy.special.gammaln(v), *scipy.special.polygamma([0, 1], v)),
}


class Jet(NamedTuple):
    value: Any
    gradient: Array
    hessian: Any  # or 0.0

    def plus(self, other: "Jet") -> "Jet":
        return Jet(self[0] + other[0], self[1] + other[1], self[2] + other[2])

    def times(self, other: "Jet") -> "Jet":
        (a, da, dda), (b, db, ddb) = self, other
        crossed = da[:, None] * db
        return Jet(a * b, a * db + b * da, a * ddb + b * dda + crossed + crossed.T)

    def through(self, function: Derivatives) -> "Jet":
        value, slope, bend = function(self.value)
        own = bend * self.gradient[:, None] * self.gradient if bend else 0.0
        return Jet(value, slope * self.gradient, slope * self.hessian + own)


def _power(exponent: float) -> Derivatives:
    bend = exponent * (exponent - 1)
    return lambda v: (
        v**exponent,
        exponent * v ** (exponent - 1),
        bend and bend * v ** (exponent - 2),
    )


def compiled(formula: Node) -> tuple[Array, Callable[[Array], Jet]]:
    """The numbers that stand as names in it, and its jet as a function of their values."""
    used = sorted(map(int, names_in(formula)))
    units = np.eye(len(used))

    def build(node: Node) -> Callable[[Array], Jet]:
        if isinstance(node, Name):
            at = used.index(int(node.name))
            return lambda values: Jet(values[at], units[at], 0.0)
        if not isinstance(node, Call):
            constant = Jet(np.float64(node.value), np.zeros(len(used)), 0.0)
            return lambda values: constant
        op, (first, *rest) = node.op, node.args
        if op == "/":
            return build(call("*", first, call("^", rest[0], Number(-1.0))))
        if op == "^" and not isinstance(rest[0], Number):
            return build(call("exp", call("*", rest[0], call("log", first))))
        if op == "*" and isinstance(first, Number):
            factor, inner = first.value, build(rest[0])
            return lambda values: inner(values).through(lambda v: (factor * v, factor, 0.0))
        parts = [*map(build, node.args)]
        if op in ("+", "*"):
            join = Jet.plus if op == "+" else Jet.times
            return lambda values: reduce(join, [part(values) for part in parts])
        if op in ("min", "max"):
            pick = min if op == "min" else max
            return lambda values: pick((part(values) for part in parts), key=lambda jet: jet.value)
        function = SMOOTH.get(op) or _power(getattr(rest[0], "value", 0.0))
        return lambda values: parts[0](values).through(function)

    return np.array(used, dtype=np.intp), build(formula)
