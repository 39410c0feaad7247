"""maxent solve, maxent explain and maxent fit."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError


@given.reads_files()
def solve(
    words: given.Words = None,
    values: given.Values = None,
    integers: given.IntegerEnds = None,
    interval: given.IntervalEnds = None,
    table: given.TableFile = None,
    prior: given.Prior = None,
    log_prior: given.LogPrior = None,
    ratio_bounds: given.RatioBounds = None,
    method: Annotated[str, Option(help="auto, cvxpy or newton.")] = "auto",
    tol: given.Tol = DEFAULT_TOL,
    as_json: given.Json = False,
    out: given.Out = None,
    plot: given.Plot = None,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Find the maximum-entropy distribution, or say why there is none."""
    with working(as_json=as_json) as progress:
        from maxent.cli.outputs import check_outputs, write_picture, write_with_column
        from maxent.files import records
        from maxent.files.writing import write_table

        progress("Reading")
        loaded, inputs = given.load_problem(
            words, given.support_spec(values, integers, interval, table), prior=prior,
            log_prior=log_prior, ratio_bounds=ratio_bounds, **reading,
        )  # fmt: skip
        check_outputs(out, plot, inputs, force=force)
        progress("Solving")
        solution = loaded.problem.solve(cast(Any, method), tol)
        report = records.as_json(records.solution_record(solution)) if as_json else repr(solution)
        progress("Writing")
        written = write_picture(plot, solution)
        if loaded.sheet is not None:
            written += write_with_column(out, loaded.sheet, "p", solution.p)
        elif out is not None:
            write_table(out, solution.to_frame())
            written.append(f"Wrote {out}.")
    say(report, written)


@given.reads_files()
def explain(
    words: given.Words = None,
    values: given.Values = None,
    integers: given.IntegerEnds = None,
    interval: given.IntervalEnds = None,
    table: given.TableFile = None,
    prior: given.Prior = None,
    log_prior: given.LogPrior = None,
    ratio_bounds: given.RatioBounds = None,
    html: Annotated[Path | None, Option(help="Write one page that works offline.")] = None,
    markdown: Annotated[Path | None, Option(help="Write Markdown.")] = None,
    latex: Annotated[Path | None, Option(help="Write a LaTeX document.")] = None,
    bits: Annotated[bool, Option("--bits", help="Give information in bits, not nats.")] = False,
    force: given.Force = False,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Derive the answer step by step, or the reason that there is none."""
    with working() as progress:
        from maxent.files.storage import atomically, protect

        progress("Reading")
        loaded, inputs = given.load_problem(
            words, given.support_spec(values, integers, interval, table), prior=prior,
            log_prior=log_prior, ratio_bounds=ratio_bounds, **reading,
        )  # fmt: skip
        protect([html, markdown, latex], inputs, force=force)
        progress("Deriving")
        derivation = loaded.problem.explain("bits" if bits else "nats")
        forms = (html, derivation.html), (markdown, derivation.markdown), (latex, derivation.latex)
        written = []
        for path, render in forms:
            if path is not None:
                with atomically(path) as draft:
                    draft.write_text(render(), encoding="utf-8")
                written.append(f"Wrote {path}.")
    say("" if written else derivation.text(), written)


@given.reads_files()
def fit(
    data: Annotated[Path, Argument(help="A table of observations.")],
    features: Annotated[list[str], Argument(help="φ, in terms of x: x 'log(x)'.")],
    values: given.Values = None,
    integers: given.IntegerEnds = None,
    interval: given.IntervalEnds = None,
    column: Annotated[
        str | None, Option(help="The column that is x, if there are several.")
    ] = None,
    weights: Annotated[str | None, Option(help="The column that counts each row.")] = None,
    prior: given.Prior = None,
    log_prior: given.LogPrior = None,
    as_json: given.Json = False,
    plot: given.Plot = None,
    *,
    reading: given.ReadingOptions,
) -> None:
    """Fit an exponential family to data by maximum likelihood."""
    with working(as_json=as_json) as progress:
        from maxent.cli.outputs import check_outputs, write_picture
        from maxent.files import records
        from maxent.files.problems import read_support_spec
        from maxent.files.reading import Reading
        from maxent.files.tables import read_sheet
        from maxent.learning.fitting import fit as fit_family

        check_outputs(None, plot, [data], force=False)
        spec = given.support_spec(values, integers, interval)
        if not spec:
            raise ProblemError("Give the support: --values, --integers or --interval.")
        progress("Reading")
        source = read_sheet(
            data, Reading(**reading), [*filter(None, (column, weights))]
        ).observations()
        others = [name for name in source.names if weights is None or name != source.named(weights)]
        column = column or source.find("x") or (others[0] if len(others) == 1 else None)
        if column is None:
            numbers = " If they are one with decimal commas, give --separator none."
            advice = numbers * all(name.isdecimal() for name in others)
            raise ProblemError(
                f"Say which column is x, with --column: {', '.join(others)}.{advice}"
            )
        labelled = "values" in spec and isinstance(spec["values"][0], str)
        progress("Fitting")
        result = fit_family(
            source.labels(column) if labelled else source.numbers(column), features,
            support=read_support_spec(spec), weights=weights and source.numbers(weights),
            prior=prior, log_prior=log_prior,
        )  # fmt: skip
        report = records.as_json(records.fit_record(result)) if as_json else repr(result)
        written = write_picture(plot, result.solution)
    say(report, written)
