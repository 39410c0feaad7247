"""Starting weights for replicates: the jackknife's, the bootstrap's, and the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.core.tolerances import SOLVE_ROUNDING
from maxent.errors import ProblemError
from maxent.supports.finite import Table
from maxent.weighting.columns import members, numbers
from maxent.weighting.design import Design, Stage

MOST_REPLICATES = 5000
BOOTSTRAP_REPLICATES = 500
SAME_SIZE = 1.25  # replicates whose mean is within this factor of another's are on its scale


@dataclass(frozen=True, eq=False)
class Resampling:
    """`starts` gives some of the replicates' starting weights, a column each."""

    scale: pd.Series  # of each one's squared deviation, by name
    degrees_of_freedom: float
    starts: Callable[[range], Array]
    notes: Sequence[str] = ()


def random_generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ProblemError(f"seed must be a whole number, zero or more, not {seed!r}.") from None


def _numbered(scale: Array) -> pd.Series:
    return pd.Series(scale, pd.RangeIndex(1, len(scale) + 1), name="scale")


def jackknife(design: Design, start: Array) -> Resampling:
    """Each unit of each stage that counts is left out in turn, and its stratum makes up for it."""
    left, scales = [], []
    for stage in design.stages:
        units = np.flatnonzero(stage.counted[stage.stratum] > 0)
        sampled = stage.sampled[stage.stratum[units]]
        scales.append(stage.counted[stage.stratum[units]] * np.maximum(sampled - 1, 1) / sampled)
        left += [(stage, unit) for unit in units[: MOST_REPLICATES + 1]]
    if len(left) > MOST_REPLICATES:
        raise ProblemError(
            f'The jackknife is limited to {MOST_REPLICATES:,} clusters. Use method="bootstrap".'
        )
    starts = partial(_left_out, design.stages, left, start)
    return Resampling(_numbered(np.concatenate(scales)), design.degrees_of_freedom, starts)


def _left_out(
    stages: list[Stage], left: list[tuple[Stage, Any]], start: Array, some: range
) -> Array:
    last = stages[-1]  # whose units lie within those of every stage before it
    row = np.empty(len(last.stratum), dtype=np.intp)
    row[last.unit] = np.arange(len(start))
    factors = np.ones((len(some), len(row)))
    for own, (stage, unit) in zip(factors, left[some.start : some.stop], strict=True):
        units, stratum = stage.unit[row], stage.stratum[unit]
        count = stage.sampled[stratum]
        own[stage.stratum[units] == stratum] = count / max(count - 1, 1)
        own[units == unit] = 0.0
        own += (count == 1) / len(stage.stratum)  # for a lonely unit, all the others make up
    starts = np.ascontiguousarray(factors.T).take(last.unit, axis=0)
    return np.multiply(starts, start[:, None], out=starts)


def bootstrap(design: Design, start: Array, count: Any, seed: Any) -> Resampling:
    """Rao and Wu's: n − 1 of a stratum's n units are drawn, and scaled for what was not sampled."""
    if not (isinstance(count, Integral) and 2 <= int(count) <= MOST_REPLICATES):
        raise ProblemError(
            f"The bootstrap takes 2 to {MOST_REPLICATES:,} replicates, not {count!r}."
        )
    seeds = random_generator(seed).integers(2**63, size=int(count))
    # Averaging over lonely strata counts the others more than once, which the scale then carries.
    excess = max(1.0, *(stage.counted.max() for stage in design.stages))
    starts = partial(_drawn, design.stages, excess, seeds, start)
    scale = np.full(len(seeds), excess / (len(seeds) - 1))
    return Resampling(_numbered(scale), min(design.degrees_of_freedom, len(seeds) - 1), starts)


