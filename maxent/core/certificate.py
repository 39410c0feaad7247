"""The judge. It rebuilds p from the multipliers and checks it, trusting nothing from a solver."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.program import Multipliers, Program, Targets
from maxent.features.rows import Chunk, LocalRows, exponentiate

GLANCED_SHARE = 16  # a lower bound on each spread, from one outcome in this many, usually suffices
GLANCE_ABOVE = 200_000  # entries
LONGEST_SUM = 65_536  # terms added one after another; beyond that, sums are added in parts
SMALLEST = 1e-300


@dataclass(frozen=True)
class Certificate:
    """The optimality conditions, checked. Each residual passes when it is at most `tol`.

    `feasibility` is the worst miss of a target, and `complementarity` the worst distance from
    its bound of a constraint with a multiplier, both in spreads of the feature under the answer.
    `signs` counts multipliers that press on a bound that does not exist. `gap` is primal minus
    dual, relative to the objective. For a batch of problems, each figure is an array.
    """

    feasibility: float
    complementarity: float
    signs: int
    gap: float
    normalisation: float
    tol: float
    misses: Array = field(repr=False, compare=False)  # by feature, in the user's units
    stationarity: float = 0.0  # the rounding error of log p; held to a hundred times tol
    quadrature: float = 0.0  # disagreement with an independent, finer rule

    @property
    def residual(self) -> Any:
        first = np.maximum(self.feasibility, self.complementarity)
        return np.maximum(np.maximum(first, self.normalisation), self.quadrature)

    @property
    def passed(self) -> Any:
        passed = (np.maximum(self.residual, np.abs(self.gap)) <= self.tol) & (self.signs == 0)
        passed &= self.stationarity <= 100 * self.tol
        return passed if np.ndim(passed) else bool(passed)

    def __str__(self) -> str:
        verdict = "passed" if np.all(self.passed) else "failed"
        residual, gap = np.max(self.residual), np.max(np.abs(self.gap))
        figures = f"residual {residual:.1e}, duality gap {gap:.1e}, tolerance {self.tol:g}"
        if np.any(self.stationarity > 100 * self.tol):
            figures += (
                f", but η is so large that log p is rounded by {np.max(self.stationarity):.0e}"
            )
        return f"{verdict}: {figures}"


def judge(
    targets: Targets,
    eta: Array,
    means: Array,
    spreads: Array,
    divergence: Any,
    tol: float,
    *,
    normalisation: float = 0.0,
    terms: int = 1,
) -> Certificate:
    """Check multipliers against the moments that they produce; the last axis is the features'."""
    stationarity = EPS * (abs(eta) * (abs(means) + spreads)).sum(axis=-1)
    if targets.any_soft:
        give = targets.softness * eta  # at the optimum, a soft target is missed by exactly this
        divergence = divergence + (give * eta).sum(axis=-1) / 2
        means, spreads = means + give, np.sqrt(spreads**2 + targets.softness)
    nearest = targets.nearest(means)
    misses = means - nearest
    rounding = targets.resolution(nearest) + EPS * (4 + min(terms, LONGEST_SUM) / 4) * abs(means)
    unit = np.maximum(spreads, rounding / tol) + SMALLEST
    feasibility = (abs(misses) / unit).max(axis=-1, initial=0.0)
    slack, complementarity, signs = misses, feasibility, 0
    if not targets.all_equal:
        pressed = targets.pressed(eta)
        signs = np.isinf(pressed).sum(axis=-1)
        slack = np.where((eta == 0) | np.isinf(pressed), 0.0, means - pressed)
        complementarity = (abs(slack) / unit).max(axis=-1, initial=0.0)
    gap_rounding = (abs(eta) * (rounding + 64 * EPS * spreads)).sum(axis=-1)
    gap = (eta * slack).sum(axis=-1) / (np.maximum(abs(divergence), 1.0) + gap_rounding / tol)
    return Certificate(
        feasibility, complementarity, signs, gap, normalisation, tol, misses, stationarity
    )


