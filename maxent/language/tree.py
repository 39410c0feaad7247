"""The one small tree that text and Python objects both become, and how it is printed."""

import numbers
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.arrays import LARGEST_EXACT
from maxent.errors import ProblemError

DEEPEST = 100
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
LOGICAL = frozenset({*COMPARISONS, "and", "or", "not", "in"})
STEPS = ("floor", "ceil", "mod")
KEYWORDS = frozenset({"and", "or", "not", "in"})
# Functions, with the least and the most arguments that each takes.
FUNCTIONS = dict.fromkeys(("log", "exp", "sqrt", "abs", "sin", "cos", "tanh", "lgamma"), (1, 1))
FUNCTIONS |= {"floor": (1, 1), "ceil": (1, 1), "mod": (2, 2), "min": (2, 1000), "max": (2, 1000)}
MOMENTS = dict.fromkeys(("E", "P", "Var", "Std", "Skew", "Kurt"), 1)
MOMENTS |= dict.fromkeys(("Cov", "Corr", "Quantile", "CVaR"), 2)


@dataclass(frozen=True)
class Number:
    value: float  # an int, for a whole number that float64 would round


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True, eq=False)
class Given:
    """An array or a callable from the user's program."""

    value: Any
    opaque: bool = False  # a callable that is known not to be a tree

    def __eq__(self, other: object) -> bool:
        """Arrays go by value, because `frame["a"]` is a new object every time."""
        if not isinstance(other, Given) or type(other.value) is not type(self.value):
            return False
        if other.value is self.value or isinstance(self.value, pd.Series):
            return bool(other.value is self.value or self.value.equals(other.value))
        return isinstance(self.value, np.ndarray | list) and np.array_equal(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))


@dataclass(frozen=True)
class Call:
    """An operator, a function or a moment such as E, on its arguments.

    `+`, `and` and `or` take any number. `when(c, f)` is f where c holds and 0 elsewhere, and
    `given(moment, c)` is a conditional moment. `denoised(f)` is 0 where f is only rounding.
    """

    op: str
    args: "tuple[Node, ...]"
    depth: int = field(default=0, compare=False, repr=False)


Node: TypeAlias = Number | Text | Name | Given | Call


def call(op: str, *args: Node) -> Node:
    if op == "neg" and isinstance(args[0], Number):
        return Number(-args[0].value)
    first = args[0]
    if op in ("+", "and", "or") and isinstance(first, Call) and first.op == op:
        args = (*first.args, *args[1:])
    depth = 1 + max((arg.depth for arg in args if isinstance(arg, Call)), default=0)
    if depth > DEEPEST:
        raise ProblemError(f"An expression is nested more than {DEEPEST} deep, which is the limit.")
    return Call(op, args, depth)


def number(value: Any) -> Number:
    long = isinstance(value, numbers.Integral) and LARGEST_EXACT < abs(int(value)) < 10**38
    return Number(int(value) if long else float(value))


def minus(node: Node, value: float) -> Node:
    return node if value == 0 else call("+", node, Number(-value))


def scaled(coefficient: float, node: Node) -> Node:
    if abs(coefficient) != 1:
        node = call("*", Number(abs(coefficient)), node)
    return node if coefficient >= 0 else call("neg", node)


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for argument in node.args:
            yield from walk(argument)


def rewritten(node: Node, change: Callable[[Node], Node]) -> Node:
    """With `change` applied to each leaf."""
    if isinstance(node, Call):
        return call(node.op, *(rewritten(argument, change) for argument in node.args))
    return change(node)


def is_moment(node: Node) -> bool:
    return isinstance(node, Call) and (node.op in MOMENTS or node.op == "given")


def has_moment(node: Node) -> bool:
    """Whether the node depends on the answer. A prior(...) value does not."""
    if not isinstance(node, Call) or node.op == "prior":
        return False
    return is_moment(node) or any(has_moment(argument) for argument in node.args)


def unconditioned(moment: Node) -> tuple[Call, Node | None]:
    """A moment's own node, and its condition."""
    assert isinstance(moment, Call)
    if moment.op == "given":
        return unconditioned(moment.args[0])[0], moment.args[1]
    return moment, None


def conditioned(moment: Node, condition: Node | None) -> Node:
    return moment if condition is None else call("given", moment, condition)


