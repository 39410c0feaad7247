"""The outcomes as a series of chunks. Everything above sees them only through `map`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from maxent.arrays import Array
from maxent.features.block import Block
from maxent.features.groups import Groups, Selection
from maxent.features.threads import team, threaded_map

Result = TypeVar("Result")

SMALL_ENTRIES = 100_000  # up to here the features are copied, densely and centred
FEW_ENTRIES, FEW_FEATURES = 9000, 40  # up to both, BLAS keeps to one thread by itself
SAMPLE_RUN = 8  # neighbours share a cache line, so they come at no extra cost


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive outcomes. A log prior of None means h = 1, and −inf excludes an outcome.

    `rounding` has, by column, the error that cancellation left in a feature at each outcome.
    `groups` has each outcome's group, where each group has a total of its own.
    `log_counts` has how many times each outcome counts, where a limit on p is for one of them.
    """

    features: Block
    log_prior: Array | None = None
    start: int = 0
    rounding: Mapping[int, Array] = field(default_factory=dict)
    groups: Groups | None = None
    log_counts: Array | None = None

    @property
    def grouping(self) -> Groups:
        assert self.groups is not None
        return self.groups

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.features.height)

    @property
    def log_h(self) -> Array:
        return np.zeros(self.features.height) if self.log_prior is None else self.log_prior

    def loaded(self) -> "Chunk":
        features = self.features.loaded()
        return self if features is self.features else replace(self, features=features)

    def log_weights(self, eta: Array) -> Array:
        """log h + η·φ."""
        scores = self.features.times(eta)
        if self.log_prior is not None:
            scores += self.log_prior
        return scores

    def rows(self, selection: Selection, start: int = 0) -> "Chunk":
        each = (self.log_prior, self.log_counts)
        groups = self.groups and self.groups.rows(selection)
        log_prior, counts = (None if own is None else own[selection] for own in each)
        rounding = {column: errors[selection] for column, errors in self.rounding.items()}
        return Chunk(self.features.rows(selection), log_prior, start, rounding, groups, counts)

    def head(self, share: float) -> slice:
        """About this share of the outcomes, in whole groups; all of them if that cannot be."""
        stop = int(self.features.height * share)
        return slice(
            0, (int(self.groups.cut_near(np.array([stop]))[0]) if self.groups else stop) or None
        )

    def with_prior(self, log_prior: Array) -> "Chunk":
        return replace(self, log_prior=log_prior)

    def moved(self, origin: Array) -> "Chunk":
        return replace(self, features=self.features.moved(origin)[0])

    def rounding_times(self, vector: Array) -> Array | float:
        """What the features' rounding can add to each outcome's score."""
        return sum((abs(vector[at]) * errors for at, errors in self.rounding.items()), 0.0)

    def total_rounding(self, weights: Array) -> Array:
        """What it can add to each feature's weighted sum."""
        totals = np.zeros(self.features.width)
        totals[list(self.rounding)] = [weights @ errors for errors in self.rounding.values()]
        return totals

    def allowed(self) -> "Chunk":
        """Without the outcomes that the prior excludes."""
        if self.log_prior is None or self.log_prior.min(initial=0) > -np.inf:
            return self
        return self.rows(np.flatnonzero(self.log_prior > -np.inf))

    def sample(self, count: int) -> "Chunk":
        """About `count` outcomes from all over, with the prior scaled to stand for the rest."""
        height = self.features.height
        runs = max(count // SAMPLE_RUN, 1)
        if height <= 2 * runs * SAMPLE_RUN:
            return self
        gap = height / runs
        jitter = np.arange(runs) * (np.sqrt(5) - 1) / 2 % 1  # never in step with periodic data
        starts = (np.arange(runs) * gap + jitter * (gap - SAMPLE_RUN)).astype(np.intp)
        taken = self.rows((starts[:, None] + np.arange(SAMPLE_RUN)).ravel())
        return taken.with_prior(taken.log_h + np.log(gap / SAMPLE_RUN))


def exponentiate(logs: Array, *, keep: bool = False) -> tuple[float, Array]:
    """The peak, and exp(logs − peak), which overwrites `logs` unless they are to be kept."""
    peak = float(logs.max(initial=-np.inf))
    logs = np.subtract(logs, peak if peak > -np.inf else 0.0, out=None if keep else logs)
    return peak, np.exp(logs, out=logs)


class Rows(ABC):
    count: int
    pattern: Block  # some of the features, to show their kind
    is_small = False  # whether they are in memory, and few enough to copy

    @property
    def width(self) -> int:
        return self.pattern.width

    @property
    def entries_per_row(self) -> float:
        return self.pattern.entries_per_row

    @abstractmethod
    def map(self, function: Callable[[Chunk], Result]) -> list[Result]:
        """`function` of each chunk, in order."""

    @abstractmethod
    def changed(self, change: Callable[[Chunk], Chunk]) -> "Rows":
        """The same outcomes, with other features or another prior."""

    @abstractmethod
    def sample(self, count: int) -> "LocalRows":
        """About `count` outcomes, in memory."""

    def working(self) -> AbstractContextManager[None]:
        """To be held through a series of passes."""
        return nullcontext()

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """The least and greatest value of each feature where the prior is positive."""
        found = [ends for ends in self.map(_extremes) if ends is not None]
        if len(found) == 1:
            return found[0]
        if not found:
            return np.zeros(self.width), np.zeros(self.width)
        least, greatest = zip(*found, strict=True)
        return np.min(least, axis=0), np.max(greatest, axis=0)

    @cached_property
    def allowed_count(self) -> int:
        return int(sum(self.map(lambda chunk: np.count_nonzero(chunk.log_h > -np.inf))))

    @cached_property
    def least_log_prior(self) -> float:
        return min(self.map(_least_log_prior))

    @cached_property
    def log_prior_total(self) -> float:
        return float(np.logaddexp.reduce(self.map(_log_prior_total)))


def _extremes(chunk: Chunk) -> tuple[Array, Array] | None:
    features = chunk.allowed().features
    return features.extremes() if features.height else None


def _least_log_prior(chunk: Chunk) -> float:
    if chunk.log_prior is None:
        return 0.0
    least = float(chunk.log_prior.min(initial=np.inf))
    if least > -np.inf:
        return least
    return float(chunk.log_prior[chunk.log_prior > -np.inf].min(initial=np.inf))


def _log_prior_total(chunk: Chunk) -> float:
    if chunk.log_prior is None and chunk.features.height:
        return float(np.log(chunk.features.height))
    peak, weights = exponentiate(chunk.log_h, keep=True)
    return peak + float(np.log(weights.sum())) if peak > -np.inf else peak


class LocalRows(Rows):
    """Outcomes in memory, visited in cache-sized chunks on every core."""

    def __init__(self, whole: Chunk) -> None:
        self.whole, self.count, self.pattern = whole, whole.features.height, whole.features
        self.is_small = self.count * self.width <= SMALL_ENTRIES

    @cached_property
    def chunks(self) -> list[Chunk]:
        size = self.pattern.chunk_height
        if self.count <= 2 * size:
            return [self.whole]
        starts = np.arange(0, self.count, size)
        starts = np.unique(self.whole.groups.cut_near(starts)) if self.whole.groups else starts
        return [
            self.whole.rows(slice(a, b), a) for a, b in pairwise([*starts.tolist(), self.count])
        ]

    def map(self, function: Callable[[Chunk], Result]) -> list[Result]:
        if len(self.chunks) == 1:
            return [function(self.whole.loaded())]
        return threaded_map(lambda chunk: function(chunk.loaded()), self.chunks)

    def working(self) -> AbstractContextManager[None]:
        # Once woken, BLAS threads spin, and take a core from ours. On a busy machine they wait for
        # each other, which makes a product of middling size a hundred times slower.
        alone = self.count * self.entries_per_row > FEW_ENTRIES or self.width > FEW_FEATURES
        return team() if alone else nullcontext()

    def changed(self, change: Callable[[Chunk], Chunk]) -> "LocalRows":
        return LocalRows(change(self.whole))

    def sample(self, count: int) -> "LocalRows":
        taken = self.whole.sample(count)
        return self if taken is self.whole else LocalRows(taken.loaded())
