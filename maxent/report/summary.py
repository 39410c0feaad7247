"""The short account that a result prints, as text or as HTML."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, zeroed
from maxent.backends.answer import Answer
from maxent.core.tolerances import FULL_PRECISION, SHOWN_AS_ZERO
from maxent.errors import shorten

MOST_ROWS = 30
GROUPED, WHOLE = (1e5, 1e12), 1e-4  # sizes shown with commas; without decimals if this near
MOST_OUTCOMES_SHOWN = 12
CELL_STYLE = "padding:.2em min(.7em,1.5vw)"


def cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        value = float(value)
        if GROUPED[0] <= abs(value) < GROUPED[1]:
            return f"{value:,.0f}" if abs(value - round(value)) < WHOLE else f"{value:,.2f}"
        return "-" if np.isnan(value) else f"{value + 0.0:.6g}"
    return shorten(" ".join(str(value).split()), 70)


def cells(
    table: pd.DataFrame, most: int = MOST_ROWS, show: Callable[[object], str] = cell
) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as text, cut to length, and whether each column holds numbers."""
    rows = [table.columns, *table.head(most).itertuples(index=False)]
    if len(table) > most:
        rows.append([f"… {len(table) - most:,} more"] + [""] * (table.shape[1] - 1))
    return [list(map(show, row)) for row in rows], [dtype.kind in "iuf" for dtype in table.dtypes]


def table_text(
    table: pd.DataFrame, most: int = MOST_ROWS, show: Callable[[object], str] = cell
) -> str:
    rows, numeric = cells(table, most, show)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layouts = [f"{'<>'[right]}{width}" for right, width in zip(numeric, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, layouts)).rstrip() for row in rows)


def table_html(
    table: pd.DataFrame, markup: Callable[[object], str] = lambda value: escape(cell(value))
) -> str:
    """It brings its own spacing, because some notebooks give a table none."""
    (header, *rows), numeric = cells(table, show=markup)

    def line(row: list[str], tag: str) -> str:
        parts = (
            f'<{tag} style="{CELL_STYLE};text-align:{"right" if right else "left"}">{text}</{tag}>'
            for text, right in zip(row, numeric, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head, body = line(header, "th"), "".join(line(row, "td") for row in rows)
    whole = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div style="overflow:auto hidden;margin:.7em 0">{whole}</div>'


@dataclass
class Summary:
    heading: str
    lines: list[str] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)

    def text(self) -> str:
        head = "\n".join([self.heading, *self.lines])
        return "\n\n".join([head, *(table_text(table) for table in self.tables if len(table))])

    def html(self) -> str:
        head = "<br>".join([f"<strong>{escape(self.heading)}</strong>", *map(escape, self.lines)])
        tables = "".join(table_html(table) for table in self.tables if len(table))
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{head}</p>{tables}</div>'


class Printable(ABC):
    """Prints as its summary, in a terminal and in a notebook."""

    @abstractmethod
    def _summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def without_noise(answer: Answer) -> pd.DataFrame:
    """The constraint table, with what is only rounding beside zero shown as zero."""
    table = answer.constraints
    extent = answer.layout.by_entry(answer.program.extent) if answer.program else 1.0
    known = np.where(extent > 0, extent, np.nan)
    at_zero = (table["target"] == 0) & table["binds"]
    achieved = zeroed(table["achieved"], SHOWN_AS_ZERO * known * at_zero)
    prior = zeroed(table["prior"], FULL_PRECISION * known)
    eta = zeroed(table["eta"], ROUNDOFF / known)
    return table.assign(prior=prior, achieved=achieved, eta=eta)


def verdict_lines(answer: Answer) -> list[str]:
    layout, lines = answer.layout, []
    if boundary := answer.boundary:
        texts = layout.texts(boundary.constraints)
        listed = answer.distribution.listed
        what = f"{boundary.emptied:,} outcome{'s' * (boundary.emptied != 1)}"
        what = what if listed else "part of the support"
        lines.append(f"Forced to zero: {what}, by {texts} (η is infinite there).")
    if idle := [at for at in answer.redundant if not layout.in_margin[at]]:
        lines.append(f"Implied by the others: {layout.texts(idle)}.")
    if search := answer.search:
        lines += search.choices
        if not search.proof:
            lines.append(
                f"Not convex: this is the best of {search.starts} starts, and not proved best."
            )
    return [*lines, f"Certificate {answer.certificate}."]


def summarise(answer: Answer, family: object) -> Summary:
    support = answer.backend.support
    title = f"{answer.backend.statement.title}: " if answer.backend.statement.title else ""
    figures = {"entropy": answer.distribution.entropy, "KL": answer.kl, "A": answer.log_partition}
    figures["effective size"] = answer.distribution.ess
    shown = (f"{name} {cell(value)}" for name, value in figures.items() if not np.isnan(value))
    summary = Summary(f"{title}{answer.status} on {support}, by {answer.method}")
    if family is not None:
        summary.lines.append(str(family))
    summary.lines += [", ".join(shown), *verdict_lines(answer)]
    summary.tables.append(without_noise(answer))
    if getattr(support, "size", np.inf) <= MOST_OUTCOMES_SHOWN and len(support.names) <= 4:
        summary.tables.append(answer.distribution.frame())
    return summary
