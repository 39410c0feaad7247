"""Text with a separator between its cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from maxent.errors import ProblemError
from maxent.files.numbers import is_number
from maxent.files.storage import read_text

MOST_TEXT_BYTES = 2_000_000_000
SNIFFED_CHARACTERS = 30_000  # in which a quoted cell counts as one, however long it is
LONGEST_HEAD = 2_000_000
_QUOTED = re.compile(r'"(?:[^"]*"(?:"[^"]*")*|[^"]{10000,})')
_WORDED_LINE = re.compile(r"(?<![^\r\n])[^\r\n]*?[^\W\deE][^\r\n]*")
MOST_PADDING = 50_000_000  # empty cells, where one row is far longer than the rest
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "none": NO_SEPARATOR}


def read_delimited(
    path: Path, separator: str | None, encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """Every cell as text, and the separator."""
    import clevercsv

    text = read_text(path, MOST_TEXT_BYTES, encoding)
    if hint := re.match(r"sep=(.)(?=[\r\n])", text):  # as Excel takes it
        text, separator = text[hint.end() :], separator or hint[1]
    if not text.strip() or "\0" in text:
        other = "not a text file, or is UTF-16 and needs --encoding utf-16-le"
        raise ProblemError(f"{path} is {other if text.strip() else 'empty'}.")
    if separator is None:
        head = _QUOTED.sub('"x"', text[:LONGEST_HEAD])[:SNIFFED_CHARACTERS]
        worded = "".join(_WORDED_LINE.findall(head)) or head
        offered = [own for own in SEPARATORS if own in worded]  # it must part the header's names
        dialect = clevercsv.Detector().detect(head, offered or [NO_SEPARATOR])
        if dialect is None:
            raise ProblemError(
                f"{path} could have more than one separator. Give it with --separator."
            )
        separator = dialect.delimiter or NO_SEPARATOR
    separator = WORDS.get(separator.casefold(), separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ProblemError(
            f"The separator is one character, or tab, space or none; not {separator!r}."
        )
    quoting, width, height = _shape(path, text, separator)
    if width * height > len(text) + MOST_PADDING:
        raise ProblemError(f"In {path}, one row has {width:,} cells, far more than the others.")
    grid = pd.read_csv(
        io.StringIO(text), sep=separator, header=None, names=range(width), dtype=object,
        na_filter=False, skip_blank_lines=False, quoting=quoting, low_memory=False,
        skipinitialspace=separator == " ",
    )  # fmt: skip
    if width == 1 and '""' in text and quoting != csv.QUOTE_NONE:
        _refuse_gaps(path, text)
    return grid, separator


def _refuse_gaps(path: Path, text: str) -> None:
    """In one column, a missing value is written as a pair of quotes, and is no mere blank row."""
    lines = text.splitlines()
    for row, line in enumerate(lines, 1):
        under_a_title = (
            row < len(lines) and " " in lines[0] and not is_number(lines[row]) and row <= 3
        )
        if line == '""' and row > 1 and not under_a_title:
            raise ProblemError(f"In {path}, row {row} has no value.")


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    before = csv.field_size_limit(MOST_TEXT_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _shape(path: Path, text: str, separator: str) -> tuple[Any, int, int]:
    """Quotes that do not pair up round whole cells are an error, but between tabs, just text."""
    widths: list[int] = []
    if '"' in text:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        try:
            with _cells_of_any_length():
                widths.extend(map(len, rows))
            if not (separator == "\t" and _swallows_rows(text, len(widths))):
                return csv.QUOTE_MINIMAL, max(widths), len(widths)
        except csv.Error:
            if separator not in ("\t", NO_SEPARATOR):
                raise ProblemError(
                    f"In {path}, row {len(widths) + 1} has an unclosed quote, or text after a "
                    "closing one. Put the whole cell in quotes, and double each quote inside it."
                ) from None
    widths = [line.count(separator) + 1 for line in io.StringIO(text, newline="")]
    return csv.QUOTE_NONE, max(widths), len(widths)


def _swallows_rows(text: str, rows: int) -> bool:
    """Two stray quotes can pass for a cell of several lines, but each line is then a whole row."""
    lines = io.StringIO(text, newline="").readlines()
    return len(lines) > rows and len({line.count("\t") for line in lines if line.strip()}) == 1
