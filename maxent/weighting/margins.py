"""Margins as people hold them: dicts, Series, crosstabs with their totals, and long tables."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.errors import InfeasibleError, ProblemError, listing, shorten, suggestion
from maxent.language.constraints import Margin, in_order, margin
from maxent.supports.levels import match_levels, rounding_of

Amounts: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame
Margins: TypeAlias = Mapping[Any, Amounts] | pd.DataFrame | Sequence[Margin] | Margin | None

ROLES = {
    "variable": ("variable", "var", "column", "margin", "name"),
    "level": ("level", "category", "value", "label", "group"),
    "target": (
        "target", "count", "share", "total", "population", "freq", "proportion", "percent", "n",
        "frequency", "percentage", "pct", "prop", "%",
    ),
}  # fmt: skip
CROSSING = r"\s*[:*×]\s*"
TOTAL_WORDS = {"total", "all", "sum", "grand total", "totals"}
ADDS_UP = 0.01  # a row called Total is one if it is this near to the sum of the others
HasLevel = Callable[[Any, Any], bool]  # whether the sample's column has the level


class Percentage(float):
    """A share that was written with %, and so is never a count."""


@dataclass
class Wanted:
    """Targets by column. With groups, each may be a Series or a DataFrame with a row a group."""

    margins: dict[Any, Any] = field(default_factory=dict)
    means: dict[Any, Any] = field(default_factory=dict)
    totals: dict[Any, Any] = field(default_factory=dict)

    @property
    def labelled(self) -> list[Any]:
        return [name for key in self.margins for name in columns_of(key)]

    def joined(self, other: "Wanted") -> "Wanted":
        for kind, own in vars(self).items():
            for key in own.keys() & getattr(other, kind).keys():
                raise ProblemError(f"{listing(columns_of(key))} has its {kind} given twice.")
        return Wanted(**{kind: own | getattr(other, kind) for kind, own in vars(self).items()})


def columns_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def find_column(name: str, names: Sequence[str]) -> str | None:
    """A column's own spelling, forgiving case and stray spaces where that is unambiguous."""
    if names.count(name) > 1:
        raise ProblemError(f"Two columns are called '{shorten(name)}'. Rename one.")
    position = match_levels("the header", [name], names)[0]
    return None if position < 0 else names[position]


def read_wanted(margins: Any, names: Sequence[str], by: Sequence[Any] = ()) -> Wanted:
    if isinstance(margins, pd.DataFrame):
        crossed = (*margins.index.names, *margins.columns.names)
        if None in crossed:
            return long_frame(margins, names, by)
        margins = {crossed[len(by) :] if list(crossed[: len(by)]) == list(by) else crossed: margins}
    if isinstance(margins, Margin | None):
        margins = [] if margins is None else [margins]
    if isinstance(margins, list | tuple) and all(isinstance(item, Margin) for item in margins):
        if len({item.columns for item in margins}) < len(margins):
            raise ProblemError("A column has its margin given twice.")
        margins = {item.columns: item for item in margins}
    if not isinstance(margins, Mapping):
        raise ProblemError(
            'margins maps each column to its targets: {"sex": {"F": 0.51, "M": 0.49}}.'
        )
    for name, targets in margins.items():
        if isinstance(targets, Real):
            raise ProblemError(
                f"The target for {name} is one number. Pass it as means={{{name!r}: "
                f"{targets}}} or in totals; a margin maps each level to a share or a count."
            )
    return Wanted(dict(margins))


def named_roles(names: Sequence[str]) -> dict[str, list[str]]:
    """The columns for each role: by their whole names, or else by a word in them."""
    whole = {r: [n for n in names if n.strip().casefold() in own] for r, own in ROLES.items()}
    rest = [name for name in names if not any(name in own for own in whole.values())]
    words = {name: set(re.findall(r"[^\W\d_]+|%", name.casefold())) for name in rest}
    return {r: own or [n for n in rest if words[n] & set(ROLES[r])] for r, own in whole.items()}


