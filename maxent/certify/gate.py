"""The one gate. It takes the program as it was stated, and trusts no step in between.

A solver hands over only η, the origin that it measured from, and a direction for each face. The
gate proves each face again, makes p from η itself, and judges that very p.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from maxent.arrays import EPS, Array
from maxent.certify.certificate import Certificate, judge
from maxent.certify.elimination import eliminated
from maxent.certify.proofs import examine
from maxent.core.cliques import Consistent
from maxent.core.direction import Direction
from maxent.core.normalisers import GroupTotals, Normaliser
from maxent.core.program import Multipliers, Program, Proposal, Targets
from maxent.features.block import indicator_deviations
from maxent.features.dense import Dense
from maxent.features.factored import Factored
from maxent.features.rows import Chunk, LocalRows, exponentiate

GLANCED_SHARE = 4  # a lower bound on each unit, from one outcome in this many, usually suffices
GLANCE_ABOVE = 200_000  # entries
TERM_ULPS = 16  # of the terms of a feature, whose sum may cancel
_LEARNED = [field.name for field in fields(Proposal) if field.kw_only]


@dataclass(frozen=True, eq=False, kw_only=True)
class Checked(Proposal):
    """A distribution and its certificate."""

    targets: Targets
    means: Array
    divergence: float  # Σ p log(p/h)
    certificate: Certificate
    program: Program | None = None  # as it was judged; None for a closed form
    p: Array | None = None  # None unless the outcomes are in memory
    faces: tuple[Direction, ...] = ()
    emptied: int = 0  # outcomes that those force to zero
    exponential: bool = True  # False when further convex constraints bend p out of that form

    @property
    def passed(self) -> bool:
        return bool(self.certificate.passed)

    @property
    def posed(self) -> Program:
        assert self.program is not None
        return self.program

    def amended(self, **figures: Any) -> Self:
        """With more checks in its certificate."""
        return replace(self, certificate=replace(self.certificate, **figures))


class Gate:
    """For the stated program, measured from `origin`, on the faces that the directions prove."""

    def __init__(self, stated: Program, origin: Array, faces: Sequence[Direction] = ()) -> None:
        rows, shift = stated.rows, origin - stated.targets.origin
        if rows.is_small:
            moved = Dense(np.subtract(rows.pattern.dense(), shift, order="F"))
            rows = rows.changed(partial(replace, features=moved))
        elif shift.any():
            rows = rows.changed(partial(Chunk.moved, origin=shift))
        targets = stated.targets.moved(shift)
        self.program = replace(stated, rows=rows, targets=targets, survey=stated.surveyed)
        self.stated, self.faces, self.unproved = stated, tuple(faces), 0
        for face in faces:
            finding = examine(self.program, face.weights)
            if finding is None or finding.infeasible:
                self.unproved += 1
            else:
                self.program = finding.direction.face_of(self.program)
        self.emptied = stated.rows.allowed_count - self.program.rows.allowed_count if faces else 0

    def refutes(self, direction: Direction) -> bool:
        """Whether the direction proves the stated targets to be out of reach."""
        finding = examine(self.program, direction.weights)
        return finding is not None and finding.infeasible and not self.unproved

    def __call__(self, proposal: Proposal, tol: float) -> Checked:
        checked = certify(self.program, proposal, tol)
        if self.faces:
            checked = checked.amended(zeros=self.unproved)
            return replace(checked, faces=self.faces, emptied=self.emptied)
        return checked


def _centres(targets: Targets, eta: Array) -> Array:
    """The bound that each feature's deviation is measured from."""
    if targets.all_equal:
        return targets.lower
    pressed = targets.pressed(eta)
    return np.where((eta != 0) & np.isfinite(pressed), pressed, targets.centres)


class _Sums(NamedTuple):
    level: Any
    total: float
    divergence: float
    moments: Array
    masses: Array  # under each total


def _measure(
    found: Multipliers,
    normaliser: Normaliser,
    centres: Array,
    glance: bool,
    p: Array | None,
    chunk: Chunk,
) -> tuple[float, Array]:
    """The sums that the certificate needs over one chunk, all over exp(peak)."""
    ratios = normaliser.clip(normaliser.log_ratios(found.eta, found.level, chunk), chunk)
    peak, weights = exponentiate(ratios + chunk.log_h)
    if p is not None:
        p[chunk.span] = weights
    sums = _moments(weights, centres, glance, chunk), normaliser.gather(weights, chunk)
    return peak, np.concatenate([[weights.sum(), np.dot(weights, ratios)], *sums])