def in_simpler_moments(node: Node) -> Node:
    """With each Skew, Kurt and CVaR as its definition, which has moments within moments."""
    if not isinstance(node, Call) or node.op == "prior":
        return node
    moment, condition = unconditioned(node) if is_moment(node) else (node, None)
    if moment.op not in ("Skew", "Kurt", "CVaR"):
        return call(node.op, *map(in_simpler_moments, node.args))

    def of(op: str, *arguments: Node) -> Node:
        return in_simpler_moments(conditioned(call(op, *arguments), condition))

    f = moment.args[0]
    if moment.op == "CVaR":
        return tail_mean(f, moment.args[1], of("Quantile", *moment.args), partial(of, "E"))
    order = Number(3.0 if moment.op == "Skew" else 4.0)
    deviation = call("+", f, call("neg", of("E", f)))
    return call("/", of("E", call("^", deviation, order)), call("^", of("Std", f), order))


def tail_mean(f: Node, level: Node, threshold: Node, mean: Callable[[Node], Node]) -> Node:
    """t − E[max(t − f, 0)] / level, which is greatest, and is the CVaR, at the quantile."""
    shortfall = call("max", call("+", threshold, call("neg", f)), Number(0.0))
    return call("+", threshold, call("neg", call("/", mean(shortfall), level)))


def names_in(*nodes: Node | None) -> set[str]:
    return {part.name for node in nodes if node for part in walk(node) if isinstance(part, Name)}


def outermost_moments(node: Node) -> Iterator[Call]:
    if isinstance(node, Call):
        if is_moment(node) or node.op == "prior":
            yield node
        else:
            yield from (moment for argument in node.args for moment in outermost_moments(argument))


def conditional_mean(node: Node | None) -> tuple[Node, Node] | None:
    """(f, c) if the node is E[f | c] or P[f | c]."""
    if isinstance(node, Call) and node.op == "given":
        moment = unconditioned(node)[0]
        return (moment.args[0], node.args[1]) if moment.op in ("E", "P") else None
    return None


def show_number(value: float, digits: int = 15) -> str:
    return str(value) if type(value) is int else f"{value + 0.0:.{digits}g}"


def show_name(name: object) -> str:
    text = str(name)
    return text if re.fullmatch(r"[^\W\d]\w*", text) and text not in KEYWORDS else f"`{text}`"


_BINDING = {"or": 1, "and": 2, "not": 3, "in": 4, "+": 5, "*": 6, "/": 6, "when": 6, "neg": 7}
_BINDING |= {"^": 8} | dict.fromkeys(COMPARISONS, 4)


def show(node: Node, within: int = 0) -> str:
    """The node in the constraint language."""
    if isinstance(node, Number):
        text = show_number(node.value)
        return f"({text})" if node.value < 0 and within > _BINDING["neg"] else text
    if isinstance(node, Text):
        return f'"{node.value}"' if "'" in node.value else f"'{node.value}'"
    if isinstance(node, Name):
        return show_name(node.name)
    if isinstance(node, Given):
        name = getattr(node.value, "__name__" if callable(node.value) else "name", None)
        return name if isinstance(name, str) and name != "<lambda>" else "f"
    if node.op in _BINDING:
        text = _show_operator(node)
        return f"({text})" if _BINDING[node.op] < within else text
    if node.op == "given":
        return f"{show(node.args[0])[:-1]} | {show(node.args[1])}]"
    arguments = ", ".join(show(argument) for argument in node.args)
    return f"{node.op}[{arguments}]" if node.op in MOMENTS else f"{node.op}({arguments})"


def _show_operator(node: Call) -> str:
    op, (first, *rest), binding = node.op, node.args, _BINDING[node.op]
    if op in ("neg", "not"):
        return ("-" if op == "neg" else "not ") + show(first, binding - (op == "neg"))
    if op == "in":
        return f"{show(first, 5)} in ({', '.join(map(show, rest))})"
    if op == "when":
        return f"{show(rest[0], 6)} * {show(first, 7)}"
    if op == "^":
        return f"{show(first, 9)}^{show(rest[0], 8)}"
    text = show(first, binding + (op in COMPARISONS))
    for argument in rest:
        shown = show(argument, binding + 1)
        subtracts = op == "+" and shown.startswith("-")
        text += f" - {shown[1:]}" if subtracts else f" {op} {shown}"
    return text


def tidied(node: Node) -> Node:
    """With its numbers to the six digits that are worth reading."""
    return rewritten(
        node, lambda leaf: Number(float(f"{leaf.value:.6g}")) if isinstance(leaf, Number) else leaf
    )
