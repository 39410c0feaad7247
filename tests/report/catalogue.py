"""One problem of every kind that can be derived, beside the worked problems."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import stats

import maxent
from maxent import E, Integers, Interval, Problem, Simplex
from tests.manual import ROOT

DIE, NASTY = range(1, 7), r"<img src=x onerror=alert(1)>$\input{x}$ [a](b) & @x '''"
ROWS = pd.DataFrame({"g": list("aabbc"), "y": [1, 2, 4, 3, 9.0]})
SPINS = {f"s{at}": [-1, 1] for at in range(1, 4)}


def _sample():
    rng = np.random.default_rng(0)
    columns = {"sex": ["F", "M"], "region": ["North", "South", "West"], "age": range(18, 80)}
    return pd.DataFrame({name: rng.choice(own, 120) for name, own in columns.items()})


def _raked(**options):
    margins = {"sex": {"F": 60, "M": 60}, "region": {"North": 50, "South": 40, "West": 30}}
    return maxent.rake(_sample(), margins, **options).solution.problem


def _partitions():
    import dask.dataframe as dd

    return Problem(dd.from_pandas(ROWS, npartitions=2), "E[y] == 4")


def _classifier():
    sample = _sample()
    return maxent.fit(sample, "age", classes="region", l2=1).solution.problem


WORKED = {path.stem: partial(maxent.load, path) for path in sorted(ROOT.glob("problems/*.toml"))}
SOLVABLE = {
    "three outcomes": lambda: Problem([1, 2, 3], "1.2 <= E[x] <= 1.6"),
    "soft and hard": lambda: Problem(DIE, ["E[x] == 5 +- 0.5", "P[x == 1 or x > 5] <= 0.3"]),
    "errors together": lambda: Problem(
        DIE, (E(np.c_[DIE, np.sqrt(DIE)]) == [4, 2]).soft(covariance=[[1, 0.2], [0.2, 0.1]])
    ),
    "caps": lambda: Problem(DIE, "E[x] == 4.1", ratio_bounds=(0.6, 1.5), prior="x^0.1"),
    "labels": lambda: Problem(
        {"p": ["a", "b"], "k": range(4)}, ["E[k | p == 'a'] == 2", "E[max(k, 1)] >= 2"]
    ),
    "prior zeros": lambda: Problem(DIE, ["E[x] == 4", "Var[x] == 2"], prior=[1, 0, 1, 1, 2, 1]),
    "table": lambda: Problem(ROWS, ["E[y] == 4", "P[g == 'a'] == 0.3"]),
    "callable": lambda: Problem(DIE, E(np.sqrt) == 2),
    "large": lambda: Problem(
        range(900), E(np.random.default_rng(0).normal(size=(900, 20))) == 0.05
    ),
    "heavy tail": lambda: Problem(Interval(1), "E[log(x)] == 0.5"),
    "counts": lambda: Problem(Integers(), ["E[x] == 0.3", "Var[x] == 2"]),
    "plane": lambda: Problem(
        dict.fromkeys("xy", Interval()), ["E[x^2] == 1", "E[y^2] == 2", "E[x*y] == 1"]
    ),
    "three spins": lambda: Problem(SPINS, ["E[s1*s2] == 0.5", "E[s2*s3] == -1/3"]),
    "a fair mean": lambda: Problem(DIE, "E[x] == 3.5"),
    "a median": lambda: Problem(DIE, "Median[x] == 5"),
    "a tangent": lambda: Problem(DIE, "Skew[x] == -0.5"),
    "a large offset": lambda: Problem(1e8 + np.arange(6), "E[x] == 100000003.5"),
    "a pole": lambda: Problem(Interval(0), ["E[x] == 1", "E[log(x)] == -5"]),
    "a SciPy prior": lambda: Problem(stats.gamma(3, scale=2), "E[x] == 8"),
}
OTHERS = {
    "edge": lambda: Problem(DIE, ["E[x] == 3.25", "E[x^2] == 10.75"]),
    "only just too high": lambda: Problem(Interval(), ["E[x] == 100", "E[x^2] == 9999.99"]),
    "an empty condition": lambda: Problem(DIE, "E[x | x > 5] == 2"),
    "rare": lambda: Problem(DIE, "P[x == 6] == 1e-12"),
    "too high": lambda: Problem(DIE, "E[x] == 7"),
    "conflict": lambda: Problem(DIE, ["E[x] == 4", "P[x == 4] >= 0.1", "E[x^2] == 15.9"]),
    "past the caps": lambda: Problem(DIE, ["E[x] == 5", "E[x^2] <= 30"], ratio_bounds=(0.5, 2)),
    "negative variance": lambda: Problem(Interval(), ["E[x] == 2", "E[x^2] == 3"]),
    "too much variance": lambda: Problem(DIE, "Var[x] == 9"),
    "frustrated": lambda: Problem(
        SPINS, ["E[s1*s2] == -0.5", "E[s2*s3] == -0.5", "E[s1*s3] == -0.5"]
    ),
    "unbounded": lambda: Problem(Interval(), "E[x] == 1"),
    "nothing on the line": lambda: Problem(Interval()),
    "not attained": lambda: Problem(Interval(0), ["E[x] == 1", "E[x^2] == 3"]),
    "bent": lambda: Problem(DIE, ["E[x] == 4.5", lambda p: cp.norm(p - 1 / 6) <= 0.242]),
    "margin": lambda: Problem(ROWS, maxent.margin("g", {"a": 1, "b": 2, "c": 3})),
    "too large for CVXPY": lambda: Problem(range(10**5), "E[x] == 4e4"),
    "the prior alone": lambda: Problem(Interval(0, 2), prior="1 + x"),
    "raked": _raked,
    "bounded weights": partial(_raked, weight_bounds=(0.6, 1.5)),
    "classes": _classifier,
    "partitions": _partitions,
    "far from zero": lambda: Problem(Interval(), ["E[x] == 123456.7", "E[x^2] == 123456.7^2 + 9"]),
    "many normals": lambda: Problem(
        dict.fromkeys("abcde", Interval()), [*(f"E[{v}^2] == 2" for v in "abcde"), "E[a*e] == 1"]
    ),
    "shares": lambda: Problem(Simplex("a", "b"), "E[a] == 0.3"),
    "mixed": lambda: Problem({"wait": Interval(0), "kind": [0, 1]}, "E[wait * (1 + kind)] == 2"),
    "nasty": lambda: Problem(
        {NASTY: [1, 2, 3]}, f"E[`{NASTY}`] == 2.5", title=NASTY, description=NASTY
    ),
}
EVERY = WORKED | SOLVABLE | OTHERS
CANCELLING = {"far from zero", "a large offset"}  # which need long decimals
