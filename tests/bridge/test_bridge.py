"""Many spellings of an entropy model, each against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import maxent

X = np.arange(1.0, 7.0)
F, Q = np.array([X, X**2]), np.array([1, 2, 3, 3, 2, 1]) / 12
OBJECTIVES = {
    "entr": lambda p: cp.Maximize(cp.sum(cp.entr(p))),
    "negated, in bits": lambda p: cp.Minimize(-cp.sum(cp.entr(p)) / np.log(2) + 3),
    "rel_entr": lambda p: cp.Minimize(cp.sum(cp.rel_entr(p, Q))),
    "kl_div": lambda p: cp.Minimize(2 * cp.sum(cp.kl_div(p, 5 * Q))),
    "linear term": lambda p: cp.Maximize(cp.sum(cp.entr(p) + cp.multiply(np.log(Q), p))),
    "by entry": lambda p: cp.Maximize(sum(cp.entr(p[at]) for at in range(6))),
    "dotted": lambda p: cp.Maximize(np.ones(6) @ cp.entr(3 * p) - p @ X),
    "two parts": lambda p: cp.Minimize(cp.sum(cp.rel_entr(p, Q)) - cp.sum(cp.entr(p))),
}
CONSTRAINTS = {
    "plain": lambda p: [cp.sum(p) == 1, X @ p == 4.5],
    "constants first": lambda p: [cp.Constant(1) == cp.sum(p), cp.Constant(4.5) == p @ X, p >= 0],
    "matrix": lambda p: [F @ p == [4.5, 22], p.sum() == 1],
    "sparse": lambda p: [cp.sum(p) == 1, scipy.sparse.csr_array(F) @ p >= [4.5, 3]],
    "inequalities": lambda p: [cp.sum(p) == 1, X @ p >= 4.5, p[5] <= 0.3, p[0] <= 0.9],
    "both sides move": lambda p: [cp.sum(p) - 1 == 0, p[:3].sum() >= 2 * p[3:].sum() + 0.1],
    "total of 40": lambda p: [cp.sum(p) / 40 == 1, cp.sum(cp.multiply(X, p)) == 180],
    "total in the matrix": lambda p: [np.vstack([X**0, X]) @ p == [1, 4.5]],
    "cones": lambda p: [cp.Zero(cp.sum(p) - 1), cp.NonNeg(X @ p - 4.5)],
    "caps": lambda p: [cp.sum(p) == 1, X @ p == 4.1, p <= 0.24, p >= 0.1],
    "parameter": lambda p: [cp.sum(p) == 1, X @ p == cp.Parameter(value=4.0)],
}


def both_ways(model, variable):
    found = []
    for options in ({"solver": cp.CLARABEL}, {"method": "maxent"}):
        value = model.solve(**options)
        assert model.status == "optimal" and value == model.value
        found.append([value, variable.value, *(np.copy(c.dual_value) for c in model.constraints)])
    return zip(*found, strict=True)


@pytest.mark.parametrize("constraints", CONSTRAINTS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_value_variable_and_duals_match(objective, constraints):
    p = cp.Variable(6)
    for theirs, ours in both_ways(
        cp.Problem(OBJECTIVES[objective](p), CONSTRAINTS[constraints](p)), p
    ):
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_a_transport_plan(rng):
    plan, cost = cp.Variable((3, 4), nonneg=True), rng.random((3, 4))
    margins = [cp.sum(plan, axis=1) == [1, 2, 3], cp.sum(plan, axis=0) == [2, 2, 1, 1]]
    model = cp.Problem(
        cp.Minimize(cp.sum(cp.multiply(cost, plan)) - 0.3 * cp.sum(cp.entr(plan))), margins
    )
    values, plans, rows, columns = both_ways(model, plan)
    assert_allclose(*values, rtol=1e-6)
    assert_allclose(*plans, atol=1e-3)
    assert_allclose(*map(np.add.outer, rows, columns), atol=1e-3)  # only their sums are determined


def test_from_cvxpy_can_be_explained_and_leaves_the_model_alone():
    p = cp.Variable(6)
    solution = maxent.from_cvxpy(
        cp.Problem(OBJECTIVES["dotted"](p), CONSTRAINTS["total of 40"](p))
    ).solve()
    assert_allclose(solution.p, maxent.solve(X, "E[x] == 4.5").p)
    assert p.value is None and "Lagrangian" in solution.explain().text()


def test_an_infeasible_model_gets_cvxpys_status():
    p = cp.Variable(6)
    model = cp.Problem(OBJECTIVES["entr"](p), [cp.sum(p) == 1, X @ p == 7])
    assert (model.solve(method="maxent"), model.status, p.value) == (-np.inf, "infeasible", None)


@pytest.mark.parametrize(
    ("objective", "constraints", "reason"),
    [
        (lambda p: cp.Maximize(X @ cp.entr(p)), None, "same weight"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p[:5]))), None, "every entry"),
        (lambda p: cp.Minimize(cp.sum(cp.entr(p))), None, "maximise"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p + 1))), None, "first argument"),
        (lambda p: cp.Minimize(cp.sum(cp.kl_div(Q, p))), None, "second argument"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p)) - cp.sum_squares(p)), None, "Only entr"),
        (lambda p: cp.Maximize(cp.min(cp.entr(p))), None, "Only entr"),
        (OBJECTIVES["entr"], lambda p: [X @ p == 4], "total"),
        (OBJECTIVES["entr"], lambda p: [cp.sum(p) == 1, cp.norm(p) <= 1], "not a linear"),
        (OBJECTIVES["entr"], lambda p: [cp.sum(p) == cp.Variable()], "2 variables"),
    ],
)
def test_what_is_not_exactly_an_entropy_model_is_refused(objective, constraints, reason):
    p = cp.Variable(6)
    with pytest.raises(maxent.ProblemError, match=reason):
        maxent.from_cvxpy(cp.Problem(objective(p), (constraints or CONSTRAINTS["plain"])(p)))


@pytest.mark.parametrize("imports", ["maxent, cvxpy", "cvxpy, maxent"])
def test_the_method_is_there_whichever_is_imported_first(imports, python):
    model = "cvxpy.Problem(cvxpy.Maximize(cvxpy.sum(cvxpy.entr(p))), [cvxpy.sum(p) == 1])"
    printed = python(
        f"import {imports}; p = cvxpy.Variable(2); print({model}.solve(method='maxent'))"
    )
    assert float(printed) == pytest.approx(np.log(2))
