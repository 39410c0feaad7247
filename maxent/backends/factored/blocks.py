"""Independent blocks of variables, some of which cannot be listed. They share η.

Each block has quadrature nodes of its own, and stands in the junction tree as one variable whose
values are those nodes. So one Program is solved, and then each block fits its nodes to that η.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.factored.structure import Feature, PriorPart, Structure
from maxent.backends.factored.tables import Nodes, Tables
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.backends.region.backend import MOST_COMBINATIONS, ORDERS, QuadratureBackend
from maxent.backends.region.solver import (
    MOST_GRIDS,
    EscapeError,
    NoDensityError,
    NoFiniteSumError,
    OnGrid,
    QuadratureSolver,
    finer_everywhere,
)
from maxent.backends.region.verdicts import unbounded
from maxent.backends.scipy_priors import Located
from maxent.backends.statement import Statement
from maxent.certify.diagnosis import Diagnosis
from maxent.certify.gate import Checked, certify
from maxent.certify.proofs import reach
from maxent.core.direction import Direction
from maxent.core.program import Multipliers, Program, Proposal
from maxent.errors import ProblemError, listing, magnitude
from maxent.language.constraints import Statistic
from maxent.language.linear import Part, Requirement
from maxent.language.terms import total_of
from maxent.language.tree import Node, call
from maxent.quadrature.adaptation import Adapted, too_large
from maxent.quadrature.escape import can_carry, level_rays
from maxent.quadrature.separation import Separation
from maxent.quadrature.tails import Rays
from maxent.supports.region import Region

MOST_WIDENINGS = 12  # rounds in which some block's density still does not fall
MOST_NODES = 5_000_000
NOT_FALLING = (
    "a density that shares its η with others does not fall away, so the best entropy may not be "
    "attained. Cap a moment that grows faster, or narrow the support"
)


@dataclass(frozen=True, eq=False)
class Block:
    """`backend` has its share of each of `features`. It is `closed` if it has all of each."""

    backend: QuadratureBackend
    features: Array
    closed: bool


def _own_requirement(feature: Feature, node: Node, sharers: int) -> Requirement:
    """Where it is shared, an even share of the target says only where to put the first nodes."""
    item, part = feature.stated, feature.part
    assert isinstance(item, Requirement) and part is not None
    ends = (float(np.ravel(end)[0]) / sharers for end in part[1:])
    own = Requirement.plain(item.relation, Part(node, *ends), float(item.softness) ** 0.5)
    checked = sharers == 1 and item.is_plain
    return replace(own, subject=item.subject, condition=item.condition) if checked else own


def _own_prior(statement: Statement, parts: Sequence[PriorPart]) -> dict[str, Any]:
    logs = [part.node for part in parts if part.logged]
    if len(logs) == len(parts):
        marks = getattr(statement.log_prior, "landmarks", {})
        return {"log_prior": Located(total_of(logs), marks, {})} if logs else {}
    prior = call("exp", total_of(logs)) if logs else None
    for part in (part for part in parts if not part.logged):
        prior = call("*", prior, part.node) if prior else part.node
    assert prior is not None
    return {"prior": Statistic(prior)}


def _too_wide(region: Region) -> ProblemError:
    tied = f"The constraints and the prior tie {listing(region.names)} together."
    if len(region.ranges) <= max(ORDERS):
        return ProblemError(
            f"{tied} Beside a variable that cannot be listed, the listed ones have "
            f"{magnitude(region.listed_size)} combinations; the limit is {MOST_COMBINATIONS:,}."
        )
    return ProblemError(
        f"{tied} Of those, {len(region.ranges)} cannot be listed. The limit is {max(ORDERS)}, "
        "unless all the variables are on the whole real line and every feature is at most "
        "quadratic, with a variance or a square for each."
    )


def blocks_of(statement: Statement, structure: Structure) -> list[Block]:
    variables, owners = structure.variables, structure.owners
    stated, priors = defaultdict(list), defaultdict(list)
    for feature in (feature for feature in structure.features if feature.part):
        terms = defaultdict(list)
        for scope, term in ((scope, term) for scope, term in feature.terms.items() if scope):
            terms[owners.get(min(scope))].append(term)
        sharers = len(terms)
        for at in terms.keys() - {None}:
            node = feature.whole if sharers == 1 else total_of(terms[at])
            stated[at].append(
                (feature.first, _own_requirement(feature, node, sharers), sharers == 1)
            )
    for part in (part for part in structure.prior if part.scope):
        priors[owners.get(min(part.scope))].append(part)
    blocks = []
    for at, names in enumerate(structure.blocks):
        region = Region({name: variables.axes[name] for name in names}, lone=False)
        if len(region.ranges) > max(ORDERS) or region.listed_size > MOST_COMBINATIONS:
            raise _too_wide(region)
        features, requirements, whole = (
            zip(*stated[at], strict=True) if stated[at] else ((), (), ())
        )
        own_statement = Statement(region, requirements, **_own_prior(statement, priors[at]))
        blocks.append(Block(QuadratureBackend(own_statement), np.array(features, int), all(whole)))
    return blocks


@dataclass(eq=False)
class NoJointDensityError(Exception):
    """The directions hold at every point. If only `just`, point masses would meet the targets."""

    directions: tuple[Direction, ...]
    just: bool


class SharedSolver(QuadratureSolver):
    """Fits a block's nodes to an η that the other blocks have a say in."""

    def _examine_ends(self, adapted: Adapted, multipliers: Multipliers) -> None:
        if level_rays(self.tails) is None:
            ray = int(adapted.diverging.argmax())
            self._verdict(NoFiniteSumError(ray), "the entropy has no upper bound")

    def _refuse_edge(self, eta: Array) -> None:
        """The targets are not its own."""


