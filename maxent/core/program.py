"""The problem that every feature of maxent compiles to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.arrays import EPS, Array
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows, Rows
from maxent.features.stacked import side_by_side

SMALL_ENTRIES = 100_000  # up to here the features are copied, densely and centred
SURVEYED_ROWS = 512
FAR_OFFSET = 8  # in ranges; a nearer origin is not worth a subtraction in every pass
TARGET_ULPS = 4


@dataclass(frozen=True, eq=False)
class Targets:
    """lower ≤ E[φ] ≤ upper, stored relative to `origin`, as the features are.

    A positive `softness` s² turns a miss into the penalty miss² / (2s²). The arrays may have a
    leading axis, one entry a problem.
    """

    lower: Array
    upper: Array
    softness: Array
    origin: Array

    @classmethod
    def of(cls, lower: Array, upper: Array, softness: Array | None = None) -> "Targets":
        zeros = np.zeros(lower.shape)
        return cls(lower, upper, zeros if softness is None else softness, zeros)

    @cached_property
    def equal(self) -> Array:
        return np.asarray(self.lower == self.upper)

    @cached_property
    def all_equal(self) -> bool:
        return bool(self.equal.all())

    @property
    def centres(self) -> Array:
        """A natural origin for each feature: its bound, or the smaller of two."""
        if self.all_equal:
            return self.lower
        bound = np.where(abs(self.lower) < abs(self.upper), self.lower, self.upper)
        return np.where(np.isfinite(bound), bound, 0.0)

    @cached_property
    def bounded(self) -> Array:
        return np.asarray(np.isfinite(self.lower) | np.isfinite(self.upper))

    @property
    def hard(self) -> Array:
        """The positions of the targets that must be met."""
        return np.flatnonzero((self.softness == 0) & self.bounded)

    @cached_property
    def any_soft(self) -> bool:
        return bool(self.softness.any())

    def pressed(self, eta: Array) -> Array:
        """The bound that each multiplier presses on: the lower if positive, else the upper."""
        if self.all_equal:
            return self.lower
        return np.where(eta > 0, self.lower, np.where(eta < 0, self.upper, 0.0))

    def nearest(self, values: Array) -> Array:
        if self.all_equal:
            return self.lower
        return np.asarray(np.minimum(np.maximum(values, self.lower), self.upper))

    def resolution(self, values: Array) -> Array:
        """How finely float64 can state a target near these values."""
        return np.asarray(TARGET_ULPS * EPS * np.abs(self.origin + values))

    def is_edge(self, eta: Array) -> bool:
        """Whether rounding the targets moves the entropy as much as halving a variance would."""
        return bool(abs(eta) @ self.resolution(0 * eta) > 0.05)

    def moved(self, shift: Array) -> "Targets":
        return Targets(self.lower - shift, self.upper - shift, self.softness, self.origin + shift)

    def only(self, kept: Array) -> "Targets":
        """With every other constraint lifted."""
        lower, upper = np.where(kept, self.lower, -np.inf), np.where(kept, self.upper, np.inf)
        return replace(self, lower=lower, upper=upper)

    def joined(self, other: "Targets") -> "Targets":
        fields = ("lower", "upper", "softness", "origin")
        return Targets(*(np.append(getattr(self, f), getattr(other, f)) for f in fields))


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise Σ p log(p/h) subject to Σ p = 1, the targets, and `caps` on log(p/h).

    `extent` is the range of each feature, judged from a sample when there are many outcomes.
    """

    rows: Rows
    targets: Targets
    extent: Array
    caps: tuple[float, float] | None = None

    @classmethod
    def build(
        cls, rows: Rows, targets: Targets, ratio_bounds: tuple[float, float] | None = None
    ) -> "Program":
        """Move each feature's origin to its target, so that no large offset eats its digits."""
        if isinstance(rows, LocalRows) and rows.count * rows.width <= SMALL_ENTRIES:
            values = np.array(rows.whole.features.dense(), order="F")
            least, greatest = LocalRows(Dense(values), rows.whole.log_prior).extremes
            origin = _origin(targets, least, greatest)
            values -= origin
            rows = LocalRows(Dense(values), rows.whole.log_prior)
        else:
            sample = rows.sample(SURVEYED_ROWS)
            least, greatest = sample.extremes
            origin = _origin(targets, least, greatest)
            origin[~(np.abs(origin) > FAR_OFFSET * (greatest - least))] = 0.0
            if isinstance(rows, LocalRows) and origin.any():
                features, origin = rows.whole.features.moved(origin)
                rows = LocalRows(features, rows.whole.log_prior)
            elif origin.any():
                origin = rows.pattern.moved(origin)[1]
                rows = rows.changed(lambda c: Chunk(c.features.moved(origin)[0], c.log_prior))
        caps = None
        if ratio_bounds is not None:
            with np.errstate(divide="ignore"):
                low, high = np.log(ratio_bounds) - rows.log_prior_total
            caps = (float(low), float(high))
        return cls(rows, targets.moved(origin), greatest - least, caps)

    @property
    def local(self) -> Chunk:
        """All the outcomes at once, for work that cannot be done chunk by chunk."""
        return self.rows.sample(self.rows.count).whole

    def with_targets(self, targets: Targets) -> "Program":
        return replace(self, targets=targets)

    def extended(self, columns: Array, targets: Targets) -> "Program":
        """With more features after the present ones."""
        outcomes = self.local
        both = side_by_side([outcomes.features, Dense(columns)])
        if both.entries_per_row >= both.width:
            both = Dense(both.dense())
        rows = LocalRows(both, outcomes.log_prior)
        extent = np.append(self.extent, np.ptp(columns, axis=0))
        return Program(rows, self.targets.joined(targets), extent, self.caps)


def _origin(targets: Targets, least: Array, greatest: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(targets.centres, least), greatest))


@dataclass(frozen=True, eq=False)
class Multipliers:
    """η, and the log-partition A of the features as they are stored."""

    eta: Array
    log_partition: float
