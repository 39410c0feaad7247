"""The short account that a result prints, as text or as HTML."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from maxent.errors import listing, shorten

if TYPE_CHECKING:
    from maxent.api.solution import Solution

MOST_ROWS = 30
MOST_OUTCOMES_SHOWN = 12


def cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        value = float(value)
        if 1e5 <= abs(value) < 1e12:
            return f"{value:,.0f}" if abs(value - round(value)) < 1e-4 else f"{value:,.2f}"
        return "-" if np.isnan(value) else f"{value + 0.0:.6g}"
    return shorten(" ".join(str(value).split()), 70)


def cells(table: pd.DataFrame, most: int = MOST_ROWS) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as text, cut to length, and whether each column holds numbers."""
    rows = [[cell(value) for value in row] for row in table.head(most).itertuples(index=False)]
    if len(table) > most:
        rows.append([f"… {len(table) - most:,} more"] + [""] * (table.shape[1] - 1))
    return [list(map(str, table.columns)), *rows], [dtype.kind in "iuf" for dtype in table.dtypes]


def table_text(table: pd.DataFrame) -> str:
    rows, numeric = cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in rows
    )


def table_html(table: pd.DataFrame) -> str:
    (header, *rows), numeric = cells(table)

    def line(row: list[str], tag: str) -> str:
        parts = (
            f'<{tag} style="text-align:{"right" if right else "left"}">{escape(text)}</{tag}>'
            for text, right in zip(row, numeric, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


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
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()


def without_noise(solution: "Solution") -> pd.DataFrame:
    """The constraint table, with what is only rounding beside zero shown as zero."""
    table, solved = solution.constraints, solution.solved
    extent = solved.layout.by_entry(solved.answer.program.extent) if solved.answer else 1.0
    known = np.where(extent > 0, extent, np.nan)
    return table.assign(
        prior=table["prior"].mask(abs(table["prior"]) < 1e-15 * known, 0.0),
        achieved=table["achieved"].mask(
            (table["target"] == 0) & (abs(table["achieved"]) < 1e-10 * known) & table["binds"], 0.0
        ),
        eta=table["eta"].mask(abs(table["eta"]) * known < 1e-12, 0.0),
    )


def verdict_lines(solution: "Solution", *, redundancy: bool = True) -> list[str]:
    layout, lines = solution.solved.layout, []
    if boundary := solution.boundary:
        texts = listing(layout.entries[at].text for at in boundary.constraints)
        listed = hasattr(solution.solved.distribution, "p")
        what = f"{boundary.emptied:,} outcome{'s' * (boundary.emptied != 1)}"
        what = what if listed else "part of the support"
        lines.append(f"Forced to zero: {what}, by {texts} (η is infinite there).")
    if idle := [at for at in solution.redundant if redundancy and not layout.in_margin[at]]:
        lines.append(f"Implied by the others: {listing(layout.entries[at].text for at in idle)}.")
    return [*lines, f"Certificate {solution.certificate}."]


def summarise(solution: "Solution") -> Summary:
    support = solution.problem.space.support
    title = f"{solution.problem.title}: " if solution.problem.title else ""
    figures = {
        "entropy": solution.entropy,
        "KL": solution.kl,
        "A": solution.log_partition,
        "effective size": solution.ess,
    }
    shown = (f"{name} {cell(value)}" for name, value in figures.items() if not np.isnan(value))
    summary = Summary(f"{title}{solution.status} on {support}, by {solution.method}")
    if solution.family is not None:
        summary.lines.append(str(solution.family))
    summary.lines += [", ".join(shown), *verdict_lines(solution)]
    summary.tables.append(without_noise(solution))
    if getattr(support, "size", np.inf) <= MOST_OUTCOMES_SHOWN and len(support.names) <= 4:
        summary.tables.append(solution.to_frame())
    return summary
