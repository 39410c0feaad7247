"""The one gate. It takes the program as it was stated, and trusts no step in between.

A solver hands over only η, the origin that it measured from, and a direction for each face. The
gate proves each face again, makes p from η itself, and judges that very p.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.certify.certificate import Certificate, judge
from maxent.certify.proofs import examine
from maxent.core.direction import Direction
from maxent.core.program import Multipliers, Program, Targets
from maxent.features.block import indicator_deviations
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows, exponentiate

GLANCED_SHARE = 4  # a lower bound on each unit, from one outcome in this many, usually suffices
GLANCE_ABOVE = 200_000  # entries


@dataclass(frozen=True, eq=False)
class Checked:
    """A distribution and its certificate. `p` is None when the outcomes are not in memory."""

    multipliers: Multipliers
    p: Array | None
    means: Array
    divergence: float  # Σ p log(p/h)
    certificate: Certificate


def restated(
    stated: Program, origin: Array, faces: Sequence[Direction] = ()
) -> tuple[Program, int]:
    """The stated program from another origin and on these faces; and how many are not proved."""
    rows, shift = stated.rows, origin - stated.targets.origin
    if rows.is_small:
        rows = rows.changed(
            lambda c: replace(c, features=Dense(np.subtract(c.features.dense(), shift, order="F")))
        )
    elif shift.any():
        rows = rows.changed(partial(Chunk.moved, origin=shift))
    program = Program(rows, stated.targets.moved(shift), stated.caps, stated.centred.survey)
    unproved = 0
    for face in faces:
        finding = examine(program, face.weights)
        if finding is None or finding.infeasible:
            unproved += 1
        else:
            program = replace(program, rows=program.rows.changed(finding.direction.cut))
    return program, unproved


def _centres(targets: Targets, eta: Array) -> Array:
    """The bound that each feature's deviation is measured from."""
    if targets.all_equal:
        return targets.lower
    pressed = targets.pressed(eta)
    return np.where((eta != 0) & np.isfinite(pressed), pressed, targets.centres)


def _measure(
    multipliers: Multipliers,
    caps: tuple[float, float] | None,
    centres: Array,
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
        deviations = indicator_deviations(first, total, centres)
    elif glance:
        head = slice(0, features.height // GLANCED_SHARE)
        deviations = features.rows(head).deviations(weights[head], centres)
    else:
        deviations = features.deviations(weights, centres)
    sums: list[Any] = [[total, capped_divergence], first, deviations, chunk.total_rounding(weights)]
    return peak, np.concatenate(sums)


def certify(program: Program, multipliers: Multipliers, tol: float, unproved: int = 0) -> Checked:
    rows = program.rows
    for glance in (True, False)[rows.count * rows.entries_per_row <= GLANCE_ABOVE :]:
        checked = _certify(program, multipliers, tol, glance=glance)
        if not tol < checked.certificate.residual < np.inf or rows.pattern.indicators:
            break
    if unproved:
        return replace(checked, certificate=replace(checked.certificate, zeros=unproved))
    return checked


def _certify(program: Program, multipliers: Multipliers, tol: float, *, glance: bool) -> Checked:
    rows, eta = program.rows, multipliers.eta
    p = np.empty(rows.count) if isinstance(rows, LocalRows) else None
    centres = _centres(program.targets, eta)
    parts = rows.map(partial(_measure, multipliers, program.caps, centres, glance, p))
    peak, scales = exponentiate(np.array([peak for peak, _ in parts]))
    sums = scales @ np.array([part for _, part in parts])
    total, divergence = sums[:2]
    means, deviations, rounding = sums[2:].reshape(3, -1) / total
    normalisation = abs(total - 1)
    if program.caps is None:
        multipliers = Multipliers(eta, peak + float(np.log(total)))
        divergence, normalisation = eta @ means - multipliers.log_partition, 0.0
        if isinstance(rows, LocalRows) and p is not None:
            for chunk, scale in zip(rows.chunks, scales / total, strict=True):
                p[chunk.span] *= scale
    certificate = judge(
        program.targets, eta, means, deviations, divergence, tol,
        rounding=rounding, normalisation=normalisation, terms=rows.count,
    )  # fmt: skip
    return Checked(multipliers, p, means, float(divergence), certificate)


def batch_probabilities(outcomes: Chunk, eta: Array) -> tuple[Array, Array]:
    """p and A for a batch of problems on the same outcomes: one a row."""
    scores = eta @ outcomes.features.dense().T + outcomes.log_h
    peaks = scores.max(axis=1)
    weights = np.exp(scores - peaks[:, None], out=scores)
    totals = weights.sum(axis=1)
    return np.divide(weights, totals[:, None], out=weights), peaks + np.log(totals)


def certify_many(
    outcomes: Chunk, targets: Targets, eta: Array, tol: float
) -> tuple[Array, Certificate]:
    """A, and the certificate, for such a batch."""
    features, (p, log_partitions) = outcomes.features.dense(), batch_probabilities(outcomes, eta)
    means, deviations = p @ features, np.empty(eta.shape)
    for at, column in enumerate(features.T):
        deviations[:, at] = np.einsum("ij,ij->i", p, abs(column - targets.lower[:, at, None]))
    rounding = np.zeros(eta.shape)
    for at, errors in outcomes.rounding.items():
        rounding[:, at] = p @ errors
    divergences = (eta * means).sum(axis=1) - log_partitions
    return log_partitions, judge(
        targets, eta, means, deviations, divergences, tol, rounding=rounding
    )


def certify_primal(
    program: Program, p: Array, bound: float, violation: float, tol: float
) -> Checked:
    """Judge a p that is not exponential: it must be feasible, and its objective near `bound`."""
    targets, outcomes, nothing = program.targets, program.local, np.zeros(program.rows.width)
    means, kept = outcomes.features.transposed_times(p), p > 0
    log_ratios = np.log(p[kept]) - outcomes.log_h[kept]
    divergence = float(p[kept] @ log_ratios)
    gap = (divergence + targets.penalty(means) - bound) / max(abs(divergence), 1.0)
    if program.caps is not None:
        inside = np.exp(outcomes.log_h[kept] + log_ratios.clip(*program.caps))
        violation = max(violation, float(abs(inside - p[kept]).max()))
    deviations = outcomes.features.deviations(p, targets.nearest(means))
    hard = judge(
        targets.only(targets.softness == 0), nothing, means, deviations, divergence, tol,
        rounding=outcomes.total_rounding(p), normalisation=abs(p.sum() - 1),
    )  # fmt: skip
    certificate = replace(hard, feasibility=max(hard.feasibility, violation), gap=gap)
    return Checked(Multipliers(nothing, 0.0), p, means, divergence, certificate)
