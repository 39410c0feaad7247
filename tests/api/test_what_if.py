"""Blends, sensitivities, correlated errors and the path of soft targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import maxent
from maxent import E, Interval, solve


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(size=(200, 3)) @ np.triu(np.ones((3, 3))), columns=list("abc"))


def test_a_blend_of_scenarios(table):
    view = solve(table, "E[a] == 1", prior="exp(b / 9)")
    blend, prior = view.blend(0.3), special.softmax(table.b / 9)
    assert_allclose(blend.p, 0.3 * view.p + 0.7 * prior)
    assert blend.effective_share == pytest.approx(np.exp(-special.rel_entr(blend.p, prior).sum()))
    assert "confidence 0.3" in repr(blend) and view.blend(1).kl == pytest.approx(view.kl)


def test_a_blend_of_densities():
    blend = solve(stats.norm(), "E[x] == 4").blend(0.3)

    def pdf(x):
        return 0.3 * stats.norm.pdf(x, 4) + 0.7 * stats.norm.pdf(x)

    quantiles = blend.ppf([0.1, 0.8])
    assert_allclose(
        0.3 * stats.norm.cdf(quantiles, 4) + 0.7 * stats.norm.cdf(quantiles), [0.1, 0.8]
    )
    assert blend.entropy == pytest.approx(
        integrate.quad(lambda x: special.entr(pdf(x)), -12, 16)[0]
    )
    assert stats.kstest(blend.rvs(2000, 0), blend.cdf).pvalue > 0.01
    counts = solve(stats.poisson(2), "E[x] == 20").blend(0.5)
    cdf = stats.poisson.cdf(np.arange(50), [[2], [20]]).mean(axis=0)
    assert counts.ppf([0.2, 0.7]).tolist() == cdf.searchsorted([0.2, 0.7]).tolist()


@pytest.mark.parametrize(
    "texts",
    [
        ["E[a] == {}", "E[b] >= {}", "E[c] <= 9 + {}"],
        ["E[a] == {} +- 0.5", "Std[b] == {}", "E[c | a > 0] == {}"],
        ["E[a] == {}", "Std[a] == {}", "Corr[a, c] == {}"],
    ],
)
def test_sensitivity_is_the_slope_on_solving_again(table, texts):
    def answer(targets):
        return solve(table, list(map(str.format, texts, targets)))

    targets = np.array([0.2, 1.1, 0.7])
    slopes = optimize.approx_fprime(targets, lambda moved: answer(moved).expect("b * c"), 1e-7)
    assert_allclose(answer(targets).sensitivity("b * c"), slopes, rtol=1e-4, atol=1e-6)


def test_sensitivity_in_closed_form_and_where_a_target_cannot_move():
    assert solve(Interval(0), "E[x] == 2").sensitivity("x^3").item() == pytest.approx(72, rel=1e-8)
    tied = solve(range(4), ["P[x < 2] == 0.3", "P[x >= 2] == 0.7", "E[x] == 2"]).sensitivity("x")
    assert_allclose(tied, [np.nan, np.nan, 1])


@pytest.mark.parametrize("method", ["newton", "cvxpy"])
def test_correlated_errors(table, method):
    errors, features, targets = np.array([[0.3, 0.2], [0.2, 0.5]]), table[["a", "b"]], [1, -1]

    def dual(eta):
        return special.logsumexp((features - targets) @ eta) + eta @ errors @ eta / 2

    labelled = pd.DataFrame(errors, ["a", "b"], ["a", "b"]).iloc[::-1, ::-1]
    found = solve(table, (E(features) == targets).soft(covariance=labelled), method=method)
    assert_allclose(found.eta, optimize.minimize(dual, [0, 0]).x, atol=1e-5)


@pytest.mark.parametrize("errors", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [1, 1], np.eye(3)])
def test_a_covariance_that_is_none_is_refused(table, errors):
    with pytest.raises(maxent.ProblemError):
        solve(table, (E(table[["a", "b"]]) == [1, -1]).soft(covariance=errors))


def test_the_path_of_soft_targets(table):
    path = maxent.Problem(table, ["E[a] == 1 +- 0.2", "E[b] == 0"]).path([0.25, 100, 4])
    assert_allclose(path[1].p, solve(table, ["E[a] == 1 +- 0.4", "E[b] == 0"]).p)
    assert path.table["chi2"][4] == pytest.approx(((path[1].expect("a") - 1) / 0.2) ** 2)
    assert path.table["kl"].is_monotonic_increasing and path.table["chi2"].is_monotonic_decreasing
    assert len(path.plot().axes[0].lines[0].get_xdata()) == 3
    with pytest.raises(maxent.ProblemError, match="no soft target"):
        maxent.Problem(table, "E[a] == 1").path()
