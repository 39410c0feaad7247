import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import maxent
from maxent import E
from tests.planting import planted

DIE = range(1, 7)


def test_a_finite_answer_behaves_as_scipys_does():
    ours = maxent.solve(range(2001), "E[x] == 600", log_prior="-lgamma(x + 1) - lgamma(2001 - x)")
    theirs, points, levels = (
        stats.binom(2000, 0.3),
        [-1, 0, 570.5, 600, 900, 2000],
        [1e-9, 0.3, 0.99, 1],
    )
    for name in ("pmf", "logpmf", "cdf", "sf"):
        assert_allclose(
            getattr(ours, name)(points), getattr(theirs, name)(points), rtol=1e-8, atol=1e-300
        )
    assert_array_equal(ours.ppf(levels[:-1]), theirs.ppf(levels[:-1]))
    assert_array_equal(ours.isf(levels[:-1]), theirs.isf(levels[:-1]))
    assert_allclose([ours.mean(), ours.var(), ours.entropy], [600, 420, theirs.entropy()])
    assert ours.rvs((50, 40), 0).mean() == pytest.approx(600, abs=2)


def test_products_run_fastest_in_their_last_variable():
    solution = maxent.solve(
        {"g": ["a", "b"], "k": range(3)}, ["P[g == 'a'] == 0.25", "P[k == 0] == 0.5"]
    )
    assert_allclose(solution.p, np.outer([0.25, 0.75], [0.5, 0.25, 0.25]).ravel())
    assert_allclose(solution.pmf([["b", 0], ["c", 0]]), [0.375, 0])
    assert solution.to_frame().iloc[1].tolist()[:2] == ["a", 1]
    assert solution.mean().to_dict() == {"k": pytest.approx(0.75)}
    with pytest.raises(maxent.ProblemError, match="use pmf"):
        solution.pdf([["a", 0]])


def test_a_million_spin_states():
    spins, t = [f"s{at}" for at in range(20)], np.tanh(0.4)
    ring = [
        f"E[{a}*{b}] == {(t + t**19) / (1 + t**20)}"
        for a, b in zip(spins, np.roll(spins, 1), strict=True)
    ]
    solution = maxent.solve(
        dict.fromkeys(spins, (-1, 1)), [*ring, *(f"E[{s}] == 0" for s in spins)]
    )
    assert_allclose(solution.eta, [0.4] * 20 + [0] * 20, atol=1e-8)


def test_it_prints_its_constraints_and_keeps_names_as_text():
    frame = pd.DataFrame({"<b>x</b>": [1, 2, 3]})
    solution = maxent.solve(frame, ["E[`<b>x</b>`] >= 2.5", "P[`<b>x</b>` == 1] <= 0.9"])
    assert solution.constraints["binds"].tolist() == [True, False]
    assert "E[`<b>x</b>`] >= 2.5" in repr(solution) and "Certificate passed" in repr(solution)
    assert "<b>" not in solution._repr_html_() and "&lt;b&gt;" in solution._repr_html_()


def test_many_problems_match_their_planted_answers(rng):
    features, log_prior = rng.normal(size=(30, 3)) * [1e-6, 1, 1e6], rng.normal(size=30)
    eta = rng.normal(size=(9000, 3)) * [1e6, 1, 1e-6]
    p, targets = zip(*(planted(features, row, log_prior) for row in eta), strict=True)
    many = maxent.solve_many(range(30), features, np.array(targets), log_prior=log_prior)
    assert (many.status == "optimal").all() and many.certificates["feasibility"].max() < 1e-9
    assert_allclose(many.eta * [1e-6, 1, 1e6], eta * [1e-6, 1, 1e6], atol=1e-8)
    assert_allclose(many.p, p, rtol=1e-7)
    assert many.log_partition[5] == pytest.approx(many[5].log_partition)


def test_each_of_many_failures_is_marked_alone():
    targets = pd.DataFrame({"x^2": [22, 10.75, 15, 20], "x": [4.5, 3.25, 4, np.nan]}, list("abcd"))
    many = maxent.solve_many(DIE, ["x", "x^2"], targets)
    assert many.status.to_dict() == {
        "a": "optimal",
        "b": "boundary",
        "c": "infeasible",
        "d": "bad_input",
    }
    assert many.errors[2].conflict == [0, 1] and many.eta.loc["c"].isna().all()
    assert_allclose(many.eta.loc["a"], maxent.solve(DIE, [E("x") == 4.5, E("x^2") == 22]).eta)
    assert_allclose(many.p[1], [0, 0, 0.75, 0.25, 0, 0])


def test_many_problems_on_an_interval():
    assert_allclose(
        maxent.solve_many(maxent.Interval(0), ["x"], [1, 2, 4]).eta["x"], [-1, -0.5, -0.25]
    )
