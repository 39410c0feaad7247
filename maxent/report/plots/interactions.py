"""A picture of which variables of a product interact, and how strongly."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import ROUNDOFF, Array
from maxent.backends.answer import Answer
from maxent.backends.factored.structure import Structure
from maxent.backends.listed.features import margin_codes
from maxent.errors import ProblemError
from maxent.language.margin import Margin
from maxent.report.plots.style import ACCENT, ANSWER, INK, PRIOR, legend, plain, prepared
from maxent.supports.finite import Product

MOST_LABELS, MOST_DOTS = 30, 150
ARC = np.linspace(0, np.pi, 25)
ARCS = (
    "Which variables interact. An arc joins each pair that does, and is as high as their coupling: "
    "the size of the part of the exponent that needs both."
)
Tables = dict[tuple[str, ...], Any]


class Couplings(NamedTuple):
    heights: dict[tuple[str, ...], float]
    forced: set[tuple[str, ...]]  # the sets of variables that have forced zeros


def _exponent(structure: Structure, eta: Array) -> Tables:
    """η·φ, as a table for each set of variables that some term joins."""
    variables = structure.variables
    tables: Tables = defaultdict(float)
    places = {name: at for at, name in enumerate(variables.axes)}
    for feature in structure.features:
        for scope, node in (
            (scope, node) for scope, node in feature.terms.items() if len(scope) > 1
        ):
            names, own = tuple(sorted(scope, key=places.__getitem__)), eta[feature.first :]
            if isinstance(feature.stated, Margin):
                tables[names] += own[margin_codes(variables.product(names), feature.stated)]
            else:
                tables[names] += own[0] * variables.table(node, names)[0]
    return tables


def _interactions(exponent: Tables) -> Tables:
    """For each pair, and each whole table, the part that no fewer variables could account for."""
    parts: Tables = defaultdict(float)
    for names, table in exponent.items():
        for kept in {*combinations(names, 2), names}:
            own = table.mean(axis=tuple(at for at, name in enumerate(names) if name not in kept))
            for axis in range(own.ndim):
                own = own - own.mean(axis=axis, keepdims=True)
            parts[kept] += own
    return parts


def _strength(structure: Structure, names: tuple[str, ...], part: Array) -> float:
    """Its root mean square; negative if the variables are numbers that it pushes apart."""
    outcomes, slope = structure.variables.product(names), part
    for values in map(outcomes.lookup, names):
        slope = slope * values if isinstance(values, np.ndarray) else np.zeros(1)
    return float(
        np.sqrt(np.mean(part**2)) * (-1 if slope.sum() < -ROUNDOFF * abs(slope).sum() else 1)
    )


def couplings(answer: Answer) -> Couplings:
    backend = answer.backend
    if not isinstance(backend.support, Product):
        raise ProblemError("Interactions are drawn for a product of variables with listed values.")
    structure = getattr(backend, "structure", None) or Structure(backend.statement, backend.stated)
    order = answer.layout.stated_order
    parts = _interactions(_exponent(structure, answer.eta[order]))
    if not parts:
        raise ProblemError("No constraint joins two variables, so there is no interaction to draw.")
    endless = ~np.isfinite(answer.eta_values)[answer.layout.owners[order]]
    forced = {own for own, table in _exponent(structure, endless * 1.0).items() if np.any(table)}
    return Couplings({own: _strength(structure, own, part) for own, part in parts.items()}, forced)


def plot_interactions(answer: Answer, ax: Any = None) -> Any:
    """An arc between variables that interact, as high as their coupling.

    That is the root mean square of the part of η·φ that needs them all: η itself, for two spins.
    """
    return draw_arcs(answer.distribution.names, couplings(answer), ax)


def draw_arcs(names: Sequence[str], found: Couplings, ax: Any) -> Any:
    (heights, forced), places = found, {name: at for at, name in enumerate(names)}
    top = max(map(abs, heights.values())) or 1.0
    ax, arcs = prepared(ax, "variable", "coupling"), defaultdict[str, list[Array]](list)
    for own, height in heights.items():
        kind = "forces zeros" if own in forced else "pair" if len(own) == 2 else "three or more"
        if abs(height := 1.15 * top if own in forced else height) > ROUNDOFF**0.5 * top:
            first, last = places[own[0]], places[own[-1]]
            x = (first + last) / 2 - (last - first) / 2 * np.cos(ARC)
            arcs[kind] += [np.array([x, height * np.sin(ARC)]), np.full((2, 1), np.nan)]
    styles = {"pair": (ANSWER, "-"), "three or more": (ACCENT, "-"), "forces zeros": (INK, "--")}
    for kind, lines in arcs.items():
        weight = 1.3 if len(heights) <= MOST_LABELS * 2 else 0.7
        ax.plot(*np.hstack(lines), styles[kind][1], color=styles[kind][0], lw=weight, label=kind)
    ax.axhline(0, color=PRIOR, linewidth=0.8)
    if len(names) <= MOST_DOTS:
        ax.plot(
            np.zeros(len(names)), "o", color=INK, markersize=4 if len(names) <= MOST_LABELS else 2
        )
    ticks = range(0, len(names), 1 if len(names) <= MOST_LABELS else len(names) // 10)
    ax.set_xticks(ticks, [plain(names[at], 12) for at in ticks], rotation=90 * (len(ticks) > 12))
    return legend(ax) if arcs.keys() - {"pair"} else ax
