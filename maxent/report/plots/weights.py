"""Pictures of a weighting."""

from typing import Any, Protocol

import numpy as np

from maxent.report.plots.style import ANSWER, INK, PRIOR, legend, new_figure, plain, prepared

MOST_DRAWN = 25


class Weighted(Protocol):
    """The plain figures of a weighting."""

    @property
    def imbalance(self) -> Any: ...
    @property
    def units(self) -> Any: ...
    @property
    def ess(self) -> float: ...
    @property
    def count(self) -> float: ...


def plot_balance(result: Weighted, ax: Any = None) -> Any:
    """Each target's distance, before and after. Of many, those that were furthest."""
    table, every = result.imbalance, len(result.imbalance)
    table = table.iloc[np.sort(np.argsort(-abs(table["before"].to_numpy()))[:MOST_DRAWN])]
    ax = prepared(ax, table.attrs.get("unit", "difference, in standard deviations"), "")
    rows = -np.arange(len(table))
    ax.set_ylabel(f"the {MOST_DRAWN} furthest of {every:,}" if every > MOST_DRAWN else "")
    ax.locator_params("x", nbins=5)
    ax.axvline(0, color=PRIOR, linewidth=0.8)
    ax.hlines(rows, table["before"], table["after"], color=PRIOR, linewidth=0.6)
    ax.plot(table["before"], rows, "o", color=INK, markerfacecolor="white", label="before")
    ax.plot(table["after"], rows, "o", color=ANSWER, label="after")
    ax.set_yticks(rows, [plain(label, 34) for label in table.index], fontsize="small")
    return legend(ax, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def plot_weights(result: Weighted, ax: Any = None) -> Any:
    """A histogram of the weights."""
    weights, counts = result.units
    ax = prepared(ax, "weight", "count")
    ax.hist(weights, 40, range=(0, weights.max() * 1.02), weights=counts, color=ANSWER)
    ax.axvline(np.average(weights, weights=counts), color=INK, ls="--", lw=1, label="mean")
    size = f"effective size {result.ess:,.0f} of {result.count:,.0f}"
    one_arm = counts is None and result.count < len(weights)
    ax.set_title(size + " in the smallest arm" * one_arm, fontsize="small")
    return legend(ax)


def plot_weighting(result: Weighted) -> Any:
    """A figure with both pictures."""
    figure, (left, right) = new_figure(2, (10, 4.4))
    plot_balance(result, left)
    plot_weights(result, right)
    return figure
