"""Columns and callables mean the same, whatever type they are stored in or written for."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from maxent import E, solve

DIE = range(1, 7)


def ledger(count, dtype="float64"):
    a, b = np.random.default_rng(0).integers(100, 10**6, (2, count))
    return pd.DataFrame({"a": a / 100, "b": b / 100, "total": (a + b) / 100}).astype(dtype)


@pytest.mark.parametrize(
    "residue",
    [
        lambda d: d.total - d[["a", "b"]].sum(axis=1),
        lambda d: d.total.values - d.a.values - d.b.values,
        lambda d: (d.total - d.a - d.b).abs(),
    ],
)
def test_the_rounding_of_a_callable_that_is_no_tree_tilts_nothing(residue):
    assert_allclose(solve(ledger(200), E(residue) == 0).p, 1 / 200, rtol=1e-12)


def test_a_sparse_matrix_keeps_the_rounding_of_its_type():
    frame = ledger(50_000, "float32")
    three = solve(range(50_000), E(scipy.sparse.csr_array(frame.values)) == [5200, 5100, 10300])
    assert_allclose(three.p, solve(frame, ["E[a] == 5200", "E[b] == 5100"]).p, rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 3, True, False) + (x > 4),
        lambda x: x * 2 if isinstance(x, np.ndarray) else x,
        lambda x: x // 4 + x % 3,
    ],
)
def test_a_callable_has_the_values_that_calling_it_gives(function):
    assert solve(DIE).expect(function) == pytest.approx(function(np.array(DIE)).mean())


def test_sparse_columns_are_ordinary_columns():
    dummies = pd.get_dummies(pd.DataFrame({"g": list("aabc")}), sparse=True)
    assert_allclose(solve(dummies, "P[g_a] == 0.8").p, [0.4, 0.4, 0.1, 0.1])


def test_large_whole_numbers_stay_apart():
    assert solve([10**18, 10**18 + 1, 10**18 + 2]).cdf(10**18) == pytest.approx(1 / 3)


def test_a_prior_by_outcome_finds_each_number_as_it_shows():
    solution = solve(np.arange(0, 1.01, 0.1), prior={k / 10: k + 1 for k in range(11)})
    assert solution.pmf(0.3) == pytest.approx(4 / 66)
