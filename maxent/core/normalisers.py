"""How p is normalised: to one total, to one for each group, or to none; with or without caps.

    p = h·exp(clip(η·φ − level, floor, ceiling))

Each total has a level, which is its log-partition function.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from maxent.arrays import EPS, HUGE, Array
from maxent.core.tolerances import FAINT
from maxent.features.categorical import Categorical
from maxent.features.rows import Chunk, Rows

ENDLESS = 1e150  # stands for a probability with no upper bound, so that 0 × it is still 0
NO_LIMITS = -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class Normaliser:
    """One total. `floor` and `ceiling` bound log(p/h), and `limits` bound log p itself."""

    floor: float = -np.inf
    ceiling: float = np.inf
    totals: Array = field(default_factory=partial(np.ones, 1))
    limits: tuple[float, float] = NO_LIMITS

    greatest: ClassVar[float] = np.e  # any bound above 1 is idle, so this stands in for them

    def within(self, ratio_bounds: tuple[float, float] | None, log_prior_total: float) -> Self:
        """With bounds on p over the normalised prior."""
        with np.errstate(divide="ignore"):
            floor, ceiling = np.log(ratio_bounds or (0, np.inf)) - log_prior_total
        return replace(self, floor=float(floor), ceiling=float(ceiling))

    def limited(self, p_bounds: tuple[float, float] | None) -> Self:
        """With bounds on each p that the prior allows."""
        if p_bounds is None:
            return self
        with np.errstate(divide="ignore"):
            least, most = np.log(p_bounds).tolist()
        return replace(self, limits=(least, most))

    @property
    def floored(self) -> bool:
        return self.floor > -np.inf or self.limits[0] > -np.inf

    @property
    def ceilinged(self) -> bool:
        return self.ceiling < np.inf or self.limits[1] < np.inf

    @property
    def capped(self) -> bool:
        return self.floored or self.ceilinged

    @property
    def proportional(self) -> bool:
        """Whether its caps go with the prior, so that outcomes can be merged or drawn."""
        return self.limits == NO_LIMITS

    @property
    def is_simplex(self) -> bool:
        """Whether p can be any distribution at all, so that each outcome is a vertex."""
        return len(self.totals) == 1 and not self.capped

    @property
    def is_conditional(self) -> bool:
        """Whether each of several groups can have any distribution, so its level has a formula."""
        return len(self.totals) > 1 and not self.capped

    def uncapped(self) -> Self:
        return replace(self, floor=-np.inf, ceiling=np.inf, limits=NO_LIMITS)

    def caps(self, chunk: Chunk) -> tuple[Any, Any]:
        """The least and greatest log(p/h)."""
        if self.proportional:
            return self.floor, self.ceiling
        allowed = chunk.log_h > -np.inf
        counts = 0.0 if chunk.log_counts is None else chunk.log_counts
        each = np.subtract(chunk.log_h, counts, out=np.zeros(len(allowed)), where=allowed)
        least, most = (limit - each for limit in self.limits)
        return np.maximum(least, self.floor), np.minimum(most, self.ceiling)

    def clip(self, ratios: Array, chunk: Chunk) -> Array:
        return ratios.clip(*self.caps(chunk)) if self.capped else ratios

    def log_ratios(self, eta: Array, level: Any, chunk: Chunk) -> Array:
        """log(p/h), before the caps."""
        scores = chunk.features.times(eta)
        scores -= self.spread(level, chunk)
        return scores

    def bounds(self, chunk: Chunk) -> tuple[Array, Array]:
        """The least and most probability that each outcome may have."""
        (floor, ceiling), log_h = self.caps(chunk), chunk.log_h
        return np.exp(log_h + floor), np.exp(np.minimum(log_h + ceiling, np.log(self.greatest)))

    def spread(self, level: Any, chunk: Chunk) -> Any:
        """From a number for each total to one for each outcome."""
        return level

    def gather(self, weights: Array, chunk: Chunk) -> Array:
        """The sum of the weights under each total."""
        return np.full(len(self.totals), weights.sum())

    def moments(self, weights: Array, chunk: Chunk) -> Array:
        """The weighted sums of the features under each total, a row a total."""
        return chunk.features.transposed_times(weights)[None][: len(self.totals)]

    def members(self, chunk: Chunk) -> Any:
        """A matrix with a row a total and a column an outcome."""
        return np.ones((len(self.totals), chunk.features.height))

    def level_of(self, values: Array) -> Any:
        """An array with a number for each total, as a level."""
        return float(values.sum())

    def mean(self, level: Any) -> float:
        return float(level)

    def prior_level(self, rows: Rows, eta: Array) -> Any:
        """The level at which p meets its totals, caps aside; for one total, only at η = 0."""
        return rows.log_prior_total

    def fill(self, scores: Array, zero: float, chunk: Chunk) -> tuple[Array, Any]:
        """The p with the greatest sum of scores, and the level of the last score that it fills.

        `zero` is the score of an outcome whose features are all zero.
        """
        least, most = self.bounds(chunk)
        order = np.argsort(-scores)
        room = (most - least)[order]
        left = self.totals[0] - least.sum() - (np.cumsum(room) - room)
        least[order] += left.clip(0, room)
        filled = order[(left > len(scores) * EPS) & (room > 0)]
        return least, float(scores[filled[-1] if filled.size else order[0]])

    def interior(self, fixed: Array, room: Array, chunk: Chunk) -> Array:
        """`fixed`, plus the share of each outcome's room that meets the totals."""
        shares = (self.totals - self.gather(fixed, chunk)) / self.gather(room, chunk)
        return np.asarray(fixed + room * self.spread(self.level_of(shares), chunk))


