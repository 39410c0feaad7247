"""The files that commands write."""

from pathlib import Path
from typing import Any

from maxent.backends.listed.distribution import unused_name
from maxent.errors import ProblemError, import_extra
from maxent.files.sheet import Sheet
from maxent.files.storage import atomically, protect
from maxent.files.writing import require_format, write_table

PICTURES = (".png", ".svg", ".pdf")


def check_outputs(
    out: Path | None, plot: Path | None, inputs: list[Path | None], *, force: bool
) -> None:
    protect([out, plot], inputs, force=force)
    require_format(out, partitioned=any(path is not None and path.is_dir() for path in inputs))
    if plot is not None:
        if plot.suffix.lower() not in PICTURES:
            raise ProblemError(f"Cannot tell the format of {plot}. End it in .png, .svg or .pdf.")
        import_extra("matplotlib", "plot").use("agg")


def write_picture(path: Path | None, result: Any) -> list[str]:
    if path is None:
        return []
    with atomically(path) as draft:
        result.plot().savefig(draft, dpi=150)
    return [f"Wrote {path}."]


def write_with_column(path: Path | None, source: Any, name: str, values: Any) -> list[str]:
    """Every row and column of a Sheet or a Dask frame, and one more column."""
    if path is None:
        return []
    if isinstance(source, Sheet):
        name, table = unused_name(name, source.names), source.cells.copy(deep=False)
        table.insert(table.shape[1], name, getattr(values, "values", values))
        write_table(path, table, source)
    else:
        name = unused_name(name, list(source.columns))
        write_table(path, source.assign(**{name: values}))
    return [f"Wrote {path}, with the new column '{name}'."]
