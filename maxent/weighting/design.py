"""How a sample was drawn: in stages of clusters within strata, with or without replacement."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, Array
from maxent.errors import ProblemError, listing
from maxent.supports.finite import Table
from maxent.weighting.columns import choose, name_of, numbers, several, whole_groups

LONELY = ("adjust", "average", "certainty")
PARTS = ("cluster", "strata", "fpc", "lonely")


@dataclass(frozen=True, eq=False)
class Stage:
    unit: Array  # of each row
    stratum: Array  # of each unit
    sampled: Array  # units, by stratum
    counted: Array  # the share of each stratum's with-replacement variance that counts
    census: Array  # whether each stratum was taken whole
    lonely: list[Any]  # the strata of one unit that nothing was said about

    def deviations(self, influence: Array) -> Array:
        """By unit. Their squares add up to this stage's part in the variance of the sum."""
        totals = np.bincount(self.unit, influence)
        means = np.bincount(self.stratum, totals) / self.sampled
        centres = np.where(self.sampled > 1, means, totals.mean())
        factors = np.sqrt(self.counted * self.sampled / np.maximum(self.sampled - 1, 1))
        return np.asarray((totals - centres[self.stratum]) * factors[self.stratum])


@dataclass(frozen=True, eq=False)
class Design:
    table: Table
    cluster: Any = None
    strata: Any = None
    fpc: Any = None
    lonely: str | None = None
    households: Any = field(default=None, repr=False)  # the clusters, if no others are stated

    @property
    def is_stated(self) -> bool:
        return any(getattr(self, part) is not None for part in PARTS)

    def amended(self, **parts: Any) -> "Design":
        """With what an estimate adds. It cannot contradict what `rake` was told."""
        given = {part: value for part, value in parts.items() if value is not None}
        for part, value in given.items():
            stated = getattr(self, part)
            if stated is not None and not np.array_equal(stated, value):
                raise ProblemError(f"rake was given another {part}. State the design once.")
        return replace(self, **given) if given else self

    @cached_property
    def drawn(self) -> list[Stage]:
        """Every stage that has a part in the variance. Reading it checks the columns."""
        if self.lonely is not None:
            choose("lonely", self.lonely, LONELY)
        return list(self._stages())

    @property
    def stages(self) -> list[Stage]:
        for number, stage in enumerate(self.drawn, 1):
            if stage.lonely:
                what = "strata have one cluster" if number == 1 else "clusters have one unit"
                options = (repr(own) for own in LONELY if own != self.lonely)
                raise ProblemError(
                    f"These {what}, so no variance: {listing(stage.lonely)}. Merge each with a "
                    f"neighbour, or give lonely= one of {listing(options)}."
                )
        return self.drawn

    def _stages(self) -> Iterator[Stage]:
        table, first = self.table, self.households if self.cluster is None else self.cluster
        clusters, strata, fpcs = (several(table, part) for part in (first, self.strata, self.fpc))
        if len(fpcs) > len(clusters) or not clusters:
            clusters = [*clusters, None]  # the rows themselves
        if max(len(strata), len(fpcs)) > len(clusters):
            raise ProblemError(
                "A list of strata or fpc has one for each stage, and cluster gives "
                f"{len(clusters)}. For strata that cross several columns, make one column of them."
            )
        within, reach = np.zeros(table.size, dtype=np.intp), np.ones(table.size)
        names = within, pd.Index(["the whole sample"])
        for at, cluster in enumerate(clusters):
            if at < len(strata) and strata[at] is not None:
                names = whole_groups(table, [strata[at]])
                within = _nested(within, names[0])
            own = None if cluster is None else whole_groups(table, [cluster])
            unit = np.arange(table.size) if own is None else _nested(within, own[0])
            stratum = _by_code(unit, within)
            sampled, counted = np.bincount(stratum), _by_code(within, reach)
            fractions = self._fractions(fpcs[at] if at < len(fpcs) else None, within, sampled)
            alone = (sampled == 1) & (fractions < 1) & (counted > 0)
            if self.lonely == "certainty":
                fractions[alone] = 1.0
            if self.lonely == "average" and not alone.all():
                counted = counted * ~alone / (1 - alone.mean())
            unsettled = alone & (self.lonely is None or (self.lonely == "average" and alone.all()))
            lonely = names[1][_by_code(within, names[0])[unsettled]].tolist()
            yield Stage(unit, stratum, sampled, counted * (1 - fractions), fractions == 1, lonely)
            within, reach, names = unit, reach * fractions[within], own or names
            if not reach.any():
                return

    def _fractions(self, fpc: Any, stratum: Array, sampled: Array) -> Array:
        if fpc is None:
            return np.zeros(len(sampled))
        by_row = numbers(self.table, fpc)
        stated = _by_code(stratum, by_row)
        with np.errstate(divide="ignore"):
            fractions = stated if stated.max() <= 1 else sampled / stated
        varies = abs(stated[stratum] - by_row) > ROUNDOFF * by_row
        if varies.any() or fractions.min() < 0 or fractions.max() > 1 + ROUNDOFF:
            raise ProblemError(
                f"fpc ({name_of(fpc)}) is the number of clusters (or rows) in the population, or "
                "else the fraction sampled: the same throughout a stratum, and as a number, no "
                "smaller than the number sampled."
            )
        return np.minimum(fractions, 1.0)

    def deviations(self, influence: Array) -> Array:
        """Their squares add up to the variance of the sum of each row's influence."""
        return np.concatenate([stage.deviations(influence) for stage in self.stages])

    @property
    def degrees_of_freedom(self) -> int:
        """Clusters less strata, at the first stage that was not a census."""
        sampling = [stage for stage in self.stages if stage.counted.any()] or self.stages
        return max(int((sampling[0].sampled - 1).sum()), 1)

    def can_vary(self, rows: Array) -> bool:
        """Whether these rows show anything of how their mean varies between samples."""
        for stage in self.stages:
            units = stage.unit[rows]
            if len(units) and (units != units[0]).any():
                return True
            if not len(units) or not stage.census[stage.stratum[units[0]]]:
                return False
        return True


def _nested(outer: Array, inner: Array) -> Array:
    return np.asarray(pd.factorize(outer * len(inner) + inner, sort=True)[0])


def _by_code(codes: Array, values: Array) -> Array:
    """For each code, the value of one of its rows."""
    found = np.zeros(codes.max() + 1, dtype=values.dtype)
    found[codes] = values
    return found
