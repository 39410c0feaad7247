"""Replicate weights, each raked to the same targets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.listed.batch import Variants
from maxent.backends.pipeline import GaveUpError, OutOfReachError
from maxent.errors import ConvergenceError, InfeasibleError, ProblemError, listing
from maxent.features.shifted import shifted
from maxent.report.summary import Printable, Summary
from maxent.weighting.calibration import Calibration, Caps
from maxent.weighting.resampling import Resampling

BLOCK_ENTRIES = 2_000_000  # rows × replicates at a time
KEPT_ENTRIES = 30_000_000  # up to here, the weights are kept for the next estimate
MOST_ENTRIES = 500_000_000  # in a table of replicate weights
GIVE = 1e-3  # of its feature's variance: the softness of a target that a replicate cannot meet

UNCAPPED = "cannot meet the targets within the bounds, so the bounds were lifted there"
SOFTENED = "cannot meet the targets, so the weights there come as near to them as they can"
UNCHANGED = "left no row in a group of known size, so that group kept its full-sample weights"


class Replicates(Printable):
    """The variance of an estimate is Σ `scale`·(its value in a replicate − their mean)².

    It also has `degrees_of_freedom`, and `notes` on any replicate that could not meet the targets.
    """

    def __init__(
        self,
        calibrations: Sequence[Calibration],
        index: pd.Index,
        resampling: Resampling,
        evened: Callable[[Array], Array],
        moves: tuple[Array, float] | None = None,
    ) -> None:
        """`evened` readies starting weights. `moves` are a reference's errors."""
        self.calibrations, self._index, self._resampling = calibrations, index, resampling
        self._evened, self._kept = evened, list[Array]()
        self._finished = False
        self._mishaps: dict[str, dict[int, None]] = {}
        self.degrees_of_freedom, own = resampling.degrees_of_freedom, resampling.scale
        self.sources = [(slice(len(own)), self.degrees_of_freedom)]
        self._moves = np.zeros((0, 0)) if moves is None else np.vstack([moves[0], -moves[0]])
        self._scale = own
        if moves is not None and len(self._moves):
            names = [f"reference_{at + 1}" for at in range(len(self._moves))]
            self._scale = pd.concat([own, pd.Series(0.5, names, name="scale")])
            self.sources.append((slice(len(own), None), moves[1]))

    @property
    def scale(self) -> pd.Series:
        """By replicate. R's `svrepdesign` takes it as `rscales`, with `scale = 1`."""
        return self._scale

    @cached_property
    def weights(self) -> pd.DataFrame:
        """A column a replicate, on the frame's index."""
        if len(self._index) * len(self.scale) > MOST_ENTRIES:
            raise ProblemError(
                f"A table of replicate weights is limited to {MOST_ENTRIES:,} cells."
            )
        blocks = [np.zeros((len(self._index), 0)), *self.blocks()]
        return pd.DataFrame(np.hstack(blocks), self._index, self.scale.index, copy=False)

    @property
    def notes(self) -> list[str]:
        if not self._finished:
            for _ in self.blocks():
                pass
        named = ((self.scale.index[sorted(own)], what) for what, own in self._mishaps.items())
        said = [f"Replicate{'s' * (len(own) > 1)} {listing(own)} {what}." for own, what in named]
        return [*self._resampling.notes, *said]

    def require_targets_met(self) -> None:
        if self.notes and self._mishaps:
            first = min(min(own) for own in self._mishaps.values())
            raise InfeasibleError(
                f"In replicate {self.scale.index[first]}: no weights meet the targets. An estimate "
                "with replicates=, or replicate_weights, carries on and says what it did."
            )

    def blocks(self) -> Iterator[Array]:
        """The weights of some replicates at a time, a column each."""
        if self._kept:
            yield from self._kept
            return
        count, size = len(self._resampling.scale), max(BLOCK_ENTRIES // len(self._index), 1)
        small, kept = len(self._index) * len(self.scale) <= KEPT_ENTRIES, []
        solvers = [
            Variants(part.program, part.answer.certificate.tol) for part in self.calibrations
        ]
        runs = (range(count), range(count, len(self.scale)))
        for some in (run[at : at + size] for run in runs for at in range(0, len(run), size)):
            weights = self._block(solvers, some, moved=some.start >= count)
            kept += [weights] * small
            yield weights
        self._kept, self._finished = kept, True

    def _block(self, solvers: list[Variants], some: range, *, moved: bool) -> Array:
        if moved:
            (part,), first = self.calibrations, some.start - len(self._resampling.scale)
            moves = self._moves[first : first + len(some)] * part.answering(part.weights)
            moves = moves[:, part.answer.layout.owners]
            return self._raked(
                part, solvers[0], np.tile(part.start[:, None], len(some)), some, moves
            )
        starts = self._evened(self._resampling.starts(some))
        if isinstance(self.calibrations[0].rows, slice):
            return self._raked(self.calibrations[0], solvers[0], starts, some)
        weights = np.zeros(starts.shape)
        for part, solver in zip(self.calibrations, solvers, strict=True):
            weights[part.rows] = self._raked(part, solver, starts[part.rows], some)
        return weights

    def _raked(
        self,
        part: Calibration,
        solver: Variants,
        starts: Array,
        some: range,
        moves: Array | float = 0.0,
    ) -> Array:
        targets = np.tile(part.program.targets.lower, (len(some), 1)) + moves
        weights, passed = np.empty(starts.shape), np.zeros(len(some), dtype=bool)
        if part.size != "free":
            weights, passed = solver.solve(starts, targets)
            weights *= starts.sum(axis=0) if part.size == "estimated" else part.total
        for at in np.flatnonzero(~passed):
            weights[:, at] = self._alone(part, starts[:, at], targets[at], some[at])
        return weights

    def _alone(self, part: Calibration, start: Array, wanted: Array, number: int) -> Array:
        """Leaving out the replicate that matters most would understate the variance."""
        if not start.any() and part.size != "known":
            return start
        hard = replace(part.program.targets, lower=wanted, upper=wanted)
        ways = [("", False, part.caps), (UNCAPPED, False, Caps()), (SOFTENED, True, Caps())]
        for mishap, soft, caps in ways if start.any() else ():
            if mishap == UNCAPPED and part.caps == caps:
                continue
            targets = replace(hard, softness=GIVE * _variances(part)) if soft else hard
            with suppress(OutOfReachError, GaveUpError):
                weights = part.again(start, targets, caps)
                if part.deserted(start, weights):
                    continue
                if mishap:
                    self._mishaps.setdefault(mishap, {})[number] = None
                return weights
        if start.any():
            raise ConvergenceError(f"In replicate {self.scale.index[number]}: the solver gave up.")
        self._mishaps.setdefault(UNCHANGED, {})[number] = None
        return np.asarray(part.weights)

    def _summary(self) -> Summary:
        heading = (
            f"{len(self.scale):,} replicates, on {self.degrees_of_freedom:g} degrees of freedom"
        )
        return Summary(heading, self.notes)


def _variances(part: Calibration) -> Array:
    features, shares = part.program.local.features, part.start / part.start.sum()
    return shifted(features, features.transposed_times(shares)).squares(shares).clip(0)
