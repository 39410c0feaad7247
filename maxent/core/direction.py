"""A direction d in the space of the features, which is what every proof is made of."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.normalisers import Normaliser
from maxent.core.program import Program
from maxent.features.rows import Chunk

DIRECTION_ULPS = 64  # d comes from a linear solve, so it carries more than one rounding
CLEARLY = 16  # an outcome is cut only when it falls short by this many rounding errors


@dataclass(frozen=True, eq=False)
class Direction:
    weights: Array
    demanded: float  # d·b
    rounding: float  # in d·b, from the way the targets were written
    precision: Array  # the features' relative rounding
    level: Any = 0.0  # outcomes that score below this are left empty by the best distribution

    @classmethod
    def of(cls, program: Program, weights: Array) -> "Direction":
        targets = program.targets
        pressed = targets.pressed(weights)
        usable = np.isfinite(pressed) & (targets.softness == 0)
        weights, pressed = np.where(usable, weights, 0.0), np.where(usable, pressed, 0.0)
        rounding = targets.resolution(pressed) / 2 + 2 * EPS * abs(pressed)
        rounding += targets.precision * abs(targets.origin) + targets.rounding / 2
        demanded = float(weights @ pressed)
        return cls(weights, demanded, float(abs(weights) @ rounding), targets.precision)

    def scores(self, chunk: Chunk) -> tuple[Array, Array]:
        """d·φ − d·b for each outcome, and a bound on its rounding error."""
        scores = chunk.features.times(self.weights) - self.demanded
        ulps = DIRECTION_ULPS if np.count_nonzero(self.weights) > 1 else 1
        error = chunk.features.absolute_times(abs(self.weights) * (ulps * EPS + self.precision))
        return scores, error + self.rounding + chunk.rounding_times(self.weights)

    def cut(self, normaliser: Normaliser, chunk: Chunk) -> Chunk:
        scores, error = self.scores(chunk)
        emptied = scores + CLEARLY * error < normaliser.spread(self.level, chunk)
        return chunk.with_prior(np.where(emptied, -np.inf, chunk.log_h))

    def face_of(self, program: Program) -> Program:
        """The program without the outcomes that this direction forces to zero."""
        return replace(program, rows=program.rows.changed(partial(self.cut, program.normaliser)))