def role_columns(names: Sequence[str]) -> list[str]:
    """The columns of variables, levels and targets: by their names, and failing that, by order."""
    found = named_roles(names)
    if len(found["target"]) > 1:
        raise ProblemError(
            f"There are several columns of targets: {listing(found['target'])}. Keep one."
        )
    chosen: dict[str, str] = {}
    for role in reversed(ROLES):
        ranked = sorted(found[role], key=lambda name: name.strip().casefold() != role)
        if own := [name for name in ranked if name not in chosen.values()]:
            chosen[role] = own[0]
    others = [name for name in names if name not in chosen.values()]
    if len(chosen) < len(ROLES) != len(chosen) + len(others):
        raise ProblemError(
            f"The targets have the columns {listing(names)}. They need variable, level and "
            "target; or a column for each of the sample's variables, and one of targets."
        )
    return [chosen.get(role) or others.pop(0) for role in ROLES]


Row = tuple[Any, Any, Any, Any, Any]  # its label, group, column or columns, level and target


def long_frame(frame: pd.DataFrame, names: Sequence[str], by: Sequence[Any] = ()) -> Wanted:
    frame = frame.rename(columns=str)
    grouping = [own for name in by if (own := find_column(str(name), list(frame)))]
    variable, level, target = role_columns([name for name in frame if name not in grouping])
    return long_targets(
        frame[variable], frame[level], frame[target], names, [frame[g] for g in grouping]
    )


def long_targets(
    variables: pd.Series,
    levels: pd.Series,
    targets: pd.Series,
    names: Sequence[str],
    groups: Sequence[pd.Series] = (),
) -> Wanted:
    """From a row for each level. A variable left blank repeats the one above."""
    rows, columns = [], (variables.ffill(), levels, targets)
    keys: dict[Any, tuple[Any, ...]] = {}
    for line, group, name, label, amount in zip(
        variables.index, row_groups(groups, len(levels)), *columns, strict=True
    ):
        if pd.isna(name) or pd.isna(label):
            raise ProblemError(f"Row {line} of the targets needs both a variable and a level.")
        key = keys[name] = keys.get(name) or _crossed(line, name, names)
        if len(key) > 1 and not isinstance(label, tuple):
            joiner = re.findall(CROSSING, f"{name}:")[0].strip()
            label = tuple(part.strip() for part in str(label).split(joiner))
            label = label * len(key) if is_total_word(label) else label
            if len(label) != len(key):
                raise ProblemError(
                    f"Row {line} of the targets needs {len(key)} levels joined by '{joiner}'."
                )
        rows.append((line, group, key if key[1:] else key[0], label, amount))
    return gathered(rows)


def row_groups(groups: Sequence[pd.Series], count: int) -> list[Any]:
    filled = [column.ffill().tolist() for column in groups]
    return (
        (list(zip(*filled, strict=True)) if filled[1:] else filled[0]) if filled else [None] * count
    )


def _crossed(line: Any, name: Any, names: Sequence[str]) -> tuple[Any, ...]:
    whole = isinstance(name, tuple) or find_column(str(name), names)
    parts = list(map(str, columns_of(name))) if whole else re.split(CROSSING, str(name))
    for part in (part for part in parts if find_column(part, names) is None):
        raise ProblemError(
            f"Row {line} of the targets: the sample has no column '{part}'. "
            f"{suggestion(part, names)}"
        )
    return tuple(find_column(part, names) for part in parts)


def gathered(rows: Iterable[Row]) -> Wanted:
    """A lone level called mean, total or sum is a numeric column's target."""
    found: dict[Any, dict[Any, dict[Any, Any]]] = {}
    for line, group, key, level, target in rows:
        if target is not None and pd.isna(target):
            raise ProblemError(f"Row {line} of the targets has no target.")
        own = found.setdefault(key, {}).setdefault(group, {})
        if level in own:
            raise ProblemError(
                f"Among the targets, row {line} gives {key} = {level} a second target."
            )
        own[level] = target
    wanted = Wanted()
    for key, by_group in found.items():
        words = {str(level).strip("() ").casefold() for own in by_group.values() for level in own}
        kind, values = wanted.margins, dict[Any, Any](by_group)
        if len(words) == 1 and words <= {"mean", "total", "sum"}:
            kind = wanted.means if "mean" in words else wanted.totals
            values = {group: next(iter(own.values())) for group, own in by_group.items()}
        kind[key] = values.get(None, values)
    return wanted


