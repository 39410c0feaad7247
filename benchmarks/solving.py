"""Sparse features, batches, repeated solves, refusals and the bridge from CVXPY."""

from functools import partial

import numpy as np
import scipy.sparse
from scipy.optimize import linprog, root

import maxent
from benchmarks.dense import SIZES, lbfgsb, planted, residual_of, solved
from benchmarks.race import races
from maxent import E


def sparse(shape):
    """Ten entries a row, in columns whose popularity falls off as word counts do."""
    (count, width), rng = shape, np.random.default_rng(0)
    popularity = 1 / (np.arange(width) + 50.0)
    columns = rng.choice(width, 10 * count, p=popularity / popularity.sum()).astype(np.int32)
    starts = np.arange(0, 10 * count + 1, 10, dtype=np.int32)
    features = scipy.sparse.csr_array((rng.random(10 * count), columns, starts), shape)
    features.sum_duplicates()
    p = np.exp(features @ rng.normal(0, 0.3, width))
    targets = p @ features / p.sum()

    def residual(p):
        means = p @ features
        return abs((means - targets) / np.sqrt(p @ features.power(2) - means**2)).max()

    peers = {"L-BFGS-B": partial(lbfgsb, features, 0.0, targets, gtol=1e-11)}
    return lambda: maxent.solve(range(count), E(features) == targets).p, peers, residual


def batch(count):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 20)
    features = np.column_stack([x, x**2, np.cos(3 * x)])

    def moments(eta):
        p = np.exp(eta @ features.T)
        return p @ features / p.sum(axis=-1, keepdims=True)

    def loop():
        return [root(lambda eta, b=b: moments(eta) - b, np.zeros(3), tol=1e-11).x for b in targets]

    targets = moments(rng.normal(size=(count, 3)))
    return (
        lambda: maxent.solve_many(x, features, targets).eta,
        {"a loop over `root`": loop},
        lambda eta: abs(moments(np.asarray(eta)) - targets).max() / 0.2,
    )


def again(shape):
    features, _, targets = planted(*shape)
    first = maxent.solve(range(shape[0]), E(features) == targets)
    moved = targets + 0.01 * (features.mean(axis=0) - targets)
    peers = {"a cold solve": partial(solved, features, moved)}
    return lambda: first.resolve(E(features) == moved).p, peers, residual_of(features, moved)


def refusal(hidden, shape):
    features = planted(*shape)[0]
    features[:, 7] = features[:, 2] * features[:, 5]  # two indicators, and their overlap
    targets = np.average(features, axis=0, weights=np.exp(0.3 * features[:, 0]))
    wanted = targets.copy()
    if hidden:
        wanted[7] = targets[2] + 0.01
    else:
        wanted[::3] += 4 * features.std(axis=0)[::3]

    def refused():
        try:
            solved(features, wanted)
        except maxent.InfeasibleError as error:
            return error.conflict
        raise AssertionError("These targets should conflict.")

    return refused, {"a solve": partial(solved, features, targets)}, None


def bounds(shape):
    features, _, targets = planted(*shape)
    asked = features[:, 0] ** 2
    rules = {"A_eq": np.vstack([np.ones(shape[0]), features.T]), "b_eq": np.append(1, targets)}

    def ours():
        found = maxent.Problem(range(shape[0]), E(features) == targets).bounds(asked)
        return found.least, found.greatest

    def by_highs():
        return np.array([sign * linprog(sign * asked, **rules).fun for sign in (1, -1)])

    wanted = by_highs()
    return ours, {"`linprog`": by_highs}, lambda found: abs(found - wanted).max() / asked.std()


def bridge(translated, shape):
    import cvxpy as cp

    features, _, targets = planted(*shape)

    def model():
        p = cp.Variable(len(features))
        rules = [cp.sum(p) == 1, features.T @ p == targets]
        return cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), rules)

    def solve(**how):
        (problem := model()).solve(**how)
        return problem.variables()[0].value

    return (
        lambda: maxent.from_cvxpy(model()).solve().p if translated else solve(method="maxent"),
        {"Clarabel": partial(solve, solver=cp.CLARABEL)},
        residual_of(features, targets),
    )


def spelled_out(count):
    """As people write it, with Python's own sum. Building the terms is not timed."""
    import cvxpy as cp

    x, p = np.linspace(0, 1, count), cp.Variable(count)
    rules = [sum(p[at] for at in range(count)) == 1, sum(map(cp.multiply, x, p)) == 0.3]
    entropy = cp.Maximize(sum(cp.entr(p[at]) for at in range(count)))

    def solve(**how):
        cp.Problem(entropy, rules).solve(**how)
        return p.value

    peers = {"Clarabel": partial(solve, solver=cp.CLARABEL)}
    return partial(solve, method="maxent"), peers, lambda p: abs(x @ p - 0.3) / x.std()


def solving():
    shapes = (10_000, 50), (100_000, 500), (10**6, 5000)
    yield from races("`solve`, sparse", sparse, shapes, (2, 2, 3))
    yield from races("`solve_many`, listed", batch, (100, 1000, 10_000), (2, 10, 50))
    yield from races("`resolve`, targets moved 1%", again, SIZES, (1, 1, 2))
    shapes = (3000, 20), (70_000, 20), (700_000, 20)
    yield from races("`solve`, refusing a hidden pair", partial(refusal, True), shapes, 0.2)
    yield from races("`solve`, refusing far targets", partial(refusal, False), shapes, 0.2)
    shapes = (200, 4), (2000, 8), (20_000, 24)
    yield from races("`Problem.bounds`", bounds, shapes, (1, 2, 2))
    yield from races('CVXPY\'s `method="maxent"`', partial(bridge, False), shapes, (2, 10, 50))
    yield from races("`from_cvxpy`", partial(bridge, True), shapes, (2, 10, 50))
    yield from races("A CVXPY model built by Python's `sum`", spelled_out, (20, 200, 2000))
