"""Pictures of the distribution itself."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.errors import ProblemError, shorten
from maxent.language.linear import Requirement
from maxent.language.tree import Given, Name, walk
from maxent.report.plots.geometry import CORNERS
from maxent.report.plots.groups import plot_groups, shares_by_group
from maxent.report.plots.interactions import ARCS, couplings, draw_arcs
from maxent.report.plots.style import ANSWER, INK, PRIOR, legend, naming_the_prior, plain, prepared
from maxent.supports.finite import Outcomes, Product
from maxent.supports.partitions import Partitions
from maxent.supports.ranges import Simplex
from maxent.supports.region import Region

MOST_BARS, MOST_JOINT_BARS = 60, 32
FEW_VARIABLES = 4
DRAWS = 40_000  # for a marginal that has no grid


def _variable(answer: Answer, variable: str | None) -> str:
    """The one asked for, or else the first that a constraint mentions."""
    names = answer.distribution.names
    mentioned: list[str] = []
    for item in answer.backend.stated:
        if isinstance(item, Requirement):
            mentioned += [node.name for node in walk(item.subject) if isinstance(node, Name)]
        else:
            mentioned += map(str, item.columns)
    if variable is not None and variable not in names:
        raise ProblemError(f"There is no variable '{variable}'.")
    if not names:
        raise ProblemError("The support has no variable to plot.")
    return variable or next((name for name in mentioned if name in names), names[0])


def _chosen_view(answer: Answer, variable: str | None) -> tuple[Callable[[Any], Any], str]:
    support, names = answer.backend.support, answer.distribution.names
    if variable is None:
        if (table := shares_by_group(answer)) is not None:
            return partial(plot_groups, table), "The probabilities within each group."
        if isinstance(support, Product | Region) and len(names) == 2:
            return partial(plot_heatmap, answer), "The joint distribution of the two variables."
        if isinstance(support, Simplex) and len(names) == 3:
            return partial(_triangle, answer), "The density. Each share is 1 at its own corner."
        if isinstance(support, Product) and len(names) > 2:
            if len(names) <= FEW_VARIABLES and support.size <= MOST_JOINT_BARS:
                return partial(_joint, answer), "The probability of each outcome."
            with suppress(ProblemError):  # there are none, or the features are arrays
                return partial(draw_arcs, names, couplings(answer)), ARCS
    name = _variable(answer, variable)
    if isinstance(support, Partitions):
        raise ProblemError("This picture needs the outcomes in memory. Plot a sample of the rows.")
    alone = " alone, whatever the other variables are" * (len(names) > 1)
    return partial(_marginal, answer, name), f"The distribution of {shorten(name, 40)}{alone}."


def view_of(answer: Answer, variable: str | None = None) -> tuple[Callable[[Any], Any], str]:
    """How to draw the answer, and a sentence that says what the picture shows."""
    draw, caption = _chosen_view(answer, variable)
    return lambda ax: naming_the_prior(draw(ax), answer.backend.statement), caption


def plot_answer(answer: Answer, ax: Any = None, *, variable: str | None = None) -> Any:
    """The answer against the prior: by group, as a heat map, or else as one variable's marginal.

    A product of three or more variables is shown outcome by outcome if it is small, and otherwise
    by its interactions, unless `variable` is given.
    """
    return view_of(answer, variable)[0](ax)


def _joint(answer: Answer, ax: Any) -> Any:
    support, prior = answer.backend.support, answer.backend.prior
    assert prior is not None
    labels = [", ".join(map(str, outcome)) for outcome in support.index]
    return _bars(
        ax, ", ".join(support.names), labels, answer.distribution.probabilities, prior.probabilities
    )


def _marginal(answer: Answer, name: str, ax: Any) -> Any:
    support, distribution, prior = answer.backend.support, answer.distribution, answer.backend.prior
    if isinstance(answer.backend, FactoredBackend) and name not in getattr(support, "ranges", ()):
        shares = distribution.marginal([name])
        start = None if prior is None else prior.marginal([name]).to_numpy()
        return _listed(ax, name, shares.index.to_series(), shares.to_numpy(), start, by_row=False)
    if isinstance(distribution, FiniteDistribution):
        assert isinstance(prior, FiniteDistribution) and isinstance(support, Outcomes)
        values = support.frame().iloc[:, support.position(name)]
        by_row = not isinstance(support, Product) or _on_arrays(answer)
        return _listed(ax, name, values, distribution.p, prior.p, by_row=by_row)
    if len(support.names) > 1:
        drawn = distribution.draw(DRAWS, np.random.default_rng(0))[name]
        ax = _listed(ax, name, drawn, np.full(DRAWS, 1 / DRAWS), None, by_row=True)
        ax.get_legend().get_texts()[0].set_text(f"{DRAWS:,} draws")
        return ax
    frame = answer.distribution.frame()
    x, density = frame.iloc[:, 0], frame.iloc[:, 1].to_numpy()
    before = None if prior is None else np.exp(prior.log_density(x))
    if not distribution.continuous and len(x) <= MOST_BARS:
        return _bars(ax, name, x, density, before)
    height = "density" if distribution.continuous else "probability"
    ax = _curves(ax, name, height, x, density, before)
    ax.set_ylim(0, 1.08 * min(density.max(), 4 * np.quantile(density, 0.98)))
    return ax


def _on_arrays(answer: Answer) -> bool:
    subjects = (item.subject for item in answer.backend.stated if isinstance(item, Requirement))
    return any(isinstance(n, Given) and not callable(n.value) for s in subjects for n in walk(s))


def _listed(
    ax: Any, name: str, values: pd.Series, p: Array, prior: Array | None, *, by_row: bool
) -> Any:
    weights = pd.DataFrame({"p": p, "prior": np.nan if prior is None else prior})
    numeric = values.dtype.kind in "iuf"
    if numeric and by_row and values.nunique() > MOST_BARS:
        edges = np.histogram_bin_edges(values[np.isfinite(values).fillna(False)], 50)
        ax = prepared(ax, name, "density")
        ax.hist(values, edges, weights=p, density=True, color=ANSWER, alpha=0.75, label="answer")
        if prior is not None:
            steps = np.histogram(values, edges, density=True, weights=prior)[0]
            ax.stairs(steps, edges, color=INK, label="prior")
        return legend(ax)
    totals = weights.groupby(values.to_numpy(), sort=numeric).sum()
    totals = totals if numeric or len(totals) <= MOST_BARS else totals.nlargest(MOST_BARS, "p")
    before = None if prior is None else totals["prior"]
    if len(totals) <= MOST_BARS:
        return _bars(ax, name, totals.index, totals["p"], before)
    return _curves(ax, name, "probability", totals.index, totals["p"], before)


def _bars(ax: Any, name: str, values: Any, p: Any, prior: Any) -> Any:
    ax = prepared(ax, name, "probability")
    x = np.asarray(values)
    gaps = np.diff(x) if x.dtype.kind in "iuf" else np.zeros(0)
    if not len(gaps) or gaps.min() < np.ptp(x) / 100:
        x, gaps = np.arange(len(x)), np.ones(1)
        ax.set_xticks(
            x,
            [plain(value, 16) for value in values],
            rotation=90 * (len("".join(map(str, values))) > 40),
        )
    elif len(x) <= 12:
        ax.set_xticks(x)
    elif x.dtype.kind in "iu":
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.bar(x, p, 0.7 * gaps.min(), color=ANSWER, label="answer")
    if prior is not None:
        ax.plot(x, prior, "o", color=INK, markerfacecolor="white", markersize=5, label="prior")
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])  # room for the legend
    return legend(ax, ncols=2)


def _curves(ax: Any, name: str, height: str, x: Any, answer: Any, prior: Any) -> Any:
    ax = prepared(ax, name, height)
    ax.fill_between(x, answer, color=ANSWER, alpha=0.15, linewidth=0)
    ax.plot(x, answer, color=ANSWER, label="answer")
    if prior is not None:
        ax.plot(x, prior, "--", color=PRIOR, label="prior")
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    return legend(ax)


def plot_heatmap(answer: Answer, ax: Any = None) -> Any:
    """The joint distribution of a product of two variables."""
    support = answer.backend.support
    if not isinstance(support, Product | Region) or len(support.axes) != 2:
        raise ProblemError("A heat map needs a product of two variables.")
    frame = answer.distribution.frame().set_axis(["across", "up", "height"], axis=1)
    table = frame.pivot_table("height", "up", "across", aggfunc="sum")
    ax = prepared(ax, *answer.distribution.names)
    places = []
    for axis, values in ((ax.xaxis, table.columns), (ax.yaxis, table.index)):
        listed = len(values) <= 12 or values.dtype.kind not in "iuf"
        places.append(np.arange(len(values)) if listed else values)
        if listed:
            axis.set_ticks(places[-1], [plain(value, 16) for value in values])
    heights = table.to_numpy()
    continuous = answer.distribution.continuous
    top = min(heights.max(), 20 * np.quantile(heights, 0.99)) if continuous else None
    mesh = ax.pcolormesh(*places, heights, cmap="Blues", vmin=0, vmax=top, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="density" if top else "probability")
    return ax


def _triangle(answer: Answer, ax: Any) -> Any:
    """The density of three shares. Each is 1 at its own corner."""
    frame, ax = answer.distribution.frame().to_numpy(), prepared(ax, "", "")
    heights, places = frame[:, 3], frame[:, :3] @ CORNERS
    top = min(heights.max(), 3 * np.quantile(heights, 0.95))
    mesh = ax.tripcolor(*places.T, heights, cmap="Blues", vmin=0, vmax=top, rasterized=True)
    ax.fill(*CORNERS.T, fill=False, edgecolor=INK, linewidth=0.8)
    for corner, name in zip(CORNERS, answer.distribution.names, strict=True):
        ax.text(
            corner[0],
            corner[1] + (0.04 if corner[1] else -0.05),
            plain(f"{name} = 1", 24),
            ha="center",
            va="center",
        )
    ax.figure.colorbar(
        mesh, ax=ax, label="density", extend="max" if top < heights.max() else "neither"
    )
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
