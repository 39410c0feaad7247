"""CSV, TSV, Excel and Parquet files, as people really save them."""

import csv
import io
import re
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra, listing, suggestion
from maxent.files.numbers import MISSING, parse_number
from maxent.files.sheet import Sheet
from maxent.files.storage import read_text, reading

EXCEL, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
MOST_TEXT_BYTES = 2_000_000_000
MOST_WORKBOOK_BYTES = 2_000_000_000  # unpacked
HEAD_ROWS = 200
SEPARATORS = ",;\t|"


def read_sheet(path: Path, *, sheet: str | None = None, decimal: str | None = None) -> Sheet:
    if decimal not in (None, ".", ","):
        raise ProblemError(f"The decimal mark is . or , and not {decimal!r}.")
    kind = path.suffix.lower()
    if kind in (".xls", ".ods", ".sav", ".dta"):
        raise ProblemError(f"Cannot read {kind} files. Save {path} as .xlsx, .csv or .parquet.")
    separator = None
    if kind in PARQUET:
        cells = _parquet(path)
    elif kind in EXCEL:
        cells = _under_header(path, _workbook(path, sheet))
    else:
        grid, separator = _delimited(path, decimal)
        cells = _under_header(path, grid)
    if not len(cells):
        raise ProblemError(f"{path} has no rows of data.")
    return Sheet(path, cells, separator, decimal)


def _parquet(path: Path) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "parquet")
    with reading(path):
        try:
            frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
        except arrow.ArrowException as error:
            raise ProblemError(f"{path} is not a Parquet file that can be read: {error}") from None
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _workbook(path: Path, wanted: str | None) -> pd.DataFrame:
    openpyxl = import_extra("openpyxl", "excel")

    def rows_of(*, values: bool) -> list[tuple[Any, ...]]:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)
        if wanted is not None and wanted not in book.sheetnames:
            raise ProblemError(
                f"{path} has no sheet '{wanted}'. {suggestion(wanted, book.sheetnames)}"
            )
        for page in book.worksheets if wanted is None else [book[wanted]]:
            page.reset_dimensions()  # writers often misstate them
            rows = list(page.iter_rows(values_only=True))
            if (
                wanted is not None
                or sum(any(v is not None for v in row) for row in rows[:HEAD_ROWS]) > 1
            ):
                return rows
        return []

    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = path.read_bytes()
        try:
            if (
                sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist())
                > MOST_WORKBOOK_BYTES
            ):
                raise ProblemError(f"{path} unpacks to more than the limit of 2,000 MB.")
            grid = pd.DataFrame(rows_of(values=False), dtype=object)
            formulas = grid.map(
                lambda v: hasattr(v, "ref") or (isinstance(v, str) and v.startswith("="))
            )
            if formulas.any(axis=None):
                # A formula gives the value that Excel saved with it, and failing that, its text.
                saved = pd.DataFrame(rows_of(values=True), dtype=object).reindex_like(grid)
                grid = grid.mask(formulas & saved.notna(), saved)
        except ProblemError:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
            raise ProblemError(
                f"{path} is not an Excel workbook that can be read: {error}"
            ) from None
    return grid


