"""The variables of a product, and the tables of expressions in a few of them."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from maxent.arrays import Array
from maxent.errors import ProblemError, shorten
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import CONSTANTS, Evaluator, no_variable
from maxent.language.rounding import Rounding
from maxent.language.terms import scope_of
from maxent.language.tree import Name, Node, names_in, rewritten, show
from maxent.quadrature.trees import traced
from maxent.supports.finite import Product
from maxent.supports.points import Points, listed_values
from maxent.supports.region import Region

SMALL_TABLE = 4096  # cells
LONGEST_COMPARED = 1000  # values; variables with the same few values share their tables


class Variables:
    def __init__(self, support: Product | Region) -> None:
        own = isinstance(support, Region)
        axes = support.axes if own else zip(support.names, support.axes, strict=True)
        self.region = Region(dict(axes), lone=False)  # type: ignore[arg-type]
        self.axes, self.ranges = self.region.axes, self.region.ranges
        if len(self.axes) < len(support.names):
            raise ProblemError("Two variables have the same name. Rename one.")
        self.columns = getattr(support, "columns", support.names)
        self._place: Callable[[str], float] = self._middle
        self._tables: dict[Hashable, tuple[Array, Rounding]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.axes

    def is_small(self, scope: Collection[str]) -> bool:
        return self.ranges.keys().isdisjoint(scope) and self.size(scope) <= SMALL_TABLE

    def about(self, place: Callable[[str], float]) -> "Variables":
        """With another typical outcome. `place` gives a value, or for listed values a position."""
        moved = copy(self)
        moved._place = place
        return moved

    def _middle(self, name: str) -> float:
        ends = self.ranges.get(name)
        return float(np.clip(0, ends.lo, ends.hi)) if ends else self.region.count(name) // 2

    def typical(self, node: Node) -> float:
        names = sorted(scope_of(node, self))
        if self.is_small(names):
            return float(
                self.table(node, names)[0][tuple(int(self._place(name)) for name in names)]
            )
        places = {name: np.array([self._place(name)]) for name in names}
        values = {
            name: at if name in self.ranges else listed_values(self.region, name, at.astype(int))
            for name, at in places.items()
        }
        return float(np.ravel(Evaluator(Points(values, (1,), self.region))(node))[0])

    def size(self, names: Collection[str]) -> int:
        return math.prod(map(self.region.count, names))

    def product(self, names: Sequence[str]) -> Product:
        return Product({name: self.axes[name] for name in names})

    def readable(self, node: Node) -> Node:
        """As a tree in these variables, with no array and no callable."""
        node = traced(self.region, node)
        if is_opaque([node]):
            raise ProblemError(
                f"{shorten(show(node))} is an array, or a callable that cannot be followed, so it "
                "needs every outcome, and these are too many to list. Write it as an expression."
            )
        for name in sorted(n for n in names_in(node) if n not in self.axes and n not in CONSTANTS):
            raise ProblemError(no_variable(name, list(self.axes)))
        return node

    @cached_property
    def _kinds(self) -> dict[str, Hashable]:
        return {
            name: repr((getattr(axis, "dtype", None), list(axis)))  # type: ignore[arg-type]
            if name not in self.ranges and self.region.count(name) <= LONGEST_COMPARED
            else id(axis)
            for name, axis in self.axes.items()
        }

    def table(self, node: Node, names: Sequence[str]) -> tuple[Array, Rounding]:
        """Its values, with an axis for each name, and their rounding."""
        places: dict[Node, Node] = {Name(name): Name(f"`{at}") for at, name in enumerate(names)}
        key = rewritten(node, lambda leaf: places.get(leaf, leaf)), *map(self._kinds.get, names)
        if key not in self._tables:
            outcomes = self.product(names)
            values, rounding = Evaluator(outcomes).rounded(node)
            self._tables[key] = np.broadcast_to(values * 1.0, outcomes.shape), rounding
        return self._tables[key]
