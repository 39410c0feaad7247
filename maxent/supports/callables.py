"""Calling a user's function on the outcomes, and what its results can be trusted to."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.evaluate import is_sparse
from maxent.language.rounding import type_precision
from maxent.supports.frames import as_pandas

NUDGE = 16  # roundings, by which its arguments are moved to see how its results move
NUDGES = 4
SUSPICIOUS = 1e3  # roundings of the largest column; results this close may differ by no more


def as_numbers(value: Any, what: str) -> Any:
    """A user's array as a real NumPy or SciPy array, without a copy where possible."""
    value = as_pandas(value)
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
                dtype = plain if isinstance(column.dtype, np.dtype) else nullable
                frame.isetitem(at, column.astype(dtype))
        return function(frame)

    values = with_type(np.int64, "Int64")
    with suppress(Exception):  # it indexes with them, or shifts their bits
        floats = with_type(np.float64, "Float64")
        if not np.allclose(as_numbers(floats, ""), as_numbers(values, ""), atol=0, equal_nan=True):
            values = floats
            values = with_type(object, object)
    return values


def probed_rounding(function: Any, argument: Any, values: Array) -> Array | None:
    """What its arguments' rounding does to its results; None if no result looks like that."""
    table = pd.DataFrame(argument, copy=False)
    floats = {at: table.iloc[:, at] for at, dtype in enumerate(table.dtypes) if dtype.kind == "f"}
    sizes = (type_precision(column.dtype) * column.abs().max() for column in floats.values())
    faint = SUSPICIOUS * max(sizes, default=0.0)
    gaps = abs(np.array([values, values - values[len(values) // 2]], dtype=float))
    if not ((gaps > 0) & (gaps < faint)).any():
        return None
    generator, errors = np.random.default_rng(0), np.zeros(len(values))
    for _ in range(NUDGES):
        nudged = table.copy(deep=False)
        for at, column in floats.items():
            shares = NUDGE * type_precision(column.dtype) * generator.uniform(-1, 1, len(table))
            nudged.isetitem(at, column * (1 + shares * (column != column.round())))
        moved = nudged if isinstance(argument, pd.DataFrame) else nudged[0].to_numpy()
        again = called(function, moved, len(values))
        moves = abs(np.asarray(again, dtype=float) - values)
        errors = np.maximum(errors, np.where(moves < faint, moves, 0.0))  # a larger one is a jump
    return np.asarray(errors * NUDGES / NUDGE)
