"""One margin as people hold it: with percentages, levels left free, or a row of totals."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, listing
from maxent.language.margin import Margin, in_order, margin
from maxent.supports.frames import Frame, as_pandas
from maxent.supports.levels import rounding_of
from maxent.supports.value_labels import respelled
from maxent.weighting.columns import has_level

Amounts: TypeAlias = Mapping[Any, Any] | pd.Series | Frame
Margins: TypeAlias = Mapping[Any, Amounts] | Frame | Sequence[Margin] | Margin | None

TOTAL_WORDS = {"total", "all", "sum", "grand total", "totals"}
ADDS_UP = 0.01  # a row called Total is one if it is this near to the sum of the others
HasLevel = Callable[[Any, Any], bool]  # whether the sample's column has the level


class Percentage(float):
    """A share that was written with %, and so is never a count."""


def columns_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def bare_word(level: Any) -> str:
    return str(level).strip("() ").casefold()


def is_total_word(level: Any) -> bool:
    return all(isinstance(p, str) and bare_word(p) in TOTAL_WORDS for p in columns_of(level))


def sample_margin(support: Any, key: Any, targets: Any) -> Margin:
    stated = read_margin(key, targets, partial(has_level, support))
    levels = [*stated.levels, *stated.free] if stated.free else stated.levels
    if (own := respelled(support, stated.columns, levels)) is levels:
        return stated
    return replace(
        stated, levels=own[: len(stated.amounts)], free=tuple(own[len(stated.amounts) :])
    )


def read_margin(key: Any, targets: Any, has_level: HasLevel) -> Margin:
    """With the levels that are left free apart, and without the totals of a crosstab."""
    if isinstance(targets, Margin):
        return targets
    columns, targets = columns_of(key), indexed(targets, columns_of(key))
    if (
        isinstance(targets, pd.DataFrame)
        and targets.shape[1] == 1
        and targets.index.nlevels == len(columns)
    ):
        targets = targets.iloc[:, 0]
    if isinstance(targets, pd.DataFrame) and len(columns) > 1:
        targets = targets.stack(list(range(targets.columns.nlevels)), future_stack=True)
    if isinstance(targets, pd.Series) and targets.dtype.kind not in "iuf":
        targets = in_order(targets, columns)
        pairs = list(targets.items())
    elif isinstance(targets, Mapping):
        pairs = list(targets.items())
    else:
        return _without_totals(margin(columns, targets), has_level)
    amounts = {level: read_amount(target) for level, target in pairs if not is_free(target)}
    free = tuple(level for level, target in pairs if is_free(target))
    if free and not amounts:
        raise ProblemError(f"Every level of {listing(columns)} is free. Leave that margin out.")
    if len(amounts) + len(free) < len(pairs):
        raise ProblemError(f"{listing(columns)} has more than one target for a level.")
    marked = {isinstance(amount, Percentage) for amount in amounts.values() if amount != 0}
    if len(marked) > 1:
        raise ProblemError(
            f"The margin for {listing(columns)} mixes units: percentages and other numbers."
        )
    zeros = bool(free) and not any(amounts.values())  # which is a target once others are free
    stated = margin(columns, dict.fromkeys(amounts, 1) if zeros else amounts)
    counts = False if zeros or True in marked else None
    stated = replace(stated, amounts=stated.amounts * (not zeros), counts=counts, free=free)
    return _without_totals(stated, has_level)


def is_free(target: Any) -> bool:
    return target is None or (isinstance(target, str) and target.strip().casefold() == "free")


def indexed(table: Any, names: Sequence[Any]) -> Any:
    """A table that has its labels in columns, as Polars must, with those as its index."""
    table = as_pandas(table)
    if not (isinstance(table, pd.DataFrame) and table.index.equals(pd.RangeIndex(len(table)))):
        return table
    if table.size and not (
        own := [name for name in names if name is not None and name in table.columns]
    ):
        first = table.iloc[0, 0]
        own = [table.columns[0]] * (isinstance(read_amount(first), str) and not is_free(first))
    return table.set_index(own) if table.size and own else table


def read_amount(target: Any) -> Any:
    typed = isinstance(target, str) and re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", target)
    return Percentage(float(typed[1]) / 100) if typed else target


def _without_totals(stated: Margin, has_level: HasLevel) -> Margin:
    if getattr(stated.levels, "dtype", np.dtype(object)).kind in "iuf":
        return stated
    if isinstance(stated.levels, pd.MultiIndex) and not any(
        is_total_word(level) for _, axis in stated.axes for level in axis
    ):
        return stated
    levels, amounts = list(stated.levels), stated.amounts
    for at, column in enumerate(stated.columns):
        own = [columns_of(level)[at] for level in levels]
        for word in {level for level in set(own) if is_total_word(level)}:
            if has_level(column, word):
                continue
            if stated.free:
                raise ProblemError(
                    f"Beside a free level, give the {word!r} of {stated.name} as population=."
                )
            adds = np.array([level == word for level in own])
            total, rest = amounts[adds].sum(), amounts[~adds].sum()
            if abs(total - rest) > max(ADDS_UP * total, min(rounding_of(amounts), total / 20)):
                raise ProblemError(
                    f"The targets for {stated.name} add up to {rest:,.10g}, but their {word!r} is "
                    f"{total:,.10g}. Is a level missing, or a figure mistyped?"
                )
            levels, own = (
                [v for v, add in zip(values, adds, strict=True) if not add]
                for values in (levels, own)
            )
            amounts = amounts[~adds]
    return stated if amounts is stated.amounts else replace(stated, levels=levels, amounts=amounts)
