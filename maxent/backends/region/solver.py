"""Solve on the nodes, fit the nodes to the answer, and repeat until neither moves."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, ROUNDOFF, TINY, Array
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.certify.diagnosis import Diagnosis
from maxent.certify.gate import Checked, certify
from maxent.certify.proofs import Finding, examine, reach
from maxent.core.direction import Direction
from maxent.core.program import Multipliers, Program, Proposal
from maxent.core.tolerances import ACCURACY, CAPPED_MARGIN, LONGEST_STEP, SIMPLE_RATIO, VANISHED
from maxent.errors import ProblemError
from maxent.language.logarithm import refuse_underflow
from maxent.quadrature.adaptation import Adapted, adapt, too_large
from maxent.quadrature.coverage import Covered, cover
from maxent.quadrature.escape import can_carry, carried, level_rays, without_leaders
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.refinement import estimate_error, split
from maxent.quadrature.separation import Separation, check_separation
from maxent.quadrature.tails import Rays, Tails, open_sides

MOST_GRIDS = 80
MOST_FRUITLESS = 60_000
FIRST_GROWTH = 8.0
NOT_MET = "the targets cannot be met"
NOT_ATTAINED = "no distribution reaches the best entropy"


@dataclass(eq=False)
class NoFiniteSumError(Exception):
    """A(η) is infinite for every η. `ray` is one along which nothing holds the density down."""

    ray: int


@dataclass(eq=False)
class EscapeError(Exception):
    """The supremum needs moments carried off to an end. `means` are those of its limit.

    `features` has how much of each is carried. If `beyond` is finite, a maximum does exist, but
    with a mass so small and so far out, near there, that float64 cannot hold it.
    """

    features: Array
    means: Array | None
    ray: int
    limit: Multipliers | None = None
    beyond: float = np.inf


@dataclass(eq=False)
class NoDensityError(Exception):
    """`proof` holds at every point. If it only `just` does, point masses would meet the targets."""

    grid: Grid
    integrand: Integrand
    proof: Finding
    just: bool


class OnGrid(NamedTuple):
    integrand: Integrand
    grid: Grid
    checked: Checked
    proved: bool  # False if part of the region was only sampled
    pinned: bool = False  # whether η came from a problem with fewer targets, and must stay


def finer_everywhere(grid: Grid) -> Grid:
    return split(grid, {name: panels.far > 0 for name, panels in grid.panels.items()})


def _in_simple_ratios(program: Program, proof: Finding) -> Finding:
    """Proofs on nodes only tend to one that is exactly tight, such as Markov's, so guess it."""
    weights = proof.direction.weights / abs(proof.direction.weights).max()
    simple = np.array([float(Fraction(weight).limit_denominator(10_000)) for weight in weights])
    near = np.allclose(simple, weights, rtol=SIMPLE_RATIO, atol=ROUNDOFF)
    guess = examine(program, simple) if near else None
    return guess if guess and guess.infeasible else proof


