"""The two kinds of value that are not plain arrays."""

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


def collapsed(value: Any) -> Any:
    return value.anchor + value.offset if isinstance(value, Anchored) else value
