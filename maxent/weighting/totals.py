"""The one total that several margins must share."""

from collections.abc import Sequence

from maxent.errors import ProblemError
from maxent.language.constraints import Margin
from maxent.supports.levels import SAME_TOTAL, rounding_of

MOST_ROUNDING = 0.02  # of the total; among small counts, more than this is a disagreement
ALWAYS_ROUNDING = 1e-4  # covers populations that are published in thousands


def common_total(counts: Sequence[Margin]) -> tuple[float, list[str]]:
    """The first margin's total, and a note on each margin that was scaled to it."""
    first, notes = counts[0], []
    for other in counts[1:]:
        difference = abs(other.total - first.total)
        if difference <= SAME_TOTAL * first.total:
            continue
        rounding = rounding_of(first.amounts) + rounding_of(other.amounts)
        room = max(min(rounding, MOST_ROUNDING * first.total), ALWAYS_ROUNDING * first.total)
        if difference >= room:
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
