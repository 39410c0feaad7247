"""The dual for quadratic features on the whole of ℝᵈ, where A(η) has a closed form."""

from dataclasses import dataclass

import numpy as np

from maxent.arrays import ROUNDOFF, TINY, Array
from maxent.core.dual import Detail, Point
from maxent.core.program import Targets
from maxent.core.tolerances import EDGE, SUM_ROUNDING


def normal_of(form: Array) -> tuple[float, Array, Array]:
    """log ∫ exp(zᵀMz), and the mean and covariance. Raises LinAlgError if it is infinite."""
    factor = np.linalg.cholesky(-2 * form[:-1, :-1])
    if (factor.diagonal() ** 2 < -2 * EDGE * form.diagonal()[:-1]).any():
        raise np.linalg.LinAlgError("singular, but for rounding")
    inverse = np.linalg.inv(factor)
    covariance = inverse.T @ inverse
    mean = 2 * covariance @ form[:-1, -1]
    log_volume = len(mean) / 2 * np.log(2 * np.pi) - np.log(factor.diagonal()).sum()
    return float(form[-1, -1] + mean @ form[:-1, -1] + log_volume), mean, covariance


def quadratic_moments(forms: Array, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """E and Cov of quadratic forms under a normal."""
    z = np.append(mean, 1.0)
    slopes, curved = forms[:, :-1] @ z, forms[:, :-1, :-1] @ covariance
    flat, turned = (a.reshape(len(forms), len(mean) ** 2) for a in (curved, curved.swapaxes(1, 2)))
    means = forms @ z @ z + np.trace(curved, axis1=1, axis2=2)
    return means, 2 * flat @ turned.T + 4 * slopes @ covariance @ slopes.T


@dataclass(eq=False)
class NormalDual:
    forms: Array
    prior: Array
    targets: Targets
    count: int = 1
    gram_cost: float = 1.0
    entries_per_row: float = 1.0
    density: float = 0.0

    def exponent(self, eta: Array) -> Array:
        return np.asarray(self.prior + np.tensordot(eta, self.forms, 1))

    def at(self, point: Array, detail: Detail | None) -> Point:
        try:
            value, mean, covariance = normal_of(self.exponent(point))
        except np.linalg.LinAlgError:
            return Point(np.inf, np.zeros(len(point)))
        return Point(value, *quadratic_moments(self.forms, mean, covariance))

    def root(self, point: Array, gradient: Array) -> None:
        return None

    def noise(self, gradient: Array, variances: Array) -> Array:
        return variances * 0

    def lowest(self) -> float:
        return -400.0 * len(self.prior)  # the entropy when every variance underflows

    def start(self) -> Array:
        """Press down on every feature that is a sum of squares, if its target allows."""
        eta = np.zeros(len(self.forms))
        for at, form in enumerate(self.forms):
            values = np.linalg.eigvalsh(form[:-1, :-1])
            for sign, bound in ((1, self.targets.upper[at]), (-1, self.targets.lower[at])):
                convex = (sign * values).min() >= -ROUNDOFF * abs(values).max()
                if values.any() and convex and np.isfinite(bound):
                    eta[at] = -sign / (2 * abs(bound - form[-1, -1]) or 1.0)
        return eta

    def loose(self) -> Array:
        """Directions, a column each, along which neither the prior nor any feature bends."""
        blocks = np.array([*self.forms, self.prior])[:, :-1, :-1]
        rows = blocks.reshape(-1, blocks.shape[1])
        rows = rows / (abs(rows).max(axis=1, keepdims=True) + TINY)
        units = np.where(rows.any(axis=0), abs(rows).max(axis=0), 1.0)
        _, sizes, axes = np.linalg.svd(rows / units, full_matrices=False)
        return np.asarray((axes[sizes <= EDGE * sizes[0]] / units).T)

    def refutes(self, eta: Array) -> bool:
        """Whether η, or the one square that dominates it, shows that no density can do."""
        if not np.isfinite(eta).all():
            return False
        steepest = np.linalg.eigh(np.tensordot(eta, self.forms, 1))[1][:, 0]
        entries = self.forms.reshape(len(eta), -1)[:, :-1].T
        square = np.linalg.lstsq(entries, -np.outer(steepest, steepest).ravel()[:-1])[0]
        return self._stays_below(eta) or self._stays_below(square * (abs(square) > ROUNDOFF))

    def _stays_below(self, eta: Array) -> bool:
        """Whether η·φ is nowhere above what the targets demand."""
        eta = eta * (self.targets.softness == 0)
        form = np.tensordot(eta, self.forms, 1)
        form[-1, -1] -= eta @ self.targets.pressed(eta)
        if not (eta.any() and np.isfinite(form).all()):
            return False
        sizes = abs(form.diagonal())
        scale = np.sqrt(np.where(sizes > SUM_ROUNDING * sizes.max(), sizes, sizes.max()) + TINY)
        return bool(np.linalg.eigvalsh(form / scale / scale[:, None])[-1] <= EDGE)
