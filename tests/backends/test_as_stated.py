"""Distributions as people state them: SciPy's, shares, raw moments, and the bounds they leave."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import maxent
from maxent import Integers, Interval, Problem, Simplex, solve
from maxent.backends.scipy_priors import FORMULAS

LINE, HALF, SHARES = Interval(), Interval(0), Simplex("a", "b", "c")
SHAPES = {"p": 0.4, "a": 2, "b": 2.5, "c": 0.7, "n": 4}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_scipy_formula_is_bounded_and_is_the_distribution(name):
    kind = getattr(stats, name)
    shapes = [SHAPES.get(shape, 2) for shape in (kind.shapes or "").replace(",", " ").split()]
    frozen = kind(*shapes, loc=2, **({"scale": 1.5} if hasattr(kind, "pdf") else {}))
    found, x = solve(frozen), frozen.ppf([0.1, 0.8])
    assert not found.certificate.sampled and found.log_partition == pytest.approx(0, abs=1e-10)
    assert_allclose(found.cdf(x), frozen.cdf(x), rtol=1e-9)


def test_scipy_priors_in_every_place():
    assert solve(LINE, "E[x] == 8", prior=stats.gamma(3, scale=2)).family.rate == pytest.approx(
        3 / 8
    )
    assert solve(stats.binom(10, 0.3), "E[x] == 5").family.p == pytest.approx(0.5)
    skewed = solve(stats.skewnorm(2), "E[x] == 1")
    assert skewed.certificate.sampled and skewed.mean() == pytest.approx(1)
    pair = solve({"a": stats.norm(), "b": stats.expon()}, "E[a + b] == 2")
    assert_allclose(pair.mean(), [(3 - 5**0.5) / 2, (1 + 5**0.5) / 2])
    rows = solve(pd.DataFrame({"a": [0.0, 1], "b": 1}), prior={"a": stats.norm()})
    assert_allclose(rows.p, special.softmax([0, -0.5]))
    assert maxent.fit([1, 5], "x", support=stats.poisson(1)).family.rate == pytest.approx(3)


@pytest.mark.parametrize(
    ("support", "options", "words"),
    [
        (stats.norm(), {"prior": "x"}, "replace it or multiply it"),
        (stats.gamma, {}, "frozen"),
        (stats.norm([1, 2]), {}, "one valid value"),
        (HALF, {"prior": stats.poisson(2)}, "whole numbers"),
        (Interval(-2, -1), {"prior": stats.expon()}, "zero everywhere"),
        (LINE, {"log_prior": stats.norm()}, "as prior"),
        ({"a": LINE, "b": LINE}, {"prior": stats.norm()}, "which variable"),
        (Simplex(*"abcde"), {"constraints": "E[a] == 0.5"}, "limit is 4"),
    ],
)
def test_refusals(support, options, words):
    with pytest.raises(maxent.ProblemError, match=words):
        solve(support, **options)


@pytest.mark.parametrize(
    ("found", "frozen"),
    [
        (lambda: solve(HALF, "E[x] == 2"), stats.expon(scale=2)),
        (lambda: solve(stats.poisson(1), "E[x] == 7"), stats.poisson(7)),
        (lambda: solve(stats.binom(9, 0.5), "E[x] == 3"), stats.binom(9, 1 / 3)),
    ],
)
def test_it_stands_where_a_frozen_distribution_stood(found, frozen):
    found = found()
    calls = {"median": (), "moment": (3,), "interval": (0.9,), "support": (), "entropy": ()}
    for name, arguments in (calls | dict.fromkeys(("logcdf", "logsf"), ([-1, 2, 8, 90],))).items():
        assert_allclose(
            getattr(found, name)(*arguments), getattr(frozen, name)(*arguments), 1e-9, 1e-60
        )


def test_logarithms_of_tails_beyond_floating_point():
    assert_allclose(solve(stats.norm()).logcdf([-200, -1]), stats.norm.logcdf([-200, -1]), 1e-11)
    assert solve([0, 1], log_prior=[0, -900]).logsf(0) == pytest.approx(-900)


def test_marginals_and_covariances():
    found = solve({"a": [3, 1], "b": ["y", "x"], "c": range(3)}, "E[a * c] == 3")
    frame, marginal = found.to_frame(), found.marginal(["c", "a"])
    assert marginal.index[:3].tolist() == [(0, 3), (0, 1), (1, 3)]
    assert_allclose(marginal.sort_index(), frame.groupby(["c", "a"]).p.sum())
    assert_allclose(found.cov(), np.cov(frame[["a", "c"]].T, aweights=found.p, ddof=0))
    mixed = solve({"g": [0, 1], "x": Interval(0, 1)}, "E[g] == 0.8")
    assert_allclose(mixed.marginal("g"), [0.2, 0.8])


@pytest.mark.parametrize("method", ["newton", "cvxpy"])
@pytest.mark.parametrize("alpha", [[0.3, 0.7, 2], [2, 0.5], [1, 2, 3, 4, 5, 0.1]])
def test_a_dirichlet(alpha, method):
    names, truth = "abcdef"[: len(alpha)], stats.dirichlet(alpha)
    logs = special.digamma(alpha) - special.digamma(sum(alpha))
    stated = [maxent.E(f"log({name})") == mean for name, mean in zip(names, logs, strict=True)]
    found, point = solve(Simplex(*names), stated, method=method), truth.mean()
    assert_allclose(found.eta_values + 1, alpha, rtol=1e-7)
    assert_allclose([found.pdf(point), found.pdf(point[:-1])], truth.pdf(point), rtol=1e-7)
    assert_allclose([found.entropy, *found.var()], [truth.entropy(), *truth.var()], rtol=1e-7)
    assert found.expect("a < 0.2") == pytest.approx(stats.beta.cdf(0.2, alpha[0], sum(alpha[1:])))


def test_other_moments_of_shares():
    found = solve(SHARES, ["E[a] == 0.5", "E[log(c)] == -2"])
    mean = integrate.dblquad(
        lambda b, a: a * found.pdf([a, b]), 0, 1, 0, lambda a: 1 - a, epsabs=1e-3
    )
    draws = found.rvs(4000, 0)
    assert_allclose([mean[0], draws.a.mean()], 0.5, atol=0.012)
    assert_allclose(draws.sum(axis=1), 1)
    assert found.pdf([0.5, 0.5, 0.5]) == 0 and found.plot().axes


@pytest.mark.parametrize(
    "stated", [["E[a] == 0.6", "E[b] == 0.6"], ["E[log(a)] == -0.5", "E[log(b)] == -0.5"]]
)
def test_shares_that_cannot_add_up(stated):
    with pytest.raises(maxent.InfeasibleError) as caught:
        solve(SHARES, stated)
    assert caught.value.conflict == [0, 1] and "/(1-" not in str(caught.value)


@pytest.mark.parametrize(
    ("support", "stated", "quantity", "ends"),
    [
        (HALF, "E[x] == 1", "x >= 5", (0, 0.2)),  # Markov
        (LINE, ["E[x] == 0", "Var[x] == 1"], "abs(x) >= 2", (0, 0.25)),  # Chebyshev
        (LINE, ["E[x] == 0", "Var[x] == 1"], "x >= 2", (0, 0.2)),  # Cantelli
        (LINE, ["E[x] == 0", "Var[x] == 1"], "max(x - 1, 0)", (0, (2**0.5 - 1) / 2)),  # Scarf
        (LINE, ["E[x] == 0", "Var[x] == 1"], "abs(x)", (0, 1)),
        (HALF, "E[x] == 1", "log(x)", (-np.inf, 0)),  # Jensen
        (Integers(0), "E[x] == 1.5", "x^2", (2.5, np.inf)),
        (LINE, "E[x] == 0", "x >= 2", (0, 1)),
    ],
)
def test_classical_bounds(support, stated, quantity, ends):
    assert_allclose(Problem(support, stated).bounds(quantity)[::2], ends, rtol=1e-8)


def moments(sample, powers):
    return [maxent.E(f"x^{k}") == np.mean(sample**k) for k in powers]


@pytest.mark.parametrize("method", ["newton", "cvxpy"])
@pytest.mark.parametrize("support", [Interval, lambda a, b: range(a, b + 1)])
def test_raw_moments_of_years(support, method):
    years = stats.beta(3, 2, 1990, 30).rvs(500, random_state=0)
    raw = solve(support(1990, 2020), moments(years, (1, 2, 3, 4)), method=method)
    central = solve(support(-15, 15), moments(years - 2005, (1, 2, 3, 4)))
    assert_allclose(raw.cdf([1995, 2010]), central.cdf([-10, 5]), rtol=2e-5)
    logs = np.polyval([*raw.eta_values[::-1], -raw.log_partition], 2010)
    assert logs == pytest.approx(
        (raw.logpdf if support is Interval else raw.logpmf)(2010), abs=1e-5
    )
    assert_allclose(raw.constraints["achieved"], raw.constraints["target"], rtol=1e-15)


def test_fit_keeps_digits_that_targets_cannot(rng):
    sample = 1e9 + rng.normal(size=200)
    assert maxent.fit(sample, ["x", "x^2"], support=LINE).family.sigma == pytest.approx(
        sample.std()
    )
    with pytest.raises(maxent.ProblemError, match=r"State the moments of \(x - 1000000000\)"):
        solve(LINE, ["E[x] == 1e9", "E[x^2] == 1.000000000000001e18"])


def test_close_powers_and_a_tiny_tail():
    sample = stats.gamma(3).rvs(2000, random_state=1)
    assert solve(HALF, moments(sample, (0.9, 1, 1.1, 1.2))).mean() == pytest.approx(sample.mean())
    with pytest.raises(maxent.NotAttainedError, match=r"reaches it: E\[x\^0.52\]"):
        solve(HALF, moments(sample, (0.5, 0.51, 0.52)))
    thin = solve(LINE, ["E[x] == 0", "Var[x] == 1", "P[x > 6.5] <= 1e-12"])
    assert thin.sf(6.5) == pytest.approx(1e-12, rel=1e-8, abs=0)


def test_ten_moments_of_two_peaks(rng):
    sample = np.r_[rng.normal(-2, 0.7, 600), rng.normal(2, 1, 400)]
    with pytest.raises(maxent.NotAttainedError, match=r"it: E\[x\^9\] == \S+, E\[x\^10\] .* peak"):
        solve(LINE, moments(sample, range(1, 11)))


@pytest.mark.parametrize("band", [0, 0.05])
def test_quotes_with_a_heavier_tail_than_the_prior(band):
    prior = stats.lognorm(0.25, scale=97)
    prices = {
        k: prior.expect(lambda x, k=k: x - k, lb=k) + 0.9 * (k == 160) for k in (80, 120, 160)
    }
    quotes = [maxent.E(f"max(x - {k}, 0)").between(b - band, b + band) for k, b in prices.items()]
    with pytest.raises(maxent.NotAttainedError, match="heavier tail") as caught:
        solve(HALF, ["E[x] == 100", *quotes], prior=prior)
    assert "160" in str(caught.value) and "x - 80" not in str(caught.value)


@pytest.mark.parametrize("scale", [1e-9, 1e-12, 1e-30])
@pytest.mark.parametrize("kind", [stats.norm, stats.expon, stats.logistic])
def test_a_prior_in_small_units(kind, scale):
    assert solve(kind(0, scale), []).std() == pytest.approx(kind(0, scale).std(), rel=1e-9, abs=0)
    assert solve(kind(0, scale), f"E[x] == {scale / 2}").kl == pytest.approx(
        solve(kind(), "E[x] == 0.5").kl
    )


def test_a_sampled_tail_that_underflows():
    prior = stats.ncf(27, 27, 0.4)
    assert solve(prior, []).mean() == pytest.approx(prior.mean())


def test_a_quantile_where_the_density_is_zero():
    assert solve(stats.dweibull(2.07, loc=3), []).median() == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize("mean", [2000, 20_000])
def test_cantelli_from_raw_moments_far_from_zero(mean):
    for op in ("==", "<="):
        problem = Problem(LINE, [f"E[x] == {mean}", f"E[x^2] {op} {mean**2 + 1}"])
        assert problem.bounds(f"P[x >= {mean + 2}]").greatest == pytest.approx(0.2, rel=1e-8)


@pytest.mark.parametrize("prior", [stats.gumbel_r(1, 1e-6), stats.moyal(1e4), stats.gumbel_r(1000)])
def test_a_prior_far_from_zero(prior):
    found = solve(prior, f"P[x > {float(prior.ppf(0.7))!r}] == 0.5")
    assert found.kl == pytest.approx(stats.entropy([0.5, 0.5], [0.7, 0.3]), rel=1e-8)
