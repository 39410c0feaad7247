"""Survey weights that meet known margins, means and totals."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import check_settings
from maxent.arrays import ROUNDOFF
from maxent.backends.statement import Column, RatioBounds, read_ends, read_ratio_bounds
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import MaxEntError, ProblemError, shorten
from maxent.supports.conversion import read_support
from maxent.supports.finite import Table
from maxent.supports.frames import Frame
from maxent.supports.partitions import Partitions
from maxent.weighting.calibration import Bounds, Caps
from maxent.weighting.columns import (
    choose,
    name_of,
    several,
    starting_weights,
    whole_groups,
)
from maxent.weighting.design import Design
from maxent.weighting.grouping import Grouping, GroupPart
from maxent.weighting.households import Households
from maxent.weighting.margins import Margins
from maxent.weighting.raked import Raking
from maxent.weighting.reference import Reference
from maxent.weighting.sample import Sample
from maxent.weighting.targets import GroupTargets
from maxent.weighting.wanted import Wanted, read_wanted

MOST_NOTES = 12


def rake(
    frame: Frame | str | os.PathLike[str],
    margins: Margins = None,
    *,
    weights: Column = None,
    means: Mapping[Any, Any] | None = None,
    totals: Mapping[Any, Any] | None = None,
    population: float | Mapping[Any, float] | None = None,
    by: Column = None,
    missing: str = "refuse",
    ratio_bounds: RatioBounds = None,
    weight_bounds: RatioBounds = None,
    same_within: Column = None,
    reference: Frame | Raking | None = None,
    on: Sequence[Any] | None = None,
    cluster: Column = None,
    strata: Column = None,
    fpc: Column = None,
    lonely: str | None = None,
    tol: float = DEFAULT_TOL,
) -> Raking:
    """The weights closest to the starting weights that meet the targets.

    They add up to `population`, or else to the total of a margin in counts. Without either, their
    sum is free if there are `totals`, and otherwise that of the starting weights.

    Args:
        frame: The sample: a DataFrame, a Dask DataFrame, or a folder of Parquet files.
        margins: For each column, or tuple of crossed columns, its shares or counts by level; None
            leaves a level free. Or a crosstab, or a table of `variable`, `level` and `target`.
        weights: Design weights, as a column's name or an array. Without them, each row has 1.
        means, totals: Population means and totals of numeric columns.
        population: Its known size. Margins are then shares of it.
        by: The column, or list of them, whose groups each meet their own targets. A margin is then
            a DataFrame with a row a group; a mean, a total or `population` goes by group in a dict.
            One margin or one mean serves for all.
        missing: "keep" makes each target hold among those who answered.
        ratio_bounds: (lo, hi) on each weight over its starting weight, once the starting
            weights are scaled to the same total. They are not scaled where the sum is free.
        weight_bounds: (lo, hi) on the weights themselves.
        same_within: The column of households, whose members get one weight.
        reference, on: A reference sample, and the columns whose shares or means it supplies. If
            it has weights or a design, pass it through `rake` first.
        cluster, strata, fpc: The design, for estimates. Lists give stages. `fpc` is the number of
            clusters in the population's stratum, or the fraction sampled.
        lonely: For a stratum of one cluster: "adjust", "average" or "certainty".
        tol: As for `solve`.

    Returns:
        A `Raking`, whose `weights` go with the rows.

    Raises:
        ProblemError: The input is malformed, or the margins and the data disagree on levels.
        InfeasibleError: No weights meet the targets; it names the conflict.

    Example:
        >>> sample = pandas.DataFrame({"sex": ["F", "F", "M"]})
        >>> maxent.rake(sample, {"sex": {"F": 50, "M": 50}}).weights.round(6).tolist()
        [25.0, 25.0, 50.0]
    """
    check_settings("newton", tol)
    choose("missing", missing, ("refuse", "keep"))
    caps = Caps(read_ratio_bounds(ratio_bounds), _read_weight_bounds(weight_bounds))
    sample = Sample(read_sample(frame), weights, caps, missing == "keep", Households(), float(tol))
    in_memory = {"by": by, "weight_bounds": caps.weight, "same_within": same_within, "on": on}
    in_memory |= {"cluster": cluster, "strata": strata, "missing": sample.keep_missing or None}
    for option in (option for option, value in in_memory.items() if value is not None):
        sample.table(f"{option}=")
    design, notes = None, list[str]()
    if isinstance(sample.support, Table):
        design = Design(sample.support, cluster, strata, fpc, lonely, same_within)
        if design.is_stated:
            design.drawn  # noqa: B018  # which checks its columns now
    if same_within is not None:
        sample, notes = _with_households(sample, same_within)
    grouping = [] if by is None else several(sample.support, by)
    numeric = Wanted(
        {}, *(_by_column(kind, own) for kind, own in (("means", means), ("totals", totals)))
    )
    wanted = read_wanted(margins, sample.support.names, list(map(name_of, grouping))).joined(
        numeric
    )
    source = _reference(sample, reference, on, [weights, cluster, strata, fpc])
    if source is not None:
        if grouping:
            raise ProblemError(
                "With a reference, cross the groups in on=, as in ('region', 'sex')."
            )
        wanted = source.wanted.joined(wanted)
    calibrations, parts = [], [GroupPart(sample, wanted, population)]
    if grouping:
        groups = Grouping(
            sample,
            wanted,
            _read_population(population) if isinstance(population, Real) else population,
            grouping,
        )
        sample, parts = replace(sample, overall=groups.overall), list(groups.parts())
    if not parts:
        raise ProblemError("The targets are all zero.")
    for part, own, size, rows, name in parts:
        try:
            targets = GroupTargets(part, own, _read_population(size))
            calibrations.append(targets.calibration(rows, name))
        except MaxEntError as error:
            if source is not None and "no target" in str(error):
                error.remark = " The reference sample has no row with those levels."
            error.place = f"Where {name}: " * bool(name)
            raise
        notes += [f"Where {name}: " * bool(name) + note for note in targets.notes]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"There are {len(notes) - MOST_NOTES:,} more such notes."]
    return Raking(
        sample, calibrations, notes, design, source, size_was_given=population is not None
    )


def read_sample(frame: Any) -> Table | Partitions:
    if isinstance(frame, str | os.PathLike) and not os.path.isdir(frame):
        raise ProblemError(f"{frame} is not a folder. Read a file with maxent.read_table.")
    if isinstance(frame, pd.DataFrame) and not len(frame):
        raise ProblemError("The sample has no rows.")
    support = read_support(frame)
    if not isinstance(support, Table | Partitions) or support.lone:
        raise ProblemError(f"The sample must be a DataFrame, not {type(frame).__name__}.")
    return support


def _by_column(kind: str, stated: Any) -> dict[Any, Any]:
    if not isinstance(stated, Mapping | pd.Series | pd.DataFrame | None):
        raise ProblemError(f'{kind} maps each column to its target: {{"age": 46}}.')
    return {} if stated is None else dict(stated.items())


def _read_population(size: Any) -> float | None:
    if size is not None and not (isinstance(size, Real) and 0 < float(size) < np.inf):
        raise ProblemError(f"population must be a positive number, not {shorten(repr(size))}.")
    return None if size is None else float(size)


def _read_weight_bounds(bounds: Any) -> Bounds:
    ends = read_ends("weight_bounds", bounds)
    if ends and not (0 <= ends[0] <= ends[1] and ends[1] > 0 and ends[0] < np.inf):
        raise ProblemError(f"weight_bounds ({ends[0]:g}, {ends[1]:g}) must have 0 <= lo <= hi.")
    return ends


def _with_households(sample: Sample, column: Any) -> tuple[Sample, list[str]]:
    table = sample.support
    households = Households(whole_groups(table, several(table, column))[0])
    start = starting_weights(table, sample.weights)
    shared = households.shared(start)
    uneven = (abs(shared - start) > ROUNDOFF * shared).any()
    notes = ["Starting weights differ within a household, so each began from its mean."] * int(
        uneven
    )
    return replace(sample, weights=shared, households=households), notes


def _reference(sample: Sample, reference: Any, on: Any, design: list[Any]) -> Reference | None:
    if reference is None and on is None:
        return None
    if reference is None or on is None or not len(on):
        raise ProblemError("Give both reference=, a sample, and on=, the columns to take from it.")
    if not isinstance(reference, Raking):
        own = read_sample(reference).names
        for name in (name for name in design if isinstance(name, str) and name in own):
            raise ProblemError(
                f"The reference has a column {name} too. If that describes it, give "
                "reference=rake(reference, weights=..., cluster=...); if not, drop the column."
            )
        reference = rake(reference)
    columns = [on] if isinstance(on, str) else [tuple(c) if isinstance(c, list) else c for c in on]
    assert isinstance(reference, Raking)
    return reference.as_reference(
        sample.support, list(dict.fromkeys(columns)), keep_missing=sample.keep_missing
    )
