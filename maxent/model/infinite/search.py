"""Solve on the nodes, fit the nodes to the answer, and repeat until neither moves."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.arrays import Array
from maxent.core.certificate import Checked, certify
from maxent.core.program import Multipliers, Program
from maxent.core.proofs import Direction, Finding
from maxent.features.rows import Chunk, LocalRows
from maxent.model.infinite.adaptation import ACCURACY, Adapted, adapt, too_large
from maxent.model.infinite.integrand import Integrand
from maxent.model.infinite.refinement import ceilings, look_closer, split
from maxent.model.infinite.tails import Rays, Tails, widened
from maxent.solvers.newton import newton
from maxent.solvers.pipeline import Answer, GaveUpError, OutOfReachError, solve_program
from maxent.supports.panels import Rule
from maxent.supports.points import Grid

MOST_ROUNDS = 80
MOST_ZOOMS = 70
FIRST_GROWTH = 8.0


class NoFiniteSumError(Exception):
    """A(η) is infinite for every η. `ray` is one along which nothing holds the density down."""

    def __init__(self, ray: int) -> None:
        self.ray = ray


class EscapeError(Exception):
    """The supremum needs moments carried off to an end. `means` are those of its limit."""

    def __init__(self, features: Array, means: Array | None, ray: int) -> None:
        self.features, self.means, self.ray = features, means, ray


class NoDensityError(Exception):
    """`proof` holds at every point. If it only just does, point masses would meet the targets."""

    def __init__(self, grid: Grid, integrand: Integrand, proof: Finding, *, just: bool) -> None:
        self.grid, self.integrand, self.proof, self.just = grid, integrand, proof, just


@dataclass(frozen=True, eq=False)
class Derived:
    integrand: Integrand
    grid: Grid
    multipliers: Multipliers
    answer: Answer | None  # None when the multipliers came from a problem with fewer targets


def watched_features(integrand: Integrand) -> Array:
    return np.asarray(np.isfinite(integrand.targets.lower) | np.isfinite(integrand.targets.upper))


class Deriver:
    def __init__(self, integrand: Integrand, grid: Grid, rays: Rays, tol: float) -> None:
        self.grid, self.rays, self.tol = grid, rays, tol
        self.tails = Tails(integrand, rays)
        # Several variables multiply their nodes, so there the rule is only as good as it must be.
        self.accuracy = max(ACCURACY, tol / (1e5 if len(grid.panels) == 1 else 30))
        self.growth = FIRST_GROWTH
        self.examined: set[bytes] = set()

    @property
    def integrand(self) -> Integrand:
        return self.tails.integrand

    def derive(self) -> Derived:
        answer, last = None, None
        for _ in range(MOST_ROUNDS):
            before = self.grid
            try:
                answer = self._on_nodes(answer)
            except GaveUpError as failure:
                answer, last = None, failure.last
                everywhere = {n: np.ones(len(p), dtype=bool) for n, p in self.grid.panels.items()}
                self.grid = split(self.grid, everywhere)
                if self.grid.size > 50_000:
                    break
                continue
            if answer is not None:
                last = answer.checked
                if derived := self._fit_nodes(answer):
                    return derived
                if self.grid is before:
                    break
            if too_large(self.grid):
                break
        if last is None:
            program = self.integrand.on(self.grid)
            last = certify(program, Multipliers(np.zeros(program.rows.width), 0.0), self.tol)
        unsettled = replace(last, certificate=replace(last.certificate, quadrature=np.inf))
        raise GaveUpError(
            unsettled,
            "the quadrature did not settle, which happens with kinks that lie across several "
            "variables, endless oscillation, or mass beyond 1e±300",
        )

    def _on_nodes(self, previous: Answer | None) -> Answer | None:
        """The answer on the present nodes; None if they, or the support, had to change first."""
        program = self.integrand.on(self.grid)
        start = previous and replace(previous, run=replace(previous.run, hessian=None))
        try:
            answer = solve_program(program, "newton", self.tol, start)
        except OutOfReachError as failure:
            from maxent.core.diagnosis import Diagnosis

            if not failure.faces:
                owners = np.arange(program.rows.width)
                self._test(program, Diagnosis(program).minimise(failure.proof, owners)[0])
                return None
            face = failure.faces[0]
        else:
            if not answer.faces:
                return answer
            face = answer.faces[0]
        self._test(program, Finding(face, infeasible=False))
        return None

    def _test(self, program: Program, finding: Finding) -> None:
        """See whether what was proved on the nodes holds between and beyond them."""
        direction, grid = finding.direction, self.grid
        if program.caps is not None:  # such a proof is an integral, so finer nodes are its test
            if grid.size < 4000 and len(self.examined) < 4:
                self.examined.add(bytes(len(self.examined)))
                self.grid = split(grid, {n: p.far > 0 for n, p in grid.panels.items()})
                self._widen(
                    self.tails.heights(Multipliers(direction.weights * 0, 0), *_NO_FEATURES)
                )
                return
            raise NoDensityError(grid, self.integrand, finding, just=False)
        scores = self._scores(direction, self.tails.values.chunk()).reshape(self.tails.shape)
        beyond = np.where(self.tails.usable & (scores > 0), 1.0, -np.inf)
        beyond[np.cumsum(beyond > 0, axis=1) > 12] = -np.inf
        self.grid = self.tails.widened(grid, beyond, 0.0, self.growth)
        if self.grid is not grid:
            self.growth = min(self.growth**2, 1e20)
            return
        just, whole_panel = True, False
        for _ in range(MOST_ZOOMS):
            suspect, refuted, whole_panel = {}, False, False
            for name in self.grid.panels:
                closer = look_closer(self.integrand, self.grid, name)
                heights = closer.profile(self._scores(direction, closer.values.chunk()))
                refuted |= bool((heights > 0).any())
                whole_panel |= bool((heights == 0).all(axis=1).any())
                partly = (heights == 0) & (heights < 0).any(axis=1, keepdims=True)
                # The end nodes stop just short of a panel's ends, so nearly zero counts too.
                nearly = 1e-12 * np.where(heights > -np.inf, heights, 0.0).min(
                    axis=1, keepdims=True
                )
                rising = ceilings(closer.offsets, heights) > nearly * self.grid.region.continuous
                suspect[name] = closer.any_by_panel(rising) | closer.any_by_panel(partly)
            grid, self.grid = self.grid, split(self.grid, suspect)
            if refuted and self.grid is not grid:
                return
            if self.grid is grid or too_large(self.grid):
                just = any(flags.any() for flags in suspect.values())
                break
        listable = not self.grid.region.continuous
        if not finding.infeasible and (whole_panel or listable):
            faces = (*self.integrand.faces, direction)
            self.tails = Tails(replace(self.integrand, faces=faces), self.rays)
        elif listable and just:
            if self.grid.size == program.rows.count:
                raise NoDensityError(self.grid, self.integrand, finding, just=False)
        else:
            raise NoDensityError(
                self.grid, self.integrand, finding, just=just or not finding.infeasible
            )

    @staticmethod
    def _scores(direction: Direction, chunk: Chunk) -> Array:
        """d·φ − d·b, with what is only rounding set to zero."""
        scores, error = direction.scores(chunk)
        return np.where(chunk.log_h > -np.inf, np.where(abs(scores) > error, scores, 0.0), -np.inf)

    def _widen(self, heights: Array) -> None:
        self.grid = self.tails.widened(self.grid, heights, np.log(self.accuracy), self.growth)

    def _fit_nodes(self, answer: Answer) -> Derived | None:
        """The result if the nodes suit the answer. Otherwise they are improved."""
        multipliers, watched = answer.checked.multipliers, watched_features(self.integrand)
        before = self.grid
        adapted = adapt(
            self.tails, before, multipliers, watched,
            accuracy=self.accuracy, passes=1 + 2 * (before.size < 20_000), growth=self.growth,
        )  # fmt: skip
        self.grid = adapted.grid
        if adapted.diverging.any():
            derived = self._examine_ends(adapted, multipliers)
            if derived is None:
                self._grow(adapted.diverging)
            return derived
        if self.grid is not before:
            if any(
                self.grid.panels[n].edge(s) != before.panels[n].edge(s) for n, s in _sides(before)
            ):
                self.growth = min(self.growth**2, 1e40)
            return None
        targets, eta = self.integrand.targets, multipliers.eta
        if before.region.continuous and abs(eta) @ targets.resolution(answer.checked.means) > 0.05:
            # Rounding the targets moves the entropy as much as halving a variance would.
            edge = Finding(Direction.of(answer.program, eta), infeasible=False)
            raise NoDensityError(before, self.integrand, edge, just=True)
        spent = not self.tails.unspent(
            self.tails.heights(multipliers, watched, adapted.review.scales), np.log(self.tol) - 7
        ).any()
        return (
            Derived(self.integrand, before, multipliers, answer) if adapted.done and spent else None
        )

    def _grow(self, rays: Array) -> None:
        for name, side in _sides(self.grid):
            if (self.rays.headings[name][rays] == side).any():
                self.grid = widened(self.grid, name, side, 3.0)

    def _examine_ends(self, adapted: Adapted, multipliers: Multipliers) -> Derived | None:
        """Some rays do not fall. Is that the window's doing, or the problem's?"""
        from maxent.model.infinite.escape import can_carry, carries, level_rays, without_leaders

        if adapted.diverging.tobytes() in self.examined:
            return None
        self.examined.add(adapted.diverging.tobytes())
        level = level_rays(self.tails)
        if level is None:
            raise NoFiniteSumError(int(adapted.diverging.argmax()))
        forced = bool(level.any())
        rays = level if forced else adapted.diverging & can_carry(self.tails)
        if not rays.any():
            return None
        rises = self.tails.leading[0][:, :-1]
        fewer, back = without_leaders(self.integrand, rises[rays], multipliers.eta)
        try:
            limit = Deriver(fewer, self.grid, self.rays, self.tol).derive()
        except (NoFiniteSumError, EscapeError, NoDensityError, GaveUpError) as failure:
            if not forced:
                return None
            if isinstance(failure, EscapeError):
                failure.means = failure.means if fewer.mixing is None else None
            raise
        found = replace(limit.multipliers, eta=back @ limit.multipliers.eta)
        watched = watched_features(self.integrand)
        settled = adapt(self.tails, limit.grid, found, watched, accuracy=self.accuracy)
        leaders, ray = np.asarray(rises[rays].any(axis=0)), int(rays.argmax())
        if not settled.done or settled.unspent.any():
            if forced:
                raise EscapeError(leaders, None, ray)
            return None
        if certify(self.integrand.on(settled.grid), found, self.tol).certificate.passed:
            return Derived(self.integrand, settled.grid, found, None)
        means, scales = settled.review.means, settled.review.scales
        if carries(rises[rays], self.integrand.targets, means, scales):
            raise EscapeError(leaders, means, ray)
        return None


def _sides(grid: Grid) -> list[tuple[str, int]]:
    return [(name, side) for name in grid.panels for side in (-1, 1)]


_NO_FEATURES = (np.zeros(0, dtype=np.intp), np.zeros(0))


def certified(derived: Derived, method: str, tol: float) -> Answer:
    """The answer by the route asked for, judged on nodes that played no part in finding it."""
    integrand, grid, multipliers = derived.integrand, derived.grid, derived.multipliers
    answer = derived.answer
    if answer is None:
        program = integrand.on(grid)
        run = newton(program, tol, multipliers)[1]
        answer = Answer(program, certify(program, multipliers, tol), run, None)
    if method == "cvxpy":
        answer = _by_cvxpy(answer, tol, keep=derived.answer is None)
    rules = {}
    for name, panels in grid.panels.items():
        if len(grid.panels) == 1:
            grid = grid.with_panels(name, panels.halved()[0])
        rules[name] = Rule(panels.order + 3)
    points, log_weights = grid.points(rules)
    finer = certify(
        integrand.program(integrand.at(points), log_weights), answer.checked.multipliers, tol
    )
    found = answer.checked.multipliers
    drift = abs(finer.multipliers.log_partition - found.log_partition)
    noise = 1e-15 * abs(found.log_partition) + abs(found.eta) @ integrand.feature_blur
    certificate = replace(finer.certificate, quadrature=drift / max(1.0, noise / tol))
    checked: Checked = replace(answer.checked, certificate=certificate)
    if not certificate.passed:
        raise GaveUpError(checked, "the answer does not hold on a finer quadrature rule")
    return replace(answer, checked=checked, faces=integrand.faces)


def _by_cvxpy(answer: Answer, tol: float, *, keep: bool) -> Answer:
    """Pose the problem on the nodes that carry any weight. `keep` pins η to the edge it is on."""
    program, p = answer.program, answer.checked.p
    assert p is not None
    sizes = abs(program.local.features.dense())
    weight = p * (1 + (sizes / (p @ sizes + 1e-300)).max(axis=1, initial=0.0))
    taken = program.local.rows(np.flatnonzero(weight > 1e-19))
    rows = LocalRows(taken.features, taken.log_prior)
    least, greatest = rows.extremes
    posed = solve_program(replace(program, rows=rows, extent=greatest - least), "cvxpy", tol)
    if keep:
        return replace(posed, checked=certify(posed.program, answer.checked.multipliers, tol))
    return posed
