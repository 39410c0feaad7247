"""A folder of Parquet files as a Dask DataFrame.

Dask's own reader passes over files with other endings, takes its columns from the first file alone,
and rounds large integers that have gaps. Each of those would lose data without a word.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra, listing

PARTITION_BYTES = 128 * 2**20
UNNAMED_INDEXES = ("__null_dask_index__", "__index_level_")

Piece = tuple[Path, list[int], dict[str, str | None]]  # a file, its row groups, its folders' keys


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    arrow = import_extra("pyarrow", "dask")
    try:
        yield
    except (OSError, arrow.ArrowException) as error:
        raise ProblemError(f"Cannot read {path} as Parquet: {error}") from None


def _keys(relative: Path) -> dict[str, str | None]:
    """Folders named column=value hold a column of text."""
    pairs = (unquote(part).split("=", 1) for part in relative.parent.parts if "=" in part)
    return {name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in pairs}


def _natural(path: Path) -> list[str]:
    """So that part.10 comes after part.9."""
    return [word.zfill(20) if word.isdigit() else word for word in re.split(r"(\d+)", str(path))]


def _read_piece(piece: Piece, schema: Any, columns: list[str] | None = None) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    path, groups, keys = piece
    columns = schema.names if columns is None else list(columns)
    with _reading(path), pyarrow.parquet.ParquetFile(path) as file:
        table = file.read_row_groups(groups, [name for name in columns if name not in keys])
        for name in (name for name in columns if name in keys):
            key = pa.scalar(keys[name], pa.string())
            table = table.append_column(name, pa.repeat(key, len(table)))
        table = table.select(columns).cast(pa.schema(map(schema.field, columns)))
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def read_folder(folder: Path) -> Any:
    """Every file in it, but those whose names start with a dot or an underscore."""
    frames, arrow = import_extra("dask.dataframe", "dask"), import_extra("pyarrow", "dask")
    parquet = import_extra("pyarrow.parquet", "dask")
    pieces: list[Piece] = []
    schemas: list[Any] = []
    for path in sorted(folder.rglob("*"), key=_natural):
        relative = path.relative_to(folder)
        if not path.is_file() or any(part[0] in "._" for part in relative.parts):
            continue
        with _reading(path), parquet.ParquetFile(path) as file:
            own, metadata, keys = file.schema_arrow, file.metadata, _keys(relative)
        fields = {
            f.name: f.type.value_type if arrow.types.is_dictionary(f.type) else f.type
            for f in own
            if not f.name.startswith(UNNAMED_INDEXES)
        }
        schemas.append(arrow.schema(fields | dict.fromkeys(keys, arrow.string())))
        if odd := set(schemas[-1].names) ^ set(schemas[0].names):
            raise ProblemError(
                f"{path} and {pieces[0][0]} differ in their columns: {listing(odd)}."
            )
        groups = np.arange(metadata.num_row_groups)
        size = sum(metadata.row_group(group).total_byte_size for group in groups)
        runs = np.array_split(groups, np.clip(size // PARTITION_BYTES, 1, max(len(groups), 1)))
        pieces += [(path, run.tolist(), keys) for run in runs]
    if not pieces:
        raise ProblemError(f"There are no Parquet files in {folder}.")
    with _reading(folder):
        schema = arrow.unify_schemas(schemas, promote_options="permissive")
    meta = schema.empty_table().to_pandas(types_mapper=pd.ArrowDtype)
    return frames.from_map(_read_piece, pieces, args=[schema], meta=meta, enforce_metadata=False)
