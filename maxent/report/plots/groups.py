"""The picture of a conditional model: how each group is shared out."""

from typing import Any

import numpy as np
import pandas as pd

from maxent.backends.answer import Answer
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.listed.within import within_names
from maxent.report.plots.style import ANSWER, legend, plain, prepared

MOST_GROUPS, MOST_SHARES, MOST_OUTCOMES = 60, 8, 20_000


def shares_by_group(answer: Answer) -> pd.DataFrame | None:
    """A row a group, if one variable with a few values tells the outcomes of each apart."""
    backend, distribution = answer.backend, answer.distribution
    names = within_names(backend.statement.within)
    if not (names and isinstance(distribution, FiniteDistribution)):
        return None
    if len(distribution.p) > MOST_OUTCOMES or not {*names} <= {*distribution.names}:
        return None
    frame = distribution.outcomes.frame().set_axis(distribution.names, axis=1)
    keys = [frame[name].to_numpy() for name in names]
    for name in (name for name in distribution.names if name not in names):
        if 1 < frame[name].nunique() <= MOST_SHARES and not frame.duplicated([*names, name]).any():
            table = pd.crosstab(keys, frame[name].to_numpy(), distribution.p, aggfunc="sum")
            table = table.div(table.sum(axis=1), axis=0).dropna(how="all").fillna(0.0)
            return (
                table.rename_axis(index=names, columns=name) if len(table) <= MOST_GROUPS else None
            )
    return None


def plot_groups(table: pd.DataFrame, ax: Any = None) -> Any:
    across, name = ", ".join(table.index.names), table.columns.name
    if table.shape[1] == 2:
        ax = prepared(ax, across, f"P[{name} == {table.columns[1]}] in each group")
        if table.index.nlevels == 1 and table.index.dtype.kind == "f":
            ax.plot(table.index, table.iloc[:, 1], "o-", color=ANSWER)
            ax.set_ylim(0, 1.04)
            return ax
        ax.bar(range(len(table)), table.iloc[:, 1], color=ANSWER)
    else:
        ax = prepared(ax, across, "probability in each group")
        for (level, own), (_, top) in zip(table.items(), table.cumsum(axis=1).items(), strict=True):
            ax.bar(range(len(table)), own, bottom=top - own, label=plain(f"{name} = {level}", 24))
        legend(ax, loc="center left", bbox_to_anchor=(1, 0.5))
    labels = [plain(", ".join(map(str, np.atleast_1d(key))), 16) for key in table.index]
    ax.set_xticks(range(len(table)), labels, rotation=90 * (len(table) > 10))
    ax.set_ylim(0, 1)
    return ax
