"""One sample weighted to the counts of many zones."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import backend_of, check_settings
from maxent.arrays import Array
from maxent.backends.listed.batch import Variants
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.backends.statement import Column, RatioBounds, read_ratio_bounds
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import MaxEntError, ProblemError, listing, suggestion
from maxent.language.margin import Margin, in_order, margin
from maxent.report.summary import Printable, Summary
from maxent.supports.bands import band_of
from maxent.supports.finite import Table
from maxent.supports.frames import Frame, as_pandas
from maxent.supports.levels import SAME_TOTAL
from maxent.supports.value_labels import respelled
from maxent.weighting.calibration import Caps
from maxent.weighting.columns import has_level, starting_weights
from maxent.weighting.households import Households
from maxent.weighting.integerising import integerised
from maxent.weighting.margins import (
    ADDS_UP,
    columns_of,
    indexed,
    is_total_word,
    read_margin,
)
from maxent.weighting.raked import Raking
from maxent.weighting.raking import rake, read_sample
from maxent.weighting.reconciling import common_total, with_overlaps_agreeing
from maxent.weighting.resampling import random_generator
from maxent.weighting.sample import Sample

MOST_WEIGHTS = 500_000_000  # rows × zones


class Zones(Printable):
    """What `rake_many` returns. `zones[name]` is that zone's full `Raking`.

    `weights` has a column a zone: zeros for an empty zone, and NaN for one that has no answer.
    """

    def __init__(self, sample: Sample, margins: dict[Any, pd.DataFrame]) -> None:
        self._sample, self._margins, self.notes = sample, margins, list[str]()
        self._zones, table = next(iter(margins.values())).index, sample.support
        blank = [
            Margin(columns_of(k), list(f), np.ones(f.shape[1]), counts=True)
            for k, f in margins.items()
        ]
        backend: Any = backend_of(sample.problem(blank, 1.0))
        self._program, self._statuses = backend.program, np.full(len(self), "optimal", dtype=object)
        self._counts = self._reconciled()
        totals = self._counts[:, : len(blank[0].amounts)].sum(axis=1)
        self._statuses[totals == 0] = "empty"
        solved = np.flatnonzero(totals > 0)
        shares = self._counts[solved] / totals[solved, None]
        start = starting_weights(table, sample.weights)
        p, passed = Variants(self._program, sample.tol).solve(start[:, None], shares)
        emptied = (shares == 0) @ (self._program.local.features.transposed_times(start) > 0)
        self._statuses[solved[emptied]] = "boundary"
        for at in np.flatnonzero(~passed):
            p[:, at], self._statuses[solved[at]] = self._alone(shares[at])
        weights = np.multiply(p, totals[solved], out=p)
        if len(solved) < len(self):
            weights = np.tile(totals * 0, (table.size, 1))
            weights[:, solved] = p
        self.weights = pd.DataFrame(weights, table.index, self._zones, copy=False)

    def _own(self, at: int) -> list[Margin]:
        own = (margin(key, frame.iloc[at]) for key, frame in self._margins.items())
        return [replace(item, counts=True) for item in own]

    def _reconciled(self) -> Array:
        """Each zone's counts side by side. Those that need any reading get it as `rake` would."""
        each = [frame.to_numpy(float) for frame in self._margins.values()]
        counts, totals = np.hstack(each), np.array([own.sum(axis=1) for own in each])
        columns = [column for key in self._margins for column in columns_of(key)]
        plain = (np.ptp(totals, axis=0) <= SAME_TOTAL * totals[0]) & (counts >= 0).all(axis=1)
        plain &= (totals[0] == 0) | (len(set(columns)) == len(columns))
        scaled = []
        for at in np.flatnonzero(~plain).tolist():
            try:
                own = self._own(at)
                total, notes = common_total(own)
                own, more = with_overlaps_agreeing(own)
            except ProblemError:
                counts[at], self._statuses[at] = np.nan, "bad_input"
                continue
            counts[at] = np.hstack([item.amounts * total / item.total for item in own])
            scaled += [self._zones[at]] * bool(notes or more)
        if scaled:
            self.notes.append(
                f"Margins that differ by rounding were made to agree in {listing(scaled)}."
            )
        return counts

    def _alone(self, shares: Array) -> tuple[Any, str]:
        program = self._program.with_targets(
            replace(self._program.targets, lower=shares, upper=shares)
        )
        try:
            found = solve_program(program, "newton", self._sample.tol)
        except (OutOfReachError, GaveUpError) as failure:
            return np.nan, "infeasible" if isinstance(failure, OutOfReachError) else "not_converged"
        return found.p, "boundary" if found.faces else "optimal"

    @property
    def status(self) -> pd.Series:
        """By zone: `optimal`, `boundary`, `empty`, `infeasible`, `bad_input` or `not_converged`."""
        return pd.Series(self._statuses, self._zones, name="status", copy=True)

    @cached_property
    def errors(self) -> dict[Hashable, MaxEntError]:
        """Why each zone that has no answer has none."""
        errors = {}
        for zone in self._zones[~np.isin(self._statuses, ("optimal", "boundary", "empty"))]:
            try:
                self[zone]
            except MaxEntError as error:
                errors[zone] = error.with_traceback(None)
        return errors

    @property
    def ess(self) -> pd.Series:
        """Kish's effective sample size, by zone."""
        return (self.weights.sum() ** 2 / (self.weights**2).sum()).rename("ess")

    def integerise(self, seed: int = 0) -> pd.DataFrame:
        """Whole-number weights that keep each zone's counts wherever any can.

        Where none can, they miss by the least in all, which `attrs["misses"]` has by zone.
        """
        features, weights = self._program.local.features, self.weights.to_numpy()
        whole, misses = integerised(features, weights, self._counts, random_generator(seed))
        frame = pd.DataFrame(
            whole if np.isnan(whole).any() else whole.astype(np.int64),
            self.weights.index,
            self._zones,
        )
        frame.attrs["misses"] = {
            zone: m for zone, m in zip(self._zones, misses.tolist(), strict=True) if m
        }
        return frame

    def __len__(self) -> int:
        return len(self._zones)

    def __getitem__(self, zone: Hashable) -> Raking:
        if zone not in self._zones:
            raise ProblemError(f"There is no zone {zone!r}. {suggestion(zone, self._zones)}")
        try:
            sample, margins = self._sample, self._own(self._zones.get_loc(zone))
            return rake(
                sample.support,
                margins,
                weights=sample.weights,
                ratio_bounds=sample.caps.ratio,
                tol=sample.tol,
            )
        except MaxEntError as error:
            error.place = f"In zone {zone}: "
            raise

    def _summary(self) -> Summary:
        counts = ", ".join(f"{n:,} {status}" for status, n in self.status.value_counts().items())
        table = pd.concat(
            [self.status, self.weights.sum(min_count=1).rename("total"), self.ess], axis=1
        )
        table = table.iloc[np.argsort(table["total"].notna().to_numpy(), kind="stable")]
        heading = f"Raked {self._sample.support} to {len(self):,} zones: {counts}"
        zones = table.set_axis(table.index.to_flat_index()).rename_axis("zone").reset_index()
        return Summary(heading, self.notes, [zones])


