from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import maxent
from maxent import E, Integers, Interval, P
from maxent.errors import status_of

LINE, HALF, UNIT = Interval(), Interval(0), Interval(0, 1)
PLANE = {"x": LINE, "y": LINE}


def powers(*targets):
    return [f"E[x^{power}] == {target}" for power, target in enumerate(targets, 1)]


@pytest.mark.parametrize(("mean", "variance"), [(1, 4), (1e6, 1e-9), (-3e9, 1e20), (1e-12, 1e-30)])
def test_the_mass_is_found_wherever_it_is(mean, variance):
    solution = maxent.solve(LINE, [f"E[x] == {mean}", f"Var[x] == {variance}"])
    assert solution.eta.iloc[1] == pytest.approx(-0.5 / variance, rel=1e-13)
    assert solution.var() == pytest.approx(variance, rel=1e-12, abs=0)
    assert solution.family.sigma == pytest.approx(variance**0.5, rel=1e-9, abs=0)


def test_cvxpy_on_the_nodes_gives_the_normals_duals():
    raw = maxent.solve(LINE, powers(1, 5), method="cvxpy").cvxpy
    assert_allclose(raw.duals["dual"], [-1 / 4, 1 / 8], rtol=1e-4)


VERDICTS = [
    (LINE, powers(0, 1, 0, 3), {}, "optimal"),
    (LINE, powers(0, 1, 0, 3.01), {}, "not_attained"),
    (LINE, powers(2, 5, 14, 44), {}, "not_attained"),
    (LINE, powers(0, 1, 0.01, 4), {}, "optimal"),  # by a small mode 1,000 deviations out
    (LINE, powers(0, 1, 1, 1.5), {}, "infeasible"),
    (LINE, powers(2, 4), {}, "infeasible"),
    (LINE, ["E[x] == 2", "Var[x] == -1"], {}, "infeasible"),
    (LINE, "E[x^3] == 1", {}, "unbounded"),
    (LINE, "E[cos(x)] == 0.3", {}, "unbounded"),
    (LINE, ["P[x < 0] == 0", "E[x] == 2"], {}, "boundary"),
    (HALF, powers(1, 2), {}, "optimal"),
    (HALF, powers(1, 2.001), {}, "not_attained"),
    (HALF, powers(1, 2.5, 20), {}, "optimal"),
    (HALF, "E[x] >= 2", {}, "unbounded"),
    (HALF, "E[log(x)] == 2", {}, "unbounded"),
    (HALF, "E[x] == 3", {"log_prior": "-log(x) - log(x)^2/2"}, "not_attained"),
    (HALF, "E[x] == 1", {"log_prior": "-log(x) - log(x)^2/2"}, "optimal"),
    (UNIT, ["E[log(x)] == -0.5", "E[1/x] == 5"], {}, "not_attained"),
    (Interval(1), "E[x] == 3", {"prior": "x^-4"}, "not_attained"),
    (Interval(1), "E[x] == 3", {"prior": lambda x: x**-4.0}, "not_attained"),
    (LINE, "E[x] == 1", {"prior": "1 / (1 + x^2)"}, "not_attained"),
    (LINE, "E[x] == 100", {"prior": stats.norm.pdf}, "optimal"),
    (LINE, "E[log(1 + (x - 100)^2)] == log(4)", {}, "optimal"),
    (LINE, E(lambda x: abs(x - 777.7)) == 1e-3, {}, "optimal"),
    (LINE, ["E[x^2] == 1", "P[x > 10] == 0.01"], {}, "infeasible"),
    (PLANE, ["E[x^2] == 1", "E[y^2] == 1", "E[x*y] == 1"], {}, "infeasible"),
    (
        dict.fromkeys("abcd", LINE),
        [*(f"E[{k}^2] == 1" for k in "abcd"), "E[a] == 2"],
        {},
        "infeasible",
    ),
    (UNIT, "E[x] == 1", {}, "infeasible"),
    (UNIT, "E[x] == 1 - 1e-12", {}, "optimal"),
    (UNIT, "E[x] == 0.6", {"ratio_bounds": (0.5, 1.5)}, "optimal"),
    (UNIT, "E[x] == 0.7", {"ratio_bounds": (0.5, 1.5)}, "infeasible"),
    (Integers(0), "E[x] == 0", {}, "boundary"),
    (Integers(0), powers(1, 5), {}, "not_attained"),
    (Integers(), ["E[x] == 0.5", "Var[x] == 0.25"], {}, "boundary"),
    (Integers(), ["E[x] == 0.5", "Var[x] == 0.2"], {}, "infeasible"),
    (Integers(0, 10**12), [], {}, "optimal"),
    (PLANE, "E[x^2] == 1", {}, "unbounded"),
    (PLANE, ["E[x^2] == 1", "E[y^2] == 1", "E[x*y] == 1.2"], {}, "infeasible"),
]


