"""Matching a margin's levels to the levels that the data have."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import LARGEST_EXACT, Array
from maxent.errors import ProblemError, listing, suggestion
from maxent.features.categorical import joint_codes
from maxent.language.margin import Margin
from maxent.language.values import Labels
from maxent.supports.bands import band_of, match_bands

SHARE_ROUNDING = 0.005  # a share printed as a whole percentage is off by at most this
PRINTED_UNITS = 10.0 ** -np.arange(7)  # that a published figure may have been rounded to
ON_A_STEP = 1e-7  # of such a unit, which is what dividing by it can leave
SHARES_OF_ONE = 1e-6  # targets whose sum is this near 1 are shares, even in single precision
SAME_TOTAL = 1e-9  # totals that agree to this share need no scaling, and no note


def _trimmed(level: Any) -> Hashable:
    text = str(level).removesuffix(" 00:00:00")  # so that a date matches its midnight
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _numeric(level: Any) -> Hashable:
    try:
        number = float(level)
    except (TypeError, ValueError):
        return _trimmed(level)
    if abs(number) >= LARGEST_EXACT:
        return _trimmed(level)
    single = np.float32(number) == number  # as a float32 column holds it, 0.3 is 0.30000001192
    shown = str(np.float32(number)) if single else f"{number:.15g}"
    return number if number.is_integer() else float(shown)


# From the strictest reading of a label to the loosest.
READINGS: tuple[Callable[[Any], Hashable], ...] = (
    lambda level: level,
    _trimmed,
    _numeric,
    lambda level: str(_trimmed(level)).casefold(),
    lambda level: re.sub(r" ?([-+<>]) ?", r"\1", str(_trimmed(level)).casefold().replace("–", "-")),
)


def match_levels(name: str, found: Sequence[Any], wanted: Sequence[Any]) -> Array:
    """For each found level, its position among the wanted ones, or −1."""
    matches = [-1] * len(found)
    for reading in READINGS:
        open_levels = [at for at, match in enumerate(matches) if match < 0]
        if not open_levels:
            break
        candidates: dict[Hashable, list[int]] = {}
        for position, level in enumerate(wanted):
            candidates.setdefault(reading(level), []).append(position)
        for at in open_levels:
            hits = candidates.get(reading(found[at]), [-1])
            if len(hits) > 1:
                options = listing(repr(wanted[hit]) for hit in hits)
                raise ProblemError(f"The level {found[at]!r} of {name} could be any of {options}.")
            matches[at] = hits[0]
    return np.array(matches, dtype=np.intp)


def level_positions(variable: Labels, wanted: Sequence[Any]) -> Array:
    """For each of its levels, the position of the wanted level or band that takes it, or −1."""
    positions = match_bands(variable, wanted)
    rest = np.flatnonzero(positions < 0)
    positions[rest] = match_levels(variable.name, variable.levels[rest].tolist(), wanted)
    for at in (
        rest[pd.Index(positions[rest]).duplicated(keep=False)]
        if variable.levels.dtype.kind == "O"
        else ()
    ):
        # Beside 1.1, the text 1.10 is another code, and not the same number.
        level, target = variable.levels[at], str(wanted[positions[at]]).strip()
        if isinstance(level, str) and re.fullmatch(r"\d+\.\d*[1-9]0*", level) and level != target:
            positions[at] = -1
    return positions


def _recoded(variable: Labels, wanted: list[Any]) -> Array:
    """The variable's codes as positions among the wanted levels."""
    codes, name = variable.codes, variable.name
    if codes.min() < 0:
        raise ProblemError(
            f"{name} is missing in {np.count_nonzero(codes < 0):,} of {codes.size:,} rows. Fill "
            "them in, give them a level and a target of their own, or drop those rows first. To "
            'meet the targets among those who answered, rake takes missing="keep".'
        )
    levels = variable.levels.tolist()
    if levels == wanted:
        return codes
    positions = level_positions(variable, wanted)
    if positions.min() < 0:
        counts = np.bincount(codes.ravel(), minlength=len(levels)) * (positions < 0)
        if strays := np.flatnonzero(counts).tolist():
            shown = listing(f"{levels[at]!r} ({counts[at]:,} rows)" for at in strays)
            if isinstance(levels[strays[0]], float | int) and any(map(band_of, wanted)):
                raise ProblemError(
                    f"{name} has values in no band: {shown}. Write bands that leave no gap, such "
                    "as [18, 35) and [35, 50)."
                )
            raise ProblemError(
                f"{name} has levels with no target: {shown}. "
                f"{suggestion(levels[strays[0]], wanted)} Give each a target (0 for no weight), "
                "merge it into another level, or drop those rows first."
            )
    return np.asarray(positions.astype(np.min_scalar_type(-len(wanted) - 1)).take(codes))


