"""Levels that go by a code or by its label, as in SPSS and Stata."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.errors import ProblemError, listing
from maxent.supports.finite import VALUE_LABELS, Table
from maxent.supports.levels import level_positions, match_levels


def respelled(support: Any, columns: Sequence[Any], levels: Any) -> Any:
    """The levels, or tuples of them, as the table's columns spell them."""
    known = support.table.attrs.get(VALUE_LABELS, {}) if isinstance(support, Table) else {}
    if not any(column in known for column in columns):
        return levels
    if len(columns) == 1:
        return _respelled(support, columns[0], list(levels))
    if any(not isinstance(level, tuple) or len(level) != len(columns) for level in levels):
        return levels
    axes = zip(columns, zip(*levels, strict=True), strict=True)
    return list(
        zip(
            *(_respelled(support, c, list(own)) if c in known else own for c, own in axes),
            strict=True,
        )
    )


def _respelled(table: Table, column: Any, levels: list[Any]) -> list[Any]:
    known, variable = table.spellings(column), table.labels(column)
    theirs, ours = list(known), list(known.values())
    distinct = list(dict.fromkeys(levels))
    matches = match_levels(str(column), distinct, theirs)
    other = [level if at < 0 else ours[at] for level, at in zip(distinct, matches, strict=True)]
    if len(set(other)) < len(other):
        return levels
    plain, turned = (level_positions(variable, own)[variable.present] for own in (distinct, other))
    found = [np.count_nonzero(own >= 0) for own in (plain, turned)]
    if found[0] == found[1] > 0 and (plain != turned).any():
        raise ProblemError(
            f"The levels {listing(distinct)} of {column} could be its codes or its value labels, "
            "which differ. Change the labels, or drop them."
        )
    spelling = dict(zip(distinct, other if found[1] > found[0] else distinct, strict=True))
    return [spelling[level] for level in levels]
