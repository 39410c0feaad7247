"""Many points, problems or observations at once, which take routes of their own."""

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy import special, stats

import maxent
from maxent import E, InfeasibleError, Integers, Interval, solve, solve_many

LAWS = {
    "normal": (Interval(), ["E[x] == 1", "Var[x] == 4"], stats.norm(1, 2)),
    "singular": (
        Interval(0),
        [E("x") == 0.5, E("log(x)") == special.digamma(0.5)],
        stats.gamma(0.5),
    ),
    "kinked": (Interval(), ["E[abs(x)] == 2"], stats.laplace(0, 2)),
    "heavy": (Interval(1), ["E[log(x)] == 0.5"], stats.pareto(2)),
}


@pytest.mark.parametrize("name", LAWS)
def test_many_points_keep_their_digits_in_both_tails(name):
    support, constraints, law = LAWS[name]
    found, generator = solve(support, constraints), np.random.default_rng(0)
    levels = np.append(generator.random(60_000), 10 ** generator.uniform(-12, -2, 500))
    below, above = law.ppf(levels), law.isf(levels)
    np.testing.assert_allclose(found.ppf(levels), below, 1e-7, 1e-9 * (name != "singular"))
    np.testing.assert_allclose(found.isf(levels), above, 1e-7, 1e-9 * (name != "singular"))
    np.testing.assert_allclose(found.cdf(below), law.cdf(below), 1e-7)
    np.testing.assert_allclose(found.sf(above), law.sf(above), 1e-7)
    np.testing.assert_allclose(found.pdf(above), law.pdf(above), 1e-7)
    assert stats.kstest(found.rvs(100_000, random_state=0), law.cdf).pvalue > 0.001


def test_many_quantiles_of_whole_numbers():
    levels = np.random.default_rng(0).random(50_000)
    assert (solve(Integers(1), "E[x] == 50").ppf(levels) == stats.geom(0.02).ppf(levels)).all()


def test_many_gammas_of_any_scale_among_rows_that_have_no_answer():
    generator = np.random.default_rng(0)
    shapes, scales = generator.uniform(0.6, 9, 60), 10 ** generator.uniform(-2, 2, 60)
    targets = np.column_stack([shapes * scales, special.digamma(shapes) + np.log(scales)])
    found = solve_many(Interval(0), ["x", "log(x)"], [[1, 1], *targets, [-1, 0]])
    assert found.status.tolist() == ["infeasible", *["optimal"] * 60, "infeasible"]
    np.testing.assert_allclose(found.eta[1:-1], np.transpose([-1 / scales, shapes - 1]), 1e-7)


@pytest.mark.parametrize(
    ("support", "feature"),
    [(Interval(1), "log(x)"), (Interval(0, 1), "log(x)"), (Interval(0), "log(1 + x)")],
)
def test_points_that_round_to_an_end_are_no_face(support, feature):
    with pytest.raises(InfeasibleError):
        solve(support, E(feature) == 0)


@pytest.mark.parametrize("count", [1000, 250_000])
def test_a_light_outlier_in_the_first_row_costs_a_fit_no_digits(count):
    values, weights = np.random.default_rng(0).normal(size=count), np.ones(count)
    values[0], weights[0] = 1e9, 1e-30
    fitted = maxent.fit(values, ["x", "x^2"], support=Interval(), weights=weights)
    assert fitted.solution.var() == pytest.approx(values[1:].var(), 1e-9)


def test_a_fit_keeps_its_observations_when_their_array_is_used_again():
    values = np.random.default_rng(0).normal(size=1000)
    wanted = stats.norm(values.mean(), values.std()).logpdf(values).sum()
    fitted = maxent.fit(values, ["x", "x^2"], support=Interval())
    values *= 2
    assert fitted.log_likelihood == pytest.approx(wanted, 1e-9)


@pytest.mark.parametrize(("width", "density"), [(120, 1), (200, 0.03), (400, 0.01)])
def test_wide_features_give_the_planted_eta(width, density):
    generator = np.random.default_rng(0)
    features = scipy.sparse.random_array((12_000, width), density=density, rng=generator).tocsr()
    features = features.toarray() if density == 1 else features
    eta = generator.normal(0, 0.3, width)
    found = solve(range(12_000), E(features) == special.softmax(features @ eta) @ features)
    np.testing.assert_allclose(found.eta_values, eta, atol=1e-7)


def test_a_balance_keeps_its_covariates_when_their_array_is_used_again():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(2, 500))
    study = pd.DataFrame({"y": y, "t": generator.random(500) < 0.4})
    wanted = maxent.balance(study, "t", [x.copy()]).effect("y")
    balanced = maxent.balance(study, "t", [x])
    x[:250] = 3
    assert balanced.effect("y").standard_error == pytest.approx(wanted.standard_error, 1e-12)
