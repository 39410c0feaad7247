"""The log-partition function and its derivatives, each from one pass over the outcomes."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from maxent.arrays import TINY, Array
from maxent.core.cliques import Consistent
from maxent.core.normalisers import GroupTotals, Normaliser
from maxent.core.program import Multipliers, Program, Targets
from maxent.features.halves import TiledRows
from maxent.features.rows import Chunk, exponentiate

LARGEST_GROUPED_ROOT = 3e9  # outcomes × features²


@dataclass(frozen=True)
class Detail:
    """How much of the Hessian a pass should gather."""

    share: float = 1.0  # of the outcomes, drawn in proportion to their probability
    diagonal: bool = False
    rough: bool = False  # single precision will do


class Point(NamedTuple):
    value: float
    gradient: Array
    hessian: Array | None = None  # or its diagonal


class Dual(Protocol):
    """A smooth convex function whose gradient must be brought to the targets."""

    targets: Targets
    count: int  # outcomes
    entries_per_row: float
    gram_cost: float
    density: float

    def at(self, point: Array, detail: Detail | None) -> Point: ...

    def root(self, point: Array, gradient: Array) -> Array | None:
        """R with RᵀR the Hessian, which resolves twice as many digits; None if not offered."""

    def noise(self, gradient: Array, variances: Array) -> Array:
        """The part of each variance that could be only the rounding of the features."""

    def lowest(self) -> float:
        """A value that the dual objective falls below only when the targets are infeasible."""


class _Sums(NamedTuple):
    """Sums over one chunk, all over exp(peak). The last three are those behind the Hessian."""

    peak: float
    total: Any
    first: Array
    second: Array | None = None
    crossed: Array | None = None  # a row a total
    curved: Any = None


def systematic(weights: Array, count: int) -> Array:
    """Positions drawn systematically, in proportion to the weights."""
    running = np.cumsum(weights)
    return np.asarray(running.searchsorted((np.arange(count) + 0.5) * (running[-1] / count)))


def _sums(
    normaliser: Normaliser,
    chunk: Chunk,
    weights: Array,
    curved: Array,
    detail: Detail | None,
    peak: float = 0.0,
) -> _Sums:
    """`curved` holds the weights that count towards the Hessian."""
    features, total = chunk.features, normaliser.gather(weights, chunk)
    first, plain = features.transposed_times(weights), curved is weights
    if detail is None:
        return _Sums(peak, total, first)
    masses = total if plain else normaliser.gather(curved, chunk)
    if detail.diagonal:
        squares = first if features.indicators else features.squares(curved)
        return _Sums(peak, total, first, squares, None, masses)
    if detail.share < 1 and len(total) == 1 and 0 < masses[0] < np.inf:
        drawn = features.rows(systematic(curved, max(int(len(curved) * detail.share), 1)))
        each = masses[0] / drawn.height
        gram = drawn.rough_gram(None) if detail.rough else drawn.gram(None)
        crossed = drawn.transposed_times(np.full(drawn.height, each))[None]
        return _Sums(peak, total, first, gram * each, crossed, masses)
    crossed = first[None] if plain and len(total) == 1 else normaliser.moments(curved, chunk)
    gram = features.rough_gram(curved) if detail.rough else features.gram(curved)
    return _Sums(peak, total, first, gram, crossed, masses)


def _tilted_sums(normaliser: Normaliser, eta: Array, detail: Detail | None, chunk: Chunk) -> _Sums:
    peak, weights = exponentiate(chunk.log_weights(eta))
    return _sums(normaliser, chunk, weights, weights, detail, peak)


def _levelled_sums(
    normaliser: Normaliser, at: Multipliers, detail: Detail | None, chunk: Chunk
) -> tuple[float, _Sums]:
    """The dual's value too: the integral of p in each outcome's score."""
    scores = normaliser.log_ratios(at.eta, at.level, chunk)
    held = scores.clip(*normaliser.caps(chunk))
    scores -= held
    weights = np.exp(held if chunk.log_prior is None else held + chunk.log_prior, out=held)
    free = weights if detail is None else weights * (scores == 0)
    value = float(weights.sum() + np.dot(weights, scores))
    return value, _sums(normaliser, chunk, weights, free, detail)


def _within_totals(second: Array, crossed: Array, masses: Array) -> Array:
    """Second moments, less what the mean under each total explains."""
    return np.asarray(second - (crossed.T / np.maximum(masses, TINY)) @ crossed)


def _added(parts: list[_Sums]) -> _Sums:
    if len(parts) == 1:
        return parts[0]
    peaks, *fields = zip(*parts, strict=True)
    peak, scales = exponentiate(np.array(peaks))

    def add(values: tuple[Any, ...]) -> Any:
        if any(value is None for value in values):
            return None
        if np.ndim(values[0]) < 2:
            return scales @ np.array(values)
        return sum(scale * value for scale, value in zip(scales, values, strict=True))

    return _Sums(peak, *map(add, fields))


class LogPartition:
    """For one total: A(η) = log Σ h exp(η·φ), with gradient E[φ] and Hessian Cov[φ]."""

    def __init__(self, program: Program) -> None:
        self.program, self.normaliser, self.targets = program, program.normaliser, program.targets
        self.count, self.width = program.rows.count, program.rows.width
        self.entries_per_row = program.rows.entries_per_row
        self.gram_cost, self.density = program.rows.pattern.gram_cost, program.rows.pattern.density
        self.drawn_share = program.rows.pattern.drawn_share

    def pack(self, start: Multipliers | None) -> Array:
        return np.zeros(self.width) if start is None else start.eta

    def unpack(self, point: Array, value: float) -> Multipliers:
        return Multipliers(point, value)

    def at(self, point: Array, detail: Detail | None) -> Point:
        sums = _added(self.program.rows.map(partial(_tilted_sums, self.normaliser, point, detail)))
        total = float(sums.total[0])
        if not 0 < total < np.inf:
            return Point(np.inf, sums.first)
        value, mean = sums.peak + math.log(total), sums.first / total
        if sums.second is None:
            return Point(value, mean)
        if sums.crossed is None:
            return Point(value, mean, sums.second / total - mean**2)
        centre = sums.crossed[0] / total
        return Point(value, mean, sums.second / total - centre[:, None] * centre)

    def root(self, point: Array, gradient: Array) -> Array | None:
        def factor(chunk: Chunk) -> tuple[float, float, Array]:
            peak, weights = exponentiate(chunk.log_weights(point))
            centred = (chunk.features.dense() - gradient) * np.sqrt(weights)[:, None]
            return peak, weights.sum(), np.asarray(np.linalg.qr(centred, mode="r"))

        peaks, totals, factors = zip(*self.program.rows.map(factor), strict=True)
        _, scales = exponentiate(np.array(peaks))
        scales = np.sqrt(scales / (scales @ totals))
        return np.vstack([scale * part for scale, part in zip(scales, factors, strict=True)])

    def covariance(self, hessian: Array) -> Array:
        """Of the features within each total, over the outcomes that no cap holds."""
        return hessian

    def noise(self, gradient: Array, variances: Array) -> Array:
        return self.program.noise(gradient, variances)

    def lowest(self) -> float:
        return self.program.rows.least_log_prior

    def highest(self) -> float:
        """The objective above which a start is clearly worse than η = 0."""
        return self.program.rows.log_prior_total + 0.5


class Levelled(LogPartition):
    """A dual whose value is not one log-partition function."""

    def root(self, point: Array, gradient: Array) -> Array | None:
        return None

    def highest(self) -> float:
        return np.inf


class GroupDual(Levelled):
    """For a total in each group: the levels in closed form, and their mean as the value."""

    normaliser: GroupTotals

    def unpack(self, point: Array, value: float) -> Multipliers:
        """The gate works out the levels, so no pass is spent on them here."""
        return Multipliers(point, 0.0)

    def _level(self, eta: Array) -> Any:
        return (
            None if self.normaliser.whole else self.normaliser.prior_level(self.program.rows, eta)
        )

    def at(self, point: Array, detail: Detail | None) -> Point:
        level, totals = self._level(point), self.normaliser.totals
        parts = self.program.rows.map(partial(_group_sums, self.normaliser, point, level, detail))
        values, gradients, hessians, pieces = zip(*parts, strict=True)
        value = float(sum(values)) if level is None else self.normaliser.mean(level)
        hessian = None if detail is None else reduce(np.add, hessians)
        if hessian is not None and pieces[0] is not None:  # the spread between a group's pieces
            means = np.zeros((len(totals), self.width))
            for span, _, sums in pieces:
                means[span] += sums / totals[span, None]
            for span, masses, sums in pieces:
                gaps = (sums - masses[:, None] * means[span]) / np.sqrt(masses + TINY)[:, None]
                hessian = hessian + gaps.T @ gaps
        return Point(value if np.isfinite(value) else np.inf, reduce(np.add, gradients), hessian)

    def root(self, point: Array, gradient: Array) -> Array | None:
        def factor(chunk: Chunk) -> Array:
            weights = self.normaliser.conditional(point, None, chunk)[0]
            return np.asarray(
                np.linalg.qr(chunk.features.about_group_means(weights, chunk.grouping), mode="r")
            )

        small = self.count * self.width**2 <= LARGEST_GROUPED_ROOT
        return np.vstack(self.program.rows.map(factor)) if self.normaliser.whole and small else None

    def highest(self) -> float:
        return self.program.rows.log_prior_total + 0.5


def _group_sums(
    normaliser: GroupTotals, eta: Array, level: Any, detail: Detail | None, chunk: Chunk
) -> tuple[float, Array, Array | None, Any]:
    """A chunk's share of the value, the gradient and the Hessian; and its pieces of groups."""
    weights, levels = normaliser.conditional(eta, level, chunk)
    features, groups = chunk.features, chunk.grouping
    sums = float(np.dot(normaliser.totals[groups.span], levels)), features.transposed_times(weights)
    if detail is None or detail.diagonal:
        return *sums, features.within_squares(weights, groups) if detail else None, None
    if not normaliser.whole:
        moments = features.by_group(weights, groups)
        pieces = (
            groups.span,
            groups.sums(weights),
            moments.toarray() if hasattr(moments, "toarray") else moments,
        )
        return *sums, features.within_gram(weights, groups), pieces
    head = chunk.head(detail.share) if detail.share < 1 else slice(None)
    if head.stop is None:
        return *sums, features.within_gram(weights, groups, rough=detail.rough), None
    gram = features.rows(head).within_gram(weights[head], groups.rows(head), rough=detail.rough)
    return *sums, gram * (weights.sum() / weights[head].sum()), None


