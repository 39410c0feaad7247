"""A user's callable as a tree, where it is made of NumPy's operators.

A tree can be bounded between samples, and carries its rounding. A callable that does anything
else with its argument stays as it is, and is known only where it is called.
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from maxent.arrays import NOISE_MARGIN
from maxent.language.evaluate import Evaluator, Scope
from maxent.language.tree import LOGICAL, Name, Node, Number, Text, call, number

AGREEMENT = 1e-5  # a callable may work in single precision
_SAME_NAME = ("exp", "log", "sqrt", "sin", "cos", "tanh", "log1p", "expm1", "arctan")
_OPERATORS = {name: name for name in _SAME_NAME} | {
    "add": "+", "multiply": "*", "divide": "/", "power": "^", "float_power": "^",
    "negative": "neg", "absolute": "abs", "fabs": "abs", "minimum": "min", "maximum": "max",
    "gammaln": "lgamma", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "logical_and": "and", "logical_or": "or",
    "logical_not": "not", "bitwise_and": "and", "bitwise_or": "or", "invert": "not",
}  # fmt: skip
_COMPOSED: dict[str, Callable[..., Any]] = {
    "subtract": lambda a, b: a + -b,
    "square": lambda a: a**2,
    "positive": lambda a: a,
    "log2": lambda a: np.log(a) / np.log(2),
    "log10": lambda a: np.log(a) / np.log(10),
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "sinh": lambda a: (np.expm1(a) - np.expm1(-a)) / 2,
    "expit": lambda a: 1 / (1 + np.exp(-a)),
}


class Tracer(NDArrayOperatorsMixin):
    """Stands for an array. What it cannot follow exactly raises TypeError."""

    def __init__(self, node: Node, *, boolean: bool = False) -> None:
        self.node, self.boolean = node, boolean

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options or name not in _OPERATORS | _COMPOSED:
            return NotImplemented
        if name in _COMPOSED:
            return _COMPOSED[name](*inputs)
        op, boolean = _OPERATORS[name], all(map(_is_boolean, inputs))
        if name.startswith(("bitwise", "invert")) and not boolean:
            return NotImplemented
        op = {"+": "or", "*": "and", "max": "or", "min": "and"}.get(op, op) if boolean else op
        return Tracer(call(op, *map(_node, inputs)), boolean=op in LOGICAL)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and len(arguments) == 3:
            holds, first, second = map(_node, arguments)
            node = call("+", call("when", holds, first), call("when", call("not", holds), second))
            return Tracer(node, boolean=all(map(_is_boolean, arguments[1:])))
        methods = {np.clip: Tracer.clip, np.isin: Tracer.isin}
        return methods[function](*arguments, **options) if function in methods else NotImplemented  # type: ignore[operator]

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        raised: Any = self if lower is None else np.maximum(self, lower)
        return raised if upper is None else np.minimum(raised, upper)

    def isin(self, values: list[Any]) -> "Tracer":
        if not isinstance(values, list | tuple):
            raise TypeError
        return Tracer(call("in", self.node, *map(_node, [values[0], *values[1:]])), boolean=True)

    def between(self, left: Any, right: Any) -> Any:
        return (self >= left) & (self <= right)

    def astype(self, kind: Any) -> "Tracer":
        if np.dtype(kind).kind not in ("iuf" if self.boolean else "f"):
            raise TypeError
        return Tracer(call("*", Number(1.0), self.node))

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError

    __array__ = __bool__ = _refuse


class _Columns:
    def __init__(self, columns: dict[str, Callable[[], Tracer]]) -> None:
        self._columns = columns

    def __getitem__(self, name: str) -> Tracer:
        return self._columns[name]()

    def __getattr__(self, name: str) -> Tracer:
        if hasattr(pd.DataFrame, name):
            raise AttributeError(name)
        return self[name]


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or getattr(value, "boolean", False)


def _node(value: Any) -> Node:
    if isinstance(value, Tracer):
        return value.node
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not isinstance(value, numbers.Real) or value != value:
        raise TypeError
    return number(value)


@np.errstate(all="ignore")
def trace(function: Callable[[Any], Any], sample: Scope, *, lone: bool) -> Node | None:
    """The tree of `function`, if that gives what the function itself gives on the sample."""

    def variable(name: str) -> Callable[[], Tracer]:
        return lambda: Tracer(
            Name(name), boolean=getattr(sample.lookup(name), "dtype", None) == np.bool_
        )

    try:
        tree: Node = function(
            variable("x")() if lone else _Columns({n: variable(n) for n in sample.names})
        ).node
        ours, theirs = np.broadcast_arrays(
            Evaluator(sample, ties=False)(tree) * 1.0, sample.given(function) * 1.0
        )
    except Exception:  # calling it on all the values will say whether that is a fault
        return None
    finite = np.isfinite(ours) & np.isfinite(theirs)
    slack = AGREEMENT * (abs(ours) + np.median(abs(ours[finite])) if finite.any() else 0)
    rounding = Evaluator(sample).rounded(tree)[1].of(ours)
    return tree if (abs(ours - theirs) <= slack + NOISE_MARGIN * rounding)[finite].all() else None
