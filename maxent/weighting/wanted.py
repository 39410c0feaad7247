"""All of a weighting's targets, from dicts by column or from a long table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import LayoutError, ProblemError, listing, shorten, suggestion
from maxent.language.margin import Margin
from maxent.supports.bands import band_of
from maxent.supports.frames import as_pandas
from maxent.supports.levels import match_levels
from maxent.weighting.margins import (
    ADDS_UP,
    Percentage,
    bare_word,
    columns_of,
    is_total_word,
    read_amount,
)

ROLES = {
    "variable": ("variable", "var", "column", "margin", "name"),
    "level": ("level", "category", "value", "label", "group"),
    "target": (
        "target", "count", "share", "total", "population", "freq", "proportion", "percent", "n",
        "frequency", "percentage", "pct", "prop", "%",
    ),
}  # fmt: skip
CROSSING = r"\s*[:*×]\s*"


class RepeatedTargetError(ProblemError):
    pass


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


def find_column(name: str, names: Sequence[str]) -> str | None:
    """A column's own spelling, forgiving case and stray spaces where that is unambiguous."""
    if names.count(name) > 1:
        raise ProblemError(f"Two columns are called '{shorten(name)}'. Rename one.")
    if name in names:
        return name
    position = match_levels("the header", [name], names)[0]
    return None if position < 0 else names[position]


def read_wanted(margins: Any, names: Sequence[str], by: Sequence[Any] = ()) -> Wanted:
    margins = as_pandas(margins)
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


def _heading_words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|%", name.casefold()))


def named_roles(names: Sequence[str]) -> dict[str, list[str]]:
    """The columns for each role: by their whole names, or else by a word in them."""
    whole = {r: [n for n in names if n.strip().casefold() in own] for r, own in ROLES.items()}
    rest = [name for name in names if not any(name in own for own in whole.values())]
    words = {name: _heading_words(name) for name in rest}
    return {r: own or [n for n in rest if words[n] & set(ROLES[r])] for r, own in whole.items()}


def target_column(names: Sequence[str]) -> str | None:
    """The one column whose name says that it holds the targets."""
    found = named_roles(names)["target"]
    exact = [name for name in found if name.strip().casefold() == "target"]
    if len(exact or found) > 1:
        raise ProblemError(
            f"There are several columns of targets: {listing(found)}. Call the right one target, "
            "or name it with --margins-column."
        )
    return next(iter(exact or found), None)


def role_columns(names: Sequence[str], target: str | None = None) -> list[str]:
    """The columns of variables, levels and targets: by their names, and failing that, by order."""
    target = target or target_column(names)
    chosen, found = {"target": target} if target else {}, named_roles(names)
    for role in ("variable", "level"):
        ranked = sorted(
            found[role], key=lambda name: (ROLES[role] + (name.casefold(),)).index(name.casefold())
        )
        if own := [name for name in ranked if name not in chosen.values()]:
            chosen[role] = own[0]
    others = [name for name in names if name not in chosen.values()]
    if not target and len(chosen) == 2:
        others = [name for name in others if name.casefold() == "value"] or others
    if len(chosen) < len(ROLES) != len(chosen) + len(others):
        raise LayoutError(
            f"The targets have the columns {listing(names)}. They need variable, level and "
            "target; or a column for each of the sample's variables, and one of targets."
        )
    return [chosen.get(role) or others.pop(0) for role in ROLES]


def in_percent(name: str, targets: pd.Series, levels: Any = ()) -> pd.Series:
    """Under a heading that says percent, 51 is 51%, unless the figures are plainly fractions."""
    if not _heading_words(name) & {"percent", "percentage", "pct", "%"}:
        return targets
    plain = [isinstance(v, Real) and not isinstance(v, Percentage) and v == v for v in targets]
    for at in (at for at, level in enumerate(levels) if bare_word(level) in ("mean", "sum")):
        plain[at] = False
    if not any(v > 1 for v in targets[plain]):
        return targets
    each = [Percentage(v / 100) if own else v for v, own in zip(targets, plain, strict=True)]
    return pd.Series(each, targets.index, object)


Row = tuple[Any, Any, Any, Any, Any]  # its label, group, column or columns, level and target


def long_frame(frame: pd.DataFrame, names: Sequence[str], by: Sequence[Any] = ()) -> Wanted:
    frame = frame.rename(columns=str)
    grouping = [own for name in by if (own := find_column(str(name), list(frame)))]
    variable, level, target = role_columns([name for name in frame if name not in grouping])
    return long_targets(
        frame[variable],
        frame[level],
        in_percent(target, frame[target], frame[level]),
        names,
        [frame[g] for g in grouping],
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
    sums: list[tuple[Any, Any]] = []
    for line, group, name, label, amount in zip(
        variables.index, row_groups(groups, len(levels)), *columns, strict=True
    ):
        if is_total_word(name) and find_column(name, names) is None:
            sums += [] if groups or pd.isna(amount) else [(line, read_amount(amount))]
            continue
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
    for line, total in sums:
        _require_sum(line, total, rows)
    return gathered(rows)


def _require_sum(line: Any, total: Any, rows: list[Row]) -> None:
    """A row called Total adds up one margin, or all of them."""
    counted = [(row[2], read_amount(row[4])) for row in rows if not is_total_word(row[3])]
    amounts = pd.to_numeric(pd.Series([own for _, own in counted]), errors="coerce")
    each = amounts.groupby([str(key) for key, _ in counted]).sum()
    sums = np.outer([*each, each.sum()], [1, 100])  # 100 may stand for 100%
    if not (isinstance(total, Real) and np.isclose(sums, float(total), ADDS_UP, 0).any()):
        raise ProblemError(
            f"Row {line} of the targets is a total that the others do not add up to. If it is the "
            "population's size, remove it, and give that as population."
        )


def row_groups(groups: Sequence[pd.Series], count: int) -> list[Any]:
    filled = [column.ffill().tolist() for column in groups]
    return (
        (list(zip(*filled, strict=True)) if filled[1:] else filled[0]) if filled else [None] * count
    )


def _crossed(line: Any, name: Any, names: Sequence[str]) -> tuple[Any, ...]:
    whole = isinstance(name, tuple) or find_column(str(name), names)
    parts = list(map(str, columns_of(name))) if whole else re.split(CROSSING, str(name))
    for part in (part for part in parts if find_column(part, names) is None):
        raise LayoutError(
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
            raise RepeatedTargetError(
                f"Among the targets, row {line} gives {key} = {level} a second target."
            )
        own[level] = target
    wanted = Wanted()
    for key, by_group in found.items():
        if any(band_of(level) is not None for own in by_group.values() for level in own):
            means = {
                g: own.pop(k)
                for g, own in by_group.items()
                for k in [*own]
                if bare_word(k) == "mean"
            }
            wanted.means |= {key: means.get(None, means)} if means else {}
        words = {bare_word(level) for own in by_group.values() for level in own}
        kind, values = wanted.margins, dict[Any, Any](by_group)
        if len(words) == 1 and words <= {"mean", "total", "sum"}:
            kind = wanted.means if "mean" in words else wanted.totals
            values = {group: next(iter(own.values())) for group, own in by_group.items()}
        kind[key] = values.get(None, values)
    return wanted
