"""Exact draws in several variables, by rejection under bounds on the density over boxes."""

import numpy as np
import pandas as pd

from maxent.arrays import EPS, Array
from maxent.core.program import Multipliers
from maxent.core.tolerances import SUM_ROUNDING
from maxent.errors import ConvergenceError
from maxent.language.enclosure import is_opaque
from maxent.quadrature.boxes import Boxes
from maxent.quadrature.coverage import bounds_on, log_density
from maxent.quadrature.grid import Grid
from maxent.quadrature.integrand import Integrand

ACCEPTED_SHARE = 0.4  # of the proposals, at which the bounds are close enough
FEWEST_ACCEPTED = 1e-3
MOST_TILES, MOST_TILINGS, PROPOSALS = 1_500_000, 120, 200_000
HEADROOM = 0.7  # in log p, over a callable's greatest value seen


def _envelope(integrand: Integrand, grid: Grid, found: Multipliers) -> tuple[Boxes, Array]:
    """Boxes, and a bound on log p in each. Those that waste the most are halved."""

    def bounded(boxes: Boxes) -> tuple[Boxes, Array, Array]:
        enclose = boxes.encloser()
        features, log_h, empty = bounds_on(integrand, enclose)
        low, high = log_density(integrand, found, enclose, features, log_h).range
        if is_opaque(integrand.trees):  # its slope is unknown, so no box is taken to be flat
            low, high = np.full(len(boxes), -np.inf), high + HEADROOM
        kept = ~empty & (high + boxes.log_volume > np.log(SUM_ROUNDING))
        return boxes.take(kept), np.nan_to_num(low[kept], nan=-np.inf), high[kept]

    first = Boxes.covering(grid, MOST_TILES)
    boxes, low, high = bounded(first) if first else (None, np.zeros(0), np.zeros(0))
    for _ in range(MOST_TILINGS):
        if boxes is None or len(boxes) > MOST_TILES:
            break
        masses = np.exp(np.minimum(high + boxes.log_volume, 600))
        enough = not is_opaque(integrand.trees) or len(boxes) > MOST_TILES / 20
        wanted = ACCEPTED_SHARE if len(boxes) < MOST_TILES / 20 else FEWEST_ACCEPTED
        if masses.sum() * wanted < 1 and enough:
            return boxes, high
        waste = masses * -np.expm1(low - high) * boxes.divisible.any(axis=0)
        if not waste.any():
            return boxes, high
        chosen = waste >= min(waste.mean() / 2, 1 / len(waste))
        parts, own_low, own_high = bounded(boxes.take(chosen).halved())
        boxes = boxes.take(~chosen).joined(parts)
        low, high = np.append(low[~chosen], own_low), np.append(high[~chosen], own_high)
    raise ConvergenceError("The density could not be bounded closely enough to draw from it.")


@np.errstate(all="ignore")
def draw(
    integrand: Integrand, grid: Grid, found: Multipliers, count: int, generator: np.random.Generator
) -> pd.DataFrame:
    boxes, high = _envelope(integrand, grid, found)
    frames = [boxes.take(np.zeros(0, int)).points().frame()]
    while (left := count - sum(map(len, frames))) > 0:
        masses = np.exp(high + boxes.log_volume)
        size = min(int(left * masses.sum()) + 100, PROPOSALS)
        cells = generator.choice(len(boxes), size, p=masses / masses.sum())
        points = boxes.take(cells).points(generator.random((len(grid.panels), len(cells))))
        excess = integrand.log_density(integrand.at(points), found) - high[cells]
        if (above := excess > np.sqrt(EPS)).any():  # a callable is not what it was at the centre
            high, frames = high + excess[above].max() + HEADROOM / 4, frames[:1]
            if not masses.sum() * np.exp(excess[above].max()) < 1 / FEWEST_ACCEPTED:
                raise ConvergenceError(
                    "A callable varies too fast to draw from. Write it as an expression."
                )
        else:
            frames.append(points.frame()[np.log(generator.random(len(cells))) < excess])
    return pd.concat(frames[1:] or frames, ignore_index=True).head(count)
