"""Problems on a product that has independent blocks of continuous or endless variables."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.distribution import Distribution
from maxent.backends.factored.backend import TOO_SMALL, FactoredBackend, joint_of
from maxent.backends.factored.blocks import (
    NOT_FALLING,
    Block,
    BlocksSolver,
    ClosedBlockError,
    NoJointDensityError,
    NotFallingError,
    blocks_of,
)
from maxent.backends.factored.distribution import FactoredDistribution
from maxent.backends.factored.joints import TreeJoint
from maxent.backends.factored.tables import Nodes
from maxent.backends.layout import cell_test
from maxent.backends.pipeline import GaveUpError, NotFiniteError, solve_program
from maxent.backends.region.backend import ORDERS, QuadratureBackend, UnlistedPrior
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.region.solver import EscapeError, OnGrid
from maxent.backends.region.verdicts import not_attained, ruled_out
from maxent.backends.region.verification import confirmed, finer_nodes, weighty
from maxent.backends.statement import Statement
from maxent.certify.gate import Checked, Gate
from maxent.core.program import Program
from maxent.errors import (
    ConvergenceError,
    MaxEntError,
    NotAttainedError,
    ProblemError,
    UnboundedError,
    listing,
)
from maxent.features.rows import Chunk
from maxent.language.constraints import Statistic
from maxent.language.linear import Requirement
from maxent.language.terms import total_of
from maxent.language.tree import Name, Node, Number, call
from maxent.quadrature.integrand import Integrand
from maxent.supports.region import Region

MOST_JOINED_CELLS = 200  # of the listed variables that a question ties to continuous ones
LIFTED = Requirement.watching(Number(0.0))


@dataclass(frozen=True, eq=False)
class BlocksBackend(UnlistedPrior, FactoredBackend):
    def compile(self) -> object:
        return super().compile(), self.blocks

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.statement, self.structure)

    def prior_means(self) -> Array | None:
        return None

    def posed(self) -> Program:
        return self.solve("cvxpy").posed

    def mean_range(self, feature: Node) -> tuple[float, float]:
        raise ProblemError(f"bounds takes at most {max(ORDERS)} variables that cannot be listed.")

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        try:
            return self._answer(BlocksSolver(self.tables, self.blocks, tol), method)
        except NotFallingError as failure:
            return self._without_leader(failure, method, tol)

    def _without_leader(self, failure: NotFallingError, method: str, tol: float) -> Answer:
        """The best that the other targets allow. Either it meets this one too, or a vanishing mass
        far out can make up the difference."""
        position, stated = int(self.layout.owners[failure.feature]), list(self.stated)
        at = next(
            at for at, own in enumerate(self.structure.features) if own.first == failure.feature
        )
        item, part = self.structure.features[at].stated, self.structure.features[at].part
        assert isinstance(item, Requirement) and part is not None
        free = (
            own._replace(lower=-np.inf, upper=np.inf) if own is part else own for own in item.parts
        )
        stated[stated.index(item)] = replace(item, parts=tuple(free))
        fewer, gave_up = (
            self.restated(stated),
            ConvergenceError(f"The solver gave up: {NOT_FALLING}."),
        )
        try:
            return self._answer(BlocksSolver(fewer.tables, fewer.blocks, tol), method)
        except (NotFallingError, NotAttainedError):
            raise gave_up from None
        except UnboundedError:
            allowed = {
                sign for sign, end in ((1.0, part.lower), (-1.0, part.upper)) if np.isfinite(end)
            }
            if allowed <= failure.signs:  # so its η can only be 0
                raise
            raise gave_up from None
        except GaveUpError as missed:
            misses, units = missed.last.certificate.misses, missed.last.certificate.units
            wrong = np.flatnonzero(abs(misses) > tol * units).tolist()
            if (
                wrong != [failure.feature]
                or -np.sign(misses[failure.feature]) not in failure.signs
                or item.spread
            ):
                raise gave_up from None
            rays, ray = failure.where
            escape = EscapeError(
                1.0 * (np.arange(len(misses)) == failure.feature), missed.last.means, ray
            )
            integrand = Integrand((), missed.last.targets, None)
            raise not_attained(escape, integrand, self.layout, rays, [position]) from None

    def _answer(self, solver: BlocksSolver, method: str) -> Answer:
        tol = solver.tol
        try:
            checked = solver.solve()
        except ClosedBlockError as failure:
            raise self._own_verdict(failure.block, tol) from None
        except NoJointDensityError as failure:
            raise ruled_out(failure.directions, self.layout, just=failure.just) from None
        except NotFiniteError:
            raise ProblemError(TOO_SMALL) from None
        found = [solver.found[at] for at in range(len(self.blocks))]
        if method == "cvxpy":
            nodes = [_without_weightless(own.checked) for own in found]
            readout = solve_program(self._on(found, nodes), method, tol)
            checked = replace(readout, eta=checked.eta, faces=checked.faces)
        checked = self._certified(checked, solver.program(), found, tol)
        densities = [
            QuadratureDistribution(own.integrand, own.grid, each.rays, own.checked)
            for own, each in zip(found, solver.solvers, strict=True)
        ]
        joint, variables = joint_of(checked.posed, checked, len(found)), self.structure.variables
        own = FactoredDistribution(variables, joint, self.tables.places, densities, _together)
        return self.finished(checked, own)

    def _on(self, found: list[OnGrid], chunks: list[Chunk]) -> Program:
        own = zip(chunks, self.blocks, found, strict=True)
        return self.tables.program(
            [Nodes(chunk, block.features, at.integrand.targets.origin) for chunk, block, at in own]
        )

    def _certified(
        self, checked: Checked, stated: Program, found: list[OnGrid], tol: float
    ) -> Checked:
        """On nodes that played no part in finding it."""
        checked = Gate(stated, stated.targets.origin, checked.faces)(checked, tol)
        chunks, blur = [], 0.0
        for own in found:
            points, log_weights = finer_nodes(own.grid)
            chunks.append(replace(own.integrand, faces=()).at(points).chunk(log_weights))
            blur += float(abs(own.checked.eta) @ own.integrand.feature_blur)
        finer = self._on(found, chunks)
        gate = Gate(finer, finer.targets.origin, checked.faces)
        return confirmed(
            checked, gate, blur, sampled=not all(own.proved for own in found), tol=tol
        )[0]

    def _own_verdict(self, block: Block, tol: float) -> MaxEntError:
        """From the block by itself, with the others' constraints lifted to keep the numbering."""
        kept, stated = set(self.layout.owners[block.features]), list[Requirement]()
        for group in self.layout.groups:
            own = group.stated
            stated += (
                [own]
                if isinstance(own, Requirement) and len(stated) in kept
                else [LIFTED] * group.count
            )
        try:
            block.backend.restated(stated).solve("newton", tol)
        except MaxEntError as error:
            return error
        return ConvergenceError(f"The solver gave up on {listing(block.backend.support.names)}.")

    def covariance(self, answer: Answer) -> Array:
        distribution = answer.distribution
        assert isinstance(distribution, FactoredDistribution)
        assert isinstance(distribution.joint, TreeJoint)
        matrix = distribution.joint.of_cells(answer.posed.local.features.sparse())
        for block, density in zip(self.blocks, distribution.blocks, strict=True):
            own = density.covariance_of(block.backend.integrand.features)
            matrix[np.ix_(block.features, block.features)] += own
        return matrix


