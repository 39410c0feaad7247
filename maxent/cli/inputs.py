"""A sample and its files of targets, as the weighting commands read them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import pandas as pd

from maxent.cli.options import READING
from maxent.errors import LayoutError
from maxent.files.numbers import is_na
from maxent.files.reading import Reading
from maxent.files.sheet import Sheet
from maxent.files.tables import TableFile
from maxent.files.targets import TargetReader
from maxent.language.parser import parse_expression
from maxent.language.tree import Name, walk
from maxent.supports.bands import band_of
from maxent.weighting.margins import columns_of
from maxent.weighting.wanted import Wanted


def reading_of(options: dict[str, str]) -> Reading:
    return Reading(**{name: value for name, value in options.items() if name in READING})


def split_words(words: Sequence[str] | None, sheet: Sheet | None = None) -> list[str]:
    """At commas, unless they are inside brackets or part of a column's name."""
    parts = (
        part.strip()
        for word in words or ()
        for part in ([word] if sheet and sheet.find(word) else re.split(r",(?![^(\[]*[)\]])", word))
    )
    return [(sheet and sheet.find(part)) or part for part in parts if part]


class TargetFiles:
    def __init__(
        self, paths: Sequence[Path], options: dict[str, str], sample: TableFile | None
    ) -> None:
        own = {key: options.get(f"margins_{key}") for key in ("sheet", "separator")}
        reading = replace(reading_of(options), na=None, **own)
        self.where, self.column = options.get("margins_where"), options.get("margins_column")
        # One workbook may hold both, and its sample is then not to be taken for targets.
        self.files = [
            sample
            if sample and path == sample.path and not (own["sheet"] or sample.reading.sheet)
            else TableFile(path, reading)
            for path in paths
        ]

    def read(self, reader: TargetReader) -> Wanted:
        parts = walk(parse_expression(self.where)) if self.where else ()
        chosen_by = [part.name for part in parts if isinstance(part, Name)]
        use = partial(self._read, replace(reader, column=self.column, chosen_by=chosen_by))
        return reduce(
            Wanted.joined, (file.first(use, but=reader.sample) for file in self.files), Wanted()
        )

    def _read(self, reader: TargetReader, sheet: Sheet) -> Wanted:
        if self.where is not None:
            with suppress(*[LayoutError] * (len(self.files) > 1)):  # it need not concern each file
                sheet = sheet.where(self.where)
        return reader(sheet)


def sample_and_targets(
    path: Path,
    margins: Sequence[Path],
    options: dict[str, str],
    needed: Iterable[str | None],
    by: Sequence[str] | None = None,
    *,
    zones: bool = False,
) -> tuple[Sheet, Wanted]:
    """The first sheet that has the `needed` columns, and those that the targets name."""
    sample = TableFile(path, reading_of(options))
    targets, needed = TargetFiles(margins, options, sample), list(filter(None, needed))

    def read(sheet: Sheet) -> tuple[Sheet, Wanted]:
        sheet.having([sheet.expression(str(text)) for text in needed])
        return sheet, targets.read(TargetReader(sheet.names, sheet, split_words(by, sheet), zones))

    sheet, wanted = sample.first(
        read, but=options.get("margins_sheet") if path in margins else None
    )
    return sheet.observations(), wanted


def target_columns(
    sheet: Sheet, wanted: Wanted, *, keep_missing: bool = False
) -> dict[str, pd.Series]:
    """Where answers may be missing, NA is one unless it has a target."""
    columns = {name: sheet.numbers(name) for name in (*wanted.means, *wanted.totals)}
    for key, targets in wanted.margins.items():
        grouped = all(isinstance(own, dict) for own in targets.values())
        levels = {level for own in (targets.values() if grouped else [targets]) for level in own}
        for at, name in enumerate(columns_of(key)):
            own = {columns_of(level)[at] for level in levels}
            banded = any(band_of(level) is not None for level in own) and not sheet.is_labelled(
                name
            )
            column = columns.get(name)
            if column is None:
                column = sheet.typed(name) if banded else sheet.labels(name)
            if keep_missing and hasattr(column, "cat") and not sheet.reading.na:
                column = column.cat.remove_categories(
                    [v for v in column.cat.categories if is_na(v) and v not in own]
                )
            columns[name] = column
    return columns
