"""maxent fit."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.errors import ProblemError, listing

_model = partial(Option, rich_help_panel="Or, for a table")
_penalty = partial(Option, rich_help_panel="Penalties")


@given.reads_files()
def fit(
    data: Annotated[Path, Argument(help="A table of observations.")],
    features: Annotated[list[str], Argument(help="φ: x 'log(x)' 'hinges(rain, 10)'.")],
    values: given.Values = None,
    integers: given.IntegerEnds = None,
    interval: given.IntervalEnds = None,
    classes: Annotated[str | None, _model(help="The column to classify the rows by.")] = None,
    within: Annotated[
        list[str] | None,
        _model(metavar="A,B,...", help="The columns that say which rows were offered together."),
    ] = None,
    background: Annotated[Path | None, _model(help="The table to set presences against.")] = None,
    column: Annotated[
        str | None, Option(help="The column that is x, if there are several.")
    ] = None,
    weights: Annotated[
        str | None, Option(help="The column that counts each row, or each choice.")
    ] = None,
    prior: given.Prior = None,
    log_prior: given.LogPrior = None,
    l1: Annotated[float, _penalty(help="Take l1·|η| off the log-likelihood.")] = 0,
    l2: Annotated[float, _penalty(help="Take l2·η²/2 off the log-likelihood.")] = 0,
    folds: Annotated[
        int | None, _penalty(help="Choose l1 by cross-validation on so many parts.")
    ] = None,
    predict: Annotated[Path | None, Option(help="A table of new rows, for --out.")] = None,
    out: Annotated[Path | None, Option(help="Write the rows with their predictions.")] = None,
    as_json: given.Json = False,
    plot: given.Plot = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Fit a distribution, a classifier, choices or presences by maximum likelihood, and predict."""
    with working(as_json=as_json) as progress:
        from maxent.cli.inputs import split_words
        from maxent.cli.outputs import check_outputs, write_picture, write_predictions
        from maxent.files import records
        from maxent.files.observations import Rows, Values
        from maxent.files.reading import Reading
        from maxent.learning.fitting import fit as fit_family

        spec = given.support_spec(values, integers, interval)
        kinds = {"--classes": classes, "--within": within, "--background": background}
        if len([*filter(None, (spec, *kinds.values()))]) != 1:
            raise ProblemError(
                "Give the support, with --values, --integers or --interval; or one of "
                f"{listing(kinds)}."
            )
        slips = {
            "--predict needs --out, the file to write.": predict and not out,
            "--folds chooses l1, so leave out --l1.": folds is not None and l1,
            "--within needs --weights, the column that counts each choice.": within and not weights,
            "--column is for a support. On a table, the features name their columns.": column
            and not spec,
        }
        for slip in filter(slips.get, slips):
            raise ProblemError(slip)
        check_outputs(out, plot, [data, background, predict], force=force)
        progress("Reading")
        priors, how = {"prior": prior, "log_prior": log_prior}, Reading(**reading)
        source = (
            Values(data, how, spec, column, weights)
            if spec
            else Rows(
                data,
                how,
                [*features, *filter(None, priors.values())],
                weights,
                classes,
                split_words(within) or None,
                background,
            )
        )
        sheet, rows = source.new(predict) if predict else source.own
        progress("Fitting")
        result = fit_family(
            features=features, l1=l1 if folds is None else 1, l2=l2, **source.arguments, **priors
        )
        path = None if folds is None else result.path(folds=folds)
        result = result if path is None else path.best
        parts = [repr(part) for part in (path, result) if part is not None]
        report = (
            records.as_json(records.fit_record(result, path)) if as_json else "\n\n".join(parts)
        )
        predictions = result.predict(rows) if out else None
        written = write_picture(plot, result) + write_predictions(out, sheet, predictions)
    say(report, written)
