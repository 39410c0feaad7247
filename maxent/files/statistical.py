"""SPSS, Stata and SAS files, with their value labels and their own kinds of missing value."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import LARGEST_EXACT
from maxent.errors import ProblemError, listing
from maxent.files.cells import as_text
from maxent.files.storage import reading

READERS = {
    ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por", ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport",
}  # fmt: skip
WRITTEN = ".sav", ".dta"
LARGEST_STATA_INTEGER = 2_147_483_620  # those above stand for missing values
LARGEST_STATA_NUMBER = 8.9e307  # likewise
TRANSPORT_RECORD, DAY = 80, 86_400  # bytes, and seconds
FINEST_TIME = "10us"  # SPSS counts seconds from 1582 in a float, which holds no more
STATA_NAME = r"(?!(byte|int|long|float|double|strL|if|in|using|with|_n|_N)$)[^\W\d]\w{0,31}"


@dataclass(frozen=True)
class Codebook:
    """Each part goes by column. A lettered missing value stands in the cells as .a does."""

    kind: str = ""
    title: str = ""
    notes: list[str] = field(default_factory=list)
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    missing_ranges: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    missing_letters: dict[str, list[str]] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    measures: dict[str, str] = field(default_factory=dict)
    stored: dict[str, pd.Series] = field(
        default_factory=dict
    )  # where the cells show them otherwise

    def answered(self, name: str, column: pd.Series) -> pd.Series:
        """Without the codes that stand for no answer."""
        if name in self.missing_letters:
            return _whole(column.mask(column.map(lambda v: isinstance(v, str))).astype(float))
        for ends in self.missing_ranges.get(name, ()):
            column = column.mask(column.between(ends["lo"], ends["hi"]).fillna(False).astype(bool))
        return column


def _whole(column: pd.Series) -> pd.Series:
    """These formats hold every number as a float, but 3 is not to come out as 3.0."""
    if pd.api.types.infer_dtype(column) not in ("floating", "integer"):
        return column
    known = column.dropna().astype(float)
    whole = ((known % 1 == 0) & (abs(known) <= LARGEST_EXACT)).all()
    return column.astype("Int64") if whole else column


def _code(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code


def _read(path: Path, encoding: str | None, **options: Any) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    kind, errors = path.suffix.lower(), (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
    options |= {} if kind in (".por", ".xpt") else {"user_missing": True}
    options |= {} if kind == ".por" else {"encoding": encoding}
    with reading(path), path.open("rb") as file:
        if kind == ".xpt" and path.stat().st_size % TRANSPORT_RECORD:  # it has no count of its rows
            raise ProblemError(f"{path} is cut short, or is no SAS transport file.")
        try:
            frame, about = getattr(pyreadstat, READERS[kind])(file, **options)
        except (*errors, ValueError, OverflowError) as error:
            advice = " Give its --encoding." * bool(re.search("codec|encoding", str(error)))
            raise ProblemError(
                f"{path} cannot be read as a {kind} file: {error}.{advice}"
            ) from None
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), about


def _shown_times(shown: pd.Series, stored: pd.Series) -> pd.Series:
    """A duration of a day or more is no time of day, and so stays a number of seconds."""
    if pd.api.types.infer_dtype(shown) == "time":
        return shown if stored.dropna().between(0, DAY, inclusive="left").all() else stored
    return shown.dt.round(FINEST_TIME) if shown.dtype.kind == "M" else shown


def read_statistical(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Codebook]:
    """The cells, on their row numbers."""
    frame, about = _read(path, encoding)
    kind, stored = path.suffix.lower(), {}
    timed = [
        name
        for name, own in frame.items()
        if "time" in (what := pd.api.types.infer_dtype(own)) or what == "date"
    ]
    if timed:
        stored = dict(
            _read(path, encoding, usecols=timed, disable_datetime_conversion=True)[0].items()
        )
    for name, numbers in stored.items():
        frame[name] = _shown_times(frame[name], numbers)
    for name, own in about.readstat_variable_types.items():
        if own == "float" and frame[name].dtype.kind == "f" and name not in stored:
            stored[name], frame[name] = frame[name], frame[name].astype(np.float32)
    for name in about.missing_user_values:
        marked = [f".{v}" if isinstance(v, str) else _code(v) for v in frame[name]]
        frame[name] = pd.Series(marked, frame.index, object)
    labelled = about.variable_value_labels.items()
    book = Codebook(
        kind, about.file_label or "", about.notes,
        {name: {_code(code): text for code, text in own.items()} for name, own in labelled},
        {name: text for name, text in about.column_names_to_labels.items() if text},
        about.missing_ranges, about.missing_user_values,
        {name: own for name, own in about.original_variable_types.items() if own},
        about.variable_measure, stored,
    )  # fmt: skip
    return pd.DataFrame({name: _whole(column) for name, column in frame.items()}), book


def write_statistical(path: Path, frame: pd.DataFrame, book: Codebook) -> None:
    import pyreadstat

    kind, labels = path.suffix.lower(), dict(book.value_labels)
    stata, same = kind == ".dta", book.kind.replace("z", "") == kind
    if frame.columns.has_duplicates:
        raise ProblemError(
            f"A {kind} file cannot hold two columns of one name. Write .csv or .xlsx."
        )
    if lost := list(book.missing_ranges if stata else book.missing_letters):
        raise ProblemError(
            f"A {kind} file cannot mark the missing values of {listing(lost)} as the input does. "
            "Write the input's own format, or .csv."
        )
    if stata and (odd := [name for name in frame if not re.fullmatch(STATA_NAME, name)]):
        raise ProblemError(f"Stata cannot name a column {listing(odd)}. Rename it, or write .csv.")
    columns = {}
    for name, column in frame.items():
        if same and name in book.stored:
            columns[name] = book.stored[name].loc[column.index]
        elif name in book.missing_letters:
            columns[name] = pd.Series(
                [v[1:].lower() if isinstance(v, str) else v for v in column], column.index, object
            )
        else:
            columns[name] = _storable(column, stata=stata)
    options: dict[str, Any] = {"variable_format": book.formats if same else None}
    if stata:
        options["missing_user_values"] = {
            n: [v.lower() for v in own] for n, own in book.missing_letters.items()
        }
    else:
        options |= {"missing_ranges": book.missing_ranges, "note": book.notes or None}
        options["variable_measure"] = book.measures if same else None
    try:
        (pyreadstat.write_dta if stata else pyreadstat.write_sav)(
            pd.DataFrame(columns), str(path), file_label=book.title,
            column_labels=book.descriptions or None, variable_value_labels=labels, **options,
        )  # fmt: skip
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, TypeError) as error:
        raise ProblemError(
            f"A {kind} file cannot hold this table: {str(error).rstrip('.')}. Rename the column, "
            "or write .csv."
        ) from None


def _storable(column: pd.Series, *, stata: bool) -> pd.Series:
    """Numbers that a float holds, days, whole seconds, or else text."""
    values = pd.Series(column.tolist(), column.index, object).where(column.notna(), None)
    known = values.dropna()
    kinds = set(map(type, known))
    if kinds and all(issubclass(kind, int | float) for kind in kinds):
        largest = max(map(abs, known))
        if float not in kinds and stata and largest <= LARGEST_STATA_INTEGER:
            return values.astype("Int32")
        if largest <= LARGEST_EXACT or (int not in kinds and largest < LARGEST_STATA_NUMBER):
            return values.astype(float)
    if kinds == {datetime.date} or kinds == {datetime.time}:
        return values
    if kinds and all(issubclass(kind, datetime.datetime) for kind in kinds):
        stamps = [
            v for v in known if not (v.tzinfo or v.microsecond or getattr(v, "nanosecond", 0))
        ]
        if len(stamps) == len(known):
            return pd.Series(
                [v and datetime.datetime(*v.timetuple()[:6]) for v in values], column.index, object
            )
    texts = pd.Series([as_text(value) or "" for value in values], column.index, object)
    if any("\0" in text for text in texts):
        raise ProblemError(
            f"{column.name} holds a NUL character, which only Parquet and Excel keep."
        )
    return texts
