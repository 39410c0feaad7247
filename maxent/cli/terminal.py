"""What every command does at the terminal: progress, output, errors and exit codes."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import typer

from maxent.errors import ConvergenceError, MaxEntError, ProblemError, ReadingNote

BAD_INPUT, NO_SOLUTION, GAVE_UP = 2, 3, 4
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(report: object = "", remarks: Sequence[str] = ()) -> None:
    """The report on standard output and remarks on standard error, without control characters."""
    for text, stream in ((str(report), sys.stdout), ("\n".join(remarks), sys.stderr)):
        if text:
            print(_CONTROLS.sub("?", text), file=stream, flush=True)


class Progress(logging.Handler):
    """A line that shows the stage, the solver's steps and the time, on a terminal only."""

    def __init__(self) -> None:
        super().__init__()
        self.stage, self.display = "", None
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            words = progress.TextColumn("{task.description}", markup=False)
            columns = progress.SpinnerColumn(), words, progress.TimeElapsedColumn()
            self.display = progress.Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.task = self.display.add_task("Starting")

    def __call__(self, stage: str) -> None:
        self.stage = stage
        if self.display is not None:
            self.display.update(self.task, description=stage)

    def emit(self, record: logging.LogRecord) -> None:
        if self.display is not None:
            self.display.update(self.task, description=f"{self.stage}: {record.getMessage()}")


@contextmanager
def _notes_said() -> Iterator[None]:
    """What was passed over in reading, once each, when the display has gone."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReadingNote)
        try:
            yield
        finally:
            say(remarks=list(dict.fromkeys(f"Note: {warning.message}" for warning in caught)))


@contextmanager
def working(*, as_json: bool = False) -> Iterator[Progress]:
    """Show progress, and turn each error into its message and exit code."""
    progress, log = Progress(), logging.getLogger("maxent")
    try:
        with _notes_said(), progress.display or nullcontext():
            if progress.display is not None:
                log.addHandler(progress)
                log.setLevel(logging.DEBUG)
            try:
                yield progress
            except MemoryError:
                raise ProblemError(
                    "There is not enough memory. Try a folder of Parquet files."
                ) from None
    except MaxEntError as error:
        if as_json:
            from maxent.files import records

            say(records.as_json(records.error_record(error)))
        say(remarks=[f"Error: {error}" if isinstance(error, ProblemError) else str(error)])
        codes = {ProblemError: BAD_INPUT, ConvergenceError: GAVE_UP}
        code = next((code for kind, code in codes.items() if isinstance(error, kind)), NO_SOLUTION)
        raise typer.Exit(code) from None
    finally:
        log.removeHandler(progress)
