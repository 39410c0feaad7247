"""Why no weights meet a survey's targets, in the words that stated them."""

from typing import Any

import numpy as np

from maxent.arrays import ROUNDOFF, Array
from maxent.backends.refusals import Conflict
from maxent.errors import InfeasibleError, shorten
from maxent.supports.finite import Table
from maxent.weighting.calibration import SUMS, Caps
from maxent.weighting.columns import starting_weights


def within(caps: Caps) -> str:
    names = ["ratio_bounds"] * bool(caps.ratio) + ["weight_bounds"] * bool(caps.weight)
    return f" within {' and '.join(names)}" if names else ""


def missed_targets(
    error: InfeasibleError,
    kinds: Array,
    total: float,
    caps: Caps,
    *,
    free: bool = False,
    words: tuple[str, str] = ("weights", "row with a starting weight"),
) -> InfeasibleError:
    """`total` turns shares and means back into counts and totals."""
    conflict: Conflict = error.evidence
    entries, positions = conflict.layout.entries, conflict.positions
    scales = np.where(np.isin(kinds, SUMS), total, 1.0)
    joiners = {"share": "with", "count": "with", "mean": "of", "total": "of"}
    subjects = [
        f"the {kinds[at]} {joiners[kinds[at]]} {shorten(entries[at].feature)}" for at in positions
    ]
    targets = [f"{entries[at].lower * scales[at]:,.10g}" for at in positions]
    last, limit = conflict.limited, None if free else conflict.limit
    reach = limit.words(scales[last]) if limit else ""
    counted = len(positions) == 1 and joiners[kinds[last]] == "with"
    if counted and not conflict.stated.rows.extremes[1][conflict.layout.owners == last].any():
        return error.reworded(
            f"No {words[1]} has {shorten(entries[last].feature)}, so its "
            f"{kinds[last]} cannot be {targets[0]}. Merge it into another level, or give it 0."
        )
    if len(positions) == 1:
        message = f"No {words[0]}{within(caps)} make {subjects[0]} {targets[0]}"
        message += f": it is {reach}." if reach else "."
    else:
        heading = f"No {words[0]}{within(caps)} meet these {len(positions):,} targets together:"
        texts = list(map("{} is {}".format, subjects, targets))
        message = conflict.listed(heading, texts, reach and f"{subjects[-1]} is {reach}")
    return error.reworded(message + (conflict.cap_advice if caps.ratio and not free else ""))


def require_room(support: Any, weights: Any, caps: Caps, total: float | None) -> None:
    """Bounds on the weights themselves can rule out their total, or clash with ratio bounds."""
    if not caps.weight:
        return
    assert isinstance(support, Table)
    start = starting_weights(support, weights)
    rows = np.flatnonzero(start)
    scaled = start[rows] * (1.0 if total is None else total / start.sum())
    low, high = caps.ratio or (0.0, np.inf)
    least = np.maximum(low * scaled, caps.weight[0])
    most = np.minimum(high * scaled, caps.weight[1])
    for at in np.flatnonzero(least > most)[:1]:
        raise InfeasibleError(
            f"In {support.describe(int(rows[at]))}, ratio_bounds allow a weight from "
            f"{low * scaled[at]:.6g} to {high * scaled[at]:.6g}, which is outside weight_bounds."
        )
    if total is not None and not least.sum() * (1 - ROUNDOFF) <= total <= most.sum() * (
        1 + ROUNDOFF
    ):
        raise InfeasibleError(
            f"The {len(rows):,} weights must add up to {total:,.10g}, a mean of "
            f"{total / len(rows):.6g}, but{within(caps)} they add up to between "
            f"{least.sum():,.10g} and {most.sum():,.10g}."
        )
