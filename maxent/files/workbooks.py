"""Excel and OpenDocument workbooks in, and Excel out."""

import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from maxent.errors import ProblemError, suggestion
from maxent.files.cells import Unsaved, as_text
from maxent.files.storage import reading

MOST_WORKBOOK_BYTES = 2_000_000_000  # unpacked
LARGEST_CELL_INTEGER = 1e15  # a spreadsheet keeps fifteen digits
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_576, 16_384, 32_767
# A formula cell that is not of the text type, with no value or an empty one after the formula.
_UNSAVED = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)'
    rb"\s*(?:<(?:\w+:)?v\s*(?:/>|></[^>]*>)\s*)?</(?:\w+:)?c>"
)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except (ProblemError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in the reader is no Exception
        raise ProblemError(
            f"{path} is damaged, has a password, or is no workbook: {error}."
        ) from None


def read_worksheets(path: Path, wanted: str | None) -> Iterator[tuple[str, pd.DataFrame, bool]]:
    """The wanted one, or else each visible one: its name, its cells, and if any is unsaved."""
    import python_calamine as calamine

    with _opening(path), path.open("rb") as file:
        packed = zipfile.ZipFile(path) if zipfile.is_zipfile(file) else None
        if packed and sum(item.file_size for item in packed.infolist()) > MOST_WORKBOOK_BYTES:
            raise ProblemError(f"{path} unpacks to more than the limit of 2,000 MB.")
        file.seek(0)
        book = calamine.load_workbook(file)
    pages = [page for page in book.sheets_metadata if page.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [
        page.name for page in pages if wanted or page.visible == calamine.SheetVisibleEnum.Visible
    ]
    if wanted is not None and wanted not in names:
        raise ProblemError(f"{path} has no worksheet '{wanted}'. {suggestion(wanted, names)}")
    for name in names if wanted is None else [wanted]:
        with _opening(path):
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            unsaved = list(_unsaved(packed, name)) if packed else []
        cells = [
            [
                int(v) if type(v) is float and v.is_integer() and abs(v) < LARGEST_CELL_INTEGER
                else v.value if type(v) is calamine.CellError
                else v
                for v in row
            ]
            for row in rows
        ]  # fmt: skip
        yield name, _with_unsaved(pd.DataFrame(cells, dtype=object), unsaved), bool(unsaved)


def _unsaved(packed: zipfile.ZipFile, name: str) -> Iterator[tuple[int, int, str]]:
    """Formulas that no spreadsheet has worked out, which the reader would give as empty cells."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(packed.namelist()):
        return
    sheets = ElementTree.fromstring(packed.read("xl/workbook.xml")).findall(".//{*}sheet")
    ids = {v for s in sheets if s.get("name") == name for k, v in s.items() if k.endswith("}id")}
    for link in ElementTree.fromstring(packed.read("xl/_rels/workbook.xml.rels")):
        if link.get("Id") in ids:
            data = packed.read("xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/"))
            for letters, row in (
                _UNSAVED.findall(data) if re.search(rb"</(?:\w+:)?f>", data) else ()
            ):
                column = sum((code - 64) * 26**at for at, code in enumerate(reversed(letters)))
                yield int(row) - 1, column - 1, (letters + row).decode()


def _with_unsaved(grid: pd.DataFrame, unsaved: list[tuple[int, int, str]]) -> pd.DataFrame:
    """Below the last row that has a value, only rows that are mostly formulas are the table's."""
    counts, height = Counter(row for row, _, _ in unsaved), len(grid)
    while 2 * counts[height] > grid.shape[1]:
        height += 1
    within = [(row, column, place) for row, column, place in unsaved if row < height]
    if not within:
        return grid
    width = max(grid.shape[1], *(column + 1 for _, column, _ in within))
    cells = grid.reindex(range(height), columns=range(width)).to_numpy(object, copy=True)
    for row, column, place in within:
        cells[row, column] = Unsaved(place)
    return pd.DataFrame(cells, dtype=object)


def write_workbook(path: Path, frame: pd.DataFrame) -> None:
    import xlsxturbo

    if len(frame) >= MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
        raise ProblemError(f"A worksheet cannot hold a table of shape {frame.shape}. Write .csv.")
    columns = {
        at: [_cell(str(name)), *map(_cell, column.tolist())]
        for at, (name, column) in enumerate(frame.items())
    }
    try:
        # Only in this mode does the writer escape text that looks like its own markup.
        xlsxturbo.df_to_xlsx(
            pd.DataFrame(columns, dtype=object), str(path), header=False, constant_memory=True
        )
    except ValueError as error:
        raise OSError(str(error)) from None


def _cell(value: Any) -> Any:
    """What a worksheet cannot hold exactly is written as text."""
    kind = type(value)
    if kind is float and value - value == 0:
        return value
    if kind is bool or (kind is int and abs(value) < LARGEST_CELL_INTEGER):
        return value
    if kind is Decimal and len(value.as_tuple().digits) < 16:
        return float(value)
    if isinstance(value, datetime.date) and value is not pd.NaT:
        fine = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
        if not fine and getattr(value, "tzinfo", None) is None:
            return value
    text = value if kind is str else as_text(value)
    if text and 2 * len(text) > LONGEST_TEXT and len(text.encode("utf-16-le")) > 2 * LONGEST_TEXT:
        raise ProblemError(f"A worksheet cannot hold the long text {text[:40]!r}. Write .csv.")
    return text or None
