"""What lies between the samples of an infinite support is bounded, or searched, or refused."""

import numpy as np
import pytest
from scipy import special, stats

import maxent
from maxent import E, Integers, Interval, P, solve

LINE, HALF, UNIT = Interval(), Interval(0), Interval(0, 1)
BELL = stats.norm(100, 20)


def opaque(function):
    return np.vectorize(function, otypes=[float])


@pytest.fixture(scope="module")
def bell():
    return solve(LINE, ["E[x] == 100", "Std[x] == 20"])


@pytest.mark.parametrize(
    ("support", "prior", "total"),
    [
        (LINE, "exp(-x^2) + 3 * exp(-(x + 7000)^2)", 4 * np.pi**0.5),
        (LINE, lambda x: np.exp(-(x**2)) + np.exp(-((x - 900) ** 2)), 2 * np.pi**0.5),
        (LINE, "exp(-x^2 * (x - 1000)^2)", 2 * np.pi**0.5 / 1000),
        (UNIT, "exp(-x) + exp(-((x - 0.37) / 1e-5)^2)", 1 - np.exp(-1) + 1e-5 * np.pi**0.5),
        (UNIT, "1 + tanh((x - 0.37) * 1e7) - tanh((x - 0.3701) * 1e7)", 1.0002),
        (UNIT, "1 + 1e-7 / ((x - 0.37)^2 + 1e-14)", 1 + np.arctan([0.63e7, 0.37e7]).sum()),
        (Integers(0), "0.5^x + exp(-50 * (x - 123456)^2)", 3),
        ({"x": LINE, "y": LINE}, "exp(-x^2 - y^2) + exp(-(x - 50)^2 - (y + 70)^2)", 2 * np.pi),
    ],
)
def test_no_part_of_a_prior_is_missed(support, prior, total):
    solution = solve(support, prior=prior)
    assert np.exp(solution.log_partition) == pytest.approx(total, rel=1e-9)
    assert not solution.certificate.sampled


def test_a_faint_far_mode_counts_in_the_tail():
    solution = solve(LINE, prior="exp(-x^2 / 2) + 1e-30 * exp(-(x - 200)^2 / 2)")
    assert solution.sf(100) == pytest.approx(1e-30, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("f", "wanted"),
    [
        ("x^2 - 155 * x + 6006 < 0", BELL.cdf(78) - BELL.cdf(77)),
        ("exp(-((x - 77.3) / 1e-5)^2)", BELL.pdf(77.3) * 1e-5 * np.pi**0.5),
        (lambda x: np.where(abs(x - 70) < 1e-3, 1, 0), BELL.cdf(70.001) - BELL.cdf(69.999)),
        (opaque(lambda x: 1 + (70 < x <= 70.02)), 1 + BELL.cdf(70.02) - BELL.cdf(70)),
    ],
)
def test_no_part_of_an_expectation_is_missed(bell, f, wanted):
    assert bell.expect(f) == pytest.approx(wanted, rel=1e-8, abs=0)


def test_a_narrow_feature_can_be_a_constraint():
    bump = "exp(-((x - 0.773) / 1e-4)^2)"
    solution = solve(LINE, ["E[x^2] == 1", f"E[{bump}] == 0.1"])
    x = np.linspace(0.772, 0.774, 2001)
    heights = np.exp(-(((x - 0.773) / 1e-4) ** 2)) * solution.pdf(x)
    assert np.trapezoid(heights, x) == pytest.approx(0.1, rel=1e-8)


def test_a_callable_that_is_no_tree_is_searched_and_says_so():
    binned = solve(HALF, ["E[x] == 100", P(opaque(lambda x: 300 < x <= 300.05)) == 0.01])
    assert binned.cdf(300.05) - binned.cdf(300) == pytest.approx(0.01, rel=1e-8)
    assert binned.certificate.sampled and "sampled" in repr(binned)
    counts = solve(Integers(0), "E[x] == 1000")
    assert counts.expect(opaque(lambda x: x == 7777)) == pytest.approx(counts.pmf(7777), rel=1e-8)
    modes = solve(LINE, prior=lambda x: stats.norm.pdf(x) + stats.norm.pdf(x, 200))
    assert modes.mean() == pytest.approx(100)


@pytest.mark.parametrize("support", [range(1000), Integers(0)], ids=str)
@pytest.mark.parametrize("prior", [stats.poisson(1).pmf, "1 / exp(lgamma(x + 1))"])
def test_a_prior_is_followed_past_underflow(support, prior):
    assert solve(support, "E[x] == 170", prior=prior).var() == pytest.approx(170)


@pytest.mark.parametrize("support", [range(1000), Integers(0)], ids=str)
@pytest.mark.parametrize(
    "prior", [lambda x: stats.poisson.pmf(x, 1), lambda x: 1 / special.factorial(x)]
)
def test_an_underflow_that_cannot_be_undone_is_refused(support, prior):
    with pytest.raises(maxent.ProblemError, match="log_prior"):
        solve(support, "E[x] == 165", prior=prior)


@pytest.mark.parametrize("support", [UNIT, LINE], ids=str)
def test_samples_alone_give_no_verdict(support):
    with pytest.raises(maxent.ConvergenceError, match="samples suggest"):
        solve(support, E(opaque(lambda x: x)) == 2)


@pytest.mark.parametrize(
    ("support", "constraint"),
    [
        (Integers(0), "E[min(x, 1e9)] == 10"),
        (LINE, "E[tanh(x / 1e5)^2] == 1e-10"),
        ({"x": HALF, "y": HALF}, "E[x * y] == 3"),
    ],
)
def test_a_feature_that_levels_off_holds_no_tail(support, constraint):
    with pytest.raises(maxent.UnboundedError):
        solve(support, constraint)


def test_a_verdict_that_needs_only_a_scipy_priors_support_stands():
    with pytest.raises(maxent.InfeasibleError):
        solve(LINE, "E[x] == -1", prior=stats.expon.pdf)


@pytest.mark.parametrize(
    ("support", "constraints", "ranges"),
    [
        (LINE, ["E[x] == 2", "E[x^2] == 3"], [[-(3**0.5), 3**0.5], [4, np.inf]]),
        (HALF, ["E[x] == 2", "E[log(x)] == 1"], [[np.e, np.inf], [-np.inf, np.log(2)]]),
        (UNIT, "E[x] == 2", [[0, 1]]),
    ],
)
def test_ranges_are_proved_between_the_nodes(support, constraints, ranges):
    with pytest.raises(maxent.InfeasibleError) as caught:
        solve(support, constraints)
    np.testing.assert_allclose(caught.value.ranges[["least", "greatest"]], ranges, rtol=1e-8)


@pytest.mark.parametrize(
    ("support", "quantile", "wanted"),
    [
        (HALF, "x^20, 0.001", np.log(0.999) ** 20),
        (HALF, "max(x - 2, 0), 0.5", 0),
        (HALF, "-1 / x, 0.5", -1 / np.log(2)),
        (Integers(0), "0.1 * x, 0.9 | x > 2", 0.6),
    ],
)
def test_quantiles_of_functions(support, quantile, wanted):
    found = solve(support, "E[x] == 1").expect(f"Quantile[{quantile}]")
    assert found == pytest.approx(wanted, rel=1e-8, abs=0)


def test_a_covariance_that_does_not_exist_is_infinite():
    covariance = solve(Interval(1), ["E[log(x)] == 0.6", "E[x] <= 9"]).covariance.to_numpy()
    np.testing.assert_allclose(covariance, [[0.36, 2.25], [2.25, np.inf]], rtol=1e-8)
