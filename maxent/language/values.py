"""The two kinds of value that are not plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array


@dataclass(frozen=True, eq=False)
class Labels:
    """A variable that is not a number, as codes into its levels. −1 is a missing value."""

    name: str
    codes: Array
    levels: pd.Index

    @property
    def present(self) -> Array:
        """Whether some outcome has each level."""
        return (
            np.bincount(self.codes.ravel().astype(np.intp) + 1, minlength=len(self.levels) + 1)[1:]
            > 0
        )

    def spread(self, by_level: Array) -> Array:
        """One value a level, to one value an outcome; NaN where the level is missing."""
        if self.codes.min(initial=0) < 0:
            by_level = np.append(by_level.astype(float), np.nan)
        return np.asarray(by_level[self.codes])


@dataclass(frozen=True, eq=False)
class Anchored:
    """A number as anchor + offset, kept apart through +, − and ×.

    Next to 1, `1 - x` is then exact however small, and so is `x - 1e6` next to a million.
    """

    anchor: Any
    offset: Any

    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Anchored":
        if isinstance(other, Anchored):
            return Anchored(self.anchor + other.anchor, self.offset + other.offset)
        return Anchored(self.anchor + other, self.offset)

    __radd__ = __add__

    def __neg__(self) -> "Anchored":
        return Anchored(-self.anchor, -self.offset)

    def __mul__(self, other: Any) -> "Anchored":
        if not isinstance(other, Anchored):
            return Anchored(self.anchor * other, self.offset * other)
        offset = self.anchor * other.offset + self.offset * (other.anchor + other.offset)
        return Anchored(self.anchor * other.anchor, offset)

    __rmul__ = __mul__


def arranged(value: Any, arrange: Callable[[Array], Array]) -> Any:
    """A variable's values, picked from or reshaped."""
    if isinstance(value, Labels):
        return Labels(value.name, arrange(value.codes), value.levels)
    if isinstance(value, Anchored):
        return Anchored(arrange(value.anchor), arrange(value.offset))
    return arrange(value)


def collapsed(value: Any) -> Any:
    return value.anchor + value.offset if isinstance(value, Anchored) else value


def whole_numbers(integers: Any) -> Anchored:
    """Integers too long for float64, each as the nearest float and what that leaves."""
    anchor = np.asarray(integers, dtype=float)
    left = np.asarray(integers, dtype=object) - np.frompyfunc(int, 1, 1)(anchor)
    return Anchored(anchor[()], np.asarray(left, dtype=float)[()])


def exact_sum(left: Any, right: Any) -> Anchored:
    """With what the anchors' sum loses moved to the offset, by Knuth's two-sum."""
    a, b = (part if isinstance(part, Anchored) else Anchored(part, 0.0) for part in (left, right))
    total = a.anchor + b.anchor
    moved = total - a.anchor
    return Anchored(total, (a.anchor - (total - moved)) + (b.anchor - moved) + a.offset + b.offset)
