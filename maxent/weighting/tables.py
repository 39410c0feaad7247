"""Fitting a table of any number of axes to its margins."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.api.problem import Problem
from maxent.arrays import Array
from maxent.backends.statement import RatioBounds, read_ratio_bounds
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, ProblemError, listing, suggestion
from maxent.features.categorical import joint_codes
from maxent.features.threads import threaded_elementwise
from maxent.language.margin import Margin, Shares, margin
from maxent.supports.callables import as_numbers
from maxent.supports.finite import Product, Table
from maxent.supports.frames import as_pandas
from maxent.supports.levels import SAME_TOTAL
from maxent.weighting.calibration import Calibration, Caps
from maxent.weighting.columns import prior_called
from maxent.weighting.margins import ADDS_UP, indexed, is_total_word, read_margin
from maxent.weighting.reconciling import common_total, with_overlaps_agreeing
from maxent.weighting.refusals import missed_targets
from maxent.weighting.result import Weighted, share_imbalance, targets_table

Cells: TypeAlias = ArrayLike | pd.Series | pd.DataFrame
TABLE_WORDS = "fitted tables", "cell of the seed that is above zero"


class FittedTable(Weighted):
    """`table` has the seed's type and labels. A cell's weight is its fitted over its seed value."""

    def __init__(self, fit: Calibration, seed: Any, cells: Array, notes: list[str]) -> None:
        solution, total = fit.solution, fit.total
        self._calibrations, self.total, self.notes, self._cells = [fit], total, notes, cells
        self.heading = f"Fitted a table of {cells.size:,} cells to a total of {total:,.10g}"
        fitted = threaded_elementwise(partial(np.multiply, total), solution.p)
        self.table: Any = fitted.reshape(cells.shape)
        if isinstance(seed, pd.DataFrame):
            self.table = pd.DataFrame(self.table, seed.index, seed.columns, copy=False)
        elif isinstance(seed, pd.Series):
            self.table = pd.Series(self.table, seed.index, name=seed.name)

    @cached_property
    def units(self) -> tuple[Array, Array]:
        counts = self._cells.ravel()
        return self.solution.p[counts > 0] * self.total / counts[counts > 0], counts[counts > 0]

    @cached_property
    def targets(self) -> pd.DataFrame:
        return targets_table(self._calibrations[0]) * [self.total, self._cells.sum(), self.total]

    @property
    def imbalance(self) -> pd.DataFrame:
        return share_imbalance(self._calibrations[0])


def fit_table(
    seed: Cells,
    margins: Mapping[Any, Cells | Shares],
    *,
    ratio_bounds: RatioBounds = None,
    tol: float = DEFAULT_TOL,
) -> FittedTable:
    """The table closest to `seed` that has the given margins. Zeros in the seed stay zero.

    Args:
        seed: An array; a two-way DataFrame; or a Series with a level of its index for each axis.
        margins: For each axis, or tuple of axes, its totals. An axis goes by its number or its
            name. Totals are a dict, Series or DataFrame by label, or an array in the axis's order,
            which for a Series is that of its sorted levels.
        ratio_bounds: (lo, hi) on each cell over its seed, once the seed is scaled to the total.
        tol: As for `solve`.

    Returns:
        A `FittedTable`, whose `table` has the type and labels of the seed.

    Raises:
        ProblemError: The input is malformed, or the totals differ by more than rounding.
        InfeasibleError: The seed's zeros or the ratio bounds rule the margins out.

    Example:
        >>> maxent.fit_table([[1, 1], [1, 1]], {0: [4, 6], 1: [5, 5]}).table.round(6).tolist()
        [[2.0, 2.0], [3.0, 3.0]]
    """
    seed = seed if (own := as_pandas(seed)) is seed else indexed(own, ())
    cells = as_numbers(seed, "The seed")
    cells = cells.toarray() if hasattr(cells, "toarray") else cells
    if not cells.ndim or not cells.size:
        raise ProblemError("The seed must be a table with at least one cell.")
    if not isinstance(margins, Mapping) or not margins:
        raise ProblemError(
            "margins maps each axis to its totals: {0: row_totals, 1: column_totals}."
        )
    axes: list[Any] = [range(length) for length in cells.shape]
    if isinstance(seed, pd.DataFrame):
        axes = [seed.index.to_flat_index(), seed.columns.to_flat_index()]
    elif isinstance(seed, pd.Series):
        index = seed.index if seed.index.nlevels > 1 else pd.MultiIndex.from_arrays([seed.index])
        columns = list(map(pd.Categorical.from_codes, index.codes, index.levels))
        steps, axes = map(
            list, zip(*map(_in_order_of_appearance, columns, index.names), strict=True)
        )
    names = [str(getattr(axis, "name", None) or f"axis{at}") for at, axis in enumerate(axes)]
    if len(set(names)) < len(names):
        names = [f"axis{at}" for at in range(len(axes))]
    for at, axis in enumerate(axes if isinstance(seed, pd.DataFrame | pd.Series) else ()):
        if is_total_word(axis[-1]):
            _refuse_totals(seed, at, axis[-1])
    support: Table | Product = Product(dict(zip(names, axes, strict=True)))
    listed = None
    if isinstance(seed, pd.Series):
        whole = len(seed) == support.size and not any(axis.hasnans for axis in axes)
        grid = whole and (np.diff(joint_codes(steps, support.shape)) == 1).all()
        listed = "grid" if grid else "rows"
        if not grid or len(axes) == 1:
            support = Table(pd.DataFrame(dict(zip(names, columns, strict=True))))
    stated = [_margin(key, totals, names, axes, listed) for key, totals in margins.items()]
    for item in (item for item in stated if item.free):
        raise ProblemError(f"{item.name} needs a total for {listing(map(repr, item.free))}.")
    counts = [item for item in stated if abs(item.total - 1) > SAME_TOTAL]
    total, notes = common_total(counts if counts and counts[0].total > 1.5 else stated)
    known, more = with_overlaps_agreeing([replace(item, counts=True) for item in stated])
    with prior_called("seed"):
        problem = Problem(support, known, prior=cells, ratio_bounds=ratio_bounds)
    caps = Caps(read_ratio_bounds(ratio_bounds))
    kinds = np.full(sum(len(item.amounts) for item in known), "count")
    try:
        solution = problem.solve("newton", tol)
    except InfeasibleError as error:
        raise missed_targets(error, kinds, total, caps, words=TABLE_WORDS) from None
    fit = Calibration(solution, total, "known", caps, kinds, slice(None))
    return FittedTable(fit, seed, cells, notes + more)


def _in_order_of_appearance(column: pd.Categorical, name: Any) -> tuple[Array, pd.Index]:
    steps, found = pd.factorize(column.codes)
    return steps, pd.Index(
        np.asarray(pd.Categorical.from_codes(found, column.categories)), name=name
    )


def _refuse_totals(seed: Any, axis: int, label: Any) -> None:
    sums = (
        seed.sum(axis=1 - axis)
        if isinstance(seed, pd.DataFrame)
        else seed.groupby(level=axis).sum()
    )
    if np.isclose(2 * sums[label], sums.sum(), ADDS_UP, 0):
        raise ProblemError(
            f"The seed's {label!r} adds up its other cells. Leave the totals out of it."
        )


def _margin(key: Any, totals: Any, names: list[str], axes: list[Any], listed: str | None) -> Margin:
    positions = [_position(part, names) for part in (key if isinstance(key, tuple) else (key,))]
    columns, own = tuple(names[at] for at in positions), [pd.Index(axes[at]) for at in positions]
    totals = as_pandas(totals)
    labelled = isinstance(totals, pd.Series) and totals.index.is_unique
    if labelled and len(own) == 1 and own[0].is_unique:
        found = totals.index.get_indexer(own[0])
        if len(totals) == len(found) and found.min() >= 0:
            totals = totals.to_numpy()[found]
            listed = None
    if isinstance(totals, Mapping | pd.Series | pd.DataFrame):
        return read_margin(columns, totals, lambda name, level: level in axes[names.index(name)])
    if listed is not None:
        own = [_sorted(names[at], axes, at, listed) for at in positions]
    values, shape = as_numbers(totals, "Totals"), tuple(map(len, own))
    if values.shape != shape:
        raise ProblemError(f"The totals for axis {key} have shape {values.shape}, not {shape}.")
    levels = own[0] if len(own) == 1 else _every_combination(own)
    return margin(columns, pd.Series(values.ravel(), levels))


def _every_combination(axes: list[pd.Index]) -> pd.MultiIndex:
    if not all(axis.is_unique and not axis.hasnans for axis in axes):
        return pd.MultiIndex.from_product(axes)
    codes = np.indices([*map(len, axes)], dtype=np.int32).reshape(len(axes), -1)
    return pd.MultiIndex(axes, list(codes), verify_integrity=False)


def _sorted(name: str, axes: list[Any], at: int, listed: str | None) -> pd.Index:
    """A Series' levels. If it is a whole grid in another order, that may be the one meant."""
    levels = axes[at].factorize(sort=True)[1]
    if listed == "grid" and not levels.equals(axes[at]):
        raise ProblemError(
            f"Totals for {name} by position could follow the seed's order ({listing(axes[at])}) or "
            f"the sorted one ({listing(levels)}). Give them by label, in a dict or a Series."
        )
    return levels


def _position(axis: Any, names: list[str]) -> int:
    if isinstance(axis, int | np.integer) and -len(names) <= axis < len(names):
        return int(axis) % len(names)
    known = {"index": 0, "rows": 0, "columns": 1} if len(names) == 2 else {}
    known |= {name: at for at, name in enumerate(names)}
    if axis not in known:
        raise ProblemError(
            f"The seed has {len(names)} axes, and none is {axis!r}. {suggestion(axis, known)}"
        )
    return known[axis]