def _moments(weights: Array, centres: Array, glance: bool, chunk: Chunk) -> Array:
    """The features' sums, their deviations, and their rounding, one after another."""
    features = chunk.features
    first = features.transposed_times(weights)
    if features.indicators:
        deviations = indicator_deviations(first, weights.sum(), centres)
    else:
        head = chunk.head(1 / GLANCED_SHARE) if glance else slice(None)
        deviations = (features.rows(head) if glance else features).deviations(
            weights[head], centres
        )
    return np.concatenate([first, deviations, chunk.total_rounding(weights)])


def _summed(
    program: Program, found: Multipliers, centres: Array, glance: bool, p: Array | None
) -> _Sums:
    rows, normaliser, width = program.rows, program.normaliser, len(found.eta)
    parts = rows.map(partial(_measure, found, normaliser, centres, glance, p))
    peak, scales = exponentiate(np.array([peak for peak, _ in parts]))
    sums = scales @ np.array([part for _, part in parts])
    # Without caps, one total can be met exactly, whatever level was proposed.
    scale = 1 / sums[0] if normaliser.is_simplex else np.exp(peak)
    shift = peak + float(np.log(sums[0])) if normaliser.is_simplex else 0.0
    sums *= scale
    if isinstance(rows, LocalRows) and p is not None:
        for chunk, own in zip(rows.chunks, scales * scale, strict=True):
            p[chunk.span] *= own
    return _Sums(
        found.level + shift, sums[0], float(sums[1] - shift), *np.split(sums[2:], [3 * width])
    )


def _summed_in_groups(
    program: Program, found: Multipliers, centres: Array, glance: bool, p: Array | None
) -> _Sums:
    """So can a total in each group."""
    normaliser, eta = program.normaliser, found.eta
    assert isinstance(normaliser, GroupTotals)
    known = None if normaliser.whole else normaliser.prior_level(program.rows, eta)
    parts = program.rows.map(partial(_measure_groups, normaliser, eta, known, centres, glance, p))
    levels, masses = np.zeros((2, len(normaliser.totals)))
    for span, own_levels, own_masses, _ in parts:
        levels[span] = own_levels
        masses[span] += own_masses
    moments = reduce(np.add, (part[-1] for part in parts))
    return _Sums(
        levels, masses.sum(), float(eta @ moments[: len(eta)] - masses @ levels), moments, masses
    )


def _measure_groups(
    normaliser: GroupTotals,
    eta: Array,
    level: Any,
    centres: Array,
    glance: bool,
    p: Array | None,
    chunk: Chunk,
) -> tuple[slice, Array, Array, Array]:
    weights, levels = normaliser.conditional(eta, level, chunk)
    if p is not None:
        p[chunk.span] = weights
    return (
        chunk.grouping.span,
        levels,
        chunk.grouping.sums(weights),
        _moments(weights, centres, glance, chunk),
    )


def _summed_by_elimination(
    program: Program, found: Multipliers, centres: Array, glance: bool, p: Array | None
) -> _Sums:
    normaliser, cells, eta = program.normaliser, program.local, found.eta
    assert isinstance(normaliser, Consistent) and isinstance(cells.features, Factored)
    tree, factors = normaliser.tree, cells.features.factors
    level, logs, tables = eliminated(tree, cells.log_weights(eta))
    masses = cells.features.cells.transposed_times(tables)
    means, deviations = factors.transposed @ masses, factors.deviations(masses, 1.0, centres)
    rounding, compound = np.zeros(len(eta)), factors.compound
    if len(compound):  # a sum's mean deviation has no quick formula, but its variance bounds it
        variances = tree.variances(np.exp(logs), tables, cells.features.sparse()[:, compound])
        deviations[compound] = variances / abs(factors.extremes - centres).max(axis=0)[compound]
        sizes = abs(factors.transposed) @ masses
        rounding[compound] = ((TERM_ULPS * EPS + program.targets.precision) * sizes)[compound]
    totals = np.add.reduceat(tables, tree.starts[:-1])
    moments = np.concatenate([means, deviations, rounding])
    return _Sums(level, 1.0, float(eta @ means - level), moments, totals)


