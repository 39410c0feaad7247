"""Rounding is not information, and a number means what it shows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent import E, Integers, Interval, P, solve

ROUTES = pytest.mark.parametrize("method", ["cvxpy", "newton"])


@pytest.fixture
def ledger(rng):
    frame = pd.DataFrame(np.exp(rng.normal(4, 2, (40, 2))).round(2), columns=["net", "tax"])
    return frame.assign(gross=(frame.net + frame.tax).round(2))


@ROUTES
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "identity", ["E[gross] == E[net] + E[tax]", E(lambda d: d.gross - d.net - d["tax"]) == 0]
)
def test_an_identity_that_holds_to_the_cent_tilts_nothing(ledger, identity, dtype, method):
    solution = solve(ledger.astype(dtype), identity, method=method)
    assert_allclose(solution.p, 1 / 40, rtol=1e-13)
    assert solution.redundant == [0] and solution.eta.iloc[0] == 0


def test_a_cent_is_not_rounding(ledger):
    ledger.loc[:3, "gross"] += 0.01
    assert solve(ledger, "E[gross] == E[net] + E[tax]").boundary.emptied == 4


@ROUTES
@pytest.mark.parametrize("rows", [60, 50_000])
def test_single_precision_shares_are_dependent(rows, method, rng):
    shares, wanted = rng.dirichlet([2, 3, 4], rows), [0.25, 0.35, 0.4]
    method = "newton" if rows > 100 else method
    found = solve(range(rows), E(shares.astype("float32")) == wanted, method=method)
    assert found.redundant == [2]
    assert_allclose(found.p, solve(range(rows), E(shares[:, :2]) == wanted[:2]).p, rtol=1e-5)


def test_many_problems_on_dependent_single_precision_features(rng):
    shares, wanted = rng.dirichlet([2, 3, 4], 60), [0.25, 0.35, 0.4]
    many = maxent.solve_many(range(60), shares.astype("float32"), [wanted])
    assert_allclose(many.p[0], solve(range(60), E(shares[:, :2]) == wanted[:2]).p, rtol=1e-5)


@pytest.mark.parametrize(
    ("constraints", "p"),
    [
        ("E[x - 100] == 0.3", [0, 0, 1]),
        ("E[x] + 1000 == 1100.1", [1, 0, 0]),
        (["E[x] == 100.25", "Var[x] == 0.0025"], [0, 0.5, 0.5]),
    ],
)
def test_an_edge_survives_a_subtraction(constraints, p):
    assert_allclose(solve([100.1, 100.2, 100.3], constraints).p, p, rtol=1e-11, atol=0)


@pytest.mark.parametrize("support", [range(1, 30), Integers(0), Interval(0)], ids=str)
@pytest.mark.parametrize("identity", ["E[(x + 0.46) - x] == 0.46", "E[x / 2.7 * 2.7] == E[x]"])
def test_an_identity_changes_no_other_multiplier(support, identity):
    found = solve(support, ["E[x] == 3", identity]).eta_values
    assert_allclose(found, [solve(support, "E[x] == 3").eta_values[0], 0], rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("tenths", [-7, 0, 3, 9])
def test_a_decimal_grid_holds_its_decimals(tenths, dtype):
    fair, x = solve(np.arange(-1, 1.01, 0.1).astype(dtype)), tenths / 10
    counts = fair.pmf(x), fair.cdf(x), fair.expect(f"x < {x}"), fair.expect(lambda v: v >= x)
    assert_allclose(np.multiply(counts, 21), [1, tenths + 11, tenths + 10, 11 - tenths])


def test_a_tiny_first_value_is_not_taken_for_zero():
    assert solve(np.linspace(1e-20, 1, 11)).expect("x > 0") == pytest.approx(1)


def test_two_spellings_of_a_number_are_one_outcome():
    assert solve([0.3, 0.1 * 3, 0.5, 0.7]).pmf(0.3) == pytest.approx(0.5)


@pytest.mark.parametrize("test", ["id == 100000000000000001", "id - 10^17 == 1", "id + 1 == next"])
def test_long_whole_numbers_compare_exactly(test):
    frame = pd.DataFrame({"id": 10**17 + np.arange(4), "next": 10**17 + 2})
    assert_allclose(solve(frame, f"P[{test}] == 0.7").p, [0.1, 0.7, 0.1, 0.1])


@pytest.mark.parametrize(
    "square",
    [lambda d: d.k * d.k, lambda d: d.k.to_numpy() ** 2, lambda d: d.k.to_numpy() ** 12 / d.k**10],
)
def test_a_callable_cannot_overflow_a_column(square):
    k = np.arange(1, 101)
    assert solve(pd.DataFrame({"k": k.astype("int8")})).expect(square) == pytest.approx(3383.5)


@pytest.mark.parametrize(
    "condition",
    [lambda d: d.k & 1, lambda d: d.k.astype(str) == "1", lambda d: (d.y > 2) + (d.y > 1)],
)
def test_a_callable_keeps_numpys_own_rules(condition):
    frame = pd.DataFrame({"k": [0, 1, 2], "y": [np.nan, 3, 0]})
    assert_allclose(solve(frame, P(condition) == 0.5).p, [0.25, 0.5, 0.25])


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_covariates_that_only_rounding_tells_apart(estimand, dtype, rng):
    frame = pd.DataFrame(rng.dirichlet([2, 3, 4], 300), columns=list("abc")).astype(dtype)
    frame = frame.assign(one=frame.a + frame.b + frame.c, t=rng.random(300) < 0.2 + frame.a / 2)
    few, more = (
        maxent.balance(frame, "t", c, estimand=estimand) for c in (["a", "b"], [*"abc", "one"])
    )
    assert_allclose(more.weights, few.weights, rtol=1e-5 if dtype == "float32" else 1e-9)