@dataclass(frozen=True, eq=False)
class Checked:
    """A distribution and its certificate. `p` is None when the outcomes are not in memory."""

    multipliers: Multipliers
    p: Array | None
    means: Array
    divergence: float  # Σ p log(p/h)
    certificate: Certificate


def log_probabilities(
    multipliers: Multipliers, caps: tuple[float, float] | None, chunk: Chunk
) -> Array:
    scores = chunk.features.times(multipliers.eta) - multipliers.log_partition
    return np.asarray((scores if caps is None else scores.clip(*caps)) + chunk.log_h)


def _measure(
    multipliers: Multipliers,
    caps: tuple[float, float] | None,
    glance: bool,
    p: Array | None,
    chunk: Chunk,
) -> tuple[float, Array]:
    """The sums that the certificate needs over one chunk, all over exp(peak)."""
    features = chunk.features
    if caps is None:
        peak, weights = exponentiate(chunk.log_weights(multipliers.eta))
        capped_divergence = 0.0
    else:
        ratios = (features.times(multipliers.eta) - multipliers.log_partition).clip(*caps)
        peak, weights = 0.0, np.exp(ratios + chunk.log_h)
        capped_divergence = float(np.dot(weights, ratios))
    if p is not None:
        p[chunk.span] = weights
    total, first = weights.sum(), features.transposed_times(weights)
    if features.indicators:
        seen = [total], first, first
    elif glance:
        head = slice(0, features.height // GLANCED_SHARE)
        part, weights = features.rows(head), weights[head]
        seen = [weights.sum()], part.transposed_times(weights), part.squares(weights)
    else:
        seen = [total], first, features.squares(weights)
    return peak, np.concatenate([[total, capped_divergence], seen[0], first, *seen[1:]])


def certify(program: Program, multipliers: Multipliers, tol: float) -> Checked:
    rows = program.rows
    if rows.count * rows.entries_per_row > GLANCE_ABOVE:
        checked = _certify(program, multipliers, tol, glance=True)
        if not checked.certificate.residual > tol:
            return checked
    return _certify(program, multipliers, tol, glance=False)


def _certify(program: Program, multipliers: Multipliers, tol: float, *, glance: bool) -> Checked:
    rows, eta = program.rows, multipliers.eta
    p = np.empty(rows.count) if isinstance(rows, LocalRows) else None
    parts = rows.map(partial(_measure, multipliers, program.caps, glance, p))
    peak, scales = exponentiate(np.array([peak for peak, _ in parts]))
    sums = scales @ np.array([part for _, part in parts])
    total, divergence, seen = sums[:3]
    means, seen_first, seen_second = sums[3:].reshape(3, -1) / total
    spreads = np.sqrt(np.maximum(seen_second - means * (2 * seen_first - means * seen / total), 0))
    normalisation = abs(total - 1)
    if program.caps is None:
        multipliers = Multipliers(eta, peak + float(np.log(total)))
        divergence, normalisation = eta @ means - multipliers.log_partition, 0.0
        if isinstance(rows, LocalRows) and p is not None:
            for chunk, scale in zip(rows.chunks, scales / total, strict=True):
                p[chunk.span] *= scale
    certificate = judge(
        program.targets, eta, means, spreads, divergence, tol,
        normalisation=normalisation, terms=rows.count,
    )  # fmt: skip
    return Checked(multipliers, p, means, float(divergence), certificate)


def certify_many(
    outcomes: Chunk, targets: Targets, eta: Array, tol: float
) -> tuple[Array, Certificate]:
    """A, and the certificate, for a batch of problems on the same outcomes: one a row."""
    features = outcomes.features.dense()
    scores = eta @ features.T + outcomes.log_h
    peaks = scores.max(axis=1)
    weights = np.exp(scores - peaks[:, None], out=scores)
    totals = weights.sum(axis=1)
    means, squares = (weights @ terms / totals[:, None] for terms in (features, features**2))
    log_partitions = peaks + np.log(totals)
    spreads = np.sqrt(np.maximum(squares * (1 - 64 * EPS) - means**2, 0.0))
    divergences = (eta * means).sum(axis=1) - log_partitions
    return log_partitions, judge(targets, eta, means, spreads, divergences, tol)
