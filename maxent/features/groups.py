"""Which group each outcome of a chunk is in, where each group has a total of its own."""

from abc import ABC, abstractmethod
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array

Selection = slice | Array
FEW_MEMBERS = 6  # up to here, a column at a time beats NumPy's work along short rows


class Groups(ABC):
    """It holds `count` groups, numbered from `first`. Arrays by group are for those alone."""

    first: int
    count: int

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + self.count)

    @property
    @abstractmethod
    def codes(self) -> Array:
        """Each outcome's group, counted from `first`."""

    @abstractmethod
    def sums(self, values: Array) -> Array: ...

    @abstractmethod
    def spread(self, by_group: Array) -> Array: ...

    @abstractmethod
    def cut_near(self, positions: Array) -> Array:
        """Where the outcomes can be parted without parting a group: at or before each position."""

    def scale(self, values: Array, by_group: Array) -> None:
        values *= self.spread(by_group)

    def peaks(self, values: Array) -> Array:
        peaks = np.full(self.count, -np.inf)
        np.maximum.at(peaks, self.codes, values)
        return peaks

    def rows(self, selection: Selection) -> "Groups":
        return Coded(self.codes[selection] + self.first)

    def members(self, weights: Array) -> Any:
        """A sparse matrix with a row a group, and each outcome's weight in its column."""
        starts = np.arange(len(weights) + 1)
        return scipy.sparse.csc_array((weights, self.codes, starts), (self.count, len(weights)))


class Coded(Groups):
    """Groups of any sizes, in any order. One that lies between two others may be empty."""

    def __init__(self, codes: Array) -> None:
        self.first = int(codes.min()) if len(codes) else 0
        self._codes, self.count = codes - self.first, int(codes.max(initial=-1)) + 1 - self.first

    @property
    def codes(self) -> Array:
        return self._codes

    def sums(self, values: Array) -> Array:
        return np.bincount(self._codes, values, self.count)

    def spread(self, by_group: Array) -> Array:
        return by_group.take(self._codes, axis=0)

    @cached_property
    def _in_order(self) -> bool:
        return bool((self._codes[1:] >= self._codes[:-1]).all())

    def cut_near(self, positions: Array) -> Array:
        return self._codes.searchsorted(self._codes[positions]) if self._in_order else positions * 0


class Even(Groups):
    """Runs of `size` outcomes, which need no codes at all."""

    def __init__(self, size: int, count: int, first: int = 0) -> None:
        self.size, self.count, self.first = size, count, first

    @property
    def codes(self) -> Array:
        return np.arange(self.count).repeat(self.size)

    def sums(self, values: Array) -> Array:
        table = values.reshape(self.count, self.size)
        return np.asarray(
            table[:, 0] + table[:, 1] if self.size == 2 else np.dot(table, np.ones(self.size))
        )

    def spread(self, by_group: Array) -> Array:
        return by_group.repeat(self.size, axis=0)

    def scale(self, values: Array, by_group: Array) -> None:
        if self.size > FEW_MEMBERS:
            values.reshape(self.count, self.size)[:] *= by_group[:, None]
        for column in range(self.size) if self.size <= FEW_MEMBERS else ():
            values[column :: self.size] *= by_group

    def peaks(self, values: Array) -> Array:
        table = values.reshape(self.count, self.size)
        return np.asarray(
            table.max(axis=1) if self.size > FEW_MEMBERS else reduce(np.maximum, table.T)
        )

    def cut_near(self, positions: Array) -> Array:
        return np.asarray(positions - positions % self.size)

    def rows(self, selection: Selection) -> Groups:
        if isinstance(selection, slice):
            start, stop, _ = selection.indices(self.count * self.size)
            if start % self.size == stop % self.size == 0:
                return Even(self.size, (stop - start) // self.size, self.first + start // self.size)
            selection = np.arange(start, stop)
        return Coded(selection // self.size + self.first)


def groups_of(codes: Array) -> Groups:
    coded = Coded(codes)
    size, left = divmod(len(codes), max(coded.count, 1))
    even = Even(size, coded.count, coded.first)
    return even if size and not left and np.array_equal(even.codes, coded.codes) else coded
