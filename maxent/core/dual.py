"""The log-partition function and its derivatives, each from one pass over the outcomes."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from maxent.arrays import Array
from maxent.core.program import Multipliers, Program, Targets
from maxent.features.rows import Chunk, exponentiate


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

    def at(self, point: Array, detail: Detail | None) -> Point: ...

    def root(self, point: Array, gradient: Array) -> Array | None:
        """R with RᵀR the Hessian, which resolves twice as many digits; None if not offered."""

    def noise(self, gradient: Array, variances: Array) -> Array:
        """The part of each variance that could be only the rounding of the features."""

    def lowest(self) -> float:
        """A value that the dual objective falls below only when the targets are infeasible."""


class _Sums(NamedTuple):
    """Sums over one chunk, all over exp(peak)."""

    peak: float
    total: float
    first: Array
    second: Array | None = None
    drawn_first: Array | None = None


def _draw(weights: Array, share: float) -> Array:
    """Positions drawn systematically, in proportion to the weights."""
    count = max(int(len(weights) * share), 1)
    running = np.cumsum(weights)
    return np.asarray(running.searchsorted((np.arange(count) + 0.5) * (running[-1] / count)))


def _sums(chunk: Chunk, peak: float, weights: Array, curved: Array, detail: Detail | None) -> _Sums:
    """`curved` holds the weights that count towards the Hessian."""
    features = chunk.features
    total, first = float(weights.sum()), features.transposed_times(weights)
    if detail is None:
        return _Sums(peak, total, first)
    if detail.diagonal:
        return _Sums(peak, total, first, first if features.indicators else features.squares(curved))
    if detail.share < 1 and 0 < total < np.inf:
        drawn = features.rows(_draw(curved, detail.share))
        each = (total if curved is weights else curved.sum()) / drawn.height
        drawn_first = drawn.transposed_times(np.full(drawn.height, each))
        gram = drawn.rough_gram(None) if detail.rough else drawn.gram(None)
        return _Sums(peak, total, first, gram * each, drawn_first)
    drawn_first = first if curved is weights else features.transposed_times(curved)
    gram = features.rough_gram(curved) if detail.rough else features.gram(curved)
    return _Sums(peak, total, first, gram, drawn_first)


def _tilted_sums(eta: Array, detail: Detail | None, chunk: Chunk) -> _Sums:
    peak, weights = exponentiate(chunk.log_weights(eta))
    return _sums(chunk, peak, weights, weights, detail)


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
    """A(η) = log Σ h exp(η·φ), with gradient E[φ] and Hessian Cov[φ]."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.targets = program.targets
        self.count = program.rows.count
        self.entries_per_row, self.gram_cost = (
            program.rows.entries_per_row,
            program.rows.pattern.gram_cost,
        )

    def pack(self, start: Multipliers | None) -> Array:
        return np.zeros(self.program.rows.width) if start is None else start.eta

    def unpack(self, point: Array, value: float) -> Multipliers:
        return Multipliers(point, value)

    def at(self, point: Array, detail: Detail | None) -> Point:
        sums = _added(self.program.rows.map(partial(_tilted_sums, point, detail)))
        if not 0 < sums.total < np.inf:
            return Point(np.inf, sums.first)
        value, mean = sums.peak + math.log(sums.total), sums.first / sums.total
        if detail is None or sums.second is None:
            return Point(value, mean)
        if sums.drawn_first is None:
            return Point(value, mean, sums.second / sums.total - mean**2)
        centre = sums.drawn_first / sums.total
        return Point(value, mean, sums.second / sums.total - centre[:, None] * centre)

    def root(self, point: Array, gradient: Array) -> Array | None:
        def factor(chunk: Chunk) -> tuple[float, float, Array]:
            peak, weights = exponentiate(chunk.log_weights(point))
            centred = (chunk.features.dense() - gradient) * np.sqrt(weights)[:, None]
            return peak, weights.sum(), np.asarray(np.linalg.qr(centred, mode="r"))

        peaks, totals, factors = zip(*self.program.rows.map(factor), strict=True)
        _, scales = exponentiate(np.array(peaks))
        scales = np.sqrt(scales / (scales @ totals))
        return np.vstack([scale * part for scale, part in zip(scales, factors, strict=True)])

    def noise(self, gradient: Array, variances: Array) -> Array:
        return self.program.noise(gradient, variances)

    def lowest(self) -> float:
        return self.program.rows.least_log_prior


class CappedDual(LogPartition):
    """The dual when p/h is bounded: p = h·exp(clip(η·φ − A)).

    A has no closed form here, so −A is one more unknown, and Σ p = 1 one more target.
    """

    def __init__(self, program: Program, caps: tuple[float, float]) -> None:
        super().__init__(program)
        self.caps = caps
        self.targets = program.targets.joined(Targets.of(np.ones(1), np.ones(1)))

    def pack(self, start: Multipliers | None) -> Array:
        log_partition = self.program.rows.log_prior_total if start is None else start.log_partition
        return np.append(super().pack(start), -log_partition)

    def unpack(self, point: Array, value: float) -> Multipliers:
        return Multipliers(point[:-1], -float(point[-1]))

    def at(self, point: Array, detail: Detail | None) -> Point:
        found = self.program.rows.map(partial(_capped_sums, point, self.caps, detail))
        values, free_masses, parts = zip(*found, strict=True)
        sums = _added(list(parts))
        value, gradient = float(sum(values)), np.append(sums.first, sums.total)
        if not np.isfinite(value) or sums.second is None:
            return Point(value if np.isfinite(value) else np.inf, gradient)
        if sums.drawn_first is None:
            return Point(value, gradient, np.append(sums.second, sum(free_masses)))
        hessian = np.empty((len(point), len(point)))
        hessian[:-1, :-1] = sums.second
        hessian[-1] = hessian[:, -1] = np.append(sums.drawn_first, sum(free_masses))
        return Point(value, gradient, hessian)

    def root(self, point: Array, gradient: Array) -> Array | None:
        def factor(chunk: Chunk) -> Array:
            scores = chunk.features.times(point[:-1]) + point[-1]
            free = np.flatnonzero((scores >= self.caps[0]) & (scores <= self.caps[1]))
            rows = np.column_stack([chunk.features.rows(free).dense(), np.ones(len(free))])
            roots = np.exp((scores + chunk.log_h)[free, None] / 2)
            return np.asarray(np.linalg.qr(rows * roots, mode="r"))

        return np.vstack([*self.program.rows.map(factor), np.zeros(len(point))])

    def noise(self, gradient: Array, variances: Array) -> Array:
        return np.append(super().noise(gradient[:-1], variances[:-1]), 0.0)

    def lowest(self) -> float:
        return max(super().lowest(), -self.caps[1])


def _capped_sums(
    point: Array, caps: tuple[float, float], detail: Detail | None, chunk: Chunk
) -> tuple[float, float, _Sums]:
    scores = chunk.features.times(point[:-1])
    scores += point[-1]
    held = scores.clip(*caps)
    scores -= held
    weights = np.exp(held if chunk.log_prior is None else held + chunk.log_prior, out=held)
    free = weights if detail is None else weights * (scores == 0)
    sums = _sums(chunk, 0.0, weights, free, detail)
    return sums.total + float(np.dot(weights, scores)), float(free.sum()), sums


def dual_of(program: Program) -> LogPartition:
    return LogPartition(program) if program.caps is None else CappedDual(program, program.caps)
