"""The array type and the rounding unit that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
EPS = float(np.finfo(np.float64).eps)
NOISE_MARGIN = 2  # roundings; they are bounds, so real noise stays well inside this
TINY = 1e-300  # keeps a quotient or a logarithm finite where the true figure is zero
