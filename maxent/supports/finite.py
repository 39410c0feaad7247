"""Supports whose outcomes can be listed: values, the rows of a table, and products."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, listing, shorten, suggestion
from maxent.language.evaluate import is_sparse
from maxent.language.values import Labels

LARGEST_DIRECT_CODE = 4096


def as_variable(name: str, column: pd.Series | pd.Index) -> Array | Labels:
    """A column as numbers if it holds numbers, and as labels otherwise."""
    dtype = column.dtype
    if dtype == np.bool_:
        return np.asarray(column.to_numpy())
    if dtype.kind == "c":
        raise ProblemError(f"{name} holds complex numbers.")
    if pd.api.types.is_numeric_dtype(dtype) and not isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype, np.dtype):
            return np.asarray(column.to_numpy(), dtype=np.float64)
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    labels = as_labels(name, column)
    numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    if pd.api.types.infer_dtype(labels.levels) in numeric:
        return labels.spread(np.asarray(labels.levels, dtype=float))
    return labels


def as_labels(name: str, column: pd.Series | pd.Index) -> Labels:
    """A column as codes. The levels may include some that no row has."""
    values = column.array
    if isinstance(values, pd.Categorical):
        levels = values.categories
        if values.ordered and levels.dtype.kind not in "biuf":
            levels = pd.CategoricalIndex(levels, dtype=values.dtype)
        return Labels(name, values.codes, levels)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        codes = column.to_numpy()
        top = int(codes.view(codes.dtype.str.replace("i", "u")).max())  # negatives look huge
        if top < min(LARGEST_DIRECT_CODE, np.iinfo(codes.dtype).max):
            return Labels(name, codes, pd.RangeIndex(top + 1))
    try:
        codes, levels = pd.factorize(column)
    except TypeError as error:
        raise ProblemError(f"{name} holds values that cannot be labels: {error}.") from None
    return Labels(name, codes, levels)


def as_floats(values: Any) -> Array:
    """Points or levels at which a distribution is asked about."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ProblemError(f"Numbers are needed here: {error}.") from None


def as_numbers(value: Any, what: str) -> Any:
    """A user's array as a real NumPy or SciPy array, without a copy where possible."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    try:
        if isinstance(value, pd.Series | pd.DataFrame):
            plain = value.to_numpy()
            value = plain if plain.dtype != object else value.to_numpy(float, na_value=np.nan)
        array: Any = value if is_sparse(value) else np.asarray(value)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ProblemError(f"{what} must be numbers: {error}.") from None
    if array.dtype.kind not in "biuf":
        raise ProblemError(f"{what} must be real numbers, not {array.dtype.name}.")
    if is_sparse(array) and array.ndim == 1:
        return array.toarray()
    if is_sparse(array) and array.dtype != np.float64:
        array = array.tocsr(copy=True)
        array.sum_duplicates()  # in its own type, where True and True make True
        return array.astype(np.float64)
    return array


def called(function: Any, argument: Any, count: int) -> Any:
    """A user's function of the outcomes, which must give one value for each."""
    name = getattr(function, "__name__", "function")
    try:
        with np.errstate(all="ignore"):
            values = function(argument)
    except Exception as error:
        kind = "a DataFrame" if isinstance(argument, pd.DataFrame) else "an array"
        raise ProblemError(
            f"{name} raised {type(error).__name__}: {error}. It is called once, with {kind} of "
            "all the outcomes, so it must use NumPy operations (or np.vectorize)."
        ) from error
    return np.full(count, values) if np.isscalar(values) else values


