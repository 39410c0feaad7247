"""Cheap evidence that an answer lies inside the feasible set, and which constraints are idle.

On a face, Newton's method also drives the residuals to nothing, by making some outcomes nearly
impossible. The covariance is then nearly singular, so a sound covariance rules a face out.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import EPS, NOISE_MARGIN, ROUNDOFF, Array
from maxent.core.cliques import Consistent
from maxent.core.dual import Detail, dual_of
from maxent.core.program import Multipliers, Program, Proposal
from maxent.core.tolerances import (
    DEFAULT_TOL,
    FAINT,
    INDEPENDENT,
    MOMENT_ROUNDING,
    ROUGH_TOL,
    SOLVE_ROUNDING,
    SUM_ROUNDING,
    VANISHED,
)
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows
from maxent.solvers.scaling import quickest

SAFETY = 30
FEW_HARD = 30


def tight(program: Program, eta: Array, means: Array, variances: Array) -> Array:
    """The hard constraints that sit on a bound, equalities first."""
    targets = program.targets
    if targets.all_equal and not targets.any_soft:
        return np.arange(len(variances))
    room = np.minimum(means - targets.lower, targets.upper - means)
    near = ROUGH_TOL * np.sqrt(variances) + DEFAULT_TOL * program.extent
    close = room <= near + targets.resolution(means)
    chosen = np.flatnonzero((targets.softness == 0) & (close | (eta != 0)))
    return np.asarray(chosen[np.argsort(~targets.equal[chosen], kind="stable")])


def least_variance(covariance: Array, chosen: Array) -> float:
    """Of any blend of the chosen features, each scaled to variance 1."""
    if len(chosen) < len(covariance) or (np.diff(chosen) < 0).any():
        covariance = covariance[chosen][:, chosen]
    variances = covariance.diagonal()
    if not (variances.min(initial=1.0) > VANISHED and np.isfinite(covariance).all()):
        return 0.0
    spreads = np.sqrt(variances)
    return float(np.linalg.eigvalsh(covariance / (spreads[:, None] * spreads)).min(initial=np.inf))


@dataclass(frozen=True, eq=False)
class Redundancy:
    """Features that are, on every allowed outcome, a constant plus earlier features."""

    implied: Array
    combinations: Array  # a row for each: weights that make a constant, 1 on the implied feature
    constants: Array

    def settle(self, program: Program, proposal: Proposal) -> Proposal:
        """The same distribution, with η = 0 for each implied feature where signs permit."""
        eta, level, equal = proposal.eta, proposal.level, program.targets.equal
        for feature, weights, constant in zip(
            self.implied, self.combinations, self.constants, strict=True
        ):
            moved = eta - eta[feature] * weights
            if (equal | (moved * eta > 0) | (moved == 0) | (weights == 0)).all():
                eta, level = (
                    moved,
                    level - eta[feature] * constant * program.normaliser.totals.any(),
                )
        return replace(proposal, eta=eta, level=level, implied=tuple(self.implied.tolist()))


class Curvature(NamedTuple):
    """Of the tight constraints that no others imply."""

    chosen: Array
    variances: Array
    least: float  # the variance of any blend of them, each scaled to variance 1
    rounding: Array

    def rules_out_faces(self, program: Program, misses: Array) -> bool:
        """A score d·φ that can only fall short of its target has variance at most miss × range."""
        chosen = self.chosen
        if not (len(chosen) and self.least > 0):
            return not len(chosen)
        spreads, extent = np.sqrt(self.variances[chosen]), program.extent[chosen]
        miss = ((abs(misses) + self.rounding)[chosen] / spreads).max() + 64 * EPS
        reach = (np.where(extent > 0, extent, 1.0) / spreads).max() * np.sqrt(len(chosen))
        return bool(self.least > SAFETY * miss * max(reach, 1.0))


def settle_redundancy(program: Program, proposal: Proposal) -> tuple[Proposal, Curvature | None]:
    """Without a Hessian, the proposal stays as it is."""
    if proposal.hessian is None or proposal.gradient is None:
        return proposal, _of_few_hard_targets(program, proposal)
    covariance = dual_of(program).covariance(proposal.hessian)
    means, variances = proposal.gradient[: len(covariance)], abs(covariance.diagonal())
    chosen, noise = tight(program, proposal.eta, means, variances), program.noise(means, variances)
    least = least_variance(covariance, chosen)
    if not least > INDEPENDENT + SAFETY * ((noise + ROUNDOFF * means**2) / variances)[chosen].sum():
        proposal = find_redundancy(program, means, covariance, chosen).settle(program, proposal)
        if proposal.implied:
            chosen = chosen[~np.isin(chosen, proposal.implied)]
            least = least_variance(covariance, chosen)
    rounding = program.targets.resolution(means) + np.sqrt(noise)
    return proposal, Curvature(chosen, variances, least, rounding)


def _of_few_hard_targets(program: Program, found: Proposal) -> Curvature | None:
    """Only hard targets make faces, and among thousands of soft ones they may be a handful."""
    hard, width, rows = program.targets.hard, program.rows.width, program.rows
    few = 0 < len(hard) <= min(FEW_HARD, width - 1) and isinstance(rows, LocalRows)
    if not few or found.gradient is None or program.normaliser.capped:
        return None

    def alone(chunk: Chunk) -> Chunk:
        columns = [chunk.features.times(1.0 * (np.arange(width) == at)) for at in hard]
        return Chunk(Dense(np.array(columns).T), chunk.log_weights(found.eta), groups=chunk.groups)

    own = Program(rows.changed(alone), program.targets.take(hard), program.normaliser)
    covariance, variances = dual_of(own).at(np.zeros(len(hard)), Detail()).hessian, np.zeros(width)
    if (
        covariance is None
        or not (least := least_variance(covariance, np.arange(len(hard)))) > INDEPENDENT
    ):
        return None
    variances[hard] = covariance.diagonal()
    noise = program.noise(found.gradient, variances)
    return Curvature(
        hard, variances, least, program.targets.resolution(found.gradient) + noise**0.5
    )


def survives_lifting(
    program: Program, found: Proposal, misses: Array, tol: float, p: Array | None = None
) -> bool:
    """Without a Hessian: raise the nearly empty outcomes, solve again, and see if they stay up."""
    rows, normaliser = program.rows, program.normaliser
    hard = program.targets.hard
    worst = (abs(misses) / np.where(program.extent > 0, program.extent, 1.0))[hard].max(initial=0.0)
    floor = np.log(100 * worst + SUM_ROUNDING)

    def shortfalls(at: Multipliers, chunk: Chunk) -> Array:
        return np.where(chunk.log_h > -np.inf, (floor - at.log_p(normaliser, chunk)).clip(0), 0.0)

    def deepest(at: Multipliers, within: Program) -> float:
        return float(max(within.rows.map(lambda chunk: shortfalls(at, chunk).max())))

    if not len(hard) or (p is not None and p.min() > np.exp(floor)) or deepest(found, program) == 0:
        return True
    raised = rows.changed(lambda chunk: chunk.with_prior(chunk.log_h + shortfalls(found, chunk)))
    lifted = replace(program, rows=raised)
    again = quickest(lifted, tol, found)
    if normaliser.is_conditional:
        again = replace(again, level=normaliser.prior_level(raised, again.eta))
    return again.settled and deepest(again, lifted) < 2


def find_redundancy(program: Program, means: Array, covariance: Array, chosen: Array) -> Redundancy:
    """Eliminate features in order, then confirm on the outcomes what the covariance suggests."""
    width = program.rows.width
    left = covariance[chosen][:, chosen]
    resolution = program.targets.resolution(means)
    stored = program.noise(means, abs(covariance.diagonal()))
    noise = (resolution**2 + MOMENT_ROUNDING * means**2 + stored)[chosen]
    floors = SOLVE_ROUNDING * abs(left.diagonal()) + noise
    weights, implied = np.eye(len(chosen)), []
    for at in range(len(chosen)):
        if left[at, at] <= floors[at] + weights[at] ** 2 @ noise:
            implied.append(at)
            continue
        shares = left[at + 1 :, at] / left[at, at]
        left[at + 1 :, at + 1 :] -= shares[:, None] * left[at, at + 1 :]
        weights[at + 1 :] -= shares[:, None] * weights[at]
    combinations = np.zeros((len(implied), width))
    combinations[:, chosen] = weights[implied]
    sizes = abs(combinations) * (program.extent + abs(means) + (program.extent == 0))
    faint = MOMENT_ROUNDING + NOISE_MARGIN * program.targets.precision.max(initial=0.0)
    combinations[sizes < faint * sizes.max(axis=1, keepdims=True, initial=0.0)] = 0.0

    room = SOLVE_ROUNDING * program.extent + 2 * resolution + ROUNDOFF * abs(means) + stored**0.5

    def is_constant(combination: Array) -> bool:
        if isinstance(normaliser := program.normaliser, Consistent):
            scores = program.local.features.times(combination)
            width = sum(normaliser.best(side * scores, program.local)[0] for side in (-1, 1))
            return bool(width <= 2 * abs(combination) @ room)
        strays = program.rows.map(
            partial(_stray, combination, program.targets.precision, float(combination @ means))
        )
        return bool(max(strays) <= abs(combination) @ room)

    confirmed = np.ones(len(implied), dtype=bool)
    # One pass on an arbitrary blend usually confirms them all.
    blend = np.sqrt(np.arange(len(implied)) + 2.0) / (abs(combinations) @ room + FAINT)
    if implied and not is_constant(blend @ combinations):
        confirmed = np.array([is_constant(row) for row in combinations])
    combinations = combinations[confirmed]
    return Redundancy(chosen[implied][confirmed], combinations, combinations @ means)


def _stray(combination: Array, precision: Array, level: Any, chunk: Chunk) -> float:
    """The furthest that the combination is from its level, beyond what rounding explains."""
    scores = chunk.features.times(combination)
    if chunk.groups:  # each has a constant of its own
        level = chunk.groups.spread(
            chunk.groups.peaks(np.where(chunk.log_h > -np.inf, scores, -np.inf))
        )
    distances = abs(scores - level)
    if precision.any():
        rounding = chunk.features.absolute_times(abs(combination) * precision)
        distances -= NOISE_MARGIN * (rounding + chunk.rounding_times(combination))
    if chunk.log_prior is not None:
        distances[chunk.log_prior == -np.inf] = 0.0
    return float(distances.max(initial=0.0))
