"""Tables out, with every input cell as it was."""

import datetime
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra
from maxent.files.sheet import Sheet
from maxent.files.storage import atomically
from maxent.files.tables import EXCEL, PARQUET
from maxent.supports.conversion import is_partitioned

TEXT = (".csv", ".tsv", ".txt")
LARGEST_CELL_INTEGER = 1e15  # a spreadsheet keeps fifteen digits
EXCEL_LIMITS = (1_048_575, 16_384, 32_767)  # rows under the header, columns, characters a cell
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")


def require_format(path: Path | None, *, partitioned: bool = False) -> None:
    """Refuse, before any work, a name whose format cannot be written."""
    if path is None:
        return
    kind = path.suffix.lower()
    if partitioned and kind not in ("", *PARQUET):
        raise ProblemError(
            f"From a folder of Parquet files, the output is a folder too, not {path}."
        )
    if not partitioned and kind not in (*TEXT, ".xlsx", *PARQUET):
        raise ProblemError(
            f"Cannot tell the format of {path}. End it in .csv, .tsv, .xlsx or .parquet."
        )
    if kind in EXCEL:
        import_extra("openpyxl", "excel")
    if kind in PARQUET:
        import_extra("pyarrow", "parquet")


def write_table(path: Path, frame: Any, source: Sheet | None = None) -> None:
    """`source` is the sheet that the frame's first columns came from."""
    kind = path.suffix.lower()
    with atomically(path) as draft:
        if is_partitioned(frame):
            frame.to_parquet(draft, write_index=frame.index.name is not None)
        elif kind in TEXT:
            _write_text(draft, frame, source)
        else:
            from_text = source is not None and source.separator is not None
            typed = _with_plain_numbers(frame, source) if from_text and source else frame
            (_write_workbook if kind in EXCEL else _write_parquet)(draft, typed)


def _mark(source: Sheet | None) -> str:
    if source is None or source.separator in (None, ","):
        return "."
    comma = source.marks == {","} or (source.separator == ";" and source.marks != {"."})
    return "," if comma else "."


def _write_text(path: Path, frame: pd.DataFrame, source: Sheet | None) -> None:
    separator, mark = (source and source.separator) or ",", _mark(source)
    if path.suffix.lower() == ".tsv":
        separator = "\t"
    elif (
        path.suffix.lower() == ".csv"
        and separator == "\t"
        and source
        and (source.path.suffix.lower() != ".csv" or len(source.names) == 1)
    ):
        separator = ";" if mark == "," else ","
    text = frame.to_csv(index=False, sep=separator, decimal=mark, lineterminator="\r\n")
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _with_plain_numbers(frame: pd.DataFrame, source: Sheet) -> pd.DataFrame:
    """Text columns become numbers only where that changes no cell: 00123 and 45% stay text."""
    columns, mark = [], _mark(source)
    for _, column in frame.items():
        if column.dtype == object:
            codes, levels = pd.factorize(column)
            texts = [
                str(level).replace(".", "?").replace(",", ".") if mark == "," else str(level)
                for level in levels
            ]
            if any(texts) and all(map(_is_plain_number, filter(None, texts))):
                values = np.array([float(text or "nan") for text in texts] + [np.nan])[codes]
                whole = not any("." in text for text in texts)
                column = pd.Series(values, column.index, "Int64" if whole else float, column.name)
        columns.append(column)
    return pd.concat(columns, axis=1)


def _write_parquet(path: Path, frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        raise ProblemError("Parquet cannot hold two columns of one name. Write .csv or .xlsx.")
    objects = (name for name in frame if frame[name].dtype == object)
    mixed = [n for n in objects if pd.api.types.infer_dtype(frame[n]) in ("mixed", "mixed-integer")]
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    openpyxl = import_extra("openpyxl", "excel")
    if frame.shape[0] > EXCEL_LIMITS[0] or frame.shape[1] > EXCEL_LIMITS[1]:
        raise ProblemError(f"A worksheet cannot hold a table of shape {frame.shape}. Write .csv.")
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if not np.ndim(value) and pd.isna(value):
            return None
        if isinstance(value, np.generic):
            value = value.item()
        exact = isinstance(value, float) and np.isfinite(value)
        dated = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
        whole = isinstance(value, int) and abs(value) < LARGEST_CELL_INTEGER
        if exact or whole or (dated and getattr(value, "tzinfo", None) is None):
            return value
        text = str(value)
        if len(text) > EXCEL_LIMITS[2] or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
            raise ProblemError(f"A worksheet cannot hold the text {text[:40]!r}. Write .csv.")
        held = openpyxl.cell.WriteOnlyCell(page, text)
        held.data_type = "s"  # or text that starts with = would be stored as a formula
        return held if text else None

    try:
        for row in (frame.columns, *frame.itertuples(index=False, name=None)):
            page.append([cell(value) for value in row])
    finally:
        book.save(path)  # which also removes openpyxl's own scratch file


def _is_plain_number(text: str) -> bool:
    digits = text.rstrip("0").rstrip(".") if "." in text else text
    return bool(_PLAIN_NUMBER.fullmatch(digits)) and ("." in text or len(text) < 16)
