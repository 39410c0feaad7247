import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import maxent
from maxent import E
from maxent.api.solution import answer_of
from tests.planting import planted

DIE = range(1, 7)
SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize(
    ("constraints", "options", "signs"),
    [
        ("E[x] == 4.5", {}, [-1]),
        ("4.5 == E[x]", {}, [-1]),
        ("E[x] <= 2.5", {}, [-1]),
        ("E[x] >= 4.5", {}, [1]),
        ("4.5 <= E[x] <= 5", {}, [1, -1]),
        ("E[x] == 5 +- 0.5", {}, [-1]),
        ("E[x | x > 2] == 4", {}, [-1]),
        (["E[x] == 4", "Var[x] <= 1.5"], {"prior": [1, 2, 3, 0, 2, 900]}, [-1, -1]),
        ("E[1e6 + 1e4 * x] == 1.045e6", {}, [-1]),
        ("E[x] == 4.1", {"ratio_bounds": (0.6, 1.5)}, [-1]),
    ],
)
def test_raw_duals_agree_with_newton_before_any_polish(constraints, options, signs):
    raw = maxent.solve(DIE, constraints, **options).cvxpy
    tuned = maxent.solve(DIE, constraints, method="newton", **options)
    assert tuned.cvxpy is None
    assert np.linalg.norm(raw.eta - tuned.eta) < 5e-4 * np.linalg.norm(tuned.eta)
    assert_allclose(raw.duals["dual"] * signs, raw.duals["eta"])
    assert raw.normalisation + 1 == pytest.approx(tuned.log_partition, rel=5e-4)
    assert_allclose(raw.p, tuned.p, atol=1e-4)
    assert 0 < raw.form_error < 1e-4


@pytest.mark.parametrize("count", [1, 2, 6, 100])
def test_normalisation_alone_is_uniform(count):
    solution = maxent.solve(range(count))
    assert_allclose(solution.p, 1 / count)
    assert np.exp(solution.cvxpy.multiplier - 1) == pytest.approx(1 / count, rel=1e-4)


def test_the_default_route_follows_the_size():
    assert [maxent.solve(range(n), "E[x] == 30").method for n in (100, 101)] == ["cvxpy", "newton"]


def test_the_other_route_takes_over_when_cvxpy_fails(monkeypatch):
    def fail(*_, **__):
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "solve", fail)
    assert maxent.solve(DIE, "E[x] == 4.5").method == "newton"
    with pytest.raises(maxent.ConvergenceError, match="no duals") as caught:
        maxent.solve(DIE, "E[x] == 4.5", method="cvxpy")
    assert caught.value.misses.to_dict() == {"x": pytest.approx(-1)}


def test_to_cvxpy_is_in_the_users_units():
    model = maxent.Problem(DIE, ["E[100 * x] <= 250"]).to_cvxpy()
    model.solve(cp.CLARABEL)
    assert model.constraints[1].dual_value == pytest.approx(0.00371049, rel=1e-3)


@given(SEEDS, st.sampled_from(["cvxpy", "newton"]))
def test_planted_eta_comes_back(seed, method):
    rng = np.random.default_rng(seed)
    features, log_prior = (
        rng.normal(size=(rng.integers(12, 60), rng.integers(1, 6))),
        rng.normal(size=60),
    )
    eta, log_prior = rng.normal(size=features.shape[1]), log_prior[: len(features)]
    p, targets = planted(features, eta, log_prior)
    solution = maxent.solve(
        range(len(p)), E(features) == targets, log_prior=log_prior, method=method
    )
    assert_allclose(solution.eta, eta, atol=1e-10)
    assert_allclose(solution.p, p, rtol=1e-9)


