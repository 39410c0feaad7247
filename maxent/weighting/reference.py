"""Targets from a reference sample, and the error that they bring."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.core.tolerances import SOLVE_ROUNDING
from maxent.features.categorical import Categorical
from maxent.language.linear import naming
from maxent.language.margin import Margin
from maxent.supports.finite import Table
from maxent.weighting.columns import groups, is_categorical, numbers, refuse_missing
from maxent.weighting.margins import columns_of
from maxent.weighting.variance import Linearised
from maxent.weighting.wanted import Wanted


@dataclass(frozen=True, eq=False)
class Reference:
    """`variance` is the reference's own. `on` holds columns, and tuples of crossed ones."""

    table: Table
    weights: Array
    variance: Linearised
    sample: Table
    on: Sequence[Any]
    keep_missing: bool

    def _is_margin(self, key: Any) -> bool:
        return isinstance(key, tuple) or any(
            is_categorical(t, key) for t in (self.sample, self.table)
        )

    @cached_property
    def _variables(self) -> dict[Any, tuple[Any, Array, pd.Index | None]]:
        """For each: its features in the reference, the weights' shares there, and its levels."""
        found = {}
        for key in self.on:
            with naming("the reference"):
                if self._is_margin(key):
                    codes, levels = groups(self.table, list(columns_of(key)))
                    matrix, gaps = Categorical([codes.clip(0)], [len(levels)]).sparse(), codes < 0
                else:
                    values, levels = numbers(self.table, key, gaps=True), None
                    matrix, gaps = np.nan_to_num(values)[:, None], np.isnan(values)
                if not self.keep_missing or gaps.all():
                    refuse_missing(self.table, str(key), np.flatnonzero(gaps))
            found[key] = matrix, ~gaps / (self.weights @ ~gaps), levels
        return found

    @cached_property
    def wanted(self) -> Wanted:
        wanted = Wanted()
        for key, (matrix, scale, levels) in self._variables.items():
            means = (self.weights * scale) @ matrix
            if levels is None:
                wanted.means[key] = float(np.clip(means[0], matrix.min(), matrix.max()))
            else:
                wanted.margins[key] = Margin(columns_of(key), list(levels), means, counts=False)
        return wanted

    def _deviations(self, slopes: dict[Any, Array]) -> Array:
        """Of Σ slope × target, by the reference's clusters."""
        derivative = np.zeros(self.table.size)
        for key, own in slopes.items():
            matrix, scale, _ = self._variables[key]
            values = matrix @ own
            derivative += scale * (values - (self.weights * scale) @ values)
        return self.variance.design.deviations(self.variance.influence(derivative)[0])

    def _split(self, by_entry: Array, first_mean: int) -> dict[Any, Array]:
        """Its margins are the first entries, and its means start at `first_mean`."""
        found, at = {}, 0
        for key, margin in self.wanted.margins.items():
            found[key], at = by_entry[at : at + len(margin.amounts)], at + len(margin.amounts)
        return found | {key: by_entry[[first_mean + k]] for k, key in enumerate(self.wanted.means)}

    def error(self, slopes: Array, kinds: Array) -> tuple[float, float]:
        """The variance of a statistic with these slopes in the targets, and its degrees."""
        deviations = self._deviations(self._split(slopes, int(np.argmax(kinds == "mean"))))
        return float(deviations @ deviations), self.variance.design.degrees_of_freedom

    def moves(self, kinds: Array) -> tuple[Array, float]:
        """Changes to the targets, a row each, whose products add up to their covariance."""
        units = (self._split(unit, int(np.argmax(kinds == "mean"))) for unit in np.eye(len(kinds)))
        deviations = np.column_stack([self._deviations(unit) for unit in units])
        scale = np.linalg.norm(deviations, axis=0)
        _, sizes, axes = np.linalg.svd(
            deviations / np.where(scale > 0, scale, 1), full_matrices=False
        )
        moves = (sizes[:, None] * axes * scale)[sizes**2 > SOLVE_ROUNDING]
        return moves, self.variance.design.degrees_of_freedom
