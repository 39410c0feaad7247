"""The `maxent` command."""

import io
import os
import sys
from typing import Annotated

import typer

from maxent import __version__
from maxent.cli import balancing, examples, fitting, raking, solving, tables
from maxent.cli.terminal import BAD_INPUT, say

INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    solving.solve, solving.explain, fitting.fit, raking.rake, tables.rake_many, balancing.balance,
    tables.table, examples.examples, examples.lesson,
):  # fmt: skip
    app.command()(command)


@app.callback(invoke_without_command=True)
def _about(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Maximum entropy: a certified answer, or an explained refusal.

    Exit codes: 0 solved, 2 bad input, 3 no solution exists, 4 did not converge.
    """
    if version:
        say(f"maxent {__version__}")
        raise typer.Exit


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="maxent")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:  # such as standard output on a full disk
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        say(remarks=[f"Error: {error.strerror or error}."])
        sys.exit(BAD_INPUT)
