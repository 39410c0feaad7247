import numpy as np
import pytest
from scipy import special, stats

import maxent
from maxent import Integers, Interval, solve

WAITS = dict.fromkeys("abcd", Interval(0))
SUM, SQUARES = "E[a + b + c + d]", "E[a^2 + b^2 + c^2 + d^2]"


@pytest.mark.parametrize("total", [1e-8, 4.0, 1e8])
def test_one_multiplier_is_shared(total):
    found = solve(WAITS, f"E[a + 2*b + 3*c + 4*d] == {total}")
    means = total / 4 / np.arange(1, 5)
    assert found.eta_values == pytest.approx(
        [-4 / total]
    ) and found.mean().to_numpy() == pytest.approx(means)
    assert found.entropy == pytest.approx(stats.expon(scale=means).entropy().sum())
    assert found.logpdf(means) == pytest.approx(stats.expon(scale=means).logpdf(means).sum())
    assert found.covariance.iloc[0, 0] == pytest.approx(total**2 / 4)


def test_ten_waiting_times():
    found = solve(
        {f"t{i}": Interval(0) for i in range(1, 11)}, [f"E[t{i}] == {i}" for i in range(1, 11)]
    )
    assert found.entropy == pytest.approx(10 + special.gammaln(11))


def test_questions_across_blocks():
    coins = {f"s{i}": [-1, 1] for i in range(70)}
    found = solve(WAITS | coins, [f"{SUM} == 4", "E[s1*s2] == 0.3"])
    assert found.expect("P[a + b > 2]") == pytest.approx(stats.gamma(2).sf(2))
    assert found.expect("P[a > s1]") == pytest.approx((1 + np.exp(-1)) / 2)
    assert found.expect("Var[a + b + c + d + s1 + s2 + s3 + s4]") == pytest.approx(8.6)
    assert found.median()["a"] == pytest.approx(np.log(2))
    assert found.marginal(["s2", "s1"])[1, -1] == pytest.approx(0.7 / 4)
    assert stats.kstest(found.rvs(5000, random_state=0)["c"], "expon").pvalue > 1e-3
    with pytest.raises(maxent.ProblemError, match="Estimate it from rvs"):
        found.expect("P[a + b + c + d > 2]")


def test_listed_and_endless_variables_share_a_multiplier():
    support = {c: Integers(0) for c in "abcd"} | {f"s{i}": [0, 1] for i in range(70)}
    eta, ones = -0.7, "+".join(f"s{i}" for i in range(70))
    target = float(4 / np.expm1(-eta) + 70 * special.expit(eta))
    assert solve(support, f"E[a + b + c + d + {ones}] == {target!r}").eta_values == pytest.approx(
        [eta]
    )


def test_cvxpy_on_the_nodes_of_each_block():
    assert solve(WAITS, f"{SUM} == 4", method="cvxpy").cvxpy.eta.iloc[0] == pytest.approx(
        -1, abs=1e-3
    )


def test_scipy_priors():
    found = solve(WAITS, "E[a + b] == 3", prior=dict.fromkeys(WAITS, stats.gamma(2)))
    assert found.mean().to_numpy() == pytest.approx([1.5, 1.5, 2, 2])
    assert found.kl == pytest.approx(4 * (np.log(4 / 3) - 1 / 4))


def test_a_face_across_blocks():
    found = solve(WAITS, [f"{SUM} == 2", "P[a > 1] + P[b > 1] == 0"])
    rate = -found.eta_values[0]
    assert found.status == "boundary" and found.pdf([2, 0.5, 1, 1]) == 0
    assert 2 * stats.truncexpon(rate, scale=1 / rate).mean() + 2 / rate == pytest.approx(2)


def test_a_shared_moment_that_is_met_without_a_multiplier():
    assert solve(WAITS, [f"{SUM} == 4", f"{SQUARES} == 8"]).eta_values == pytest.approx(
        [-1, 0], abs=1e-9
    )


@pytest.mark.parametrize(
    ("constraints", "error", "message"),
    [
        ([f"{SUM} == -1"], maxent.InfeasibleError, "cannot hold"),
        ([f"{SUM} == 4", f"{SQUARES} == 3"], maxent.InfeasibleError, "cannot hold together"),
        (["E[a + b] == 1", "E[d] == 1", "E[d^2] == 0.5"], maxent.InfeasibleError, r"1: E.*\n.*2: "),
        (["E[a + b] == -1"], maxent.InfeasibleError, "cannot hold"),
        (["E[a + b + c] == 1"], maxent.UnboundedError, "d goes to infinity"),
        ([f"{SUM} >= 4"], maxent.UnboundedError, "no upper bound"),
        (["E[a + b + c - d] == 1"], maxent.UnboundedError, "no upper bound"),
        ([f"{SUM} == 4", f"{SQUARES} == 12"], maxent.NotAttainedError, "= 8. Use that"),
        (["E[a + b + c] == 1", "E[d] == 1", "E[d^2] == 3"], maxent.NotAttainedError, "= 2. Use"),
        (["E[a*b + b*c + c*d] == 1"], maxent.ProblemError, "tie a, b, c, d together"),
        ([f"{SUM} == 4", "Var[a] == 2"], maxent.ProblemError, "not linear in p"),
    ],
)
def test_verdicts(constraints, error, message):
    with pytest.raises(error, match=message):
        solve(WAITS, constraints)


def test_a_variance_far_from_zero():
    found = solve(dict.fromkeys("abcd", Interval(1.7e9, 1.7e9 + 12)))
    assert found.expect("Var[a - b + c]") == pytest.approx(36)


def test_normals_that_the_closed_form_cannot_reach():
    found = solve(dict.fromkeys("abcd", Interval()), "E[(a - 10000)^2 + b^2 + c^2 + d^2] == 4")
    assert found.var().to_numpy() == pytest.approx(np.ones(4))
