"""Which of the sample's variables a table's columns are the levels of."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maxent.errors import ProblemError, listing
from maxent.files.numbers import is_na, is_number
from maxent.files.sheet import EVIDENCE_ROWS, Sheet
from maxent.supports.finite import Table
from maxent.supports.levels import level_positions
from maxent.supports.value_labels import respelled
from maxent.weighting.margins import is_total_word
from maxent.weighting.wanted import find_column

NOT_LEVELS = {"year", "wave", "population", "id", "code"}


def level_columns(
    sheet: Sheet, headings: list[str], names: list[str], sample: Sheet | None
) -> dict[str, tuple[str, str]]:
    """For each heading that is a level, its variable and that level. Empty if none is."""
    head = sheet.cells.head(20).set_axis(sheet.names, axis=1)
    numeric = [
        name for name in headings
        if any(map(is_number, head[name].to_numpy().ravel())) and not find_column(name, names)
    ]  # fmt: skip
    found = {name: own for name in numeric if (own := _prefixed(name, names))}
    bare = [name for name in numeric if name not in found]
    if sample is not None and bare:
        stem = find_column(sheet.path.stem, names)
        taken = {variable for variable, _ in found.values()} | set(
            filter(None, (find_column(n, names) for n in sheet.names))
        )
        claims = {stem: _claimed(sample, stem, bare)} if stem else {}
        if not any(claims.values()):
            claims = {
                n: _claimed(sample, n, bare)
                for n in names
                if n not in taken and names.count(n) == 1
            }
        for heading in bare:
            owners = [variable for variable, own in claims.items() if heading in own]
            if len(owners) > 1:
                raise ProblemError(
                    f"The column '{heading}' could be a level of {' or '.join(owners[:4])}. Head "
                    f"it {owners[0]}:{heading}, and the others likewise."
                )
            found |= {heading: (owners[0], heading)} if owners else {}
    variables = {variable for variable, _ in found.values()}
    for heading in (
        name for name in bare if found and name not in found and name != sheet.names[0]
    ):
        if (
            is_total_word(heading)
            or heading.casefold() in NOT_LEVELS
            or not sheet.numbers(heading).any()
        ):
            continue
        if len(variables) > 1:
            raise ProblemError(
                f"The column '{heading}' is no level that the sample has of "
                f"{listing(sorted(variables))}. "
                "Merge it into another level, or remove it."
            )
        found[heading] = min(variables), heading
    return {name: found[name] for name in headings if name in found}


def _prefixed(heading: str, names: list[str]) -> tuple[str, str] | None:
    """As in sex:F, sex=F or sex_F. The longest name wins."""
    for joint in reversed(list(re.finditer(r"\s*[:=_.]\s*", heading))):
        if heading[joint.end() :] and (variable := find_column(heading[: joint.start()], names)):
            return variable, heading[joint.end() :]
    return None


def _claimed(sample: Sheet, name: str, headings: Sequence[str]) -> set[str]:
    """The headings that the column's values fall under, if they all fall under some."""
    claimed: set[str] = set()
    for part in (replace(sample, cells=sample.cells.head(EVIDENCE_ROWS)), sample):
        try:
            table = Table(part.framed({name: part.labels(name)}))
            variable = table.labels(name)
            positions = level_positions(variable, respelled(table, [name], headings))
        except ProblemError:
            return set()
        answers = variable.present & (
            (positions >= 0) | ~np.array(list(map(is_na, variable.levels)), bool)
        )
        if (positions[answers] < 0).any():
            return set()
        claimed = {headings[at] for at in positions[answers]}
    return claimed
