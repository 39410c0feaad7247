"""Why a search did not end well: the targets are out of reach, or on the edge of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from maxent.arrays import EPS, Array
from maxent.certify.hull import (
    MOST_ROUNDS,
    Clusters,
    Hull,
    LinearProgramError,
    Optimum,
    has_many_groups,
)
from maxent.certify.proofs import Finding, examine, reach
from maxent.certify.separation import WIDEST, exact_face, has_rows, suggested_faces
from maxent.core.direction import CLEARLY, Direction
from maxent.core.dual import dual_of
from maxent.core.normalisers import Normaliser
from maxent.core.program import Program
from maxent.core.tolerances import INSIDE, LP_FEASIBILITY, SOLVE_ROUNDING, TOUCHING
from maxent.features.rows import Chunk

LARGEST_MINIMISED = 300  # constraints; each costs a linear program to test
MOST_BESIDE_GROUPS = 12  # constraints; beside many groups, a linear program takes rounds for each
MOST_FOR_PROGRAMS = 100  # constraints; for more, the search is asked first where it was heading
LARGEST_POLISHED = 4_000_000  # entries


def screen(program: Program) -> Finding | None:
    """Compare each target with the range of its own feature."""
    targets, (least, greatest) = program.targets, program.rows.extremes
    hard = targets.softness == 0
    above, below = targets.lower - greatest, least - targets.upper
    sides = np.where(above > below, 1.0, -1.0)
    excess = np.where(hard, np.maximum(above, below), -np.inf)
    rounding = targets.resolution(np.where(sides > 0, greatest, least))
    for feature in np.flatnonzero(excess > rounding)[:4]:
        if finding := examine(program, sides * (np.arange(len(sides)) == feature)):
            return finding
    touching = (abs(excess) <= rounding) & (greatest - least > 4 * rounding)
    if not touching.any():
        return None
    first = np.arange(len(sides)) == touching.argmax()
    together = examine(program, sides * touching / np.where(touching, greatest - least, 1.0))
    return together or examine(program, sides * first)


class Diagnosis:
    def __init__(
        self, program: Program, hint: Array | None = None, path: Sequence[Array] = ()
    ) -> None:
        self.program, self.path = program, path
        self.hint = hint if hint is not None and np.isfinite(hint).all() else None
        self.hard = program.targets.hard

    @cached_property
    def hull(self) -> Hull:
        return Hull(self.program)

    @property
    def is_thorough(self) -> bool:
        """Whether linear programs can be afforded."""
        return not has_many_groups(self.program) or len(self.hard) <= MOST_BESIDE_GROUPS

    def finding(self) -> Finding | None:
        """A checked proof of infeasibility, or of a face. None if the targets lie inside."""
        if not len(self.hard):
            return None
        found = screen(self.program)
        if found and (found.infeasible or found.cuts):
            return found
        found = None if self.hint is None else examine(self.program, self.hint)
        if found and found.infeasible:
            return found
        wide = self.program.normaliser.is_simplex and len(self.hard) > MOST_FOR_PROGRAMS
        if (wide or has_rows(self.program)) and self.hint is not None:
            directions = suggested_faces(self.program, self.hint, self.path)
            if found := found or next(
                filter(None, (examine(self.program, d) for d in directions)), None
            ):
                return found
        if not self.is_thorough:
            return None
        try:
            found, closest = self._separate(self.hard)
            return found or self._face(closest.moments)
        except LinearProgramError:
            return None

    def refute(self, kept: Array) -> Finding | None:
        """A checked proof that the kept targets conflict."""
        try:
            affordable = self.is_thorough or len(kept) <= MOST_BESIDE_GROUPS
            return self._separate(kept)[0] if len(kept) and affordable else None
        except LinearProgramError:
            return None

    def _separate(self, kept: Array) -> tuple[Finding | None, Optimum]:
        for _ in range(MOST_ROUNDS):
            optimum = self.hull.closest(kept)
            if optimum.value <= 0:
                break
            demanded = Direction.of(self.program, optimum.prices).demanded
            # Outcomes that undo half of the miss come first; without any, the proof may be done.
            halfway = (optimum.level + demanded) / 2
            simplex = self.program.normaliser.is_simplex
            if simplex and self.hull.columns.grow(optimum.prices, halfway):
                continue
            finding = examine(self.program, optimum.prices)
            if finding and finding.infeasible:
                return finding, optimum
            if not self.hull.grow(optimum):
                break
        return None, optimum

    def _face(self, feasible: Array) -> Finding | None:
        """Push a feasible point towards a distribution with no zeros; a face is what stops it."""
        normaliser, held = self.program.normaliser, np.zeros(1, dtype=bool)
        if normaliser.floored:
            return None
        for _ in range(len(self.hard) + 1):
            heading = self._anchor(held) - feasible
            optimum = self.hull.furthest(self.hull.targets, self.hard, heading, (-1.0, INSIDE**0.5))
            if -optimum.value > INSIDE:
                return None
            findings = (examine(self.program, d) for d in self._polished(optimum))
            finding = next(filter(None, findings), None)
            if finding is None or finding.infeasible or finding.cuts:
                return finding
            scores, error = finding.direction.scores(outcomes := self.program.local.allowed())
            level = normaliser.spread(finding.direction.level, outcomes)
            held = held | (scores - CLEARLY * error > level)
        return None

    def _anchor(self, held: Array) -> Array:
        """The moments of a distribution that leaves no outcome empty, and `held` at their caps."""
        normaliser = self.program.normaliser
        if has_rows(self.program):
            return dual_of(self.program.evened()).at(0 * self.program.extent, None).gradient
        if normaliser.is_simplex:
            sums = np.sum(self.program.rows.map(_count_and_sums), axis=0)
            return np.asarray(sums[1:] / sums[0])
        outcomes = self.program.local.allowed()
        most = normaliser.bounds(outcomes)[1]
        inside = normaliser.interior(most * held, most * ~held, outcomes)
        return outcomes.features.transposed_times(inside)

    def _polished(self, optimum: Optimum) -> Iterator[Array]:
        """The prices, then versions made exact on the outcomes that they nearly touch."""
        scale = self.hull.scale
        scaled = optimum.prices * scale
        used = abs(scaled) > SOLVE_ROUNDING * abs(scaled).max()
        yield optimum.prices * used
        if has_rows(self.program) and self.program.rows.width <= WIDEST:
            gaps = (closeness * abs(scaled).sum() for closeness in TOUCHING)
            exact_ = (exact_face(self.program, optimum.prices, gap) for gap in gaps)
            yield from (own for own in exact_ if own is not None)
        columns = self.hull.columns.features
        too_large = columns.shape[0] * used.sum() > LARGEST_POLISHED
        if too_large or not self.program.normaliser.is_simplex:
            return
        pressed = self.hull.targets.pressed(optimum.prices)[used]
        if not np.isfinite(pressed).all() or not used.any():
            return
        offsets = (columns[:, np.flatnonzero(used)].toarray() - pressed) / scale[used]
        sizes = abs(offsets) @ abs(scaled[used])
        for closeness in TOUCHING:
            near = abs(offsets @ scaled[used]) < closeness * np.maximum(sizes, abs(scaled).max())
            touching = offsets[near] / np.maximum(abs(offsets[near]).max(axis=1), 1)[:, None]
            exact = scaled * used
            for _ in range(2):
                error = touching @ exact[used]
                exact[used] -= np.linalg.lstsq(touching, error, rcond=closeness)[0]
            if abs(exact).max() > abs(scaled).max() / 2:
                yield exact / scale

    def minimise(self, proof: Finding, owners: Array) -> tuple[Finding, bool]:
        """A proof that uses no constraint needlessly, and whether that was shown.

        `owners` gives the constraint of each feature; they stay or go together.
        """

        def suspects(finding: Finding) -> list[int]:
            weights = abs(finding.direction.weights) * self.hull.scale
            order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
            return list(dict.fromkeys(owners[order].tolist()))

        def refute(chosen: list[int]) -> Finding | None:
            return self.refute(self.hard[np.isin(owners[self.hard], chosen)])

        if len(set(owners[proof.direction.weights != 0])) == 1:
            return proof, True
        size, ranked = 2, suspects(proof)
        while size < min(len(ranked), LARGEST_MINIMISED):
            if smaller := refute(ranked[:size]):
                proof = smaller
                break
            size *= 2
        if len(suspects(proof)) > (LARGEST_MINIMISED if self.is_thorough else MOST_BESIDE_GROUPS):
            return proof, False
        needed: set[int] = set()
        while untested := [owner for owner in suspects(proof) if owner not in needed]:
            smaller = refute([owner for owner in suspects(proof) if owner != untested[-1]])
            if smaller:
                proof = smaller
            else:
                needed.add(untested[-1])
        return proof, True

    def smallest_cap(self) -> float | None:
        """The least log cap under which the targets can be met; None if no cap is enough."""
        search, outcomes = Diagnosis(self.program), self.program.local.allowed()
        columns = search.hull.columns
        if not isinstance(columns, Clusters) or columns.normaliser.ceiling == np.inf:
            return None
        for _ in range(MOST_ROUNDS):
            normaliser, optimum = columns.normaliser, search.hull.nearest(self.hard)
            finding = examine(replace(self.program, normaliser=normaliser), optimum.prices)
            if not (finding and finding.infeasible):
                break
            raised = _cap_that_reaches(finding.direction, outcomes, normaliser)
            if raised is None:
                return None
            columns.normaliser = replace(normaliser, ceiling=raised)
            if raised - normaliser.ceiling < LP_FEASIBILITY:
                break
        return columns.normaliser.ceiling


def _count_and_sums(chunk: Chunk) -> Array:
    allowed = (chunk.log_h > -np.inf).astype(float)
    return np.append(allowed.sum(), chunk.features.transposed_times(allowed))


def _cap_that_reaches(
    direction: Direction, outcomes: Chunk, normaliser: Normaliser
) -> float | None:
    scores = np.add(*direction.scores(outcomes))
    low = normaliser.ceiling
    high = -float(outcomes.log_h.min())
    order = np.argsort(-scores)
    scores, outcomes = scores[order], outcomes.rows(order)

    def best(cap: float) -> float:
        fullest = replace(normaliser, ceiling=cap).fill(scores, -direction.demanded, outcomes)[0]
        return float(fullest @ scores)

    if low >= high or best(high) < 0:
        return None
    return low if best(low) >= 0 else float(scipy.optimize.brentq(best, low, high, xtol=8 * EPS))


def smallest_widening(program: Program, units: Array) -> float | None:
    """The least t for which targets that are each widened by t·unit can be met; None if none is.

    Each proof of infeasibility shows how much more is needed, so a few of them reach it.
    """
    widening = 0.0
    for _ in range(MOST_ROUNDS):
        room = widening * units
        wider = program.with_targets(program.targets.shifted(-room, room))
        proof = screen(wider)
        if not (proof and proof.infeasible):
            proof = Diagnosis(wider).refute(wider.targets.hard)
        if proof is None:
            break
        if not (gain := abs(proof.direction.weights) @ units):
            return None
        low, high = reach(wider, proof.direction)[:2]
        widening -= (low + high) / 2 / gain
    return float(widening)
