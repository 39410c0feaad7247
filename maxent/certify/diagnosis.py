"""Why a search did not end well: the targets are out of reach, or on the edge of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from maxent.arrays import EPS, Array
from maxent.certify.hull import MOST_ROUNDS, Clusters, Hull, LinearProgramError, Optimum
from maxent.certify.proofs import Finding, examine, fill_greedily, probability_bounds
from maxent.core.direction import Direction
from maxent.core.program import Program
from maxent.features.rows import Chunk

LARGEST_MINIMISED = 300  # constraints; each costs a linear program to test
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
    def __init__(self, program: Program, hint: Array | None = None) -> None:
        self.program = program
        self.hint = hint if hint is not None and np.isfinite(hint).all() else None
        self.hard = program.targets.hard

    @cached_property
    def hull(self) -> Hull:
        return Hull(self.program)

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
        try:
            found, closest = self._separate(self.hard)
            return found or self._face(closest.moments)
        except LinearProgramError:
            return None

    def refute(self, kept: Array) -> Finding | None:
        """A checked proof that the kept targets conflict."""
        try:
            return self._separate(kept)[0] if len(kept) else None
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
            capped = self.program.caps is not None
            if not capped and self.hull.columns.grow(optimum.prices, halfway):
                continue
            finding = examine(self.program, optimum.prices)
            if finding and finding.infeasible:
                return finding, optimum
            if not self.hull.grow(optimum):
                break
        return None, optimum

    def _face(self, feasible: Array) -> Finding | None:
        """Push a feasible point towards a distribution with no zeros; a face is what stops it."""
        caps, held = self.program.caps, np.zeros(0, dtype=bool)
        if caps is not None and caps[0] > -np.inf:
            return None
        for _ in range(len(self.hard) + 1):
            heading = self._anchor(held) - feasible
            optimum = self.hull.furthest(self.hull.targets, self.hard, heading, (-1.0, 1e-3))
            if -optimum.value > 1e-6:
                return None
            findings = (examine(self.program, d) for d in self._polished(optimum))
            finding = next(filter(None, findings), None)
            if finding is None or finding.infeasible or finding.cuts:
                return finding
            scores, error = finding.direction.scores(self.program.local.allowed())
            at_cap = scores - 16 * error > finding.direction.level
            held = at_cap | held if len(held) else at_cap
        return None

    def _anchor(self, held: Array) -> Array:
        """The moments of a distribution that leaves no outcome empty, and `held` at their caps."""
        if self.program.caps is None:
            sums = np.sum(self.program.rows.map(_count_and_sums), axis=0)
            return np.asarray(sums[1:] / sums[0])
        outcomes = self.program.local.allowed()
        _, most = probability_bounds(outcomes.log_h, self.program.caps)
        fixed = most * held if len(held) else most * 0
        p = fixed + (most - fixed) * (1 - fixed.sum()) / (most - fixed).sum()
        return outcomes.features.transposed_times(p)

    def _polished(self, optimum: Optimum) -> Iterator[Array]:
        """The prices, then versions made exact on the outcomes that they nearly touch."""
        scale = self.hull.scale
        scaled = optimum.prices * scale
        used = abs(scaled) > 1e-11 * abs(scaled).max()
        yield optimum.prices * used
        columns = self.hull.columns.features
        if columns.shape[0] * used.sum() > LARGEST_POLISHED or self.program.caps is not None:
            return
        pressed = self.hull.targets.pressed(optimum.prices)[used]
        if not np.isfinite(pressed).all() or not used.any():
            return
        offsets = (columns[:, np.flatnonzero(used)].toarray() - pressed) / scale[used]
        sizes = abs(offsets) @ abs(scaled[used])
        for closeness in (1e-11, 1e-8):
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
        if len(suspects(proof)) > LARGEST_MINIMISED:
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
        if self.program.caps is None or self.program.caps[1] == np.inf:
            return None
        floor, cap = self.program.caps
        outcomes = self.program.local.allowed()
        ceiling = -float(outcomes.log_h.min())
        search = Diagnosis(self.program)
        assert isinstance(search.hull.columns, Clusters)
        for _ in range(MOST_ROUNDS):
            search.hull.columns.caps = (floor, cap)
            optimum = search.hull.nearest(self.hard)
            finding = examine(replace(self.program, caps=(floor, cap)), optimum.prices)
            if not (finding and finding.infeasible):
                break
            raised = _cap_that_reaches(finding.direction, outcomes, floor, cap, ceiling)
            if raised is None:
                return None
            cap, gained = raised, raised - cap
            if gained < 1e-10:
                break
        return cap


def _count_and_sums(chunk: Chunk) -> Array:
    allowed = (chunk.log_h > -np.inf).astype(float)
    return np.append(allowed.sum(), chunk.features.transposed_times(allowed))


def _cap_that_reaches(
    direction: Direction, outcomes: Chunk, floor: float, low: float, high: float
) -> float | None:
    from scipy.optimize import brentq

    scores, error = direction.scores(outcomes)
    order = np.argsort(-scores)
    scores, log_h = (scores + error)[order], outcomes.log_h[order]

    def reach(cap: float) -> float:
        return float(fill_greedily(scores, *probability_bounds(log_h, (floor, cap)))[0] @ scores)

    if low >= high or reach(high) < 0:
        return None
    return low if reach(low) >= 0 else float(brentq(reach, low, high, xtol=8 * EPS))
