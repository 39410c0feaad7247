"""Why a region has no maximum-entropy distribution, in the user's words."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from maxent.arrays import Array, zeroed
from maxent.backends.layout import Layout
from maxent.backends.pipeline import OutOfReachError
from maxent.backends.refusals import Conflict, distinct, tidied
from maxent.backends.region.reach import Reach
from maxent.backends.region.solver import EscapeError, NoDensityError, finer_everywhere
from maxent.certify.extremes import feature_range, nearest_moments
from maxent.certify.hull import Hull
from maxent.core.direction import Direction
from maxent.core.tolerances import CAPPED_AGREEMENT, SHOWN_AS_ZERO
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    NotAttainedError,
    UnboundedError,
    listing,
    shorten,
)
from maxent.language.tree import show_name, show_number
from maxent.quadrature.integrand import Integrand
from maxent.quadrature.tails import Rays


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
    failure: EscapeError, integrand: Integrand, layout: Layout, rays: Rays, at_fault: list[int]
) -> NotAttainedError:
    features, entries = np.flatnonzero(failure.features), [layout.entries[at] for at in at_fault]
    texts = listing(entry.text for entry in entries)
    repair = "Drop it" if len(entries) == 1 else "Drop them"
    if failure.means is not None and len(features) == 1:
        stored = failure.means[features[0]]
        value = zeroed(stored + integrand.targets.origin[features[0]], SHOWN_AS_ZERO * abs(stored))
        shown = distinct(
            entries[0].stated(value),
            entries[0].lower if entries[0].lower > -np.inf else entries[0].upper,
        )
        limit = f"{entries[0].linear_quantity} = {shown}"
        repair = f"The best distribution without it has {limit}. Use that target"
    name, limits = _where(rays, failure.ray)
    how = (
        f"no distribution reaches it: {texts} can be met by an ever smaller mass as {limits}, at "
        "ever less cost"
    )
    if integrand.log_prior is not None:
        repair += ", or give a prior with a heavier tail than the targets need, or a light one"
    if np.isfinite(failure.beyond):
        how = (
            f"no distribution that floating point can hold reaches it: {texts} are met most "
            "cheaply "
            f"by a vanishing peak far from the rest, near {show_name(name)} = {failure.beyond:.2g}"
        )
    return NotAttainedError(
        f"The entropy has a least upper bound, but {how}. {repair}, or cap a moment that grows "
        "faster still, or narrow the support."
    )


class RegionConflict(Conflict):
    """A density only comes near the ends of its ranges, which point masses reach."""

    hedge = "about "

    def __init__(self, failure: NoDensityError, layout: Layout, rays: Rays) -> None:
        self.integrand, self.grid = failure.integrand, failure.grid
        self.reach = Reach(self.integrand, self.grid, rays)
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
            finer = np.array([self.reach.end(feature, given, sign) for sign in (-1, 1)])
        origin = self.integrand.targets.origin[feature]
        return tidied(finer[0], origin), tidied(finer[1], origin)

    def nearest_moments(self, units: Array) -> Array:
        if self.program.normaliser.capped:
            return super().nearest_moments(units)
        return self.reach.everywhere(
            partial(nearest_moments, kept=self.diagnosis.hard, units=units), []
        )


def infeasible(failure: NoDensityError, layout: Layout, rays: Rays) -> InfeasibleError:
    if not failure.just and not failure.integrand.faces:
        return RegionConflict(failure, layout, rays).error()
    directions = (*failure.integrand.faces, failure.proof.direction)
    return ruled_out(directions, layout, just=failure.just)


def ruled_out(directions: Sequence[Direction], layout: Layout, *, just: bool) -> InfeasibleError:
    positions = np.unique(layout.owners[np.any([d.weights != 0 for d in directions], 0)]).tolist()
    texts = shorten(layout.texts(positions), 400)
    message = f"These cannot hold together: {texts}. Change or drop one."
    if just:
        message = (
            f"No density meets {texts}: that leaves the mass only isolated points. Move a target "
            "inwards, or list those points as the support."
        )
    return InfeasibleError(message if just or positions[1:] else f"{texts} cannot hold.", positions)
