"""The files that commands write."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from maxent.backends.listed.distribution import unused_name
from maxent.errors import ProblemError, import_extra
from maxent.files import records
from maxent.files.sheet import Sheet
from maxent.files.storage import atomically, protect
from maxent.files.writing import require_format, write_table
from maxent.report.summary import table_text

if TYPE_CHECKING:
    from maxent.weighting.estimation import Estimates
    from maxent.weighting.replicates import Replicates
    from maxent.weighting.result import Weighted

PICTURES = (".png", ".svg", ".pdf")


def check_outputs(
    out: Path | None, plot: Path | None, inputs: list[Path | None], *more: Path | None, force: bool
) -> None:
    protect([out, plot, *more], inputs, force=force)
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
    if isinstance(source, Sheet):
        return write_with_columns(path, source, pd.DataFrame({name: np.asarray(values)}))
    if path is None:
        return []
    name = unused_name(name, list(source.columns))
    write_table(path, source.assign(**{name: values}))
    return [f"Wrote {path}, with the new column '{name}'."]


def write_with_columns(path: Path | None, source: Sheet, added: pd.DataFrame) -> list[str]:
    if path is None:
        return []
    names = _unused(added.columns, source)
    write_table(path, added.set_axis(names, axis=1), source)
    more = f"s '{names[0]}' to" * (len(names) > 1)
    return [f"Wrote {path}, with the new column{more} '{names[-1]}'."]


def write_predictions(path: Path | None, source: Sheet, predicted: Any) -> list[str]:
    """A probability for each row; or one for each class, and the likeliest class."""
    if not isinstance(predicted, pd.DataFrame):
        return write_with_column(path, source, "p", predicted) if path else []
    added = predicted.add_prefix("p_").assign(predicted=predicted.idxmax(axis=1))
    return write_with_columns(path, source, added.reset_index(drop=True))


def write_replicates(
    path: Path, scales: Path, source: Sheet, name: str, weights: pd.Series, replicates: "Replicates"
) -> list[str]:
    added = pd.concat([weights.rename(name), replicates.weights.add_prefix(f"{name}_")], axis=1)
    added.columns = _unused(added.columns, source)
    written = write_with_columns(path, source, added)
    table = {"column": added.columns[1:], "scale": replicates.scale.to_numpy()}
    write_table(scales, pd.DataFrame(table | {"degrees_of_freedom": replicates.degrees_of_freedom}))
    return [*replicates.notes, *written, f"Wrote {scales}, with the scale of each replicate."]


def _unused(wanted: Iterable[Any], source: Sheet) -> list[str]:
    names, taken = list(map(str, wanted)), set(source.names)
    while any(name in taken for name in names):
        names = [f"{name}_" for name in names]
    return names


def weighting_report(
    result: "Weighted", estimates: "dict[str, Estimates]", *, as_json: bool
) -> str:
    if as_json:
        figures = {name: records.estimate_record(own) for name, own in estimates.items()}
        return records.as_json(records.weighting_record(result) | {"estimates": figures})
    parts = [repr(result)]
    for name, own in estimates.items():
        if isinstance(own, pd.DataFrame):
            table = table_text(own.reset_index(allow_duplicates=True), len(own))
            parts.append("\n".join([f"{name}:", table, *own.attrs.get("notes", ())]))
        else:
            first, *notes = repr(own).split("\n")
            ends = "95% interval {:,.7g} to {:,.7g}".format(*own.interval())
            parts.append("\n".join([f"{name}: {first}, {ends}", *notes]))
    return "\n\n".join(parts)
