"""maxent rake-many and maxent table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from maxent.cli import options as given
from maxent.cli.terminal import NO_SOLUTION, say, working
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError, listing

if TYPE_CHECKING:
    from maxent.files.sheet import Sheet
    from maxent.weighting.wanted import Wanted

MOST_EXPLAINED = 10  # zones without an answer, on the terminal


@given.reads_files(targets=True)
def rake_many(
    sample: Annotated[Path, Argument(help=given.FILES)],
    margins: Annotated[
        list[Path], Argument(help="Counts, with a row a zone and a column a level.")
    ],
    zone: Annotated[
        str | None, Option(help="Their column of zones, unless it is the first.")
    ] = None,
    weights: given.Weights = None,
    ratio_bounds: given.RatioBounds = None,
    integerise: Annotated[bool, Option("--integerise", help="Make the weights whole.")] = False,
    seed: Annotated[int, Option(help="For --integerise.")] = 0,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Weight one sample to each of many zones. It exits with 3 if some have no answer."""
    with working(as_json=as_json) as progress:
        import pandas as pd

        from maxent.cli import outputs
        from maxent.cli.inputs import sample_and_targets, target_columns
        from maxent.files import records
        from maxent.weighting.margins import Percentage
        from maxent.weighting.zones import rake_many as rake_zones

        outputs.check_outputs(out, None, [sample, *margins], force=force)
        progress("Reading")
        source, wanted = sample_and_targets(
            sample, margins, reading, [weights], [zone] if zone else None, zones=True
        )
        _require_margins_alone(wanted)
        for key, own in wanted.margins.items():
            if any(isinstance(n, Percentage | None) for row in own.values() for n in row.values()):
                raise ProblemError(f"Each zone needs a count for each level of {key}.")
        counts = {
            key: pd.DataFrame(list(own.values()), list(own)) for key, own in wanted.margins.items()
        }
        progress("Raking")
        zones = rake_zones(
            source.framed(target_columns(source, wanted)),
            {key: own.set_axis(pd.Index(list(own.columns)), axis=1) for key, own in counts.items()},
            weights=weights and source.values(weights), ratio_bounds=ratio_bounds, tol=tol,
        )  # fmt: skip
        found = zones.integerise(seed) if integerise else zones.weights
        misses, failed = found.attrs.get("misses", {}), list(map(str, zones.errors.values()))
        report = (
            records.as_json(records.zones_record(zones) | {"misses": misses})
            if as_json
            else repr(zones)
        )
        remarks = failed[:MOST_EXPLAINED] + [f"And {len(failed) - MOST_EXPLAINED:,} more."] * (
            len(failed) > MOST_EXPLAINED
        )
        remarks += [f"No whole weights keep every count in {listing(misses)}."] * bool(misses)
        progress("Writing")
        remarks += outputs.write_with_columns(
            out, source, found.astype("Int64") if integerise else found
        )
    say(report, remarks)
    if failed:
        raise Exit(NO_SOLUTION)


@given.reads_files(targets=True)
def table(
    seed: Annotated[Path, Argument(help="A row a cell; or a grid, with its rows' labels first.")],
    margins: Annotated[list[Path], Argument(help="Tables of totals: variable, level, target.")],
    value: Annotated[str | None, Option(help="With a row a cell, the column of the seed.")] = None,
    columns: Annotated[str, Option(help="What the totals call a grid's columns.")] = "columns",
    ratio_bounds: given.RatioBounds = None,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    name: given.Name = "fitted",
    plot: given.Plot = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Fit a table to its margins. A grid's axes are called rows and columns."""
    with working(as_json=as_json) as progress:
        from maxent.cli import outputs
        from maxent.cli.inputs import TargetFiles, reading_of
        from maxent.files.tables import TableFile
        from maxent.files.targets import TargetReader
        from maxent.files.writing import write_table
        from maxent.weighting.tables import fit_table

        outputs.check_outputs(out, plot, [seed, *margins], force=force)
        progress("Reading")
        file = TableFile(seed, reading_of(reading))
        targets = TargetFiles(margins, reading, file)

        def read(sheet: "Sheet") -> "tuple[Sheet, Wanted]":
            axes = [name for name in ("rows", columns) if not sheet.find(name)]
            return sheet, targets.read(TargetReader([*sheet.names, *axes], sheet))

        source, wanted = file.first(read)
        _require_margins_alone(wanted)
        is_grid = not all(map(source.find, wanted.labelled))
        progress("Fitting")
        cells = _grid(source, columns) if is_grid else _cells(source.observations(), wanted, value)
        result = fit_table(cells, wanted.margins, ratio_bounds=ratio_bounds, tol=tol)
        fitted = result.table.reset_index(allow_duplicates=True) if is_grid else None
        report = outputs.weighting_report(result, {}, as_json=as_json)
        progress("Writing")
        if out and fitted is not None:
            write_table(out, fitted.set_axis(source.names, axis=1), like=source)
            written = [f"Wrote {out}."]
        else:
            written = outputs.write_with_column(out, source, name, result.table)
        written += outputs.write_picture(plot, result)
    say(report, written)


def _require_margins_alone(wanted: "Wanted") -> None:
    if numeric := [*wanted.means, *wanted.totals]:
        raise ProblemError(
            f"This takes counts by level, and no mean or total of {listing(numeric)}."
        )


def _grid(sheet: "Sheet", columns: str) -> Any:
    import pandas as pd

    first, *rest = sheet.names
    rows = pd.Index(sheet.labels(first).tolist(), name=first or "rows")
    cells = pd.DataFrame({name: sheet.numbers(name) for name in rest})
    return cells.set_axis(rows).rename_axis(columns=columns)


def _cells(sheet: "Sheet", wanted: "Wanted", value: str | None) -> Any:
    import pandas as pd

    axes = list(dict.fromkeys(wanted.labelled))
    numeric = (
        [value]
        if value
        else [n for n in sheet.names if n not in axes and sheet.typed(n).dtype.kind in "iuf"]
    )
    if len(numeric) != 1:
        raise ProblemError(
            f"Say which column of {sheet.path} is the seed, with --value: "
            f"{listing(numeric or sheet.names)}."
        )
    index = pd.MultiIndex.from_arrays([sheet.labels(name) for name in axes], names=axes)
    return pd.Series(sheet.numbers(numeric[0]).to_numpy(), index)
