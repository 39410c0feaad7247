"""A folder of Parquet files as a Dask DataFrame.

Dask's own reader passes over files with other endings, takes its columns from the first file alone,
and rounds large integers that have gaps. Each of those would lose data without a word.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra, listing
from maxent.supports.frames import without_views

PARTITION_BYTES = 128 * 2**20
UNNAMED_INDEXES = ("__null_dask_index__", "__index_level_")

Piece = tuple[Path, list[int], dict[str, Any]]  # a file, its row groups, the columns not in those


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    arrow = import_extra("pyarrow", "parquet")
    try:
        yield
    except (OSError, ValueError, OverflowError, arrow.ArrowException) as error:
        if isinstance(error, ProblemError):
            raise
        raise ProblemError(f"Cannot read {path} as Parquet: {error}") from None


def _keys(relative: Path) -> dict[str, str | None]:
    """Folders named column=value hold a column."""
    pairs = (unquote(part).split("=", 1) for part in relative.parent.parts if "=" in part)
    return {name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in pairs}


def _natural(path: Path) -> list[str]:
    """So that part.10 comes after part.9."""
    return [word.zfill(20) if word.isdigit() else word for word in re.split(r"(\d+)", str(path))]


def read_row_groups(
    path: Path, groups: list[int] | None = None, columns: list[str] | None = None
) -> Any:
    """INT96 times are nanoseconds, which wrap round outside 1677 to 2262; such get microseconds."""
    import pyarrow as pa
    import pyarrow.parquet

    pa.array(pd.array([], "period[D]"))  # which makes pandas tell Arrow of its own types

    def read(file: Any, names: list[str] | None) -> Any:
        return file.read(names) if groups is None else file.read_row_groups(groups, names)

    with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        table = read(file, columns)
        stamps = {own.path for own in file.schema if own.physical_type == "INT96"}
    for name in stamps & set(table.column_names):
        with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="ns") as file:
            fine = read(file, [name])[0]
        coarse = [own.cast(pa.int64()).fill_null(0).to_numpy() for own in (fine, table[name])]
        if (coarse[0] // 1000 == coarse[1]).all() and (coarse[0] % 1000).any():
            table = table.set_column(table.column_names.index(name), name, fine)
    return table


def named_ranges(schema: Any, rows: int) -> dict[str, range]:
    """Indexes that pandas stored only as their ends."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        i["name"]: range(i["start"], i["stop"], i["step"]) for i in indexes if isinstance(i, dict)
    }
    return {name: own for name, own in ranges.items() if name is not None and len(own) == rows}


def is_row_numbers(field: Any, names: list[str]) -> bool:
    import pyarrow as pa

    unnamed = [name for name in names if name.startswith(UNNAMED_INDEXES)]
    return unnamed == [field.name] and bool(pa.types.is_integer(field.type))


def as_frame(table: Any) -> pd.DataFrame:
    """With Arrow's types, but for pandas' own: categories, periods and intervals."""
    import pyarrow as pa

    def dtype(kind: Any) -> Any:
        own = pa.types.is_dictionary(kind) or getattr(kind, "extension_name", "").startswith(
            "pandas"
        )
        return None if own else pd.ArrowDtype(kind)

    return without_views(table).replace_schema_metadata().to_pandas(types_mapper=dtype)


def _read_piece(piece: Piece, schema: Any, columns: list[str] | None = None) -> pd.DataFrame:
    import pyarrow as pa

    path, groups, keys = piece
    columns = schema.names if columns is None else list(columns)
    with parquet_errors(path):
        table = without_views(read_row_groups(path, groups, [n for n in columns if n not in keys]))
        for name in (name for name in columns if name in keys):
            if isinstance(keys[name], range):
                table = table.append_column(name, pa.array(keys[name], pa.int64()))
            else:
                key = pa.scalar(keys[name], pa.string())
                table = table.append_column(name, pa.repeat(key, len(table)))
        return as_frame(table.select(columns).cast(pa.schema(map(schema.field, columns))))


def _files(folder: Path) -> list[Path]:
    """Through symbolic links too, but no file twice."""
    seen: dict[Path, Path] = {}
    files = []
    for top, folders, names in os.walk(folder, onerror=_unlisted, followlinks=True):
        folders[:] = [name for name in folders if name[0] not in "._"]
        own = [Path(top, name) for name in names if name[0] not in "._"]
        for path in (Path(top), *own):
            if (first := seen.setdefault(Path(os.path.realpath(path)), path)) != path:
                raise ProblemError(
                    f"{path} and {first} are the same, so their rows would count twice."
                )
        files += own
    return sorted(files, key=_natural)


def _unlisted(error: OSError) -> None:
    raise ProblemError(f"Cannot read {error.filename}: {error.strerror}.")


def _key_type(texts: set[str | None]) -> Any:
    """Numbers, if that changes none of them."""
    import pyarrow as pa

    known = [text for text in texts if text is not None]
    if known and all(re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in known):
        return pa.int64()
    plain = all(
        re.fullmatch(r"-?\d+(\.\d+)?", t) and t in (repr(float(t)), f"{float(t):.15g}")
        for t in known
    )
    return (
        pa.float64() if known and plain and len({*map(float, known)}) == len(known) else pa.string()
    )


def read_folder(folder: Path) -> Any:
    """Every file in it, but those whose names start with a dot or an underscore."""
    frames, arrow = import_extra("dask.dataframe", "dask"), import_extra("pyarrow", "dask")
    parquet = import_extra("pyarrow.parquet", "dask")
    pieces: list[Piece] = []
    schemas: list[Any] = []
    files = {path: _keys(path.relative_to(folder)) for path in _files(folder)}
    key_names = {name for keys in files.values() for name in keys}
    key_types = {name: _key_type({keys.get(name) for keys in files.values()}) for name in key_names}
    for path, keys in files.items():
        with parquet_errors(path):
            own = without_views(read_row_groups(path, [])).schema
            metadata = parquet.read_metadata(path)
        fields = {
            f.name: f.type.value_type if arrow.types.is_dictionary(f.type) else f.type
            for f in own
            if not is_row_numbers(f, own.names)
        }
        ranges = {n: r for n, r in named_ranges(own, metadata.num_rows).items() if n not in fields}
        fields = dict.fromkeys(ranges, arrow.int64()) | fields
        schemas.append(arrow.schema(fields | {name: key_types[name] for name in keys}))
        if odd := set(schemas[-1].names) ^ set(schemas[0].names):
            raise ProblemError(
                f"{path} and {pieces[0][0]} differ in their columns: {listing(odd)}."
            )
        groups = np.arange(metadata.num_row_groups)
        size = sum(metadata.row_group(group).total_byte_size for group in groups)
        runs = np.array_split(groups, np.clip(size // PARTITION_BYTES, 1, max(len(groups), 1)))
        first = 0
        for run in runs:
            rows = slice(first, first := first + sum(metadata.row_group(g).num_rows for g in run))
            pieces.append((path, run.tolist(), keys | {n: own[rows] for n, own in ranges.items()}))
    if not pieces:
        raise ProblemError(f"There are no Parquet files in {folder}.")
    with parquet_errors(folder):
        schema = arrow.unify_schemas(schemas, promote_options="permissive")
    meta = as_frame(schema.empty_table())
    return frames.from_map(_read_piece, pieces, args=[schema], meta=meta, enforce_metadata=False)