def _without_weightless(checked: Checked) -> Chunk:
    nodes, kept = checked.posed.local, weighty(checked)
    log_h = np.full(nodes.features.height, -np.inf)
    log_h[kept] = nodes.log_h[kept]
    return nodes.with_prior(log_h)


def _together(whole: FactoredDistribution, names: Collection[str]) -> Distribution:
    """The blocks that have any of these names, and the listed variables among them, as one."""
    blocks = [own for own in whole.blocks if not {*names}.isdisjoint(own.names)]
    listed, variables = sorted(whole.places.keys() & names), whole.variables
    every = [*listed, *(name for own in blocks for name in own.names)]
    region = Region({name: variables.axes[name] for name in every}, lone=False)
    plain = [o for o in blocks if isinstance(o, QuadratureDistribution) and not o.integrand.faces]
    if (
        len(region.ranges) > max(ORDERS)
        or variables.size(listed) > MOST_JOINED_CELLS
        or plain != blocks
    ):
        raise ProblemError(
            f"This ties {listing(every)} together, which is more than can be integrated at once. "
            "Estimate it from rvs()."
        )
    logs, hints = [own.log_tree for own in plain], {}
    for level, share in whole.marginal(listed).items() if listed else ():
        holds = cell_test(listed, level)
        logs.append(
            call("when", holds, Number(float(np.log(share))))
            if share
            else call("log", call("not", holds))
        )
    for own in plain:
        for name in own.region.ranges:
            hints[name] = [own.typical(Name(name), level, None) for level in (0.5, 0.1, 0.9)]
    statement = Statement(region, log_prior=Statistic(total_of(logs)))
    return QuadratureBackend(statement, hints).solve("newton").distribution