class Outcomes(ABC):
    """A finite support. Variables are arrays that broadcast to `shape`."""

    shape: tuple[int, ...]
    lone = False  # whether there is just the variable x
    partial = False  # whether these are only some of the outcomes

    def __init__(self, columns: Sequence[Hashable]) -> None:
        self.columns = columns
        self._variables: dict[str, Any] = {}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def names(self) -> list[str]:
        return [str(column) for column in self.columns]

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions: dict[str, int] = {}
        for position, name in enumerate(self.names):
            positions[name] = -1 if name in positions else position
        return positions

    def position(self, name: Hashable) -> int:
        position = self._positions.get(str(name))
        if position is None:
            raise ProblemError(
                f"There is no column '{shorten(name)}'. {suggestion(name, self.names)}"
            )
        if position < 0:
            raise ProblemError(f"Two columns are called '{shorten(name)}'. Rename one.")
        return position

    @abstractmethod
    def column(self, position: int) -> pd.Series | pd.Index: ...

    @property
    @abstractmethod
    def index(self) -> pd.Index:
        """The labels by which a Series or a dict refers to outcomes."""

    @abstractmethod
    def frame(self, rows: Array | None = None) -> pd.DataFrame: ...

    def _shaped(self, position: int, values: Array) -> Array:
        return values

    def lookup(self, name: str) -> Any:
        if name not in self._positions:
            return None
        if name not in self._variables:
            position = self.position(name)
            value = as_variable(name, self.column(position))
            if isinstance(value, Labels):
                self._variables[name] = Labels(
                    name, self._shaped(position, value.codes), value.levels
                )
            else:
                self._variables[name] = self._shaped(position, value)
        return self._variables[name]

    def labels(self, name: Hashable) -> Labels:
        position = self.position(name)
        labels = as_labels(str(name), self.column(position))
        return Labels(labels.name, self._shaped(position, labels.codes), labels.levels)

    def argument(self) -> Any:
        """What a user's callable is given."""
        if not self.lone:
            return self.frame().copy(deep=False)
        values = self.lookup("x")
        return np.array(self.column(0) if isinstance(values, Labels) else values)

    def given(self, value: Any) -> Any:
        if callable(value):
            value = called(value, self.argument(), self.size)
        if isinstance(value, Mapping):
            value = pd.Series(value)
        array = as_numbers(self.aligned(value), "An array over the outcomes")
        if array.shape == self.shape and not is_sparse(array):
            return array
        if array.ndim not in (1, 2) or array.shape[0] != self.size:
            turned = array.ndim == 2 and array.shape[1] == self.size
            raise ProblemError(
                f"An array has shape {array.shape}, but there are {self.size:,} outcomes and it "
                "needs one row for each." + " Transpose it." * turned
            )
        return array.reshape(self.shape) if array.ndim == 1 else array

    def aligned(self, labelled: Any) -> Any:
        """A Series or DataFrame in the order of the outcomes; anything else as it is."""
        if not isinstance(labelled, pd.Series | pd.DataFrame):
            return labelled
        own, theirs = self.index, labelled.index
        if theirs.equals(own):
            return labelled
        found = theirs.get_indexer(own) if theirs.is_unique else np.full(len(own), -1)
        if found.min() >= 0:
            return labelled.take(found)
        if isinstance(self, Product) and theirs.equals(pd.RangeIndex(self.size)):
            return labelled  # beside a list of values, a default index labels nothing
        if not theirs.is_unique:
            raise ProblemError("A Series has repeated labels, so it cannot be aligned by label.")
        raise ProblemError(
            f"A Series or dict is aligned by label, and has no entry for {listing(own[found < 0])}."
            " Pass a plain array to go by position."
        )

    def flat(self, values: Any) -> Array:
        """One value an outcome."""
        values = np.asarray(values)
        if values.shape == (self.size,):
            return np.asarray(values)
        return np.broadcast_to(values, self.shape).reshape(-1)

    def describe(self, outcome: int) -> str:
        row = self.frame(np.array([outcome]))
        return ", ".join(f"{name} = {row.iloc[0, at]}" for at, name in enumerate(self.names))


class Table(Outcomes):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(list(frame.columns))
        self.table = frame.copy(deep=False)
        self.shape = (len(frame),)

    @classmethod
    def of_values(cls, values: pd.Series) -> "Table":
        """The lone variable x, keeping the Series' index."""
        table = cls(values.to_frame("x"))
        table.lone = True
        return table

    def column(self, position: int) -> pd.Series:
        return self.table[self.columns[position]]

    @property
    def index(self) -> pd.Index:
        return self.table.index

    def frame(self, rows: Array | None = None) -> pd.DataFrame:
        return self.table if rows is None else self.table.take(rows)

    def describe(self, outcome: int) -> str:
        return f"row {self.index[outcome]}"

    def __repr__(self) -> str:
        return f"{self.size:,} rows"


class Product(Outcomes):
    """Every combination of some lists of values; the last runs fastest."""

    def __init__(self, axes: Mapping[Hashable, pd.Index | range], *, lone: bool = False) -> None:
        super().__init__(list(axes))
        self.axes = list(axes.values())
        self.shape = tuple(len(axis) for axis in self.axes)
        self.lone = lone

    def column(self, position: int) -> pd.Index:
        axis = self.axes[position]
        return pd.RangeIndex.from_range(axis) if isinstance(axis, range) else axis

    def _shaped(self, position: int, values: Array) -> Array:
        return values.reshape([-1 if at == position else 1 for at in range(len(self.shape))])

    @cached_property
    def index(self) -> pd.Index:
        axes = [self.column(position) for position in range(len(self.axes))]
        return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes, names=self.columns)

    def frame(self, rows: Array | None = None) -> pd.DataFrame:
        steps = np.unravel_index(np.arange(self.size) if rows is None else rows, self.shape)
        return pd.DataFrame(
            {name: self.column(at).take(steps[at]) for at, name in enumerate(self.columns)}
        )

    def __repr__(self) -> str:
        return f"{self.size:,} outcome{'s' * (self.size != 1)}"
