"""`within=`: the groups that each keep their share of the prior."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.core.normalisers import GroupTotals, Normaliser, in_groups
from maxent.errors import ProblemError
from maxent.features.dense import Dense
from maxent.features.groups import Even, Groups, groups_of
from maxent.features.rows import Chunk, exponentiate
from maxent.language.linear import naming
from maxent.supports.finite import Outcomes, Product

LEAST_SHARE = 1e-280  # of the prior, that a group may have; less has underflowed


class Grouping(NamedTuple):
    groups: Groups
    keys: pd.Index  # each group's values of the columns


def within_names(within: Any) -> list[str] | None:
    """None if the groups are an array of labels."""
    several = (
        isinstance(within, list | tuple)
        and len(within) > 0
        and all(isinstance(name, str) for name in within)
    )
    return [str(within)] if isinstance(within, str | int) else list(within) if several else None


def keys_of(outcomes: Outcomes, within: Any) -> tuple[Array, pd.Index]:
    """Each outcome's group, numbered as they first appear, and the groups' labels."""
    names = within_names(within)
    with naming("within"):
        if names is None or (len(names) == outcomes.size > 2 and not {*names} <= {*outcomes.names}):
            labels = outcomes.aligned(within)
            if np.ndim(labels) != 1 or len(labels) != outcomes.size:
                raise ProblemError(
                    f"give the names of columns, or a label for each of the {outcomes.size:,} "
                    "outcomes."
                )
            columns = [pd.Index(labels)]
        elif isinstance(outcomes, Product):
            columns = [
                pd.Index(outcomes.frame().iloc[:, outcomes.position(name)]) for name in names
            ]
        else:
            columns = [pd.Index(outcomes.column(outcomes.position(name))) for name in names]
        for column in (column for column in columns if column.hasnans):
            raise ProblemError(
                f"the group is missing at {outcomes.describe(int(column.isna().argmax()))}."
            )
    codes, keys = (
        columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)
    ).factorize()
    return codes, keys.set_names([column.name for column in columns])


def grouping_of(outcomes: Outcomes, within: Any) -> Grouping:
    names = within_names(within) or []
    if (
        isinstance(outcomes, Product)
        and names == outcomes.names[:1]
        and outcomes.column(0).is_unique
    ):
        return Grouping(
            Even(math.prod(outcomes.shape[1:]), outcomes.shape[0]),
            outcomes.column(0).rename(names[0]),
        )
    codes, keys = keys_of(outcomes, within)
    return Grouping(groups_of(codes), keys)


def log_masses(groups: Groups, log_prior: Array | None, size: int) -> Array:
    """Of the prior in each group."""
    if log_prior is None and isinstance(groups, Even):
        return np.full(groups.count, math.log(groups.size))
    with np.errstate(all="ignore"):
        return in_groups(np.zeros(0), Chunk(Dense(np.empty((size, 0))), log_prior, groups=groups))[
            2
        ]


def without_empty(logs: Array) -> Array:
    """Each group's number among those that the prior allows. One that it excludes joins another."""
    return np.asarray((np.cumsum(logs > -np.inf) - 1).clip(0))


def totals_of(logs: Array, *, whole: bool = True) -> Normaliser:
    shares = exponentiate(logs, keep=True)[1]
    if shares.min() < LEAST_SHARE:
        raise ProblemError(
            f"With within, each group needs at least {LEAST_SHARE:g} of the prior, or none."
        )
    return (
        GroupTotals(totals=shares / shares.sum(), whole=whole) if len(shares) > 1 else Normaliser()
    )
