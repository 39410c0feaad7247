"""What several margins must share, and published ones do only to their rounding."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.api.problem import solve
from maxent.arrays import ROUNDOFF, Array
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.features.categorical import joint_codes
from maxent.language.margin import Margin
from maxent.supports.levels import SAME_TOTAL, match_levels, rounding_of

MOST_ROUNDING = 0.02  # of the total; among small counts, more than this is a disagreement
ALWAYS_ROUNDING = 1e-4  # covers populations that are published in thousands
SETTLED = 1e-13  # the tolerance of an adjusted margin, so that it agrees to rounding


def common_total(counts: Sequence[Margin]) -> tuple[float, list[str]]:
    """The first margin's total, and a note on each margin that was scaled to it."""
    first, notes = counts[0], []
    for other in counts[1:]:
        difference = abs(other.total - first.total)
        if difference <= SAME_TOTAL * first.total:
            continue
        if difference >= _room(
            rounding_of(first.amounts) + rounding_of(other.amounts), first.total
        ):
            raise ProblemError(
                f"The targets for {first.name} add up to {first.total:,.10g}, but those for "
                f"{other.name} to {other.total:,.10g}. That is more than rounding. Correct one, or "
                "scale them to one total."
            )
        notes.append(
            f"The targets for {other.name} add up to {other.total:,.10g}, and were scaled to "
            f"{first.total:,.10g}, the total for {first.name}."
        )
    return first.total, notes


def _room(rounding: Any, total: float) -> Any:
    return np.clip(rounding, ALWAYS_ROUNDING * total, MOST_ROUNDING * total)


def with_overlaps_agreeing(margins: Sequence[Margin]) -> tuple[list[Margin], list[str]]:
    """Where margins share variables and differ by rounding, the finer one is fitted to the other.

    A greater difference is left for the solver to refuse.
    """
    settled: dict[int, Margin] = {}
    notes = []
    for at in sorted(range(len(margins)), key=lambda at: len(margins[at].amounts)):
        own = margins[at]
        pairs = (
            (margins[other], _overlap(own, margins[other], done)) for other, done in settled.items()
        )
        overlaps = [(other, found) for other, found in pairs if found]
        if any(found.differs for _, found in overlaps):
            cells = pd.DataFrame({k: found.codes for k, (_, found) in enumerate(overlaps)})
            shared = [
                Margin((k,), pd.RangeIndex(len(found.shares)), found.shares, counts=True)
                for k, (_, found) in enumerate(overlaps)
            ]
            with suppress(InfeasibleError):
                fitted = solve(cells, shared, prior=own.amounts, method="newton", tol=SETTLED).p
                own = replace(own, amounts=fitted * own.total)
                notes.append(
                    f"The targets for {own.name} differ by rounding from those for "
                    f"{listing(other.name for other, found in overlaps if found.differs)}, and "
                    "were adjusted to agree."
                )
        settled[at] = own
    return [settled[at] for at in range(len(margins))], notes


class Overlap(NamedTuple):
    codes: Array  # each cell's level of the shared variables
    shares: Array  # that the other margin gives those levels
    differs: bool


def _overlap(own: Margin, stated: Margin, settled: Margin) -> Overlap | None:
    """None if the margins share no variable, or differ by more than rounding."""
    shared = [column for column in own.columns if column in stated.columns]
    if not shared or own.free or stated.free:
        return None
    steps, sizes = [], []
    for column in shared:
        (mine, found), (theirs, wanted) = (
            item.axes[item.columns.index(column)] for item in (own, stated)
        )
        same = found == wanted
        positions = np.arange(len(found)) if same else match_levels(str(column), found, wanted)
        if positions.min() < 0:
            return None
        steps.append(np.concatenate([positions[mine], theirs]))
        sizes.append(len(wanted))
    codes, levels = pd.factorize(joint_codes(steps, sizes))
    mine, theirs = np.split(codes, [len(own.amounts)])
    ours, shares = (
        np.bincount(c, m.amounts / m.total, len(levels))
        for c, m in ((mine, own), (theirs, settled))
    )
    if not (abs(ours - shares) > ROUNDOFF * shares).any():
        return Overlap(mine, shares, False)
    rounding = sum(
        rounding_of(m.amounts) / m.total * (np.bincount(c, minlength=len(levels)) / len(c) + shares)
        for c, m in ((mine, own), (theirs, stated))
    )
    if (abs(ours - shares) >= _room(rounding, 1.0)).any():
        return None
    return Overlap(mine, shares, True)
