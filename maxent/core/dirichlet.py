"""The dual for logarithms of shares, where A(η) is that of a Dirichlet."""

from dataclasses import dataclass

import numpy as np
import scipy

from maxent.arrays import ROUNDOFF, Array
from maxent.core.dual import Detail, Point
from maxent.core.program import Targets


def log_moments(alpha: Array) -> Point:
    """log B(α), and the mean and covariance of the logarithms of the shares."""
    special, total = scipy.special, alpha.sum()
    level = float(special.gammaln(alpha).sum() - special.gammaln(total))
    covariance = np.diag(special.polygamma(1, alpha)) - special.polygamma(1, total)
    return Point(level, special.digamma(alpha) - special.digamma(total), covariance)


@dataclass(eq=False)
class DirichletDual:
    """Each of `forms`, and `prior`, has a coefficient for each logarithm and then a constant."""

    forms: Array
    prior: Array
    targets: Targets
    count: int = 1
    gram_cost: float = 1.0
    entries_per_row: float = 1.0
    density: float = 0.0

    def alpha(self, eta: Array) -> Array:
        return np.asarray(1 + (self.prior + eta @ self.forms)[:-1])

    def at(self, point: Array, detail: Detail | None) -> Point:
        if not (alpha := self.alpha(point)).min() > 0:
            return Point(np.inf, point * 0)
        (level, means, covariance), slopes = log_moments(alpha), self.forms[:, :-1]
        level += self.prior[-1] + point @ self.forms[:, -1]
        return Point(level, slopes @ means + self.forms[:, -1], slopes @ covariance @ slopes.T)

    def root(self, point: Array, gradient: Array) -> None:
        return None

    def noise(self, gradient: Array, variances: Array) -> Array:
        return variances * 0

    def lowest(self) -> float:
        return -400.0 * len(self.prior)

    def refutes(self, eta: Array) -> bool:
        """Whether η·φ is below what the targets demand even at its peak."""
        eta = eta * (self.targets.softness == 0)
        *weights, constant = eta @ self.forms
        own = np.array(weights)
        best = scipy.special.xlogy(own, own / own.sum()).sum() if own.any() else 0.0
        return bool(
            own.min() >= 0
            and best + constant - eta @ self.targets.pressed(eta) < -ROUNDOFF * abs(best)
        )
