"""maxent rake."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError

Words = list[str] | None
_targets = partial(Option, rich_help_panel="Targets")
_reference = partial(Option, rich_help_panel="A reference sample")
_estimates = partial(Option, rich_help_panel="Estimates")
_replicates = partial(Option, rich_help_panel="Replicates")
_design = partial(given.columns, "The design, with an entry a stage")


@given.reads_files(targets=True)
def rake(
    sample: Annotated[Path, Argument(help=given.TABLES)],
    margins: given.TargetFiles = None,
    weights: given.Weights = None,
    population: Annotated[
        float | None, _targets(help="Its size; margins are shares of it.")
    ] = None,
    by: Annotated[Words, given.columns("Targets", "Groups that each have their own.")] = None,
    missing: Annotated[
        Words, _targets(help="keep: targets hold among those who answered. omit: estimates do.")
    ] = None,
    ratio_bounds: given.RatioBounds = None,
    weight_bounds: Annotated[
        given.Ends, Option(metavar="LO HI", help="Bounds on the weight.")
    ] = None,
    same_within: Annotated[str | None, Option(help="The column of households.")] = None,
    reference: Annotated[Path | None, _reference(help="Its file.")] = None,
    on: Annotated[
        Words,
        given.columns("A reference sample", "Columns to match. A:B crosses, and A: is levels."),
    ] = None,
    reference_weights: Annotated[str | None, _reference(help="Its column of weights.")] = None,
    reference_cluster: Annotated[str | None, _reference(help="Its column of clusters.")] = None,
    reference_strata: Annotated[str | None, _reference(help="Its column of strata.")] = None,
    cluster: Annotated[Words, _design("Columns of clusters.")] = None,
    strata: Annotated[Words, _design("Columns of strata.")] = None,
    fpc: Annotated[Words, _design("Clusters in the population, or the fraction sampled.")] = None,
    lonely: Annotated[
        str | None, _estimates(help="For a stratum of one cluster: adjust, average or certainty.")
    ] = None,
    mean: Annotated[Words, _estimates(help="Estimate this column's mean.")] = None,
    total: Annotated[Words, _estimates(help="Estimate this column's total.")] = None,
    proportions: Annotated[Words, _estimates(help="Estimate the shares of its levels.")] = None,
    estimate: Annotated[Words, _estimates(help="Any function of moments: 'E[y] / E[x]'.")] = None,
    subgroups: Annotated[Words, given.columns("Estimates", "Estimate in each of these.")] = None,
    where: given.Where = None,
    method: Annotated[
        str, _estimates(help="linearisation, greg, jackknife or bootstrap.")
    ] = "linearisation",
    replicates: Annotated[
        Words,
        given.columns("Replicates", "Columns of weights, as in 'rep*'; or a bootstrap's number."),
    ] = None,
    replicate_factors: Annotated[Words, given.columns("Replicates", "Columns of factors.")] = None,
    scale: Annotated[float | None, _replicates(help="On each one's squared deviation.")] = None,
    seed: Annotated[int, _replicates(help="For the bootstrap.")] = 0,
    with_replicates: Annotated[
        bool,
        _replicates("--with-replicates", help="Add them to --out, and their scales beside it."),
    ] = False,
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    name: given.Name = "weight",
    plot: given.Plot = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Weight a survey sample to known margins, means and totals, and estimate from it."""
    with working(as_json=as_json) as progress:
        from maxent.cli import outputs
        from maxent.cli.inputs import split_words
        from maxent.cli.survey import Survey, read_reference
        from maxent.weighting.raking import rake as rake_frame

        inputs = [sample, *(margins or ()), reference]
        scales = out.with_name(f"{out.stem}_scales.csv") if out and with_replicates else None
        outputs.check_outputs(out, plot, inputs, scales, force=force)
        if with_replicates and not out:
            raise ProblemError("--with-replicates needs --out.")
        if strays := set(missing := split_words(missing)) - {"keep", "omit"}:
            raise ProblemError(f"--missing takes keep, omit or both, not {strays.pop()}.")
        progress("Reading")
        asked = {"mean": mean, "total": total, "proportions": proportions}
        needed = [
            weights,
            where,
            *(estimate or ()),
            *(t for own in asked.values() for t in own or ()),
        ]
        survey = Survey(sample, margins or [], reading, needed, by, keep_missing="keep" in missing)
        options: dict[str, Any] = {
            "weights": survey.values(weights),
            "by": survey.groups(by),
            "same_within": survey.groups([same_within] if same_within else None),
            "cluster": survey.groups(cluster),
            "strata": survey.groups(strata),
            "fpc": (survey.words(fpc) and [survey.values(text) for text in survey.words(fpc)])
            or None,
        }
        if reference or on:
            design = reference_weights, reference_cluster, reference_strata
            options |= read_reference(survey, reference, on, *design, weighted=weights)
        progress("Raking")
        result = rake_frame(
            survey.frame(estimate), survey.wanted.margins, means=survey.wanted.means,
            totals=survey.wanted.totals, population=population, ratio_bounds=ratio_bounds,
            weight_bounds=weight_bounds, missing="keep" if "keep" in missing else "refuse",
            lonely=lonely, tol=tol, **options,
        )  # fmt: skip
        progress("Estimating")
        how: dict[str, Any] = {"method": method, "scale": scale, "seed": seed}
        how |= {
            "replicates": survey.replicates(replicates),
            "replicate_factors": survey.replicates(replicate_factors),
        }
        rows = {"by": survey.groups(subgroups), "where": survey.values(where)}
        rows["missing"] = "omit" if "omit" in missing else "refuse"
        estimates = {
            f"{kind} of {text}": getattr(result, kind)(
                survey.groups([text]) if kind == "proportions" else survey.values(text),
                **how,
                **rows,
            )
            for kind, texts in asked.items()
            for text in texts or ()
        }
        estimates |= {text: result.estimate(text, **how, **rows) for text in estimate or ()}
        report = outputs.weighting_report(result, estimates, as_json=as_json)
        progress("Writing")
        if out and scales:
            own = how | {"method": "jackknife"} if method in ("linearisation", "greg") else how
            written = outputs.write_replicates(
                out, scales, survey.source, name, result.weights, result.replicate_weights(**own)
            )
        else:
            written = outputs.write_with_column(out, survey.source, name, result.weights)
        written += outputs.write_picture(plot, result)
    say(report, written)
