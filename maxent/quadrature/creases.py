"""Kinks that lie across variables, as in |x − y|, and so cannot be the edge of a panel.

On each line of the grid, a panel that a crease passes through shares its nodes between the two
sides. The grid keeps its shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from maxent.arrays import Array
from maxent.quadrature.panels import Panels, Rule

BISECTIONS = 52
AT_END = 1e-13  # of a panel; a crease nearer its end than this is as good as on it

# An expression's sign at a distance from each panel's anchor; panels are the last axis.
Side = Callable[[Array], Array]


def _crossings(panels: Panels, sides: Sequence[Side]) -> Array:
    """Where a crease crosses each panel of each line; NaN where none does."""
    found, inset = np.full(len(panels), np.nan), AT_END * (panels.far - panels.near)
    for side in sides:
        low, high = panels.near + inset, panels.far - inset
        first = side(low)
        crossed = first * side(high) < 0
        if not crossed.any():
            continue
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            before = side(middle) == first
            low, high = np.where(before, middle, low), np.where(before, high, middle)
        found = np.where(crossed, high, found)
    return found


def nodes_around(panels: Panels, rule: Rule, sides: Sequence[Side]) -> tuple[Array, Array] | None:
    """Offsets and weights by line, panel and node. None if no crease crosses a panel."""
    crossings = _crossings(panels, sides)
    cells = np.nonzero(~np.isnan(crossings))
    if not len(cells[0]):
        return None
    crossed, at, half = panels.take(cells[-1]), crossings[cells], rule.order // 2
    inner = replace(crossed, far=at).nodes(Rule(half, rule.closed))
    outer = replace(crossed, near=at).nodes(Rule(rule.order - half, rule.closed))
    if rule.closed:  # rounding must not take a node at the crease to its other side
        inner[0][:, -1] -= crossed.side * AT_END * crossed.far
        outer[0][:, 0] += crossed.side * AT_END * crossed.far
    offsets, weights = (
        np.broadcast_to(plain, (*crossings.shape, rule.order)).copy()
        for plain in panels.nodes(rule)
    )
    offsets[cells], weights[cells] = (np.hstack(pair) for pair in zip(inner, outer, strict=True))
    return offsets, weights
