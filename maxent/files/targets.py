"""A file of targets: a row a level, a column a variable, or a column a level."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from maxent.errors import LayoutError, ProblemError, shorten, suggestion
from maxent.files.level_columns import level_columns
from maxent.files.numbers import is_number
from maxent.files.sheet import Sheet
from maxent.language.tree import show_name
from maxent.weighting.margins import ADDS_UP, Percentage, is_total_word
from maxent.weighting.published import are_levels, read_published
from maxent.weighting.wanted import (
    CROSSING,
    ROLES,
    RepeatedTargetError,
    Row,
    Wanted,
    find_column,
    gathered,
    in_percent,
    long_targets,
    named_roles,
    role_columns,
    row_groups,
    target_column,
)


@dataclass(frozen=True, eq=False)
class TargetReader:
    """`names` are the sample's columns, and `by` those of groups, or the column of zones."""

    names: list[str]
    sample: Sheet | None = None
    by: Sequence[str] = ()
    zones: bool = False
    column: str | None = None  # of the targets, where there are several
    chosen_by: Sequence[str] = ()  # the columns of a condition on its rows

    def find(self, name: Any) -> str | None:
        return find_column(str(name), self.names)

    def __call__(self, sheet: Sheet) -> Wanted:
        try:
            return self._read(self._with_header(sheet))
        except ProblemError as error:
            error.place = f"In {sheet.path}: " * (str(sheet.path) not in str(error))
            raise

    def published(self, sheet: Sheet) -> dict[Any, Any]:
        """For `balance`: targets as usual, or a row a covariate with its mean, sd and median."""
        first, *figures = sheet.names
        figures = [name for name in figures if not are_levels({name: None})]
        if figures:
            names = [self.find(name) or name for name in sheet.labels(first)]
            table = pd.DataFrame({own: sheet.numbers(own, mixed=True) for own in figures})
            return read_published(table.set_axis(names), self.names)
        return read_published(self(sheet), self.names)

    def _is_variable(self, name: Any) -> bool:
        return bool(self.find(name)) or all(map(self.find, re.split(CROSSING, str(name))))

    def _with_header(self, sheet: Sheet) -> Sheet:
        """Where what was taken for the header is the first target."""
        names, header = sheet.names, list(ROLES)[-len(sheet.names) :]
        if len(names) == 3:
            headless = all(
                map(
                    self._is_variable,
                    [names[0], *sheet.cells.iloc[:, 0].replace("", None).dropna()],
                )
            )
        else:
            headless = (
                len(names) == 2 and bool(self.find(sheet.path.stem)) and not self.find(names[0])
            )
        if not headless or (
            not is_number(names[-1])
            and (len(names) == 2 or names[0].casefold() in ROLES["variable"])
        ):
            return sheet
        first = pd.DataFrame([names], [sheet.cells.index[0] - 1], header, object)
        return replace(sheet, cells=pd.concat([first, sheet.cells.set_axis(header, axis=1)]))

    def _read(self, sheet: Sheet) -> Wanted:
        grouping = [own for name in self.by if (own := sheet.find(name))]
        chosen = [
            n
            for name in self.chosen_by
            if (n := sheet.find(name)) and sheet.labels(n).nunique() == 1
        ]
        rest = [name for name in sheet.names if name not in grouping]
        rest = [name for name in rest if name not in chosen or name.casefold() in ROLES["variable"]]
        target = self.column and sheet.named(self.column)
        ours = [name for name in rest if self.find(name) and name != target]
        roles, first = named_roles(rest), (sheet.unfiltered or sheet).cells.iloc[0].tolist()
        if len(ours) >= len(rest) - 1 > 0:
            target = next((name for name in rest if name not in ours), rest[-1])
            return self._by_variable(sheet, grouping, {n: n for n in ours if n != target}, target)
        if any(self._is_variable(v) for v in first if isinstance(v, str) and not is_number(v)) or (
            roles["variable"] and roles["level"]
        ):
            return self._by_level(sheet, grouping, rest, target)
        if not target and (levels := level_columns(sheet, rest, self.names, self.sample)):
            return self._by_area(sheet, grouping, levels)
        target = target or target_column(rest) or (rest[-1] if len(rest) == 2 else None)
        variables = {name: name for name in ours if name != target}
        if not variables and (named := self.find(sheet.path.stem)):
            others = [name for name in rest if name != target]
            variables = dict.fromkeys((roles["level"] or others)[:1], named)
        if target and variables:
            return self._by_variable(sheet, grouping, variables, target)
        return self._by_level(sheet, grouping, rest, target)

    def _groups(self, sheet: Sheet, grouping: list[str], used: Sequence[str]) -> list[pd.Series]:
        if self.zones and not grouping:
            grouping = [name for name in sheet.names if name not in used]
            if len(grouping) != 1:
                raise ProblemError("Say which column has the zones, with --zone.")
        return [sheet.filled_down(name) for name in grouping]

    def _repeated(self, error: ProblemError, sheet: Sheet, used: Sequence[str]) -> ProblemError:
        for name in (n for n in sheet.names if n not in used and sheet.labels(n).nunique() > 1):
            example = f"{show_name(name)} == {sheet.shown(name).dropna().tolist()[0]!r}"
            error.remark = (
                f' The rows differ in {name}: choose some with --margins-where "{example}", or if '
                f"it names groups, give --by {name}."
            )
            break
        return error

    def _by_level(
        self, sheet: Sheet, grouping: list[str], rest: list[str], target: str | None
    ) -> Wanted:
        variable, level, target = used = role_columns(rest, target)
        variables = sheet.filled_down(variable)
        if not any(map(self._is_variable, variables.dropna().unique())):
            name = shorten(next(iter(variables), ""))
            raise LayoutError(f"The sample has no column '{name}'. {suggestion(name, self.names)}")
        levels, groups = sheet.labels(level), self._groups(sheet, grouping, used)
        amounts = in_percent(target, sheet.amounts(target), levels)
        try:
            return long_targets(variables, levels, amounts, self.names, groups)
        except RepeatedTargetError as error:
            raise self._repeated(error, sheet, [*used, *grouping]) from None

    def _by_variable(
        self, sheet: Sheet, grouping: list[str], variables: dict[str, str], target: str
    ) -> Wanted:
        used, rows = [*variables, target], list[Row]()
        columns = {
            str(self.find(own)): sheet.labels(name).tolist() for name, own in variables.items()
        }
        groups = row_groups(self._groups(sheet, grouping, used), len(sheet.cells))
        for at, (line, amount) in enumerate(in_percent(target, sheet.amounts(target)).items()):
            cell = {name: column[at] for name, column in columns.items() if pd.notna(column[at])}
            if not cell:
                raise ProblemError(f"Row {line} of the targets has a target but no level.")
            key, level = (tuple(cell), tuple(cell.values())) if len(cell) > 1 else cell.popitem()
            rows.append((line, groups[at], key, level, amount))
        # A row that adds up the others names only its first variable.
        keys = Counter(row[2] for row in rows)
        rows = [
            row for row in rows if len(keys) == 1 or keys[row[2]] > 1 or not is_total_word(row[3])
        ]
        try:
            return gathered(rows)
        except RepeatedTargetError as error:
            raise self._repeated(error, sheet, [*used, *grouping]) from None

    def _by_area(
        self, sheet: Sheet, grouping: list[str], levels: dict[str, tuple[str, str]]
    ) -> Wanted:
        """A row is a group or a zone; or a level of the first column's variable; or everyone."""
        lines, others = sheet.cells.index, [name for name in sheet.names if name not in levels]
        totals = [name for name in others if is_total_word(name) or name.casefold() == "population"]
        others = [name for name in others if name not in totals]
        crossed = [name for name in others if self.find(name) and name not in grouping]
        if not grouping and (self.zones or (len(self.by) == 1 and len(lines) > 1 and not crossed)):
            grouping, crossed = others[:1], []
        groups = row_groups([sheet.filled_down(name) for name in grouping], len(lines))
        if self.zones and not grouping:
            groups = list(range(1, len(lines) + 1))
        elif len(lines) > 1 and not (grouping or crossed):
            raise ProblemError(
                f"It has {len(lines):,} rows of targets. Give --by with the sample's column for "
                "them, choose one with --margins-where, or use maxent rake-many."
            )
        outer = [sheet.labels(name).tolist() for name in crossed]
        rows: list[Row] = []
        for name, (variable, level) in levels.items():
            key = (*map(self.find, crossed), variable) if crossed else variable
            for line, group, amount, *own in zip(
                lines, groups, sheet.amounts(name), *outer, strict=True
            ):
                rows.append((line, group, key, (*own, level) if own else level, amount))
        return gathered(_with_totals(rows, sheet.amounts(totals[0])) if totals else rows)


def _with_totals(rows: list[Row], totals: pd.Series) -> list[Row]:
    """A column of totals makes counts of a row's shares, and is a check on its counts."""
    margins: dict[Any, list[Row]] = {}
    for row in rows:
        margins.setdefault((row[0], row[2]), []).append(row)
    found = []
    for (line, key), own in margins.items():
        total, amounts = totals[line], [row[4] for row in own]
        if None in (total, *amounts) or pd.isna(total):
            found += own
        elif total > 1 and total != 100 and abs(sum(amounts) - 1) < ADDS_UP and max(amounts) < 1:
            found += [(*row[:4], row[4] / sum(amounts) * total) for row in own]
        elif total == 100 and isinstance(amounts[0], Percentage):
            found += own
        else:
            level = (*own[0][3][:-1], "Total") if isinstance(key, tuple) else "Total"
            found += [*own, (line, own[0][1], key, level, total)]
    return found
