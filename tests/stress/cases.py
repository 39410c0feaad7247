"""A case is Python source, so that what is printed is exactly what was judged."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from random import Random

import mpmath
import numpy as np

import maxent

IMPORTS = """\
import numpy as np, pandas as pd, maxent
from maxent import E, Integers, Interval, P, Problem, solve
from numpy import inf
from scipy import stats"""

VERDICTS = {
    maxent.InfeasibleError: "infeasible",
    maxent.UnboundedError: "unbounded",
    maxent.NotAttainedError: "not attained",
    maxent.ProblemError: "refused",
}

mp = mpmath.mp.clone()  # a context of its own leaves the precision of other tests alone
mp.dps = 40


@cache
def _imported():
    names = {}
    exec(IMPORTS, names)
    return names


def evaluate(source, **names):
    return eval(source, _imported() | names)


@dataclass
class Figure:
    """An expression in `found`, and its true value. The error is relative unless `unit` is set."""

    source: str
    truth: object
    tolerance: float = 1e-7
    unit: object = None

    def __post_init__(self):
        self.truth = np.array(self.truth, dtype=float)

    def holds(self, found):
        value = np.asarray(evaluate(self.source, found=found), dtype=float)
        if value.shape != self.truth.shape:
            return False
        if np.isinf(self.truth).any():
            return (value == self.truth).all()
        unit = abs(self.truth) if self.unit is None else np.array(self.unit, dtype=float)
        return (abs(value - self.truth) <= self.tolerance * unit).all()


@dataclass
class Case:
    """`found` is what `call` returns or raises. `fault` takes it, and names any other fault."""

    call: str
    figures: list | tuple = ()
    verdict: str = "optimal"
    fault: Callable = lambda found: None
    kind: str = ""

    def script(self):
        call = f"found = {self.call}"
        if self.verdict in VERDICTS.values():
            call = f"try:\n    {call}\nexcept maxent.MaxEntError as error:\n    found = error"
        prints = [f"print({one.source})  # {one.truth.tolist()}" for one in self.figures]
        title = f"# {self.kind}: should be {self.verdict}"
        return "\n".join([IMPORTS, "", title, call, "print(repr(found))", *prints])

    def _judge(self):
        try:
            found = evaluate(self.call)
            verdict = getattr(found, "status", "optimal")
        except tuple(VERDICTS) as error:
            found = error
            verdict = next(name for kind, name in VERDICTS.items() if isinstance(error, kind))
        if verdict != self.verdict:
            return f"WRONG VERDICT in {self.kind}: {verdict}, not {self.verdict}"
        missed = (one.source.split("(")[0] for one in self.figures if not one.holds(found))
        fault = self.fault(found) or next(missed, None)
        return f"WRONG ANSWER in {self.kind}: {fault}" if fault else verdict

    def judge(self):
        try:
            return self._judge()
        except maxent.ConvergenceError:
            return "gave up"
        except Exception as error:
            return f"CRASH in {self.kind}: {type(error).__name__}"


def draw(kinds, seed):
    """A case from one of the weighted makers. A maker returns None to ask for another try."""
    rng = Random(f"case {seed}")
    maker = rng.choices(list(kinds), list(kinds.values()))[0]
    while (case := maker(rng)) is None:
        pass
    case.kind = maker.__name__
    return case


def spread(rng, low, high):
    """Log-uniform, in three digits."""
    return float(f"{low * (high / low) ** rng.random():.3g}")


def method(rng):
    return f"method={rng.choice(['auto', 'newton'])!r}"


def precise(value):
    if isinstance(value, Fraction):
        return mp.mpf(value.numerator) / value.denominator
    return mp.mpf(value)


def softmax(logs):
    weights = [mp.exp(precise(value)) for value in logs]
    total = mp.fsum(weights)
    return [weight / total for weight in weights]


def mean(p, values):
    return mp.fdot(p, map(precise, values))
