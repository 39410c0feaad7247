"""Why a region has no maximum-entropy distribution, in the user's words."""

from collections.abc import Callable
from functools import partial

import numpy as np

from maxent.arrays import Array, zeroed
from maxent.backends.layout import Layout
from maxent.backends.pipeline import OutOfReachError
from maxent.backends.refusals import Conflict, tidied
from maxent.backends.region.solver import EscapeError, NoDensityError, finer_everywhere
from maxent.certify.extremes import extreme, feature_range, nearest_moments
from maxent.certify.hull import Hull
from maxent.core.direction import Direction
from maxent.core.tolerances import CAPPED_AGREEMENT, SHOWN_AS_ZERO, TANGENT
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    NotAttainedError,
    UnboundedError,
    listing,
    shorten,
)
from maxent.language.tree import show_name, show_number
from maxent.quadrature.coverage import excesses
from maxent.quadrature.integrand import Integrand, Values
from maxent.quadrature.tails import OCTAVES, Rays, Tails

MOST_WITNESSES = 40  # rounds of them
STILL_GROWING = 0.01  # over the outer half of the rays, at which an end is infinite


def _where(rays: Rays, ray: int) -> tuple[str, str]:
    """A variable that moves along the ray, and the limit in words."""
    ends, values = {1: "infinity", -1: "-infinity"}, rays.points.values
    moving = {name: ends[way[ray]] for name, way in rays.headings.items() if way[ray]}
    inward = (name for name in rays.headings if values[name].offset[ray, 0])
    moving = moving or {name: show_number(values[name].anchor[ray, 0]) for name in inward}
    limits = " and ".join(f"{show_name(name)} goes to {end}" for name, end in moving.items())
    return next(iter(moving), "x"), limits


def unbounded(rays: Rays, ray: int) -> UnboundedError:
    region, (name, limits) = rays.points.region, _where(rays, ray)
    ends, shown = region.ranges.get(name), show_name(name)
    one_sided = ends is not None and (np.isfinite(ends.lo) or np.isfinite(ends.hi))
    example = f"E[{shown}] == ..." if one_sided else f"E[{shown}^2] == ..."
    return UnboundedError(
        f"The entropy has no upper bound on {region}: nothing stops the mass from spreading as "
        f"{limits}. Cap a moment that grows there, such as {example}, or give the support finite "
        "ends, or give a prior with a finite sum."
    )


def not_attained(
    failure: EscapeError, integrand: Integrand, layout: Layout, rays: Rays
) -> NotAttainedError:
    features = np.flatnonzero(failure.features)
    entries = [layout.entries[layout.owners[feature]] for feature in features]
    repair = "Drop it"
    if failure.means is not None and len(features) == 1:
        stored = failure.means[features[0]]
        value = zeroed(stored + integrand.targets.origin[features[0]], SHOWN_AS_ZERO * abs(stored))
        limit = f"{entries[0].linear_quantity} = {entries[0].stated(value):.6g}"
        repair = f"The best distribution without it has {limit}. Use that target"
    return NotAttainedError(
        "The entropy has a least upper bound, but no distribution reaches it: "
        f"{listing(entry.text for entry in entries)} can be met by an ever smaller mass as "
        f"{_where(rays, failure.ray)[1]}, at ever less cost. {repair}, or cap a moment that grows "
        "faster still, or narrow the support."
    )


class RegionConflict(Conflict):
    """A density only comes near the ends of its ranges, which point masses reach."""

    hedge = "about "

    def __init__(self, failure: NoDensityError, layout: Layout, rays: Rays) -> None:
        self.integrand, self.grid, self.rays = failure.integrand, failure.grid, rays
        super().__init__(OutOfReachError(self.integrand.on(self.grid), failure.proof), layout, None)

    def feature_range(self, feature: int, given: Array) -> tuple[float, float]:
        if self.program.normaliser.capped:  # the ends are integrals, which a finer rule tests
            ends, finer = (
                np.array(feature_range(Hull(self.integrand.on(grid)), feature, given))
                for grid in (self.grid, finer_everywhere(self.grid))
            )
            if abs(ends - finer).max() > CAPPED_AGREEMENT * np.ptp(finer):
                raise ConvergenceError("A range did not settle on a finer quadrature rule.")
        else:
            finer = np.array([self._end(feature, given, sign) for sign in (-1, 1)])
        origin = self.integrand.targets.origin[feature]
        return tidied(finer[0], origin), tidied(finer[1], origin)

    def nearest_moments(self, units: Array) -> Array:
        if self.program.normaliser.capped:
            return super().nearest_moments(units)
        return self._everywhere(partial(nearest_moments, kept=self.diagnosis.hard, units=units), [])

    def _end(self, feature: int, given: Array, sign: int) -> float:
        """Infinite if the outer halves of the rays still move it."""
        tails = Tails(self.integrand, self.rays)
        furthest = partial(extreme, feature=feature, given=given, sign=sign)
        possible = tails.usable & (tails.values.log_h.reshape(tails.shape) > -np.inf)
        on_rays = tails.values.features[:, possible.ravel()]
        inner = (OCTAVES[tails.last, None] / 2 >= OCTAVES)[possible]
        halfway, end = (furthest(self._hull([a]))[0][feature] for a in (on_rays[:, inner], on_rays))
        touching = TANGENT * self.program.extent[feature]
        if abs(end - halfway) > STILL_GROWING * abs(halfway) + touching:
            return sign * np.inf
        return float(self._everywhere(furthest, [on_rays])[feature])

    def _hull(self, more: list[Array]) -> Hull:
        features = np.hstack([self.program.local.allowed().features.dense().T, *more])
        even = np.zeros(features.shape[1])
        return Hull(self.integrand.program(Values(features, even, even == 0), even))

    def _everywhere(
        self, optimum: Callable[[Hull], tuple[Array, Direction]], more: list[Array]
    ) -> Array:
        """On the nodes, and then with each point that bounds show to do better."""
        for _ in range(MOST_WITNESSES):
            moments, direction = optimum(self._hull(more))
            found, proved = excesses(self.integrand, self.grid, direction)
            if found is None:
                if proved:
                    return moments
                break
            more = [*more, self.integrand.at(found.centres().points()).features]
        raise ConvergenceError("This figure could not be proved between the quadrature's nodes.")


def infeasible(failure: NoDensityError, layout: Layout, rays: Rays) -> InfeasibleError:
    if not failure.just and not failure.integrand.faces:
        return RegionConflict(failure, layout, rays).error()
    directions = (*failure.integrand.faces, failure.proof.direction)
    positions = np.unique(layout.owners[np.any([d.weights != 0 for d in directions], 0)]).tolist()
    texts = shorten(layout.texts(positions), 400)
    if not failure.just:
        return InfeasibleError(
            f"These cannot hold together: {texts}. Change or drop one.", positions
        )
    return InfeasibleError(
        f"No density meets {texts}: that leaves the mass only isolated points. Move a target "
        "inwards, or list those points as the support.",
        positions,
    )
