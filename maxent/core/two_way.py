"""The dual of a full two-way table, with the multipliers of its lines solved for exactly.

exp(η·φ) is an outer product there, so two matrix products replace every exponential, and what is
left for the search is about four times better conditioned.
"""

from functools import partial

import numpy as np

from maxent.arrays import Array
from maxent.core.dual import Detail, LogPartition, Point
from maxent.core.program import Multipliers, Program, Targets
from maxent.features.categorical import TwoWay
from maxent.features.rows import Chunk, exponentiate


def _balanced(wanted: Array, factors: Array, chunk: Chunk) -> tuple[Array, Array]:
    """Scale each line to its target: the scales' logs, and the columns' sums over `factors`."""
    assert isinstance(chunk.features, TwoWay)
    shares = chunk.features.split(wanted)[0]
    peak, kernel = chunk.scaled_prior
    kernel = kernel.reshape(len(shares), -1)
    scales = np.where(shares > 0, shares / np.dot(kernel, factors), 1.0)
    return np.where(shares > 0, np.log(scales) - peak, 0.0), np.dot(scales * (shares > 0), kernel)


class ColumnDual(LogPartition):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        assert isinstance(program.rows.pattern, TwoWay)
        self.lines, self.wanted = program.rows.pattern.shape[0], program.targets.lower
        self.targets = Targets.of(self.wanted[self.lines :], self.wanted[self.lines :])
        self.latest = np.zeros(0), np.zeros(0)  # a point, and the lines' multipliers there

    def pack(self, start: Multipliers | None) -> Array:
        return super().pack(start)[self.lines :]

    def unpack(self, point: Array, value: float) -> Multipliers:
        if self.latest[0] is not point:
            self.at(point, None)
        return Multipliers(np.concatenate([self.latest[1], point]), 0.0)

    def noise(self, gradient: Array, variances: Array) -> Array:
        return variances * 0

    def at(self, point: Array, detail: Detail | None) -> Point:
        peak, factors = exponentiate(point, keep=True)
        logs, sums = zip(
            *self.program.rows.map(partial(_balanced, self.wanted, factors)), strict=True
        )
        self.latest = point, np.concatenate(logs) - peak
        value, shares = -float(self.wanted[: self.lines] @ self.latest[1]), factors * sum(sums)
        return Point(value if np.isfinite(value) else np.inf, shares, shares * (1 - shares))
