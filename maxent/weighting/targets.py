"""From one group's margins, means and totals to its calibration."""

from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import scipy

from maxent.api.problem import backend_of
from maxent.arrays import Array
from maxent.backends.backend import gave_up
from maxent.backends.layout import cell_name
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.backends.refusals import Conflict
from maxent.core.tolerances import MOMENT_ROUNDING
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.features.categorical import Categorical
from maxent.language.constraints import E, Statistic, column_or_node
from maxent.language.margin import Margin
from maxent.language.tree import show
from maxent.language.values import arranged
from maxent.supports.finite import Table
from maxent.supports.levels import SAME_TOTAL, cell_codes
from maxent.weighting.calibration import (
    SUMS,
    Calibration,
    Caps,
    Gaps,
    Size,
    columns_between,
    with_free_total,
)
from maxent.weighting.columns import numbers, refuse_missing
from maxent.weighting.margins import sample_margin
from maxent.weighting.reconciling import common_total, with_overlaps_agreeing
from maxent.weighting.refusals import missed_targets, require_room, within
from maxent.weighting.sample import Sample, total_of_prior
from maxent.weighting.units import refuse_fractions_of_people, require_population, with_units
from maxent.weighting.wanted import Wanted

KEEP = 'Fill them in, drop those rows, or give missing="keep" to weight those who answered.'


