"""maxent balance."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError

if TYPE_CHECKING:
    from maxent.files.sheet import Sheet

Words = list[str] | None
_covariates = partial(given.columns, "Covariates")
_estimates = partial(Option, rich_help_panel="Estimates")


@given.reads_files()
def balance(
    data: Annotated[Path, Argument(help=given.FILES)],
    treatment: Annotated[str | None, Option(help="The column of arms, or of the dose.")] = None,
    covariates: Annotated[Words, _covariates("Columns to balance. A:B is an interaction.")] = None,
    categorical: Annotated[Words, _covariates("Those whose numbers are labels.")] = None,
    target: Annotated[
        Path | None, Option(help="Published figures, as variable, level (mean, sd, ...), target.")
    ] = None,
    treated: Annotated[
        str | None, Option(help="The value that means treated, unless 1 or yes; or the focal arm.")
    ] = None,
    continuous: Annotated[bool, Option("--continuous", help="The treatment is a dose.")] = False,
    estimand: Annotated[str | None, Option(help="ATT, the default; ATC or ATE.")] = None,
    moments: Annotated[int, Option(help="The highest moment to balance.")] = 1,
    tolerance: Annotated[float, Option(help="The standardised difference allowed.")] = 0.0,
    weights: given.Weights = None,
    ratio_bounds: given.RatioBounds = None,
    outcome: Annotated[Words, _estimates(help="Estimate the effect on this column.")] = None,
    versus: Annotated[str | None, _estimates(help="The arm to compare the others with.")] = None,
    scale: Annotated[str, _estimates(help="difference, risk_ratio or odds_ratio.")] = "difference",
    cluster: Annotated[str | None, _estimates(help="The column of clusters.")] = None,
    where: given.Where = None,
    missing: Annotated[str, _estimates(help="omit leaves out rows with no outcome.")] = "refuse",
    table: Annotated[bool, Option("--table", help="Show the balance table.")] = False,
    extra: Annotated[Words, _covariates("More for that table, which are not balanced.")] = None,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    name: given.Name = "weight",
    plot: given.Plot = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Weight the arms of a study so that their covariates match."""
    with working(as_json=as_json) as progress:
        from maxent.cli import outputs
        from maxent.cli.inputs import reading_of, split_words
        from maxent.files.tables import TableFile
        from maxent.weighting.balancing import balance as balance_frame

        outputs.check_outputs(out, plot, [data, target], force=force)
        if not (covariates or categorical or target):
            raise ProblemError("Give --covariates, or published figures with --target.")
        progress("Reading")

        def read(sheet: "Sheet") -> "tuple[Sheet, dict[Any, Any] | None]":
            texts = [*split_words(covariates, sheet), treatment, weights, *(outcome or ())]
            sheet.having(
                [sheet.expression(f) for text in texts if text for f in _factors(sheet, text)]
            )
            return sheet, _published(target, sheet, reading) if target else None

        source, published = TableFile(data, reading_of(reading)).first(read)
        source, labelled = source.observations(), split_words(categorical, source)
        chosen = list(dict.fromkeys([*split_words(covariates, source), *labelled]))
        shown = split_words(extra, source)
        labelled += [
            name for key, own in (published or {}).items() for name in _level_columns(key, own)
        ]
        columns = _columns(
            source, [*chosen, *shown, *(n for n in published or () if isinstance(n, str))], labelled
        )
        if treatment:
            plain = continuous or not source.find(treatment)
            columns[treatment] = source.values(treatment) if plain else source.groups(treatment)
        keys = [_key(source, text) for text in chosen]
        progress("Balancing")
        result = balance_frame(
            source.framed(columns), treatment, None if published and not covariates else keys,
            estimand=estimand, moments=moments, tolerance=tolerance, treated=treated,
            weights=weights and source.values(weights), ratio_bounds=ratio_bounds,
            continuous=continuous, target=published, tol=tol,
        )  # fmt: skip
        rows: dict[str, Any] = {"cluster": cluster and source.groups(cluster), "missing": missing}
        rows["where"] = where and source.values(where)
        estimates = {}
        for text in outcome or ():
            if treatment is None:
                estimates[f"mean of {text}"] = result.mean(source.values(text), **rows)
            else:
                what = result.estimand + f" ({scale})" * (scale != "difference")
                estimates[f"{what} on {text}"] = result.effect(
                    source.values(text), versus=versus, scale=scale, **rows
                )
        if table or shown:
            estimates["balance"] = result.table([_key(source, text) for text in shown])
        report = outputs.weighting_report(result, estimates, as_json=as_json)
        progress("Writing")
        written = outputs.write_with_column(out, source, name, result.weights)
        written += outputs.write_picture(plot, result)
    say(report, written)


def _factors(sheet: "Sheet", text: str) -> list[str]:
    return (
        [text]
        if sheet.find(text)
        else [sheet.find(part) or part.strip() for part in text.split(":")]
    )


def _key(sheet: "Sheet", text: str) -> Any:
    factors = _factors(sheet, text)
    return tuple(factors) if factors[1:] else factors[0]


def _level_columns(key: Any, figures: Any) -> tuple[Any, ...]:
    from maxent.weighting.margins import columns_of
    from maxent.weighting.published import are_levels

    return columns_of(key) if are_levels(figures) else ()


def _columns(sheet: "Sheet", covariates: list[str], labelled: list[str]) -> dict[str, Any]:
    factors = [factor for text in covariates for factor in _factors(sheet, text)]
    columns = dict(sheet.frame([sheet.expression(f) for f in factors if not sheet.find(f)]).items())
    for name in filter(sheet.find, factors):
        columns[name] = (
            sheet.labels(name) if sheet.is_labelled(name) else sheet.typed(name, strict=True)
        )
    return columns | {name: sheet.labels(name).astype("category") for name in labelled}


def _published(path: Path, sample: "Sheet", options: dict[str, str]) -> dict[Any, Any]:
    from maxent.cli.inputs import reading_of
    from maxent.files.tables import TableFile
    from maxent.files.targets import TargetReader

    reading = replace(reading_of(options), sheet=None, separator=None, na=None)
    return TableFile(path, reading).first(TargetReader(sample.names, sample).published)
