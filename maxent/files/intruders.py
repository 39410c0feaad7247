"""Rows in a table that are not its data: footers, second tables, units and totals."""

import re
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import shorten
from maxent.files.cells import is_blank
from maxent.files.numbers import MISSING, is_number, parse_number

EVIDENCE = 200  # rows, which show what each column holds
MOST_GAPS = 2000  # after which blank rows are plainly the file's own spacing
FOOTNOTE = re.compile(r"(?i)\s*((source|note)s? ?: |copyright|©|\(c\) |```$)")
TOTAL = re.compile(r"(?i)\W*(grand |sub-?)?(totals?|sum)\W*")
TOTAL_SPELLINGS = ["Total", "TOTAL", "total", "Subtotal", "Grand Total", "Grand total", "All"]
LABEL_COLUMNS, SUMMED_COLUMNS = 3, 8  # the first ones, which are looked at
UNIT = re.compile(r"\s*([(\[].*[)\]]|[%$€£])\s*")
SUMS_AGREE = 1e-3  # allows for a total of figures that were then rounded


def quoted(cells: pd.DataFrame, at: int) -> str:
    line = ", ".join(str(value).strip() for value in cells.iloc[at] if not is_blank(value))
    return f"row {cells.index[at]} ('{shorten(line)}')"


def _is_word(value: Any) -> bool:
    missing = is_blank(value) or str(value).strip().casefold() in MISSING
    return isinstance(value, str) and not (missing or is_number(value) or value.startswith("#"))