def in_groups(eta: Array, chunk: Chunk) -> tuple[Array, Array, Array]:
    """h·exp(η·φ) up to a factor in each group; its sums; and the logs of the true sums."""
    groups = chunk.grouping
    peaks: Any = 0.0
    weights = chunk.log_weights(eta)
    sums = groups.sums(np.exp(weights, out=weights))
    if not FAINT < sums.min(initial=1.0) <= sums.max(initial=1.0) < 1 / FAINT:  # rare, and slower
        weights = chunk.log_weights(eta)
        peaks = groups.peaks(weights).clip(-HUGE)
        weights -= groups.spread(peaks)
        sums = groups.sums(np.exp(weights, out=weights))
    logs = np.log(sums)
    return weights, sums, logs + peaks if np.ndim(peaks) else logs


@dataclass(frozen=True, eq=False)
class GroupTotals(Normaliser):
    """A total for each of the chunks' `groups`. The totals are positive, and add up to 1."""

    whole: bool = True  # whether each group lies within one chunk

    @cached_property
    def log_totals(self) -> Array:
        return np.asarray(np.log(self.totals))

    def spread(self, level: Any, chunk: Chunk) -> Any:
        return chunk.grouping.spread(level[chunk.grouping.span]) if np.ndim(level) else level

    def gather(self, weights: Array, chunk: Chunk) -> Array:
        sums = np.zeros(len(self.totals))
        sums[chunk.grouping.span] = chunk.grouping.sums(weights)
        return sums

    def moments(self, weights: Array, chunk: Chunk) -> Array:
        return np.asarray(self.members(chunk).multiply(weights) @ chunk.features.dense())

    def members(self, chunk: Chunk) -> Any:
        codes = chunk.grouping.codes + chunk.grouping.first
        return Categorical([codes], [len(self.totals)]).sparse().T

    def conditional(self, eta: Array, level: Any, chunk: Chunk) -> tuple[Array, Array]:
        """p on one chunk, and its groups' levels. `level` is used only if groups span chunks."""
        groups = chunk.grouping
        if not self.whole:
            return np.exp(chunk.log_weights(eta) - self.spread(level, chunk)), level[groups.span]
        weights, sums, logs = in_groups(eta, chunk)
        groups.scale(weights, np.divide(self.totals[groups.span], sums, out=sums))
        return weights, np.subtract(logs, self.log_totals[groups.span], out=logs)

    def level_of(self, values: Array) -> Any:
        return values

    def mean(self, level: Any) -> float:
        return float(np.sum(level * self.totals))

    def prior_level(self, rows: Rows, eta: Array) -> Any:
        logs = np.full(len(self.totals), -np.inf)
        for span, own in rows.map(lambda chunk: (chunk.grouping.span, in_groups(eta, chunk)[2])):
            logs[span] = own if self.whole else np.logaddexp(logs[span], own)
        return logs - self.log_totals

    def fill(self, scores: Array, zero: float, chunk: Chunk) -> tuple[Array, Any]:
        p, levels, codes = np.empty(len(scores)), np.empty(len(self.totals)), chunk.grouping.codes
        for at, own in enumerate(np.split(codes.argsort(), np.cumsum(np.bincount(codes))[:-1])):
            alone = Normaliser(self.floor, self.ceiling, self.totals[[at]], self.limits)
            p[own], levels[at] = alone.fill(scores[own], zero, chunk.rows(own))
        return p, levels


@dataclass(frozen=True, eq=False)
class FreeTotal(Normaliser):
    """No total. The objective gains −Σ p, so that p = h without targets, and the level is 0."""

    totals: Array = field(default_factory=partial(np.ones, 0))

    greatest: ClassVar[float] = ENDLESS

    def prior_level(self, rows: Rows, eta: Array) -> Any:
        return 0.0

    def fill(self, scores: Array, zero: float, chunk: Chunk) -> tuple[Array, Any]:
        least, most = self.bounds(chunk)
        return np.where(scores > zero, most, least), zero

    def interior(self, fixed: Array, room: Array, chunk: Chunk) -> Array:
        return np.asarray(fixed + np.minimum(room / 2, np.exp(chunk.log_h)))