def _repeated(margin: Margin) -> ProblemError:
    twice = pd.Index(list(margin.levels), tupleize_cols=False)
    repeated = listing(map(repr, twice[twice.duplicated()].unique()))
    return ProblemError(f"{margin.name} has more than one target for {repeated}.")


def cell_codes(margin: Margin, variables: Sequence[Labels]) -> Array:
    """For each outcome, the position of its level among the margin's targets."""
    levels = margin.levels
    if len(variables) == 1:
        levels = levels.tolist() if isinstance(levels, pd.Index) else levels
        if len(set(levels)) < len(levels):
            raise _repeated(margin)
        return _recoded(variables[0], levels)
    steps, axes = zip(*margin.axes, strict=True)
    sizes = [len(axis) for axis in axes]
    if math.prod(sizes) > 100_000_000:
        raise ProblemError(f"{margin.name} crosses to more than 100,000,000 cells, the limit.")
    recoded = [_recoded(v, axis) for v, axis in zip(variables, axes, strict=True)]
    cells = joint_codes(np.broadcast_arrays(*recoded), sizes)
    positions = np.full(math.prod(sizes), -1, dtype=np.int32)
    positions[joint_codes(steps, sizes)] = np.arange(len(levels))
    if np.count_nonzero(positions >= 0) < len(levels):
        raise _repeated(margin)
    codes = positions.take(cells)
    if codes.min() < 0:
        strays, counts = np.unique(cells[codes < 0], return_counts=True)
        where = np.unravel_index(strays, sizes)
        named = zip(
            *([axis[at] for at in step] for axis, step in zip(axes, where, strict=True)),
            strict=True,
        )
        shown = listing(map("{} ({:,} rows)".format, named, counts))
        raise ProblemError(
            f"{margin.name} has cells with no target: {shown}. Give each a target (0 for no "
            "weight), merge levels, or drop those rows first."
        )
    return np.asarray(codes)


def rounding_of(amounts: Array) -> float:
    """How far the sum can be off if each amount was rounded to the digits that it shows."""
    for unit in PRINTED_UNITS:
        steps = amounts / unit
        if abs(steps - steps.round()).max() < ON_A_STEP:
            return float(unit) / 2 * len(amounts)
    return 0.0


def are_shares(margin: Margin) -> bool:
    """Whether the targets are shares of 1, and not counts. Shares far from 1 are refused."""
    total, amounts = margin.total, margin.amounts
    if margin.counts or (margin.counts is None and (amounts.max() >= 1 or total > 1.5)):
        return False
    if margin.free or abs(total - 1) < SHARES_OF_ONE:
        return True
    room = min(rounding_of(amounts), SHARE_ROUNDING * len(amounts), 0.05)
    if abs(total - 1) > room + SAME_TOTAL:
        shown = f"{total:.6g}" if margin.counts is None else f"{100 * total:.6g}%"
        raise ProblemError(
            f"The shares for {margin.name} add up to {shown}, which is further from the whole "
            "than rounding explains. Is a level missing, or a figure mistyped?"
        )
    return True