class RowKinds:
    """What a table's first rows show of it, and which of its rows stand out."""

    def __init__(self, cells: pd.DataFrame) -> None:
        self.cells = cells
        self.gaps = (np.flatnonzero(np.diff(cells.index) > 1) + 1).tolist()
        self.head = cells.iloc[
            : min(EVIDENCE, max(self.gaps[0], 3) if self.gaps else EVIDENCE)
        ].to_numpy(object)

    def numeric(self, column: int, but: int) -> bool:
        """Whether it holds numbers, apart from that row."""
        others = np.delete(self.head[:, column], [but] * (but < len(self.head)))
        return any(map(is_number, others)) and sum(map(_is_word, others)) <= len(others) // 3

    def _filled(self, at: int) -> dict[int, Any]:
        return {k: v for k, v in enumerate(self.cells.iloc[at]) if not is_blank(v)}

    def _is_new(self, at: int, column: int) -> bool:
        values = self.cells.iloc[:, column].to_numpy(object)
        return int(np.count_nonzero(values == values[at])) == 1

    def is_prose(self, at: int) -> bool:
        """A line of words that is no row of this table."""
        filled = self._filled(at)
        column, first = next(iter(filled.items()))
        if not _is_word(first):
            return False
        if FOOTNOTE.match(first):  # unless rows of data start so, or its cells are no sentence
            usual = at > 0 and any(FOOTNOTE.match(str(value)) for value in self.head[:1, column])
            return not usual and all(
                str(value).startswith(" ") for value in list(filled.values())[1:]
            )
        if len(filled) > 1 and " " not in first.strip():
            return False
        numeric = [k for k in filled if self.numeric(k, at)]
        if len(filled) > 1:  # a sentence, cut at its commas
            return bool(numeric) and all(_is_word(filled[k]) for k in numeric)
        alone = self.cells.shape[1] > 1 and " " in first.strip() and column == 0
        return bool(numeric) or (alone and self._is_new(at, column))

    def is_header(self, at: int) -> bool:
        filled, names = self._filled(at), list(self.cells.columns)
        same = [
            str(value).strip().casefold() == names[k].strip().casefold()
            for k, value in filled.items()
        ]
        numeric = [k for k in filled if self.numeric(k, at)]
        below = self._filled(at + 1) if at + 1 < len(self.cells) else {}
        narrower = below.keys() == filled.keys() and 1 < len(filled) < len(self._filled(0))
        over_numbers = narrower and any(is_number(below[k]) and k not in numeric for k in below)
        worded = all(map(_is_word, filled.values())) and (len(numeric) > 1 or over_numbers)
        return (len(same) > 1 and all(same)) or worded

    def footer(self) -> int:
        """Where lines of words at the foot begin, set off by a blank row or by what they say."""
        start = end = len(self.cells)
        while end > max(1, len(self.cells) - EVIDENCE):
            first = next(iter(self._filled(end - 1).values()))
            if not self.is_prose(end - 1):
                break
            end -= 1
            if end in self.gaps[-EVIDENCE:] or FOOTNOTE.match(str(first)):
                start = end
        return start

    def second_table(self) -> int | None:
        first = self.cells.iloc[:, 0].to_numpy(object)
        repeats = np.flatnonzero(first == self.cells.columns[0])[:MOST_GAPS].tolist()
        starts = [at for at in self.gaps[:MOST_GAPS] if at + 1 < len(first) and self.is_prose(at)]
        headers = [at for at in {*self.gaps[:MOST_GAPS], *repeats} if self.is_header(at)]
        return min(starts + headers, default=None)

    def has_units(self) -> bool:
        filled = self._filled(0)
        if self.cells.shape[1] > 1 and all(
            re.fullmatch(r"[-–: ]+", str(v)) for v in filled.values()
        ):
            return True
        if len(self.cells) < 3 or not all(map(_is_word, filled.values())):
            return False
        if not (numeric := [k for k in filled if self.numeric(k, 0)]):
            return False
        rest = [k for k in filled if k not in numeric]
        if not all(self._is_new(0, k) for k in rest):
            return False
        alone = not rest and self.cells.shape[1] > 1
        return len(numeric) > 1 or alone or bool(UNIT.fullmatch(filled[numeric[0]]))

    def _ends_in_total(self) -> bool:
        last = len(self.cells) - 1
        filled = self._filled(last)
        words = {k: value for k, value in filled.items() if _is_word(value)}
        if last < 2 or not all(self._is_new(last, k) for k in words):
            return False
        if any(TOTAL.fullmatch(value) for value in words.values()):
            return True
        full = [
            k for k in range(self.cells.shape[1]) if not any(map(is_blank, self.head[:last, k]))
        ]
        unlabelled = not words and any(k not in filled for k in full)
        named = any(re.match(r"(?i)\s*(all|overall|total)\b", value) for value in words.values())
        return (unlabelled or named) and self._adds_up(last)

    def _adds_up(self, at: int) -> bool:
        """Whether one of its numbers is the sum of those above it, or of those below."""
        columns = [k for k, value in self._filled(at).items() if is_number(value)]
        for column, mark in product(columns[:SUMMED_COLUMNS], ".,"):
            codes, levels = pd.factorize(self.cells.iloc[:, column])
            each = np.array([*(parse_number(str(level), mark) for level in levels), None], float)
            above, (total,), below = np.split(np.nan_to_num(each[codes]), [at, at + 1])
            for parts in (above, below):
                if (
                    total
                    and np.count_nonzero(parts) > 1
                    and np.isclose(parts.sum(), total, SUMS_AGREE, 0)
                ):
                    return True
        return False

    def total(self) -> int | None:
        """Before the last row, Total could be a level, so it must add up the rows on one side."""
        for _, column in self.cells.iloc[:-1, :LABEL_COLUMNS].items():
            for at in np.flatnonzero(column.isin(TOTAL_SPELLINGS))[:1].tolist():
                if self._adds_up(at):
                    return int(at)
        return len(self.cells) - 1 if self._ends_in_total() else None


def intruder(cells: pd.DataFrame) -> str | None:
    """What is wrong with a table of observations, if one of its rows is not one."""
    rows = RowKinds(cells)
    if rows.has_units():
        return f"{quoted(cells, 0)} looks like units or a second header. Remove it"
    if (at := rows.second_table()) is not None:
        return (
            f"{quoted(cells, at)} looks like the start of a second table. Keep one table in a file"
        )
    if (at := rows.total()) is not None:
        return f"{quoted(cells, at)} looks like a total of other rows. Remove it"
    return None
