"""A density, or a mass function with no end, known through its formula."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import TINY, Array
from maxent.backends.distribution import LARGEST_LOG, Distribution
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.statement import Statement
from maxent.certify.gate import Checked
from maxent.core.program import Multipliers
from maxent.core.tolerances import ACCURACY, PRODUCT_ACCURACY, SPENT, UNDERFLOWED
from maxent.errors import ConvergenceError, shorten
from maxent.features.threads import threaded_map
from maxent.language.constraints import Statistic
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import Evaluator
from maxent.language.logarithm import logarithm
from maxent.language.tree import Call, Name, Node, Number, call, minus, scaled, show
from maxent.language.values import Anchored, Labels
from maxent.quadrature.adaptation import adapt
from maxent.quadrature.cdf_table import CdfTable
from maxent.quadrature.coverage import cover
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.interpolation import BATCH
from maxent.quadrature.landmarks import Scanner, creases_of
from maxent.quadrature.rejection import draw
from maxent.quadrature.tails import Rays, Tails
from maxent.quadrature.trees import traced
from maxent.supports.columns import as_floats, nearest_shown
from maxent.supports.finite import Product
from maxent.supports.points import Points, listed_values
from maxent.supports.ranges import Integers

FRAME_POINTS = {1: 401, 2: 81, 3: 21}
UNSHOWN = 2e-4  # of the mass, at each end of a table or a picture
POLE_OFFSETS = np.array([[1e-50, -1e-50], [1e-100, -1e-100]])
MOST_COVERINGS = 12


class QuadratureDistribution(Distribution):
    def __init__(self, integrand: Integrand, grid: Grid, rays: Rays, checked: Checked) -> None:
        self.integrand, self.grid, self.rays = integrand, grid, rays
        self.multipliers = Multipliers(checked.eta, checked.level)
        self.divergence = checked.divergence
        self.region = grid.region
        self.names, self.lone = list(self.region.axes), self.region.lone
        self.continuous = self.region.continuous

    @property
    def numeric_names(self) -> Sequence[str]:
        values = self.rays.points.values
        return [name for name in self.names if not isinstance(values[name], Labels)]

    @cached_property
    def entropy(self) -> float:
        log_prior = self.integrand.log_prior
        return 0.0 - self.divergence - (0.0 if log_prior is None else self.average(log_prior))

    def _logs(self, points: Points) -> Array:
        with np.errstate(all="ignore"):
            return self.integrand.log_density(self.integrand.at(points), self.multipliers)

    def average(self, node: Node) -> float:
        """NaN or an infinity where the integral does not converge, as in scipy.stats."""
        return float(self.averages([node])[0])

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        with np.errstate(all="ignore"):
            trees = [traced(self.region, node) for node in nodes]
            together = len(trees) > 1 and len(self.grid.panels) == 1 and self._integrals(trees)
            found: Sequence[float | None] = together or [
                next(iter(self._integrals([tree]) or ()), None) for tree in trees
            ]
        for node in (node for node, value in zip(nodes, found, strict=True) if value is None):
            raise ConvergenceError(
                f"The integral of {shorten(show(node))} did not settle. It is singular, its tail "
                "is too heavy, or it has kinks across three variables; average over rvs() instead."
            )
        return list(found)

    def _integrals(self, nodes: list[Node]) -> list[float] | None:
        """None if they do not settle, or if one of several has no finite value."""
        integrand, count = reduce(Integrand.with_feature, nodes, self.integrand), len(nodes)
        creases = dict.fromkeys((*self.grid.creases, *creases_of(self.region, nodes)))
        grid = replace(self.grid, creases=tuple(creases))
        integrand.require_defined(grid.points()[0], exactly=False)
        multipliers = replace(self.multipliers, eta=np.pad(self.multipliers.eta, (0, count)))
        for name, panels in grid.panels.items():
            kinks = np.array(Scanner(self.region, name).kinks(nodes))
            on_a_line = len(self.names) == 1 and self.continuous and len(kinks)
            if on_a_line and (poles := self._poles(integrand, multipliers, kinks)).any():
                return [float(np.sum(poles[poles != 0] * np.inf))] if count == 1 else None
            for side, end in ((-1, self.region.ranges[name].lo), (1, self.region.ranges[name].hi)):
                if np.isinf(end) and len(kinks) and len(kinks) < 30:
                    panels = panels.extended(side, side * (side * kinks).max() + side * panels.unit)
            grid = grid.with_panels(name, panels.with_cuts(kinks)) if len(kinks) else grid
        tails = Tails(integrand, self.rays)
        watched = np.arange(len(multipliers.eta)) >= len(self.multipliers.eta)
        accuracy = ACCURACY if len(grid.panels) == 1 else PRODUCT_ACCURACY
        found = adapt(tails, grid, multipliers, watched, accuracy=accuracy, passes=1)
        heights = tails.heights(multipliers, watched, found.estimate.scales)
        endless = found.diverging & tails.surely_diverging(heights)
        if endless.any():
            rises = tails.values.features[-1].reshape(tails.shape)[tails.rows, tails.last]
            return [float(np.sum(np.sign(rises[endless]) * np.inf))] if count == 1 else None
        if any(map(self._overflows_where_it_matters, nodes)):
            return None
        for _ in range(MOST_COVERINGS):
            if not found.done:
                found = adapt(tails, found.grid, multipliers, watched, accuracy=accuracy)
                heights = tails.heights(multipliers, watched, found.estimate.scales)
            if not found.done or tails.unspent(heights, np.log(SPENT)).any():
                break
            scales = np.where(watched, found.estimate.scales, np.inf)
            grid = cover(integrand, found.grid, multipliers, scales, 10 * accuracy).grid
            if grid is found.grid:
                return [float(mean) for mean in found.estimate.means[-count:]]
            found = found._replace(grid=grid, done=False)
        return None

    def _overflows_where_it_matters(self, node: Node) -> bool:
        """Whether it outgrows the density beyond float64, as exp(x) does a lognormal's."""
        if is_opaque([node]):
            return False
        points = self.rays.points
        sizes = Evaluator(points)(logarithm(node, lambda _: True, lone=False))
        heights = sizes + self._logs(points).reshape(points.shape) + self.rays.log_volumes
        return bool(((sizes > LARGEST_LOG) & (heights > 0) & (heights < np.inf)).any())

    def _poles(self, integrand: Integrand, multipliers: Multipliers, kinks: Array) -> Array:
        """The sign of each feature where it has no finite integral beside a kink; else 0."""
        shape = (len(kinks), *POLE_OFFSETS.shape)
        beside = {self.names[0]: Anchored(kinks[:, None, None], POLE_OFFSETS)}
        values = integrand.at(Points(beside, shape, self.region))
        own = values.features[len(self.multipliers.eta) :].reshape(
            len(integrand.features) - len(self.multipliers.eta), *shape
        )
        logs = integrand.log_density(values, multipliers).reshape(shape)
        far, near = np.moveaxis(np.log(abs(own * POLE_OFFSETS)) + logs, 2, 0)
        return np.asarray(np.sign(own[:, :, 0]) * ((near > far - 1) & (far > -np.inf)))

    def means(self, pairs: Sequence[tuple[Node, Node | None]]) -> list[Any]:
        found = super().means([*pairs, *((c, None) for _, c in pairs if c)])
        for condition, share in zip((c for _, c in pairs if c), found[len(pairs) :], strict=True):
            points, lost = self.rays.points, share < UNDERFLOWED
            rays = lost and FiniteDistribution(points, (self._logs(points) > -np.inf) * 1.0)
            if rays and (share or rays.allows(condition)):
                raise ConvergenceError(f"{shorten(show(condition))} is too rare for float64.")
        return found[: len(pairs)]

    def typical(self, node: Node, level: float, condition: Node | None) -> float:
        points, log_weights = self.grid.points()
        with np.errstate(all="ignore"):
            nodes = FiniteDistribution(points, np.exp(self._logs(points) + log_weights))
            return float(np.nan_to_num(nodes.quantile_of(node, level, condition), nan=1.0))

    def is_finite_at(self, eta: Array) -> bool:
        """Whether A(η) is finite, which the nodes alone cannot tell."""
        with np.errstate(all="ignore"):
            heights = self._tails.heights(replace(self.multipliers, eta=eta), eta * 0 > 0, eta)
        return not self._tails.diverging(heights).any()

    @cached_property
    def _tails(self) -> Tails:
        with np.errstate(all="ignore"):
            return Tails(self.integrand, self.rays)

    def placed(self, columns: list[Array]) -> tuple[Points, Array]:
        """Points from plain values, and which of them lie in the support."""
        values: dict[str, Any] = {}
        inside = np.ones(len(columns[0]), dtype=bool)
        for (name, axis), column in zip(self.region.axes.items(), columns, strict=True):
            ends = self.region.ranges.get(name)
            if ends is None:
                positions = pd.Index(axis).get_indexer(nearest_shown(pd.Index(axis), column))
                values[name] = listed_values(self.region, name, positions)
                inside &= positions >= 0
                continue
            x = as_floats(column)
            fits = (x >= ends.lo) & (x <= ends.hi) & np.isfinite(x)
            fits &= (x == np.round(x)) | (not isinstance(ends, Integers))
            panels = self.grid.panels[name]
            x = np.where(fits, x, panels.anchor[0])
            anchors = np.unique(panels.anchor)
            between = (anchors[1:] + anchors[:-1]) / 2
            nearest = anchors[between.searchsorted(x)] if len(between) else anchors[0]
            nearest = np.where(abs(x - nearest) <= abs(x) / 2, nearest, 0.0)
            # At a finite end itself, the density is its limit from inside.
            nudge = 0.0 if panels.integer else TINY * ((x == ends.lo) * 1 - (x == ends.hi))
            anchor = np.where(nudge, x, nearest)
            values[name] = Anchored(anchor, np.where(nudge, nudge, x - anchor))
            inside &= fits
        return Points(values, inside.shape, self.region), inside

    def log_density(self, points: Any) -> Any:
        columns, shape = self.point_columns(points)
        logs = np.empty(len(columns[0]))

        def fill(start: int) -> None:
            own = [column[start : start + BATCH] for column in columns]
            placed, inside = self.placed(own)
            found = np.where(inside, self._logs(placed), -np.inf)
            logs[start : start + BATCH] = np.where(reduce(np.add, map(pd.isna, own)), np.nan, found)

        threaded_map(fill, range(0, len(logs), BATCH))
        return logs.reshape(shape)[()]

    @cached_property
    def _cdf_table(self) -> CdfTable:
        self.require_one_variable()
        with np.errstate(all="ignore"):
            return CdfTable(self._tails, self.grid, self.multipliers)

    def tail(self, points: Any, *, upper: bool) -> Any:
        if len(self.names) > 1:
            return super().tail(points, upper=upper)
        x = as_floats(points)
        return self._cdf_table.tail(x.ravel(), upper=upper).reshape(x.shape)[()]

    @property
    def log_tree(self) -> Node:
        """log p, but for any faces and caps."""
        integrand = self.integrand
        moved = map(minus, integrand.features, integrand.targets.origin.tolist())
        terms = map(scaled, self.multipliers.eta.tolist(), moved)
        return call(
            "+", Number(-self.multipliers.level), integrand.log_prior or Number(0.0), *terms
        )

    def far_log_tail(self, point: float, *, upper: bool) -> float:
        """As the log-partition function of the density on that tail alone."""
        from maxent.backends.region.backend import QuadratureBackend

        (name, ends), integrand = next(iter(self.region.ranges.items())), self.integrand
        point = np.floor(point) + upper if isinstance(ends, Integers) else point
        low, high = (max(point, ends.lo), ends.hi) if upper else (ends.lo, min(point, ends.hi))
        if low > high or (low == high and (self.continuous or np.isinf(low))):
            return -np.inf
        if integrand.faces or integrand.normaliser.capped:
            return super().far_log_tail(point, upper=upper)
        region = replace(self.region, axes={name: type(ends)(low, high)})
        return (
            QuadratureBackend(Statement(region, log_prior=Statistic(self.log_tree)))
            .solve("newton")
            .log_partition
        )

    @property
    def ends(self) -> tuple[float, float]:
        self.require_one_variable()
        (ends,) = self.region.ranges.values()
        return ends.lo, ends.hi

    def marginal(self, names: Sequence[str]) -> pd.Series:
        if self.region.ranges.keys() & names:
            return super().marginal(names)
        points, log_weights = self.grid.points()
        with np.errstate(all="ignore"):
            p = np.exp(self._logs(points) + log_weights).reshape(points.shape)
        listed: Any = {
            name: axis for name, axis in self.region.axes.items() if name not in self.region.ranges
        }
        summed = p.sum(axis=tuple(at for at, name in enumerate(self.names) if name not in listed))
        return FiniteDistribution(Product(listed), summed.ravel()).marginal(names)

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        q = as_floats(levels)
        return self._cdf_table.quantiles(q.ravel(), upper=upper).reshape(q.shape)[()]

    def draw(self, count: int, generator: np.random.Generator) -> Any:
        if len(self.names) == 1:
            drawn = self.quantiles(generator.random(count) + 2.0**-55, upper=False)
            whole = not self.continuous and abs(drawn).max(initial=0) < 2**62
            drawn = drawn.astype(np.int64) if whole else drawn
            return drawn if self.lone else pd.DataFrame({self.names[0]: drawn})
        frame = draw(self.integrand, self.grid, self.multipliers, count, generator)
        whole = [name for name, ends in self.region.ranges.items() if isinstance(ends, Integers)]
        return frame.astype(dict.fromkeys(whole, np.int64))

    def span(self, name: str) -> tuple[float, float]:
        """Where nearly all of one variable's mass lies, for a table or a picture."""
        ends = self.region.ranges[name]
        if len(self.names) == 1:
            low, first, third, high = self.quantiles([UNSHOWN, 0.1, 0.9, 1 - UNSHOWN], upper=False)
            low = max(low, first - 3 * (third - first) - TINY)
            high = min(high, third + 3 * (third - first) + 2 * (not self.continuous))
        else:
            mean, spread = (self.statistic(Call(kind, (Name(name),))) for kind in ("E", "Std"))
            low, high = mean - 3.5 * spread, mean + 3.5 * spread
        near = (high - low) / 2
        low = ends.lo if low - near < ends.lo else low
        return low, ends.hi if high + near > ends.hi else high

    def frame(self) -> pd.DataFrame:
        axes: dict[str, Any] = {}
        for name, axis in self.region.axes.items():
            if name not in self.region.ranges:
                axes[name] = np.asarray(axis)
                continue
            values = np.linspace(*self.span(name), FRAME_POINTS[len(self.region.ranges)])
            whole = isinstance(axis, Integers)
            axes[name] = np.unique(values.round().astype(np.int64)) if whole else values
        frame = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        frame["pdf" if self.continuous else "pmf"] = np.exp(self.log_density(frame))
        return frame
