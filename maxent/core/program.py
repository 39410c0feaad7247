"""The problem that every feature of maxent compiles to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy

from maxent.arrays import EPS, NOISE_MARGIN, Array
from maxent.core.normalisers import Normaliser
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows, Rows
from maxent.features.stacked import side_by_side

SURVEYED_ROWS = 512
LARGEST_FEATURE = 1e140
FAR_OFFSET = 8  # in ranges; a nearer origin is not worth a subtraction in every pass
TARGET_ULPS = 4
GROUP_ULPS = 8
MOST_NOISE = 0.05  # by which the rounding of the data may move log p


@dataclass(frozen=True, eq=False)
class Targets:
    """lower ≤ E[φ] ≤ upper, stored relative to `origin`, as the features are.

    A positive `softness` s² turns a miss into the penalty miss² / (2s²). The arrays may have a
    leading axis, one entry a problem. `precision` is the relative rounding of a feature's values,
    and `rounding` is what arithmetic left in its target. `correlation` is that of the soft targets'
    errors, where some go together; those are equalities.
    """

    lower: Array
    upper: Array
    softness: Array
    origin: Array
    precision: Array
    rounding: Array
    correlation: Array | None = None

    @classmethod
    def of(cls, lower: Array, upper: Array, softness: Array | None = None) -> "Targets":
        zeros = np.zeros(lower.shape)
        return cls(lower, upper, zeros if softness is None else softness, zeros, zeros, zeros)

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

    @property
    def senses(self) -> Iterator[tuple[str, Array, Array]]:
        """For ==, >= and <=: which targets have it, and their bounds."""
        yield "==", self.equal, self.lower
        yield ">=", ~self.equal & np.isfinite(self.lower), self.lower
        yield "<=", ~self.equal & np.isfinite(self.upper), self.upper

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
        """How finely a target near these values can be stated, or told from an outcome."""
        relative = TARGET_ULPS * EPS + self.precision
        return np.asarray(relative * np.abs(self.origin + values) + self.rounding)

    @property
    def error_root(self) -> Array:
        """R with RRᵀ the covariance of the targets' errors."""
        spreads = np.sqrt(self.softness)
        if self.correlation is None:
            return np.diag(spreads)
        return np.asarray(spreads[:, None] * np.linalg.cholesky(self.correlation))

    @property
    def errors(self) -> Array:
        if self.correlation is None:
            return np.diag(self.softness)
        return np.asarray(self.correlation * np.sqrt(np.outer(self.softness, self.softness)))

    def give(self, eta: Array) -> Array:
        """By how much the soft targets are missed, at an optimum with these multipliers."""
        return np.asarray(self.softness * eta if self.correlation is None else eta @ self.errors)

    def penalty(self, means: Array) -> float:
        """What missing the soft targets adds to the divergence."""
        soft = self.softness > 0
        misses = (means - self.nearest(means))[soft] / np.sqrt(self.softness[soft])
        if self.correlation is None:
            return float(misses @ misses / 2)
        return float(misses @ np.linalg.solve(self.correlation[np.ix_(soft, soft)], misses) / 2)

    def is_edge(self, eta: Array) -> bool:
        """Whether rounding the targets moves the entropy as much as halving a variance would."""
        return bool(abs(eta) @ self.resolution(0 * eta) > MOST_NOISE)

    def moved(self, shift: Array) -> "Targets":
        lower, upper, origin = self.lower - shift, self.upper - shift, self.origin + shift
        return Targets(
            lower, upper, self.softness, origin, self.precision, self.rounding, self.correlation
        )

    def shifted(self, down: Array, up: Array) -> "Targets":
        """With these added to the lower and the upper bounds."""
        return replace(self, lower=self.lower + down, upper=self.upper + up)

    def only(self, kept: Array) -> "Targets":
        """With every other constraint lifted."""
        lower, upper = np.where(kept, self.lower, -np.inf), np.where(kept, self.upper, np.inf)
        return replace(self, lower=lower, upper=upper)

    def take(self, kept: Array) -> "Targets":
        arrays = {field.name: getattr(self, field.name)[kept] for field in fields(self)[:-1]}
        own = None if self.correlation is None else self.correlation[np.ix_(kept, kept)]
        return Targets(**arrays, correlation=own)

    def joined(self, other: "Targets") -> "Targets":
        names = [field.name for field in fields(self)[:-1]]
        arrays = {name: np.append(getattr(self, name), getattr(other, name)) for name in names}
        if self.correlation is None:
            return Targets(**arrays)
        return Targets(
            **arrays,
            correlation=scipy.linalg.block_diag(self.correlation, np.eye(len(other.lower))),
        )


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise Σ p log(p/h) subject to the targets, with p normalised as the normaliser says."""

    rows: Rows
    targets: Targets
    normaliser: Normaliser = field(default_factory=Normaliser)
    survey: "Survey | None" = None  # None until its features have been centred

    @cached_property
    def centred(self) -> "Program":
        """With each feature's origin at its target, so that no large offset eats its digits."""
        rows, targets = self.rows, self.targets
        if self.survey is not None:
            return self
        with np.errstate(all="ignore"):
            if isinstance(rows, LocalRows) and rows.is_small:
                values = np.array(rows.whole.features.dense(), order="F")
                sample = LocalRows(replace(rows.whole, features=Dense(values)))
                origin = self._origin(*sample.extremes)
                values -= origin
                rows = LocalRows(sample.whole)
            else:
                sample = rows.sample(SURVEYED_ROWS)
                least, greatest = sample.extremes
                origin = self._origin(least, greatest)
                origin[~(np.abs(origin) > FAR_OFFSET * (greatest - least))] = 0.0
                if origin.any():
                    origin = rows.pattern.moved(origin)[1]
                    rows = rows.changed(partial(Chunk.moved, origin=origin))
            return Program(rows, targets.moved(origin), self.normaliser, Survey.of(sample))

    def _origin(self, least: Array, greatest: Array) -> Array:
        """Without a total, a constant added to a feature would change the answer."""
        return np.asarray(self.targets.centres.clip(least, greatest) * self.normaliser.totals.any())

    @property
    def surveyed(self) -> "Survey":
        return self.survey or self.centred.surveyed

    @property
    def extent(self) -> Array:
        return self.surveyed.extent

    @property
    def at_prior(self) -> "Proposal":
        eta = np.zeros(self.rows.width)
        return Proposal(eta, self.normaliser.prior_level(self.rows, eta))

    def noise(self, means: Array, variances: Array) -> Array:
        """The variance that each feature could show from its rounding alone."""
        targets, typical = self.targets, self.surveyed.rounding
        sizes = abs(targets.origin + means) + np.sqrt(variances)
        rounding = targets.precision * sizes + targets.rounding + typical
        if self.normaliser.is_conditional:  # what differs between groups cancels, but for this
            rounding = rounding + GROUP_ULPS * EPS * self.extent
        return np.asarray((NOISE_MARGIN * rounding) ** 2)

    @property
    def local(self) -> Chunk:
        """All the outcomes at once, for work that cannot be done chunk by chunk."""
        return self.rows.sample(self.rows.count).whole

    @property
    def is_exact(self) -> bool:
        """Whether it has only hard equalities, under one total with no caps."""
        return self.normaliser.is_simplex and self.targets.all_equal and not self.targets.any_soft

    def evened(self) -> "Program":
        """With the same prior on every outcome that has any."""
        even = self.rows.changed(lambda c: c.with_prior(np.where(c.log_h > -np.inf, 0.0, -np.inf)))
        return replace(self, rows=even)

    def with_targets(self, targets: Targets) -> "Program":
        return replace(self, targets=targets)

    def extended(self, columns: Array, targets: Targets) -> "Program":
        """With more features after the present ones."""
        outcomes = self.local
        both = side_by_side([outcomes.features, Dense(columns)])
        if both.is_dense:
            both = Dense(both.dense())
        rows = LocalRows(replace(outcomes, features=both))
        return Program(rows, self.targets.joined(targets), self.normaliser, Survey.of(rows))


