"""Points of a region, as expressions see them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.rounding import STORED, Rounding
from maxent.language.tree import Node, Number, Text
from maxent.language.values import Labels, arranged, collapsed
from maxent.supports.callables import as_numbers, called
from maxent.supports.columns import as_variable
from maxent.supports.ranges import Integers, Interval
from maxent.supports.region import Region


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

    def spelled(self, name: str, literal: Number | Text) -> Node:
        return literal

    def tree_of(self, function: Any) -> None:
        """Callables are traced before they meet any points."""

    def rounding_of(self, value: Any, values: Any) -> Rounding:
        return Rounding(STORED)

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
