"""Dense equality constraints, against the solvers that people use for them."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import maxent
from benchmarks.race import RESIDUAL, Race, peak_bytes, timed
from maxent import E

SIZES = ((3000, 8, 2), (20_000, 24, 3), (10**6, 20, 20), (10**5, 200, 10))
KINDS = (
    "independent normal",
    "skewed",
    "mixed units",
    "rare events",
    "uneven prior",
    "strong tilt",
)


def planted(count, width, kind="usual", seed=0):
    """Features, a prior, and targets that a tilted distribution meets.

    The usual features are like survey covariates: correlated through three common factors, with
    a third of them skewed and a third of them indicators.
    """
    rng = np.random.default_rng(seed)
    features, prior = rng.normal(size=(count, width)), None
    if kind != "independent normal":
        features += rng.normal(size=(count, 3)) @ rng.normal(size=(3, width)) * 0.6
        features[:, 1::3] = np.exp(0.4 * features[:, 1::3])
        features[:, 2::3] = features[:, 2::3] > 0.7
    if kind == "skewed":
        features = np.exp(0.6 * rng.normal(size=(count, 1))) * abs(features)
    elif kind == "mixed units":
        features = (features + 3) * np.logspace(-2, 4, width)
    elif kind == "rare events":
        features[:, 2::3] = rng.random(features[:, 2::3].shape) < max(2e-4, 10 / count)
    elif kind == "uneven prior":
        prior = np.exp(2 * rng.normal(size=count))
    scores = features @ (rng.normal(size=width) / np.maximum(features.std(axis=0), 0.01))
    scores = (scores - scores.mean()) / scores.std()
    p = np.exp(scores.clip(-4, 4) * (2.0 if kind == "strong tilt" else 0.7))
    p *= 1 if prior is None else prior
    return features, prior, p @ features / p.sum()


def residual_of(features, targets):
    def residual(p):
        p = np.ravel(p) / np.sum(p)
        means = p @ features
        spreads = np.sqrt(p @ (features - means) ** 2)
        with np.errstate(divide="ignore"):  # a peer can leave a feature no spread at all
            return abs((means - targets) / spreads).max()

    return residual


def tilt(features, log_prior, eta):
    scores = features @ eta + log_prior
    peak = scores.max()
    weights = np.exp(scores - peak)
    total = weights.sum()
    return peak + np.log(total), weights / total


def lbfgsb(features, log_prior, targets, gtol=RESIDUAL):
    def dual(eta):
        value, p = tilt(features, log_prior, eta)
        return value - eta @ targets, features.T @ p - targets

    options = {"ftol": 0, "gtol": gtol, "maxiter": 2000}
    found = minimize(dual, np.zeros(len(targets)), jac=True, method="L-BFGS-B", options=options)
    return tilt(features, log_prior, found.x)[1]


def textbook_newton(features, log_prior, targets):
    eta = np.zeros(len(targets))
    value, p = tilt(features, log_prior, eta)
    for _ in range(100):
        means = p @ features
        hessian = (features.T * p) @ features - np.outer(means, means)
        if abs((means - targets) / np.sqrt(hessian.diagonal())).max() < RESIDUAL:
            break
        step = np.linalg.solve(hessian, targets - means)
        while (trial := tilt(features, log_prior, eta + step))[0] - step @ targets > value + 1e-12:
            step /= 2
        eta, (value, p) = eta + step, trial
    return p


def plain_cvxpy(features, targets):
    import cvxpy as cp

    p = cp.Variable(len(features))
    cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, features.T @ p == targets]).solve()
    return p.value


def peers(features, prior, targets):
    import empirical_calibration as calibration
    from entropy_pooling import ep

    count, residual = len(features), residual_of(features, targets)
    q = np.full(count, 1 / count) if prior is None else prior / prior.sum()
    log_q = 0.0 if prior is None else np.log(q)
    matrix, right = np.vstack([np.ones(count), features.T]), np.append(1, targets)[:, None]
    entropy = calibration.Objective.ENTROPY
    results = [
        timed("entropy-pooling", lambda: ep(q[:, None], matrix, right), residual),
        timed(
            "empirical-calibration",
            lambda: calibration.calibrate(features, targets[None], prior, objective=entropy)[0],
            residual,
        ),
        timed("SciPy L-BFGS-B", lambda: lbfgsb(features, log_q, targets), residual),
        timed("NumPy Newton", lambda: textbook_newton(features, log_q, targets), residual, False),
        timed("one F @ v", lambda: features @ targets, rival=False),
    ]
    if features.size <= 50_000 and prior is None:
        results.append(timed("CVXPY", lambda: plain_cvxpy(features, targets), residual, False))
    return results


def ours(features, prior, targets, name="maxent"):
    def solve():
        return maxent.solve(range(len(features)), E(features) == targets, prior=prior).p

    return timed(name, solve, residual_of(features, targets))


def label(count, width):
    return f"{count:,} × {width}"


def dense():
    for count, width, target in SIZES:
        job = planted(count, width)
        yield Race(f"Dense {label(count, width)}", ours(*job), peers(*job), target)


def varied():
    """Data that nothing was tuned to."""
    for count, width, target in ((5000, 12, 2), (400_000, 30, 10)):
        for kind in KINDS:
            job = planted(count, width, kind, seed=1)
            yield Race(
                f"{kind.capitalize()}, {label(count, width)}", ours(*job), peers(*job), target
            )


def doors():
    """The same answer through strings, or with inequalities: at most twice the time."""
    for count, width, _ in SIZES:
        features, _, targets = job = planted(count, width)
        arrays, residual = [ours(*job, "array equalities")], residual_of(features, targets)
        frame = pd.DataFrame({f"c{j}": features[:, j].copy() for j in range(width)})
        texts = [f"E[c{j}] == {target!r}" for j, target in enumerate(targets.tolist())]
        strings = timed("maxent", lambda: maxent.solve(frame, texts).p, residual)  # noqa: B023
        yield Race(f"Strings on a DataFrame, {label(count, width)}", strings, arrays, 0.5)
        lower = np.where(np.arange(width) % 2, -np.inf, targets)

        def excess(p, features=features, lower=lower, targets=targets):
            return residual_of(features, (p @ features).clip(lower, targets))(p)

        mixed = E(features).between(lower, targets)
        half = timed("maxent", lambda: maxent.solve(range(count), mixed).p, excess)  # noqa: B023
        yield Race(f"Half inequalities, {label(count, width)}", half, arrays, 0.5)


def memory():
    for count, width, _ in SIZES[2:]:
        features, _, targets = planted(count, width)
        extra = peak_bytes(lambda: maxent.solve(range(count), E(features) == targets))  # noqa: B023
        yield f"Peak extra memory, {label(count, width)}: {extra / features.nbytes:.0%} of F"
