"""One Parquet file in, and one file or a folder out."""

import datetime
import re
from pathlib import Path
from typing import Any

import pandas as pd

from maxent.errors import ProblemError, import_extra
from maxent.files.cells import as_text
from maxent.supports.frames import without_views
from maxent.supports.parquet import (
    as_frame,
    is_row_numbers,
    named_ranges,
    parquet_errors,
    read_row_groups,
)


def read_parquet(path: Path) -> tuple[pd.DataFrame, Any]:
    """Its cells, with an index that pandas stored as their first columns; and its Arrow table."""
    import_extra("pyarrow", "parquet")
    with parquet_errors(path):
        table = read_row_groups(path)
        cells = as_frame(table)
        indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
        ranges = named_ranges(table.schema, len(table))
    for name in reversed([name for name in indexes if isinstance(name, str) and name in cells]):
        values = cells.pop(name)
        if not is_row_numbers(table.schema.field(name), table.column_names):
            shown = re.sub(r"__index_(level_\d+)__|__null_dask_(index)__", r"\1\2", name)
            cells.insert(0, shown, values, allow_duplicates=True)
    for name, steps in ranges.items():
        cells.insert(0, name, steps, allow_duplicates=True)
    return cells, table


def write_parquet(path: Path, frame: pd.DataFrame, stored: Any = None) -> None:
    """`stored` is the Arrow table of the input, to which the frame's columns are added."""
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    names = [*([] if stored is None else stored.column_names), *map(str, frame.columns)]
    if len(set(names)) < len(names):
        raise ProblemError("Parquet cannot hold two columns of one name. Write .csv or .xlsx.")
    columns = [*([] if stored is None else stored.columns), *(_array(c) for _, c in frame.items())]
    table = arrow.table(columns, names, metadata=None if stored is None else stored.schema.metadata)
    try:
        parquet.write_table(without_views(table), path)
    except arrow.ArrowException as error:
        raise ProblemError(f"Parquet cannot hold this table: {error}. Write .csv.") from None


def _array(column: pd.Series) -> Any:
    """Cells of different kinds become text, unless they are all numbers or all times."""
    arrow = import_extra("pyarrow", "parquet")
    if column.dtype == object:
        kinds = set(map(type, column.dropna()))
        if kinds and kinds <= {datetime.date, datetime.datetime}:
            column = pd.Series(
                [
                    datetime.datetime(*v.timetuple()[:3]) if type(v) is datetime.date else v
                    for v in column
                ],
                dtype=object,
            )
        elif len(kinds) > 1 and kinds != {int, float}:
            column = pd.Series(map(as_text, column), dtype=object)
    try:
        return arrow.array(column, from_pandas=not isinstance(column.dtype, pd.ArrowDtype))
    except (arrow.ArrowException, OverflowError):
        return arrow.array(map(as_text, column), arrow.string())


def write_folder(path: Path, frame: Any) -> None:
    """A Dask frame, a file a partition. Dask's own writer leaves types that pandas cannot read."""
    dask = import_extra("dask", "dask")
    path.mkdir()
    frame = frame.reset_index() if frame.index.name is not None else frame
    parts = enumerate(frame.to_delayed())
    dask.compute(
        *(dask.delayed(write_parquet)(path / f"part.{at}.parquet", part) for at, part in parts)
    )
