"""Options that several commands share, and reading their values."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from maxent.errors import ProblemError

if TYPE_CHECKING:
    from maxent.files.problems import Loaded

Ends = tuple[float, float] | None
FILES = "Text, a workbook, Parquet, SPSS, Stata or SAS."
TABLES = f"{FILES[:-1]}; or a folder of Parquet files."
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
Within = Annotated[
    list[str] | None, Option(metavar="A,B,...", help="The columns whose groups keep their shares.")
]
Weights = Annotated[str | None, Option(help="The column of starting weights.")]
Tol = Annotated[float, Option(help="The largest miss allowed, in mean deviations.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Out = Annotated[
    Path | None, Option(help="Write a table: .csv, .tsv, .xlsx, .parquet, .sav or .dta.")
]
Plot = Annotated[Path | None, Option(help="Write a .png, .svg or .pdf picture.")]
Force = Annotated[bool, Option("--force", help="Let an output replace an input.")]
Name = Annotated[str, Option(help="The name of the new column.")]
_estimates = partial(Option, rich_help_panel="Estimates")
Where = Annotated[str | None, _estimates(help="A condition, for estimates in that subgroup alone.")]
TargetFiles = Annotated[
    list[Path] | None,
    Argument(help="Tables of targets, such as variable, level, target."),
]

READING = {
    "sheet": "The worksheet; by default, the first visible one with the right columns.",
    "decimal": "The decimal mark, where 1,234 is ambiguous.",
    "separator": "Between cells, where that is ambiguous: a character, tab, space or none.",
    "encoding": "Of text that is not UTF-8, such as cp1250 or shift_jis.",
    "na": "What NA is among labels: missing or label.",
}
READING_TARGETS = {
    "margins_sheet": "The worksheet of the targets.",
    "margins_separator": "The separator of the targets.",
    "margins_column": "The column that holds the targets, if several could.",
    "margins_where": "A condition that chooses their rows, such as 'year == 2020'.",
}
ReadingOptions = dict[str, str]  # those of the options above that were given


def reads_files(*, targets: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options for reading files, which reach it together as `reading`."""
    helps = READING | (READING_TARGETS if targets else {})

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**options: Any) -> None:
            reading = {name: value for name in helps if (value := options.pop(name)) is not None}
            command(reading=reading, **options)

        own = [part for part in signature(command).parameters.values() if part.name != "reading"]
        added = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[str | None, _reading(help=text)],
            )
            for name, text in helps.items()
        ]
        run.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {part.name: part.annotation for part in (*own, *added)}
        return run

    return decorate


def columns(panel: str, text: str) -> Any:
    return Option(metavar="A,B,...", help=text, rich_help_panel=panel)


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
    from maxent.cli.inputs import split_words
    from maxent.files.problems import build_problem, read_problem

    keys["within"] = split_words(keys["within"]) or None
    words, given = words or [], {key: value for key, value in keys.items() if value is not None}
    if support:
        reading = {key: given.pop(key) for key in READING if key in given}
        spec = {"support": support | reading, "constraints": words, **given}
        loaded = build_problem(spec, Path(), every_column=False)
        return loaded, [loaded.table_path]
    if len(words) != 1 or ({*"[="} & {*words[0]} and not Path(words[0][:200]).exists()):
        raise ProblemError(
            "Give one problem file; or constraints, with --values, --integers, --interval or "
            "--table."
        )
    if given:
        raise ProblemError(f"With a problem file, set {', '.join(given)} in the file itself.")
    loaded = read_problem(Path(words[0]), every_column=False)
    return loaded, [Path(words[0]), loaded.table_path]
