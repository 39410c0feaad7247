"""A raked sample, and the estimates that it gives."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.statement import Column
from maxent.errors import ProblemError, suggestion
from maxent.language.constraints import Feature
from maxent.supports.conversion import is_partitioned
from maxent.supports.finite import Table
from maxent.weighting.calibration import Calibration, placed
from maxent.weighting.columns import choose, starting_weights
from maxent.weighting.design import PARTS, Design
from maxent.weighting.estimation import Estimates, Estimation
from maxent.weighting.reference import Reference
from maxent.weighting.replicates import Replicates
from maxent.weighting.resampling import (
    BOOTSTRAP_REPLICATES,
    Resampling,
    bootstrap,
    jackknife,
    read_replicates,
    supplied,
)
from maxent.weighting.result import Weighted, share_imbalance, targets_table
from maxent.weighting.sample import Sample
from maxent.weighting.units import require_population
from maxent.weighting.variance import Linearised, Replicated, Variance

METHODS = ("linearisation", "greg", "jackknife", "bootstrap")
OPTIONS = (
    "by",
    "where",
    "missing",
    "method",
    "replicates",
    "replicate_factors",
    "scale",
    "seed",
    *PARTS,
)


class Raking(Weighted):
    """The `weights` add up to `population`, and include the design weights."""

    def __init__(
        self,
        sample: Sample,
        calibrations: Sequence[Calibration],
        notes: list[str],
        design: Design | None,
        reference: Reference | None,
        *,
        size_was_given: bool,
    ) -> None:
        self._sample, self._calibrations, self.notes = sample, calibrations, notes
        self._support, self._stated_design, self._reference = sample.support, design, reference
        self.population = sum(part.total for part in calibrations)
        self._size_was_given = size_was_given or calibrations[0].size == "free"
        self._latest: tuple[Any, Replicates] | None = None

    @property
    def heading(self) -> str:  # type: ignore[override]
        groups = f" in {len(self._calibrations):,} groups" * (len(self._calibrations) > 1)
        return f"Raked {self._support}{groups} to a total of {self.population:,.10g}"

    @cached_property
    def weights(self) -> Any:
        """A Series on the frame's index; a lazy one for a Dask frame."""
        if is_partitioned(self._calibrations[0].weights):
            return self._calibrations[0].weights.rename("weight")
        return pd.Series(self._weights, self._support.index, name="weight", copy=True)

    @cached_property
    def _weights(self) -> Array:
        if isinstance(self._calibrations[0].rows, slice):
            return self._calibrations[0].weights  # type: ignore[no-any-return]
        return placed(self._calibrations, np.zeros(self._support.size))

    @cached_property
    def units(self) -> tuple[Array, Array | None]:
        if not is_partitioned(self._weights):
            return self._weights, None
        weights, counts = self._calibrations[0].answer.distribution.histogram()  # type: ignore[attr-defined]
        return weights * self.population, counts

    @property
    def design_effect(self) -> float:
        squares = sum(part.total**2 / part.solution.ess for part in self._calibrations)
        return self.count * squares / self.population**2

    def _by_group(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if not self._calibrations[0].name:
            return tables[0]
        named = zip(tables, self._calibrations, strict=True)
        return pd.concat(table.set_axis(table.index + f" | {part.name}") for table, part in named)

    @cached_property
    def targets(self) -> pd.DataFrame:
        tables = []
        for part in self._calibrations:
            before = (
                part.total if part.size != "free" else np.exp(part.answer.backend.log_prior_total)
            )
            tables.append(
                targets_table(part)
                * np.where(part.is_sum[:, None], [part.total, before, part.total], 1.0)
            )
        return self._by_group(tables)

    @cached_property
    def imbalance(self) -> pd.DataFrame:
        return self._by_group(list(map(share_imbalance, self._calibrations)))

    @property
    def _design(self) -> Design:
        if self._stated_design is None:
            raise ProblemError("Estimates with standard errors need a table in memory.")
        return self._stated_design

    def _influence(self, greg: bool, slopes: Array) -> tuple[Array, list[tuple[float, float]]]:
        influence, others = np.zeros(len(slopes)), []
        if self._sample.overall:  # the groups' sizes vary, but not their sum
            slopes = slopes - self._weights @ slopes / self.population
        for part in self._calibrations:
            if slopes[part.rows].any():
                influence[part.rows], by_target = part.influence(slopes[part.rows], greg=greg)
                others += [self._reference.error(by_target, part.kinds)] if self._reference else []
        return influence, others

    @cached_property
    def _start(self) -> Array:
        return starting_weights(self._design.table, self._sample.weights)

    def _raked_again(self, resampling: Resampling, *, moved: bool = True) -> Replicates:
        parts, reference = self._calibrations, self._reference
        moves = reference.moves(parts[0].kinds) if reference and moved else None
        return Replicates(parts, self._support.index, resampling, self._sample.evened, moves)

    def _made(self, method: str, design: Design, count: Any, seed: Any) -> Replicates:
        """The latest are kept, because one estimate usually follows another."""
        key = method, count, seed if isinstance(seed, int) else object(), design
        if self._latest is None or self._latest[0] != key:
            if method == "jackknife":
                resampling = jackknife(design, self._start)
            else:
                resampling = bootstrap(
                    design, self._start, BOOTSTRAP_REPLICATES if count is None else count, seed
                )
            self._latest = key, self._raked_again(resampling)
        return self._latest[1]

    def replicate_weights(self, method: str = "jackknife", **options: Any) -> Replicates:
        """The raked replicates behind an estimate with these options, for other software."""
        choose("method", method, METHODS[2:])
        _require_known(options, OPTIONS[4:])
        variance = self._variance(method, **options)
        assert isinstance(variance, Replicated)
        return variance.replicates

    def replicate(self, starting_weights: Any) -> pd.DataFrame:
        """Rake each column of your own replicate weights to the same targets.

        `starting_weights` is a list of column names, a DataFrame, or an array like one.
        """
        frame = read_replicates(self._design.table, starting_weights)
        replicates = self._raked_again(
            supplied(frame, self._start, 1.0, factors=False), moved=False
        )
        replicates.require_targets_met()
        return replicates.weights

    def _variance(
        self,
        method: str = "linearisation",
        replicates: Any = None,
        replicate_factors: Any = None,
        scale: Any = None,
        seed: Any = 0,
        **parts: Any,
    ) -> Variance:
        choose("method", method, METHODS)
        design = self._design.amended(**parts)
        if isinstance(replicates, Replicates):
            if replicates.calibrations is not self._calibrations:
                raise ProblemError("Those replicates were made from another raking.")
            return Replicated(design, replicates)
        counted = method == "bootstrap" and isinstance(replicates, int | np.integer)
        if replicate_factors is None and scale is None and (replicates is None or counted):
            if method in METHODS[:2]:
                return Linearised(design, partial(self._influence, method == "greg"))
            return Replicated(design, self._made(method, design, replicates, seed))
        if any(part is not None for part in parts.values()):
            raise ProblemError("Replicates carry the design, so leave out cluster, strata and fpc.")
        if replicates is not None and replicate_factors is not None:
            raise ProblemError("Give replicates or replicate_factors, not both.")
        factors = replicate_factors is not None
        frame = read_replicates(design.table, replicate_factors if factors else replicates)
        if frame.shape[1] < 2:
            raise ProblemError("A variance needs two or more replicates.")
        resampling = supplied(frame, self._start, scale, factors=factors)
        return Replicated(design if design.is_stated else None, self._raked_again(resampling))

    def _estimation(self, options: dict[str, Any]) -> Estimation:
        _require_known(options, OPTIONS)
        rows = {name: options.pop(name) for name in OPTIONS[:3] if name in options}
        return Estimation(self._design.table, self._weights, self._variance(**options), **rows)

    def mean(self, outcome: Feature, **options: Any) -> Estimates:
        """The weighted mean of a column, an expression or an array. With `by`, it is a table.

        Args:
            by: A column, or a list of them, for an estimate in each subgroup.
            where: A condition, for an estimate in that subgroup alone.
            missing: "omit" leaves out the rows that lack something which the estimate needs.
            method: "linearisation", "greg", "jackknife" or "bootstrap".
            replicates: Your own replicate starting weights, as `replicate` takes them; or the
                number of bootstrap replicates.
            replicate_factors: The same, as factors on the design weights.
            scale: For your own, the factor on each one's squared deviation from their mean.
            seed: For the bootstrap; 0 unless given.
            cluster, strata, fpc, lonely: As for `rake`, if they were not given there.
        """
        return self._estimation(options).mean(outcome)

    def total(self, outcome: Feature, **options: Any) -> Estimates:
        """The weighted total, with the same options."""
        estimation = self._estimation(options)
        if not self._size_was_given:
            require_population(self.population, int(np.count_nonzero(self._weights)))
        return estimation.total(outcome)

    def proportions(self, column: Column, **options: Any) -> pd.DataFrame:
        """The share of each level, likewise. With `by`, the shares add up to 1 in each subgroup."""
        return self._estimation(options).proportions(column)

    def estimate(self, statistic: Feature, **options: Any) -> Estimates:
        """Any function of moments, such as "E[y] / E[x]" or "Quantile[y, 0.5]", likewise."""
        return self._estimation(options).estimate(statistic)

    def as_reference(self, sample: Table, on: Sequence[Any], *, keep_missing: bool) -> Reference:
        if self._reference is not None:
            raise ProblemError("A reference sample cannot itself be weighted to a reference.")
        variance = Linearised(self._design, partial(self._influence, False))
        return Reference(self._design.table, self._weights, variance, sample, on, keep_missing)


def _require_known(options: dict[str, Any], known: Sequence[str]) -> None:
    for stray in options.keys() - known:
        raise ProblemError(f"There is no option {stray!r} here. {suggestion(stray, known)}")
