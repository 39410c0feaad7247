"""Why a region has no maximum-entropy distribution, in the user's words."""

import numpy as np

from maxent.arrays import Array
from maxent.certify.extremes import feature_range
from maxent.core.hull import Hull
from maxent.core.program import Program
from maxent.core.proofs import examine
from maxent.errors import (
    InfeasibleError,
    NotAttainedError,
    UnboundedError,
    listing,
    shorten,
)
from maxent.language.tree import show_name, show_number
from maxent.model.infinite.integrand import Integrand
from maxent.model.infinite.search import EscapeError, NoDensityError
from maxent.model.infinite.tails import Rays, open_sides, widened
from maxent.model.layout import Layout
from maxent.model.refusals import Conflict
from maxent.solvers.pipeline import OutOfReachError
from maxent.supports.panels import Rule
from maxent.supports.points import Grid
from maxent.supports.reading import Region


def _where(rays: Rays, ray: int) -> tuple[str, str]:
    """A variable that moves along the ray, and the limit in words."""
    moving = {
        name: "infinity" if heading[ray] > 0 else "-infinity"
        for name, heading in rays.headings.items()
        if heading[ray]
    } or {
        name: show_number(rays.points.values[name].anchor[ray, 0])
        for name in rays.headings
        if rays.points.values[name].offset[ray, 0]
    }
    limits = " and ".join(f"{show_name(name)} goes to {end}" for name, end in moving.items())
    return next(iter(moving), "x"), limits


def unbounded(region: Region, rays: Rays, ray: int) -> UnboundedError:
    name, limits = _where(rays, ray)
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
        value = failure.means[features[0]] + integrand.targets.origin[features[0]]
        value = 0.0 if abs(value) < 1e-10 * abs(failure.means[features[0]]) else value
        limit = f"{entries[0].linear_quantity} = {entries[0].stated(value):.6g}"
        repair = f"The best distribution without it has {limit}. Use that target"
    return NotAttainedError(
        "The entropy has a least upper bound, but no distribution reaches it: "
        f"{listing(entry.text for entry in entries)} can be met by an ever smaller mass as "
        f"{_where(rays, failure.ray)[1]}, at ever less cost. {repair}, or cap a moment that grows "
        "faster still, or narrow the support."
    )


class RegionConflict(Conflict):
    """Its ranges are found on nodes, so they are close, and not exact."""

    hedge = "about "

    def __init__(self, failure: NoDensityError, layout: Layout) -> None:
        inner = outer = failure.grid
        for name, side in open_sides(inner):
            outer = widened(outer, name, side, 4.0)
        program, self.wider = (_finely(failure.integrand, grid) for grid in (inner, outer))
        proof = examine(program, failure.proof.direction.weights)
        if not (proof and proof.infeasible):
            program, proof = failure.integrand.on(inner), failure.proof
        super().__init__(OutOfReachError(program, proof, ()), layout, None)

    def feature_range(self, feature: int, given: Array) -> tuple[float, float]:
        """An end that a wider window moves is infinite."""
        near, far = (
            super().feature_range(feature, given),
            np.add(
                feature_range(Hull(self.wider), feature, given), self.wider.targets.origin[feature]
            ),
        )
        room = 1e-3 * (near[1] - near[0])
        return -np.inf if far[0] < near[0] - room else near[0], np.inf if far[1] > near[
            1
        ] + room else near[1]


def _finely(integrand: Integrand, grid: Grid) -> Program:
    if len(grid.panels) == 1:
        ((name, panels),) = grid.panels.items()
        grid = grid.with_panels(name, panels.halved()[0].halved()[0])
    points, log_weights = grid.points(
        {n: Rule(p.order, closed=True) for n, p in grid.panels.items()}
    )
    return integrand.program(integrand.at(points), log_weights)


def infeasible(failure: NoDensityError, layout: Layout) -> InfeasibleError:
    if not failure.just and not failure.integrand.faces:
        return RegionConflict(failure, layout).error()
    directions = (*failure.integrand.faces, failure.proof.direction)
    positions = np.unique(layout.owners[np.any([d.weights != 0 for d in directions], 0)]).tolist()
    texts = shorten(listing(layout.entries[at].text for at in positions), 400)
    if not failure.just:
        return InfeasibleError(
            f"These cannot hold together: {texts}. Change or drop one.", positions
        )
    return InfeasibleError(
        f"No density meets {texts}: that leaves the mass only isolated points. Move a target "
        "inwards, or list those points as the support.",
        positions,
    )
