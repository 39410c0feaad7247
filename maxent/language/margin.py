"""A margin: a target for every level of a variable, from shares or counts as people hold them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, shorten
from maxent.supports.frames import as_pandas

Shares: TypeAlias = Mapping[Any, float] | pd.Series | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Margin:
    """Targets for every level of a variable, or every cell of several crossed."""

    columns: tuple[Hashable, ...]
    levels: list[Any] | pd.Index  # tuples, when there are several columns
    amounts: Array  # as stated: shares or counts
    counts: bool | None = None  # whether they are counts or shares, where that is known
    free: tuple[Any, ...] = ()  # levels without a target, which only `rake` takes

    @property
    def name(self) -> str:
        return " × ".join(map(str, self.columns))

    @property
    def total(self) -> float:
        return float(self.amounts.sum())

    @cached_property
    def axes(self) -> list[tuple[Array, list[Any]]]:
        """For each column: each target's step along it, and its levels."""
        levels = self.levels
        if isinstance(levels, pd.MultiIndex) and min(codes.min() for codes in levels.codes) >= 0:
            own = zip(levels.codes, levels.levels, strict=True)
            return [_in_use(np.asarray(codes), axis) for codes, axis in own]
        each = zip(*levels, strict=True) if self.columns[1:] else [levels]
        factors = (pd.factorize(pd.Series(list(axis), dtype=object)) for axis in each)
        return [(steps, axis.tolist()) for steps, axis in factors]

    def __repr__(self) -> str:
        return f"margin({self.name})"


def _in_use(codes: Array, levels: pd.Index) -> tuple[Array, list[Any]]:
    used = np.bincount(codes, minlength=len(levels)) > 0
    return (
        (codes, levels.tolist())
        if used.all()
        else ((used.cumsum() - 1)[codes], levels[used].tolist())
    )


def in_order(targets: Any, columns: Sequence[Hashable]) -> Any:
    """With the levels of its index in the order of the columns, where it names them."""
    named = len(columns) > 1 and set(targets.index.names) == set(columns)
    return targets.reorder_levels(list(columns)) if named else targets


def margin(columns: Hashable | Sequence[Hashable], targets: Shares) -> Margin:
    """A constraint from shares or counts by level.

    Args:
        columns: A variable's name, or a tuple of names for a crossed margin.
        targets: A dict or a Series (keyed by tuples when crossed), or a two-way DataFrame.

    Returns:
        A constraint, with one multiplier for each level.

    Raises:
        ProblemError: A target is negative or not a number, or a level does not fit the columns.

    Example:
        >>> maxent.solve(["a", "b"], maxent.margin("x", {"a": 30, "b": 10})).p
        array([0.75, 0.25])
    """
    names = tuple(columns) if isinstance(columns, tuple | list) else (columns,)
    label = shorten(" × ".join(map(str, names)))
    if (own := as_pandas(targets)) is not targets and isinstance(own, pd.DataFrame):
        targets = own.set_index(
            list(own.columns[: len(names) if own.shape[1] == len(names) + 1 else 1])
        )
        targets = targets.iloc[:, 0] if targets.index.nlevels == len(names) else targets
    if isinstance(targets, pd.DataFrame):
        targets = targets.stack(future_stack=True) if len(names) > 1 else targets.squeeze(axis=1)
    levels: list[Any] | pd.Index
    if isinstance(targets, pd.Series):
        targets = in_order(targets, names)
        levels, values = targets.index, targets.to_numpy()
    elif isinstance(targets, Mapping):
        levels, values = list(targets), list(targets.values())
    else:
        raise ProblemError(
            f"The targets for {label} must be a dict or a Series of shares or counts by level, "
            f"not {type(targets).__name__}."
        )
    try:
        amounts = np.array(values, dtype=float).reshape(len(levels))
    except (TypeError, ValueError) as error:
        raise ProblemError(f"The targets for {label} must be numbers: {error}.") from None
    if not (amounts.min(initial=0.0) >= 0 and amounts.sum() < np.inf):
        at = int(np.argmin(np.isfinite(amounts) & (amounts >= 0)))
        raise ProblemError(
            f"The target for {label} = {levels[at]!r} is {amounts[at]}; it must be zero or more."
        )
    if not amounts.any():
        raise ProblemError(f"The targets for {label} are empty or all zero.")
    crossed = isinstance(levels, pd.MultiIndex) and levels.nlevels == len(names)
    if (
        names[1:]
        and not crossed
        and any(not isinstance(k, tuple) or len(k) != len(names) for k in levels)
    ):
        raise ProblemError(f"Each target for {label} needs a tuple of {len(names)} levels as key.")
    if len(names) == 1 and isinstance(levels[0], tuple):
        levels = [level[0] if len(level) == 1 else level for level in levels]
    return Margin(names, levels, amounts)
