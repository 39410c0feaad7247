"""Problems on intervals, endless runs of integers, and their products."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Group, Layout
from maxent.backends.listed.features import require_conditions
from maxent.backends.pipeline import GaveUpError, NotFiniteError
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.region.reach import Reach
from maxent.backends.region.solver import (
    EscapeError,
    NoDensityError,
    NoFiniteSumError,
    QuadratureSolver,
    finer_everywhere,
)
from maxent.backends.region.verdicts import infeasible, not_attained, unbounded
from maxent.backends.region.verification import certified
from maxent.core.dual import Detail
from maxent.core.normalisers import Normaliser
from maxent.core.program import LARGEST_FEATURE, Program
from maxent.core.tolerances import DEFAULT_TOL, UNDERFLOWED
from maxent.errors import (
    MaxEntError,
    NotAttainedError,
    PriorError,
    ProblemError,
    UnboundedError,
    shorten,
)
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import Requirement, naming
from maxent.language.margin import Margin
from maxent.language.tree import Node, minus, show
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.landmarks import Scanner, creases_of, first_panels
from maxent.quadrature.tails import Rays
from maxent.quadrature.trees import feature_tree, log_prior_tree
from maxent.supports.points import Points

ORDERS = {1: 16, 2: 14, 3: 12}  # nodes a panel, by the number of unlisted variables
MOST_DROPPED = 3  # constraints; each costs a solve
MOST_NODES_ON_RETRY = 200_000
MOST_COMBINATIONS = 20_000  # combinations of listed values beside an unlisted variable


@dataclass(frozen=True, eq=False)
class UnlistedPrior(Backend):
    """A prior whose sum, if it has one, is found by solving without constraints."""

    @cached_property
    def _bare(self) -> Answer | None:
        endless = any(
            np.isinf(ends.hi - ends.lo) for ends in getattr(self.support, "ranges", {}).values()
        )
        with suppress(UnboundedError):
            if self.statement.has_prior or not endless:
                return type(self)(self.statement.bare).solve("newton")
        return None

    @property
    def prior(self) -> Distribution | None:
        return self._bare.distribution if self._bare else None

    @property
    def log_prior_total(self) -> float:
        return self._bare.log_partition if self._bare else np.inf


@dataclass(frozen=True, eq=False)
class UnlistedBackend(UnlistedPrior):
    """What is the same for every support whose outcomes cannot be listed."""

    @cached_property
    def layout(self) -> Layout:
        for margin in (item for item in self.stated if isinstance(item, Margin)):
            raise ProblemError(f"{margin} needs a finite support; write P[...] == share here.")
        return Layout([Group(item) for item in self.stated])

    def covariance(self, answer: Answer) -> Array:
        """In closed form, or by integrals that reach further out than those of the solve."""
        if answer.program is None:
            return np.asarray(self.dual(answer).at(answer.eta, Detail()).hessian)
        features = [part.feature for item in self.requirements for part in item.parts]
        return answer.distribution.covariance_of(features)


@dataclass(frozen=True, eq=False)
class QuadratureBackend(UnlistedBackend):
    hints: Mapping[str, list[float]] = field(default_factory=dict)  # where the mass is, if known
    wording: Layout | None = None  # for verdicts, where the variables are not the user's own

    def compile(self) -> Integrand:
        return self.integrand

    @cached_property
    def log_prior(self) -> Node | None:
        if not self.statement.has_prior:
            return None
        with naming("the prior"):
            node = column_or_node(self.statement.given_prior, self.support.names)
            return log_prior_tree(self.support, node, logged=self.statement.prior is None)

    @cached_property
    def integrand(self) -> Integrand:
        log_prior, targets, normaliser = self.log_prior, self.layout.targets(), Normaliser()
        if self.statement.ratio_bounds is not None:
            if self.prior is None:
                raise ProblemError("ratio_bounds need a prior with a finite sum on this support.")
            normaliser = normaliser.within(self.statement.ratio_bounds, self.log_prior_total)
        parts = (part.feature for item in self.requirements for part in item.parts)
        features = map(partial(feature_tree, self.support), parts, targets.centres.tolist())
        return Integrand(tuple(features), targets.moved(targets.centres), log_prior, normaliser)

    def first_grid(self) -> Grid:
        region, integrand = self.support, self.integrand
        if len(region.ranges) > max(ORDERS):
            raise ProblemError(
                f"There are {len(region.ranges)} variables that cannot be listed. The limit is "
                f"{max(ORDERS)}, unless all are on the whole real line and every feature is at "
                "most quadratic, with a variance or a square for each variable."
            )
        trees = integrand.trees
        misses = list(map(minus, integrand.features, integrand.targets.origin))
        panels = {}
        for name, ends in region.ranges.items():
            scanner = Scanner(region, name)
            kinks, hints = scanner.kinks(trees), self.hints.get(name) or scanner.hints(misses)
            known = getattr(self.statement.log_prior, "landmarks", {}).get(name, ())
            inside = [mark for mark in known if ends.lo < mark < ends.hi]
            hints = [*(inside or scanner.narrow_peak(integrand.log_prior)), *hints]
            panels[name] = first_panels(ends, kinks, hints, ORDERS[len(region.ranges)])
            if jumps := scanner.jumps(integrand.features, *map(panels[name].edge, (-1, 1))):
                panels[name] = first_panels(ends, kinks + jumps, hints, panels[name].order)
        grid = Grid(region, panels, creases_of(region, trees))
        points = grid.points()[0]
        for item in self.requirements:
            with naming(item.relation):
                require_conditions(points, item.subject)
                if item.condition is not None and not np.any(Evaluator(points)(item.condition)):
                    raise ProblemError(f"{shorten(show(item.condition))} has no probability.")
        self._require_defined(points, exactly=not region.continuous)
        return grid

    def _require_defined(self, points: Points, *, exactly: bool) -> None:
        if self.statement.prior is not None:
            with naming("the prior"):
                node = column_or_node(self.statement.prior, points.names)
                negative = points.flat(Evaluator(points)(node) < 0)
            if negative.any():
                raise PriorError(f" is negative at {points.describe(int(negative.argmax()))}.")
        self.integrand.require_defined(points, exactly=exactly)

    def sketch(self) -> Program:
        with np.errstate(all="ignore"):
            return self.integrand.on(self.first_grid())

    def posed(self) -> Program:
        return self.solve("cvxpy").posed

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        grid = self.first_grid()
        rays = Rays.of(grid, self.integrand.trees)
        try:
            return self._refined(grid, rays, method, tol)
        except NoFiniteSumError as failure:
            raise unbounded(rays, failure.ray) from None
        except EscapeError as failure:
            raise not_attained(
                failure,
                self.integrand,
                self.wording or self.layout,
                rays,
                self._at_fault(failure, tol),
            ) from None
        except NoDensityError as failure:
            raise infeasible(failure, self.wording or self.layout, rays) from None
        except NotFiniteError:
            raise ProblemError(
                f"A feature is below {1 / LARGEST_FEATURE:g} in size; change its units."
            ) from None

    def _at_fault(self, failure: EscapeError, tol: float) -> list[int]:
        """Of those that escape, the few that must go for an answer; or else the most carried."""
        shares = self.layout.by_entry(failure.features)
        ranked = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()

        def enough(count: int) -> bool:
            kept = [item for at, item in enumerate(self.stated) if at not in ranked[:count]]
            try:
                fewer = self.restated(kept)
                fewer._refined(
                    grid := fewer.first_grid(), Rays.of(grid, fewer.integrand.trees), "newton", tol
                )
            except (NoFiniteSumError, EscapeError, GaveUpError, MaxEntError):
                return False
            return True

        counts = range(1, min(len(ranked), MOST_DROPPED + 1))
        most = len(ranked) if len(ranked) <= MOST_DROPPED else 1
        return sorted(ranked[: next(filter(enough, counts), most)])

    def mean_range(self, feature: Node) -> tuple[float, float]:
        if self.statement.is_capped:
            raise ProblemError("With ratio_bounds, bounds needs a finite support, or a table.")
        own = self.restated([*self.stated, Requirement.watching(feature)])
        with np.errstate(all="ignore"):
            integrand, grid = own.integrand, own.first_grid()
            with suppress(UnboundedError, NotAttainedError):
                found = QuadratureBackend.answer(own, "newton", DEFAULT_TOL, None).distribution
                assert isinstance(found, QuadratureDistribution)
                integrand, grid = found.integrand, found.grid
            reach, last = (
                Reach(integrand, grid, Rays.of(grid, integrand.trees)),
                len(integrand.features) - 1,
            )
            least, greatest = (reach.end(last, integrand.targets.hard, sign) for sign in (-1, 1))
        return least, greatest

    def _refined(self, grid: Grid, rays: Rays, method: str, tol: float) -> Answer:
        """If the check fails, use more nodes: they average out rounding in a large log density."""
        while True:
            found = QuadratureSolver(self.integrand, grid, rays, tol).solve()
            if found.grid is not grid:
                self._require_defined(found.grid.points()[0], exactly=False)
            try:
                checked, nodes = certified(found, method, tol)
                conditions = filter(None, (item.condition for item in self.requirements))
                shares = map(nodes.average, filter(nodes.allows, conditions))
                if min(shares, default=1) < UNDERFLOWED:
                    raise GaveUpError(checked, "a condition is too rare for floating point")
                density = QuadratureDistribution(found.integrand, found.grid, rays, checked)
                return self.finished(checked, density, nodes)
            except GaveUpError:
                grid = finer_everywhere(finer_everywhere(found.grid))
                if not found.grid.size < grid.size <= MOST_NODES_ON_RETRY:
                    raise
