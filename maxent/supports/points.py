"""Points of a region, as expressions see them, and the product of its variables' rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.evaluate import Evaluator
from maxent.language.tree import Node
from maxent.language.values import Anchored, Labels, arranged, collapsed
from maxent.supports.creases import nodes_around
from maxent.supports.finite import as_numbers, as_variable, called
from maxent.supports.panels import Panels, Rule
from maxent.supports.ranges import Integers, Interval
from maxent.supports.reading import Region


class Points:
    """Each variable's values, which broadcast to `shape`."""

    partial = False

    def __init__(self, values: Mapping[str, Any], shape: tuple[int, ...], region: Region) -> None:
        self.values, self.shape, self.region, self.lone = values, shape, region, region.lone
        self.size = math.prod(shape)

    @property
    def names(self) -> Sequence[str]:
        return list(self.values)

    def lookup(self, name: str) -> Any:
        return self.values.get(name)

    def precision(self, name: str) -> float | None:
        axis = self.region.axes[name]
        if isinstance(axis, Interval | Integers):
            return None if isinstance(axis, Interval) else 0.0
        return as_variable(name, pd.Index(axis))[1]

    def column(self, name: str) -> Array:
        value = self.values[name]
        plain = np.asarray(value.levels)[value.codes] if isinstance(value, Labels) else value
        return np.broadcast_to(collapsed(plain), self.shape).flatten()

    def flat(self, values: Any) -> Array:
        return np.broadcast_to(values, self.shape).reshape(-1)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: self.column(name) for name in self.values})

    def given(self, value: Any) -> Array:
        if not callable(value):
            raise ProblemError(
                "an array needs outcomes that can be listed. Use an expression or a callable."
            )
        argument = self.column("x") if self.lone else self.frame()
        result = as_numbers(called(value, argument, self.size), "A callable's results")
        if result.shape != (self.size,):
            raise ProblemError(
                f"a callable must return one number a point, but gave shape {result.shape} for "
                f"{self.size} points."
            )
        return np.asarray(result.reshape(self.shape))

    def describe(self, point: int) -> str:
        return ", ".join(f"{name} = {self.column(name)[point]}" for name in self.values)


def listed_values(region: Region, name: str, positions: Array) -> Any:
    """Some values of a variable that has a list of them."""
    return arranged(as_variable(name, pd.Index(region.axes[name]))[0], lambda a: a[positions])


@dataclass(frozen=True, eq=False)
class Grid:
    """Panels for each variable that cannot be listed.

    Each of `creases` is a variable, and an expression at whose zeros its nodes part.
    """

    region: Region
    panels: dict[str, Panels]
    creases: tuple[tuple[str, Node], ...] = ()

    @property
    def size(self) -> int:
        return self.region.listed_size * math.prod(len(p) * p.order for p in self.panels.values())

    def with_panels(self, name: str, panels: Panels) -> "Grid":
        return replace(self, panels={**self.panels, name: panels})

    def points(self, rules: Mapping[str, Rule] | None = None) -> tuple[Points, Array]:
        """The nodes and the log of their weights, by each variable's usual rule unless given."""
        values: dict[str, Any] = {}
        shape, weights = [], {}
        rules = {name: Rule(panels.order) for name, panels in self.panels.items()} | dict(
            rules or {}
        )
        for position, name in enumerate(self.region.axes):
            along = [-1 if at == position else 1 for at in range(len(self.region.axes))]
            panels = self.panels.get(name)
            if panels is None:
                shape.append(self.region.count(name))
                values[name] = listed_values(self.region, name, np.arange(shape[-1]).reshape(along))
                continue
            offsets, weights[name] = (part.reshape(along) for part in panels.nodes(rules[name]))
            anchors = np.repeat(panels.anchor, rules[name].order)
            values[name] = Anchored(anchors.reshape(along), offsets)
            shape.append(offsets.size)
        for axis, name in enumerate(values if self.creases else ()):
            sides = [partial(self._side, values, n, node) for n, node in self.creases if n == name]
            if sides and (bent := nodes_around(self.panels[name], rules[name], sides)):
                offsets, weights[name] = (
                    np.moveaxis(part.reshape(*part.shape[:-2], -1), -1, axis) for part in bent
                )
                values[name] = Anchored(values[name].anchor, offsets)
        with np.errstate(divide="ignore"):
            log_weights = reduce(np.add, map(np.log, weights.values()))
        points = Points(values, tuple(shape), self.region)
        return points, np.broadcast_to(log_weights, points.shape).reshape(-1)

    def _side(self, values: Mapping[str, Any], name: str, crease: Node, distances: Array) -> Array:
        panels, axis = self.panels[name], list(values).index(name)
        anchors, offsets = (
            np.moveaxis(np.array(part, ndmin=len(values)), -1, axis)
            for part in (panels.anchor, panels.side * distances)
        )
        points = Points({**values, name: Anchored(anchors, offsets)}, (), self.region)
        with np.errstate(all="ignore"):
            signs = np.sign(Evaluator(points)(crease) + np.zeros(offsets.shape))
        return np.asarray(np.moveaxis(signs, axis, -1))
