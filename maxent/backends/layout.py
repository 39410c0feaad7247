"""Which features of a Program stand for which of the user's constraints.

An entry is one row of `Solution.eta`: a constraint, a column of an array, or a level of a margin.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import Array
from maxent.core.program import Targets
from maxent.errors import ProblemError, listing
from maxent.language.linear import Requirement
from maxent.language.margin import Margin
from maxent.language.tree import Name, Node, Text, call, number, show, show_number, tidied


@dataclass(frozen=True)
class Entry:
    text: str  # the constraint, as the user would say it
    feature: str  # φ
    quantity: str  # what the constraint is about, such as Std[x]
    lower: float
    upper: float
    requirement: Requirement | None  # None for a column of an array or a level of a margin

    @property
    def form(self) -> str:
        return "mean" if self.requirement is None else self.requirement.form

    @property
    def subject(self) -> Node | None:
        return self.requirement.subject if self.requirement else None

    @property
    def is_plain(self) -> bool:
        """Whether its quantity is E[φ] under any distribution, which a variance is not."""
        return self.requirement is None or self.requirement.is_plain

    def stated(self, moment: float) -> float:
        """E[φ] in the terms of `linear_quantity`."""
        return float(np.sqrt(max(moment, 0.0))) if self.form == "root" else float(moment)

    @property
    def linear_quantity(self) -> str:
        return f"E[{self.feature}]" if self.form == "other" else self.quantity


@dataclass(frozen=True, eq=False)
class Group:
    """The entries of one stated constraint. `width` is None unless it is on an array."""

    stated: Requirement | Margin
    width: int | None = None

    @property
    def count(self) -> int:
        if isinstance(self.stated, Margin):
            return len(self.stated.amounts)
        return 1 if self.width is None else self.width

    @property
    def column_count(self) -> int:
        return self.count * (1 if isinstance(self.stated, Margin) else len(self.stated.parts))

    @cached_property
    def column_names(self) -> pd.Index | None:
        assert isinstance(self.stated, Requirement)
        return self.stated.relation.column_names

    def _spread_out(self, value: Any) -> Array:
        if isinstance(value, float):
            return np.full(self.count, value)
        names = self.column_names if isinstance(value, pd.Series) else None
        if names is not None and not value.index.equals(names):
            if value.index.is_unique and set(value.index) == set(names):
                value = value.reindex(names)
            elif not value.index.equals(pd.RangeIndex(len(value))):
                odd = listing(map(repr, set(names) ^ set(value.index))) or "repeated labels"
                raise ProblemError(
                    f"The targets and the columns are matched by label, but for {odd}."
                )
        value = np.asarray(value, dtype=float)
        if value.shape != (self.count,):
            raise ProblemError(
                f"There are {self.count:,} features (columns), but the targets have shape "
                f"{value.shape}."
            )
        return np.asarray(value)

    def bounds(self) -> tuple[Array, Array, Array]:
        """Lower, upper and softness for each of its features."""
        if isinstance(self.stated, Margin):
            shares = self.stated.amounts / self.stated.total
            return shares, shares, np.zeros(len(shares))
        parts, softness = self.stated.parts, self.stated.softness
        if len(parts) > 1:
            lower, upper = np.array([part[1:] for part in parts]).T
            return lower, upper, np.zeros(len(parts))
        lower, upper = self._spread_out(parts[0].lower), self._spread_out(parts[0].upper)
        return lower, upper, self._spread_out(softness)

    @property
    def errors(self) -> Array | None:
        return None if isinstance(self.stated, Margin) else self.stated.relation.errors

    def correlation(self) -> Array:
        if self.errors is None:
            return np.eye(self.column_count)
        return np.asarray(self.errors / np.sqrt(np.outer(*[self.errors.diagonal()] * 2)))

    def rounding(self) -> Array:
        """What arithmetic left in each of its targets."""
        return np.zeros(self.column_count) + getattr(self.stated, "rounding", 0.0)

    def entries(self) -> list[Entry]:
        stated = self.stated
        if isinstance(stated, Requirement) and self.width is None:
            found = stated.tangent or stated.thresholds
            feature = show(tidied(stated.parts[0].feature) if found else stated.parts[0].feature)
            lower, upper = (float(np.ravel(end)[0]) for end in (stated.lower, stated.upper))
            text, quantity = str(stated.relation), show(stated.subject)
            return [Entry(text, feature, quantity, lower, upper, stated)]
        if isinstance(stated, Margin):
            return _margin_entries(stated)
        if self.column_names is not None:
            features = [str(name) for name in self.column_names]
        else:
            base = show(stated.parts[0].feature, 9)
            features = [f"{base}{column}" for column in range(self.count)]
        rows = zip(features, *(end.tolist() for end in self.bounds()), strict=True)
        return [Entry(_sentence(f"E[{f}]", *b), f, f"E[{f}]", b[0], b[1], None) for f, *b in rows]


def _margin_entries(margin: Margin) -> list[Entry]:
    entries, total = [], margin.total
    for level, amount in zip(margin.levels, margin.amounts.tolist(), strict=True):
        feature, share = cell_name(margin.columns, level), amount / total
        target = show_number(share, 10) if abs(total - 1) < 0.05 else f"{amount:.10g}/{total:.10g}"
        quantity = f"P[{feature}]"
        entries.append(Entry(f"{quantity} == {target}", feature, quantity, share, share, None))
    return entries


def cell_test(columns: Sequence[Any], level: Any) -> Node:
    values = level if len(columns) > 1 else (level,)
    tests = [
        call("==", Name(str(name)), number(v) if isinstance(v, int | float) else Text(str(v)))
        for name, v in zip(columns, values, strict=True)
    ]
    return call("and", *tests) if tests[1:] else tests[0]


def cell_name(columns: Sequence[Any], level: Any) -> str:
    return show(cell_test(columns, level))


def _sentence(quantity: str, lower: float, upper: float, softness: float) -> str:
    low, high = show_number(lower, 10), show_number(upper, 10)
    if lower == upper or upper == np.inf:
        text = f"{quantity} {'==' if lower == upper else '>='} {low}"
    else:
        text = f"{quantity} <= {high}" if lower == -np.inf else f"{low} <= {quantity} <= {high}"
    return f"{text} +- {show_number(softness**0.5, 10)}" if softness else text


class Layout:
    """`order` lists the groups as their features stand in the Program."""

    def __init__(
        self,
        groups: Sequence[Group],
        order: Sequence[int] | None = None,
        precision: Array | None = None,
    ) -> None:
        self.groups, self.precision = groups, precision
        self.order = range(len(groups)) if order is None else order

    def targets(self) -> Targets:
        groups = [self.groups[at] for at in self.order]
        bounds = [(*group.bounds(), group.rounding()) for group in groups]
        lower, upper, softness, rounding = np.concatenate([np.zeros((4, 0)), *bounds], axis=1)
        zeros = np.zeros(len(lower))
        precision = zeros if self.precision is None else self.precision
        correlation = None
        if any(group.errors is not None for group in groups):
            correlation = scipy.linalg.block_diag(*(group.correlation() for group in groups))
        return Targets(lower, upper, softness, zeros, precision, rounding, correlation)

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups for entry in group.entries()]

    @cached_property
    def owners(self) -> Array:
        """The entry of each feature."""
        starts = [0, *accumulate(group.count for group in self.groups)]
        parts = (
            starts[at] + np.arange(self.groups[at].column_count) % max(self.groups[at].count, 1)
            for at in self.order
        )
        return np.concatenate([np.zeros(0, dtype=np.intp), *parts])

    @cached_property
    def stated_order(self) -> Array:
        """The features' places in the Program, in the order that the user stated them."""
        return np.argsort(self.owners, kind="stable")

    @cached_property
    def in_margin(self) -> Array:
        flags = [isinstance(group.stated, Margin) for group in self.groups]
        return np.repeat(np.array(flags, dtype=bool), [group.count for group in self.groups])

    def by_entry(self, by_feature: Array) -> Array:
        count = sum(group.count for group in self.groups)
        return np.bincount(self.owners, by_feature, count).astype(float)

    @property
    def labels(self) -> list[str]:
        return [entry.feature for entry in self.entries]

    def texts(self, positions: Iterable[int]) -> str:
        return listing(self.entries[at].text for at in positions)

    def series(self, by_feature: Array, name: str) -> pd.Series:
        return pd.Series(self.by_entry(by_feature) + 0.0, self.labels, name=name)
