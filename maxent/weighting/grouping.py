"""Targets by group, taken apart so that each group can be raked alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from maxent.arrays import ROUNDOFF, Array
from maxent.backends.layout import cell_name
from maxent.errors import InfeasibleError, ProblemError, listing
from maxent.language.linear import naming
from maxent.language.margin import Margin, in_order
from maxent.supports.finite import Table
from maxent.supports.levels import are_shares, match_levels, rounding_of
from maxent.supports.value_labels import respelled
from maxent.weighting.columns import members, name_of, starting_weights, whole_groups
from maxent.weighting.margins import (
    columns_of,
    indexed,
    is_free,
    is_total_word,
    read_amount,
    sample_margin,
)
from maxent.weighting.sample import Sample
from maxent.weighting.wanted import Wanted


class GroupPart(NamedTuple):
    sample: Sample
    wanted: Wanted
    population: Any
    rows: Array | slice = slice(None)
    name: str = ""


class Grouping:
    """`overall` is the population, where only that is known and not its share in each group."""

    def __init__(self, sample: Sample, wanted: Wanted, population: Any, by: list[Any]) -> None:
        self.sample, self.table = sample, sample.support
        self.overall: float | None = None
        codes, self.levels = whole_groups(self.table, by)
        columns, households = tuple(map(name_of, by)), sample.households
        if households and (abs(households.shared(codes) - codes) > ROUNDOFF * len(codes)).any():
            raise ProblemError(
                "A household lies in more than one group, so it cannot have one weight."
            )
        self.rows = members(codes, len(self.levels))
        self.names = [cell_name(columns, level) for level in self.levels.tolist()]
        for name in (key for key, total in wanted.totals.items() if isinstance(total, Real)):
            raise ProblemError(
                f"One total for {name} could be each group's or the sum of theirs. Give it by "
                "group."
            )
        margins = {tuple(map(str, columns_of(key))): own for key, own in wanted.margins.items()}
        sizes = margins.pop(columns, None)
        self.margins = {key: self._margins(key, own) for key, own in margins.items()}
        self.means, self.totals = (
            {key: self._each((key,), own) for key, own in stated.items()}
            for stated in (wanted.means, wanted.totals)
        )
        self.sizes = self._sizes(
            population, None if sizes is None else self._margin_sizes(columns, sizes)
        )

    def _margin_sizes(self, columns: tuple[str, ...], stated: Any) -> tuple[list[Any], bool]:
        """A margin of the groups themselves, and whether it is in shares."""
        own = sample_margin(self.table, columns, stated)
        return self._each(columns, dict(zip(own.levels, own.amounts, strict=True))), are_shares(own)

    def _sizes(self, population: Any, margin: tuple[list[Any], bool] | None) -> list[Any]:
        if not isinstance(population, Real | None):
            if margin:
                raise ProblemError(
                    "The groups' sizes are given both as a margin and as population."
                )
            return self._each(("population",), population)
        if margin and margin[1] and population is None:
            raise ProblemError("A margin of the groups in shares needs the size, as population=.")
        sizes: list[Any] = margin[0] if margin else [None] * len(self.names)
        if not margin and population != 100 * len(sizes):
            self._refuse_percentages(sized=population is not None)
        if population is None:
            return sizes
        if not margin:
            sizes = [
                next((m.total for m in own if _is_complete_count(m)), None)
                for own in self._by_group()
            ]
        if None not in sizes:
            return [float(population) * size / sum(sizes) for size in sizes]
        partial = any(own.free and not are_shares(own) for each in self._by_group() for own in each)
        if any(sizes) or self.totals or partial:
            raise ProblemError("With totals, or counts for only some, give population by group.")
        self.overall = float(population)
        return sizes

    def _by_group(self) -> Iterator[list[Margin]]:
        for at in range(len(self.names)):
            yield [each[at] for each in self.margins.values() if each[at] is not None]

    def _margins(self, columns: tuple[str, ...], stated: Any) -> list[Any]:
        """None for a group of nobody. Beside shares, a row of 1 and zeros is shares too."""
        margins: list[Margin | None] = []
        for name, own in zip(self.names, self._each(columns, stated, is_margin=True), strict=True):
            with naming(f"the group {name}"):
                margins.append(
                    sample_margin(self.table, columns, own) if _has_anyone(own) else None
                )
        shares = any(are_shares(own) for own in margins if own)
        return [
            replace(own, counts=False) if shares and own and own.total == 1 else own
            for own in margins
        ]

    def _refuse_percentages(self, *, sized: bool) -> None:
        for each in self.margins.values() if len(self.rows) > 1 else ():
            near = all(
                own and abs(own.total - 100) <= rounding_of(own.amounts) + ROUNDOFF for own in each
            )
            if near and (
                sized
                or any((own.amounts % 1).any() for own in each)
                or max(map(len, self.rows)) > 100
            ):
                raise ProblemError(
                    f"The targets for {each[0].name} add up to 100 in every group, so they could "
                    "be percentages or counts. Write them with % or as shares, or give population "
                    "by "
                    "group."
                )

    def _each(self, columns: Sequence[Any], stated: Any, *, is_margin: bool = False) -> list[Any]:
        """For each group, its own targets, or the ones that serve for all."""
        what, groups = " × ".join(map(str, columns)), self.levels
        own = self._keyed(what, columns, stated, is_margin=is_margin)
        if own is None:
            return [stated] * len(groups)
        keys, values = respelled(self.table, groups.names, list(own)), list(own.values())
        if groups.nlevels > 1:
            keys, groups = (
                pd.Index([" × ".join(map(str, columns_of(g))) for g in part])
                for part in (keys, groups)
            )
        positions = match_levels("the groups", list(groups), list(keys))
        if positions.min() < 0:
            raise ProblemError(
                f"{what} has no target for the group {listing(map(repr, groups[positions < 0]))}."
            )
        if (same := pd.Index(positions).duplicated(keep=False)).any():
            raise ProblemError(
                f"The groups {listing(map(repr, groups[same]))} share a target. Spell them alike."
            )
        for at in sorted(set(range(len(values))) - set(positions.tolist())):
            if not is_total_word(keys[at]) and (
                _has_anyone(values[at]) if is_margin else values[at]
            ):
                raise InfeasibleError(
                    f"No row is in the group {keys[at]!r}, so its targets for {what} cannot be "
                    "met. Merge it into another group, or leave it out."
                )
        return [values[at] for at in positions]

    def _keyed(
        self, what: str, columns: Sequence[Any], stated: Any, *, is_margin: bool
    ) -> dict[Any, Any] | None:
        """By group, or None if they are for all. Axes go by their names where they have them."""
        names, stated = list(self.levels.names), indexed(stated, self.levels.names)
        if isinstance(stated, pd.DataFrame):
            if set(stated.columns.names) == set(names) != {None}:
                stated = stated.T
            if stated.shape[1] == 1 and (stated.index.nlevels > len(names) or not is_margin):
                stated = stated.iloc[:, 0]
        if isinstance(stated, pd.DataFrame | pd.Series):
            long = is_margin and isinstance(stated, pd.Series)
            if long and stated.index.nlevels <= len(columns):
                return None
            stated = in_order(stated, [*names, *(columns if long else ())])
            theirs = list(stated.index.names[: len(names)])
            if theirs != names and all(name in self.table.names for name in (*theirs, *names)):
                raise ProblemError(
                    f"The targets for {what} go by {listing(theirs)}, not by {listing(names)}."
                )
            if not stated.index.is_unique:
                raise ProblemError(f"{what} has more than one target for a group.")
            if long:
                outer = list(range(len(names)))
                parts = stated.groupby(level=outer if outer[1:] else 0, observed=True)
                return {group: part.droplevel(outer) for group, part in parts}
            return dict(stated.iterrows() if isinstance(stated, pd.DataFrame) else stated.items())
        if isinstance(stated, Mapping):
            nested = all(isinstance(own, Mapping | pd.Series) for own in stated.values())
            return dict(stated) if nested or not is_margin else None
        return None

    def parts(self) -> Iterator[GroupPart]:
        """A group of nobody is left out, and so has no weight."""
        table, start = self.table, starting_weights(self.table, self.sample.weights)
        start = start * (self.overall or start.sum()) / start.sum()
        for at, (rows, name, size) in enumerate(
            zip(self.rows, self.names, self.sizes, strict=True)
        ):
            own = (
                {key: each[at] for key, each in kind.items()}
                for kind in (self.margins, self.means, self.totals)
            )
            wanted = Wanted(*own)
            empty = [margin is None for margin in wanted.margins.values()]
            if size == 0 or (empty and all(empty) and not size):
                continue
            if not start[rows].any():
                counted = any(own and not are_shares(own) for own in wanted.margins.values())
                if size or counted or wanted.totals:
                    raise InfeasibleError(f"Where {name}: every starting weight is zero.")
                continue
            if any(empty):
                raise ProblemError(f"Where {name}: one margin is all zero, and the rest are not.")
            support, households = Table(table.frame(rows)), self.sample.households.of_rows(rows)
            support.partial = True
            yield GroupPart(
                replace(self.sample, support=support, weights=start[rows], households=households),
                wanted,
                size,
                rows,
                name,
            )


def _has_anyone(targets: Any) -> bool:
    if not isinstance(targets, Mapping | pd.Series):
        return True
    return any(is_free(own) or read_amount(own) != 0 for _, own in targets.items())


def _is_complete_count(margin: Margin) -> bool:
    return not (margin.free or are_shares(margin))