@pytest.mark.parametrize(
    ("support", "constraints", "options", "wanted"), VERDICTS, ids=[f"{v[1]}" for v in VERDICTS]
)
def test_verdict(support, constraints, options, wanted):
    try:
        status = maxent.solve(support, constraints, **options).status
    except maxent.MaxEntError as error:
        status = status_of(error)
    assert status == wanted


def test_a_refusal_says_what_would_repair_it():
    with pytest.raises(maxent.NotAttainedError, match=r"without it has E\[x\^4\] = 3\."):
        maxent.solve(LINE, powers(0, 1, 0, 4))
    with pytest.raises(maxent.InfeasibleError, match="at least about 4") as caught:
        maxent.solve(LINE, powers(2, 3.9))
    assert caught.value.ranges.loc[1, "greatest"] == np.inf


def test_what_cannot_be_integrated_is_refused_and_not_guessed():
    with pytest.raises(maxent.ConvergenceError, match="quadrature"):
        maxent.solve(HALF, [E("x") == 0.01, E("log(x)") == special.digamma(0.01)])


def test_kinks_and_jumps_inside_callables_are_found():
    hidden = maxent.solve(
        Interval(0, 10), [P(lambda x: x > np.pi) == 0.2, E(lambda x: abs(x - 1.234)) == 2]
    )
    for feature, target in ((lambda x: x > np.pi, 0.2), (lambda x: abs(x - 1.234), 2)):
        found = integrate.quad(
            lambda x, f=feature: f(x) * hidden.pdf(x), 0, 10, points=[1.234, np.pi]
        )
        assert found[0] == pytest.approx(target, rel=1e-10)


def test_a_distant_narrow_mode_is_not_dropped():
    solution = maxent.solve(LINE, log_prior="-min((x - 3)^2, 100 * (x - 5000)^2)")
    assert solution.sf(100) == pytest.approx(1 / 11, rel=1e-10)
    assert (solution.rvs(4000, 0) > 100).mean() == pytest.approx(1 / 11, abs=0.02)


def test_a_quantile_on_a_jump_comes_back_exactly():
    solution = maxent.solve(LINE, ["Quantile[x, 0.05] == -3", "E[x] == 0", "Var[x] == 2"])
    assert solution.ppf(0.05) == pytest.approx(-3, abs=1e-10)


def test_moments_that_do_not_exist():
    cauchy = maxent.solve(LINE, E("log(1 + x^2)") == np.log(4))
    assert np.isnan(cauchy.mean()) and cauchy.expect("x^2") == np.inf
    assert np.isnan(cauchy.var())
    assert maxent.solve(LINE, log_prior="-1.5 * log(1 + x^2 / 2)").var() == np.inf
    assert maxent.solve(LINE, "E[x^2] == 1").expect("exp(15 * x)") == pytest.approx(np.exp(112.5))
    assert cauchy.sf(1e12) == pytest.approx(stats.cauchy.sf(1e12), rel=1e-9, abs=0)


def test_a_prior_gives_a_divergence_and_relative_targets():
    solution = maxent.solve(LINE, "E[x] == prior(E[x]) + 50", prior="exp(-(x - 1)^2 / 2)")
    assert_allclose([solution.mean(), solution.kl], [51, 1250])


def test_three_kinds_of_variable_at_once():
    support = {"g": ["a", "b"], "x": HALF, "k": Integers(0)}
    solution = maxent.solve(
        support, ["P[g == 'a'] == 0.3", "E[x] == 2", "E[k] == 3", "E[x | g == 'a'] == 1"]
    )
    assert solution.pdf([["a", 0.5, 2]]) == pytest.approx(0.3 * np.exp(-0.5) * 0.25 * 0.75**2)
    drawn = solution.rvs(3000, 0)
    assert stats.kstest(drawn["x"][drawn["g"] == "a"], stats.expon.cdf).pvalue > 0.01
    assert drawn["k"].mean() == pytest.approx(3, abs=0.2)


