"""Options that several commands share, and reading their values."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from maxent.errors import ProblemError

if TYPE_CHECKING:
    from maxent.files.problems import Loaded

Ends = tuple[float, float] | None
TABLES = "CSV, TSV, Excel, Parquet, or a folder of Parquet files."
_support = partial(Option, rich_help_panel="Support")
_ends = partial(_support, metavar="LO HI", help="Ends included; inf is allowed.")
_reading = partial(Option, rich_help_panel="Reading files")
_words = partial(Argument, metavar="[FILE.toml | CONSTRAINT...]", show_default=False)

Words = Annotated[list[str] | None, _words(help="A problem file, or constraints: 'E[x] == 4.5'.")]
Values = Annotated[str | None, _support(metavar="A,B,...", help="The outcomes, listed.")]
IntegerEnds = Annotated[Ends, _ends("--integers")]
IntervalEnds = Annotated[Ends, _ends("--interval")]
TableFile = Annotated[Path | None, _support("--table", help=TABLES)]
Prior = Annotated[str | None, Option(help="h: an expression or a column.")]
LogPrior = Annotated[str | None, Option(help="log h: an expression or a column.")]
RatioBounds = Annotated[
    Ends, Option(metavar="LO HI", help="Bounds on weight over starting weight.")
]
Weights = Annotated[str | None, Option(help="The column of starting weights.")]
Tol = Annotated[float, Option(help="The largest miss allowed, in mean deviations.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Out = Annotated[Path | None, Option(help="Write a .csv, .tsv, .xlsx or .parquet table.")]
Plot = Annotated[Path | None, Option(help="Write a .png, .svg or .pdf picture.")]
Force = Annotated[bool, Option("--force", help="Let an output replace an input.")]
SheetName = Annotated[str | None, _reading("--sheet", help="The worksheet; the first by default.")]
Decimal = Annotated[str | None, _reading(help="The decimal mark, where 1,234 is ambiguous.")]
Cluster = Annotated[str | None, Option(help="The column of clusters, for standard errors.")]


def support_spec(
    values: str | None, integers: Ends, interval: Ends, table: Path | None = None
) -> dict[str, Any]:
    """The support as a problem file would state it; empty if none was given."""
    given = {
        "values": values and _listed(values),
        "integers": integers and list(integers),
        "interval": interval and list(interval),
        "table": table and str(table),
    }
    spec = {kind: value for kind, value in given.items() if value is not None}
    if len(spec) > 1:
        raise ProblemError(f"Give one support, not {' and '.join('--' + kind for kind in spec)}.")
    return spec


def _listed(text: str) -> list[Any]:
    words = [word.strip() for word in (text.split(",") if "," in text else text.split())]
    for kind in (int, float):
        try:
            return [kind(word) for word in words]
        except ValueError:
            continue
    return words


def load_problem(
    words: list[str] | None, support: dict[str, Any], **keys: Any
) -> "tuple[Loaded, list[Path | None]]":
    """From a problem file or from options; with the files that were read."""
    from maxent.files.problems import build_problem, read_problem

    words, given = words or [], {key: value for key, value in keys.items() if value is not None}
    if support:
        reading = {key: given.pop(key) for key in ("sheet", "decimal") if key in given}
        spec = {"support": support | reading, "constraints": words, **given}
        loaded = build_problem(spec, Path(), every_column=False)
        return loaded, [loaded.table_path]
    if len(words) != 1 or ("[" in words[0] and not Path(words[0][:200]).exists()):
        raise ProblemError(
            "Give one problem file; or constraints, with --values, --integers, --interval or "
            "--table."
        )
    if given:
        raise ProblemError(f"With a problem file, set {', '.join(given)} in the file itself.")
    loaded = read_problem(Path(words[0]), every_column=False)
    return loaded, [Path(words[0]), loaded.table_path]
