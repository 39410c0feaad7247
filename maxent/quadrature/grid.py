"""The product of the variables' rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.language.evaluate import Evaluator
from maxent.language.tree import Node
from maxent.language.values import Anchored
from maxent.quadrature.creases import nodes_around
from maxent.quadrature.panels import Panels, Rule
from maxent.supports.points import Points, listed_values
from maxent.supports.region import Region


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
        rules = {name: Rule(own.order) for name, own in self.panels.items()} | dict(rules or {})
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
