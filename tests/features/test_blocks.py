"""Every kind of block, against the dense matrix that it stands for."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from maxent.features.categorical import Categorical
from maxent.features.crossed import Crossed
from maxent.features.dense import Dense
from maxent.features.shifted import shifted
from maxent.features.sparse import Sparse
from maxent.features.stacked import Stacked


def blocks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 120)) * (rng.random((600, 120)) < 0.1)
    sizes = (3, 5, 40, 2)
    codes = [rng.integers(0, size, 600).astype(np.int8) for size in sizes]
    dummies = np.hstack([np.eye(size)[column] for size, column in zip(sizes, codes, strict=True)])
    crossed = np.hstack([np.repeat(np.eye(20), 30, axis=0), np.tile(np.eye(30), (20, 1))])
    return {
        "dense": (Dense(values + 7, np.full(120, 7.0)), values),
        "sparse": (Sparse(scipy.sparse.csr_array(values)), values),
        "categorical": (Categorical(codes, sizes), dummies),
        "two-way": (Crossed((20, 30), np.ogrid[:20, :30], [20, 30]), crossed),
        "stacked": (
            Stacked([Dense(values[:, :3]), Categorical(codes, sizes)]),
            np.hstack([values[:, :3], dummies]),
        ),
    }


@pytest.mark.parametrize(
    "rows", [slice(0, 600), slice(60, 300), slice(7, 99), np.array([5, 5, 599, 31])], ids=str
)
@pytest.mark.parametrize("kind", blocks())
def test_products(kind, rows, rng):
    block, matrix = blocks()[kind]
    block, matrix = block.rows(rows), matrix[rows]
    vector, weights = rng.normal(size=block.width), rng.random(block.height)
    for found, wanted in (
        (block.dense(), matrix),
        (block.sparse().toarray(), matrix),
        (block.times(vector), matrix @ vector),
        (block.absolute_times(vector), abs(matrix) @ vector),
        (block.transposed_times(weights), weights @ matrix),
        (block.squares(weights), weights @ matrix**2),
        (block.gram(weights), matrix.T * weights @ matrix),
        (block.gram(None), matrix.T @ matrix),
        (block.extremes(), [matrix.min(axis=0), matrix.max(axis=0)]),
    ):
        assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("kind", blocks())
def test_a_shifted_block(kind, rng):
    block, matrix = blocks()[kind]
    shift, vector, weights = rng.random(block.width), rng.random(block.width), rng.random(200)
    block, matrix = shifted(block, shift).rows(slice(7, 207)), matrix[7:207] - shift
    for found, wanted in (
        (block.sparse().toarray(), matrix),
        (block.times(vector), matrix @ vector),
        (block.transposed_times(weights), weights @ matrix),
        (block.squares(weights), weights @ matrix**2),
        (block.gram(weights), matrix.T * weights @ matrix),
        (block.deviations(weights, vector), weights @ abs(matrix - vector)),
        (block.extremes(), [matrix.min(axis=0), matrix.max(axis=0)]),
    ):
        assert_allclose(found, wanted, atol=1e-11)
    assert (block.absolute_times(vector) >= abs(matrix) @ vector - 1e-11).all()