def certify(program: Program, proposal: Proposal, tol: float) -> Checked:
    rows = program.rows
    quick = rows.count * rows.entries_per_row <= GLANCE_ABOVE or isinstance(rows.pattern, Factored)
    for glance in (True, False)[quick:]:
        checked = _certify(program, proposal, tol, glance=glance)
        if not tol < checked.certificate.residual < np.inf or rows.pattern.indicators:
            break
    return checked


def _certify(program: Program, proposal: Proposal, tol: float, *, glance: bool) -> Checked:
    rows, eta, totals = program.rows, proposal.eta, program.normaliser.totals
    p = np.empty(rows.count) if isinstance(rows, LocalRows) else None
    centres = _centres(program.targets, eta) * bool(len(totals))
    summed = _summed_in_groups if program.normaliser.is_conditional else _summed
    if isinstance(program.normaliser, Consistent):
        summed, totals, p = _summed_by_elimination, np.ones(1), None
    level, total, divergence, moments, masses = summed(program, proposal, centres, glance, p)
    means, deviations, rounding = moments.reshape(3, -1) / (total if len(totals) else 1.0)
    certificate = judge(
        program.targets, eta, means, deviations, divergence, tol, rounding=rounding,
        normalisation=abs(masses / totals - 1).max(initial=0.0), terms=rows.count,
    )  # fmt: skip
    if not len(totals):  # log p is rounded by its mean over the mass, which is then not 1
        each = {name: getattr(certificate, name) / total for name in ("stationarity", "noise")}
        certificate = replace(certificate, **each)
    learned = {name: getattr(proposal, name) for name in _LEARNED}
    return Checked(
        eta, level, targets=program.targets, means=means, divergence=divergence,
        certificate=certificate, program=program, p=p, **learned,
    )  # fmt: skip


def without_empty_levels(features: Array, log_h: Array, targets: Array) -> Array:
    """log h for a batch, less the outcomes that a target of zero on an indicator rules out."""
    empty = (targets == 0) & (features.min(axis=0) >= 0)
    return np.where(empty @ features.T > 0, -np.inf, log_h) if empty.any() else log_h


def batch_probabilities(features: Array, log_h: Array, eta: Array) -> tuple[Array, Array]:
    """p and A for a batch of problems on the same outcomes: one a row."""
    scores = eta @ features.T + log_h
    peaks = scores.max(axis=1)
    weights = np.exp(scores - peaks[:, None], out=scores)
    totals = weights.sum(axis=1)
    return np.divide(weights, totals[:, None], out=weights), peaks + np.log(totals)


def certify_many(
    outcomes: Chunk, log_h: Array, targets: Targets, eta: Array, tol: float
) -> tuple[Array, Array, Certificate]:
    """p, A and the certificate for such a batch. `log_h` has a row a problem, or one for all."""
    features = outcomes.features.dense()
    p, log_partitions = batch_probabilities(features, log_h, eta)
    means = p @ features
    deviations = indicator_deviations(means, 1.0, targets.lower)
    for at, column in enumerate(() if outcomes.features.indicators else features.T):
        deviations[:, at] = np.einsum("ij,ij->i", p, abs(column - targets.lower[:, at, None]))
    rounding = np.zeros(eta.shape)
    for at, errors in outcomes.rounding.items():
        rounding[:, at] = p @ errors
    divergences = (eta * means).sum(axis=1) - log_partitions
    certificate = judge(targets, eta, means, deviations, divergences, tol, rounding=rounding)
    return p, log_partitions, certificate


def certify_primal(base: Checked, p: Array, bound: float, violation: float, tol: float) -> Checked:
    """Judge a p that is not exponential: it must be feasible, and its objective near `bound`."""
    targets, outcomes, kept = base.targets, base.posed.local, p > 0
    means, ratios = outcomes.features.transposed_times(p), np.log(p[kept]) - outcomes.log_h[kept]
    divergence = float(p[kept] @ ratios)
    gap = (divergence + targets.penalty(means) - bound) / max(abs(divergence), 1.0)
    least, most = np.nan_to_num(base.posed.normaliser.bounds(outcomes))
    hard = judge(
        targets.only(targets.softness == 0), means * 0, means,
        outcomes.features.deviations(p, targets.nearest(means)), divergence, tol,
        rounding=outcomes.total_rounding(p), normalisation=abs(p.sum() - 1),
    )  # fmt: skip
    feasibility = max(hard.feasibility, violation, float(abs(p.clip(least, most) - p).max()))
    checked = replace(base, p=p, means=means, divergence=divergence, exponential=False)
    return replace(checked, certificate=replace(hard, feasibility=feasibility, gap=gap))
