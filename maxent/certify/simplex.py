"""The simplex method with its basis in rational numbers, for a few targets of any scale.

Pricing is in floating point, and takes an outcome only when it gains more than its rounding.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from maxent.arrays import EPS, TINY, Array
from maxent.certify.hull import Hull, LinearProgramError
from maxent.core.program import Targets

MOST_PIVOTS = 2000


def _exact(values: Any) -> Array:
    return np.array([Fraction(float(value)) for value in values], dtype=object)


class Simplex:
    """Each bound is a row, which a shortfall and an excess make an equation.

    Those two are the variables 0, 1, ... of the basis, and outcomes come after them.
    """

    def __init__(self, hull: Hull, targets: Targets, kept: Array, units: Array) -> None:
        self.hull, lower, upper = hull, targets.lower, targets.upper
        rows = [(k, b) for k in kept for b in {lower[k], upper[k]} if np.isfinite(b)]
        self.features = np.array([k for k, _ in rows], dtype=np.intp)
        bounds, size = np.array([b for _, b in rows]), len(rows)
        self.slacks = np.hstack([np.eye(size + 1, size), -np.eye(size + 1, size)])
        missed = np.concatenate([bounds == lower[self.features], bounds == upper[self.features]])
        self.miss_costs = missed / np.tile(units[self.features], 2)
        # The first outcome takes all the probability, and the slacks make up the rest.
        first = _exact(self._outcomes()[0, self.features])
        signs = np.where(_exact(bounds) >= first, 1, -1)
        self.basis = [*(np.arange(size) + size * (signs < 0)), 2 * size]
        self.inverse = np.diag(_exact([*signs, 1]))
        self.inverse[:size, size] = -signs * first
        self.values = self.inverse @ _exact([*bounds, 1])

    def _outcomes(self) -> Array:
        return np.asarray(self.hull.columns.features.toarray())

    def nearest(self) -> tuple[Array, Array]:
        """p with the least total miss, and the prices of the features there."""
        return self._minimise(self.miss_costs, np.zeros(len(self.hull.scale)), self.miss_costs < 0)

    def furthest(self, heading: Array) -> tuple[Array, Array]:
        """p with the greatest E[heading·φ], and prices. What `nearest` missed stays missed."""
        self.nearest()
        missing = self.miss_costs > 0
        self.values[[at < len(missing) and missing[at] for at in self.basis]] = Fraction(0)
        return self._minimise(self.miss_costs * 0, heading, missing)

    def _minimise(self, slack_costs: Array, heading: Array, barred: Array) -> tuple[Array, Array]:
        count, outcomes = len(slack_costs), self._outcomes()
        for _ in range(MOST_PIVOTS):
            rows = np.vstack([outcomes[:, self.features].T, np.ones(len(outcomes))])
            columns = np.hstack([self.slacks, rows])
            costs = np.append(slack_costs, -outcomes @ heading)
            duals = (_exact(costs[self.basis]) @ self.inverse).astype(float)
            gains = (duals @ columns - costs) / (abs(duals) @ abs(columns) + abs(costs) + TINY)
            gains[:count][barred] = gains[self.basis] = 0.0
            if gains.max() > 4 * EPS * len(duals):
                self._pivot(int(gains.argmax()), columns[:, gains.argmax()], barred)
                continue
            prices = heading + np.bincount(self.features, duals[:-1], len(heading))
            if not self.hull.columns.grow(prices, -duals[-1]):
                p = np.zeros(count + len(outcomes))
                p[self.basis] = self.values.astype(float)
                return p[count:], prices
            outcomes = self._outcomes()
        raise LinearProgramError("The simplex method did not end.")

    def _pivot(self, entering: int, column: Array, barred: Array) -> None:
        change = self.inverse @ _exact(column)
        held = [at < len(barred) and barred[at] for at in self.basis]
        limits = [row for row, rate in enumerate(change) if rate > 0 or (rate and held[row])]
        row = min(limits, key=lambda at: (self.values[at] / change[at], self.basis[at]))
        line, value = self.inverse[row] / change[row], self.values[row] / change[row]
        self.inverse = self.inverse - np.outer(change, line)
        self.values = self.values - change * value
        self.inverse[row], self.values[row], self.basis[row] = line, value, entering
