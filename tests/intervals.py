"""How often 95% intervals cover the truth, over repeated samples from one population.

python -m tests.intervals [REPEATS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import scipy

import maxent

TOWNS, PEOPLE = 2000, 60  # in each town
ACCEPTED = 92, 97
ESTIMATES = {
    "Mean": (lambda r, **how: r.mean("y", **how), lambda p: p.y.mean()),
    "Total": (lambda r, **how: r.total("y", **how), lambda p: p.y.sum()),
    "Proportion": (lambda r, **how: r.estimate("P[ill]", **how), lambda p: p.ill.mean()),
    "Subgroup": (
        lambda r, **how: r.mean("y", where="kind == 2", **how),
        lambda p: p.y[p.kind == 2].mean(),
    ),
    "Ratio": (lambda r, **how: r.estimate("E[y] / E[z]", **how), lambda p: p.y.mean() / p.z.mean()),
    "Median": (lambda r, **how: r.estimate("Quantile[y, 0.5]", **how), lambda p: p.y.median()),
}


@cache
def population():
    rng, size = np.random.default_rng(0), TOWNS * PEOPLE
    town = np.arange(size) // PEOPLE
    local, own = rng.normal(size=(2, TOWNS))[:, town]
    x, sex, region = 0.4 * local + 0.9 * rng.normal(size=size), rng.integers(0, 2, size), town % 8
    y = np.exp(3 + 0.25 * x + 0.15 * sex + 0.03 * region + 0.1 * own + rng.normal(0, 0.3, size))
    ill = rng.random(size) < scipy.special.expit(-2 + 0.5 * x + 0.3 * own)
    columns = {
        "town": town,
        "region": region,
        "x": x,
        "sex": pd.Categorical(sex),
        "y": y,
        "ill": ill,
    }
    return pd.DataFrame(
        columns | {"z": 10 + x + rng.gamma(4, 1, size), "kind": rng.integers(0, 4, size)}
    )


def known(**more):
    people = population()
    return {"margins": {"sex": people.sex.value_counts()}, "means": {"x": people.x.mean()}} | more


def volunteers(rng, count, tilt):
    """They come forward at a rate that is log-linear in what the weights will use."""
    people = population()
    rates = np.exp(-tilt * people.x - 0.4 * (people.sex == 1)).to_numpy()
    return people.take(rng.choice(len(people), count, p=rates / rates.sum()))


def clustered(rng):
    towns = rng.choice(TOWNS, 60, replace=False)
    rows = towns[:, None] * PEOPLE + rng.random((60, PEOPLE)).argsort()[:, :15]
    sample = population().take(rows.ravel()).assign(design=TOWNS / 60 * PEOPLE / 15)
    return sample, {"weights": "design", "cluster": "town"}


def two_stages(rng):
    sample, design = clustered(rng)
    return maxent.rake(sample, **known(fpc=[TOWNS, PEOPLE], **design))


def unknown_size(rng):
    sample, design = clustered(rng)
    kept = rng.random(len(sample)) < (rates := 0.3 + 0.7 * (sample.town % 3 == 0))
    return maxent.rake(
        sample.assign(design=sample.design / rates)[kept],
        {"sex": population().sex.value_counts(normalize=True)},
        **design,
    )


def stratified(rng):
    counts = np.array([40, 60, 80, 100, 120, 140, 160, 300])
    parts = (
        own.sample(n, random_state=rng)
        for (_, own), n in zip(population().groupby("region"), counts, strict=True)
    )
    sample, size = pd.concat(parts), len(population()) / 8
    return maxent.rake(
        sample, **known(weights=size / counts[sample.region], strata="region", fpc=size)
    )


def ratio_caps(rng):
    sample, design = clustered(rng)
    return maxent.rake(sample, **known(ratio_bounds=(0.75, 1.3), **design))


def weight_caps(rng):
    return maxent.rake(volunteers(rng, 1000, 0.3), **known(weight_bounds=(60, 240)))


def strong_tilt(rng):
    return maxent.rake(volunteers(rng, 2000, 0.8), **known())


def reference(rng):
    other = maxent.rake(population().take(rng.integers(0, len(population()), 500)))
    return maxent.rake(
        volunteers(rng, 1500, 0.4), reference=other, on=["sex", "x"], population=len(population())
    )


DESIGNS = {
    "Two stages": (two_stages, {}),
    "Two stages, bootstrap": (two_stages, {"method": "bootstrap", "replicates": 200}),
    "Clusters, size estimated": (unknown_size, {}),
    "Clusters, size estimated, jackknife": (unknown_size, {"method": "jackknife"}),
    "Strata": (stratified, {}),
    "Ratio bounds": (ratio_caps, {}),
    "Weight bounds": (weight_caps, {}),
    "Strong tilt": (strong_tilt, {}),
    "Reference sample": (reference, {}),
}


def study(rng, size, clusters):
    site = rng.integers(0, clusters, size)
    x, kind, local = (
        rng.normal(size=size),
        rng.integers(0, 3, size),
        rng.normal(size=(2, clusters))[:, site],
    )
    lean = 0.5 * x + 0.4 * (kind == 1) - 0.5
    t, dose = rng.random(size) < scipy.special.expit(lean), 0.3 * x + rng.normal(size=size)
    base, gain = x + 0.5 * kind + 0.4 * local[0] + rng.normal(size=size), 1 + x + 0.3 * local[1]
    risks = scipy.special.expit(-1 + 0.4 * x + 0.3 * local[0] + 0.6 * np.array([[0], [1]]))
    arm = (lean + rng.logistic(size=size) > np.array([[-1], [0.3]])).sum(axis=0)
    columns = {"x": x, "kind": pd.Categorical(kind), "site": site, "t": t, "dose": dose, "arm": arm}
    outcomes = {"y": base + t * gain, "by_arm": base + arm * gain, "by_dose": base + 2 * dose}
    frame = pd.DataFrame(columns | outcomes | {"ill": rng.random(size) < np.where(t, *risks[::-1])})
    return frame, gain, risks


@cache
def true_effects():
    frame, gain, risks = study(np.random.default_rng(0), 4_000_000, 4_000_000)
    control, treated = risks[:, frame.t].mean(axis=1)
    odds = treated / (1 - treated) * (1 - control) / control
    return gain[frame.t].mean(), 1.0, treated / control, odds, 2.0, 2.0


def effects(rng):
    frame, covariates = study(rng, 1500, 80)[0], ["x", "kind"]
    att, ate = (maxent.balance(frame, "t", covariates, estimand=e) for e in ("ATT", "ATE"))
    arms = maxent.balance(frame, "arm", covariates, estimand="ATE").effect("by_arm", cluster="site")
    dose = maxent.balance(frame, "dose", covariates, continuous=True)
    return {
        "ATT": att.effect("y", cluster="site").interval(),
        "ATE": ate.effect("y", cluster="site").interval(),
        "Risk ratio": att.effect("ill", cluster="site", scale="risk_ratio").interval(),
        "Odds ratio": att.effect("ill", cluster="site", scale="odds_ratio").interval(),
        "Three arms": arms.loc[2, ["lower", "upper"]].tolist(),
        "Dose": dose.effect("by_dose", cluster="site").interval(),
    }


@cache
def truths():
    return [truth(population()) for _, truth in ESTIMATES.values()]


def one_repeat(seed):
    rng, covered = np.random.default_rng(seed), {}
    for name, (draw, how) in DESIGNS.items():
        try:
            raked = draw(rng)
        except maxent.InfeasibleError:
            continue
        for (kind, (estimate, _)), truth in zip(ESTIMATES.items(), truths(), strict=True):
            lower, upper = estimate(raked, **how).interval()
            covered[name, kind] = lower <= truth <= upper
    for (kind, (lower, upper)), truth in zip(effects(rng).items(), true_effects(), strict=True):
        covered["Effects", kind] = lower <= truth <= upper
    return covered


def main(repeats):
    with ProcessPoolExecutor() as pool:
        covered = pd.DataFrame(
            pool.map(one_repeat, range(1, repeats + 1), chunksize=20), dtype=float
        )
    rates = 100 * covered.mean().set_axis(pd.MultiIndex.from_tuples(covered.columns)).sort_index()
    print(rates.drop("Effects").unstack().loc[list(DESIGNS), list(ESTIMATES)].round(1).to_string())
    print(rates["Effects"].round(1).to_string())
    print(f"Samples whose bounds could not be met: {covered.isna().sum().max()} of {repeats}")
    return not rates.between(*ACCEPTED).all()


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