def _sniffed(lines: Sequence[str]) -> str | None:
    """The separator of the table at the foot of these lines; None for a single column."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        head = Path(folder) / "head.csv"
        head.write_text("".join(lines), encoding="utf-8", newline="")
        try:
            found = database.execute(
                "SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar = true, "
                "null_padding = true, ignore_errors = true, quote = '\"', escape = '\"', comment "
                "= '')",
                [str(head)],
            ).fetchone()
        except duckdb.Error:
            return None
    return found[0] if found and found[1] > 1 and found[0] in SEPARATORS else None


def _delimited(path: Path, decimal: str | None) -> tuple[pd.DataFrame, str]:
    text = read_text(path, MOST_TEXT_BYTES)
    lines = [
        line.rstrip("\r\n") + "\n" for line in islice(io.StringIO(text, newline=""), HEAD_ROWS)
    ]
    filled = [line for line in lines if line.strip()]
    if not filled or "\0" in text:
        raise ProblemError(f"{path} is {'not a text file' if filled else 'empty'}.")
    separator = _sniffed(filled)
    if separator == "," and _is_one_column_of_numbers(filled):
        separator = None
    single = separator is None
    separator = separator or next((s for s in "\t;|\x1f" if s not in text), "\x1f")
    try:
        width = max(map(len, csv.reader(lines, delimiter=separator)))
        grid = pd.read_csv(
            io.StringIO(text), sep=separator, header=None, names=range(width), dtype=object,
            na_filter=False, skip_blank_lines=False,
        )  # fmt: skip
    except (pd.errors.ParserError, csv.Error) as error:
        reason = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise ProblemError(
            f"Cannot read {path}: {reason}. Look there for a stray separator or an unclosed quote."
        ) from None
    return grid, "\t" if single else separator


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """Decimal commas under a header with none can pass for two columns under a title."""
    heading = [at for at, line in enumerate(lines) if parse_number(line, ",") is None]
    return bool(heading) and heading[-1] < min(5, len(lines) - 1) and "," not in lines[heading[-1]]


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value != value


def _under_header(path: Path, grid: pd.DataFrame) -> pd.DataFrame:
    """The rows below the header, without titles above it, or rows and columns that are empty."""
    grid = grid.set_axis(pd.RangeIndex(1, len(grid) + 1))
    blank = np.arange(len(grid))
    for _, column in grid.items():
        blank = blank[[_is_blank(value) for value in column.to_numpy()[blank]]]
    grid = grid.drop(grid.index[blank]) if len(blank) else grid
    if not len(grid):
        raise ProblemError(f"{path} is empty.")
    filled = ~grid.head(HEAD_ROWS).map(_is_blank).to_numpy(dtype=bool)
    start = _header_row(grid, filled)
    header, body = grid.iloc[start].tolist(), grid.iloc[start + 1 :]
    used = [
        not _is_blank(name) or not all(map(_is_blank, body[at]))
        for at, name in zip(grid, header, strict=True)
    ]
    if sum(used) == 1 and _is_number(header[used.index(True)]):
        return grid.iloc[start:, used].set_axis(["x"], axis=1)
    last_named = max(at for at, name in enumerate(header) if not _is_blank(name))
    for at in (at for at in range(last_named + 1, len(used)) if used[at]):
        rows = body.index[[not _is_blank(value) for value in body.iloc[:, at]]]
        raise ProblemError(
            f"In {path}, row {listing(rows, 3)} has more cells than the header in row "
            f"{grid.index[start]}. Put quotes round a value that holds the separator, as in "
            '"1,234", or give the column a name.'
        )
    names = ["" if _is_blank(name) else str(name) for name in header]
    return body.set_axis(names, axis=1).iloc[:, used]


def _is_number(value: Any) -> bool:
    parsed = (parse_number(str(value), mark) for mark in ".,")
    return any(number is not None and number == number for number in parsed)


def _header_row(grid: pd.DataFrame, filled: Any) -> int:
    """The first row that is about as full as the table. A title has a cell or two."""
    counts = filled.sum(axis=1)
    usual = int(np.quantile(counts, 0.75, method="higher"))
    if usual == 1:
        return _single_header_row(grid.iloc[:6, int(filled.sum(axis=0).argmax())])
    last = int(np.flatnonzero(filled[counts >= usual].mean(axis=0) >= 0.5).max(initial=0))
    for row, count in enumerate(counts):
        numeric = any(
            _is_number(value) for value in grid.iloc[row + 1 : row + 2].to_numpy().ravel()
        )
        if filled[row, last] or count >= usual or (count > max(1, usual / 2) and numeric):
            return row
    return 0


def _single_header_row(column: pd.Series) -> int:
    """In one column, a title shows only by the gap under it, or by being a phrase above a name."""
    texts = [str(value).strip() for value in column]
    for row in range(min(3, len(texts) - 2), 0, -1):
        is_name = not re.search(r"[\d#]", texts[row]) and texts[row].casefold() not in {
            *MISSING,
            "inf",
            "infinity",
        }
        apart = column.index[row] > column.index[row - 1] + 1
        phrases = all(" " in text for text in texts[:row])
        titles = phrases or (apart and not any(map(_is_number, texts[:row])))
        if is_name and titles and (_is_number(texts[row + 1]) or (apart and phrases and row == 1)):
            return row
    return 0
