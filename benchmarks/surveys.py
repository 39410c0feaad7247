"""Zones, standard errors and balance, against the tools and the loops that people use for them."""

from functools import partial

import numpy as np
import pandas as pd

import maxent
from benchmarks.dense import planted
from benchmarks.race import RESIDUAL, Race, peak_bytes, races, timed
from benchmarks.weighting import ipf_loop, survey


def zones(rows=1500, count=500):
    frame, rng = survey(rows, 5, seed=1)[0], np.random.default_rng(1)
    codes = {name: column.array.codes.astype(np.intp) for name, column in frame.items()}
    dummies = {name: np.eye(own.max() + 1)[own] for name, own in codes.items()}
    for people in (400, 25):
        tilts = np.exp(
            sum(rng.normal(0, 0.4, (count, own.max() + 1))[:, own] for own in codes.values())
        )
        drawn = np.array([rng.multinomial(people, tilt / tilt.sum()) for tilt in tilts])
        counts = {name: own.T @ drawn.T for name, own in dummies.items()}
        margins = {
            n: pd.DataFrame(own.T, columns=frame[n].cat.categories) for n, own in counts.items()
        }

        def residual(weights, counts=counts, people=people):
            return (
                max(abs(own.T @ weights - counts[n]).max() for n, own in dummies.items()) / people
            )

        def batched_ipf(counts=counts, people=people):
            weights, worst = np.ones((rows, count)), 1.0
            while worst > RESIDUAL:
                worst = 0.0
                for name, wanted in counts.items():
                    reached = dummies[name].T @ weights
                    worst = max(worst, abs(reached - wanted).max() / people)
                    weights *= (wanted / np.where(reached > 0, reached, 1))[codes[name]]
            return weights

        ours = timed(
            "maxent", lambda m=margins: maxent.rake_many(frame, m).weights.to_numpy(), residual
        )
        job = f"{count} zones of {people} people on {rows:,} rows"
        yield Race(job, ours, [timed("batched NumPy IPF loop", batched_ipf, residual)], 2)


def estimates():
    import polars
    import svy

    for rows, clusters in ((20_000, 500), (1_000_000, 5000)):
        (frame, targets), rng = survey(rows, 4, seed=2), np.random.default_rng(2)
        frame = frame.assign(town=rng.integers(0, clusters, rows), y=rng.normal(size=rows))
        table = polars.from_pandas(frame.astype(dict.fromkeys(targets, str)).assign(start=1.0))

        def ours(method, frame=frame, targets=targets):
            return (
                maxent.rake(frame, targets, cluster="town").mean("y", method=method).standard_error
            )

        def by_svy(table=table, targets=targets):
            sample = svy.Sample(
                table, svy.Design(psu="town", wgt="start")
            ).weighting.create_jk_wgts()
            raked = sample.weighting.rake(shares=targets, tol=RESIDUAL)
            return raked.estimation.mean("y", method="replication").estimates[0].se

        def by_hand(frame=frame, targets=targets, clusters=clusters):
            weights, y = ipf_loop(frame, targets), frame["y"].to_numpy()
            design = pd.get_dummies(frame[list(targets)]).to_numpy(float)
            slopes = np.linalg.lstsq(design.T * weights @ design, weights * y @ design)[0]
            return (
                np.bincount(frame["town"], weights * (y - design @ slopes)).std(ddof=1)
                * clusters**0.5
            )

        def race(job, method, name, peer, target):
            wanted = peer()
            mine = timed("maxent", lambda: ours(method), lambda found: abs(found / wanted - 1))
            return Race(job, mine, [timed(name, peer)], target)

        yield race(
            f"Rake and a standard error, {rows:,} rows", "linearisation", "NumPy", by_hand, 2
        )
        if clusters <= 500:
            yield race(
                f"Jackknife, {clusters} clusters, {rows:,} rows", "jackknife", "svy", by_svy, 5
            )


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


def balance(rows=200_000, levels=1000):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"site": pd.Categorical(rng.integers(0, levels, rows)), "x": rng.normal(size=rows)}
    )
    frame["t"] = rng.logistic(size=rows) < frame["x"] / 2 - 0.5
    peak = peak_bytes(lambda: maxent.balance(frame, "t", ["site", "x"], estimand="ATE").effect("x"))
    job = f"Balancing {rows:,} rows on {levels:,} levels for the ATE, with an effect,"
    yield f"{job} allocates at most {peak / 1e6:.0f} MB (target 300)"