class Survey(NamedTuple):
    """Each feature's range and usual rounding, from a sample when there are many outcomes."""

    extent: Array
    rounding: Array

    @classmethod
    def of(cls, rows: LocalRows) -> "Survey":
        (least, greatest), rounding = rows.extremes, np.zeros(rows.width)
        for column, errors in rows.whole.allowed().rounding.items() if rows.whole.rounding else ():
            rounding[column] = np.median(errors) if len(errors) else 0.0
        return cls(greatest - least, rounding)


@dataclass(frozen=True, eq=False)
class Multipliers:
    """η, and the level: A for the features as they are stored, or an A for each group."""

    eta: Array
    level: Any

    def log_p(self, normaliser: Normaliser, chunk: Chunk) -> Array:
        ratios = normaliser.log_ratios(self.eta, self.level, chunk)
        return np.asarray(normaliser.clip(ratios, chunk) + chunk.log_h)


@dataclass(frozen=True, eq=False, kw_only=True)
class Proposal(Multipliers):
    """Multipliers, and what a solver learned on the way. Only the gate makes them an answer."""

    settled: bool = False  # whether the search came to rest
    gradient: Array | None = None  # of the dual, at or near the multipliers
    hessian: Array | None = None
    path: Sequence[Array] = ()
    readout: Any = None  # what CVXPY returned, on its route
    implied: tuple[int, ...] = ()  # features that earlier ones make redundant
    leads: Sequence[Array] = ()  # directions that may prove faces, to be examined before a search


class Solver(Protocol):
    def __call__(self, program: Program, tol: float, start: Proposal | None) -> Proposal | None:
        """None if it has nothing to propose."""
