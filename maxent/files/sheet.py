"""A table as its file holds it, and its columns as numbers where they are wanted as such."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, listing, shorten, suggestion
from maxent.files.numbers import is_code, marks_that_fit, parse_number, plain_numbers, unit_of
from maxent.language.evaluate import CONSTANTS
from maxent.weighting.margins import find_column

EVIDENCE_ROWS = 2000
TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` holds every row as it was: text from a text file, values from the others.

    Its index is each row's number in the file, for messages.
    """

    path: Path
    cells: pd.DataFrame
    separator: str | None = None  # for a text file
    decimal: str | None = None  # as the user gave it

    @property
    def names(self) -> list[str]:
        return [str(name).strip() for name in self.cells.columns]

    def find(self, name: str) -> str | None:
        return find_column(name, self.names)

    def named(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise ProblemError(
                f"{self.path} has no column '{shorten(name)}'. {suggestion(name, self.names)}"
            )
        return found

    def _column(self, name: str) -> pd.Series:
        return self.cells.iloc[:, self.names.index(self.named(name))]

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

    def _mark(self, name: str, texts: list[str]) -> str:
        marks = {self.decimal} if self.decimal else marks_that_fit(texts)
        if not marks:
            examples = (next(t for t in texts if marks_that_fit([t]) == {m}) for m in ".,")
            raise ProblemError(
                f"In {self.path}, {name} mixes decimal points and commas: {listing(examples)}."
            )
        if len(marks) == 1:
            return min(marks)
        ambiguous = (t for t in texts if parse_number(t, ".") != parse_number(t, ","))
        doubtful = [text for text in ambiguous if any(map(str.isdigit, text))]
        # Other columns may confirm what the separator suggests, but not make 1.234 a thousand.
        usual = {",": ".", ";": "", None: "."}.get(
            self.separator, "" if "," in "".join(doubtful) else "."
        )
        if not doubtful or (usual and self.marks != {","}):
            return "."
        telling = self.separator == ";" or "." not in "".join(doubtful)
        if not usual and len(self.marks) == 1 and telling:
            return min(self.marks)
        raise ProblemError(
            f"In {self.path}, {name} has {doubtful[0]}, which could have a decimal mark or a "
            "thousands separator. Give the decimal mark: --decimal . or --decimal ,"
        )

    def labels(self, name: str) -> pd.Series:
        """A column as levels. Only an empty cell is missing; NA is a level."""
        column = self._column(name)
        if not _holds_text(column):
            return column
        codes, levels = pd.factorize(column)
        levels = [level.strip() or None if isinstance(level, str) else level for level in levels]
        merged, distinct = pd.factorize(pd.Series([*levels, None], dtype=object))
        return pd.Series(pd.Categorical.from_codes(merged[codes], distinct), column.index)

    def _parsed(self, name: str, *, mixed: bool = False) -> tuple[Array, Array]:
        """A column's numbers, and where a cell is neither a number nor missing."""
        column = self._column(name)
        pointed = self.decimal != "," and self.separator != ";" and self.marks != {","}
        if pointed and (plain := plain_numbers(column)) is not None:
            return plain, np.zeros(len(plain), dtype=bool)
        codes, levels = pd.factorize(column)
        mark = self._mark(name, [level for level in levels if isinstance(level, str)])
        values = [_number(level, mark) for level in levels] + [np.nan]
        if not mixed and None not in values:
            self.require_one_unit(name)
        return np.array(values, dtype=float)[codes], np.array([v is None for v in values])[codes]

    def require_one_unit(self, name: str, rows: Any = slice(None)) -> None:
        """45% beside 50, or $45 beside €50, is a slip or needs converting."""
        cells = self._column(name).loc[rows].dropna().unique()
        examples = {unit_of(text): text for text in cells if re.search(r"[1-9]", str(text))}
        if len(examples) > 1 and ("%" in examples or len(examples) > 1 + ("" in examples)):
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
        if any(map(is_code, head)) or wordy > min(len(column), 200) / 2:
            return self.labels(name)
        values, strays = self._parsed(name)
        if strays.any() and strict:
            return self.numbers(name)
        labelled = strays.any() or np.isnan(values).all()
        return self.labels(name) if labelled else pd.Series(values, column.index)

    def frame(self, wanted: Collection[str] | None = None) -> pd.DataFrame:
        """The wanted columns, typed, under the names that were asked for."""
        names: Iterable[str] = wanted or ()
        if wanted is None or any(self.find(n) is None and n not in CONSTANTS for n in wanted):
            names = [*(n for n in self.names if self.names.count(n) == 1), *names]
        columns = {name: self.typed(name) for name in names if self.find(name) is not None}
        return pd.DataFrame(columns, self.cells.index)


def _holds_text(column: pd.Series) -> bool:
    return bool(column.dtype == object or pd.api.types.is_string_dtype(column.dtype))


def _number(value: Any, mark: str) -> float | None:
    if isinstance(value, str):
        return parse_number(value, mark)
    try:
        return float(value)
    except (TypeError, ValueError):
        return None
