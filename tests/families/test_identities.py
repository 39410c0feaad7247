"""One table of families, crossed with one list of identities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import maxent
from maxent import Interval
from maxent import families as f

# Each member, with the parameters that scipy's own fit must hold fixed. None: scipy has no fit.
TABLE = [
    (f.Uniform(2, 5), None),
    (f.Uniform(1, 6, discrete=True), None),
    (f.Bernoulli(0.2), None),
    (f.Categorical([0.2, 0.3, 0.5], [1, 5, 7]), None),
    (f.Binomial(30, 0.3), None),
    (f.Geometric(0.25, lo=1), None),
    (f.Poisson(4), None),
    (f.Exponential(2, lo=1), {"floc": 1}),
    (f.Normal(1, 2), {}),
    (f.MultivariateNormal([1, -2], [[1, 0.6], [0.6, 2]]), None),
    (f.TruncatedNormal(1, 0.8, 0, 3), None),
    (f.Gamma(0.4, 3), {"floc": 0}),
    (f.Beta(0.7, 2.5), {"floc": 0, "fscale": 1}),
    (f.LogNormal(1, 0.7), {"floc": 0}),
    (f.Laplace(0.7, centre=1.3), {"floc": 1.3}),
    (f.Pareto(2.5, lo=2), {"floc": 0, "fscale": 2}),
    (f.Rayleigh(3), {"floc": 0}),
    (f.InverseGaussian(2, 0.5), {"floc": 0}),
    (f.VonMises(0, 1.5), {"fscale": 1}),
]
MEMBERS = [member for member, _ in TABLE]
every_member = pytest.mark.parametrize("member", MEMBERS, ids=repr)
every_scalar = pytest.mark.parametrize(
    "member", [m for m in MEMBERS if not isinstance(m, f.MultivariateNormal)], ids=repr
)


def log_density(frozen, x):
    return frozen.logpdf(x) if hasattr(getattr(frozen, "dist", frozen), "pdf") else frozen.logpmf(x)


def solved(member):
    form = member.form
    pairs = zip(form.features, member.mean_parameters, strict=True)
    constraints = [maxent.E(feature) == mean for feature, mean in pairs]
    return maxent.solve(form.support, constraints, log_prior=form.log_prior)


def assert_same(found, member):
    assert type(found) is type(member)
    for name, value in member.parameters.items():
        assert_allclose(found.parameters[name], value, rtol=1e-8, atol=1e-10)


@every_member
def test_density_and_entropy_match_scipy(member):
    x = member.scipy.rvs(size=20, random_state=0)
    logs = np.log(member.h(x)) + member.phi(x) @ member.eta - member.log_partition
    assert_allclose(logs, log_density(member.scipy, x), rtol=1e-10, atol=1e-12)
    assert member.entropy == pytest.approx(member.scipy.entropy(), rel=1e-9)


@every_member
def test_derivatives_of_the_log_partition_are_the_moments(member):
    for at, step in enumerate(1e-5 * np.eye(len(member.eta))):
        up, down = member.with_natural(member.eta + step), member.with_natural(member.eta - step)
        slope = (up.log_partition - down.log_partition) / 2e-5
        assert slope == pytest.approx(member.mean_parameters[at], rel=1e-6, abs=1e-8)
        assert_allclose(
            (up.mean_parameters - down.mean_parameters) / 2e-5,
            member.covariance[at],
            rtol=1e-5,
            atol=1e-7,
        )


@every_member
def test_parameters_go_round(member):
    assert_same(member.with_natural(member.eta), member)
    assert_same(member.with_mean(member.mean_parameters), member)


@every_member
def test_solving_from_moments_names_the_family(member):
    assert_same(solved(member).family, member)


@every_member
def test_divergence_is_the_mean_log_ratio(member):
    other = member.with_natural(member.eta * 1.1)
    x = member.scipy.rvs(size=40_000, random_state=0)
    ratios = log_density(member.scipy, x) - log_density(other.scipy, x)
    assert member.kl(other) == pytest.approx(ratios.mean(), abs=4 * stats.sem(ratios) + 1e-12)


@every_scalar
def test_the_numerical_answer_has_scipys_tails_and_draws(member):
    solution, frozen = solved(member), member.scipy
    levels = np.array([1e-6, 1e-3, 0.31, 0.52, 0.9])
    low, high = frozen.ppf(levels), frozen.isf(levels)
    assert_allclose(solution.cdf(low), frozen.cdf(low), rtol=1e-7)
    assert_allclose(solution.sf(high), frozen.sf(high), rtol=1e-7)
    assert_allclose([solution.ppf(levels), solution.isf(levels)], [low, high], rtol=1e-7)
    assert solution.mean() == pytest.approx(frozen.mean(), abs=1e-9)
    drawn = solution.rvs(4000, 0)
    assert (drawn <= low[2]).mean() == pytest.approx(frozen.cdf(low[2]), abs=0.03)


def test_far_tails_keep_their_relative_accuracy():
    solution = maxent.solve(Interval(), ["E[x] == 0", "Var[x] == 1"])
    assert_allclose(solution.sf([10, 35]), stats.norm.sf([10, 35]), rtol=1e-9)
    assert solution.ppf(1e-250) == pytest.approx(stats.norm.ppf(1e-250))
    assert stats.kstest(solution.rvs(2000, 1), solution.cdf).pvalue > 0.01


@pytest.mark.parametrize(("member", "held"), TABLE, ids=[repr(member) for member in MEMBERS])
def test_fit_is_the_maximum_likelihood(member, held):
    x, form = member.scipy.rvs(size=400, random_state=0), member.form
    fit = maxent.fit(x, list(form.features), support=form.support, log_prior=form.log_prior)
    found = member.with_natural(fit.eta)
    assert_allclose(found.mean_parameters, member.phi(x).mean(axis=0), rtol=1e-8, atol=1e-12)
    assert fit.log_likelihood == pytest.approx(log_density(found.scipy, x).sum())
    assert fit.aic == pytest.approx(2 * len(member.eta) - 2 * fit.log_likelihood)
    assert_allclose(fit.covariance, np.linalg.inv(400 * found.covariance), rtol=1e-6, atol=1e-12)
    if held is not None:
        theirs = member.scipy.dist(*member.scipy.dist.fit(x, **held))
        assert_allclose(found.scipy.logpdf(x), theirs.logpdf(x), atol=1e-5)


@pytest.mark.parametrize(
    ("support", "constraints", "name"),
    [
        (Interval(), ["E[2*x] == 2", "E[(x - 3)^2] == 8"], "Normal(mu=1, sigma=2)"),
        (Interval(), ["E[x] == 3", "Var[x] <= 4", "P[x > 5] <= 0.3"], "Normal(mu=3, sigma=2)"),
        (Interval(), ["E[x] == 3", "Var[x] <= 4", "P[5 < x < 5.001] == 0.001"], "None"),
        (Interval(), ["E[x^2] == 1", "E[x^4] == 2.999"], "None"),
        (range(1, 7), "E[x] == 4.5", "None"),
    ],
)
def test_recognition_goes_by_the_span_and_is_checked(support, constraints, name):
    assert repr(maxent.solve(support, constraints).family) == name


def test_parameters_outside_a_family_are_refused():
    with pytest.raises(maxent.ProblemError, match="sigma"):
        f.Normal.from_natural([0, 1])


def test_the_dirichlet():
    member = f.Dirichlet([0.6, 2, 3])
    x = member.scipy.rvs(5, random_state=0)
    assert_allclose(member.phi(x) @ member.eta - member.log_partition, member.scipy.logpdf(x.T))
    assert member.entropy == pytest.approx(member.scipy.entropy())
    assert_same(solved(member).family, member)
    assert_same(f.Dirichlet.from_mean(member.mean_parameters), member)
