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

import pandas as pd

from maxent.errors import ProblemError, import_extra, suggestion
from maxent.files.header import HEAD_ROWS, under_header
from maxent.files.numbers import parse_number
from maxent.files.sheet import Sheet
from maxent.files.storage import read_text, reading

EXCEL, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
MOST_TEXT_BYTES = 2_000_000_000
MOST_WORKBOOK_BYTES = 2_000_000_000  # unpacked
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
        cells = under_header(path, _workbook(path, sheet))
    else:
        cells, separator = _delimited(path)
    if not len(cells):
        raise ProblemError(f"{path} has no rows of data.")
    return Sheet(path, cells, separator, decimal)


def _parquet(path: Path) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "parquet")
    with reading(path):
        try:
            frame = pd.read_parquet(path, dtype_backend="pyarrow")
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
            filled = sum(any(v is not None for v in row) for row in rows[:HEAD_ROWS])
            if wanted is not None or filled > 1:
                return rows
        return []

    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = path.read_bytes()
        try:
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if sum(item.file_size for item in members) > MOST_WORKBOOK_BYTES:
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


def _delimited(path: Path) -> tuple[pd.DataFrame, str]:
    text = re.sub(r"\Asep=.(?=[\r\n])", "", read_text(path, MOST_TEXT_BYTES))  # a hint for Excel
    first = islice(io.StringIO(text, newline=""), HEAD_ROWS)
    lines = [line.rstrip("\r\n") + "\n" for line in first]
    filled = [line for line in lines if line.strip()]
    if not filled or "\0" in text:
        raise ProblemError(f"{path} is {'not a text file' if filled else 'empty'}.")
    unquoted = [re.sub(r'"[^"]*"|"', "x", line) for line in filled]
    separator = _sniffed(unquoted)
    if separator == ",":
        separator = None if _is_one_column_of_numbers(filled) else _behind_commas(unquoted)
    single = separator is None
    separator = separator or next((s for s in "\t;|\x1f" if s not in text), "\x1f")
    quoting = _quoting(path, text, separator)
    try:
        width = max(map(len, csv.reader(lines, delimiter=separator, quoting=quoting)))
        grid = pd.read_csv(
            io.StringIO(text), sep=separator, header=None, names=range(width), dtype=object,
            na_filter=False, skip_blank_lines=False, quoting=quoting,
        )  # fmt: skip
    except (pd.errors.ParserError, csv.Error) as error:
        reason = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise ProblemError(
            f"Cannot read {path}: {reason}. Look there for a stray separator or an unclosed quote."
        ) from None
    cells = under_header(path, grid)
    if single:
        _refuse_gaps(path, text, cells.index)
    return cells, "\t" if single else separator


def _refuse_gaps(path: Path, text: str, rows: pd.Index) -> None:
    """In one column, a missing value is written as a pair of quotes, and is no mere blank row."""
    lines = text.splitlines() if '""' in text and len(rows) else []
    for row, line in enumerate(lines, 1):
        above_header = line == '""' and any(set(lines[row : rows[0] - 1]) - {'""'})
        if line == '""' and not above_header:
            raise ProblemError(f"In {path}, row {row} has no value.")


def _quoting(path: Path, text: str, separator: str) -> Any:
    """Quotes that do not pair up round whole cells are an error, but between tabs, just text."""
    rows = csv.reader(
        io.StringIO(text * ('"' in text), newline=""), delimiter=separator, strict=True
    )
    line = 1
    try:
        for _ in rows:
            line = rows.line_num + 1
    except csv.Error:
        if separator == "\t":
            return csv.QUOTE_NONE
        raise ProblemError(
            f"In {path}, row {line} has an unclosed quote, or text after a closing one. Put the "
            "whole cell in quotes, and double each quote inside it."
        ) from None
    return csv.QUOTE_MINIMAL


def _behind_commas(lines: Sequence[str]) -> str:
    """Decimal commas can pass for the separator, until a line without any splits like the rest."""
    for other in SEPARATORS[1:]:
        alike = [line for line in lines if line.count(other) == lines[len(lines) // 2].count(other)]
        if other in alike[0] and 2 * len(alike) > len(lines) and any("," not in a for a in alike):
            return other
    return ","


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """Decimal commas under a header with none can pass for two columns under a title."""
    heading = [at for at, line in enumerate(lines) if parse_number(line, ",") is None]
    return bool(heading) and heading[-1] < min(5, len(lines) - 1) and "," not in lines[heading[-1]]
