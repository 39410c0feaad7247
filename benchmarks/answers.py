"""What is asked of an answer on listed outcomes, and the named families."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import brentq

import maxent
from benchmarks.race import races

ROWS = 1000, 100_000, 1_000_000
FRESH = 8  # answers


def asked(ours, theirs, rows):
    """Each call is on a new answer, so that nothing is remembered."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": generator.normal(size=rows), "y": generator.gamma(2, size=rows)})
    frame["site"] = pd.Series(generator.integers(0, 20, rows)).map("site {}".format)
    answers = [maxent.solve(frame, ["E[x] == 0.2", "E[y] == 2.2"]) for _ in range(FRESH)]
    p = [answer.p for answer in answers][-1]
    return lambda: ours(answers.pop()), {"NumPy and pandas": partial(theirs, frame, p)}, None


def sensitivity(frame, p):
    covariance = np.cov([frame["x"], frame["y"], frame["x"] * frame["y"]], aweights=p)
    return np.linalg.solve(covariance[:2, :2], covariance[:2, 2])


QUESTIONS = {
    "`expect`": (lambda own: own.expect("x * y"), lambda frame, p: p @ (frame["x"] * frame["y"])),
    "`sensitivity`": (lambda own: own.sensitivity("x * y"), sensitivity),
    "`marginal`, a text column": (
        lambda own: own.marginal("site"),
        lambda frame, p: pd.Series(p).groupby(frame["site"]).sum(),
    ),
    "`rvs`, rows": (
        lambda own: own.rvs(len(own.p)),
        lambda frame, p: frame.sample(len(p), replace=True, weights=p),
    ),
}


def from_mean(_):
    mean, log = 7.5, special.digamma(2.5) + np.log(3)

    def gap(shape):
        return np.log(shape) - special.digamma(shape) - np.log(mean) + log

    return (
        lambda: maxent.families.Gamma.from_mean([mean, log]).eta[1] + 1,
        {"`brentq`": partial(brentq, gap, 0.01, 1000)},
        lambda shape: abs(shape / 2.5 - 1),
    )


def answers():
    for name, (ours, theirs) in QUESTIONS.items():
        yield from races(name, partial(asked, ours, theirs), ROWS, (0.5, 1, 1), FRESH)
    yield from races("`families`, a gamma from its means", from_mean, (0,), 0.5)