def rake_many(
    frame: Frame,
    margins: Mapping[Any, Frame],
    *,
    weights: Column = None,
    ratio_bounds: RatioBounds = None,
    tol: float = DEFAULT_TOL,
) -> Zones:
    """Weight one sample to each of many zones, as for a synthetic population.

    Args:
        frame, weights, ratio_bounds, tol: As for `rake`.
        margins: For each column, or tuple of crossed columns, a DataFrame of counts with a row a
            zone and a column a level.

    Returns:
        `Zones`. Each is certified, and a failure marks only its own zone.

    Raises:
        ProblemError: The input is malformed, or the margins disagree on their zones.

    Example:
        >>> sample = pandas.DataFrame({"sex": ["F", "F", "M"]})
        >>> counts = pandas.DataFrame({"F": [6, 0], "M": [2, 0]}, ["Ash", "Elm"])
        >>> maxent.rake_many(sample, {"sex": counts}).status.tolist()
        ['optimal', 'empty']
    """
    check_settings("newton", tol)
    caps = Caps(read_ratio_bounds(ratio_bounds))
    sample = Sample(read_sample(frame), weights, caps, False, Households(), float(tol))
    table = sample.table("rake_many")
    if not isinstance(margins, Mapping) or not margins:
        raise ProblemError("margins maps each column to a DataFrame of counts, with a row a zone.")
    counts = {key: _counts(table, key, own) for key, own in margins.items()}
    first, zones = next(iter(counts)), next(iter(counts.values())).index
    if len(zones) * table.size > MOST_WEIGHTS:
        raise ProblemError(f"Rows × zones are limited to {MOST_WEIGHTS:,}. Take fewer at a time.")
    for key, own in counts.items():
        if odd := zones.symmetric_difference(own.index, sort=False).tolist():
            raise ProblemError(
                f"The margins for {first} and {key} differ in their zones: "
                f"{listing(map(repr, odd))}."
            )
    return Zones(sample, {key: own.reindex(zones) for key, own in counts.items()})


def _counts(table: Table, key: Any, stated: Any) -> pd.DataFrame:
    """Without a row or a column that adds up the others."""
    columns, own = columns_of(key), as_pandas(stated)
    first = own.columns[0] if own is not stated and isinstance(own, pd.DataFrame) else None
    is_level = first is None or band_of(first) is not None or has_level(table, columns[0], first)
    stated = indexed(own, () if is_level else [first])
    if not isinstance(stated, pd.DataFrame) or not stated.size or not stated.index.is_unique:
        raise ProblemError(
            f"The margin for {key} must be a DataFrame of counts, with one row a zone."
        )
    if stated.columns.nlevels != len(columns):
        raise ProblemError(f"The columns of the margin for {key} need {len(columns)} levels.")
    try:
        counts = in_order(stated.astype(float).T, columns).T
    except (TypeError, ValueError) as error:
        raise ProblemError(f"The counts for {key} must be numbers: {error}.") from None
    if is_total_word(counts.index[-1]) and np.allclose(
        counts.iloc[-1], counts.iloc[:-1].sum(), ADDS_UP
    ):
        counts = counts.iloc[:-1]
    values = counts.to_numpy()
    sums, fractional = np.nansum(values, axis=1), (values % 1 > 0).any()
    if fractional and len(sums) > 1 and np.allclose(sums[sums > 0], 1, ADDS_UP):
        raise ProblemError(
            f"The margin for {key} holds shares. Multiply each row by its zone's size."
        )
    if values.any():
        totals = pd.Series(np.fmax(values, 0).sum(axis=0), counts.columns)
        kept = list(read_margin(key, totals, partial(has_level, table)).levels)
        counts = counts if kept == counts.columns.tolist() else counts[kept]
    return counts.set_axis(pd.Index(respelled(table, columns, counts.columns)), axis=1)
