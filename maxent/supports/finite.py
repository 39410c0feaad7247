"""Supports whose outcomes can be listed: values, the rows of a table, and products."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, listing, magnitude, shorten, suggestion
from maxent.language.evaluate import is_sparse
from maxent.language.rounding import Rounding, as_shown, stored_precision, type_precision
from maxent.language.tracing import trace
from maxent.language.tree import Node, Number, Text, number
from maxent.language.values import Anchored, Labels, arranged
from maxent.supports.callables import as_numbers, called, probed_rounding
from maxent.supports.columns import as_labels, as_variable, nearest_shown
from maxent.supports.frames import as_pandas

VALUE_LABELS = "value_labels"  # in a DataFrame's attrs: for each column, its labels by code
TRACED_ROWS = 200  # on which a callable and its tree must agree
MOST_OUTCOMES = 50_000_000  # in a product; a table or a list is as large as the user made it
MOST_VARIABLES = 60  # in a listed product; NumPy has no more axes


class Outcomes(ABC):
    """A finite support. Variables are arrays that broadcast to `shape`."""

    shape: tuple[int, ...]
    lone = False  # whether there is just the variable x
    partial = False  # whether these are only some of the outcomes

    def __init__(self, columns: Sequence[Hashable]) -> None:
        self.columns = columns
        self._variables: dict[str, tuple[Any, float]] = {}
        self._labels: dict[int, Labels] = {}

    @cached_property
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
            self._variables[name] = arranged(value, partial(self._shaped, position)), precision
        return self._variables[name]

    def lookup(self, name: str) -> Any:
        return self._variable(name)[0] if name in self._positions else None

    def precision(self, name: str) -> float | None:
        return self._variable(name)[1]

    def labels(self, name: Hashable) -> Labels:
        if (position := self.position(name)) not in self._labels:
            labels = as_labels(str(name), self.column(position))
            self._labels[position] = arranged(labels, partial(self._shaped, position))
        return self._labels[position]

    def argument(self) -> Any:
        """What a user's callable is given."""
        if not self.lone:
            frame = self.frame().copy(deep=False)
            for at, dtype in enumerate(frame.dtypes):
                stored = frame.iloc[:, at].to_numpy() if dtype in (np.float32, np.float64) else None
                if stored is not None and (shown := as_shown(stored)) is not stored:
                    frame.isetitem(at, shown)
            return frame
        values = self.lookup("x")
        return np.array(self.column(0) if isinstance(values, Labels | Anchored) else values)

    def spelled(self, name: str, literal: Number | Text) -> Node:
        return literal

    def tree_of(self, function: Callable[[Any], Any]) -> Node | None:
        rows = np.unique(np.linspace(0, self.size - 1, TRACED_ROWS).astype(np.intp))
        sample = Table(self.frame(rows), lone=self.lone)
        sample.partial = self.partial
        return trace(function, sample, lone=self.lone)

    def rounding_of(self, value: Any, values: Any) -> Rounding:
        value = as_pandas(value)
        stored = getattr(value, "dtypes", getattr(value, "dtype", values.dtype))
        kinds = [values.dtype, *np.ravel(stored)]
        dtype = max((kind for kind in kinds if kind.kind in "biuf"), key=type_precision)
        if values.shape != self.shape or is_sparse(values):
            return Rounding(type_precision(dtype))
        with np.errstate(all="ignore"):
            probed = callable(value) and values.dtype.kind == "f"
            errors = probed_rounding(value, self.argument(), values.ravel()) if probed else None
        errors = errors if errors is None else errors.reshape(self.shape)
        return Rounding(stored_precision(values, dtype), errors)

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
            return as_pandas(labelled)
        own, theirs = self.index, labelled.index
        if theirs.equals(own):
            return labelled
        found = np.full(len(own), -1)
        if theirs.is_unique:
            shown = (
                nearest_shown(theirs, as_shown(own.to_numpy())) if own.dtype.kind == "f" else own
            )
            found = theirs.get_indexer(shown)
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
    def __init__(self, frame: pd.DataFrame, *, lone: bool = False) -> None:
        super().__init__(list(frame.columns))
        self.table, self.lone = frame.copy(deep=False), lone
        self.shape = (len(frame),)

    @classmethod
    def of_values(cls, values: pd.Series) -> "Table":
        """The lone variable x, keeping the Series' index."""
        return cls(values.to_frame("x"), lone=True)

    def spellings(self, name: Hashable) -> dict[Any, Any]:
        """From each value label to its code, or the reverse if the column holds the labels."""
        labels = self.table.attrs.get(VALUE_LABELS, {}).get(name)
        if not labels or str(name) not in self.names:
            return {}
        levels = self.labels(name).levels
        holds_labels = levels.isin(list(labels.values())).all() and levels.dtype.kind not in "iuf"
        return labels if holds_labels else {label: code for code, label in labels.items()}

    def spelled(self, name: str, literal: Number | Text) -> Node:
        known = self.spellings(name)
        if not known:
            return literal
        own = known.get(literal.value, literal.value)
        if own != literal.value and literal.value in known.values():
            raise ProblemError(f"{literal.value!r} is both a code of {name} and another's label.")
        return Text(own) if isinstance(own, str) else number(own)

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


class Subset(Table):
    """Some rows of a table. They are copied only if a DataFrame of them is needed."""

    def __init__(self, whole: Table, rows: Array | slice) -> None:
        Outcomes.__init__(self, whole.columns)
        self.whole, self.rows, self.lone = whole, rows, whole.lone
        self.shape = (len(range(whole.size)[rows] if isinstance(rows, slice) else rows),)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.whole.table.iloc[self.rows]

    def _variable(self, name: str) -> tuple[Any, float]:
        values, precision = self.whole._variable(name)
        return arranged(values, lambda own: own[self.rows]), precision

    def spelled(self, name: str, literal: Number | Text) -> Node:
        return self.whole.spelled(name, literal)


class Product(Outcomes):
    """Every combination of some lists of values; the last runs fastest."""

    def __init__(self, axes: Mapping[Hashable, pd.Index | range], *, lone: bool = False) -> None:
        super().__init__(list(axes))
        self.axes = list(axes.values())
        self.shape = tuple(len(axis) for axis in self.axes)
        self.lone = lone

    @property
    def is_listable(self) -> bool:
        return self.lone or (self.size <= MOST_OUTCOMES and len(self.axes) <= MOST_VARIABLES)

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
        columns = (self.column(at).take(step) for at, step in enumerate(steps))
        return pd.DataFrame(dict(zip(self.columns, columns, strict=True)))

    def __repr__(self) -> str:
        return f"{magnitude(self.size)} outcome{'s' * (self.size != 1)}"
