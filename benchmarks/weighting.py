"""Raking, against the tools made for it."""

from functools import partial

import numpy as np
import pandas as pd

import maxent
from benchmarks.race import BARE, RESIDUAL, races


def survey(count, margins, seed=0):
    """Correlated categorical columns, and targets that a tilted sample meets."""
    rng = np.random.default_rng(seed)
    common, codes = rng.normal(size=count), {}
    for at in range(margins):
        levels = (2, 5, 4, 6, 3)[at % 5]
        cuts = np.linspace(-1.2, 1.2, levels + 1)[1:-1] * 1.3
        codes[f"v{at}"] = np.digitize(0.7 * common + 0.7 * rng.normal(size=count), cuts)
    tilt = np.exp(sum(rng.normal(0, 0.3, c.max() + 1)[c] for c in codes.values()))
    shares = {name: np.bincount(c, tilt) / tilt.sum() for name, c in codes.items()}
    labels = {name: [f"L{k}" for k in range(len(s))] for name, s in shares.items()}
    frame = pd.DataFrame({n: pd.Categorical.from_codes(c, labels[n]) for n, c in codes.items()})
    targets = {n: dict(zip(labels[n], s.tolist(), strict=True)) for n, s in shares.items()}
    return frame, targets


def misses(reached, wanted):
    return abs((reached - wanted) / np.sqrt(wanted * (1 - wanted))).max()


def codes_of(column):
    if column.dtype == "category":
        return column.array.codes.astype(np.intp)
    return pd.factorize(column, sort=True)[0]


def ipf_loop(frame, targets):
    codes = [codes_of(frame[name]) for name in targets]
    wanted = [np.array(list(shares.values())) for shares in targets.values()]
    weights, worst = np.full(len(frame), 1 / len(frame)), 1.0
    while worst > RESIDUAL:
        worst = 0.0
        for column, shares in zip(codes, wanted, strict=True):
            reached = np.bincount(column, weights)
            worst = max(worst, misses(reached, shares))
            weights *= (shares / reached)[column]
    return weights


def by_ipfn(frame, targets):
    """Its fast path: the full table of counts as an array."""
    from ipfn import ipfn

    codes = tuple(codes_of(frame[name]) for name in targets)
    wanted = [np.array(list(shares.values())) for shares in targets.values()]
    counts = np.zeros([len(shares) for shares in wanted])
    np.add.at(counts, codes, 1 / len(frame))
    axes = [[at] for at in range(len(wanted))]
    fitted = ipfn.ipfn(counts.copy(), wanted, axes, convergence_rate=RESIDUAL, rate_tolerance=0)
    return fitted.iteration()[codes] / counts[codes]


def raked(shape, labels="category", bare=True):
    import leafblower

    frame, targets = survey(*shape)
    frame = frame.astype(labels)

    def residual(weights):
        weights = np.asarray(weights) / np.sum(weights)
        return max(
            misses(np.bincount(codes_of(frame[name]), weights), np.array(list(shares.values())))
            for name, shares in targets.items()
        )

    def harvest():
        options = {"max_weight": 1e6, "convergence": {"absolute": RESIDUAL / 4}}
        return leafblower.harvest(frame, targets, attach_weights=False, **options)["weights"]

    peers = {"leafblower": harvest, "ipfn": partial(by_ipfn, frame, targets)}
    peers = {"NumPy loop": partial(ipf_loop, frame, targets)} if bare else peers
    return lambda: maxent.rake(frame, targets).weights, peers, residual


def raking():
    shapes = (4000, 4), (100_000, 6), (10**6, 6)
    yield from races("`rake`", partial(raked, bare=False), shapes, 2)
    yield from races("`rake`, against a bare loop", raked, shapes, (0.5, 2, 10))
    yield from races("`rake`, text columns", partial(raked, labels="str"), shapes, BARE)
    yield from races("`rake`, ten margins", raked, ((2000, 10), (50_000, 10), (500_000, 10)), BARE)
