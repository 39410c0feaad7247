"""The look that all the pictures share."""

from typing import Any

from maxent.backends.statement import Statement
from maxent.errors import import_extra, shorten
from maxent.supports.finite import Table

ANSWER, PRIOR, ACCENT, INK = "#1f62a8", "#8a8f98", "#d1561b", "#222222"
SIZE = (5.2, 3.4)  # inches: small, so that the words can be read on a phone


def new_figure(columns: int = 1, size: tuple[float, float] = SIZE) -> tuple[Any, Any]:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure, axes = pyplot.subplots(1, columns, figsize=size, layout="constrained")
    return figure, axes


def prepared(ax: Any, x: str, y: str) -> Any:
    ax = new_figure()[1] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(axis="x", nbins=6)  # so that long numbers do not run together
    ax.set(xlabel=plain(x), ylabel=plain(y))
    return ax


def plain(text: object, width: int = 60) -> str:
    """Users' words, which matplotlib must not read as mathematics."""
    return shorten(text, width).replace("$", r"\$")


def legend(ax: Any, **placement: Any) -> Any:
    ax.legend(edgecolor="none", framealpha=0.85, fontsize="small", **placement)
    return ax


def naming_the_prior(ax: Any, statement: Statement) -> Any:
    """Where the user gave none, the legend calls it what it is."""
    of_rows = isinstance(statement.support, Table) and not statement.support.lone
    for text in ax.get_legend().get_texts() if ax.get_legend() and not statement.has_prior else ():
        if text.get_text() == "prior":
            text.set_text("equal weights" if of_rows else "uniform")
    return ax
