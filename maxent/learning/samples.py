"""Observations of values, on a support that is given by its values or its ends."""

import math
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem
from maxent.api.solution import Solution, answer_of
from maxent.arrays import HUGE, Array
from maxent.backends.answer import Answer
from maxent.backends.listed.prediction import new_table, refuse_unseen
from maxent.backends.recentring import recentring
from maxent.core.tolerances import ROOT_ROUNDING
from maxent.errors import ConvergenceError, NotAttainedError, ProblemError, shorten
from maxent.features.threads import threaded_extremes, threaded_map
from maxent.language.constraints import Statistic
from maxent.language.enclosure import is_opaque
from maxent.language.polynomial import coefficients
from maxent.language.tree import Node, names_in
from maxent.learning.features import Features, columns_of
from maxent.learning.likelihood import Likelihood, read_counts
from maxent.learning.penalties import Penalty, matching
from maxent.supports.columns import nearest_shown
from maxent.supports.finite import Product, Subset, Table
from maxent.supports.frames import as_pandas
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Region

ROWS_AT_ONCE = 100_000
GLANCED = 1000  # rows, which show where a column lies


class Sample(Likelihood):
    remedy = ""

    def __init__(
        self,
        data: Any,
        features: Any,
        space: Product | Region | Simplex,
        weights: Any,
        priors: dict[str, Any],
    ) -> None:
        axes: Any = (
            [Interval(0, 1)] * len(space.names) if isinstance(space, Simplex) else space.axes
        )
        axes = axes if isinstance(space, Region) else dict(zip(space.names, axes, strict=True))
        table = _observations(data, list(axes), space.lone, weights)
        frame, self.counts = table.frame()[list(axes)], np.broadcast_to(1.0, table.size)
        if weights is not None:
            counts = read_counts(table, weights)
            frame, self.counts = frame.iloc[counts > 0], counts[counts > 0]
        self.sample = Table(frame, lone=space.lone)
        for name, axis in axes.items():
            _require_inside(self.sample, name, axis)
        self.space, self.priors = space, priors
        self.features = Features.read(features, self.sample)
        self.width, self.subject = len(self.features.trees), f"observations on {space}"
        self.own_means = self._means(self.counts)

    def _means(self, counts: Array) -> tuple[Array, float]:
        """And the number of observations. A few rows are taken at a time, and none is kept."""
        trees, even, size = self.features.trees, not counts.strides[0], self.sample.size
        step = size if is_opaque(trees) else ROWS_AT_ONCE

        def sums(start: int) -> Array:
            """Each from its value in the heaviest row, so that a constant stays exact."""
            rows = self.sample if step >= size else Subset(self.sample, slice(start, start + step))
            rows.partial, own = step < size, counts[start : start + step]
            total, first = (len(own), 0) if even else (own.sum(), own.argmax())
            means = [
                values[first] + (gaps.sum(axis=0) if even else own @ gaps) / (total or 1)
                for values in map(partial(columns_of, rows), trees)
                for gaps in [values - values[first]]
            ]
            return np.concatenate([[total], *means])

        parts = np.array(threaded_map(sums, range(0, size, step)))
        totals, means = parts[:, 0], parts[:, 1:]
        first = means[totals.argmax()]
        return first + totals @ (means - first) / totals.sum(), float(totals.sum())

    def _means_under(self, counts: Array) -> tuple[Array, float]:
        return self.own_means if counts is self.counts else self._means(counts)

    def means(self, counts: Array) -> Array:
        return self._means_under(counts)[0]

    def _exact_mean(self, tree: Node, counts: Array) -> Fraction | None:
        """A polynomial's, from central moments, where raw ones may lose the digits that matter."""
        if len(names := names_in(tree) & self._remote) != 1:
            return None
        if not (own := coefficients(tree, min(names))):
            return None
        centre = float(np.median(x := self.sample.lookup(min(names))))
        central = [Fraction(np.average((x - centre) ** k, weights=counts)) for k in range(len(own))]
        terms = (
            own[k] * math.comb(k, j) * central[j] * Fraction(centre) ** (k - j)
            for k in range(len(own))
            for j in range(k + 1)
        )
        return sum(terms, Fraction())

    @cached_property
    def _remote(self) -> set[str]:
        """The variables whose values may lie far from zero, beside their spread."""
        columns = ((name, self.sample.lookup(name)) for name in self.sample.names)
        some = (
            (name, x[:: len(x) // GLANCED + 1]) for name, x in columns if isinstance(x, np.ndarray)
        )
        return {name for name, x in some if abs(x.mean()) > 2 * x.std() or self.counts.strides[0]}

    def problem(self, counts: Array, penalty: Penalty) -> Problem:
        targets = penalty.targets(*self._means_under(counts))
        constraints = [
            matching(Statistic(tree), targets, at, exact=self._exact_mean(tree, counts))
            for at, tree in enumerate(self.features.trees)
        ]
        return Problem(self.space, constraints, **self.priors)

    def solved(self, counts: Array, penalty: Penalty, near: Answer | None = None) -> Solution:
        try:
            solution = super().solved(counts, penalty, near)
        except (NotAttainedError, ConvergenceError):
            self._refuse_offset()
            raise
        found = answer_of(solution)
        if abs(found.eta) @ found.targets.resolution(
            found.means
        ) > ROOT_ROUNDING and not recentring(found.backend):
            self._refuse_offset()
        if self.priors["prior"] is not None or self.priors["log_prior"] is not None:
            for at in np.flatnonzero((self.log_probabilities(found) == -np.inf) & (counts > 0))[:1]:
                raise ProblemError(
                    f"The prior is zero at the observation in {self.sample.describe(at)}."
                )
        return solution

    def _refuse_offset(self) -> None:
        """Raw powers of data far from zero lose, in their means, the digits that fix the shape."""
        for name in self.sample.names if self.width > 1 else ():
            x = self.sample.lookup(name)
            if isinstance(x, np.ndarray) and 0 < 100 * x.std() < abs(x.mean()):
                centre = round(float(x.mean()), int(-np.floor(np.log10(x.std()))))
                raise ProblemError(
                    f"The values of {name} are too far from zero, beside their spread, for the "
                    "means "
                    f"of these features to keep enough digits. Write ({name} - {centre:.15g}) for "
                    "it."
                )

    def log_probabilities(self, answer: Answer) -> Array:
        frame = self.sample.frame()
        return np.asarray(answer.distribution.log_density(frame["x"] if self.space.lone else frame))

    def predict(self, answer: Answer, rows: Any) -> Any:
        rows = as_pandas(rows)
        if isinstance(rows, pd.DataFrame) and not isinstance(self.space, Simplex):
            rows = rows.set_axis(["x"], axis=1) if self.space.lone and rows.shape[1] == 1 else rows
            table = new_table(rows, self.space.names)
            for name, axis in (
                zip(self.space.names, self.space.axes, strict=True)
                if isinstance(self.space, Product)
                else ()
            ):
                refuse_unseen(
                    table,
                    name,
                    axis if isinstance(axis, pd.Index) and axis.dtype.kind not in "iuf" else None,
                )
        heights = np.exp(answer.distribution.log_density(rows))
        return (
            pd.Series(heights, rows.index, name="p")
            if isinstance(rows, pd.DataFrame | pd.Series) and np.ndim(heights)
            else heights
        )


def _observations(data: Any, names: list[str], lone: bool, weights: Any) -> Table:
    data = pd.DataFrame(data) if isinstance(data, dict) else as_pandas(data)
    if not isinstance(data, pd.DataFrame):
        try:
            data = list(data) if isinstance(data, range | tuple) else data
            data = data.rename(names[0]) if isinstance(data, pd.Series) else data
            np.shape(data)[0]  # pandas would pad rows of unequal lengths
            data = pd.DataFrame(data, columns=names, copy=True)  # figures are read from it later
        except (ValueError, IndexError):
            raise ProblemError(f"The data need rows, with a value for each of {names}.") from None
    others = [name for name in data.columns if not (isinstance(weights, str) and name == weights)]
    if lone and "x" not in data.columns and len(others) == 1:
        data = data.rename(columns={others[0]: "x"})
    if not len(data):
        raise ProblemError("There are no observations.")
    table = Table(data.rename(columns=str))
    for name in names:
        table.position(name)
    return table


def _require_inside(sample: Table, name: str, axis: Any) -> None:
    column = sample.frame()[name]
    if isinstance(axis, Integers | Interval):
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        if plain and (isinstance(axis, Interval) or column.dtype.kind != "f"):
            least, greatest = threaded_extremes(column.to_numpy())
            if max(axis.lo, -HUGE) <= least <= greatest <= min(axis.hi, HUGE):
                return
        x = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        inside = np.isfinite(x) & (x >= axis.lo) & (x <= axis.hi)
        inside &= isinstance(axis, Interval) | (x == np.round(x))
    else:
        inside = pd.Index(nearest_shown(pd.Index(axis), column.to_numpy())).isin(axis)
    if not inside.all():
        at = int(np.argmin(inside))
        raise ProblemError(
            f"{np.count_nonzero(~inside):,} of {len(inside):,} observations are missing or outside "
            f"the support {shorten(axis)}; the first is {name} = {column.iloc[at]}, in "
            f"{sample.describe(at)}. Widen the support, or drop them."
        )
