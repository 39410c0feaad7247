"""The distributions that a search moves through: the prior, tilted by every feature at once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.arrays import Array
from maxent.backends.backend import Backend, Stated
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.core.dual import Detail, Dual, Point, dual_of
from maxent.core.program import Program, Targets
from maxent.core.tolerances import ACCURACY, PRODUCT_ACCURACY
from maxent.errors import ConvergenceError, NotAttainedError, ProblemError, UnboundedError, shorten
from maxent.language.linear import Part, Requirement
from maxent.language.moments import Moments
from maxent.quadrature.adaptation import adapt
from maxent.quadrature.coverage import cover
from maxent.quadrature.tails import Tails
from maxent.solvers.effort import WIDEST_HESSIAN
from maxent.solvers.outer import Constraints, Outer

MOST_REFINEMENTS = 40
KEPT_GROWTH = 4  # a grid that has grown by more served only a far trial


class QuadratureDual:
    """A(θ) on a region, with nodes fitted to each θ. It is infinite where the tails are."""

    count, entries_per_row, gram_cost, density = 1, 1.0, 1.0, 0.0

    def __init__(self, start: QuadratureDistribution) -> None:
        integrand = start.integrand
        self.targets = dual_of(integrand.on(start.grid)).targets
        zeros = np.zeros(
            len(integrand.features)
        )  # so that every feature is kept small enough to square
        self.integrand = replace(integrand, targets=replace(integrand.targets, lower=zeros))
        self.tails = Tails(self.integrand, start.rays)
        self.grid = start.grid
        self.size = start.grid.size
        self.accuracy = 10 * ACCURACY if len(self.grid.panels) == 1 else PRODUCT_ACCURACY / 3
        self.proving = False  # whether bounds must show that no mass lies between the nodes

    def at(self, point: Array, detail: Detail | None) -> Point:
        grid, watched = self.grid, np.ones(len(self.integrand.features), dtype=bool)
        for _ in range(MOST_REFINEMENTS):
            dual = dual_of(self.integrand.on(grid))
            if not np.isfinite((found := dual.at(point, detail)).value):
                break
            at = dual.unpack(point, found.value)
            fitted = adapt(
                self.tails, grid, at, watched, accuracy=self.accuracy, passes=1, growth=64.0
            )
            if fitted.diverging.any() or (fitted.grid is grid and not fitted.done):
                break
            finer, proved = fitted.grid, True
            if finer is grid and self.proving:
                try:
                    finer, proved = cover(
                        self.integrand, grid, at, point * 0 + np.inf, PRODUCT_ACCURACY
                    )
                except ConvergenceError:
                    break
            if finer is grid:
                self.grid = grid if grid.size <= KEPT_GROWTH * self.size else self.grid
                return found if proved else found._replace(value=np.inf)
            grid = finer
        return Point(np.inf, point * 0)

    def root(self, point: Array, gradient: Array) -> None:
        return None

    def noise(self, gradient: Array, variances: Array) -> Array:
        return variances * 0

    def lowest(self) -> float:
        return -np.inf


@dataclass(frozen=True, eq=False)
class Tilts:
    """θ has an entry for each linear feature and total, and at `places` for each expectation."""

    dual: Dual
    start: Array
    places: Array
    program: Program | None = None  # if the outcomes are listed

    @classmethod
    def of(cls, backend: Backend, linear: Sequence[Stated], own: Sequence[Requirement]) -> "Tilts":
        """`own` has a plain requirement without bounds for each expectation."""
        extended = backend.restated([*linear, *(replace(item, draft=True) for item in own)])
        layout = extended.layout
        for group in (group for group in layout.groups[len(linear) :] if group.width is not None):
            assert isinstance(group.stated, Requirement)
            raise ProblemError(
                f"In {shorten(group.stated.relation)}: only a plain expectation can take a matrix."
            )
        if len(layout.owners) > WIDEST_HESSIAN:
            raise ProblemError(
                f"With a constraint that is not linear in p, the limit is {WIDEST_HESSIAN} "
                "features."
            )
        places = np.flatnonzero(layout.owners > layout.owners.max() - len(own))
        if isinstance(extended, ListedBackend):
            answer = extended.solve("newton") if linear else None
            program = answer.posed if answer else extended.posed()
            return cls(dual := dual_of(program), dual.pack(answer), places, program)
        answer = extended.solve("newton")
        if isinstance(
            nodes := getattr(answer.distribution, "inner", answer.distribution),
            QuadratureDistribution,
        ):
            return cls(QuadratureDual(nodes), dual_of(answer.posed).pack(answer), places)
        return cls(extended.dual(answer), answer.eta, places)

    @classmethod
    def for_moments(
        cls,
        backend: Backend,
        linear: Sequence[Stated],
        free: Sequence[Requirement],
        moments: Moments,
    ) -> "Tilts":
        """Where the linear constraints alone have no answer, soft caps give a place to start."""
        even = [monomial.is_even for monomial in moments.monomials]
        attempts = [[False] * len(even), even, [True] * len(even)]
        for held in attempts:
            own = [
                Requirement.plain(
                    free[at].relation, Part(f, -np.inf, 1.0 if on else np.inf), on * 1.0
                )
                for at, f, on in zip(moments.owners, moments.features, held, strict=True)
            ]
            with suppress(UnboundedError, NotAttainedError):
                tilts = cls.of(backend, linear, own)
                if tilts.program or np.isfinite(tilts.dual.at(tilts.start, None).value):
                    return tilts
        raise ConvergenceError(
            "The search for the free moments has nowhere to start: with them held in, the entropy "
            "still has no maximum. Cap a moment, narrow the support, or give a prior."
        )

    @cached_property
    def linear(self) -> Array:
        return np.setdiff1d(np.arange(len(self.start)), self.places, assume_unique=True)

    @cached_property
    def linear_targets(self) -> Targets:
        return self.dual.targets.take(self.linear)

    @property
    def origin(self) -> Array:
        return np.asarray(self.dual.targets.origin[self.places])

    def sample(self, count: int) -> "Tilts":
        program = self.program
        if (
            program is None
            or program.rows.count < 10 * count
            or not program.normaliser.proportional
            or len(program.normaliser.totals) > 1
        ):
            return self
        program = replace(program, rows=program.rows.sample(count))
        return replace(self, dual=dual_of(program), program=program)

    def outer(self, moments: Moments, targets: Targets) -> Outer:
        """The linear constraints come first."""
        linear, places, width = self.linear, self.places, len(self.start)
        plain = np.vstack([np.eye(width)[linear], np.zeros((len(moments.formulas), width))])

        def constraints(means: Array) -> Constraints:
            jets, jacobian = moments.jets(means[places] + self.origin), plain.copy()
            for row, (used, jet) in enumerate(jets, len(linear)):
                jacobian[row, places[used]] = jet.gradient

            def hessian(multipliers: Array) -> Array:
                total = np.zeros((width, width))
                for multiplier, (used, jet) in zip(multipliers[len(linear) :], jets, strict=True):
                    total[places[used, None], places[used]] += multiplier * jet.hessian
                return total

            values = np.append(means[linear], [jet.value for _, jet in jets])
            return Constraints(values, jacobian, hessian)

        return Outer(self.dual, constraints, self.linear_targets.joined(targets))
