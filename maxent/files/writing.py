"""Tables out, with every input cell as it was."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra
from maxent.files.cells import as_text
from maxent.files.delimited import NO_SEPARATOR
from maxent.files.parquet import write_folder, write_parquet
from maxent.files.sheet import Sheet
from maxent.files.statistical import WRITTEN, Codebook, write_statistical
from maxent.files.storage import atomically
from maxent.files.tables import PARQUET
from maxent.files.workbooks import write_workbook
from maxent.supports.conversion import is_partitioned

TEXT = (".csv", ".tsv", ".txt")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?[0-9]+\.([0-9]+)")


def require_format(path: Path | None, *, partitioned: bool = False) -> None:
    """Refuse, before any work, a name whose format cannot be written."""
    if path is None:
        return
    kind = path.suffix.lower()
    if partitioned and kind not in ("", *PARQUET):
        raise ProblemError(
            f"From a folder of Parquet files, the output is a folder too, not {path}."
        )
    if not partitioned and kind not in (*TEXT, ".xlsx", *PARQUET, *WRITTEN):
        raise ProblemError(
            f"Cannot write the format of {path}. End it in .csv, .tsv, .xlsx, .parquet, .sav or "
            ".dta."
        )
    if kind in PARQUET:
        import_extra("pyarrow", "parquet")


def write_table(
    path: Path, added: Any, source: Sheet | None = None, *, like: Sheet | None = None
) -> None:
    """The source's columns as they were, and then these. Text is separated `like` it is there."""
    kind = path.suffix.lower()
    with atomically(path) as draft:
        if is_partitioned(added):
            write_folder(draft, added)
        elif kind in PARQUET and source is not None and source.arrow is not None:
            write_parquet(draft, added, source.arrow)
        elif kind in TEXT:
            _write_text(draft, _joined(source, added, typed=False), source or like)
        elif kind in WRITTEN:
            write_statistical(
                draft, _joined(source, added), source.codebook if source else Codebook()
            )
        else:
            (write_parquet if kind in PARQUET else write_workbook)(draft, _joined(source, added))


def _joined(source: Sheet | None, added: pd.DataFrame, *, typed: bool = True) -> pd.DataFrame:
    if source is None:
        return added
    source.require_saved(source.cells)
    cells = source.cells.copy(deep=False)
    for at, dtype in enumerate(cells.dtypes):
        if getattr(dtype, "numpy_dtype", None) == np.float32:  # or 0.1 would gain eight digits
            cells.isetitem(
                at,
                cells.iloc[:, at].to_numpy(np.float32, na_value=np.nan).astype(str).astype(float),
            )
    if typed and source.separator is not None:
        cells = pd.concat(
            [_as_numbers(column, _mark(source)) for _, column in cells.items()], axis=1
        )
    return pd.concat([cells, added.set_axis(cells.index)], axis=1)


def _mark(source: Sheet | None) -> str:
    if source is None or source.separator in (None, ","):
        return "."
    comma = source.marks == {","} or (source.separator == ";" and source.marks != {"."})
    return "," if comma else "."


def _write_text(path: Path, frame: pd.DataFrame, source: Sheet | None) -> None:
    separator, mark = (source and source.separator) or ",", _mark(source)
    from_tabs = separator == "\t" and source is not None and source.path.suffix.lower() != ".csv"
    if path.suffix.lower() == ".tsv":
        separator = "\t"
    elif separator == NO_SEPARATOR or (path.suffix.lower() == ".csv" and from_tabs):
        separator = ";" if mark == "," else ","
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and (
            hasattr(dtype.pyarrow_dtype, "extension_name") or dtype.type in (list, dict)
        ):
            frame.isetitem(at, [as_text(value) for value in frame.iloc[:, at].tolist()])
    text = frame.to_csv(index=False, sep=separator, decimal=mark, lineterminator="\r\n")
    if "\0" in text:
        raise ProblemError(
            "A cell holds a NUL character, which text cannot. Write .parquet or .xlsx."
        )
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _as_numbers(column: pd.Series, mark: str) -> pd.Series:
    """Text becomes numbers only where each would print as it stood: 00123, 45% and 250.10 stay.

    Printing to a fixed number of decimals counts, if every cell has that many.
    """
    codes, levels = pd.factorize(column)
    texts = [
        level.translate(str.maketrans(",.", ".,")) if mark == "," else level for level in levels
    ]
    filled = list(filter(None, texts))
    try:
        values = [float(text) if text else np.nan for text in texts]
    except ValueError:
        return column
    known = [value for value, text in zip(values, texts, strict=True) if text]
    whole = all(map(_WHOLE.fullmatch, filled))
    if not (known and np.isfinite(known).all() and len(set(known)) == len(known)):
        return column
    pairs = list(zip(known, filled, strict=True))
    first = _DECIMAL.fullmatch(filled[0])
    shortest = whole or all(repr(value) == text or _WHOLE.fullmatch(text) for value, text in pairs)
    if not shortest and not (first and all(_is_fixed(*pair, len(first[1])) for pair in pairs)):
        return column
    return pd.Series(
        np.append(values, np.nan)[codes], column.index, "Int64" if whole else float, column.name
    )


def _is_fixed(value: float, text: str, decimals: int) -> bool:
    return f"{value:.{decimals}f}" == text and len(text.lstrip("-0.")) <= 16
