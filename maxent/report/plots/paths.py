"""Pictures of answers along a range of penalties."""

from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError
from maxent.report.plots.style import ACCENT, ANSWER, INK, PRIOR, legend, plain, prepared

MOST_LABELS, MOST_LINES, MOST_COEFFICIENTS = 7, 300, 25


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
                f"scale {float(f'{scale:.2g}'):g}",
                (row["kl"], row["chi2"]),
                color=INK,
                fontsize="small",
                **offset,
            )
            last = place
    ax.margins(x=0.12, y=0.08)
    return ax


def plot_penalty_path(eta: pd.DataFrame, chosen: float | None, ax: Any = None) -> Any:
    eta = eta[eta.index > 0].replace([np.inf, -np.inf], np.nan)
    ax, sizes = prepared(ax, str(eta.index.name), "η"), eta.abs().max().to_numpy()
    for rank, at in enumerate(np.argsort(-sizes)[:MOST_LINES]):
        named = rank < MOST_LABELS and sizes[at] > 0
        style = (
            {"label": plain(eta.columns[at], 32), "zorder": 3}
            if named
            else {"color": PRIOR, "linewidth": 0.6}
        )
        ax.plot(eta.index, eta.iloc[:, at], **style)
    if chosen:
        ax.axvline(
            chosen, color=INK, linestyle="--", linewidth=1, label="chosen by cross-validation"
        )
    ax.set_xscale("log")
    ax.invert_xaxis()
    return legend(ax, loc="center left", bbox_to_anchor=(1, 0.5))


def plot_coefficients(table: pd.DataFrame, ax: Any = None) -> Any:
    """Each η that is not zero, with two standard errors either side. An arrow is infinite."""
    table = table[table["eta"] != 0]
    table = table.iloc[np.sort(np.argsort(-table["eta"].abs().to_numpy())[:MOST_COEFFICIENTS])]
    eta, rows = table["eta"].to_numpy(), np.arange(len(table))
    errors = np.nan_to_num(2 * np.asarray(table.get("standard error", 0 * rows)))
    finite = np.isfinite(eta)
    ax = prepared(
        ax, "η, with two standard errors" + "; an arrow is infinite" * (not finite.all()), ""
    )
    ax.axvline(0, color=PRIOR, linewidth=0.8)
    ax.errorbar(eta[finite], rows[finite], xerr=errors[finite], fmt="o", color=ANSWER, markersize=4)
    for row, value in zip(rows[~finite], eta[~finite], strict=True):
        end = {"transform": ax.get_yaxis_transform(), "color": ACCENT, "clip_on": False}
        ax.plot([0.99 if value > 0 else 0.01], [row], ">" if value > 0 else "<", **end)
    ax.set_yticks(rows, [plain(name, 36) for name in table.index], fontsize="small")
    ax.set_ylim(len(rows) - 0.5, -0.5 - (not len(rows)))
    return ax
