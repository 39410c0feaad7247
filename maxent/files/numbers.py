"""Numbers as people type them: 1,234.5 or 1.234,5, 45%, and NA."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, listing

MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "<na>"})
_DECORATION = re.compile(r"^[$€£+]\s*|(?<=^-)[$€£]|\s*[$€£]$|(?<=\d)[\s'’](?=\d{3}(?!\d))")
_CODE = re.compile(r"\s*(0\d+|-?\d{16,}([.,]\d+)?)\s*")
_PATTERNS = {
    mark: re.compile(
        rf"-?((\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def parse_number(text: str, mark: str) -> float | None:
    """None if the text is not a number with this decimal mark; NaN if it stands for missing."""
    text = text.strip().replace("−", "-")
    if text.casefold() in MISSING:
        return np.nan
    bare = _DECORATION.sub("", text.removesuffix("%").rstrip())
    if not _PATTERNS[mark].fullmatch(bare):
        return None
    value = float(bare.replace("," if mark == "." else ".", "").replace(",", "."))
    return value / 100 if text.endswith("%") else value


def marks_that_fit(texts: Iterable[str]) -> set[str]:
    """The decimal marks under which every text that is a number at all is one."""
    marks = {".", ","}
    for text in texts:
        settled = len(marks) == 1 and _PATTERNS[min(marks)].fullmatch(text)
        if not settled and ("." in text or "," in text):
            marks &= {mark for mark in ".," if parse_number(text, mark) is not None} or marks
    return marks


def plain_numbers(column: pd.Series) -> Array | None:
    """The quick way, for a column that needs no interpreting."""
    try:
        return np.asarray(column.to_numpy(dtype=object).astype(float))
    except (TypeError, ValueError, OverflowError):
        return None


def any_code(texts: Iterable[str]) -> bool:
    """Whether digits would lose something as a number: a leading zero, or a sixteenth digit."""
    return any(map(_CODE.fullmatch, texts))


def unit_of(value: object) -> str:
    return "".join(re.findall("[%$€£]", str(value)))


def mixes_units(units: Collection[str]) -> bool:
    """45% beside 50, or $45 beside €50, is a slip or needs converting."""
    return len(units) > 1 and ("%" in units or len(units) > 1 + ("" in units))


def is_number(value: object) -> bool:
    if _PATTERNS["."].fullmatch(str(value)):
        return True
    parsed = (parse_number(str(value), mark) for mark in ".,")
    return any(number is not None and number == number for number in parsed)


def is_na(value: object) -> bool:
    """Whether a label is what programs write for a missing value. None is a common answer."""
    return isinstance(value, str) and value.strip().casefold() in MISSING - {"none"}


def decimal_mark(place: str, texts: list[str], separator: str | None, allowed: set[str]) -> str:
    """Of one column, where the file as a whole allows those marks."""
    marks = marks_that_fit(texts)
    if not marks:
        examples = (next(t for t in texts if marks_that_fit([t]) == {m}) for m in ".,")
        raise ProblemError(f"{place} mixes decimal points and commas: {listing(examples)}.")
    if len(marks) == 1:
        return min(marks)
    ambiguous = (t for t in texts if parse_number(t, ".") != parse_number(t, ","))
    doubtful = [text for text in ambiguous if any(map(str.isdigit, text))]
    # Other columns may confirm what the separator suggests, but not make 1.234 a thousand.
    usual = {",": ".", ";": "", None: "."}.get(separator, "" if "," in "".join(doubtful) else ".")
    if not doubtful or (usual and allowed != {","}):
        return "."
    telling = separator == ";" or "." not in "".join(doubtful)
    if not usual and len(allowed) == 1 and telling:
        return min(allowed)
    raise ProblemError(
        f"{place} has {doubtful[0]}, which could have a decimal mark or a "
        "thousands separator. Give the decimal mark: --decimal . or --decimal ,"
    )
