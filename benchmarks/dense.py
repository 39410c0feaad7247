"""Dense equality constraints, against the solvers that people use for them."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import maxent
from benchmarks.race import BARE, RESIDUAL, peak_bytes, races
from maxent import E

SIZES = (3000, 8), (20_000, 24), (700_000, 24)
WIDE = None, (6000, 150), (60_000, 150)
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


def solved(features, targets, prior=None):
    return maxent.solve(range(len(features)), E(features) == targets, prior=prior).p


def packages(shape, kind="usual", seed=0):
    import empirical_calibration as calibration
    from entropy_pooling import ep

    (features, prior, targets), count = planted(*shape, kind, seed), shape[0]
    q = np.full(count, 1 / count) if prior is None else prior / prior.sum()
    matrix, right = np.vstack([np.ones(count), features.T]), np.append(1, targets)[:, None]
    calibrate = partial(calibration.calibrate, objective=calibration.Objective.ENTROPY)
    peers = {
        "entropy-pooling": lambda: ep(q[:, None], matrix, right),
        "empirical-calibration": lambda: calibrate(features, targets[None], prior)[0],
        "L-BFGS-B": partial(lbfgsb, features, 0.0 if prior is None else np.log(q), targets),
    }
    return partial(solved, features, targets, prior), peers, residual_of(features, targets)


def newton(shape):
    features, _, targets = planted(*shape)
    peers = {"NumPy Newton": partial(textbook_newton, features, 0.0, targets)}
    return partial(solved, features, targets), peers, residual_of(features, targets)


def strings(shape):
    features, _, targets = planted(*shape)
    frame = pd.DataFrame({f"c{at}": column.copy() for at, column in enumerate(features.T)})
    texts = [f"E[c{at}] == {target!r}" for at, target in enumerate(targets.tolist())]
    peers = {"`solve` on arrays": partial(solved, features, targets)}
    return lambda: maxent.solve(frame, texts).p, peers, residual_of(features, targets)


def inequalities(shape):
    features, _, targets = planted(*shape)
    lower = np.where(np.arange(shape[1]) % 2, -np.inf, targets)
    return (
        lambda: maxent.solve(range(shape[0]), E(features).between(lower, targets)).p,
        {"`solve` on equalities": partial(solved, features, targets)},
        lambda p: residual_of(features, (p @ features).clip(lower, targets))(p),
    )


def dense():
    yield from races("`solve`, dense", packages, SIZES, (2, 5, 30))
    yield from races("`solve`, dense, against a bare loop", newton, SIZES, BARE)
    yield from races("`solve`, wide", packages, WIDE, (2, 5, 15))
    shapes = (5000, 12), (40_000, 30), (400_000, 30)
    for kind in KINDS:
        contest = partial(packages, kind=kind, seed=1)
        yield from races(f"`solve`, {kind}", contest, shapes, (2, 2, 10))
    yield from races("`solve`, strings on a DataFrame", strings, SIZES, 0.5)
    yield from races("`solve`, half inequalities", inequalities, SIZES, 0.5)
    for shape in SIZES[-1], WIDE[-1]:
        features, _, targets = planted(*shape)
        share = peak_bytes(partial(solved, features, targets)) / features.nbytes
        yield "Peak extra memory of a dense {:,} × {}: {:.0%} of F".format(*shape, share)
