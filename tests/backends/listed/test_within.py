import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import maxent
from maxent import InfeasibleError, ProblemError, solve


@pytest.fixture
def rows(rng):
    """Uneven groups, in no order."""
    case = rng.permutation(np.arange(30).repeat(rng.integers(1, 6, 30)))
    columns = {name: rng.normal(size=len(case)) for name in "xy"}
    return pd.DataFrame({"case": case, **columns, "h": rng.uniform(0.5, 2, len(case))})


def planted(rows, eta):
    weights = rows.h * np.exp(rows[["x", "y"]] @ eta)
    shares = rows.h.groupby(rows.case).transform("sum") / rows.h.sum()
    p = (shares * weights / weights.groupby(rows.case).transform("sum")).to_numpy()
    return p, [f"E[{name}] == {p @ rows[name]!r}".replace("np.float64", "") for name in "xy"]


@pytest.mark.parametrize("method", ["cvxpy", "newton"])
def test_a_planted_logit(rows, method):
    p, constraints = planted(rows, [0.8, -1.5])
    found = solve(rows, constraints, prior="h", within="case", method=method)
    assert_allclose(found.eta, [0.8, -1.5])
    assert_allclose(found.p, p)
    levels = found.log_partitions[rows.case].to_numpy()
    assert_allclose(rows.h * np.exp(rows[["x", "y"]] @ found.eta_values - levels), p)
    assert_allclose(found.pmf(rows), p)


def test_cvxpy_s_own_duals_are_the_coefficients(rows):
    found = solve(rows, planted(rows, [0.8, -1.5])[1], prior="h", within="case", method="cvxpy")
    assert_allclose(found.cvxpy.eta, [0.8, -1.5], rtol=1e-3)
    assert found.cvxpy.form_error < 1e-4


@pytest.mark.parametrize("in_order", [False, True])
def test_groups_may_lie_across_partitions(rows, in_order):
    rows = rows.sort_values("case", ignore_index=True) if in_order else rows
    p, constraints = planted(rows, [0.8, -1.5])
    found = solve(dd.from_pandas(rows, npartitions=4), constraints, prior="h", within="case")
    assert_allclose(found.p.compute(), p)


def test_it_is_a_margin_on_the_groups(rows):
    shares = rows.case.value_counts(normalize=True).to_dict()
    views = ["E[x] >= 0.3", "E[y] == 0.4 +- 0.05"]
    for bounds in (None, (0.3, 2)):
        margined = solve(rows, [*views, maxent.margin("case", shares)], ratio_bounds=bounds)
        assert_allclose(solve(rows, views, within="case", ratio_bounds=bounds).p, margined.p, 1e-7)


def test_the_edge_and_beyond_it(rows):
    best = rows.x.groupby(rows.case).transform("max")
    edge = solve(rows, maxent.E("x") == best.mean(), within="case")
    assert edge.status == "boundary" and ((edge.p > 0) == (rows.x == best)).all()
    problem = maxent.Problem(rows, maxent.E("x") == best.mean() + 0.01, within="case")
    with pytest.raises(InfeasibleError, match="each group keeps its share") as caught:
        problem.solve()
    assert caught.value.ranges["greatest"].item() == pytest.approx(best.mean())
    assert f"that mean is {best.mean():.6g}" in " ".join(problem.explain().text().split())


def test_a_feature_that_is_constant_in_each_group_is_implied(rows):
    found = solve(rows, [maxent.E("case") == rows.case.mean(), "E[x] == 0.3"], within="case")
    assert found.redundant == [0] and found.eta_values[0] == 0


def test_scores_far_apart_between_groups(rng):
    x = rng.normal(size=(20, 3))
    p = special.softmax(2 * x, axis=1).ravel() / 20
    table = pd.DataFrame(
        {"x": (x + 1000 * np.arange(20)[:, None]).ravel(), "g": np.arange(60) // 3}
    )
    assert_allclose(solve(table, maxent.E("x") == p @ table.x, within="g").p, p, rtol=1e-7)


def test_the_derivation_reaches_the_logit_and_its_program_runs(rows):
    rows = rows[rows.case < 12]
    derivation = solve(rows, planted(rows, [0.8, -1.5])[1], prior="h", within="case").explain()
    exec(derivation.code, names := {})
    assert_allclose(names["eta"], [0.8, -1.5], rtol=1e-3)
    assert "to h(z) exp(η₁ x + η₂ y). This is the logit" in " ".join(derivation.text().split())


def test_a_solution_on_a_table_has_a_formula_at_new_rows(rows):
    found, new = solve(rows, "E[x] == 0.3"), pd.DataFrame({"x": [0, 9]})
    assert_allclose(found.pmf(new), np.exp(found.eta_values * new.x - found.log_partition))
    with pytest.raises(ProblemError, match="no column 'x'"):
        found.pmf(new.rename(columns={"x": "z"}))
    with pytest.raises(ProblemError, match="no group 99"):
        solve(rows, "E[x] == 0.3", within="case").pmf(new.assign(case=99))


def test_bad_groups(rows):
    with pytest.raises(ProblemError, match="group is missing"):
        solve(rows.assign(case=rows.case.where(rows.case > 0)), within="case")
    with pytest.raises(ProblemError, match="can be listed"):
        solve(maxent.Interval(0, 1), within="x")