class GroupTargets:
    """`whole` is the size that the counts are shares of, and `total` the weights' sum if known."""

    def __init__(self, sample: Sample, wanted: Wanted, population: float | None) -> None:
        self.sample, self.means, self.totals = sample, wanted.means, wanted.totals
        for name, target in (*self.means.items(), *self.totals.items()):
            if not (isinstance(target, Real) and np.isfinite(float(target))):
                raise ProblemError(f"The mean or total of {name} must be a number, not {target!r}.")
        read = (sample_margin(sample.support, key, own) for key, own in wanted.margins.items())
        rows = sample.support.size if isinstance(sample.support, Table) else 0
        margins = with_units(list(read), rows)
        self.notes = [
            f"The shares for {item.name} add up to {item.total:.6g}, and were scaled to 1."
            for item in margins
            if not (item.counts or item.free) and abs(item.total - 1) > SAME_TOTAL
        ]
        counts = [item for item in margins if item.counts and not item.free]
        self.whole = self.total = population
        if counts and population is None:
            self.total, notes = common_total(counts)
            if not any(getattr(stated, "counts", None) for stated in wanted.margins.values()):
                refuse_fractions_of_people(counts[0], rows)
            self.whole, self.notes = self.total, self.notes + notes
            if self.totals:
                require_population(self.total, rows)
        elif counts:
            self.whole = counts[0].total
            self.notes += [
                f"The targets for {item.name} add up to {item.total:,.10g}, and were taken as "
                f"shares of the population of {population:,.10g}."
                for item in counts
                if not np.isclose(item.total, [population or 0, 100], SAME_TOTAL, 0).any()
            ]
        self.margins, notes = with_overlaps_agreeing(margins)
        self.notes += notes
        self.gaps: dict[int, Gaps] = {}
        self.size: Size = "estimated" if self.total is None else "known"
        if self.total is None and (self.totals or any(item.counts for item in margins)):
            self.size = "free"
            self.notes.append("No target gives the population's size, so the weights' sum is free.")

    @cached_property
    def kinds(self) -> Array:
        levels = [("count" if m.counts else "share", len(m.amounts)) for m in self.margins]
        words, counts = zip(
            *levels, ("mean", len(self.means)), ("total", len(self.totals)), strict=True
        )
        return np.repeat(words, counts)

    def constraints(self, total: float) -> list[Any]:
        """As shares and means, for weights that add up to `total`."""
        constraints, first = [], 0
        for item in self.margins:
            constraints.append(self._margin(item, self.whole or total, first))
            first += len(item.amounts)
        numeric = [*self.means.items(), *((name, own / total) for name, own in self.totals.items())]
        return constraints + [self._mean(*pair, at) for at, pair in enumerate(numeric, first)]

    def _note_gaps(self, name: str, gaps: Array, entries: slice) -> None:
        table, is_sum = self.sample.support, self.kinds[entries.start] in SUMS
        if not self.sample.keep_missing:
            refuse_missing(table, name, np.flatnonzero(gaps), KEEP)
        if gaps.all():
            raise ProblemError(f"{name} is missing in every row, so no target can hold for it.")
        if gaps.any() and is_sum and self.size == "free":
            raise ProblemError(
                f"{name} is missing in some rows, so its target holds among the rest only as a "
                "share or a mean. Give the population's size as population=."
            )
        if gaps.any():
            self.gaps[entries.start] = Gaps(name, entries, ~gaps)

    def _mean(self, name: Any, mean: float, entry: int) -> Any:
        """A row that did not answer counts as the target itself, and so pulls neither way."""
        sample, node = self.sample, column_or_node(str(name), self.sample.support.names)
        if sample.households or sample.keep_missing:
            values = numbers(sample.table("That"), str(name), gaps=True)
            self._note_gaps(str(name), np.isnan(values), slice(entry, entry + 1))
            if sample.households or np.isnan(values).any():
                shared = sample.households.shared(np.where(np.isnan(values), mean, values))
                rounding = MOMENT_ROUNDING * abs(mean) * bool(sample.households)
                return columns_between(shared[:, None], [show(node)], mean, mean, rounding)
        return E(Statistic(node)) == float(mean)

    def _margin(self, item: Margin, whole: float, first: int) -> Any:
        sample, plain = self.sample, replace(item, counts=True)
        if not (item.free or isinstance(sample.support, Table)):
            return plain
        table = sample.table("A level that is left free")
        variables = (
            [table.labels(name) for name in item.columns] if _irregular(sample, item) else []
        )
        gaps = np.any([variable.codes < 0 for variable in variables], axis=0)
        if not (item.free or sample.households or gaps.any()):
            return plain
        self._note_gaps(item.name, gaps, slice(first, first + len(item.amounts)))
        levels, shares = [*item.levels, *item.free], item.amounts / (item.total or 1.0)
        answered = [arranged(variable, lambda codes: codes[~gaps]) for variable in variables]
        codes = np.full(table.size, len(levels))
        codes[~gaps] = cell_codes(replace(item, levels=levels), answered)
        if item.free:
            shares = item.amounts / (whole if item.counts else 1.0)
            used = np.isin(codes, range(len(shares), len(levels))).any()
            self._require_remainder(item, shares.sum(), whole, used=bool(used))
        rows = scipy.sparse.vstack([scipy.sparse.eye_array(len(levels), len(shares)), shares[None]])
        matrix = Categorical([codes], [len(levels) + 1]).sparse() @ rows
        names = [cell_name(item.columns, level) for level in item.levels]
        return columns_between(
            sample.households.shared(matrix), names, shares, shares, MOMENT_ROUNDING * shares
        )

    def _require_remainder(self, item: Margin, share: float, whole: float, *, used: bool) -> None:
        if (item.counts and self.size == "free") or not used or share < 1 - SAME_TOTAL:
            return
        amount = f"{item.total:,.10g} of {whole:,.10g}" if item.counts else f"{share:.6g}"
        raise ProblemError(
            f"The targets for {item.name} add up to {amount}, which leaves nothing for "
            f"{listing(map(repr, item.free))}. To give those rows no weight, make that target 0. "
            'For targets among the others, make those values missing, and give missing="keep".'
        )

    def calibration(self, rows: Array | slice, name: str = "") -> Calibration:
        sample, total, ratio_scale = self.sample, self.total, 1.0
        if self.size == "free":
            total = self._free_total()
            ratio_scale = sample.starting_total / total
        elif total is None and sample.caps.weight:
            total = sample.starting_total
        if total is not None and self.size != "free":
            require_room(sample.support, sample.weights, sample.caps, total)
        constraints = self.constraints(total or 1.0)
        problem = sample.problem(constraints, total or 1.0, ratio_scale)
        total = total or total_of_prior(problem)
        try:
            solution = problem.solve("newton", sample.tol)
        except InfeasibleError as error:
            raise missed_targets(error, self.kinds, total, sample.caps) from None
        found = Calibration(
            solution, total, self.size, sample.caps, self.kinds, rows, name, [*self.gaps.values()]
        )
        for gaps in found.deserted(found.start, found.weights) if self.gaps else ():
            raise self._unanswerable(constraints, found, gaps)
        return found

    def _unanswerable(
        self, constraints: list[Any], found: Calibration, gaps: Gaps
    ) -> InfeasibleError:
        """A target among those who answered also holds, emptily, once none of them has weight."""
        alone = replace(self.sample, weights=found.start * gaps.answered, caps=Caps())
        refusal = InfeasibleError(f"No weights{within(found.caps)} meet the targets.")
        try:
            alone.problem(constraints, 1.0).solve("newton", alone.tol)
        except InfeasibleError as error:
            refusal = missed_targets(error, self.kinds, found.total, Caps())
        return refusal.reworded(f"Among those who answered {gaps.name}: {refusal}")

    def _free_total(self) -> float:
        """What the weights add up to when nothing fixes that; they are then found as usual."""
        sample, unit = self.sample, self.sample.starting_total
        require_room(sample.support, sample.weights, sample.caps, None)
        backend: Any = backend_of(sample.problem(self.constraints(unit), unit))
        backend.posed()  # which refuses features that are not finite
        is_sum = np.isin(self.kinds, SUMS)[backend.layout.owners]
        program = with_free_total(backend.program, is_sum, unit, sample.caps)
        try:
            found = solve_program(program, "newton", sample.tol)
        except OutOfReachError as failure:
            error = Conflict(failure, backend.layout, None).error()
            raise missed_targets(error, self.kinds, unit, sample.caps, free=True) from None
        except GaveUpError as failure:
            raise gave_up(failure, backend.layout) from None
        log_p = partial(found.log_p, program.normaliser)
        total = unit * sum(found.posed.rows.map(lambda chunk: np.exp(log_p(chunk)).sum()))
        return float(total)


def _irregular(sample: Sample, item: Margin) -> bool:
    """Whether a margin may need more than its columns' codes, which are dear to find twice."""
    table = sample.support
    columns = (table.column(table.position(name)) for name in item.columns)
    return bool(
        item.free or sample.households or (sample.keep_missing and any(c.hasnans for c in columns))
    )
