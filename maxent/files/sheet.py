"""A table as its file holds it, and its columns as numbers where they are wanted as such."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import LayoutError, ProblemError, listing, shorten, suggestion
from maxent.files.cells import Unsaved
from maxent.files.intruders import intruder
from maxent.files.numbers import (
    any_code,
    decimal_mark,
    is_na,
    marks_that_fit,
    mixes_units,
    parse_number,
    plain_numbers,
    unit_of,
)
from maxent.files.reading import Reading
from maxent.files.statistical import Codebook
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import CONSTANTS, Evaluator, no_variable
from maxent.language.linear import naming
from maxent.language.tree import Name, Node, walk
from maxent.supports.finite import VALUE_LABELS, Table
from maxent.weighting.margins import Percentage, is_free
from maxent.weighting.wanted import find_column

EVIDENCE_ROWS = 2000
TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` holds every row as it was: text from a text file, values from the others.

    Its index is each row's number in the file, for messages.
    """

    path: Path
    cells: pd.DataFrame
    reading: Reading = field(default_factory=Reading)
    separator: str | None = None  # for a text file
    is_grid: bool = False  # whether it was typed or laid out, and may hold rows that are not data
    has_unsaved: bool = False  # formulas without a value
    codebook: Codebook = field(default_factory=Codebook)
    arrow: Any = None  # the table of a Parquet file, with its own types
    unfiltered: "Sheet | None" = None

    @property
    def decimal(self) -> str | None:
        return self.reading.decimal

    def only(self, kept: Array) -> "Sheet":
        return replace(
            self,
            cells=self.cells[kept],
            arrow=None if self.arrow is None else self.arrow.filter(kept),
        )

    def where(self, condition: str) -> "Sheet":
        kept = self.values(condition).to_numpy(float, na_value=np.nan)
        if not np.isin(kept, (0, 1)).all():
            place = f"row {self.cells.index[np.argmin(np.isin(kept, (0, 1)))]}"
            raise ProblemError(f"{shorten(condition)} is neither true nor false at {place}.")
        if not kept.any():
            raise ProblemError(f"No row of {self.path} has {shorten(condition)}.")
        return replace(self.only(kept == 1), unfiltered=self)

    def filled_down(self, name: str) -> pd.Series:
        """Labels, where a blank repeats the row above it in the file."""
        return (self.unfiltered or self).labels(name).ffill().loc[self.cells.index]

    def observations(self) -> "Sheet":
        """Itself, once it is seen to hold nothing but rows of data."""
        if self.is_grid and (complaint := intruder(self.cells)):
            raise ProblemError(f"In {self.path}, {complaint}.")
        return self

    def require_saved(self, cells: Any) -> None:
        for value in cells.to_numpy(object).ravel() if self.has_unsaved else ():
            if isinstance(value, Unsaved):
                raise ProblemError(
                    f"In {self.path}, the formula in {value.place} has no saved value. Open the "
                    "workbook in a spreadsheet and save it, so that its formulas are worked out."
                )

    @cached_property
    def names(self) -> list[str]:
        return [str(name).strip() for name in self.cells.columns]

    def find(self, name: str) -> str | None:
        return find_column(name, self.names)

    def named(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise LayoutError(
                f"{self.path} has no column '{shorten(name)}'. {suggestion(name, self.names)}"
            )
        return found

    def expression(self, text: str) -> Node:
        """A column's whole name needs no backticks."""
        return Name(text) if self.find(text) else column_or_node(text, self.names)

    def having(self, nodes: Iterable[Node]) -> "Sheet":
        """Itself, once it is seen to have the columns that the expressions use."""
        for name in (part.name for node in nodes for part in walk(node) if isinstance(part, Name)):
            if self.find(name) is None and name not in CONSTANTS:
                raise LayoutError(f"In {self.path}: {no_variable(name, self.names)}")
        return self

    def _column(self, name: str) -> pd.Series:
        column = self.cells.iloc[:, self.names.index(self.named(name))]
        self.require_saved(column)
        return self.codebook.answered(self.named(name), column)

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file as a whole allows."""
        if self.decimal is not None:
            return {self.decimal}
        head = self.cells.head(EVIDENCE_ROWS)
        marks = {".", ","}
        for _, column in head.items():
            texts = [value for value in column.tolist() if isinstance(value, str)]
            own = marks_that_fit(texts)
            if len(own) == 1 and None not in (parse_number(text, min(own)) for text in texts[:50]):
                marks &= own
        return marks

    def labels(self, name: str) -> pd.Series:
        """A column as levels, in order. Only an empty cell is missing; NA is a level."""
        column = self._column(name)
        if not _holds_text(column) and not self.is_labelled(name):
            return column
        codes, levels = pd.factorize(column)
        if self.is_labelled(name):
            own = self.codebook.value_labels[self.named(name)]
            order = [own[code] for code in sorted(levels)]
            return pd.Series(pd.Categorical(column.map(own), order, ordered=True), column.index)
        levels = [level.strip() or None if isinstance(level, str) else level for level in levels]
        if self.reading.na == "missing":
            levels = [None if is_na(level) else level for level in levels]
        found = pd.Series([*levels, None], dtype=object)
        keys = {
            "number": pd.to_numeric(found.astype(str), errors="coerce"),
            "text": found.astype(str),
        }
        distinct = pd.Index(
            found[pd.DataFrame(keys).sort_values(list(keys)).index].dropna().unique()
        )
        return pd.Series(
            pd.Categorical.from_codes(distinct.get_indexer(found)[codes], distinct), column.index
        )

    def groups(self, name: str) -> pd.Series:
        """Labels that no target explains, where NA could be a name or no answer."""
        column = self.labels(name)
        levels = column.cat.categories if self.is_grid and hasattr(column, "cat") else ()
        for level in (level for level in levels if is_na(level) and not self.reading.na):
            raise ProblemError(
                f"In {self.path}, {name} has {level} in row "
                f"{listing(column.index[column == level], 3)}, "
                "which could be a missing value or a name. Say which: --na missing or --na label."
            )
        return column

    def values(self, text: str) -> pd.Series:
        """A column's numbers, or those of an expression or a condition."""
        if self.find(text):
            column = self.typed(text)
            return column.rename(text) if column.dtype.kind in "biuf" else self.numbers(text)
        node = self.expression(text)
        table = Table(self.having([node]).frame([node]))
        with naming(text):
            return pd.Series(table.flat(Evaluator(table)(node)), self.cells.index, name=text)

    def is_labelled(self, name: str) -> bool:
        """Whether each of its codes has a value label of its own."""
        own = self.codebook.value_labels.get(self.named(name))
        if not own:
            return False
        found = [own.get(code) for code in self._column(name).dropna().unique()]
        return None not in found and len(set(found)) == len(found)

    def amounts(self, name: str) -> pd.Series:
        """Targets: numbers, percentages, and None for the word free."""
        column = self._column(name)
        stated = ~column.map(lambda value: isinstance(value, str) and is_free(value)).to_numpy(bool)
        found = (self if stated.all() else self.only(stated)).numbers(name, mixed=True)
        each = zip(found.tolist(), column[stated].tolist(), strict=True)
        amounts = np.full(len(column), None, dtype=object)
        amounts[stated] = np.array(
            [Percentage(v) if "%" in str(text) else v for v, text in each], object
        )
        return pd.Series(amounts, column.index, object)

    def _parsed(self, name: str, *, mixed: bool = False) -> tuple[Array, Array]:
        """A column's numbers, and where a cell is neither a number nor missing."""
        column = self._column(name)
        pointed = self.decimal != "," and self.separator != ";" and self.marks != {","}
        if pointed and (plain := plain_numbers(column)) is not None:
            return plain, np.zeros(len(plain), dtype=bool)
        codes, levels = pd.factorize(column)
        texts = [level for level in levels if isinstance(level, str)]
        mark = self.decimal or decimal_mark(
            f"In {self.path}, {name}", texts, self.separator, self.marks
        )
        values = [_number(level, mark) for level in levels] + [np.nan]
        if not mixed and None not in values:
            self._require_one_unit(name)
        return np.array(values, dtype=float)[codes], np.array([v is None for v in values])[codes]

    def units(self, name: str, rows: int | None = EVIDENCE_ROWS) -> dict[str, Any]:
        """Each sign, such as %, that a column of text has, with a cell that shows it."""
        cells = self._column(name).iloc[:rows].dropna().unique()
        return {unit_of(text): text for text in cells if re.search(r"[1-9]", str(text))}

    def _require_one_unit(self, name: str) -> None:
        if mixes_units(examples := self.units(name, None)):
            raise ProblemError(f"In {self.path}, {name} mixes units: {listing(examples.values())}.")

    def numbers(self, name: str, *, mixed: bool = False) -> pd.Series:
        values, strays = self._parsed(name, mixed=mixed)
        if strays.any():
            first = int(strays.argmax())
            raise ProblemError(
                f"In {self.path}, {name} should hold numbers, but row {self.cells.index[first]} "
                f"has '{shorten(self._column(name).iloc[first])}' ({strays.sum():,} such rows)."
            )
        return pd.Series(values, self.cells.index, name=name)

    def typed(self, name: str, *, strict: bool = False) -> pd.Series:
        """Numbers if every cell is one, and labels otherwise.

        With `strict`, a column that is mostly numbers must be all numbers.
        """
        column = self._column(name)
        if not _holds_text(column):
            return column
        head = [value for value in column.head(EVIDENCE_ROWS).tolist() if isinstance(value, str)]
        if head and {text.strip().casefold() for text in head} <= {*TRUTHS, ""}:
            truths = column.map(lambda v: TRUTHS.get(str(v).strip().casefold(), np.nan))
            if truths.notna().sum() == self.labels(name).notna().sum():
                return truths.astype(float)
        wordy = sum(all(parse_number(text, mark) is None for mark in ".,") for text in head[:200])
        if any_code(head) or wordy > min(len(column), 200) / 2:
            return self.labels(name)
        values, strays = self._parsed(name)
        if strays.any() and strict:
            return self.numbers(name)
        labelled = strays.any() or np.isnan(values).all()
        return self.labels(name) if labelled else pd.Series(values, column.index)

    def shown(self, name: str) -> pd.Series:
        """For a column whose use is not known: as `typed`, unless that would lose something."""
        column = self.labels(name) if self.is_labelled(name) else self.typed(name)
        if column.dtype.kind != "f" or not _holds_text(stored := self._column(name)):
            return column
        texts = pd.Series(stored[column.notna()].unique()).astype(str).str.strip()
        decimals = texts.str.contains(r"[.,]").all()
        if any_code(texts.tolist()) or (decimals and texts.nunique() > column.nunique()):
            return self.labels(name)
        whole = column.notna().all() and texts.str.fullmatch(r"-?\d+").all()
        return column.astype(np.int64) if whole else column

    def frame(self, nodes: Iterable[Node] = (), *, every_column: bool = False) -> pd.DataFrame:
        """The columns that the expressions use, under the names that they use."""
        wanted = {part.name for node in nodes for part in walk(node) if isinstance(part, Name)}
        if every_column:
            wanted |= {name for name in self.names if self.names.count(name) == 1}
        positions = {name: at for at, name in enumerate(self.names)}
        order = sorted(
            filter(self.find, wanted), key=lambda n: (positions.get(n, len(positions)), n)
        )
        return self.framed({name: self.typed(name) for name in order})

    def framed(self, columns: dict[str, pd.Series]) -> pd.DataFrame:
        frame, known = pd.DataFrame(columns, self.cells.index), self.codebook.value_labels
        if labelled := {
            name: known[own] for name in columns if known and (own := self.find(name)) in known
        }:
            frame.attrs[VALUE_LABELS] = labelled
        return frame


def _holds_text(column: pd.Series) -> bool:
    return bool(column.dtype == object or pd.api.types.is_string_dtype(column.dtype))


def _number(value: Any, mark: str) -> float | None:
    if isinstance(value, str):
        return parse_number(value, mark)
    try:
        return float(value)
    except (TypeError, ValueError):
        return None
