"""What is worked out after the solve is right, or refused."""

import numpy as np
import pytest
from scipy import special, stats

import maxent
from maxent import E, Integers, Interval, solve

LINE, HALF, UNIT = Interval(), Interval(0), Interval(0, 1)


@pytest.mark.parametrize("constraint", ["E[exp(x) + exp(-x)] == 4", E(np.cosh) == 2], ids=str)
def test_a_sum_that_overflows_far_out_is_still_a_feature(constraint):
    solution = solve(LINE, constraint)
    rate = solution.logpdf(0) - solution.logpdf(np.arccosh(2))
    assert special.k1(rate) / special.k0(rate) == pytest.approx(2)


@pytest.mark.parametrize(
    ("support", "prior", "wanted"), [(LINE, "1 / (1 + x^2)", 0.75), (HALF, "(1 + x)^-3", 0.75)]
)
def test_a_power_law_has_a_cdf(support, prior, wanted):
    assert solve(support, prior=prior).cdf(1) == pytest.approx(wanted, rel=1e-10)


def test_a_quantile_next_to_an_end_keeps_its_digits():
    levels = np.array([1e-14, 1e-16, 1e-100])
    np.testing.assert_allclose(solve(HALF, "E[x] == 1").ppf(levels), levels, rtol=1e-9)


def test_a_pole_where_there_is_next_to_no_mass_still_diverges():
    assert solve(LINE, ["E[x] == 10", "Var[x] == 0.25"]).expect("1 / x^2") == np.inf


def test_a_mean_that_diverges_only_beyond_floating_point_gets_no_value():
    lognormal = solve(HALF, ["E[log(x)] == 0", "E[log(x)^2] == 0.01"])
    with pytest.raises(maxent.ConvergenceError, match="did not settle"):
        lognormal.expect("exp(x)")


@pytest.mark.parametrize(
    ("support", "constraints", "column", "cdf"),
    [
        (
            {"x": HALF, "y": UNIT},
            ["E[x] == 0.3", f"E[log(x)] == {special.digamma(0.3)}"],
            "x",
            stats.gamma(0.3).cdf,
        ),
        (
            {"x": HALF, "n": Integers(0), "k": ["a", "b"]},
            ["E[x] == 2", "E[n] == 3"],
            "x",
            stats.expon(scale=2).cdf,
        ),
        (
            {"x": LINE, "y": LINE},
            "E[log(1 + x^2 + y^2)] == 1",
            "y",
            stats.t(2, scale=0.5**0.5).cdf,
        ),
        (
            {"x": UNIT, "y": UNIT},
            E(lambda d: np.asarray(d.x)) == 1 - 1 / (np.e - 1),
            "x",
            stats.truncexpon(1).cdf,
        ),
    ],
)
def test_draws_in_several_variables_have_the_right_margins(support, constraints, column, cdf):
    drawn = solve(support, constraints).rvs(50_000, random_state=0)
    assert stats.kstest(drawn[column], cdf).pvalue > 0.01
    assert drawn[column].is_unique


def test_a_closed_form_normal_takes_infinite_and_missing_points():
    normal = solve(dict.fromkeys("abcd", LINE), [f"E[{name}^2] == 1" for name in "abcd"])
    points = [[0, 0, -np.inf, 0], [0, 0, np.inf, 0], [0, 0, np.nan, 0]]
    np.testing.assert_allclose(normal.cdf(points), [0, 1 / 8, np.nan], atol=1e-5)
    np.testing.assert_array_equal(normal.pdf(points), [0, 0, np.nan])


def test_a_range_that_cannot_be_checked_does_not_cost_the_derivation():
    text = maxent.Problem(UNIT, ["E[x] == 0.5", "E[x^2] == 0.25"]).explain().text()
    assert "The proof" in text