def is_total_word(level: Any) -> bool:
    return all(
        isinstance(p, str) and p.strip("() ").casefold() in TOTAL_WORDS for p in columns_of(level)
    )


def read_margin(key: Any, targets: Any, has_level: HasLevel) -> Margin:
    """With the levels that are left free apart, and without the totals of a crosstab."""
    if isinstance(targets, Margin):
        return targets
    columns = columns_of(key)
    if isinstance(targets, pd.DataFrame) and len(columns) > 1:
        targets = targets.stack(list(range(targets.columns.nlevels)), future_stack=True)
    if isinstance(targets, pd.Series) and targets.dtype.kind not in "iuf":
        targets = in_order(targets, columns)
        pairs = list(targets.items())
    elif isinstance(targets, Mapping):
        pairs = list(targets.items())
    else:
        return _without_totals(margin(columns, targets), has_level)
    amounts = {level: _amount(target) for level, target in pairs if target is not None}
    free = tuple(level for level, target in pairs if target is None)
    if free and not amounts:
        raise ProblemError(f"Every level of {listing(columns)} is free. Leave that margin out.")
    if len(amounts) + len(free) < len(pairs):
        raise ProblemError(f"{listing(columns)} has more than one target for a level.")
    marked = {isinstance(amount, Percentage) for amount in amounts.values() if amount != 0}
    if len(marked) > 1:
        raise ProblemError(
            f"The targets for {listing(columns)} mix percentages with other numbers."
        )
    stated = replace(margin(columns, amounts), counts=False if True in marked else None, free=free)
    return _without_totals(stated, has_level)


def _amount(target: Any) -> Any:
    typed = isinstance(target, str) and re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", target)
    return Percentage(float(typed[1]) / 100) if typed else target


def _without_totals(stated: Margin, has_level: HasLevel) -> Margin:
    if getattr(stated.levels, "dtype", np.dtype(object)).kind in "iuf":
        return stated
    levels, amounts = list(stated.levels), stated.amounts
    for at, column in enumerate(stated.columns):
        own = [columns_of(level)[at] for level in levels]
        for word in {level for level in set(own) if is_total_word(level)}:
            if has_level(column, word):
                continue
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


def of_group(
    columns: Sequence[Any], stated: Any, groups: pd.Index, *, is_margin: bool
) -> list[Any]:
    """For each group, its own targets, or the ones that serve for all."""
    what = " × ".join(map(str, columns))
    if isinstance(stated, pd.DataFrame) and is_margin:
        own = {group: row for group, (_, row) in zip(stated.index, stated.iterrows(), strict=True)}
    elif isinstance(stated, pd.Series) and is_margin and stated.index.nlevels > len(columns):
        outer = list(range(groups.nlevels))
        parts = stated.groupby(level=outer if outer[1:] else 0, observed=True)
        own = {group: part.droplevel(outer) for group, part in parts}
    elif isinstance(stated, Mapping | pd.Series) and (
        not is_margin or all(isinstance(part, Mapping | pd.Series) for _, part in stated.items())
    ):
        own = dict(stated.items())
    else:
        return [stated] * len(groups)
    if isinstance(stated, pd.DataFrame | pd.Series) and not stated.index.is_unique:
        raise ProblemError(f"{what} has more than one target for a group.")
    keys = list(own)
    if groups.nlevels > 1:
        keys, groups = (
            pd.Index([" × ".join(map(str, columns_of(g))) for g in part]) for part in (keys, groups)
        )
    positions = match_levels("the groups", list(groups), list(keys))
    if positions.min() < 0:
        raise ProblemError(
            f"{what} has no target for the group {listing(map(repr, groups[positions < 0]))}."
        )
    values = list(own.values())
    for at in sorted(set(range(len(values))) - set(positions.tolist())):
        amounts = dict(values[at].items()).values() if is_margin else [values[at]]
        if not is_total_word(keys[at]) and any(_amount(amount) for amount in amounts):
            raise InfeasibleError(
                f"No row is in the group {keys[at]!r}, so its targets for {what} cannot be met. "
                "Merge it into another group, or leave it out."
            )
    return [values[at] for at in positions]
