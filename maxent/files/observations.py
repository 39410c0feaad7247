"""Files of observations as the arguments of a fit, and new rows read as those were."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from maxent.errors import ProblemError, listing
from maxent.files.numbers import mixes_units
from maxent.files.problems import read_support_spec
from maxent.files.reading import Reading
from maxent.files.sheet import Sheet
from maxent.files.tables import TableFile, read_sheet
from maxent.language.tree import Name, Node, names_in, show_name
from maxent.learning.features import MOST_LEVELS, spelled
from maxent.supports.levels import READINGS, match_levels


class Values:
    """One column, on a stated support."""

    def __init__(
        self,
        path: Path,
        reading: Reading,
        support: dict[str, Any],
        column: str | None,
        weights: str | None,
    ) -> None:
        self.reading = reading
        self.labelled = "values" in support and isinstance(support["values"][0], str)
        sheet = read_sheet(path, reading, [*filter(None, (column, weights))]).observations()
        self.column = column or _only_column(sheet, weights)
        self.own = sheet, self._values(sheet)
        self.arguments: dict[str, Any] = {
            "data": self.own[1],
            "support": read_support_spec(support),
            "weights": weights and sheet.numbers(weights),
        }

    def _values(self, sheet: Sheet) -> pd.Series:
        return sheet.labels(self.column) if self.labelled else sheet.numbers(self.column)

    def new(self, path: Path) -> tuple[Sheet, Any]:
        sheet = read_sheet(path, replace(self.reading, sheet=None), [self.column]).observations()
        if not self.labelled:
            _require_same_unit(self.own[0], sheet, self.column)
        return sheet, self._values(sheet)


def _only_column(sheet: Sheet, weights: str | None) -> str:
    others = [name for name in sheet.names if weights is None or name != sheet.named(weights)]
    if column := sheet.find("x") or (others[0] if len(others) == 1 else None):
        return column
    numbers = " If they are one with decimal commas, give --separator none."
    advice = numbers * all(name.isdecimal() for name in others)
    raise ProblemError(f"Say which column is x, with --column: {', '.join(others)}.{advice}")


class Rows:
    """Classes, choices or presences. The background, or else the data, fixes each column's kind."""

    def __init__(
        self,
        path: Path,
        reading: Reading,
        texts: list[str],
        weights: str | None,
        classes: str | None,
        within: list[str] | None,
        background: Path | None,
    ) -> None:
        self.reading, self.within = reading, within or []
        groups = [*self.within, *filter(None, [classes])]

        def needed(sheet: Sheet) -> tuple[Sheet, list[Node]]:
            inner = (
                text if sheet.find(text) or not (own := spelled(text)) else own[1] for text in texts
            )
            nodes = [*map(sheet.expression, inner)]
            return sheet.having([*nodes, *map(Name, groups)]).observations(), nodes

        first = replace(reading, sheet=None) if background else reading
        sheet, nodes = TableFile(background or path, first).first(needed)
        names = names_in(*nodes)
        columns = {name: _variable(sheet, name) for name in sorted(filter(sheet.find, names))}
        self.labelled = {name: hasattr(column, "cat") for name, column in columns.items()}
        table = sheet.framed({name: sheet.groups(name) for name in groups} | columns)
        self.own = sheet, table
        if classes:
            _require_one_spelling(sheet, classes, table[classes])
        for name in (node.name for node in nodes if isinstance(node, Name)):
            if self.labelled.get(name):
                advice = f", or give features such as {show_name(name)} == '...'"
                _require_one_spelling(sheet, name, table[name], advice)
        self.arguments: dict[str, Any] = {"data": table, "classes": classes, "within": within}
        if background:
            sheet, seen = self._read(path, reading)
            self.arguments = {"data": seen, "support": table}
        self.arguments["weights"] = weights and sheet.values(weights)

    def new(self, path: Path) -> tuple[Sheet, Any]:
        return self._read(path, replace(self.reading, sheet=None))

    def _read(self, path: Path, reading: Reading) -> tuple[Sheet, pd.DataFrame]:
        sheet = read_sheet(path, reading, [*self.labelled, *self.within]).observations()
        kinds = dict.fromkeys(self.within, True) | self.labelled
        columns = {
            name: sheet.groups(name) if labelled else sheet.values(name)
            for name, labelled in kinds.items()
        }
        for name, labelled in self.labelled.items():
            if labelled:
                columns[name] = _respelled(name, columns[name], self.own[1][name].cat.categories)
            else:
                _require_same_unit(self.own[0], sheet, name)
        return sheet, sheet.framed(columns)


def _variable(sheet: Sheet, name: str) -> pd.Series:
    """One stray cell must not turn a column of numbers into as many levels."""
    column = sheet.labels(name) if sheet.is_labelled(name) else sheet.typed(name, strict=True)
    return sheet.groups(name) if hasattr(column, "cat") else column


def _respelled(name: str, column: pd.Series, known: pd.Index) -> pd.Series:
    """As the first file spells each level. One that it lacks stays, for the fit to refuse."""
    codes, found = pd.factorize(column)
    places = match_levels(name, found.tolist(), known.tolist())
    levels = [own if at < 0 else known[at] for own, at in zip(found, places, strict=True)]
    return pd.Series([*levels, None], dtype="category").take(codes).set_axis(column.index)


def _reading(level: Any) -> str:
    """1.1 and 1.10 are often two codes, but 1 and 1.0 are seldom two levels."""
    return re.sub(r"(?<=\d)\.0+$|\.$", "", str(READINGS[-1](level)))


def _require_one_spelling(sheet: Sheet, name: str, column: pd.Series, advice: str = "") -> None:
    levels = pd.Series(column.dropna().unique()[: MOST_LEVELS + 1].tolist(), dtype=object)
    readings = levels.map(_reading)
    for reading in readings[readings.duplicated()][:1]:
        raise ProblemError(
            f"In {sheet.path}, {name} has {listing(map(repr, levels[readings == reading]))}, which "
            f"could be one level or several. Spell each in one way, or name them apart{advice}."
        )


def _require_same_unit(first: Sheet, second: Sheet, name: str) -> None:
    if mixes_units(examples := first.units(name) | second.units(name)):
        raise ProblemError(
            f"{first.path} and {second.path} have {name} in different units: "
            f"{listing(examples.values())}."
        )