def _drawn(stages: list[Stage], excess: float, seeds: Array, start: Array, some: range) -> Array:
    generators = [np.random.default_rng(seeds[at]) for at in some]
    starts, inflation = np.tile(start[:, None], len(some)), np.ones(len(start))
    for stage in stages:
        # A lonely unit is given an empty partner, and so is drawn half of the time.
        pool = np.maximum(stage.sampled, 2)
        firsts, owners = np.cumsum(pool) - pool, np.repeat(np.arange(len(pool)), pool - 1)
        order = np.concatenate(members(stage.stratum, len(pool)))
        place = np.empty(len(order), dtype=np.intp)
        place[order] = (
            np.arange(len(order))
            + (firsts - np.cumsum(stage.sampled) + stage.sampled)[stage.stratum[order]]
        )
        draws = (firsts[owners] + generator.integers(pool[owners]) for generator in generators)
        times = np.column_stack(
            [np.bincount(drawn, minlength=pool.sum())[place] for drawn in draws]
        )
        changes = times * (pool / (pool - 1))[stage.stratum, None] - 1
        share = (stage.counted / excess)[stage.stratum[stage.unit]] / inflation
        starts *= 1 + np.sqrt(share)[:, None] * changes[stage.unit]
        lonely = np.sqrt(stage.counted / excess * (stage.sampled == 1))[stage.stratum]
        starts *= 1 - lonely @ changes / len(changes)  # all the others make up for those
        inflation *= 1 + share  # the mean square of the factors so far
    return starts


def read_replicates(table: Table, given: Any) -> pd.DataFrame:
    if not hasattr(given, "__len__") or np.isscalar(given) or not len(given):
        raise ProblemError("Give the replicates as a list of columns, a DataFrame or an array.")
    if isinstance(given, list | tuple | pd.Index) and all(map(np.isscalar, given)):
        columns = [(name, name) for name in given]
    else:
        frame = pd.DataFrame(table.aligned(given))
        columns = [(name, column.to_numpy()) for name, column in frame.items()]
    values = np.column_stack([numbers(table, column) for _, column in columns] or [np.zeros(0)])
    if not values.size or values.min() < 0 or not values.any(axis=0).all():
        raise ProblemError("Each of the replicates needs some weight, and none that is negative.")
    return pd.DataFrame(values, columns=[name for name, _ in columns], copy=False)


def supplied(frame: pd.DataFrame, start: Array, scale: Any, *, factors: bool) -> Resampling:
    """Replicates average to the starting weights, and factors to 1, which tells the two apart."""
    values, notes = frame.to_numpy(), []
    means, level = values.mean(axis=1)[start > 0], start[start > 0]
    as_weights = np.sum((means - level * means.sum() / level.sum()) ** 2)
    as_factors, near_one = np.sum((means - means.mean()) ** 2), _same_size(means.mean(), 1.0)
    even = np.ptp(level) <= SOLVE_ROUNDING * level.max()  # both readings then give one answer
    if not factors and not even and near_one and as_factors < as_weights / 2:
        raise ProblemError(
            "These replicates average 1 and do not follow the design weights, so they look like "
            "factors on those. Give factors as replicate_factors=, and weights as replicates=."
        )
    if factors and not even and (as_weights < as_factors / 2 or means.mean() > 2 * SAME_SIZE):
        raise ProblemError(
            "These factors follow the design weights or are far above 1, so they look like whole "
            "weights. Pass those as replicates=, and factors on them as replicate_factors=."
        )
    values = values * start[:, None] if factors else values
    if not _same_size(size := values.sum(axis=0).mean(), start.sum()):
        values = values * (start.sum() / size)
        notes = [f"The replicates were scaled by {start.sum() / size:.4g}, to the design weights."]
    sizes = np.linalg.eigvalsh(values.T @ values)
    rank = int(np.count_nonzero(sizes > SOLVE_ROUNDING * sizes.max()))
    if isinstance(scale, pd.Series) and set(scale.index) == set(frame.columns):
        scale = scale[frame.columns]
    scales = pd.Series(_scales(scale, len(sizes)), frame.columns, name="scale")
    return Resampling(scales, max(rank - 1, 1), partial(_some, values), notes)


def _some(values: Array, some: range) -> Array:
    return values[:, some.start : some.stop]


def _same_size(first: float, second: float) -> bool:
    return bool(second / SAME_SIZE < first < second * SAME_SIZE)


def _scales(scale: Any, count: int) -> Array:
    factors = np.asarray(scale)
    usable = factors.dtype.kind in "iuf" and factors.shape in ((), (count,))
    if not (usable and (factors > 0).all() and np.isfinite(factors).all()):
        raise ProblemError(
            "With R replicates, give scale as one positive number or one for each: "
            "(R - 1)/R for a jackknife, 1/(R - 1) for a bootstrap, 1/R for balanced half-samples."
        )
    return np.full(count, factors, dtype=float)
