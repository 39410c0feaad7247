"""Statements that are not linear in p."""

import pickle
from dataclasses import replace

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import maxent
from maxent import Interval, solve
from maxent.search import thresholds
from maxent.solvers import outer
from tests.stress import views

DIE, LINE = range(1, 7), Interval()


@pytest.fixture
def returns(rng):
    market = rng.standard_t(6, 1500)
    noise = rng.normal(0.1, 1, (3, 1500))
    return pd.DataFrame({"a": market + noise[0], "b": market + noise[1], "c": noise[2]})


@pytest.mark.parametrize("seed", range(16))
def test_against_a_search_over_p(seed):
    assert views.verdict(seed, starts=6)[1] in ("equal", "better")


@pytest.mark.parametrize(
    ("support", "constraints", "mean", "spread"),
    [
        (LINE, "Var[x] == 4", 0, 2),
        (LINE, "Std[x] <= 3", 0, 3),
        (stats.norm(5), "Var[x] == 0.25", 5, 0.5),
        (stats.norm(5), "Std[x] >= 2", 5, 2),
        (stats.norm(), "E[x] / Std[x] == 1", 0.5**0.5, 0.5**0.5),
    ],
)
def test_normals_in_closed_form(support, constraints, mean, spread):
    found = solve(support, constraints)
    assert found.status == "optimal" and bool(found.notes) == (support is LINE)
    assert_allclose([found.family.mu, found.family.sigma], [mean, spread], atol=1e-9)


def test_a_correlation_among_many_normals():
    found = solve(stats.multivariate_normal(np.zeros(6), np.eye(6)), "Corr[x1, x2] == 0.5")
    assert found.kl == pytest.approx(-np.log(1 - 0.5**2) / 2, rel=1e-9)


def test_the_cover_finds_the_optimum_that_the_prior_does_not_lead_to():
    x = np.r_[np.linspace(0, 2, 21), np.linspace(10, 12, 11), np.linspace(30, 32, 31)]

    def pinned(mean):
        return solve(x, [f"E[x] == {mean}", "Var[x] == 0.2"], method="newton").kl

    found = solve(x, "Var[x] == 0.2")
    assert found.status == "optimal" and found.mean() == pytest.approx(31)
    assert found.kl == pytest.approx(pinned(31)) and found.kl < min(pinned(1), pinned(11))


@pytest.mark.parametrize(
    ("constraints", "status"),
    [
        ("Var[a] >= 4", "optimal"),
        ("Var[a | c > 0] >= 4", "optimal"),
        ("E[a] / Std[a] >= 0.4", "optimal"),
        ("E[a | c > 0] >= E[a | c <= 0] + 0.5", "optimal"),
        (["E[a] == 0", "Var[a] == 2", "Skew[a] == -0.5", "Kurt[a] == 4"], "optimal"),
        ("CVaR[a, 0.05] == -2", "optimal"),
        (["CVaR[a, 0.05] <= -5", "Var[c] == 2"], "optimal"),
        ("Corr[a, b] == 0.8", "local"),
        ("Std[c] >= Std[a]", "local"),
        ("CVaR[a, 0.1] <= 3 * CVaR[c, 0.1]", "local"),
    ],
)
def test_what_is_proved_is_optimal_and_the_rest_is_local(returns, constraints, status):
    found = solve(returns, constraints)
    assert found.status == status and ("not proved best" in repr(found)) == (status == "local")
    assert_allclose(found.constraints["achieved"], found.constraints["target"], atol=1e-9)
    assert "as stated" in found.explain().text()


def test_pinning_costs_more(returns):
    kept = [f"{m}[{v}] == prior({m}[{v}])" for m in ("E", "Std") for v in "ab"]
    free, pinned = (solve(returns, ["Corr[a, b] == 0.8", *more]) for more in ([], kept))
    assert pinned.status == "optimal" and pinned.kl > 1.3 * free.kl


def test_a_bad_tail_is_a_convex_problem(returns):
    x = returns.a.to_numpy()[:200]
    p, tail = cp.Variable(200), cp.Variable(200, nonneg=True)
    rules = [cp.sum(p) == 1, cp.sum(tail) == 0.1, tail <= p, x @ tail <= -0.3]
    best = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), rules).solve(cp.CLARABEL)
    assert solve(x, "CVaR[x, 0.1] <= -3").entropy == pytest.approx(best, abs=1e-6)


def test_a_mild_tail_is_the_best_over_every_threshold(rng):
    x = np.sort(np.r_[rng.normal(-3, 0.3, 12), rng.normal(size=25)])
    each = (
        solve(x, f"E[min(x - {t}, 0)] >= {0.2 * (-1 - t)}", method="newton").kl for t in x[x > -1]
    )
    assert solve(x, "CVaR[x, 0.2] >= -1").kl == pytest.approx(min(each), rel=1e-9)