class QuadratureSolver:
    def __init__(self, integrand: Integrand, grid: Grid, rays: Rays, tol: float) -> None:
        self.grid, self.rays, self.tol = grid, rays, tol
        self.tails = Tails(integrand, rays)
        # Several variables multiply their nodes, so there the rule is only as good as it must be.
        self.accuracy = max(ACCURACY, tol / (1e5 if len(grid.panels) == 1 else 30))
        self.growth = FIRST_GROWTH
        self.examined: set[bytes] = set()
        self.patience = MOST_FRUITLESS * 8 ** (len(grid.panels) - 1)
        self.unproved = ""  # a verdict that the samples suggest
        self.fruitless = 0  # nodes, over the rounds that gave no answer

    @property
    def integrand(self) -> Integrand:
        return self.tails.integrand

    def solve(self) -> OnGrid:
        answer, last = None, None
        for _ in range(MOST_GRIDS):
            before = self.grid
            try:
                answer = self._on_nodes(answer)
            except GaveUpError as failure:
                if failure.last.certificate.residual <= self.tol:
                    self._refuse_edge(failure.last.eta)
                answer, last, self.grid = None, failure.last, finer_everywhere(self.grid)
                self.fruitless += self.patience // 2
            if answer is not None:
                last = answer
                if on_grid := self.fit_nodes(answer):
                    return on_grid
                if self.grid is before:
                    break
            else:
                self.fruitless += self.grid.size + 1000
            if too_large(self.grid) or self.fruitless > self.patience:
                break
        if last is None:
            program = self.integrand.on(self.grid)
            last = certify(program, Proposal(np.zeros(program.rows.width), 0.0), self.tol)
        reason = (
            "no set of nodes could meet the targets to the tolerance. They may lie on the very "
            "edge of what a density can do, or the log density may be too large for float64"
            if answer is None
            else "the quadrature did not settle, which happens with kinks that lie across three "
            "variables, endless oscillation, or mass beyond 1e±300"
        )
        if self.unproved:
            reason = (
                f"the samples suggest that {self.unproved}, but bounds between them could not show "
                "it. If a feature or the prior is a callable, write it as an expression"
            )
        raise GaveUpError(last.amended(quadrature=np.inf), reason)

    def _on_nodes(self, previous: Checked | None) -> Checked | None:
        """The answer on the present nodes; None if they, or the support, had to change first."""
        program = self.integrand.on(self.grid)
        if program.local.log_h.max() == -np.inf:
            self._seek_prior()
            return None
        start = previous and replace(previous, hessian=None)
        try:
            answer = solve_program(program, "newton", self.tol, start)
        except OutOfReachError as failure:
            if not failure.faces:
                owners = np.arange(program.rows.width)
                proof = Diagnosis(program).minimise(failure.proof, owners)[0]
                self._test(program, _in_simple_ratios(program, proof))
                return None
            face = failure.faces[0]
        else:
            if not answer.faces:
                return answer
            face = answer.faces[0]
        self._test(program, Finding(face, infeasible=False))
        return None

    def _seek_prior(self) -> None:
        """The prior is zero on every node, so look further out, and closer in."""
        positive = self.tails.usable & (self.tails.values.log_h.reshape(self.tails.shape) > -np.inf)
        wider = self.tails.widened(self.grid, np.where(positive, 1.0, -np.inf), 0.0, self.growth)
        self.grid = finer_everywhere(wider)
        if self.grid.size > self.patience / 8:
            raise ProblemError(
                "The prior is zero at every point tried. If it is only too small for floating "
                "point near the targets, give its logarithm as log_prior."
            )

    def _test(self, program: Program, finding: Finding) -> None:
        """Act on what was proved on the nodes, if it holds everywhere."""
        direction, before = finding.direction, self.grid
        if program.normaliser.capped:  # such a proof is an integral, so finer nodes are its test
            prior = Multipliers(0 * direction.weights, 0.0)
            if before.size > 3000 or self.fruitless > 4000:
                self.grid, proved = self._cover(
                    before, prior, np.where(direction.weights, program.extent, np.inf) + VANISHED
                )
                margin = CAPPED_MARGIN * abs(direction.weights) @ program.extent
                if self.grid is before and proved and reach(program, direction)[1] < -margin:
                    raise NoDensityError(before, self.integrand, finding, just=False)
                if self.grid is before:
                    self.unproved, self.fruitless = NOT_MET, self.patience + 1
                return
            heights = self.tails.heights(prior, prior.eta != 0, prior.eta)
            finer, floor = finer_everywhere(before), np.log(self.accuracy)
            self.grid = self.tails.widened(finer, heights, floor, 1e6)
            return
        separation = self.separation(direction)
        if separation == "unproved":
            self.unproved = NOT_MET if finding.infeasible else "part of the support is empty"
            self.fruitless += self.patience // 4
        elif separation == "face" and not finding.infeasible:
            self.cut(direction)
        elif separation in ("touches", "holds"):
            just = separation == "touches" or not finding.infeasible
            raise NoDensityError(self.grid, self.integrand, finding, just=just)

    def separation(self, direction: Direction) -> Separation:
        """Of a proof on the nodes, which are improved if they were misleading."""
        before = self.grid
        separation, self.grid = check_separation(self.tails, before, direction, self.growth)
        self._note_growth(before)
        if separation == "unproved":
            self.grid = finer_everywhere(finer_everywhere(self.grid))
        return separation

    def cut(self, face: Direction) -> None:
        faces = (*self.integrand.faces, face)
        self.tails = Tails(replace(self.integrand, faces=faces), self.rays)

    def _note_growth(self, before: Grid) -> None:
        """A window that has had to grow may grow faster next time."""
        old, new = before.panels, self.grid.panels
        if any(new[name].edge(side) != old[name].edge(side) for name, side in open_sides(before)):
            self.growth = min(self.growth**2, LONGEST_STEP)

    def fit_nodes(self, answer: Checked) -> OnGrid | None:
        """The result if the nodes suit the answer. Otherwise they are improved."""
        multipliers, watched = answer, self.integrand.targets.bounded
        before = self.grid
        adapted = adapt(
            self.tails, before, multipliers, watched,
            accuracy=self.accuracy, passes=1 + 2 * (before.size < 20_000), growth=self.growth,
        )  # fmt: skip
        self.grid = adapted.grid
        if adapted.diverging.any():
            on_grid = self._examine_ends(adapted, multipliers)
            if on_grid is None:
                self._grow(adapted.diverging)
            return on_grid
        if self.grid is not before:
            self._note_growth(before)
            return None
        self._refuse_edge(multipliers.eta)
        spent = not self.tails.unspent(
            self.tails.heights(multipliers, watched, adapted.estimate.scales), np.log(self.tol) - 7
        ).any()
        if not (adapted.done and spent):
            return None
        self.grid, proved = self._cover(before, multipliers, adapted.estimate.scales)
        return OnGrid(self.integrand, before, answer, proved) if self.grid is before else None

    def _refuse_edge(self, eta: Array) -> None:
        """Targets within their rounding of the edge are on it, where no density is."""
        if self.grid.region.continuous and self.integrand.targets.is_edge(eta):
            edge = Finding(Direction.of(self.integrand.on(self.grid), eta), infeasible=False)
            raise NoDensityError(self.grid, self.integrand, edge, just=True)

    def _cover(self, grid: Grid, multipliers: Multipliers, scales: Array) -> Covered:
        scales = np.where(self.integrand.targets.bounded, scales, np.inf)
        allowed = self.tol / (1e3 if len(grid.panels) == 1 else 30)
        return cover(self.integrand, grid, multipliers, scales, max(allowed, 10 * self.accuracy))

    def _verdict(self, error: Exception, words: str) -> None:
        """Raise it, unless only samples speak for it."""
        if self.tails.is_bounded_as_sampled():
            raise error
        refuse_underflow(self.integrand.at(self.grid.points()[0]).log_h)
        self.unproved, self.fruitless = words, self.patience + 1

    def _grow(self, rays: Array) -> None:
        outward = np.where(rays[:, None] & self.tails.usable, 1.0, -np.inf)
        self.grid = self.tails.widened(self.grid, outward, 0.0, 3.0)

    def _examine_ends(self, adapted: Adapted, multipliers: Multipliers) -> OnGrid | None:
        """Some rays do not fall. Is that the window's doing, or the problem's?"""
        seen = (
            adapted.diverging.tobytes()
            + (np.sign(multipliers.eta) * ~self.integrand.targets.equal + 0.0).tobytes()
        )
        if seen in self.examined:
            return None
        self.examined.add(seen)
        level = level_rays(self.tails)
        if level is None:
            ray = int(adapted.diverging.argmax())
            self._verdict(NoFiniteSumError(ray), "the entropy has no upper bound")
            return None
        forced = bool(level.any())
        rays = level if forced else adapted.diverging & can_carry(self.tails)
        if not rays.any():
            return None
        rises = self.tails.leading[0][:, :-1]
        fewer, back = without_leaders(self.integrand, rises[rays], multipliers.eta)
        leaders, ray = np.asarray(rises[rays].any(axis=0), dtype=float), int(rays.argmax())
        solver = QuadratureSolver(fewer, self.grid, self.rays, self.tol)
        plain = (back == np.eye(len(back))).all()
        try:
            limit = solver.solve()
        except (NoFiniteSumError, EscapeError, NoDensityError, GaveUpError) as failure:
            if isinstance(failure, EscapeError) and not plain:
                failure.means = failure.limit = None
            if forced:
                raise
            if isinstance(failure, EscapeError):
                self._examine_far_mass(failure, leaders)
            return None
        found = Proposal(back @ limit.checked.eta, limit.checked.level)
        watched = self.integrand.targets.bounded
        settled = adapt(solver.tails, limit.grid, limit.checked, watched, accuracy=self.accuracy)
        if not settled.done or settled.unspent.any():
            if forced:
                self._verdict(EscapeError(leaders, None, ray), NOT_ATTAINED)
            return None
        allowed = (
            max(self.tol / 1e3, 10 * self.accuracy) if len(self.grid.panels) == 1 else self.tol / 3
        )
        scales = np.where(watched, settled.estimate.scales, np.inf)
        grid, proved = cover(solver.integrand, settled.grid, limit.checked, scales, allowed)
        _, _, means, scales = estimate_error(self.integrand, grid, found, watched, self.accuracy)
        if grid is not settled.grid:
            self.grid = grid
            self.examined.clear()
        elif (checked := certify(self.integrand.on(grid), found, self.tol)).passed:
            return OnGrid(self.integrand, grid, checked, proved, pinned=True)
        elif (
            shares := carried(rises[rays], self.integrand.targets, found.eta, means, scales)
        ) is not None:
            self._verdict(
                EscapeError(leaders * (abs(shares) + TINY), means, ray, found), NOT_ATTAINED
            )
        return None

    def _examine_far_mass(self, inner: EscapeError, leaders: Array) -> None:
        """Without its top moment, the next one escapes. One far, faint peak can then carry both."""
        features, targets = (inner.features > 0) | (leaders > 0), self.integrand.targets
        if inner.means is None or inner.limit is None or len(self.grid.region.axes) > 1:
            return
        values = self.tails.values.features
        blur = EPS * abs(inner.limit.eta) @ abs(values)
        far = np.flatnonzero(self.tails.usable.ravel() & (blur > self.tol / 10))
        scales = abs(inner.means) + abs(targets.origin) + TINY
        if (
            len(far)
            and carried(values[:, far].T * features, targets, inner.limit.eta, inner.means, scales)
            is not None
        ):
            lower, top = np.argsort(abs(values[:, far[-1]]) * features)[-2:]
            lacking = targets.nearest(inner.means) - inner.means
            at = far[
                np.nanargmin(
                    abs(values[top, far] / values[lower, far] - lacking[top] / lacking[lower])
                )
            ]
            place = float(self.rays.points.column(self.grid.region.names[0])[at])
            self._verdict(
                EscapeError(features * 1.0, None, int(at // self.tails.shape[1]), None, place),
                NOT_ATTAINED,
            )