@dataclass(eq=False)
class ClosedBlockError(Exception):
    """It has no answer by itself."""

    block: Block


@dataclass(eq=False)
class NotFallingError(Exception):
    """Where the densities do not fall, `feature` alone grows fastest, with these signs."""

    feature: int
    signs: set[float]
    where: tuple[Rays, int]


class BlocksSolver:
    def __init__(self, tables: Tables, blocks: Sequence[Block], tol: float) -> None:
        self.tables, self.blocks, self.tol = tables, blocks, tol
        self.solvers: list[QuadratureSolver] = []
        self.found: dict[int, OnGrid] = {}
        self.leads: list[Array] = []  # faces that hold between the nodes too
        for block in blocks:
            grid, kind = (
                block.backend.first_grid(),
                QuadratureSolver if block.closed else SharedSolver,
            )
            integrand = block.backend.integrand
            self.solvers.append(kind(integrand, grid, Rays.of(grid, integrand.trees), tol))
        self.fruitless, self.patience = 0, sum(solver.patience for solver in self.solvers) // 2
        self.shared = [at for at, block in enumerate(blocks) if not block.closed]

    def _nodes(self, at: int) -> Nodes:
        own = self.found.get(at) or self.solvers[at]
        chunk = replace(own.integrand, faces=()).on(own.grid).local
        return Nodes(chunk, self.blocks[at].features, own.integrand.targets.origin)

    def program(self) -> Program:
        return self.tables.program([*map(self._nodes, range(len(self.blocks)))])

    def _embedded(self, at: int, values: Array) -> Array:
        return np.bincount(self.blocks[at].features, values, len(self.tables.origin)).astype(float)

    def with_closed(self, eta: Array) -> Array:
        """With the multipliers that the closed blocks found for themselves."""
        eta = eta.copy()
        for at in (at for at in self.found if self.blocks[at].closed):
            eta[self.blocks[at].features] = self.found[at].checked.eta
        return eta

    def _solve_closed(self) -> Block | None:
        """One with no maximum, if there is any. That is the verdict only if the rest can be met."""
        failed: list[Block] = []
        for at, block in ((at, block) for at, block in enumerate(self.blocks) if block.closed):
            try:
                self.found[at] = self.solvers[at].solve()
            except (NoDensityError, GaveUpError):
                raise ClosedBlockError(block) from None
            except (NoFiniteSumError, EscapeError) as failure:
                failed.insert(0 if isinstance(failure, NoFiniteSumError) else len(failed), block)
            else:
                faces = self.found[at].integrand.faces
                self.leads += [self._embedded(at, face.weights) for face in faces]
        return failed[0] if failed else None

    def solve(self) -> Checked:
        """The answer on nodes that suit it, which are then in `found`."""
        failed, last, widenings = self._solve_closed(), None, 0
        eta = self.with_closed(np.zeros(len(self.tables.origin)))
        reason = "the quadrature did not settle, or no set of nodes could meet the targets"
        for _ in range(MOST_GRIDS):
            before = [solver.grid for solver in self.solvers]
            if (answer := self._on_nodes(eta)) is not None:
                if failed:
                    raise ClosedBlockError(failed)
                last, eta = answer, self.with_closed(answer.eta)
                fitted = {at: own for at in self.shared if (own := self._fitted(at, eta))}
                if len(fitted) == len(self.shared):
                    self.found |= fitted
                    return replace(answer, eta=eta)
                widenings += any(self._diverging(at, eta).any() for at in self.shared)
            grids = [solver.grid for solver in self.solvers]
            self.fruitless += 0 if answer else sum(grid.size for grid in grids)
            if widenings > MOST_WIDENINGS or (widenings and self.fruitless >= self.patience):
                self._examine_ends(eta)
                reason = NOT_FALLING
                break
            stuck = self.fruitless >= self.patience or (answer and grids == before)
            if stuck or any(map(too_large, grids)) or sum(own.size for own in grids) > MOST_NODES:
                break
        program = self.program()
        last = last or certify(program, program.at_prior, self.tol)
        raise GaveUpError(last.amended(quadrature=np.inf), reason)

    def _diverging(self, at: int, eta: Array) -> Array:
        tails, own = self.solvers[at].tails, eta[self.blocks[at].features]
        return tails.diverging(tails.heights(Multipliers(own, 0.0), own * 0 > 0, own))

    def _examine_ends(self, eta: Array) -> None:
        leaders, where = defaultdict[int, set[float]](set), None
        for at in self.shared:
            tails, features = self.solvers[at].tails, self.blocks[at].features
            rises, carrying = tails.leading[0][:, :-1], can_carry(tails)
            alone = carrying & (np.count_nonzero(rises, axis=1) == 1)
            for ray in np.flatnonzero(self._diverging(at, eta)):
                if not (alone[ray] and tails.is_bounded_as_sampled()):
                    return
                where, leader = (tails.rays, int(ray)), int(features[np.argmax(rises[ray] != 0)])
            for ray, column in np.argwhere((rises != 0) & alone[:, None]):
                leaders[int(features[column])].add(float(np.sign(rises[ray, column])))
        if where:
            raise NotFallingError(leader, leaders[leader], where)

    def _fitted(self, at: int, eta: Array) -> OnGrid | None:
        solver, own = self.solvers[at], Proposal(eta[self.blocks[at].features], 0.0)
        try:
            return solver.fit_nodes(certify(solver.integrand.on(solver.grid), own, self.tol))
        except NoFiniteSumError as failure:
            raise unbounded(solver.rays, failure.ray) from None

    def _on_nodes(self, eta: Array) -> Checked | None:
        """None if the nodes had to change first."""
        program = self.program()
        try:
            answer = solve_program(
                program, "newton", self.tol, Proposal(eta, 0.0, leads=self.leads)
            )
        except GaveUpError:
            if not self.shared:
                raise
            self.fruitless += self.patience // 2
            for solver in (self.solvers[at] for at in self.shared):
                solver.grid = finer_everywhere(solver.grid)
            return None
        except OutOfReachError as failure:
            if self._faces_hold(program, failure.faces):
                proof, owners = failure.proof, np.arange(program.rows.width)
                proof = proof if failure.faces else Diagnosis(program).minimise(proof, owners)[0]
                if self._holds(_cut(program, failure.faces), proof.direction) is not None:
                    directions = (*failure.faces, proof.direction)
                    raise NoJointDensityError(directions, just=False) from None
            return None
        if not self._faces_hold(program, answer.faces):
            return None
        if (
            self.shared
            and self.tables.variables.region.continuous
            and program.targets.is_edge(answer.eta)
        ):
            raise NoJointDensityError((Direction.of(program, answer.eta),), just=True)
        return answer

    def _faces_hold(self, program: Program, faces: Sequence[Direction]) -> bool:
        for count, face in enumerate(faces):
            if any(np.array_equal(face.weights, lead) for lead in self.leads):
                continue
            if (found := self._holds(_cut(program, faces[:count]), face)) is None:
                return False
            continuous = (found[at][0] for at in found if self.solvers[at].grid.region.continuous)
            if any(separation != "face" for separation in continuous):
                raise NoJointDensityError(tuple(faces[: count + 1]), just=True)
            self.leads.append(face.weights)
            for at, (_, own) in found.items():
                self.solvers[at].cut(own)
        return True

    def _holds(
        self, program: Program, direction: Direction
    ) -> dict[int, tuple[Separation, Direction]] | None:
        """What a proof on the nodes comes to in each block that it uses; None if one refutes it.

        Each block may exceed its best node by an even share of what the proof has to spare.
        """
        used = [at for at, own in enumerate(self.blocks) if direction.weights[own.features].any()]
        spare, found = max(-reach(program, direction)[1], 0.0) / max(len(used), 1), {}
        for at in used:
            solver, weights = self.solvers[at], direction.weights[self.blocks[at].features]
            best = solver.integrand.on(solver.grid).local.allowed().features.times(weights).max()
            own = Direction(weights, float(best) + spare, direction.rounding, 0 * weights)
            found[at] = solver.separation(own), own
        refuted = any(separation in ("refuted", "unproved") for separation, _ in found.values())
        return None if refuted else found


def _cut(program: Program, faces: Sequence[Direction]) -> Program:
    for face in faces:
        program = face.face_of(program)
    return program
