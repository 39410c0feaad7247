"""Two distributions on the same outcomes: their mixture, and the divergence between them."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.distribution import Distribution
from maxent.backends.factored.distribution import FactoredDistribution
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.errors import ConvergenceError, ProblemError
from maxent.language.tree import Given, Node
from maxent.supports.columns import as_floats


def mixed(first: Distribution, second: Distribution, share: float) -> Distribution:
    """`share` of the first, and the rest of the second."""
    if share in (0, 1):
        return first if share else second
    if not (isinstance(first, FiniteDistribution) and isinstance(second, FiniteDistribution)):
        return Mixture(first, second, share)
    logs = partial(_mixed_logs, first, second, share)
    return FiniteDistribution(first.outcomes, share * first.p + (1 - share) * second.p, logs)


def _mixed_logs(first: FiniteDistribution, second: FiniteDistribution, share: float) -> Array:
    return np.asarray(np.logaddexp(np.log(share) + first.log_p, np.log1p(-share) + second.log_p))


class Mixture(Distribution):
    def __init__(self, first: Distribution, second: Distribution, share: float) -> None:
        self.parts, self.shares = (first, second), (share, 1 - share)
        self.names, self.lone = first.names, first.lone
        self.continuous, self.listed = first.continuous, first.listed

    def _mixed(self, first: Any, second: Any) -> Any:
        return self.shares[0] * first + self.shares[1] * second

    def _log_mixed(self, first: Any, second: Any) -> Any:
        return np.logaddexp(first + np.log(self.shares[0]), second + np.log(self.shares[1]))

    @property
    def numeric_names(self) -> Sequence[str]:
        return self.parts[0].numeric_names

    @property
    def probabilities(self) -> Any:
        return self._mixed(*(part.probabilities for part in self.parts))

    @property
    def ends(self) -> tuple[float, float]:
        return self.parts[1].ends

    def marginal(self, names: Sequence[str]) -> pd.Series:
        return self._mixed(*(part.marginal(names) for part in self.parts))

    def average(self, node: Node) -> Any:
        return self.averages([node])[0]

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        return [*map(self._mixed, *(part.averages(nodes) for part in self.parts))]

    def log_density(self, points: Any) -> Any:
        return self._log_mixed(*(part.log_density(points) for part in self.parts))

    def tail(self, points: Any, *, upper: bool) -> Any:
        return self._mixed(*(part.tail(points, upper=upper) for part in self.parts))

    def far_log_tail(self, point: float, *, upper: bool) -> float:
        return float(self._log_mixed(*(part.log_tail(point, upper=upper) for part in self.parts)))

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        """Each lies between those of the two parts."""
        from scipy.optimize.elementwise import find_root

        levels = as_floats(levels)
        low, high = np.sort(
            [np.ravel(part.quantiles(levels, upper=upper)) for part in self.parts], 0
        )
        open_ = np.flatnonzero(low < high)

        def excess(x: Array, level: Array) -> Any:
            return (self.tail(x, upper=upper) / level - 1) * (-1 if upper else 1)

        if self.continuous and len(open_):
            found = find_root(excess, (low[open_], high[open_]), args=(levels.ravel()[open_],))
            if not found.success.all():
                raise ConvergenceError("A quantile of the blend did not settle.")
            high[open_] = found.x
        while not self.continuous and len(open_ := np.flatnonzero(low < high)):
            middle = np.floor(low[open_] / 2 + high[open_] / 2)
            reached = excess(middle, levels.ravel()[open_]) >= 0
            low[open_], high[open_] = np.where(
                reached, [low[open_], middle], [middle + 1, high[open_]]
            )
        return high.reshape(levels.shape)[()]

    def draw(self, count: int, generator: np.random.Generator) -> Any:
        first = generator.binomial(count, self.shares[0])
        parts = [
            part.draw(n, generator)
            for part, n in zip(self.parts, (first, count - first), strict=True)
        ]
        order = generator.permutation(count)
        if isinstance(parts[0], pd.DataFrame):
            return pd.concat(parts).take(order).reset_index(drop=True)
        return np.concatenate(parts)[order]

    def frame(self) -> pd.DataFrame:
        if self.listed:
            raise ProblemError("This needs the outcomes in memory. With Dask, use p and expect(f).")
        frame = self.parts[0].frame()
        frame[frame.columns[-1]] = np.exp(self.log_density(frame))
        return frame

    @cached_property
    def entropy(self) -> float:
        _require_sum(self)
        return -float(self.average(Given(self.log_density, opaque=True)))


def _require_sum(blend: Distribution) -> None:
    if any(isinstance(part, FactoredDistribution) for part in getattr(blend, "parts", ())):
        raise ProblemError(
            "A blend is not a product of small tables, so its entropy and divergence need the "
            "outcomes listed, and these are too many. Average its logpmf over rvs()."
        )


def divergence(own: Distribution, other: Distribution) -> float:
    """KL(own ‖ other); NaN if they are not on the same outcomes."""
    if isinstance(own, FiniteDistribution) and isinstance(other, FiniteDistribution):
        used, alike = own.p > 0, len(own.p) == len(other.p)
        return (
            max(float(own.p[used] @ (own.log_p[used] - other.log_p[used])), 0.0)
            if alike
            else np.nan
        )
    if own.listed != other.listed or own.names != other.names:
        return np.nan
    if isinstance(own, FactoredDistribution) and isinstance(other, FactoredDistribution):
        return own.divergence_from(other)
    _require_sum(own)
    logs = Given(lambda x: np.nan_to_num(own.log_density(x) - other.log_density(x)), opaque=True)
    return max(float(own.average(logs)), 0.0)
