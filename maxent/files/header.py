"""Finding the table in a grid of cells: under titles, and among empty rows and columns."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.files.cells import is_blank
from maxent.files.numbers import MISSING, is_na, is_number

HEAD_ROWS = 200


class Body(NamedTuple):
    cells: pd.DataFrame  # on their row numbers in the file
    fault: str | None = None  # which matters only if this is the table that is wanted


def under_header(grid: pd.DataFrame) -> Body:
    """The rows below the header, without titles above it, or rows and columns that are empty."""
    grid = grid.set_axis(pd.RangeIndex(1, len(grid) + 1))
    blank = np.arange(len(grid))
    for _, column in grid.items():
        blank = blank[np.fromiter(map(is_blank, column.to_numpy(object)[blank]), bool)]
    grid = grid.drop(grid.index[blank]) if len(blank) else grid
    if not len(grid):
        return Body(pd.DataFrame(), "there is nothing to read")
    head = grid.head(HEAD_ROWS)
    start = _header_row(head, ~head.map(is_blank).to_numpy(dtype=bool))
    header, body = grid.iloc[start].tolist(), grid.iloc[start + 1 :]
    named = [at for at, name in enumerate(header) if not is_blank(name)]
    used = [at in named or not all(map(is_blank, body[at].tolist())) for at in range(len(header))]
    only = str(header[named[0]])
    if sum(used) == 1 and (is_number(only.lstrip("<>≤≥~= ")) or is_na(only)):
        return Body(grid.iloc[start:, used].set_axis(["x"], axis=1))
    names = ["" if is_blank(name) else str(name) for name in header]
    cells = body.set_axis(names, axis=1).iloc[:, used]
    if sum(used) == 2 and start and all(is_number(header[at]) for at in named):
        doubt = f"row {grid.index[start]} could be one number with a decimal comma, or two columns"
        return Body(cells, f"{doubt} with no header. For one column, give --separator none")
    return Body(cells)


def _header_row(grid: pd.DataFrame, filled: Any) -> int:
    """The first row that is about as full as the table. A title has a cell or two."""
    counts = filled.sum(axis=1)
    usual = int(np.quantile(counts, 0.75, method="higher"))
    if usual == 1:
        return _single_header_row(grid.iloc[:6, int(filled.sum(axis=0).argmax())])
    last = int(np.flatnonzero(filled[counts >= usual].mean(axis=0) >= 0.5).max(initial=0))
    for row, count in enumerate(counts):
        numeric = any(is_number(value) for value in grid.iloc[row + 1 : row + 2].to_numpy().ravel())
        full = filled[row, last] or count >= usual or (count > max(1, usual / 2) and numeric)
        if full and not _heads_the_header(grid.iloc[row : row + 12], filled[row : row + 2]):
            # A row that starts with a number, right under two names or more, is data.
            under = row > 0 and counts[row - 1] > 1 and grid.index[row - 1] + 1 == grid.index[row]
            return row - bool(under and is_number(grid.iloc[row, int(filled[row].argmax())]))
    return 0


def _heads_the_header(rows: pd.DataFrame, filled: Any) -> bool:
    """A title with a comma, or a row of group headings: a gap, number or phrase over names."""
    if len(rows) < 3:
        return False
    first, second = rows.iloc[0].tolist(), rows.iloc[1].tolist()
    loose = (filled[1] & ~filled[0])[1:].any() or any(is_number(v) for v in first[1:])
    prose = all(str(v).startswith(" ") for v in first[1:]) and not str(second[-1]).startswith(" ")
    loose |= filled[1].all() and (prose or rows.index[1] > rows.index[0] + 1)
    names = [value for value, there in zip(second, filled[1], strict=True) if there]
    below = set(rows.iloc[2:].to_numpy().ravel())
    new_words = all(
        isinstance(v, str) and re.match(r"\s*[^\W\d]", v) and v not in below for v in names
    )
    worded = loose and new_words and not MISSING & {v.casefold() for v in names}
    return bool(worded and any(map(is_number, below)))


def _single_header_row(column: pd.Series) -> int:
    """In one column, a title shows only by the gap under it, or by being a phrase above a name."""
    texts = [str(value).strip() for value in column]
    for row in range(min(3, len(texts) - 2), 0, -1):
        not_names = {*MISSING, "inf", "infinity"}
        is_name = not re.search(r"[\d#]", texts[row]) and texts[row].casefold() not in not_names
        apart = column.index[row] > column.index[row - 1] + 1
        phrases = all(" " in text for text in texts[:row])
        titles = phrases or (apart and not any(map(is_number, texts[:row])))
        if is_name and titles and (is_number(texts[row + 1]) or (apart and phrases and row == 1)):
            return row
    return 0
