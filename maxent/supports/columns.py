"""A column as a variable: numbers with their rounding, or labels."""

from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.rounding import STORED, Rounding, as_shown, is_large, stored_precision
from maxent.language.values import Anchored, Labels, whole_numbers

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
        slack = Rounding(STORED).of(values)
        first = np.append(True, np.diff(values) > slack[1:] + slack[:-1])
        if not first.all():
            column = pd.Index(values[first][(np.cumsum(first) - 1)[values.searchsorted(column)]])
    return column, nearest_shown(column, points)


def as_labels(name: str, column: pd.Series | pd.Index) -> Labels:
    """A column as codes. The levels may include some that no row has."""
    if isinstance(column, pd.RangeIndex):
        return Labels(name, np.arange(len(column)), column)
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
