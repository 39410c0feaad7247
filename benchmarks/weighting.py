"""Raking and table fitting, against the tools made for them."""

import numpy as np
import pandas as pd

import maxent
from benchmarks.race import RESIDUAL, Race, timed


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


def ipf_loop(frame, targets):
    codes = [frame[name].array.codes.astype(np.intp) for name in targets]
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

    codes = tuple(frame[name].array.codes for name in targets)
    wanted = [np.array(list(shares.values())) for shares in targets.values()]
    counts = np.zeros([len(shares) for shares in wanted])
    np.add.at(counts, codes, 1 / len(frame))
    axes = [[at] for at in range(len(wanted))]
    fitted = ipfn.ipfn(counts.copy(), wanted, axes, convergence_rate=RESIDUAL, rate_tolerance=0)
    return fitted.iteration()[codes] / counts[codes]


def raking():
    import leafblower

    for count, margins, target in ((10**6, 6, 10), (10**6, 10, 3), (2000, 6, 2)):
        frame, targets = job = survey(count, margins)

        def residual(weights, frame=frame, targets=targets):
            weights = np.asarray(weights) / np.sum(weights)
            return max(
                misses(np.bincount(frame[n].array.codes, weights), np.array(list(s.values())))
                for n, s in targets.items()
            )

        def harvest(job=job):
            stop = {"absolute": RESIDUAL / 4}
            found = leafblower.harvest(*job, max_weight=1e6, convergence=stop, attach_weights=False)
            return found["weights"]

        ours = timed("maxent", lambda job=job: maxent.rake(*job).weights, residual)
        loop = timed("NumPy IPF loop", lambda job=job: ipf_loop(*job), residual)
        rivals, name = (
            [timed("leafblower", harvest, residual)],
            f"Rake {count:,} × {margins} margins",
        )
        if count > 2000:
            yield Race(name, ours, [*rivals, loop], target)
            continue
        yield Race(
            name, ours, [*rivals, timed("ipfn", lambda job=job: by_ipfn(*job), residual)], target
        )
        yield Race(f"{name}, against the bare loop", ours, [loop], 0.5)


def tables(size=2000):
    import ot

    rng = np.random.default_rng(0)
    rows, columns = (shares / shares.sum() for shares in rng.uniform(0.5, 1.5, (2, size)))
    here, there = rng.random((2, size, 2))
    squares = (here[:, None] - there) ** 2
    costs = {
        "slow (a band)": (squares[:, :, 0] / 0.0015, 10),
        "middling (a plane)": (squares.sum(axis=2) / 0.0035, 10),
        "easy": (rng.random((size, size)), 1),
    }
    for name, (cost, target) in costs.items():
        seed = np.exp(-cost)

        def residual(table):
            return max(misses(table.sum(axis=1), rows), misses(table.sum(axis=0), columns))

        def fit(seed=seed):
            return maxent.fit_table(seed, {0: rows, 1: columns}).table

        def sinkhorn(cost=cost):
            return ot.sinkhorn(rows, columns, cost, 1.0, numItermax=100_000, stopThr=2e-10)

        ours, rival = timed("maxent", fit, residual), timed("POT Sinkhorn", sinkhorn, residual)
        yield Race(f"Table {size:,} × {size:,}, {name}", ours, [rival], target)
