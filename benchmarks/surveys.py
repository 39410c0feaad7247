"""Zones, standard errors and balance, against the tools and the loops that people use for them."""

from functools import partial

import numpy as np
import pandas as pd

import maxent
from benchmarks.dense import planted
from benchmarks.race import BARE, RESIDUAL, peak_bytes, races
from benchmarks.weighting import ipf_loop, survey


def zoned(shape, people):
    """A sample, and the counts of zones that were drawn from it."""
    (rows, count), rng = shape, np.random.default_rng(1)
    frame = survey(rows, 5, seed=1)[0]
    codes = {name: column.array.codes for name, column in frame.items()}
    scores = sum(rng.normal(0, 0.4, (count, own.max() + 1))[:, own] for own in codes.values())
    drawn = np.array([rng.multinomial(people, tilt / tilt.sum()) for tilt in np.exp(scores)])
    return frame, {name: drawn @ pd.get_dummies(frame[name], dtype=float) for name in frame}


def zones(people, labels, shape):
    frame, margins = zoned(shape, people)
    codes = {name: column.array.codes.astype(np.intp) for name, column in frame.items()}
    dummies = {name: np.eye(own.max() + 1)[own] for name, own in codes.items()}
    counts, frame = {name: own.to_numpy().T for name, own in margins.items()}, frame.astype(labels)

    def residual(weights):
        return max(abs(own.T @ weights - counts[n]).max() for n, own in dummies.items()) / people

    def batched_ipf():
        weights, worst = np.ones(shape), 1.0
        while worst > RESIDUAL:
            worst = 0.0
            for name, wanted in counts.items():
                reached = dummies[name].T @ weights
                worst = max(worst, abs(reached - wanted).max() / people)
                weights *= (wanted / np.where(reached > 0, reached, 1))[codes[name]]
        return weights

    peers = {"batched NumPy loop": batched_ipf}
    return lambda: maxent.rake_many(frame, margins).weights.to_numpy(), peers, residual


def standard_error(method, shape):
    import polars
    import svy

    (rows, clusters), rng = shape, np.random.default_rng(2)
    frame, targets = survey(rows, 4, seed=2)
    frame = frame.assign(town=rng.permutation(rows) % clusters, y=rng.normal(size=rows))
    table = polars.from_pandas(frame.astype(dict.fromkeys(targets, str)).assign(start=1.0))

    def ours():
        return maxent.rake(frame, targets, cluster="town").mean("y", method=method).standard_error

    def by_svy():
        sample = svy.Sample(table, svy.Design(psu="town", wgt="start")).weighting.create_jk_wgts()
        raked = sample.weighting.rake(shares=targets, tol=RESIDUAL)
        return raked.estimation.mean("y", method="replication").estimates[0].se

    def by_hand():
        weights, y = ipf_loop(frame, targets), frame["y"].to_numpy()
        design = pd.get_dummies(frame[list(targets)]).to_numpy(float)
        slopes = np.linalg.lstsq(design.T * weights @ design, weights * y @ design)[0]
        totals = np.bincount(frame["town"], weights * (y - design @ slopes))
        return totals.std(ddof=1) * clusters**0.5

    name, peer = ("svy", by_svy) if method == "jackknife" else ("NumPy", by_hand)
    wanted = peer()
    return ours, {name: peer}, lambda found: abs(found / wanted - 1)


def surveys():
    shapes = (500, 20), (1500, 500), (1500, 5000)
    yield from races("`rake_many`, 400 people", partial(zones, 400, "category"), shapes, BARE)
    yield from races("`rake_many`, 25 people, text", partial(zones, 25, "str"), shapes, BARE)
    shapes = (2000, 50), (20_000, 500), (200_000, 5000)
    linear, jackknife = (partial(standard_error, way) for way in ("linearisation", "jackknife"))
    yield from races("`rake` and a standard error", linear, shapes, BARE)
    shapes = (1000, 20), (5000, 100), (20_000, 500)
    yield from races("`rake` and a jackknife", jackknife, shapes, (2, 5, 10))


def balancing(estimand, shape, labels=None):
    """Against the lines that would give `solve` the same arrays."""
    features = planted(*shape)[0]
    generator, names = np.random.default_rng(4), [f"x{at}" for at in range(shape[1])]
    frame = pd.DataFrame(dict(zip(names, features.T, strict=True)))
    frame["t"] = treated = generator.logistic(size=shape[0]) < features[:, 0] / 3 - 0.7
    if labels:
        frame["site"] = pd.Series(
            [f"site {at}" for at in generator.integers(0, 8, shape[0])], dtype=labels
        )
        names.append("site")

    def by_solve():
        matrix = pd.get_dummies(frame[names]).to_numpy(float) if labels else features
        targets = (matrix[treated] if estimand == "ATT" else matrix).mean(axis=0)
        arms = (matrix[rows] for rows in (~treated, treated)[: 1 + (estimand == "ATE")])
        return [maxent.solve(range(len(own)), maxent.E(own) == targets).p for own in arms]

    ours = partial(maxent.balance, frame, "t", names, estimand=estimand)
    return ours, {"`solve` on its arrays": by_solve}, None


def studies():
    shapes = (2000, 8), (20_000, 20), (200_000, 20)
    yield from races("`balance`, ATT", partial(balancing, "ATT"), shapes, 1 / 1.5)
    yield from races("`balance`, ATE", partial(balancing, "ATE"), shapes, 1 / 1.5)
    yield from races(
        "`balance`, with a text column", partial(balancing, "ATT", labels="str"), shapes, 1 / 1.5
    )
    yield many_levels()


def many_levels(rows=200_000, levels=1000):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"site": pd.Categorical(rng.integers(0, levels, rows)), "x": rng.normal(size=rows)}
    )
    frame["t"] = rng.logistic(size=rows) < frame["x"] / 2 - 0.5
    peak = peak_bytes(lambda: maxent.balance(frame, "t", ["site", "x"], estimand="ATE").effect("x"))
    job = f"Balancing {rows:,} rows on {levels:,} levels for the ATE, with an effect,"
    return f"{job} allocates at most {peak / 1e6:.0f} MB (target 300)"
