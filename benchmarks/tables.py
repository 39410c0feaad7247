"""Fitting tables, against Sinkhorn's method and the plain loop."""

from functools import partial

import numpy as np
import pandas as pd

import maxent
from benchmarks.race import RESIDUAL, races

PAIRS = (0, 1), (0, 2), (1, 2)
CENSUS = (0, 1, 2), (0, 3), (0, 4), (1, 2, 3, 4)


def sums(table, axes):
    return table.sum(tuple(at for at in range(table.ndim) if at not in axes), keepdims=True)


def misses(margins, table):
    """In mean deviations, as the certificate has them."""
    table = np.reshape(np.asarray(table), np.broadcast_shapes(*(m.shape for m in margins.values())))
    return max(abs(sums(table, axes) / wanted - 1).max() for axes, wanted in margins.items()) / 2


def ipf_loop(seed, margins):
    table, worst = seed.copy(), 1.0
    while worst > RESIDUAL:
        worst = 0.0
        for axes, wanted in margins.items():
            ratios = wanted / sums(table, axes)
            worst = max(worst, abs(ratios - 1).max() / 2)
            table *= ratios
    return table


def fitted(seed, margins):
    return maxent.fit_table(seed, {axes: own.squeeze() for axes, own in margins.items()}).table


def several_ways(kept, unevenness, shape, labelled=False):
    """The more uneven the seed, the more slowly sweeps converge."""
    generator = np.random.default_rng(0)
    seed = np.exp(unevenness * generator.normal(size=shape))
    truth = seed * generator.gamma(2, size=shape)
    for axes in kept:
        truth *= generator.gamma(4, size=sums(truth, axes).shape)
    margins = {axes: sums(truth, axes) for axes in kept}
    if not labelled:
        peers = {"NumPy loop": partial(ipf_loop, seed, margins)}
        return partial(fitted, seed, margins), peers, partial(misses, margins)
    levels = [[f"L{at:04}" for at in range(length)] for length in shape]
    long = pd.Series(seed.ravel(), pd.MultiIndex.from_product(levels))
    return (
        partial(fitted, long, margins),
        {"NumPy loop": lambda: ipf_loop(long.sort_index().to_numpy().reshape(shape), margins)},
        partial(misses, margins),
    )


def two_ways(cost_of, shape, spread=0.3):
    import ot

    generator = np.random.default_rng(0)
    rows, columns = (
        own / own.sum() for own in np.exp(spread * generator.normal(size=(2, shape[0])))
    )
    here, there = generator.random((2, shape[0], 2))
    cost = cost_of((here[:, None] - there) ** 2)
    margins = {(0,): rows[:, None], (1,): columns[None]}
    sinkhorn = partial(ot.sinkhorn, rows, columns, cost, 1.0, numItermax=10**5, stopThr=1e-11)
    return partial(fitted, np.exp(-cost), margins), {"POT": sinkhorn}, partial(misses, margins)


def triangle(shape):
    margins = {(0,): np.ones((shape[0], 1)), (1,): np.ones((1, shape[0]))}
    ordinary = partial(fitted, np.random.default_rng(0).random(shape), margins)
    return (
        partial(fitted, np.triu(np.ones(shape)), margins),
        {"an ordinary table": ordinary},
        partial(misses, margins),
    )


def tables():
    squares, cubes = (
        ((200, 200), (1200, 1200), (2000, 2000)),
        ((40, 40, 40), (200, 200, 24), (400, 400, 60)),
    )
    costs = {
        "quick": (lambda squares: squares.sum(axis=2), 0.3, 1),
        "exp(−60 × distance)": (lambda squares: 60 * squares.sum(axis=2) ** 0.5, 1.0, (2, 10, 10)),
        "a band": (lambda squares: squares[:, :, 0] / 0.0015, 0.3, (2, 10, 10)),
    }
    for name, (cost, spread, targets) in costs.items():
        yield from races(
            f"`fit_table`, two ways, {name}",
            partial(two_ways, cost, spread=spread),
            squares,
            targets,
        )
    yield from races(
        "`fit_table`, a triangular seed", triangle, ((50, 50), *squares[:1], (600, 600)), 0.05
    )
    yield from races(
        "`fit_table`, three pairs", partial(several_ways, PAIRS, 1), cubes, (0.5, 2, 2)
    )
    long = partial(several_ways, PAIRS, 1, labelled=True)
    yield from races("`fit_table`, three pairs, a Series", long, cubes, (0.5, 1, 1))
    zones = [(count, 18, 2, 6, 8) for count in (3, 30, 300, 3000)]
    yield from races(
        "`fit_table`, four margins", partial(several_ways, CENSUS, 1), zones[1:], (0.5, 1, 2)
    )
    yield from races(
        "`fit_table`, four margins, slow", partial(several_ways, CENSUS, 4), zones[:-1], (2, 5, 5)
    )
