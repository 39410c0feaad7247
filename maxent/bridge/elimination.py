"""Taking out the unknowns that have no entropy, so that only outcomes are left.

One that an equality fixes is substituted. One that only inequalities hold is projected out, by
Fourier and Motzkin's method. Each row that results is a combination of the first rows, which is
how its multiplier goes back to them.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

from maxent.arrays import ROUNDOFF, Array, zeroed
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError

MOST_NEW_ROWS = 20_000


@dataclass(eq=False)
class System:
    """Rows over (z, 1), each == 0 or <= 0, or a miss with a price. The last is the linear cost."""

    rows: Any
    equal: Array
    prices: Array
    history: Any = None  # each row in terms of the first ones
    steps: list[tuple[Array, Any, bool]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.history = scipy.sparse.eye_array(self.rows.shape[0], format="csr")

    def _combine(self, combination: Any, equal: Array, prices: Array, gone: Array) -> None:
        rows, sizes = combination @ self.rows, abs(combination) @ abs(self.rows)
        kept = scipy.sparse.diags_array(1.0 - np.isin(np.arange(rows.shape[1]), gone))
        self.rows = scipy.sparse.csr_array((rows * (abs(rows) > ROUNDOFF / 100 * sizes)) @ kept)
        self.rows.eliminate_zeros()
        self.history, self.equal, self.prices = combination @ self.history, equal, prices

    def _substitute(self, pivots: Array, columns: Array) -> None:
        """Each pivot row has one of the columns, and none of the others."""
        own, identity = self.rows[pivots], scipy.sparse.eye_array(len(self.equal), format="csr")
        shares = self.rows[:, columns] @ scipy.sparse.diags_array(1 / own[:, columns].diagonal())
        kept = np.setdiff1d(np.arange(len(self.equal)), pivots)
        self.steps.append((columns, own, True))
        self._combine(
            (identity - shares @ identity[pivots])[kept],
            self.equal[kept],
            self.prices[kept],
            columns,
        )

    def _project(self, column: int, entries: Array) -> None:
        above, below, others = (
            np.flatnonzero(test) for test in (entries > 0, entries < 0, entries == 0)
        )
        if len(above) * len(below) > MOST_NEW_ROWS + len(above) + len(below):
            raise _stuck("is held between too many inequalities")
        first, second = (own.ravel() for own in np.meshgrid(above, below))
        scaled = scipy.sparse.diags_array(1 / np.where(entries, abs(entries), 1.0), format="csr")
        self.steps.append((np.array([column]), self.rows[np.append(above, below)], False))
        pairs, none = scaled[first] + scaled[second], np.zeros(len(first))
        combination = scipy.sparse.vstack([pairs, scaled[others]], format="csr")
        self._combine(
            combination,
            np.append(none > 0, self.equal[others]),
            np.append(none, self.prices[others]),
            np.array([column]),
        )

    def eliminate(self, columns: Array) -> None:
        while (block := self.rows[:, columns]).nnz:
            equalities = np.flatnonzero(
                self.equal & (self.prices == 0) & (np.diff(block.indptr) > 0)
            )
            if len(equalities):
                counts = np.diff(block.indptr)[equalities]
                lone = equalities[counts == 1]
                taken, first = np.unique(block.indices[block.indptr[lone]], return_index=True)
                if len(lone):
                    self._substitute(lone[first], columns[taken])
                else:
                    row = equalities[[counts.argmin()]]
                    self._substitute(row, columns[[abs(block[row]).argmax()]])
                continue
            column = int(columns[block.indices[0]])
            entries = self.rows[:, [column]].toarray().ravel()
            if entries[self.prices > 0].any():
                raise _stuck("stands in a square, and no equality fixes it")
            if not (cost := entries[-1]):
                self._project(column, entries)
            elif len(bounds := np.flatnonzero(entries * cost < 0)) == 1:
                self._substitute(bounds, np.array([column]))
            elif len(bounds):
                raise _stuck(
                    "has a cost, and several bounds that could bind, as a penalty with abs or max "
                    "has"
                )
            else:
                raise _stuck("has a cost, and nothing bounds it")

    def fill(self, z: Array) -> Array:
        """(z, 1) with the eliminated unknowns put back. One with room takes the value nearest 0."""
        for columns, rows, exact in reversed(self.steps):
            own, sizes = rows[:, columns], abs(rows) @ abs(z)
            if exact:
                z[columns] = _unless_below_zero(-(rows @ z), sizes, own.diagonal())
            else:
                entries = own.toarray().ravel()
                ends = _unless_below_zero(-(rows @ z), sizes, entries)
                z[columns] = min(
                    ends[entries < 0].max(initial=0.0), ends[entries > 0].min(initial=np.inf)
                )
        return z + 0.0

    def multipliers(self, own: Array, *, costed: bool) -> Array:
        """Of the first rows, from those of the present ones."""
        return np.asarray(self.history.T @ np.append(own, float(costed)))[:-1]


def _unless_below_zero(sums: Array, sizes: Array, divisors: Array) -> Array:
    """A floor of zero that binds is met only to the tolerance, and an entropy has a domain."""
    return np.where(sums * divisors < 0, zeroed(sums, DEFAULT_TOL * sizes), sums) / divisors


def _stuck(reason: str) -> ProblemError:
    return ProblemError(
        f"An entry or a variable that has no entropy {reason}. That is not a maximum-entropy "
        "problem. maxent.solve takes any convex constraint, as a function of p."
    )
