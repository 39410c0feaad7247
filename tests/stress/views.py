"""Free views, against a search over p itself: python -m tests.stress.views 500"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import optimize, special

import maxent

STARTS = 24


def central(p, x, order):
    return p @ (x - p @ x) ** order


def given(p, holds):
    return p * holds / (p @ holds)


def cvar(p, x, level):
    order = np.argsort(x)
    return np.diff(np.minimum(np.r_[0, np.cumsum(p[order])], level)) @ x[order] / level


def covariance(p, a, b):
    return p @ (a * b) - (p @ a) * (p @ b)


STATISTICS = {
    "E[a]": lambda p, a, b, g: p @ a,
    "Var[a]": lambda p, a, b, g: central(p, a, 2),
    "Std[b]": lambda p, a, b, g: central(p, b, 2) ** 0.5,
    "Cov[a, b]": lambda p, a, b, g: covariance(p, a, b),
    "Corr[a, b]": lambda p, a, b, g: (
        covariance(p, a, b) / (central(p, a, 2) * central(p, b, 2)) ** 0.5
    ),
    "Skew[a]": lambda p, a, b, g: central(p, a, 3) / central(p, a, 2) ** 1.5,
    "Kurt[b]": lambda p, a, b, g: central(p, b, 4) / central(p, b, 2) ** 2,
    "E[a] / Std[a]": lambda p, a, b, g: p @ a / central(p, a, 2) ** 0.5,
    "Std[a] - Std[b]": lambda p, a, b, g: central(p, a, 2) ** 0.5 - central(p, b, 2) ** 0.5,
    "E[a] * E[b]": lambda p, a, b, g: (p @ a) * (p @ b),
    "E[a | g == 1] - E[a | g != 1]": lambda p, a, b, g: (given(p, g) - given(p, 1 - g)) @ a,
    "E[b | g == 1] - E[b]": lambda p, a, b, g: (given(p, g) - p) @ b,
    "Var[a | g == 1]": lambda p, a, b, g: central(given(p, g), a, 2),
    "CVaR[a, 0.25]": lambda p, a, b, g: cvar(p, a, 0.25),
    "CVaR[b, 0.4] - E[a]": lambda p, a, b, g: cvar(p, b, 0.4) - p @ a,
}


def problem(seed):
    """Its targets are those of a planted distribution, so it has an answer."""
    rng = np.random.default_rng([15, seed])
    count = int(rng.integers(5, 10))
    a, b = rng.normal(size=(2, count)) + rng.choice([0, 4]) * rng.integers(0, 2, (2, count))
    columns = a, b, rng.permutation(np.arange(count) % 2)
    prior, planted = rng.dirichlet(np.full(count, 4.0)), rng.dirichlet(np.full(count, 0.7)) + 0.002
    names = rng.choice(list(STATISTICS), rng.choice([1, 1, 2]), replace=False)
    views = [
        (
            name,
            rng.choice(["==", "==", "<=", ">="]),
            float(STATISTICS[name](planted / planted.sum(), *columns)),
        )
        for name in names
    ]
    return columns, prior, views


def misses(p, columns, views):
    gaps = [(sense, STATISTICS[name](p, *columns) - target) for name, sense, target in views]
    return np.array([{"==": abs(gap), "<=": gap, ">=": -gap}[sense] for sense, gap in gaps])


def brute_force(columns, prior, views, starts=STARTS):
    rules = [
        {
            "type": "eq" if sense == "==" else "ineq",
            "fun": lambda z, f=STATISTICS[name], b=b, sign=-1 if sense == "<=" else 1: (
                sign * (f(special.softmax(z), *columns) - b)
            ),
        }
        for name, sense, b in views
    ]

    def divergence(z):
        logs = special.log_softmax(z)
        value = np.exp(logs) @ (logs - np.log(prior))
        return value, np.exp(logs) * (logs - np.log(prior) - value)

    rng, best = np.random.default_rng(0), np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for at in range(starts):
            start = np.log(prior) + rng.normal(size=len(prior)) * (at % 4)
            found = optimize.minimize(
                divergence,
                start,
                jac=True,
                method="SLSQP",
                constraints=rules,
                options={"ftol": 1e-12, "maxiter": 80},
            )
            if misses(special.softmax(found.x), columns, views).max() < 1e-8:
                best = min(best, found.fun)
    return best


def verdict(seed, starts=STARTS):
    """Our status, and how our divergence compares with the least that was found without us."""
    columns, prior, views = problem(seed)
    table = pd.DataFrame(dict(zip("abg", columns, strict=True)))
    try:
        found = maxent.solve(table, [f"{n} {s} {b!r}" for n, s, b in views], prior=prior)
    except maxent.ConvergenceError:
        return "gave up", ""
    except maxent.InfeasibleError:
        return "infeasible", "WRONG"
    if misses(found.p, columns, views).max() > 1e-7:
        return found.status, "WRONG"
    gap = special.rel_entr(found.p, prior).sum() - brute_force(columns, prior, views, starts)
    beaten = "beaten" if found.status == "local" else "WRONG"
    return found.status, beaten if gap > 1e-6 else "better" if gap < -1e-6 else "equal"


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], 0][:2])
    tally = Counter()
    for seed in range(first, first + count):
        tally[outcome := verdict(seed)] += 1
        if outcome[1] not in ("equal", "better"):
            print(seed, *outcome, problem(seed)[2], flush=True)
    print(dict(tally))
    sys.exit(any(how == "WRONG" for _, how in tally))
