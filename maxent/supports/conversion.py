"""What a user passes as a support, made into one."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, shorten
from maxent.supports.finite import MOST_OUTCOMES, Outcomes, Product, Table
from maxent.supports.frames import as_pandas
from maxent.supports.parquet import read_folder
from maxent.supports.partitions import Partitions, partitions_of
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Axis, Region

MOST_LISTED_INTEGERS = 20_000_000  # longer runs are summed by quadrature


def is_partitioned(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def read_support(support: Any) -> Outcomes | Region | Simplex | Partitions:
    if isinstance(support, Outcomes | Region | Simplex | Partitions):
        return support
    if isinstance(support, str | os.PathLike) and os.path.isdir(support):
        support = read_folder(Path(support))
    if is_partitioned(support):
        return partitions_of(support)
    support = as_pandas(support)
    if isinstance(support, pd.Series):
        _axis("x", support)
        return Table.of_values(support)
    if isinstance(support, pd.DataFrame):
        if not len(support):
            raise ProblemError("The support is empty: the table has no rows.")
        return Table(support)
    if isinstance(support, range) and support and _fits(support):
        return Product({"x": support}, lone=True)  # row numbers for an array, however long
    if not isinstance(support, Mapping):
        return _product({"x": support})
    if not support:
        raise ProblemError("The support is empty: the product has no variables.")
    return _product(support, lone=False)


def _fits(values: range) -> bool:
    return not values[4 * MOST_OUTCOMES :]


def _product(parts: Mapping[Hashable, Any], *, lone: bool = True) -> Outcomes | Region:
    axes = {name: _axis(name, part) for name, part in parts.items()}
    listed = {name: a for name, a in axes.items() if not isinstance(a, Integers | Interval)}
    if len(listed) == len(axes):
        return Product(listed, lone=lone)
    return Region({str(name): axis for name, axis in axes.items()}, lone)


def _axis(name: Hashable, values: Any) -> Axis:
    if isinstance(values, range) and values[MOST_LISTED_INTEGERS:]:
        if values.step != 1:
            raise ProblemError(
                f"{values} is too long: with a step, the limit is {MOST_LISTED_INTEGERS:,} values."
            )
        values = Integers(values.start, values.stop - 1)
    if isinstance(values, Integers) and values.hi - values.lo < MOST_LISTED_INTEGERS:
        values = range(int(values.lo), int(values.hi) + 1)
    if isinstance(values, Integers | Interval) or (isinstance(values, range) and values):
        return values
    if isinstance(values, str | bytes | Mapping | pd.DataFrame) or not isinstance(values, Iterable):
        raise ProblemError(
            f"{shorten(repr(values))} cannot be the support of {name}. Give a list of values, a "
            "range, Integers(lo, hi) or Interval(lo, hi); a whole support can also be a DataFrame "
            "or a dict of these."
        )
    if isinstance(values, set | frozenset):
        values = sorted(values, key=lambda v: (isinstance(v, str), v))
    if getattr(values, "ndim", 1) != 1:
        raise ProblemError(
            f"The values of {name} have shape {values.shape}. For several variables, pass a "
            "DataFrame; for a matrix of features F, pass range(len(F)) and E(F) == b."
        )
    if getattr(values, "dtype", None) == np.float16:
        values = np.asarray(values, dtype=float)
    index = pd.Index(values if hasattr(values, "dtype") else list(values), tupleize_cols=False)
    if not len(index):
        raise ProblemError(f"The support is empty: {name} has no values.")
    unusable = ~np.isfinite(index) if index.dtype == np.float64 else index.isna()
    if unusable.any():
        at = int(np.argmax(unusable))
        raise ProblemError(f"The support's value at position {at} is {index[at]}.")
    return index
