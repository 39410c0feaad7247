"""The columns that a weighting reads: numbers, groups and design weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.listed.features import read_log_prior
from maxent.errors import PriorError, ProblemError, shorten, suggestion
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import naming
from maxent.language.values import Labels
from maxent.supports.finite import Table
from maxent.supports.levels import match_levels

FILL_OR_DROP = "Fill them in, or drop those rows first."


def name_of(what: Any) -> str:
    return str(what) if np.isscalar(what) else str(getattr(what, "name", None) or "the array")


def choose(option: str, given: Any, known: tuple[str, ...]) -> None:
    if not (isinstance(given, str) and given in known):
        raise ProblemError(f"{option} cannot be {shorten(repr(given))}. {suggestion(given, known)}")


def refuse_missing(table: Table, name: str, rows: Array, advice: str = FILL_OR_DROP) -> None:
    if len(rows):
        raise ProblemError(
            f"{shorten(name)} is missing or infinite in {len(rows):,} of {table.size:,} rows, "
            f"first in {table.describe(int(rows[0]))}. {advice}"
        )


def any_numbers(table: Table, what: Any) -> Array:
    """A column, an expression or an array. It is a copy, since figures are read from it later."""
    if isinstance(what, list | tuple) and any(isinstance(item, str) for item in what):
        raise ProblemError(f"Give one column at a time, not {shorten(what)}.")
    with naming(name_of(what)):
        values = Evaluator(table)(column_or_node(what, table.names))
        if np.ndim(values) > 1:
            raise ProblemError(f"one number a row is needed, not shape {values.shape}.")
    return table.flat(values).astype(float)


def numbers(table: Table, what: Any, *, gaps: bool = False) -> Array:
    """With a finite number in every row, or NaN if it may have `gaps`."""
    values = any_numbers(table, what)
    if not np.isfinite(values).all():
        unusable = np.isinf(values) if gaps else ~np.isfinite(values)
        refuse_missing(table, name_of(what), np.flatnonzero(unusable))
    return values


def is_categorical(table: Table, name: Any) -> bool:
    """Whether it names a column of labels. A Categorical is one, whatever its levels are."""
    if not (np.isscalar(name) and str(name) in table.names):
        return False
    declared = isinstance(table.column(table.position(name)).dtype, pd.CategoricalDtype)
    return declared or isinstance(table.lookup(str(name)), Labels)


def has_level(support: Any, column: Any, level: Any) -> bool:
    levels = support.labels(column).levels.tolist() if isinstance(support, Table) else []
    return bool(match_levels(str(column), levels, [level]).max(initial=-1) >= 0)


def is_several(table: Table, what: Any) -> bool:
    """Whether a list holds columns, and not one value for each row."""
    if not isinstance(what, list | tuple):
        return False
    return len(what) != table.size or all(isinstance(v, str) and v in table.names for v in what)


def several(table: Table, what: Any) -> list[Any]:
    return [] if what is None else list(what) if is_several(table, what) else [what]


def _labelled(table: Table, what: Any) -> pd.Series:
    if isinstance(what, str) and what not in table.names and not what.isidentifier():
        with naming(what):
            return pd.Series(table.flat(Evaluator(table)(column_or_node(what, ()))), name=what)
    column = table.column(table.position(what)) if np.isscalar(what) else table.aligned(what)
    if np.shape(column) != (table.size,):
        raise ProblemError(f"Groups need one label for each of the {table.size:,} rows.")
    return pd.Series(column)


def groups(table: Table, columns: list[Any]) -> tuple[Array, pd.Index]:
    """Each row's position among the sorted combinations that occur; −1 where one is missing."""
    labelled = [_labelled(table, what).reset_index(drop=True) for what in columns]
    try:
        if len(labelled) == 1:
            codes, levels = pd.factorize(labelled[0], sort=True)
            return codes, pd.Index(levels, name=labelled[0].name, tupleize_cols=False)
        grouped = labelled[0].groupby(labelled, observed=True)
        return grouped.ngroup().fillna(-1).to_numpy(np.intp), grouped.size().index
    except TypeError as error:
        raise ProblemError(f"These values cannot be labels: {error}.") from None


def whole_groups(table: Table, columns: list[Any]) -> tuple[Array, pd.Index]:
    codes, levels = groups(table, columns)
    refuse_missing(table, " or ".join(map(name_of, columns)), np.flatnonzero(codes < 0))
    return codes, levels


def members(codes: Array, count: int) -> list[Array]:
    """The rows with each code."""
    ends = np.cumsum(np.bincount(codes + 1, minlength=count + 1))
    return np.split(np.argsort(codes, kind="stable"), ends)[1:-1]


@contextmanager
def prior_called(noun: str) -> Iterator[None]:
    try:
        yield
    except PriorError as error:
        raise PriorError(error.complaint, noun) from None


def starting_weights(table: Table, weights: Any) -> Array:
    with prior_called("starting weight"):
        read_log_prior(table, weights, None)
    return np.ones(table.size) if weights is None else numbers(table, weights)
