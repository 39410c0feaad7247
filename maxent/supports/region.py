"""Supports in which some variable has too many values to list."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from maxent.errors import shorten
from maxent.supports.ranges import Integers, Interval

MOST_SHOWN = 6

Axis: TypeAlias = pd.Index | range | Integers | Interval


@dataclass(frozen=True, eq=False)
class Region:
    """A product in which some variable has too many values to list."""

    axes: dict[str, Axis]
    lone: bool

    @property
    def names(self) -> list[str]:
        return list(self.axes)

    @property
    def continuous(self) -> bool:
        return any(isinstance(axis, Interval) for axis in self.axes.values())

    @property
    def ranges(self) -> dict[str, Integers | Interval]:
        """The variables that cannot be listed."""
        return {n: axis for n, axis in self.axes.items() if isinstance(axis, Integers | Interval)}

    def count(self, name: str) -> int:
        axis = self.axes[name]
        return 1 if isinstance(axis, Integers | Interval) else len(axis)

    @property
    def listed_size(self) -> int:
        return math.prod(map(self.count, self.axes))

    def __repr__(self) -> str:
        if len(self.axes) > MOST_SHOWN:
            return f"{len(self.axes):,} variables"
        shown = [str(self.ranges.get(name, f"{self.count(name)} values")) for name in self.axes]
        return shorten(" × ".join(shown))
