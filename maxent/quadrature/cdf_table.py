"""Cumulative probabilities of one variable, accurate in relative terms far into both tails."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import EPS, ROUNDOFF, Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import (
    DEEPEST_TAIL,
    DEFAULT_TOL,
    LONGEST_STEP,
    QUANTILE_ACCURACY,
    ROUGH_TOL,
)
from maxent.language.values import Anchored
from maxent.quadrature.adaptation import adapt
from maxent.quadrature.coverage import cover
from maxent.quadrature.grid import Grid
from maxent.quadrature.interpolation import FEWEST_POINTS, Cells, Function
from maxent.quadrature.panels import Panels
from maxent.quadrature.tails import Tails
from maxent.supports.points import Points

BATCH = 50_000  # points at a time
HIDDEN = 1e10 * DEEPEST_TAIL  # the mass that a box may hide; bounds cannot get lower
MOST_GUESSES = 80
BULK = 13.0  # in log odds; beyond it, a million draws have only a few
FAR_END = 8  # spreads from the median
NEAR_A_STEP = 1e-11  # of a level


def _relative(masses: Array) -> Array:
    nearer_tail = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
    return np.asarray(QUANTILE_ACCURACY * nearer_tail + DEEPEST_TAIL)


class CdfTable:
    def __init__(self, tails: Tails, grid: Grid, multipliers: Multipliers) -> None:
        self.integrand, self.multipliers = tails.integrand, multipliers
        nothing = np.zeros(len(multipliers.eta), dtype=bool)
        options: dict[str, Any] = {"accuracy": DEEPEST_TAIL, "by_panel": _relative}
        deep = adapt(tails, grid, multipliers, nothing, **options)
        covered = cover(tails.integrand, deep.grid, multipliers, nothing + np.inf, HIDDEN).grid
        if covered is not deep.grid:
            deep = adapt(tails, covered, multipliers, nothing, **options)
        self.grid = deep.grid
        ((self.name, self.panels),) = self.grid.panels.items()
        self.ends = grid.region.ranges[self.name]
        masses = self._masses(self.panels)
        self.total = masses.sum()
        self.masses = masses / self.total
        self.before = np.append(0.0, np.cumsum(self.masses)[:-1])
        self.after = np.append(np.cumsum(self.masses[::-1])[-2::-1], 0.0)
        panels = self.panels
        first = np.where(panels.side > 0, panels.near, panels.integer - panels.far)
        self.starts = np.maximum.accumulate(panels.anchor + first)

    def _masses(self, panels: Panels) -> Array:
        parts, parents = panels.summable()
        points, log_weights = self.grid.with_panels(self.name, parts).points()
        logs = self.integrand.log_density(self.integrand.at(points), self.multipliers)
        p = np.exp(logs + log_weights)
        return np.bincount(parents, p.reshape(len(parts), -1).sum(axis=1), len(panels))

    def _beyond(self, at: Array, offsets: Array, *, upper: bool) -> Array:
        """The mass above or below cuts in the panels `at`."""
        panels = self.panels.take(at)
        outward = (panels.side > 0) == upper
        near, far = np.where(outward, [offsets, panels.far], [panels.near, offsets])
        part = panels.between(near, far)
        outside = (self.after if upper else self.before)[at]
        return np.asarray(outside + self._masses(part) / self.total)

    def tail(self, x: Array, *, upper: bool) -> Array:
        exact = partial(_in_batches, partial(self._tail, upper=upper))
        if len(x) < FEWEST_POINTS:
            return exact(x)
        with np.errstate(all="ignore"):
            if self.panels.integer:
                codes, distinct = pd.factorize(np.floor(x), use_na_sentinel=False)
                return np.asarray(exact(distinct)[codes])
            marks = self._quantiles(scipy.special.expit([-BULK, -1, 0, 1, BULK]), upper=False)
            scale, point = _evening(self.ends.lo, self.ends.hi, marks[2], marks[3] - marks[1])
            return Cells(exact, scale, point, scale(marks[::4])).values(x).clip(0, 1)

    def _tail(self, x: Array, upper: bool) -> Array:
        panels = self.panels
        known = np.nan_to_num(np.floor(x) if panels.integer else x)
        at = (self.starts.searchsorted(known, side="right") - 1).clip(0)
        offsets = (known - panels.anchor[at]) * panels.side[at]
        offsets += panels.integer & (panels.side[at] > 0)
        tails = self._beyond(at, offsets.clip(panels.near[at], panels.far[at]), upper=upper)
        tails = np.where(x >= self.ends.hi, float(not upper), tails.clip(0, 1))
        below = x < self.ends.lo if panels.integer else x <= self.ends.lo
        return np.where(np.isnan(x), np.nan, np.where(below | (x == -np.inf), float(upper), tails))

    def quantiles(self, levels: Array, *, upper: bool) -> Array:
        exact = partial(self._quantiles, upper=upper)
        if len(levels) < FEWEST_POINTS:
            return exact(levels)
        with np.errstate(all="ignore"):
            if self.panels.integer:
                return self._whole_quantiles(levels, upper=upper)
            cells = Cells(exact, _log_odds, scipy.special.expit, np.array([-BULK, BULK]))
            return cells.values(levels).clip(self.ends.lo, self.ends.hi)

    def _whole_quantiles(self, levels: Array, *, upper: bool) -> Array:
        """From a list of the steps, but for levels that are at one, or beyond them."""
        first, last = self._quantiles(scipy.special.expit([-BULK, BULK]), upper=False)
        if not last - first < len(levels):
            return self._quantiles(levels, upper=upper)
        sign = -1 if upper else 1
        steps = sign * self.tail(np.arange(first - 1, last + 1), upper=upper)
        bounds = np.maximum.accumulate(
            (steps[:, None] + abs(steps)[:, None] * [-NEAR_A_STEP, NEAR_A_STEP]).ravel()
        )
        places = bounds.searchsorted(sign * levels)
        found = places // 2 + (first - 1)
        left = np.flatnonzero((places % 2 == 1) | (places == 0) | (places == len(bounds)))
        found[left] = self._quantiles(levels[left], upper=upper)
        return np.asarray(found)

    def _quantiles(self, levels: Array, *, upper: bool) -> Array:
        """Each from its nearer tail, where the level has all its digits."""
        found = np.full(len(levels), np.nan)
        inside = (levels > 0) & (levels < 1)
        for flipped in (False, True):
            chosen = inside & ((levels > 0.5) == flipped)
            wanted = 1 - levels[chosen] if flipped else levels[chosen]
            from_above = upper != flipped
            found[chosen] = _in_batches(lambda part: self._invert(part, from_above), wanted)  # noqa: B023
        found[levels == float(upper)] = self.ends.lo - self.panels.integer
        found[levels == float(not upper)] = self.ends.hi
        return found

    def _invert(self, wanted: Array, upper: bool) -> Array:
        last = len(self.panels) - 1
        if upper:
            at = last - (self.after + self.masses)[::-1].searchsorted(wanted, "right").clip(0, last)
        else:
            at = (self.before + self.masses).searchsorted(wanted).clip(0, last)
        panels = self.panels.take(at)
        rising = (panels.side > 0) != upper  # whether the tail grows with the offset
        low, high = panels.near.copy(), panels.far.copy()
        share = ((wanted - (self.after if upper else self.before)[at]) / self.masses[at]).clip(0, 1)
        offsets = low + (high - low) * np.where(rising, share, 1 - share)
        active = np.arange(len(at))
        for _ in range(MOST_GUESSES):
            left, right = low[active], high[active]
            middle = np.where(right > 4 * left, np.sqrt(left) * np.sqrt(right), (left + right) / 2)
            shrinking = (right / panels.unit).clip(1 / LONGEST_STEP, 0.5)
            middle = np.where(left > 0, middle, right * shrinking)
            trial = offsets[active]
            trial = np.where((trial > left) & (trial < right), trial, middle)
            if panels.integer:
                trial = np.round(trial).clip(left + 1, np.maximum(right - 1, left + 1))
            tails = self._beyond(at[active], trial, upper=upper)
            excess = tails - wanted[active] * (1 + ROUNDOFF * panels.integer * (1 if upper else -1))
            too_far = (excess > 0) == rising[active]
            high[active] = np.where(too_far, trial, right)
            low[active] = np.where(too_far, left, trial)
            x = Anchored(panels.anchor[active], panels.side[active] * trial)
            values = self.integrand.at(Points({self.name: x}, trial.shape, self.grid.region))
            density = np.exp(self.integrand.log_density(values, self.multipliers))
            step = np.log(tails / wanted[active]) * tails / density * (1 - 2 * rising[active])
            offsets[active] = trial + np.nan_to_num(step, nan=np.inf)
            width = high[active] - low[active]
            done = width <= np.maximum(4 * EPS * high[active], float(panels.integer))
            close = (abs(excess) <= DEFAULT_TOL * wanted[active]) & (not panels.integer)
            # Where the density vanishes, a small miss still makes a long step.
            close &= ~(abs(step) > ROUGH_TOL * (panels.far - panels.near)[active])
            active = active[~(done | close)]
            if not len(active):
                break
        if panels.integer:
            return np.asarray(panels.anchor + np.where(panels.side > 0, high - 1, -low))
        return np.asarray(panels.anchor + panels.side * offsets.clip(low, high))


def _log_odds(levels: Array) -> Array:
    return np.asarray(np.log(levels / (1 - levels)))


def _evening(lo: float, hi: float, middle: float, spread: float) -> tuple[Function, Function]:
    """A scale on which tails and singular ends are smooth, and its inverse."""
    near = [abs(end - middle) < FAR_END * spread for end in (lo, hi)]
    if all(near):
        return lambda x: np.log(
            (x - lo) / (hi - x)
        ), lambda t: lo + (hi - lo) * scipy.special.expit(t)
    if any(near):
        end, side = (lo, 1.0) if near[0] else (hi, -1.0)
        return lambda x: side * np.log(side * (x - end)), lambda t: end + side * np.exp(side * t)
    return lambda x: np.arcsinh((x - middle) / spread), lambda t: middle + spread * np.sinh(t)


def _in_batches(function: Callable[[Array], Array], values: Array) -> Array:
    with np.errstate(all="ignore"):
        parts = [function(values[at : at + BATCH]) for at in range(0, len(values), BATCH)]
    return np.concatenate([np.zeros(0), *parts])
