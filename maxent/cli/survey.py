"""The columns that `maxent rake` needs, each read for what it is used as."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from maxent.cli.inputs import (
    TargetFiles,
    reading_of,
    sample_and_targets,
    split_words,
    target_columns,
)
from maxent.errors import ProblemError
from maxent.files.numbers import is_na
from maxent.files.tables import read_sheet
from maxent.files.targets import TargetReader
from maxent.supports.parquet import read_folder
from maxent.weighting.raking import rake

Words = Sequence[str] | None


class Survey:
    """From a folder, columns go by name, and stay on disk."""

    def __init__(
        self,
        path: Path,
        margins: Sequence[Path],
        reading: dict[str, str],
        needed: Sequence[str | None],
        by: Words,
        *,
        keep_missing: bool,
    ) -> None:
        self.source: Any
        self.reading, self.sheet, self.columns = reading_of(reading), None, {}
        if path.is_dir():
            self.source = read_folder(path)
            names = list(map(str, self.source.columns))
            self.wanted = TargetFiles(margins, reading, None).read(TargetReader(names))
        else:
            self.sheet, self.wanted = sample_and_targets(path, margins, reading, needed, by)
            self.source = self.sheet
            self.columns = target_columns(self.sheet, self.wanted, keep_missing=keep_missing)
        self.grouped = {group for own in self.wanted.margins.values() for group in own}

    def words(self, words: Words) -> list[str]:
        return split_words(words, self.sheet)

    def values(self, text: str | None) -> Any:
        return text if text is None or self.sheet is None else self.sheet.values(text)

    def groups(self, words: Words) -> list[Any] | None:
        return [self._group(name) for name in self.words(words)] or None

    def _group(self, name: str) -> Any:
        """NA is a name where the targets have it as one."""
        sheet = self.sheet
        if sheet is None or not (sheet.find(name) or name.isidentifier()):
            return self.values(name)
        column = self.columns.get(name)
        if column is None:
            column = (
                sheet.labels(name)
                if any(map(is_na, self.grouped)) and self._named(name)
                else sheet.groups(name)
            )
            self.columns[name] = column
        return column.rename(name)

    def _named(self, name: str) -> bool:
        assert self.sheet is not None
        return set(self.sheet.labels(name).dropna()) <= self.grouped

    def replicates(self, words: Words) -> Any:
        patterns, sheet = self.words(words), self.sheet
        if sheet is None or not patterns:
            return patterns or None
        if len(patterns) == 1 and patterns[0].isdecimal() and not sheet.find(patterns[0]):
            return int(patterns[0])
        names = [
            name
            for pattern in patterns
            for name in [n for n in sheet.names if fnmatchcase(n.casefold(), pattern.casefold())]
            or [pattern]
        ]
        return pd.DataFrame({name: sheet.numbers(name) for name in names})

    def frame(self, statistics: Words) -> Any:
        if self.sheet is None:
            return self.source
        used = self.sheet.frame([self.sheet.expression(text) for text in statistics or ()])
        return self.sheet.framed(self.columns | dict(used.items()))


def read_reference(
    survey: Survey,
    path: Path | None,
    on: Words,
    weights: str | None,
    cluster: str | None,
    strata: str | None,
    *,
    weighted: str | None,
) -> dict[str, Any]:
    """The options of `rake` for it. The sample's columns that it needs are added to the survey."""
    if path is None or not on or survey.sheet is None:
        raise ProblemError("Give both --reference and --on, and a sample in one file.")
    crossed = [
        [name.strip() for name in word.split(":") if name.strip()] for word in survey.words(on)
    ]
    keys = [
        tuple(own) if ":" in word else word
        for word, own in zip(survey.words(on), crossed, strict=True)
    ]
    reading = replace(survey.reading, sheet=None, separator=None)
    other = read_sheet(path, reading, [name for own in crossed for name in own]).observations()
    if weighted and not weights and other.find(weighted):
        raise ProblemError(
            f"{path} has a column {weighted} too. If that holds its weights, give "
            f"--reference-weights {weighted}; if it has none, give --reference-weights 1."
        )
    columns: dict[str, pd.Series] = {}
    for sheet, into in ((survey.sheet, survey.columns), (other, columns)):
        for key, names in zip(keys, crossed, strict=True):
            for name in names:
                column = sheet.typed(name, strict=not isinstance(key, tuple))
                levels = isinstance(key, tuple) or sheet.is_labelled(name) or hasattr(column, "cat")
                into[name] = sheet.groups(name) if levels else column
    design = {
        k: other.groups(name) for k, name in (("cluster", cluster), ("strata", strata)) if name
    }
    source = rake(
        other.framed(columns), weights=other.values(weights) if weights else None, **design
    )
    return {"reference": source, "on": keys}
