"""The array type and the rounding unit that every layer shares."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
EPS = float(np.finfo(np.float64).eps)
LARGEST_EXACT = 2**53  # beyond it, float64 skips whole numbers
NOISE_MARGIN = 2  # roundings; they are bounds, so real noise stays well inside this
TINY = 1e-300  # keeps a quotient or a logarithm finite where the true figure is zero
HUGE = 1e300  # stands for an infinity that must survive one more operation
ROUNDOFF = 1e-12  # of its terms: the most that a long chain of float64 arithmetic leaves


def zeroed(values: Any, floor: Any) -> Any:
    """With what is smaller than `floor` as exactly zero."""
    return np.where(np.abs(values) < floor, 0.0, values)[()]


def scaled_columns(matrix: Array) -> Array:
    """Each over its largest size."""
    return np.asarray(matrix / (abs(matrix).max(axis=0) + TINY))


def in_the_limit(finite: Array, ways: Sequence[Array]) -> Array:
    """After running off along each way, the first of them fastest."""
    for way in ways[::-1]:
        finite = np.where(way, np.copysign(np.inf, way), finite)
    return finite
