"""Problems on intervals, endless runs of integers, and their products."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from maxent.backends.backend import Solved, Space
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Group, Layout
from maxent.backends.listed.features import Stated, require_conditions
from maxent.backends.pipeline import Answer, GaveUpError, NotFiniteError
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.region.normal import solve_gaussian
from maxent.backends.region.solver import (
    EscapeError,
    NoDensityError,
    NoFiniteSumError,
    OnGrid,
    QuadratureSolver,
    finer_everywhere,
)
from maxent.backends.region.verification import certified
from maxent.core.program import Program
from maxent.errors import MaxEntError, ProblemError, UnboundedError, shorten
from maxent.language.constraints import Margin, as_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import Requirement, naming
from maxent.language.tree import Node, minus, show
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.landmarks import Scanner, creases_of, first_panels
from maxent.quadrature.tails import Rays
from maxent.quadrature.trees import feature_tree, log_prior_tree
from maxent.supports.points import Points
from maxent.supports.region import Region

ORDERS = {1: 16, 2: 14, 3: 12}  # nodes a panel, by the number of unlisted variables
MOST_NODES_ON_RETRY = 200_000
MOST_COMBINATIONS = 20_000  # combinations of listed values beside an unlisted variable


class RegionSpace(Space):
    support: Region

    def __init__(
        self, region: Region, prior: Any, log_prior: Any, ratio_bounds: tuple[float, float] | None
    ) -> None:
        self.support, self.ratio_bounds = region, ratio_bounds
        self.log_prior: Node | None = None
        self.hints: dict[str, list[float]] = {}  # where the mass is, when that is known
        with naming("the prior"):
            self.weight = None if prior is None else as_node(prior)
            if prior is not None or log_prior is not None:
                self.log_prior = log_prior_tree(
                    region, self.weight or as_node(log_prior), logged=prior is None
                )
        if region.listed_size > MOST_COMBINATIONS:
            raise ProblemError(
                f"Beside an infinite support, the listed variables have {region.listed_size:,} "
                f"combinations; the limit is {MOST_COMBINATIONS:,}."
            )

    @cached_property
    def _under_prior(self) -> Solved | None:
        bare = RegionSpace(self.support, None, None, None)
        bare.log_prior, bare.weight = self.log_prior, self.weight
        if self.log_prior is None and any(
            np.isinf(ends.hi - ends.lo) for ends in self.support.ranges.values()
        ):
            return None
        bare.state([])
        try:
            return bare.solve("newton", 1e-9, None)
        except UnboundedError:
            return None

    @property
    def prior(self) -> Distribution | None:
        return self._under_prior.distribution if self._under_prior else None

    @property
    def log_prior_total(self) -> float:
        found = self._under_prior
        return np.inf if found is None else found.checked.multipliers.log_partition

    def state(self, stated: Sequence[Stated]) -> None:
        self.requirements: list[Requirement] = []
        for item in stated:
            if isinstance(item, Margin):
                raise ProblemError(f"{item} needs a finite support; write P[...] == share here.")
            self.requirements.append(item)
        self.layout = Layout([Group(item) for item in self.requirements])
        targets, caps = self.layout.targets(), None
        if self.ratio_bounds is not None:
            if self.prior is None:
                raise ProblemError("ratio_bounds need a prior with a finite sum on this support.")
            with np.errstate(divide="ignore"):
                low, high = np.log(self.ratio_bounds) - self.log_prior_total
            caps = (float(low), float(high))
        features, centres = [], iter(targets.centres.tolist())
        for item in self.requirements:
            with naming(item.relation):
                features += [
                    feature_tree(self.support, part.feature, next(centres)) for part in item.parts
                ]
        self.integrand = Integrand(
            tuple(features), targets.moved(targets.centres), self.log_prior, caps
        )

    def first_grid(self) -> Grid:
        region, integrand = self.support, self.integrand
        if len(region.ranges) > max(ORDERS):
            raise ProblemError(
                f"There are {len(region.ranges)} variables that cannot be listed. The limit is "
                f"{max(ORDERS)}, unless all are on the whole real line and every feature is at "
                "most quadratic, with a variance or a square for each variable."
            )
        trees = integrand.trees
        misses = [
            minus(*pair) for pair in zip(integrand.features, integrand.targets.origin, strict=True)
        ]
        panels = {}
        for name, ends in region.ranges.items():
            scanner = Scanner(region, name)
            kinks, hints = scanner.kinks(trees), self.hints.get(name) or scanner.hints(misses)
            panels[name] = first_panels(ends, kinks, hints, ORDERS[len(region.ranges)])
            if jumps := scanner.jumps(
                integrand.features, panels[name].edge(-1), panels[name].edge(1)
            ):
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
        if self.weight is not None:
            with naming("the prior"):
                negative = np.broadcast_to(Evaluator(points)(self.weight) < 0, points.shape)
            if negative.any():
                raise ProblemError(
                    f"The prior is negative at {points.describe(int(negative.argmax()))}."
                )
        self.integrand.require_defined(points, exactly=exactly)

    def sketch(self) -> Program:
        with np.errstate(all="ignore"):
            return self.integrand.on(self.first_grid())

    def posed(self) -> Program:
        answer = self.solve("cvxpy", 1e-9, None).answer
        assert answer is not None
        return answer.program

    def solve(self, method: str, tol: float, start: Solved | None) -> Solved:
        with np.errstate(all="ignore"):
            try:
                closed_form = method != "cvxpy" and solve_gaussian(
                    self.support, self.integrand, self.layout, tol
                )
            except GaveUpError as failure:
                from maxent.backends.refusals import gave_up

                raise gave_up(failure, self.layout) from None
            return closed_form or self.by_quadrature(method, tol)

    def by_quadrature(self, method: str, tol: float) -> Solved:
        grid = self.first_grid()
        rays = Rays.of(grid)
        try:
            on_grid, answer = self._refine(grid, rays, method, tol)
        except (NoFiniteSumError, EscapeError, NoDensityError, GaveUpError) as failure:
            raise self._refusal(failure, rays) from None
        except NotFiniteError:
            raise ProblemError("A feature is below 1e-140 in size; change its units.") from None
        integrand, checked = on_grid.integrand, answer.checked
        if on_grid.grid is not grid:
            self._require_defined(on_grid.grid.points()[0], exactly=False)
        distribution = QuadratureDistribution(
            integrand, on_grid.grid, rays, checked.multipliers, checked.divergence
        )
        return Solved(self.layout, integrand.targets, checked, distribution, answer)

    def _refine(self, grid: Grid, rays: Rays, method: str, tol: float) -> tuple[OnGrid, Answer]:
        """If the check fails, use more nodes: they average out rounding in a large log density."""
        while True:
            on_grid = QuadratureSolver(self.integrand, grid, rays, tol).solve()
            try:
                return on_grid, certified(on_grid, self.layout, method, tol)
            except GaveUpError:
                grid = finer_everywhere(finer_everywhere(on_grid.grid))
                if not on_grid.grid.size < grid.size <= MOST_NODES_ON_RETRY:
                    raise

    def _refusal(self, failure: Exception, rays: Rays) -> MaxEntError:
        from maxent.backends.refusals import gave_up
        from maxent.backends.region import verdicts

        if isinstance(failure, NoFiniteSumError):
            return verdicts.unbounded(self.support, rays, failure.ray)
        if isinstance(failure, EscapeError):
            return verdicts.not_attained(failure, self.integrand, self.layout, rays)
        if isinstance(failure, NoDensityError):
            return verdicts.infeasible(failure, self.layout, rays)
        assert isinstance(failure, GaveUpError)
        return gave_up(failure, self.layout)
