"""Random factor graphs against enumeration: `python -m tests.stress.factored 1000`.

Each is solved without listing, and must agree with the same problem on a table of every outcome.
The status is checked apart from both, by linear programs over the outcomes.
"""

import itertools
import sys
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import maxent
from maxent.backends.factored import structure
from maxent.search import choice
from maxent.supports.finite import Product

AXES = ([-1, 1], [0, 1], [0, 1, 2], [0.5, 1.25, 4.0], [2020, 2021])
SHAPES = ("{a}", "{a}*{b}", "({a} == {b})", "abs({a} - {b})", "({a} > {b})*{c}", "max({a}, {b})")


def random_term(generator, support):
    names = generator.choice(list(support), 3, replace=False)
    a, b, c = (f"({name} - 2020)" if support[name][0] > 9 else name for name in names)
    return generator.choice(SHAPES).format(a=a, b=b, c=c)


def random_problem(seed):
    """A support, its table, constraints, a log prior, and the hard constraints as arrays."""
    generator = np.random.default_rng(seed)
    support = {f"v{i}": AXES[generator.integers(5)] for i in range(generator.integers(4, 9))}
    table = pd.DataFrame(itertools.product(*support.values()), columns=list(support))

    def values(text):
        names = {name: table[name].to_numpy(float) for name in table}
        return eval(text, {"max": np.maximum, "log": np.log}, names) * np.ones(len(table))

    def feature():
        weights = generator.choice([1, 1, -1, 2, 0.3], generator.choice([1, 1, 2, 4]))
        return " + ".join(f"{weight}*{random_term(generator, support)}" for weight in weights)

    log_prior = feature() if generator.random() < 0.4 else "0"
    if generator.random() < 0.25:
        a, b = generator.choice(list(support), 2, replace=False)
        log_prior += f" + log(1*(({a} > {support[a][0]}) + ({b} < {support[b][-1]}) > 0))"
    with np.errstate(divide="ignore"):
        allowed = values(log_prior) > -np.inf
    texts = [feature() for _ in range(generator.integers(1, 9))]
    features, kind = np.array([*map(values, texts)]), generator.integers(4)
    scores = np.where(allowed, generator.integers(-1, 2, len(texts)) @ features, -np.inf)
    p = generator.random(len(table)) ** 8 * (scores > scores.max() - 1e-9 if kind == 0 else allowed)
    targets = features @ p / p.sum()
    if kind == 0:  # whole weights keep the targets on the face
        p = np.ceil(4 * p)
        targets = features @ p / p.sum()
    if kind == 1:
        targets += generator.normal(size=len(texts)) * features.std(axis=1)
    constraints, hard = [], []
    for text, row, target in zip(texts, features, targets.tolist(), strict=True):
        sense = generator.choice(["==", "==", "==", "<=", ">=", "soft"])
        if sense == "soft":
            constraints.append(f"E[{text}] == {target!r} +- 0.1")
        else:
            constraints.append(f"E[{text}] {sense} {target!r}")
        hard.append(None if sense == "soft" else (row[allowed], sense, target))
    if kind > 1 and generator.random() < 0.4:
        pair = list(generator.choice(list(support), 2, replace=False))
        shares = pd.Series(p).groupby([table[name] for name in pair]).sum()
        constraints.append(maxent.margin(pair, shares / shares.sum()))
        for (a, b), share in (shares / shares.sum()).items():
            row = (table[pair[0]] == a) & (table[pair[1]] == b)
            hard.append((row.to_numpy(float)[allowed], "==", share))
    return support, table, constraints, log_prior, hard, allowed.sum()


def least_share(hard, count):
    """The most that the least likely outcome can get; None if the constraints conflict."""
    rows = [(np.ones(count), "==", 1.0), *filter(None, hard)]
    sides = {"==": (1, -1), "<=": (1,), ">=": (-1,)}
    signed = [(sign * row, sign * b) for row, sense, b in rows for sign in sides[sense]]
    matrix = [np.append(row, row.sum()) for row, _ in signed]
    found = linprog(np.append(np.zeros(count), -1), matrix, [b for _, b in signed])
    return -found.fun * count if found.status == 0 else None


def unlisted(support, constraints, way, **options):
    """The answer on a junction tree, or tile by tile, with no listing to fall back on."""
    cost = {"tree": "TILED_COST", "tiles": "CELL_COST"}[way]
    with (
        mock.patch.object(Product, "is_listable", False),
        mock.patch.object(structure, cost, 1e12),
        mock.patch.object(choice, "ALWAYS_LISTED", 0),
    ):
        return maxent.solve(support, constraints, **options)


def check(seed, way):
    support, table, constraints, log_prior, hard, count = random_problem(seed)
    share = least_share(hard, count)
    try:
        found = unlisted(support, constraints, way, log_prior=log_prior)
    except maxent.InfeasibleError as error:
        assert share is None
        conflict = error.conflict
        assert least_share([hard[at] for at in conflict], count) is None
        for spared in conflict:
            assert least_share([hard[at] for at in conflict if at != spared], count) is not None
        return "infeasible"
    assert share is not None
    assert found.status == ("boundary" if share < 1e-9 else "optimal") or 1e-12 < share < 1e-6
    listed = maxent.solve(table, constraints, log_prior=log_prior, method="newton")
    p = found.pmf(table)
    np.testing.assert_allclose(p, listed.p, atol=1e-8)
    assert ((p == 0) == (listed.p == 0)).all()
    np.testing.assert_allclose([found.entropy, found.kl], [listed.entropy, listed.kl], atol=1e-7)
    if found.status == "optimal":
        np.testing.assert_allclose(found.covariance, listed.covariance, atol=1e-7)
    else:
        assert found.boundary.emptied == listed.boundary.emptied
    names = list(support)[::-2]
    np.testing.assert_allclose(
        found.marginal(names).sort_index(), listed.marginal(names), atol=1e-8
    )
    return found.status


if __name__ == "__main__":
    tally = Counter()
    for seed, way in itertools.product(range(*map(int, sys.argv[1:])), ("tree", "tiles")):
        try:
            tally[way, check(seed, way)] += 1
        except (AssertionError, maxent.ConvergenceError) as error:
            tally[way, kind := "wrong" if isinstance(error, AssertionError) else "gave up"] += 1
            print(seed, way, kind, error.__traceback__.tb_next.tb_lineno, str(error)[:150].strip())
    print(dict(tally))
    sys.exit(any(kind == "wrong" for _, kind in tally))
