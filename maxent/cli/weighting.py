"""maxent rake and maxent balance."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.core.tolerances import DEFAULT_TOL

if TYPE_CHECKING:
    from maxent.weighting.estimates import Estimate
    from maxent.weighting.result import Weighted

Name = Annotated[str, Option(help="The name of the new column.")]


def _report(result: "Weighted", estimates: "dict[str, Estimate]", *, as_json: bool) -> str:
    from maxent.files import records

    if as_json:
        figures = {name: estimate._asdict() for name, estimate in estimates.items()}
        return records.as_json(records.weighting_record(result) | {"estimates": figures})
    lines = "".join(f"\n{name}: {estimate}" for name, estimate in estimates.items())
    return repr(result) + (lines and "\n" + lines)


def rake(
    sample: Annotated[Path, Argument(help=given.TABLES)],
    margins: Annotated[Path, Argument(help="A table with the columns variable, level, target.")],
    weights: given.Weights = None,
    ratio_bounds: given.RatioBounds = None,
    mean: Annotated[list[str] | None, Option(help="Estimate this column's mean.")] = None,
    total: Annotated[list[str] | None, Option(help="Estimate this column's total.")] = None,
    cluster: given.Cluster = None,
    strata: Annotated[str | None, Option(help="The column of strata.")] = None,
    fpc: Annotated[
        str | None, Option(help="The column that counts the population's clusters.")
    ] = None,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    name: Name = "weight",
    plot: given.Plot = None,
    force: given.Force = False,
    sheet: given.SheetName = None,
    margins_sheet: Annotated[str | None, Option(help="The worksheet of the margins.")] = None,
    decimal: given.Decimal = None,
) -> None:
    """Weight a survey sample to known margins, means and totals."""
    with working(as_json=as_json) as progress:
        import pandas as pd

        from maxent.cli.outputs import check_outputs, write_picture, write_with_column
        from maxent.files.margins import read_margins
        from maxent.files.tables import read_sheet
        from maxent.supports.parquet import read_folder
        from maxent.weighting.raking import rake as rake_frame

        check_outputs(out, plot, [sample, margins], force=force)
        progress("Reading")
        stated = read_sheet(margins, sheet=margins_sheet, decimal=decimal)
        source: Any
        if sample.is_dir():
            frame = source = read_folder(sample)
            targets = read_margins(stated, list(map(str, frame.columns)))
        else:
            source = read_sheet(sample, sheet=sheet, decimal=decimal)
            targets = read_margins(stated, source.names)
            labelled = {*targets.columns, cluster, strata} - {None}
            numeric = {*targets.means, *targets.totals, weights, fpc} - {None}
            columns = {column: source.labels(column) for column in labelled}
            frame = pd.DataFrame(columns | {column: source.numbers(column) for column in numeric})
        progress("Raking")
        result = rake_frame(
            frame, targets.levels, weights=weights, ratio_bounds=ratio_bounds,
            means=targets.means, totals=targets.totals, tol=tol,
        )  # fmt: skip
        design: dict[str, Any] = {"cluster": cluster, "strata": strata, "fpc": fpc}
        outcome = str if sample.is_dir() else source.numbers
        estimates = {f"mean of {c}": result.mean(outcome(c), **design) for c in mean or ()}
        estimates |= {f"total of {c}": result.total(outcome(c), **design) for c in total or ()}
        report = _report(result, estimates, as_json=as_json)
        progress("Writing")
        written = write_picture(plot, result) + write_with_column(out, source, name, result.weights)
    say(report, written)


def balance(
    data: Annotated[Path, Argument(help="CSV, TSV, Excel or Parquet.")],
    treatment: Annotated[str, Option(help="The column that says who was treated.")],
    covariates: Annotated[list[str], Option(metavar="A,B,...", help="The columns to balance.")],
    categorical: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Covariates whose numbers are labels.")
    ] = None,
    treated: Annotated[
        str | None, Option(help="The value that means treated, unless 1 or yes.")
    ] = None,
    estimand: Annotated[str, Option(help="ATT, ATC or ATE.")] = "ATT",
    moments: Annotated[int, Option(help="The highest moment to balance.")] = 1,
    tolerance: Annotated[float, Option(help="The standardised difference allowed.")] = 0.0,
    weights: given.Weights = None,
    ratio_bounds: given.RatioBounds = None,
    outcome: Annotated[list[str] | None, Option(help="Estimate the effect on this column.")] = None,
    cluster: given.Cluster = None,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    name: Name = "weight",
    plot: given.Plot = None,
    force: given.Force = False,
    sheet: given.SheetName = None,
    decimal: given.Decimal = None,
) -> None:
    """Weight a comparison group to match the treated group's covariates."""
    with working(as_json=as_json) as progress:
        import pandas as pd

        from maxent.cli.outputs import check_outputs, write_picture, write_with_column
        from maxent.files.tables import read_sheet
        from maxent.weighting.balancing import balance as balance_frame

        progress("Reading")
        source = read_sheet(data, sheet=sheet, decimal=decimal)
        check_outputs(out, plot, [data], force=force)

        def listed(words: list[str] | None) -> list[str]:
            parts = (p for w in words or () for p in ([w] if source.find(w) else w.split(",")))
            return [source.named(part.strip()) for part in parts if part.strip()]

        labelled = listed(categorical)
        chosen = list(dict.fromkeys(listed(covariates) + labelled))
        columns = {
            c: source.labels(c) if c in labelled else source.typed(c, strict=True) for c in chosen
        }
        columns |= {column: source.labels(column) for column in (treatment, cluster) if column}
        progress("Balancing")
        result = balance_frame(
            pd.DataFrame(columns), treatment, chosen, estimand=estimand, moments=moments,
            tolerance=tolerance, weights=weights and source.numbers(weights),
            ratio_bounds=ratio_bounds, treated=treated, tol=tol,
        )  # fmt: skip
        effects = {c: result.effect(source.numbers(c), cluster=cluster) for c in outcome or ()}
        estimates = {f"{estimand.upper()} on {c}": effect for c, effect in effects.items()}
        report = _report(result, estimates, as_json=as_json)
        progress("Writing")
        written = write_picture(plot, result) + write_with_column(out, source, name, result.weights)
    say(report, written)
