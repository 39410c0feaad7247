"""Supports whose outcomes can be listed: values, the rows of a table, and products."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, listing, shorten, suggestion
from maxent.language.evaluate import is_sparse
from maxent.language.rounding import STORED, Rounding, as_shown, is_large, stored_precision
from maxent.language.values import Anchored, Labels, arranged, whole_numbers

LARGEST_DIRECT_CODE = 4096


def as_variable(name: str, column: pd.Series | pd.Index) -> tuple[Array | Anchored | Labels, float]:
    """A column as numbers if it holds numbers, or else as labels; and its relative rounding."""
    dtype = column.dtype
    if dtype == np.bool_:
        return np.asarray(column.to_numpy()), 0.0
    if dtype.kind == "c":
        raise ProblemError(f"{name} holds complex numbers.")
    if not pd.api.types.is_numeric_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
        labels = as_labels(name, column)
        numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        kind = pd.api.types.infer_dtype(labels.levels)
        if kind not in numeric:
            return labels, 0.0
        values, dtype = labels.spread(np.asarray(labels.levels, dtype=float)), labels.levels.dtype
        dtype = np.dtype(int if kind == "integer" else float) if dtype.kind == "O" else dtype
    elif isinstance(dtype, np.dtype):
        stored = column.to_numpy()
        values = np.asarray(as_shown(stored) if dtype.kind == "f" else stored, dtype=np.float64)
    else:
        values = np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.kind in "iu" and is_large(values):
        exact = whole_numbers(np.where(np.isnan(values), 0, column.to_numpy(dtype=object)))
        return Anchored(values, exact.offset), 0.0
    return values, stored_precision(values, dtype)


def nearest_shown(column: pd.Index, points: Any) -> Any:
    """The points, each replaced by the column's value if it differs from one only by rounding."""
    if column.dtype.kind not in "iuf" or np.asarray(points).dtype.kind not in "fO":
        return points
    values, precision = as_variable("x", column)
    numbers = np.asarray(pd.to_numeric(np.asarray(points), errors="coerce"))
    if not isinstance(values, np.ndarray) or numbers.dtype.kind != "f":
        return points
    order = np.argsort(values)
    ordered = values[order]
    at = order[(ordered[1:] / 2 + ordered[:-1] / 2).searchsorted(numbers).clip(0, len(order) - 1)]
    with np.errstate(invalid="ignore"):
        slack = Rounding(precision).of(values[at]) + Rounding(
            stored_precision(numbers, numbers.dtype)
        ).of(numbers.astype(float))
        tied = (abs(values[at] - numbers) <= slack) & np.isfinite(numbers)
    return np.where(tied, column.to_numpy()[at], points)


def one_spelling(column: pd.Index, points: Any) -> tuple[pd.Index, Any]:
    """The column with the values that differ only by rounding made one, and the points likewise."""
    if column.dtype == np.float64:
        values = np.unique(column.to_numpy())
        first = np.append(
            True,
            np.diff(values) > Rounding(STORED).of(values[1:]) + Rounding(STORED).of(values[:-1]),
        )
        if not first.all():
            column = pd.Index(values[first][(np.cumsum(first) - 1)[values.searchsorted(column)]])
    return column, nearest_shown(column, points)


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
            values = _without_overflow(function, argument)
    except Exception as error:
        kind = "a DataFrame" if isinstance(argument, pd.DataFrame) else "an array"
        raise ProblemError(
            f"{name} raised {type(error).__name__}: {error}. It is called with {kind} of "
            "all the outcomes, so it must use NumPy operations (or np.vectorize)."
        ) from error
    return np.full(count, values) if np.isscalar(values) else values


def _without_overflow(function: Any, argument: Any) -> Any:
    """Integers are passed as integers. Where floats give another result, Python's own decide."""
    kinds = enumerate(argument.dtypes if isinstance(argument, pd.DataFrame) else ())
    whole = [at for at, dtype in kinds if dtype.kind in "iu"]
    if not whole:
        return function(argument)

    def with_type(plain: Any, nullable: Any) -> Any:
        frame = argument.copy(deep=False)
        for at in whole:
            column = frame.iloc[:, at]
            if plain is not np.int64 or column.dtype.itemsize < 8 or column.max() < 2**63:
                frame.isetitem(
                    at, column.astype(plain if isinstance(column.dtype, np.dtype) else nullable)
                )
        return function(frame)

    values = with_type(np.int64, "Int64")
    with suppress(Exception):  # it indexes with them, or shifts their bits
        floats = with_type(np.float64, "Float64")
        if not np.allclose(as_numbers(floats, ""), as_numbers(values, ""), atol=0, equal_nan=True):
            values = floats
            values = with_type(object, object)
    return values


class Outcomes(ABC):
    """A finite support. Variables are arrays that broadcast to `shape`."""

    shape: tuple[int, ...]
    lone = False  # whether there is just the variable x
    partial = False  # whether these are only some of the outcomes

    def __init__(self, columns: Sequence[Hashable]) -> None:
        self.columns = columns
        self._variables: dict[str, tuple[Any, float]] = {}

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

    def _variable(self, name: str) -> tuple[Any, float]:
        if name not in self._variables:
            position = self.position(name)
            value, precision = as_variable(name, self.column(position))
            self._variables[name] = (
                arranged(value, functools.partial(self._shaped, position)),
                precision,
            )
        return self._variables[name]

    def lookup(self, name: str) -> Any:
        return self._variable(name)[0] if name in self._positions else None

    def precision(self, name: str) -> float | None:
        return self._variable(name)[1]

    def labels(self, name: Hashable) -> Labels:
        position = self.position(name)
        labels: Labels = arranged(
            as_labels(str(name), self.column(position)), functools.partial(self._shaped, position)
        )
        return labels

    def argument(self) -> Any:
        """What a user's callable is given."""
        if not self.lone:
            return self.frame().copy(deep=False)
        values = self.lookup("x")
        return np.array(self.column(0) if isinstance(values, Labels | Anchored) else values)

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
