"""How far an expectation can go on a region: on nodes and rays, and proved between them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from maxent.arrays import Array
from maxent.certify.extremes import extreme
from maxent.certify.hull import Hull
from maxent.core.direction import Direction
from maxent.core.tolerances import TANGENT
from maxent.errors import ConvergenceError
from maxent.quadrature.coverage import excesses
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand, Values
from maxent.quadrature.tails import OCTAVES, Rays, Tails

MOST_WITNESSES = 40  # rounds of them
STILL_GROWING = 0.01  # over the outer half of the rays, at which an end is infinite


class Reach:
    """Point masses attain its ends, which a density only comes near."""

    def __init__(self, integrand: Integrand, grid: Grid, rays: Rays) -> None:
        self.integrand, self.grid, self.rays = integrand, grid, rays
        self.program = integrand.on(grid)
        self.spreads = np.median(abs(self.program.local.allowed().features.dense()), axis=0)

    def end(self, feature: int, given: Array, sign: int) -> float:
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
        if abs(end) < TANGENT * abs(halfway) < TANGENT * touching:
            return 0.0  # which it only comes near
        return float(self.everywhere(furthest, [on_rays])[feature])

    def _hull(self, more: list[Array]) -> Hull:
        features = np.hstack([self.program.local.allowed().features.dense().T, *more])
        even = np.zeros(features.shape[1])
        return Hull(self.integrand.program(Values(features, even, even == 0), even))

    def everywhere(
        self, optimum: Callable[[Hull], tuple[Array, Direction]], more: list[Array]
    ) -> Array:
        """On the nodes, and then with each point that bounds show to do better."""
        for _ in range(MOST_WITNESSES):
            moments, direction = optimum(self._hull(more))
            found, proved = excesses(self.integrand, self.grid, direction, self.spreads)
            if found is None:
                if proved:
                    return moments
                break
            more = [*more, self.integrand.at(found.centres().points()).features]
        raise ConvergenceError("This figure could not be proved between the quadrature's nodes.")
