"""Densities: finding them, fitting them, and what is asked of them afterwards."""

from functools import partial

import numpy as np
from scipy import special, stats
from scipy.integrate import quad
from scipy.optimize import fsolve
from scipy.stats.sampling import NumericalInversePolynomial

import maxent
from benchmarks.race import races
from maxent import Interval

ETA = np.array([0.5, 3.0, -1.0, -6.0, 0.8, 1.5, 0.3, -0.7, 0.2, 0.4])
FRESH = 20  # answers
POINTS = 1000, 100_000, 1_000_000


def moments(count):
    powers = np.arange(1, count + 1)

    def means(eta):
        def integral(power):
            return quad(lambda x: x**power * np.exp(eta @ x**powers), -1, 1, epsabs=1e-12)[0]

        return np.array([integral(power) for power in powers]) / integral(0)

    targets = means(ETA[:count])
    texts = [f"E[x^{power}] == {value!r}" for power, value in enumerate(targets.tolist(), 1)]
    return (
        lambda: maxent.solve(Interval(-1, 1), texts).eta_values,
        {"quad in fsolve": lambda: fsolve(lambda e: means(e) - targets, 0 * targets, xtol=1e-11)},
        lambda eta: abs(means(eta) - targets).max() / 0.1,
    )


def option_quotes(count):
    strikes, spread = np.linspace(60, 160, count), 0.2
    above = np.log(100 / strikes) / spread + spread / 2
    prices = 100 * special.ndtr(above) - strikes * special.ndtr(above - spread)
    quotes = zip(strikes.tolist(), prices.tolist(), strict=True)
    texts = ["E[x] == 100", *(f"E[max(x - {k!r}, 0)] == {price!r}" for k, price in quotes)]
    grid = partial(maxent.solve, np.linspace(0, 400, 2000), texts)
    return partial(maxent.solve, Interval(0), texts), {"a grid of 2,000": grid}, None


def gammas(count):
    shapes, scales = np.random.default_rng(0).uniform([1.5, 0.5], [8, 3], (count, 2)).T
    targets = np.column_stack([shapes * scales, special.digamma(shapes) + np.log(scales)])

    def loop():
        x, log = maxent.E("x"), maxent.E("log(x)")
        return [maxent.solve(Interval(0), [x == a, log == b]).eta_values for a, b in targets]

    return (
        lambda: maxent.solve_many(Interval(0), ["x", "log(x)"], targets).eta,
        {"a loop over `solve`": loop},
        lambda eta: abs((np.asarray(eta)[:, 1] + 1) / shapes - 1).max(),
    )


def gamma_fit(count):
    values = np.random.default_rng(0).gamma(2.5, 3, count)
    shape = stats.gamma.fit(values, floc=0)[0]
    return (
        lambda: maxent.fit(values, ["x", "log(x)"], support=Interval(0)).eta.iloc[1] + 1,
        {"`gamma.fit`": lambda: stats.gamma.fit(values, floc=0)[0]},
        lambda found: abs(found / shape - 1),
    )


def finding():
    yield from races("`solve`, moments on an interval", moments, (2, 6, 10), (2, 20, 20))
    yield from races("`solve`, option quotes on a half line", option_quotes, (5, 21, 201), 1 / 3)
    yield from races("`solve_many`, on a half line", gammas, (10, 100, 1000), (2, 10, 20))
    yield from races("`fit`, a gamma", gamma_fit, (10**4, 10**6, 10**7), 1)


def asked(method, count):
    """Each call is on a new answer, so that its tables are made again."""
    generator, levels = np.random.default_rng(0), method == "ppf"
    points = generator.random(count) if levels else generator.normal(1, 2, count)
    answers = [maxent.solve(Interval(), ["E[x] == 1", "Var[x] == 4"]) for _ in range(FRESH)]
    peer = partial(getattr(stats.norm, method), points, 1, 2)
    return (
        lambda: getattr(answers.pop(), method)(points),
        {f"`norm.{method}`": peer},
        lambda found: (abs(found - peer()) / (abs(peer()) + levels)).max(),
    )


def draws(count):
    texts = ["E[x] == 0.1", "E[x^2] == 1", "E[x^3] == 0.1", "E[x^4] == 1.9"]
    answers = [maxent.solve(Interval(), texts) for _ in range(FRESH)]
    a, b, c, d = answers[0].eta_values.tolist()

    class Density:
        def pdf(self, x):
            return np.exp(x * (a + x * (b + x * (c + x * d))))

    return (
        lambda: answers.pop().rvs(count),
        {"polynomial inversion": lambda: NumericalInversePolynomial(Density()).rvs(count)},
        None,
    )


def asking():
    yield from races("`rvs`, four moments", draws, POINTS, 1, FRESH)
    for method in ("pdf", "cdf", "ppf"):
        yield from races(f"`{method}`", partial(asked, method), POINTS, 0.25, FRESH)
