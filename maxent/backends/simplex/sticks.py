"""Shares as a stick that is broken: each takes a fraction of what the earlier ones left.

The fractions fill a cube, and every edge of the simplex is a face of it, where panels can close in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.evaluate import CONSTANTS, no_variable
from maxent.language.logarithm import with_logs_taken_apart
from maxent.language.tracing import trace
from maxent.language.tree import Call, Given, Name, Node, Number, call, names_in, rewritten, scaled
from maxent.supports.finite import Table
from maxent.supports.ranges import Interval
from maxent.supports.region import Region

PROBES = 61


def traced(names: Sequence[str], node: Node) -> Node:
    """With each callable replaced by its tree, where it has one."""

    def leaf(part: Node) -> Node:
        if not isinstance(part, Given) or part.opaque or not callable(part.value):
            return part
        shares = np.random.default_rng(0).dirichlet(np.ones(len(names)), PROBES)
        return trace(part.value, Table(pd.DataFrame(shares, columns=names)), lone=False) or part

    return rewritten(node, leaf)


def is_product(node: Node) -> bool:
    """Of shares, what is left of them, and positive numbers; so that it is never negative."""
    if isinstance(node, Call) and node.op in ("*", "/", "^", "sqrt"):
        return all(map(is_product, node.args[: 1 if node.op == "^" else 2]))
    if isinstance(node, Call):
        return (
            node.op == "+"
            and node.args[0] == Number(1.0)
            and node.args[1:] == (call("neg", Name(min(names_in(node), default=""))),)
        )
    return isinstance(node, Name) or (isinstance(node, Number) and node.value > 0)


@dataclass(frozen=True)
class Sticks:
    names: tuple[str, ...]

    @cached_property
    def fractions(self) -> list[str]:
        return [
            f"{name}/(1-{'-'.join(self.names[:at])})" if at else name
            for at, name in enumerate(self.names[:-1])
        ]

    @property
    def region(self) -> Region:
        return Region(dict.fromkeys(self.fractions, Interval(0, 1)), lone=False)

    @cached_property
    def _left(self) -> list[Node]:
        return [call("+", Number(1.0), call("neg", Name(name))) for name in self.fractions]

    @cached_property
    def shares(self) -> dict[str, Node]:
        factors = (
            [*self._left[:at], *map(Name, self.fractions[at : at + 1])]
            for at in range(len(self.names))
        )
        return {
            name: reduce(partial(call, "*"), own)
            for name, own in zip(self.names, factors, strict=True)
        }

    @property
    def log_jacobian(self) -> Node:
        count = len(self.fractions)
        terms = (
            scaled(count - 1.0 - at, call("log", left)) for at, left in enumerate(self._left[:-1])
        )
        return call("+", Number(0.0), *terms)

    def rewritten(self, node: Node) -> Node:
        def leaf(part: Node) -> Node:
            if isinstance(part, Given) and callable(part.value):
                return Given(partial(self._called, part.value), opaque=True)
            if isinstance(part, Name) and part.name not in (*self.names, *CONSTANTS):
                raise ProblemError(no_variable(part.name, self.names))
            return self.shares.get(part.name, part) if isinstance(part, Name) else part

        return with_logs_taken_apart(
            rewritten(traced(self.names, node), leaf), is_product, lone=False
        )

    def _called(self, function: Any, fractions: pd.DataFrame) -> Any:
        return function(self.to_shares(fractions))

    def to_shares(self, fractions: pd.DataFrame) -> pd.DataFrame:
        taken = np.pad(fractions[self.fractions].to_numpy(), ((0, 0), (0, 1)), constant_values=1.0)
        left = np.cumprod(np.pad(1 - taken[:, :-1], ((0, 0), (1, 0)), constant_values=1.0), axis=1)
        return pd.DataFrame(taken * left, fractions.index, list(self.names))

    def to_fractions(self, shares: Array) -> tuple[Array, Array]:
        """And the log of the Jacobian there."""
        left = np.cumsum(shares[:, ::-1], axis=1)[:, :0:-1]
        return np.nan_to_num(shares[:, :-1] / left, nan=0.5), np.log(left[:, 1:]).sum(axis=1)
