"""maxent solve and maxent explain."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from maxent.cli import options as given
from maxent.cli.terminal import say, working
from maxent.core.tolerances import DEFAULT_TOL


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
    within: given.Within = None,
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
            log_prior=log_prior, ratio_bounds=ratio_bounds, within=within, **reading,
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
    within: given.Within = None,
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
            log_prior=log_prior, ratio_bounds=ratio_bounds, within=within, **reading,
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
