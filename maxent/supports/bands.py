"""Levels that stand for a range of numbers, such as 18-34, 65+ and [0, 5)."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.values import Labels

_NUMBER = r"(-?inf|-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?)"
# Each spelling, and which of its two ends it includes; None for an end that it does not have.
_SPELLINGS = {
    r"N ?(?:-|–|—|to|\.\.) ?N": (True, True),
    r"N ?(?:to|-) ?(?:under|<) ?N": (True, False),
    r"\[N, ?N\]": (True, True),
    r"\[N, ?N\)": (True, False),
    r"\(N, ?N\]": (False, True),
    r"\(N, ?N\)": (False, False),
    r"N ?(?:\+|plus|(?:and|or) (?:over|older|more|above|up))|(?:>=|≥) ?N": (True, None),
    r"(?:>|over|above|more than) ?N": (False, None),
    r"N (?:and|or) (?:under|younger|less|fewer|below)|(?:<=|≤|up to) ?N": (None, True),
    r"(?:<|under|below|less than) ?N": (None, False),
}
_PATTERNS = {re.compile(text.replace("N", _NUMBER)): ends for text, ends in _SPELLINGS.items()}
_CLOSED = {(True, True): "both", (True, False): "left", (False, True): "right"}


def band_of(level: Any) -> pd.Interval | None:
    if not isinstance(level, str):
        return level if isinstance(level, pd.Interval) else None
    text = " ".join(level.casefold().replace("years", " ").split())
    for pattern, (left, right) in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            ends = [float(end.replace(",", "")) for end in match.groups() if end is not None]
            ends = [-np.inf] * (left is None) + ends + [np.inf] * (right is None)
            closed = _CLOSED.get((bool(left), bool(right)), "neither")
            return pd.Interval(*ends, closed) if ends[0] <= ends[1] else None
    return None


def match_bands(variable: Labels, wanted: Sequence[Any]) -> Array:
    """Where some levels are bands: for each number, the position of its band or itself, or −1."""
    name, found, matches = variable.name, variable.levels, np.full(len(variable.levels), -1)
    if found.dtype.kind in "Mmb" or all(band_of(level) is None for level in wanted):
        return matches
    present = variable.present
    values = np.where(present, _as_numbers(found), np.nan)
    for position, (level, point) in enumerate(zip(wanted, _as_numbers(wanted), strict=True)):
        inside = values == point
        if (band := band_of(level)) is not None:
            inside = (values > band.left) | ((values == band.left) & band.closed_left)
            inside &= (values < band.right) | ((values == band.right) & band.closed_right)
        for at in np.flatnonzero(inside & (matches >= 0))[:1]:
            raise ProblemError(
                f"{name} = {found[at]} is in both {wanted[matches[at]]!r} and {level!r}. Write "
                "bands that do not overlap, such as 18-34 and 35-49, or [18, 35) and [35, 50)."
            )
        matches[inside] = position
    return matches


def _as_numbers(levels: Any) -> Array:
    if getattr(getattr(levels, "dtype", None), "itemsize", 8) == 4 and levels.dtype.kind == "f":
        levels = np.asarray(levels, np.float32).astype(str)  # so that 0.1 is not 0.1000000015
    return np.asarray(pd.to_numeric(pd.Series(np.asarray(levels, object)), errors="coerce"), float)
