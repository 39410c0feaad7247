"""How far a computed value can be from what its inputs show, carried through each operation.

A difference of large numbers keeps their rounding, which would otherwise look like variation.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import EPS, LARGEST_EXACT, NOISE_MARGIN, Array

STORED = 2 * EPS  # a float64 column has usually been through a few operations already
NO_ACCIDENT = 1e-6  # a value rounded more finely than this is whole only if it was meant to be
NO_CANCELLATION = 1e-13  # rounding below this share of every value needs no array of its own
PROBE = 4  # roundings; a smaller nudge of an operand could itself be rounded away
GLANCED_VALUES = 64
GRID_DIGITS = 5  # beyond the first, that an even grid may show
GRID_SLACK = 1e-3  # of the last digit shown; a larger departure from it is meant


class Rounding(NamedTuple):
    """A bound of relative·|value| + absolute. With both zero, the value is whole and exact."""

    relative: float = 0.0
    absolute: Any = None  # a number for each outcome

    @property
    def exact(self) -> bool:
        return self.relative == 0 and self.absolute is None

    def of(self, value: Any) -> Any:
        bound = 0.0
        if self.relative:
            bound = self.relative * abs(value)
            bound = bound * ((bound > NO_ACCIDENT) | (value != np.rint(value)))
        return bound if self.absolute is None else bound + self.absolute

    def hides(self, value: Any) -> Any:
        """Whether the value could be zero, but for rounding."""
        return (abs(value) <= NOISE_MARGIN * self.of(value)) & np.isfinite(value)


EXACT = Rounding()


def type_precision(dtype: Any) -> float:
    """The relative rounding of numbers stored in this type."""
    dtype = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
    if dtype.kind in "biu":
        return 0.0
    return float(np.finfo(dtype).eps) / 2 if dtype.kind == "f" and dtype.itemsize < 8 else STORED


def stored_precision(values: Array, dtype: Any) -> float:
    """The same for these values, which have none if they are whole and the type holds them."""
    precision = type_precision(dtype)
    if precision and all((part == np.rint(part)).all() for part in (values.flat[:64], values)):
        return precision * bool(abs(values).max(initial=0) * precision > 1)
    return precision


def of_number(value: float) -> Rounding:
    whole = isinstance(value, int) or (value.is_integer() and Fraction(str(value)) == value)
    return EXACT if whole else Rounding(EPS / 2)


def as_shown(values: Array) -> Array:
    """A column on an even grid as the decimals that it shows; any other as it is.

    np.arange(-1, 1, 0.1) drifts by the rounding of its ends, so its zero is -2e-16.
    """
    some = values[:: len(values) // GLANCED_VALUES + 1]
    with np.errstate(all="ignore"):
        size, eps = abs(some).max(initial=0), np.finfo(values.dtype).eps
        decimals = np.round(
            some.astype(float), GRID_DIGITS - int(np.nan_to_num(np.log10(size), posinf=0, neginf=0))
        ).astype(values.dtype)
        if not 0 < abs(some - decimals).max(initial=0) <= len(values) * eps * size:
            return values
        grid, back = np.unique(values, return_inverse=True)
        steps, drift = np.diff(grid.astype(float)), len(grid) * eps * size
        if len(grid) < 3 or not np.ptp(steps) <= drift < (step := steps.mean()):
            return values
        first = max(-int(np.floor(np.log10(abs(step)))), 0)
        for digits in range(first, first + GRID_DIGITS):
            shown = np.round(grid.astype(float), digits).astype(values.dtype)
            if abs(shown - grid).max() <= min(drift, GRID_SLACK * 0.1**digits):
                ends = [end for end in (0, -1) if shown[end] == 0]  # 1e-15 keeps a logarithm finite
                shown[ends] = grid[ends]
                return np.asarray(shown[back])
    return values


def propagated(
    op: str,
    values: Sequence[Any],
    roundings: Sequence[Rounding],
    result: Any,
    apply: Callable[..., Any],
) -> Rounding:
    """The rounding of `result`, which is `apply(op, values)`."""
    if op in ("neg", "abs"):
        return roundings[0]
    if op == "when":
        relative, absolute = roundings[1]
        return Rounding(relative, None if absolute is None else apply(op, [values[0], absolute]))
    if all(rounding.exact for rounding in roundings):
        whole = op in ("+", "*", "min", "max") or (op == "^" and np.all(values[1] >= 0))
        if whole and not is_large(result):
            return EXACT
        if op != "+":
            return Rounding(EPS)
    if all(rounding.absolute is None for rounding in roundings):
        if op in ("*", "/"):
            return Rounding(roundings[0].relative + roundings[1].relative + EPS / 2)
        if op == "sqrt" or (op == "^" and np.ndim(values[1]) == 0):
            power = abs(float(values[-1])) if op == "^" else 1
            return Rounding(roundings[0].relative * power + EPS)
    bounds = [rounding.of(value) for rounding, value in zip(roundings, values, strict=True)]
    if op == "+":
        absolute = sum(bounds)
        if len(values) > 2:  # the partial sums are rounded too, unless every term is whole
            sizes = (len(values) - 2) * sum(map(abs, values))
            absolute = absolute + (absolute > 0) * EPS / 2 * sizes
    else:
        absolute = 0.0
        for at, bound in enumerate(bounds):
            if np.any(bound) and not (op == "^" and at and np.ndim(bound) == 0):
                nudged = values[at] + (-PROBE if op == "min" else PROBE) * bound
                change = abs(apply(op, [*values[:at], nudged, *values[at + 1 :]]) - result)
                absolute = absolute + np.where(change < np.inf, change / PROBE, 0.0)
    ratio = float(np.fmax.reduce(np.ravel(absolute / abs(result)), initial=0.0))
    return Rounding(EPS + ratio) if ratio <= NO_CANCELLATION else Rounding(EPS, absolute)


def is_large(value: Any) -> bool:
    return bool(np.fmax.reduce(np.ravel(abs(value)), initial=0.0) >= LARGEST_EXACT)
