"""Tables in any format, as people really save them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import pandas as pd

from maxent.errors import LayoutError, ProblemError
from maxent.files.cells import is_blank
from maxent.files.delimited import NO_SEPARATOR, read_delimited
from maxent.files.header import HEAD_ROWS, under_header
from maxent.files.intruders import RowKinds, intruder, quoted
from maxent.files.numbers import is_number
from maxent.files.parquet import read_parquet
from maxent.files.reading import Reading
from maxent.files.sheet import Sheet
from maxent.files.statistical import READERS, read_statistical
from maxent.files.storage import note
from maxent.files.workbooks import read_worksheets

Result = TypeVar("Result")

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")


class Page(NamedTuple):
    sheet: Sheet
    name: str = ""
    fault: str | None = None
    footer: str | None = None


class TableFile:
    """A file's tables, each read when it is first tried."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading, self._pages = path, reading, _pages(path, reading)

    def pages(self) -> Iterator[Page]:
        self._pages, again = tee(self._pages)
        return again

    def first(self, use: Callable[[Sheet], Result], *, but: Sheet | str | None = None) -> Result:
        """`use` of the first table for which it raises no LayoutError."""
        errors: list[ProblemError] = []
        for page in self.pages():
            if but in (page.sheet, page.name) or not page.sheet.cells.size:
                continue
            fault = ProblemError(f"In {self.path}, {page.fault}.") if page.fault else None
            try:
                result = use(page.sheet)
            except LayoutError as error:
                errors.append(fault or error)
                continue
            except ProblemError as error:
                raise fault or error from None
            if fault:
                raise fault
            if errors:
                note(
                    f"Read the sheet '{page.name}' of {self.path}, the first with the right "
                    "columns."
                )
            if page.footer:
                note(f"In {self.path}, passed over the footer from {page.footer}.")
            return result
        if len(errors) > 1:
            errors[0].remark = " No other visible sheet has the columns either."
        raise errors[0] if errors else LayoutError(f"{self.path} has no rows of data.")


def _pages(path: Path, reading: Reading) -> Iterator[Page]:
    kind = path.suffix.lower()
    if kind in WORKBOOKS:
        for name, grid, unsaved in read_worksheets(path, reading.sheet):
            yield _page(Sheet(path, grid, reading, is_grid=True, has_unsaved=unsaved), name)
    elif kind in PARQUET:
        cells, arrow = read_parquet(path)
        yield Page(
            Sheet(path, cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), reading, arrow=arrow)
        )
    elif kind in READERS:
        cells, codebook = read_statistical(path, reading.encoding)
        yield Page(Sheet(path, cells, reading, codebook=codebook))
    else:
        grid, separator = read_delimited(path, reading.separator, reading.encoding)
        yield _page(Sheet(path, grid, reading, separator, is_grid=True), "")


def _page(grid: Sheet, name: str) -> Page:
    cells, fault = under_header(grid.cells)
    if not cells.size:
        return Page(replace(grid, cells=cells), name)
    end = RowKinds(cells).footer()
    footer = f"{quoted(cells, end)}, {len(cells) - end:,} in all" if end < len(cells) else None
    cells, named = cells.iloc[:end], max(at for at, own in enumerate(cells.columns) if own)
    beyond = ~cells.iloc[:, named + 1 :].map(is_blank).all(axis=1).to_numpy(bool)
    if beyond.any() and not fault:
        fault = intruder(cells) or (
            f"{quoted(cells, int(beyond.argmax()))} has more cells than the header. Put quotes "
            'round a value that holds the separator, as in "1,234", give the column a name, or '
            "give the right --separator (none, for one column)"
        )
    if grid.separator == NO_SEPARATOR and not grid.reading.separator and _is_spaced(cells):
        fault = (
            "spaces could part columns, or thousands. Give --separator space or --separator none"
        )
    return Page(replace(grid, cells=cells.iloc[:, : named + 1]), name, fault, footer)


def _is_spaced(cells: pd.DataFrame) -> bool:
    texts = cells.iloc[:HEAD_ROWS, 0].tolist()
    counts = {len(text.split()) for text in (cells.columns[0], *texts)}
    return len(counts) == 1 and counts != {1} and all(map(is_number, texts))


def read_sheet(path: Path, reading: Reading | None = None, columns: Iterable[str] = ()) -> Sheet:
    """The first table that has the columns."""

    def with_columns(sheet: Sheet) -> Sheet:
        for name in columns:
            sheet.named(name)
        return sheet

    return TableFile(path, reading or Reading()).first(with_columns)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    na: Literal["missing", "label"] | None = None,
) -> pd.DataFrame:
    """A file as a DataFrame, read as the commands read it.

    A column holds numbers if every cell is one and none would lose anything, and labels otherwise.
    Codes that all have value labels come as those, and targets may then name either. What was
    passed over or assumed is told in a warning.

    Args:
        path: Text, a workbook, Parquet, or an SPSS, Stata or SAS file.
        columns: Those to read. A workbook gives the first visible sheet that has them.
        sheet, decimal, separator, encoding, na: As the [commands' options](files.md#tables-in).

    Raises:
        ProblemError: The file cannot be read, or has two readings; it names the row and the cure.

    Example:
        >>> _ = pathlib.Path("towns.csv").write_text("code;size\\n007;1,5\\n012;2,25\\n")
        >>> maxent.read_table("towns.csv").to_dict("list")
        {'code': ['007', '012'], 'size': [1.5, 2.25]}
    """
    if os.path.isdir(path):
        raise ProblemError(f"{path} is a folder. Pass it to solve or rake, which leave it on disk.")
    wanted = [columns] if isinstance(columns, str) else columns
    found = read_sheet(Path(path), Reading(sheet, decimal, separator, encoding, na), wanted or ())
    found = found.observations()
    return found.framed({name: found.shown(name) for name in wanted or found.names}).reset_index(
        drop=True
    )