@given(SEEDS)
def test_units_offsets_order_and_duplicates_change_nothing(seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(-99, 99, (40, 4)) / 64
    p, targets = planted(features, rng.normal(size=4))
    rows, columns = rng.permutation(40), rng.permutation([0, 1, 2, 3, *rng.integers(0, 4, 2)])
    scales, offsets = 10.0 ** rng.integers(-30, 30, 6), rng.integers(-1000, 1000, 6)
    changed = (
        E((features[rows][:, columns] + offsets) * scales) == (targets[columns] + offsets) * scales
    )
    solution = maxent.solve(range(40), changed, method="newton")
    assert_allclose(solution.p, p[rows], rtol=1e-8)
    assert len(solution.redundant) == 2 and not solution.eta_values[solution.redundant].any()


LARGE = {
    "plain": lambda f, rng: (f, 0.0),
    "offsets": lambda f, rng: (np.round(f * 2**10) / 2**10 + 2.0**20, 0.0),
    "rare events": lambda f, rng: (
        np.column_stack([f[:, 1:], np.arange(len(f)) % 50_001 == 17]),
        0.0,
    ),
    "dependent": lambda f, rng: (np.column_stack([f[:, 1:], f[:, 1] - f[:, 2]]), 0.0),
    "sorted": lambda f, rng: (f[np.argsort(f[:, 0])], 0.0),
    "wild prior": lambda f, rng: (f, 60 * f[:, 0]),
}


@pytest.mark.parametrize("kind", LARGE)
def test_large_problems(kind, rng):
    features, log_prior = LARGE[kind](rng.normal(size=(150_000, 12)), rng)
    eta = rng.normal(size=12) * 0.3 - 60 * (np.arange(12) == 0) * (kind == "wild prior")
    p, centred = planted(features - features[0], eta, log_prior)
    solution = maxent.solve(
        range(len(p)), E(features) == centred + features[0], log_prior=log_prior + 0 * p
    )
    assert solution.status == "optimal"
    assert_allclose(solution.p, p, rtol=1e-6)


def test_a_feasible_problem_pays_for_no_linear_program(rng, monkeypatch):
    monkeypatch.delattr("scipy.optimize.linprog")
    features = rng.normal(size=(50_000, 10))
    assert maxent.solve(range(50_000), E(features).between(0.1, 0.3)).certificate.passed


@pytest.mark.parametrize("bounded", [False, True])
def test_thousands_of_sparse_constraints(bounded, rng):
    features = scipy.sparse.random_array((60_000, 1500), density=0.004, rng=rng, format="csr")
    eta = rng.normal(size=1500) * 0.4
    slack = bounded & (np.arange(1500) % 3 == 0)
    eta[slack] = 0
    p, targets = planted(features, eta)
    lower = np.where(bounded & (eta <= 0), -np.inf, targets)
    solution = maxent.solve(range(60_000), E(features).between(lower, targets * (1 + slack)))
    assert answer_of(solution).hessian is None
    assert_allclose(solution.eta, eta, atol=1e-6)
    assert_allclose(solution.p, p, rtol=1e-5)


@pytest.mark.parametrize("count", [40, 80_000])
def test_ratio_bounds_are_met_inside_the_solve(count, rng):
    features, prior = rng.normal(size=(count, 3)), rng.uniform(0.5, 2, count)
    ratios = np.exp(features @ [0.5, -0.4, 0.3]).clip(0.6, 1.7)
    scale = prior.sum() / (prior @ ratios)
    p = prior * ratios / (prior @ ratios)
    solution = maxent.solve(
        range(count),
        E(features) == p @ features,
        prior=prior,
        ratio_bounds=(0.6 * scale, 1.7 * scale),
    )
    assert_allclose(solution.p, p, rtol=1e-8)
    assert_allclose(solution.eta, [0.5, -0.4, 0.3], rtol=1e-8)


def test_solving_again_starts_from_the_last_answer(rng):
    features = rng.normal(size=(100_000, 8))
    first = maxent.solve(range(100_000), E(features) == 0.3)
    warm, cold = (
        first.resolve(E(features) == 0.3001),
        maxent.solve(range(100_000), E(features) == 0.3001),
    )
    assert_allclose(warm.eta, cold.eta, rtol=1e-8)
    path = answer_of(warm).path
    assert (path[0] == first.eta).all() and len(path) <= 3


FURTHER = {
    "monotone": lambda p: cp.diff(p) <= 0,
    "ball": lambda p: cp.norm(p - 0.1) <= 0.105,
    "taxicab ball": lambda p: cp.norm1(p - 0.1) <= 0.25,
    "largest three": lambda p: [cp.sum_largest(p, 3) <= 0.39],
}


@pytest.mark.parametrize("name", FURTHER)
def test_further_convex_constraints_match_a_direct_model(name):
    x, p = np.arange(10.0), cp.Variable(10)
    moments = [cp.sum(p) == 1, x @ p == 3.6, (x == 1) @ p <= 0.11]
    direct = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [*moments, *np.ravel(FURTHER[name](p))])
    direct.solve(cp.CLARABEL)
    plain = ["E[x] == 3.6", "P[x == 1] <= 0.11"]
    solution = maxent.solve(x, [*plain, FURTHER[name]])
    assert solution.certificate.passed and solution.method == "cvxpy"
    assert solution.entropy == pytest.approx(direct.value, abs=1e-6)
    assert solution.entropy < maxent.solve(x, plain).entropy - 1e-5
    assert_allclose(solution.p, p.value, atol=1e-4)


@pytest.mark.parametrize(
    "further", [lambda p: cp.diff(p) <= 0, lambda p: cp.norm(p - 1 / 6) <= 0.01]
)
def test_further_constraints_can_be_infeasible(further):
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(DIE, ["E[x] == 4.5", further])
    assert 0 in caught.value.conflict


def test_a_constraint_that_is_not_convex_is_refused():
    with pytest.raises(maxent.ProblemError, match="convex"):
        maxent.solve(DIE, lambda p: cp.norm(p) >= 0.5)
