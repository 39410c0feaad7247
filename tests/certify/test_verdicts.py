import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import maxent
from maxent import E
from tests import stress

DIE, X = range(1, 7), np.arange(1.0, 7.0)


def refusal(*arguments, **options):
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_verdicts_match_an_exact_linear_program(first):
    assert {stress.FAMILIES["polytopes"](seed) for seed in range(first, first + 100)} == {
        "optimal",
        "boundary",
        "infeasible",
    }


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("E[x] == 7", "E[x] == 7 cannot hold: x is at most 6."),
        ("E[x] <= 0.5", "x is at least 1."),
        ("P[x > 6] == 0.1", "no possible outcome has x > 6"),
        ("5 <= E[x] <= 4", "lower bound is above the upper"),
        (["E[x] == 3.5", "Std[x] == 3"], "Std[x] is at most 2.5"),
        (["E[x] == 4.5", "E[2*x] == 9.1"], "E[2 * x] is fixed at 9"),
        ("E[x | x > 2] == 7", "can range from 3 to 6"),
        (["P[x > 2] == 0", "E[x | x > 2] == 4"], "leave x > 2 no probability"),
        (["P[x > 2] == 0.5", "E[x | x > 2] == 7"], "E[x | x > 2] is at most 6"),
    ],
)
def test_the_message_says_what_is_wrong(constraints, message):
    assert message in str(refusal(DIE, constraints))


def test_the_evidence_holds_up():
    error = refusal(DIE, ["E[x] == 4", "P[x == 4] >= 0.1", "E[x^2] == 15"])
    features, d = np.array([X, X == 4, X**2]), error.proof.to_numpy()
    assert error.conflict == [0, 2] and (d @ features).max() < d @ [4, 0.1, 15]
    assert_allclose(error.ranges[["least", "greatest"]], [[3, 3 + 6 / 7], [16, 22]])
    mean, _, square = error.nearest["nearest"]
    assert maxent.solve(DIE, [E("x") == mean, E("x^2") == square]).status == "boundary"
    assert error.smallest_cap is None


@pytest.mark.parametrize("count", [60, 20_000])
def test_the_smallest_cap_is_the_one_that_works(count, rng):
    features = rng.normal(size=(count, 3))
    constraint = E(features) == [0.3, 0.2, -0.3]
    error = refusal(range(count), constraint, ratio_bounds=(0.3, 1.2))
    cap = error.smallest_cap
    assert "would work" in str(error)
    assert (
        maxent.solve(range(count), constraint, ratio_bounds=(0.3, cap * 1.0001)).status == "optimal"
    )
    assert refusal(range(count), constraint, ratio_bounds=(0.3, cap * 0.9999)).conflict
    assert refusal(range(count), constraint, ratio_bounds=(0.99, 1.2)).smallest_cap is None


def test_a_boundary_names_its_cause_and_keeps_the_rest_finite():
    solution = maxent.solve(DIE, ["E[x] == 4", "P[x < 3] == 0"])
    assert solution.p[:2].tolist() == [0, 0] and solution.eta.iloc[1] == -np.inf
    assert (solution.boundary.constraints, solution.boundary.emptied) == ([1], 2)
    assert_allclose(solution.p[2:], np.exp(solution.eta.iloc[0] * X[2:] - solution.log_partition))
    assert "Forced to zero: 2 outcomes, by P[x < 3] == 0" in repr(solution)


def test_a_face_that_only_rounding_hides_is_found():
    solution = maxent.solve(DIE, ["P[x == 1] == 0.1", "P[x == 2] == 0.2", "P[x <= 3] == 0.3"])
    assert solution.status == "boundary" and solution.p[2] == 0


@pytest.mark.parametrize(("excess", "status"), [(-1e-6, "optimal"), (0, "boundary"), (1e-6, None)])
def test_a_hidden_face_among_many_rows(excess, status, rng):
    features = rng.normal(size=(200_000, 8))
    features[:, 2], features[:, 5] = features[:, 0] > 0, features[:, 0] > 0.5
    targets = np.array([0.1, 0.1, 0.4, 0.1, 0, 0.4 + excess, 0, 0])
    if status is None:
        assert refusal(range(200_000), E(features) == targets).conflict == [2, 5]
        return
    solution = maxent.solve(range(200_000), E(features) == targets)
    between = features[:, 2] > features[:, 5]
    assert solution.status == status and solution.p[~between].all()
    assert solution.p[between].sum() == pytest.approx(-excess, rel=1e-3, abs=0)