def test_the_tail_of_a_density():
    found = solve(stats.norm(), "CVaR[x, 0.05] <= -3")
    edge = optimize.brentq(lambda x: found.cdf(x) - 0.05, -9, 0)
    assert found.expect(f"E[x | x < {edge}]") == pytest.approx(-3, rel=1e-8)


@pytest.mark.parametrize("view", ["Var[a] == 1.5", "Corr[a, b] == 0.7", "CVaR[a, 0.1] <= -3"])
def test_dask_gives_what_pandas_gives(returns, view):
    lazy = solve(dd.from_pandas(returns[:300], npartitions=2), view)
    assert lazy.kl == pytest.approx(solve(returns[:300], view).kl, rel=1e-8)


def test_ratio_bounds_hold_beside_a_free_view(returns):
    found = solve(returns, "Std[a] == 1.4", ratio_bounds=(0.6, 1.3))
    assert found.std()["a"] == pytest.approx(1.4) and found.p.min() * 1500 == pytest.approx(0.6)


def test_years_keep_their_digits():
    near, far = (solve(np.arange(30) + start, "Skew[x] == 0.8") for start in (0, 10**7))
    assert_allclose(near.p, far.p, rtol=1e-7)


@pytest.mark.parametrize(
    ("support", "constraints", "error", "words", "conflict"),
    [
        (DIE, "Var[x] == 7", maxent.InfeasibleError, "at most 6.25", [0]),
        (DIE, ["E[x] >= 1", "Kurt[x] == 0.5"], maxent.InfeasibleError, "at least 1", [1]),
        (
            DIE,
            ["E[x^2] >= 1", "3.4 <= E[x] <= 3.6", "Var[x] <= 0.1"],
            maxent.InfeasibleError,
            "ruled out",
            [1, 2],
        ),
        (DIE, ["Var[x] == 1", "E[x] >= 7"], maxent.InfeasibleError, "at most 6", [1]),
        (DIE, "CVaR[x, 0.2] <= 0.5", maxent.InfeasibleError, "so bad a tail", [0]),
        (DIE, ["CVaR[x, 0.2] >= 4", "E[x] <= 3"], maxent.InfeasibleError, "so mild", [0, 1]),
        (LINE, "Var[x] >= 1", maxent.UnboundedError, "no upper bound", None),
        (Interval(0), "Var[x] == 4", maxent.NotAttainedError, "nothing fixes the mean", None),
        (LINE, ["Var[x] == 1", "Skew[x] == 1"], maxent.NotAttainedError, "Skew", None),
        (DIE, "Skew[x]^2 >= Kurt[x]", maxent.ConvergenceError, "does not show", None),
    ],
)
def test_refusals(support, constraints, error, words, conflict):
    with pytest.raises(error, match=words) as caught:
        solve(support, constraints)
    assert getattr(caught.value, "conflict", None) == conflict
    if conflict:
        assert str(caught.value).split()[-1] in caught.value.explain().text()


def test_the_greatest_variance_is_on_the_boundary():
    assert solve(DIE, "Var[x] == 6.25").p.tolist() == [0.5, 0, 0, 0, 0, 0.5]


def test_the_gate_refuses_a_tangent_taken_elsewhere(monkeypatch):
    """A mean that is off by 1e-5 changes the variance by only 1e-10, but is not stationary."""
    run = outer.Outer.run

    def lying(self, *arguments):
        found = run(self, *arguments)
        return found._replace(means=found.means + np.eye(len(found.means))[0] * 1e-5)

    monkeypatch.setattr(outer.Outer, "run", lying)
    monkeypatch.setattr("maxent.search.attempt.MOST_TANGENTS", 0)
    with pytest.raises(maxent.ConvergenceError):
        solve([0, 1, 2, 4, 7], "Var[x] == 9")


def test_the_gate_refuses_a_threshold_that_is_not_the_quantile(monkeypatch):
    settled = thresholds.ThresholdSearch.settled

    def lying(self, thresholds):
        found = settled(self, thresholds)
        return replace(self.at({tail: t + 1e-6 for tail, t in found.thresholds.items()}))

    monkeypatch.setattr(thresholds.ThresholdSearch, "settled", lying)
    with pytest.raises(maxent.ConvergenceError):
        solve(stats.norm(), "CVaR[x, 0.05] <= -3")


ABOUT_ZERO = range(-3, 3)


@pytest.mark.parametrize(
    ("support", "view"),
    [
        (ABOUT_ZERO, "Std[x] / E[x] >= 5"),
        (ABOUT_ZERO, "1 / E[x] >= 100"),
        ([-1, 0, 1], "Std[x] / E[x] >= 3"),
    ],
)
def test_a_ratio_that_is_cheapest_at_its_pole_is_not_attained(support, view):
    with pytest.raises(maxent.NotAttainedError, match=r"as E\[x\] goes to 0"):
        solve(support, view)


