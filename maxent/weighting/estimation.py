"""Means, totals, shares and functions of moments, over the whole sample or by subgroup."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError, shorten
from maxent.language.constraints import column_or_node
from maxent.language.linear import naming
from maxent.supports.finite import Table
from maxent.weighting.columns import (
    any_numbers,
    choose,
    groups,
    members,
    name_of,
    numbers,
    refuse_missing,
    several,
)
from maxent.weighting.estimates import Estimate, tabulated
from maxent.weighting.functionals import Expression, Functional, moment, total
from maxent.weighting.variance import Variance

Estimates: TypeAlias = Estimate | pd.DataFrame

OMIT = 'To leave those rows out of this estimate, give missing="omit".'
MOST_ESTIMATES = 100_000  # in one table


@dataclass(frozen=True, eq=False)
class Estimation:
    """Rows outside a subgroup stay in the design, and count as zeros."""

    table: Table
    weights: Array
    variance: Variance
    by: Any = None
    where: Any = None
    missing: str = "refuse"

    def _answered(self, inside: Array, name: str, gaps: Array) -> Array:
        if self.missing != "omit":
            needed = inside & gaps & (self.weights > 0)
            refuse_missing(self.table, name, np.flatnonzero(needed), OMIT)
        return np.asarray(inside & ~gaps)

    def _subgroups(self, name: str, gaps: Array) -> tuple[list[Array], pd.Index | None]:
        choose("missing", self.missing, ("refuse", "omit"))
        table, inside = self.table, np.ones(self.table.size, dtype=bool)
        if self.where is not None:
            holds = numbers(table, self.where, gaps=True)
            if not np.isin(holds[~np.isnan(holds)], (0, 1)).all():
                raise ProblemError(f"where needs a condition, and not {shorten(self.where)}.")
            inside = self._answered(holds != 0, name_of(self.where), np.isnan(holds))
        inside = self._answered(inside, name, gaps)
        codes, levels = np.zeros(table.size, dtype=np.intp), None
        if columns := several(table, self.by):
            codes, levels = groups(table, columns)
            inside = self._answered(inside, " or ".join(map(name_of, columns)), codes < 0)
        if not inside.any():
            raise ProblemError(f"No row is left to estimate {shorten(name)} from.")
        if levels is None:
            return [np.flatnonzero(inside)], None
        rows = members(np.where(inside, codes, -1), len(levels))
        return [own for own in rows if len(own)], levels[[bool(len(own)) for own in rows]]

    def result(self, functionals: Iterable[Functional], index: pd.Index | None) -> Estimates:
        if index is not None and len(index) > MOST_ESTIMATES:
            raise ProblemError(
                f"That is {len(index):,} estimates; the limit is {MOST_ESTIMATES:,}."
            )
        estimates = self.variance.estimates(functionals)
        return estimates[0] if index is None else tabulated(estimates, index)

    def outcome(self, outcome: Any) -> tuple[Array, list[Array], pd.Index | None]:
        values = any_numbers(self.table, outcome)
        subgroups, index = self._subgroups(name_of(outcome), np.isnan(values))
        rows = np.concatenate(subgroups)
        refuse_missing(self.table, name_of(outcome), rows[np.isinf(values[rows])])
        return values, subgroups, index

    def _average(self, kind: str, rows: Array, values: Array) -> Functional:
        return moment(kind, rows, self.weights[rows], np.ones(len(rows)), values)

    def mean(self, outcome: Any) -> Estimates:
        values, subgroups, index = self.outcome(outcome)
        return self.result((self._average("E", rows, values[rows]) for rows in subgroups), index)

    def total(self, outcome: Any) -> Estimates:
        values, subgroups, index = self.outcome(outcome)
        return self.result((total(r, self.weights[r], values[r]) for r in subgroups), index)

    def proportions(self, column: Any) -> pd.DataFrame:
        columns = several(self.table, column)
        if not columns:
            raise ProblemError("proportions needs a column.")
        codes, index = groups(self.table, columns)
        subgroups, outer = self._subgroups(" or ".join(map(name_of, columns)), codes < 0)
        levels = range(len(index))
        if outer is not None:
            left, right = np.divmod(np.arange(len(outer) * len(index)), len(index))
            parts = (outer[left], index[right])
            index = pd.MultiIndex.from_arrays(
                [p.get_level_values(at) for p in parts for at in range(p.nlevels)]
            )
        shares = (self._average("P", r, codes[r] == level) for r in subgroups for level in levels)
        return self.result(shares, index)

    def estimate(self, statistic: Any) -> Estimates:
        node = column_or_node(statistic, self.table.names)
        with naming(statistic):
            expression = Expression(self.table, node, self.variance.error)
            subgroups, index = self._subgroups("what it needs", expression.gaps())
            return self.result(
                (expression.functional(r, self.weights[r]) for r in subgroups), index
            )