def test_three_continuous_variables():
    solution = maxent.solve(
        {"x": HALF, "y": UNIT, "z": LINE}, ["E[x] == 2", "E[log(y)] == -0.5", "E[(z - x)^2] == 1"]
    )
    assert_allclose(solution.eta, [-0.5, 1, -0.5], rtol=1e-8)


def test_a_normal_in_many_variables_fills_in_a_markov_chain():
    names = [f"v{at}" for at in range(15)]
    constraints = [f"E[{a}^2] == 1" for a in names]
    constraints += [f"E[{a}*{b}] == 0.5" for a, b in pairwise(names)]
    solution = maxent.solve(dict.fromkeys(names, LINE), constraints)
    assert_allclose(
        solution.family.cov, 0.5 ** abs(np.subtract.outer(range(15), range(15))), atol=1e-12
    )
    assert solution.expect("v0 > 0 and v1 > 0") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("other", "constraint"), [(LINE, "E[(x - n)^2] == 1"), (Integers(0), "E[x] == 0")]
)
def test_a_count_keeps_its_whole_tail_beside_a_narrow_variable(other, constraint):
    solution = maxent.solve({"n": Integers(0), "x": other}, ["E[n] == 3", constraint])
    assert solution.eta.iloc[0] == pytest.approx(np.log(0.75), rel=1e-8)


def test_two_groups_far_from_zero():
    constraints = ["P[g == 'a'] == 0.5"]
    for group, mean, variance in (("a", 165, 36), ("b", 178, 49)):
        constraints += [
            f"E[x | g == '{group}'] == {mean}",
            f"Var[x | g == '{group}'] == {variance}",
        ]
    solution = maxent.solve({"g": ["a", "b"], "x": LINE}, constraints)
    assert solution.pdf(["b", 180]) == pytest.approx(stats.norm(178, 7).pdf(180) / 2)


@pytest.mark.parametrize(
    ("support", "moments", "event", "bound"),
    [
        (Interval(0), ["E[x] == 1.5"], "x >= 2.5", 0.6),
        (Interval(), ["E[x] == 0", "E[x^2] == 1"], "abs(x) >= 2", 0.25),
    ],
    ids=["Markov", "Chebyshev"],
)
def test_no_density_makes_a_tail_bound_tight(support, moments, event, bound):
    with pytest.raises(maxent.InfeasibleError, match="isolated points"):
        maxent.solve(support, [*moments, f"P[{event}] == {bound}"])
    inside = maxent.solve(support, [*moments, f"P[{event}] == {bound - 1e-4}"])
    assert inside.expect(f"P[{event}]") == pytest.approx(bound - 1e-4, rel=1e-9)


def test_a_poisson_whose_log_prior_is_rounded_by_more_than_the_tolerance():
    found = maxent.solve(Integers(0), "E[x] == 1e6", log_prior="-lgamma(x + 1)")
    assert found.eta.iloc[0] == pytest.approx(np.log(1e6), abs=1e-11)


SQUARE, QUADRANT = {"x": UNIT, "y": UNIT}, {"x": HALF, "y": HALF}


@pytest.mark.parametrize(
    ("support", "constraints", "prior", "eta"),
    [
        (SQUARE, ["P[x > y] == 0.7"], None, [np.log(7 / 3)]),
        (SQUARE, ["P[x > y] == 0.6", "P[x + y > 1] == 0.3"], None, np.log([6 / 4, 3 / 7])),
        (PLANE, ["E[abs(x - y)] == 1", "E[abs(x + y)] == 2"], None, [-1, -0.5]),
        (QUADRANT, ["E[x] == 1", "E[y] == 4"], "x < y", [-2 / 3, -1 / 3]),
    ],
)
def test_kinks_across_two_variables(support, constraints, prior, eta):
    assert_allclose(maxent.solve(support, constraints, prior=prior).eta, eta, rtol=1e-9)


def test_expectations_across_two_variables():
    waits = maxent.solve(QUADRANT, ["E[x] == 1", "E[y] == 2"])
    assert waits.expect("P[x > y]") == pytest.approx(1 / 3, rel=1e-9)
    assert waits.expect("min(x, y)") == pytest.approx(2 / 3, rel=1e-9)
    assert maxent.solve(SQUARE).expect("P[abs(x - y) < 0.02]") == pytest.approx(1 - 0.98**2)


def test_draws_fill_a_triangle_to_its_slanted_edge():
    drawn = maxent.solve(SQUARE, prior="x + y <= 1").rvs(20_000, random_state=0)
    assert stats.kstest(drawn.x + drawn.y, stats.beta(2, 1).cdf).pvalue > 0.01
