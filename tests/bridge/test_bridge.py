"""Many spellings of an entropy model, each against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import maxent

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # Clarabel's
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
    "weighted": lambda p: cp.Maximize(X @ cp.entr(p)),
    "shifted": lambda p: cp.Maximize(cp.sum(cp.entr(p) + cp.entr(50 - p))),
    "a square": lambda p: cp.Maximize(cp.sum(cp.entr(p)) - 3 * cp.square(X**0.5 @ p - 2)),
    "squares": lambda p: cp.Minimize(
        cp.sum(cp.kl_div(p, Q)) + cp.sum_squares(F @ p - [4, 20]) / 50
    ),
    "a norm squared": lambda p: cp.Maximize(cp.sum(cp.entr(p)) - cp.norm(p - Q) ** 2),
    "a hinge": lambda p: cp.Maximize(cp.sum(cp.entr(p) - 9 * cp.square(cp.pos(p - 0.2)))),
    "quad_form": lambda p: cp.Maximize(
        cp.sum(cp.entr(p)) - cp.quad_form(p[:2] - 0.1, F[:, :2] @ F[:, :2].T)
    ),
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
    "a free total": lambda p: [X @ p == 4],
    "at most one": lambda p: [cp.sum(p) <= 1, X @ p == 1.5],
    "none": lambda p: [],
    "abs": lambda p: [cp.sum(p) == 1, cp.abs(F @ p - [4.5, 23]) <= [0.1, 9]],
    "max and min": lambda p: [
        cp.sum(p) == 1,
        X @ p == 4.1,
        2 * cp.max(p) <= 0.48,
        cp.min(p) >= 0.1,
    ],
    "a range": lambda p: [cp.sum(p) == 1, X @ p == 4.1, cp.max(p) - cp.min(p) <= 0.16],
    "ptp": lambda p: [cp.sum(p) == 1, X @ p == 4.1, cp.ptp(p) <= 0.16],
    "a sum of kinks": lambda p: [cp.sum(p) == 1, X @ p == 3.7, cp.sum(cp.pos(p - Q)) <= 0.1],
    "weighted abs": lambda p: [cp.sum(p) == 1, X @ p == 3.7, X @ cp.abs(p - Q) <= 0.7],
    "norms": lambda p: [
        cp.sum(p) == 1,
        cp.norm(p - Q, "inf") <= 0.05,
        cp.norm(F @ p - [3.7, 16], 1) <= 0.3,
    ],
    "by entry": lambda p: [
        sum(p) == 1,
        sum(x * own for x, own in zip(X, p, strict=True)) == 4.5,
        *(own <= 0.3 + at / 100 for at, own in enumerate(p)),
    ],
    "a slack": lambda p: [
        cp.sum(p) + (slack := cp.Variable(nonneg=True)) == 1,
        slack <= 0.3,
        X @ p == 2,
    ],
    "a defined mean": lambda p: [
        cp.sum(p) == 1,
        F @ p == (m := cp.Variable(2)),
        m[1] - 2 * m[0] == 14,
    ],
    "an epigraph": lambda p: [cp.sum(p) == 1, X @ p == 4.1, p <= (t := cp.Variable()), t <= 0.24],
    "parameter": lambda p: [cp.sum(p) == 1, X @ p == cp.Parameter(value=4.0)],
}


def both_ways(model, variable):
    found = []
    tight = {"solver": cp.CLARABEL, "tol_gap_rel": 1e-11, "tol_gap_abs": 1e-11, "tol_feas": 1e-11}
    for options in (tight, {"method": "maxent"}):
        value = model.solve(**options)
        assert model.status in ("optimal", "optimal_inaccurate")[: 1 + (options is tight)]
        assert value == model.value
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


def declared():
    left_out, rows = cp.Variable(6, nonneg=True), cp.Variable((3, 3), symmetric=True)
    bounded, a, b = cp.Variable(6, bounds=[0.06, 0.3]), cp.Variable(2), cp.Variable((2, 2))
    wide, shares = cp.Variable(500), np.linspace(1, 3, 500)
    return [
        (cp.entr(left_out[2:]), [cp.sum(left_out) == 1, X @ left_out == 4.5], left_out),
        (cp.entr(rows), [cp.sum(rows, axis=1) == [1, 2, 3], rows[0, 1] == 0.5], rows),
        (cp.entr(bounded), [cp.sum(bounded) == 1, X @ bounded == 4.4], bounded),
        (
            cp.sum(cp.entr(b)) + 2 * cp.sum(cp.entr(a)),
            [cp.sum(b, axis=0) == a, cp.max(b, axis=1) <= [0.1, 1]],
            b,
        ),
        (-cp.rel_entr(wide, shares), [cp.sum(wide) == 1000, wide <= 2.5], wide),
    ]


@pytest.mark.parametrize("case", range(5))
def test_variables_as_they_are_declared(case):
    entropy, constraints, variable = declared()[case]
    for theirs, ours in both_ways(cp.Problem(cp.Maximize(cp.sum(entropy)), constraints), variable):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_a_free_total_is_found_before_it_is_explained():
    p = cp.Variable(6)
    model = cp.Problem(OBJECTIVES["entr"](p), CONSTRAINTS["a free total"](p))
    model.solve(cp.CLARABEL)
    assert_allclose(maxent.from_cvxpy(model).solve().p, p.value / p.value.sum(), atol=1e-4)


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
        (lambda p: cp.Minimize(cp.sum(cp.entr(p))), None, "maximise"),
        (lambda p: cp.Minimize(cp.sum(cp.kl_div(Q, p))), None, "second argument"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p)) + cp.sum_squares(p)), None, "not convex"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p) - p**3)), None, "has a power. Only entr"),
        (lambda p: cp.Maximize(cp.min(cp.entr(p))), None, "has min. Only entr"),
        (lambda p: cp.Maximize(cp.sum(cp.entr(p)) + cp.Variable()), None, "nothing bounds it"),
        (
            OBJECTIVES["entr"],
            lambda p: [cp.sum(p) == 1, cp.norm(p) <= 1],
            "Constraint 1 has a norm,",
        ),
        (OBJECTIVES["entr"], lambda p: [cp.max(p) >= 0.5], "Constraint 0 has max,"),
        (OBJECTIVES["entr"], lambda p: [p[0] == cp.Variable(integer=True)], "declared integer"),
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


def test_an_entry_with_no_weight_stays_in_the_domain():
    p = cp.Variable(3)
    model = cp.Problem(cp.Maximize(np.array([1, 1, 0]) @ cp.entr(p)), [cp.sum(p) == 0.5])
    assert model.solve(method="maxent") == pytest.approx(np.log(2))
    assert_allclose(p.value, [0.25, 0.25, 0], atol=1e-12)


def test_entries_that_are_zero_by_declaration_leave_the_duals_finite():
    p = cp.Variable((3, 3), diag=True)
    model = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1])
    model.solve(method="maxent")
    assert model.constraints[0].dual_value == pytest.approx(np.log(3) - 1)


def test_duals_on_an_edge_run_off_together():
    p = cp.Variable(6)
    model = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, X @ p == 6])
    model.solve(method="maxent")
    assert [float(own.dual_value) for own in model.constraints] == [np.inf, -np.inf]


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_the_value_with_one_weight_of_zero(constraints):
    p = cp.Variable(6)
    model = cp.Problem(cp.Maximize((X - 1) @ cp.entr(p)), CONSTRAINTS[constraints](p))
    model.solve(cp.CLARABEL)
    theirs = model.solution.opt_val
    assert model.solve(method="maxent") == pytest.approx(theirs, abs=1e-5)


def test_a_finite_dual_beside_infinite_ones():
    p = cp.Variable(4)
    stated = [cp.sum(p) <= 1, cp.sum(p[1:]) >= 1, np.array([-0.1, -1, 0.1, 0.6]) @ p == 0.3]
    model = cp.Problem(cp.Maximize(np.array([1, 1, 0, 1]) @ cp.entr(p)), stated)
    model.solve(cp.CLARABEL)
    theirs = float(stated[2].dual_value)
    model.solve(method="maxent")
    assert stated[2].dual_value == pytest.approx(theirs, rel=1e-3)
