"""Tables of every size, since the method depends on it, against planted answers and zeros."""

import numpy as np
import pandas as pd
import pytest

from maxent import InfeasibleError, fit_table

PAIRS = (0, 1), (0, 2), (1, 2)


def sums(table, axes):
    return table.sum(tuple(at for at in range(table.ndim) if at not in axes), keepdims=True)


def margins_of(table, kept):
    return {axes: sums(table, axes).squeeze() for axes in kept}


def planted(shape, kept, unevenness=1):
    """A seed, and its scaling along the margins, which is therefore the answer."""
    generator = np.random.default_rng(0)
    answer = seed = np.exp(unevenness * generator.normal(size=shape))
    for axes in kept:
        answer = answer * generator.gamma(2, size=sums(seed, axes).shape)
    return seed, answer


@pytest.mark.parametrize(
    ("shape", "kept", "unevenness"),
    [
        ((7, 9), ((0,), (1,)), 1),
        ((400, 300), ((0,), (1,)), 5),
        ((30, 20, 12), PAIRS, 1),
        ((70, 60, 50), PAIRS, 2),
        ((40, 6, 2, 3, 4), ((0, 1, 2), (0, 3), (0, 4), (1, 2, 3, 4)), 3),
    ],
)
def test_a_planted_scaling_is_found(shape, kept, unevenness):
    seed, answer = planted(shape, kept, unevenness)
    fitted = fit_table(seed, margins_of(answer, kept))
    assert fitted.solution.status == "optimal"
    np.testing.assert_allclose(fitted.table, answer, 1e-6)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_series_is_fitted_as_its_grid(shuffled):
    seed, answer = planted((12, 11, 10), PAIRS)
    index = pd.MultiIndex.from_product(
        [[f"L{at:02}" for at in range(n)] for n in seed.shape], names=list("abc")
    )
    seed, answer = pd.Series(seed.ravel(), index), pd.Series(answer.ravel(), index)
    seed = seed.sample(frac=1, random_state=0) if shuffled else seed
    margins = {tuple(own): answer.groupby(list(own)).sum() for own in ("ab", "ac", "bc")}
    pd.testing.assert_series_equal(fit_table(seed, margins).table, answer[seed.index], rtol=1e-7)


@pytest.mark.parametrize(("size", "digits"), [(10, 9), (20, 6), (40, 9), (200, 0), (200, 9)])
def test_equal_margins_leave_a_triangle_only_its_diagonal(size, digits):
    totals = np.rint(10 ** np.random.default_rng(0).uniform(0, digits, size))
    fitted = fit_table(np.triu(np.ones((size, size))), {0: totals, 1: totals})
    assert fitted.solution.status == "boundary"
    np.testing.assert_allclose(fitted.table, np.diag(totals), 1e-8)


@pytest.mark.parametrize("others", [1e3, 1e9])
def test_a_small_conflict_among_large_totals(others):
    seed, (rows, columns) = np.ones((100, 100)), np.full((2, 100), others)
    seed[0, 1:], rows[0], columns[:2] = 0, 2, (1, others + 1)
    with pytest.raises(InfeasibleError) as refusal:
        fit_table(seed, {0: rows, 1: columns})
    assert len(refusal.value.conflict) == 2


@pytest.mark.parametrize("size", [6, 36])
def test_three_pairs_that_empty_two_corners(size):
    halves = (np.indices((size,) * 3) * 2 // size).sum(axis=0)
    answer = (halves % 3 > 0) * np.random.default_rng(1).integers(1, 9, (size, size, 1))
    fitted = fit_table(np.ones(answer.shape), margins_of(answer, PAIRS))
    assert fitted.solution.status == "boundary"
    np.testing.assert_allclose(fitted.table, answer, 1e-8)