def test_a_later_constraint_that_is_implied_gets_no_multiplier():
    solution = maxent.solve(DIE, ["E[x] == 4.5", "E[2*x + 1] == 10", "P[x > 0] == 1"])
    assert solution.redundant == [1, 2]
    assert_allclose(solution.eta, [0.371048938, 0, 0])
    assert_allclose(solution.p, np.exp(0.371048938 * X - solution.log_partition), rtol=1e-7)


@pytest.mark.parametrize("ratio_bounds", [None, (0.5, 2)])
def test_bounds_match_one_big_linear_program(ratio_bounds, rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    bounds = maxent.Problem(
        frame, ["E[a] == 0.2", "E[b] >= 0.1"], ratio_bounds=ratio_bounds
    ).bounds("c")
    limits = np.divide(ratio_bounds or (0, 3000), 3000)
    ends = [
        sign
        * linprog(
            sign * frame["c"], [-frame["b"]], [-0.1], [frame["a"], np.ones(3000)], [0.2, 1], limits
        ).fun
        for sign in (1, -1)
    ]
    assert_allclose([bounds.least, bounds.greatest], ends, atol=1e-7)
    assert bounds.least < bounds.maximum_entropy < bounds.greatest


def test_bounds_of_other_moments():
    problem = maxent.Problem(DIE, "E[x] == 5")
    assert_allclose(problem.bounds("Std[x]")[::2], [0, 2], atol=1e-7)
    assert_allclose(problem.bounds("2 * P[x == 6] + 1")[::2], [1, 2.6])
    assert_allclose(problem.bounds("E[x | x > 2]")[::2], [5, 6])


@pytest.mark.parametrize(("count", "cap"), [(10_000, 5), (300_000, 2), (300_000, 5)])
def test_a_target_exactly_on_a_ratio_bound_is_met(count, cap):
    solution = maxent.solve(range(count), f"P[x < {count / 2 / cap}] == 0.5", ratio_bounds=(0, cap))
    assert solution.p[0] * count == pytest.approx(cap)


def test_a_ratio_bound_can_force_zeros(rng):
    x = rng.normal(size=50_000)
    solution = maxent.solve(x, E("x") == np.sort(x)[-12_500:].mean(), ratio_bounds=(0, 4))
    assert solution.status == "boundary" and np.count_nonzero(solution.p) <= 12_501


@pytest.mark.parametrize("family", sorted(set(stress.FAMILIES) - {"polytopes"}))
def test_the_other_families_of_the_long_run(family):
    assert not [seed for seed in range(60) if stress.FAMILIES[family](seed)[0].isupper()]


@pytest.mark.parametrize(
    ("support", "constraints", "f", "greatest"),
    [
        ([0, 0.3, 0.7, 1], ["E[x] == 0.3", "E[1 - x] == 0.7"], "x^2", 0.3),
        (range(1, 7), ["E[x] == 4.5", "E[x / 3] == 1.5"], "P[x == 6]", 0.7),
        ([0.3, 0.1 * 3, 0.3], "E[x] == 0.3", np.array([1, 2, 1]), 2),
    ],
)
def test_targets_that_agree_to_rounding_do_not_narrow_bounds(support, constraints, f, greatest):
    assert maxent.Problem(support, constraints).bounds(f).greatest == pytest.approx(greatest)


@pytest.mark.parametrize("order", [1, -1])
def test_a_mean_that_a_variance_is_taken_about_is_not_moved_without_it(order):
    with pytest.raises(maxent.InfeasibleError, match=r"Var\[x\] is at most 4\.") as caught:
        maxent.solve(range(1, 7), ["E[x] == 2", "Var[x] == 5"][::order])
    ranges, nearest = caught.value.ranges[::order], caught.value.nearest[::order]
    assert np.isnan(ranges["greatest"].iloc[0])
    assert ranges["greatest"].iloc[1] == pytest.approx((2 - 1) * (6 - 2))
    assert nearest["nearest"].tolist() == pytest.approx([2, 4])
