"""A file of targets: `variable, level, target` rows, or a column for each variable."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, listing, suggestion
from maxent.files.numbers import is_number
from maxent.files.sheet import Sheet
from maxent.weighting.margins import find_column

ROLES = {
    "variable": {"variable", "var", "column", "margin", "name"},
    "level": {"level", "category", "value", "label", "group"},
    "target": {
        "target", "count", "share", "total", "population", "freq", "proportion", "percent", "n"
    },
}  # fmt: skip
CROSSING = r"\s*[:*×]\s*"
FOOTNOTE = r"(?i)\s*(source|note)s?: "
Finder = Callable[[str], str | None]


@dataclass
class Margins:
    levels: dict[Any, dict[Any, float]] = field(default_factory=dict)
    means: dict[str, float] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)

    @property
    def columns(self) -> set[str]:
        return {name for key in self.levels for name in (key if isinstance(key, tuple) else (key,))}


def read_margins(sheet: Sheet, names: list[str]) -> Margins:
    """`names` are the sample's columns."""
    find = partial(find_column, names=names)
    notes = sheet.cells.iloc[:, 0].astype(str).str.match(FOOTNOTE).to_numpy(dtype=bool)
    sheet = replace(sheet, cells=sheet.cells[~np.logical_and.accumulate(notes[::-1])[::-1]])
    if len(sheet.names) == 3 and is_number(sheet.names[2]):
        sheet = _with_header(sheet)
    in_sample = [name for name in sheet.names if find(name) is not None]
    if len(in_sample) >= len(sheet.names) - 1 > 0:
        column = next((name for name in sheet.names if name not in in_sample), sheet.names[-1])
        rows = _wide_rows(sheet, find, column)
    else:
        rows, column = _long_rows(sheet, find, names), _roles(sheet)[2]
    lines: dict[Any, list[int]] = {}
    for line, key, _, _ in rows:
        lines.setdefault(key, []).append(line)
    for own_lines in lines.values():
        sheet.require_one_unit(column, own_lines)
    margins = Margins()
    for line, key, level, target in rows:
        if np.isnan(target):
            raise ProblemError(f"In {sheet.path}, row {line} has no target.")
        own = margins.levels.setdefault(key, {})
        if level in own:
            raise ProblemError(
                f"In {sheet.path}, row {line} gives {key} = {level} a second target."
            )
        own[level] = target
    for key, own in list(margins.levels.items()):
        words = {str(level).strip("() ").casefold(): level for level in own}
        if len(own) == 1 and set(words) <= {"mean", "total", "sum"}:
            (margins.means if "mean" in words else margins.totals)[key] = own.popitem()[1]
            del margins.levels[key]
        elif "total" in words and np.isclose(2 * own[words["total"]], sum(own.values()), rtol=0.01):
            del own[words["total"]]  # a row that adds up the others
    return margins


Row = tuple[int, Any, Any, float]  # its number in the file, the column or columns, level, target


def _with_header(sheet: Sheet) -> Sheet:
    """What was taken for the header is the first target."""
    first = pd.DataFrame([sheet.names], [sheet.cells.index[0] - 1], list(ROLES), object)
    return replace(sheet, cells=pd.concat([first, sheet.cells.set_axis(list(ROLES), axis=1)]))


def _wide_rows(sheet: Sheet, find: Finder, target: str) -> list[Row]:
    variables = {str(find(name)): sheet.labels(name) for name in sheet.names if name != target}
    rows = []
    for line, amount in sheet.numbers(target, mixed=True).items():
        cell = {name: column[line] for name, column in variables.items() if pd.notna(column[line])}
        if not cell:
            raise ProblemError(f"In {sheet.path}, row {line} has a target but no level.")
        key, level = (tuple(cell), tuple(cell.values())) if len(cell) > 1 else cell.popitem()
        rows.append((line, key, level, amount))
    return rows


def _roles(sheet: Sheet) -> list[str]:
    """The columns of variables, levels and targets: by their names, and failing that, by order."""
    found = {r: [n for n in sheet.names if n.casefold() in words] for r, words in ROLES.items()}
    if len(found["target"]) > 1:
        raise ProblemError(
            f"{sheet.path} has several columns of targets: {listing(found['target'])}. Keep one."
        )
    others = [name for name in sheet.names if not any(name in own[:1] for own in found.values())]
    if len(others) != sum(not own for own in found.values()) and not all(found.values()):
        raise ProblemError(
            f"{sheet.path} has the columns {listing(sheet.names)}. It needs variable, level and "
            "target; or a column for each of the sample's variables, and one of targets."
        )
    return [own[0] if own else others.pop(0) for own in found.values()]


def _long_rows(sheet: Sheet, find: Finder, names: list[str]) -> list[Row]:
    variable, level, target = _roles(sheet)
    columns = sheet.labels(variable).ffill(), sheet.labels(level), sheet.numbers(target, mixed=True)
    rows = []
    for line, name, label, amount in zip(sheet.cells.index, *columns, strict=True):
        if pd.isna(name) or pd.isna(label):
            raise ProblemError(f"In {sheet.path}, row {line} needs both a variable and a level.")
        parts = [str(name)] if find(str(name)) else re.split(CROSSING, str(name))
        for part in (part for part in parts if find(part) is None):
            raise ProblemError(
                f"In {sheet.path}, row {line}: the sample has no column '{part}'. "
                f"{suggestion(part, names)}"
            )
        key: Any = find(parts[0])
        if len(parts) > 1:
            joiner = re.findall(CROSSING, str(name))[0].strip()
            key, label = tuple(map(find, parts)), tuple(p.strip() for p in str(label).split(joiner))
            if len(label) != len(key):
                raise ProblemError(
                    f"In {sheet.path}, row {line} needs {len(key)} levels joined by '{joiner}'."
                )
        rows.append((line, key, label, amount))
    return rows