@pytest.mark.parametrize(
    ("views", "mean"),
    [
        ("1 / E[x] == 100", 0.01),
        ("50 <= 1 / E[x] <= 100", 0.01),
        (["1 / E[x] >= 3", "E[x] >= 0.1"], 0.1),
    ],
)
def test_a_ratio_is_followed_across_its_pole(views, mean):
    assert_allclose(solve(ABOUT_ZERO, views).p, solve(ABOUT_ZERO, f"E[x] == {mean}").p, rtol=1e-8)


def test_a_tangent_from_far_away_excuses_nothing():
    with pytest.raises((maxent.ConvergenceError, maxent.InfeasibleError)):
        solve(DIE, "E[x | x > 3] <= E[x | x <= 3]")


@pytest.mark.parametrize("outlier", [99_999, 999_999, 1e9])
def test_a_remote_outcome_does_not_blur_a_variance(outlier):
    found = solve([*DIE, outlier], "Var[x] <= 1")
    assert_allclose(found.p[:6], solve(DIE, ["E[x] == 3.5", "Var[x] == 1"]).p, rtol=1e-7)


def test_a_tail_far_from_zero():
    found = solve(np.arange(1, 7) + 2e7, "CVaR[x, 0.2] >= 20000002.5")
    assert_allclose(found.p, solve(DIE, "CVaR[x, 0.2] >= 2.5").p, rtol=1e-6)


@pytest.mark.parametrize(("view", "mean"), [("Median[x] == 5", 5), ("E[x] >= 1e4", 1e4)])
def test_a_variance_placed_by_a_bound_or_a_median(view, mean):
    found = solve(LINE, ["Var[x] == 1", view])
    assert found.entropy() == pytest.approx(stats.norm.entropy())
    assert found.mean() >= mean - 1e-7


def test_a_mild_tail_with_no_prior():
    found = solve(LINE, ["E[x] == 0", "CVaR[x, 0.05] >= -2"])
    assert found.entropy() == pytest.approx(1 + np.log(2 / 0.95))  # an asymmetric Laplace


@pytest.mark.parametrize("view", ["Var[x + y] == 2", "E[(x - 3*y)^2] == 2"])
def test_a_direction_that_nothing_holds(view):
    with pytest.raises(maxent.UnboundedError, match="direction"):
        solve({"x": LINE, "y": LINE}, view)


def test_sensitivity_does_not_step_over_a_change_of_threshold():
    outcomes = [5, 6, 9, 13, 18, 19]
    low, at, high = (solve(outcomes, f"CVaR[x, 0.3] >= {7.5 + d}") for d in (-1e-6, 0, 1e-6))
    assert at.sensitivity("x").iloc[0] == pytest.approx((high.mean() - low.mean()) / 2e-6, 1e-5)


def test_searched_answers_and_blends_can_be_stored():
    found = solve(DIE, "Var[x] == 1")
    for own in (found, found.blend(0.5)):
        assert_allclose(pickle.loads(pickle.dumps(own)).p, own.p)


def test_a_soft_target_with_a_typeset_minus():
    assert_allclose(solve(DIE, "E[x] == 5 +− 1").p, solve(DIE, "E[x] == 5 +- 1").p)


@pytest.mark.parametrize("factor", [16, -2])
def test_sensitivity_is_to_the_target_as_typed(factor):
    plain, scaled = (solve(DIE, f"{k} * Std[x] == {2 * k}").sensitivity("x^2") for k in (1, factor))
    assert plain.iloc[0] == pytest.approx(4)  # E[x²] is the mean's square, plus Std²
    assert scaled.iloc[0] == pytest.approx(4 / factor)


@pytest.mark.parametrize("tail", [">= 7", "<= 0"])
def test_an_impossible_tail_beside_another_view(tail):
    with pytest.raises(maxent.InfeasibleError) as caught:
        solve(DIE, [f"CVaR[x, 0.3] {tail}", "Var[x] == 2"])
    assert caught.value.conflict == [0]


@pytest.mark.parametrize("pivots", [8, 10_000])
def test_quantiles_on_dask_are_exact(returns, monkeypatch, pivots):
    monkeypatch.setattr("maxent.backends.listed.partitioned.MOST_PIVOTS", pivots)
    returns = returns.assign(d=returns["a"].round())
    there, here = (solve(own, "E[a] == 0") for own in (dd.from_pandas(returns, 3), returns))
    for text in ("Quantile[a, 0.001]", "Quantile[a + b, 0.7]", "Median[d]", "Median[b | c > 2]"):
        assert there.expect(text) == here.expect(text)
