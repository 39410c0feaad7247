"""Whether targets are counts or shares, and the slips that would confuse the two."""

from dataclasses import replace

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, listing
from maxent.language.margin import Margin
from maxent.supports.levels import SAME_TOTAL, are_shares, rounding_of

LARGEST_SLIP = 5  # up to this sum, fractions are likelier to be mistyped shares than people
FEWER_THAN_ROWS = 0.99  # weights that were scaled to the sample's size and then rounded are not


def require_population(total: float, rows: float) -> None:
    if total < FEWER_THAN_ROWS * rows:
        raise ProblemError(
            f"The weights add up to {total:,.10g}, fewer than the sample's {rows:,.0f} rows, so a "
            "total would be over too few people. Give the population's size as population=."
        )


def with_units(margins: list[Margin], rows: int) -> list[Margin]:
    """Marked as counts or shares. Whole numbers are counts, but beside others a lone 1 is all."""
    marked = [replace(item, counts=not are_shares(item)) for item in margins]
    larger = any(item.counts and item.total != 1 for item in marked)
    for item in marked:
        _refuse_shares_within_groups(item, rows)
    return [
        replace(item, counts=False)
        if larger and item.total == 1 and not (item.free or stated.counts)
        else item
        for item, stated in zip(marked, margins, strict=True)
    ]


def refuse_fractions_of_people(item: Margin, rows: int) -> None:
    if item.total < min(rows, LARGEST_SLIP) and ((item.amounts > 0) & (item.amounts < 1)).any():
        raise ProblemError(
            f"The targets for {item.name} add up to {item.total:.6g}, or {100 * item.total:.4g}%. "
            "As shares that is too much, and as counts it is fewer people than the sample has. "
            "Correct them, or give the population's size as population=."
        )


def _refuse_shares_within_groups(item: Margin, rows: int) -> None:
    if len(item.columns) < 2 or item.total < 1.5:
        return
    whole = (item.amounts % 1 == 0).all()
    cells = pd.Series(item.amounts, pd.MultiIndex.from_tuples(list(item.levels)))
    for inner in range(len(item.columns)):
        outer = [at for at in range(len(item.columns)) if at != inner]
        for kept in {tuple(outer), (inner,)}:
            sums = cells.groupby(level=list(kept)).sum()
            room = min(rounding_of(item.amounts) / len(sums), 0.03 * sums.max()) + SAME_TOTAL
            shares = not whole and (abs(sums[sums > 0] - 1) <= room).all()
            percentages = (not whole or item.total < rows) and (
                abs(sums[sums > 0] - 100) <= room
            ).all()
            if np.count_nonzero(sums) > 1 and (shares or percentages):
                names = [item.columns[at] for at in kept]
                raise ProblemError(
                    f"The targets for {item.name} add up to {sums.max():.0f} within each "
                    f"{listing(names)}, so they look like shares within groups, not counts. Give "
                    f"them with by={names if names[1:] else names[0]!r} and a row for each group, "
                    "or give each cell's share of the whole."
                )
