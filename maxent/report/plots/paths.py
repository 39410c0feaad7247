"""Pictures of answers along a range of penalties."""

from typing import Any

import pandas as pd

from maxent.errors import ProblemError
from maxent.report.plots.style import ANSWER, INK, prepared

MOST_LABELS = 7


def plot_l_curve(table: pd.DataFrame, ax: Any = None) -> Any:
    if table["kl"].isna().any():
        raise ProblemError("This picture needs a prior with a finite sum.")
    ax = prepared(ax, "divergence from the prior, nats", "χ² of the soft targets")
    ax.plot(table["kl"], table["chi2"], "o-", color=ANSWER, markersize=4)
    places, last = table[["kl", "chi2"]] / table[["kl", "chi2"]].max(), None
    for (scale, row), place in zip(table.iterrows(), places.to_numpy(), strict=True):
        if last is None or abs(place - last).max() > 1 / MOST_LABELS:
            offset = {"xytext": (6, 5), "textcoords": "offset points"}
            ax.annotate(
                f"scale {scale:.2g}",
                (row["kl"], row["chi2"]),
                color=INK,
                fontsize="small",
                **offset,
            )
            last = place
    ax.margins(x=0.12, y=0.08)
    return ax