class JointDual(Levelled):
    """With caps, or no total: each −level is one more unknown, and its total one more target."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        totals = self.normaliser.totals
        self.targets = program.targets.joined(Targets.of(totals, totals))

    def pack(self, start: Multipliers | None) -> Array:
        start = start or self.program.at_prior
        return np.append(start.eta, np.zeros(len(self.normaliser.totals)) - start.level)

    def unpack(self, point: Array, value: float) -> Multipliers:
        return Multipliers(point[: self.width], self.normaliser.level_of(-point[self.width :]))

    def at(self, point: Array, detail: Detail | None) -> Point:
        each = partial(_levelled_sums, self.normaliser, self.unpack(point, 0.0), detail)
        values, parts = zip(*self.program.rows.map(each), strict=True)
        sums, width = _added(list(parts)), self.width
        value, gradient = float(sum(values)), np.append(sums.first, sums.total)
        if not np.isfinite(value) or sums.second is None:
            return Point(value if np.isfinite(value) else np.inf, gradient)
        if sums.crossed is None:
            return Point(value, gradient, np.append(sums.second, sums.curved))
        hessian = np.diag(np.append(np.zeros(width), sums.curved))
        hessian[:width, :width] = sums.second
        hessian[width:, :width], hessian[:width, width:] = sums.crossed, sums.crossed.T
        return Point(value, gradient, hessian)

    def root(self, point: Array, gradient: Array) -> Array | None:
        normaliser, found = self.normaliser, self.unpack(point, 0.0)

        def factor(chunk: Chunk) -> Array:
            scores = normaliser.log_ratios(found.eta, found.level, chunk)
            free = chunk.rows(np.flatnonzero(scores == normaliser.clip(scores, chunk)))
            rows = np.column_stack(
                [free.features.dense(), normaliser.members(free).T @ np.eye(len(normaliser.totals))]
            )
            roots = np.exp(found.log_p(normaliser, free) / 2)
            return np.asarray(np.linalg.qr(rows * roots[:, None], mode="r"))

        return np.vstack([*self.program.rows.map(factor), np.zeros(len(point))])

    def covariance(self, hessian: Array) -> Array:
        own, levels = slice(self.width), slice(self.width, None)
        return _within_totals(hessian[own, own], hessian[levels, own], hessian.diagonal()[levels])

    def noise(self, gradient: Array, variances: Array) -> Array:
        own = self.program.noise(gradient[: self.width], variances[: self.width])
        return np.append(own, self.normaliser.totals * 0)

    def lowest(self) -> float:
        bounded = len(self.normaliser.totals)
        return max(super().lowest(), -self.normaliser.ceiling) if bounded else -np.inf


def dual_of(program: Program) -> LogPartition:
    normaliser = program.normaliser
    if isinstance(normaliser, Consistent) or isinstance(program.rows, TiledRows):
        from maxent.core.factored_duals import TiledDual, TreeDual

        return (TreeDual if isinstance(normaliser, Consistent) else TiledDual)(program)
    if normaliser.is_simplex:
        return LogPartition(program)
    return (JointDual if normaliser.capped or not len(normaliser.totals) else GroupDual)(program)
