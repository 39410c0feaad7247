"""The features of a fit, with the spellings that stand for several."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.listed.prediction import new_table, refuse_arrays, refuse_unseen
from maxent.errors import ProblemError, shorten
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator, is_sparse
from maxent.language.linear import naming
from maxent.language.tree import (
    Name,
    Node,
    Number,
    Text,
    call,
    has_moment,
    minus,
    names_in,
    number,
    show,
)
from maxent.language.values import Labels
from maxent.supports.finite import Table

KNOTS, MOST_KNOTS, MOST_LEVELS = 10, 200, 2000
SEVERAL = re.compile(
    r"\s*(hinge|threshold|level)(s?)\s*\((.*?)(?:,\s*([-+.\d]+)\s*)?\)\s*", re.I | re.S
)


def spelled(text: str) -> tuple[str, str, int] | None:
    """The kind of features that the text stands for, what they are of, and their knots."""
    if not (found := SEVERAL.fullmatch(text)):
        return None
    kind, plural, inner, knots = found[1].lower(), *found.groups()[1:]
    if knots and not plural and kind != "level":
        one = f"max({inner} - {knots}, 0)" if kind == "hinge" else f"{inner} > {knots}"
        raise ProblemError(
            f"{shorten(text)} could be one feature, {one}, or that many knots, "
            f"{kind}s({inner}, {knots}). Write one of those."
        )
    if knots and not (kind != "level" and knots.isdigit() and 1 <= int(knots[:9]) <= MOST_KNOTS):
        raise ProblemError(
            f"In {shorten(text)}: hinges and thresholds take from 1 to {MOST_KNOTS} knots, and "
            "levels none."
        )
    return kind, inner.strip(), int(knots or KNOTS)


def columns_of(table: Table, node: Node) -> Array:
    """One, or as many as a callable or a matrix gives."""
    with naming(show(node)):
        values = Evaluator(table)(node)
        values = values.toarray() if is_sparse(values) else values
        values = (values if np.ndim(values) == 2 else table.flat(values)[:, None]).astype(
            float, copy=False
        )
        finite = np.isfinite(values)
        for at, column in () if finite.all() else np.argwhere(~finite)[:1]:
            found = "missing (NaN)" if np.isnan(values[at, column]) else values[at, column]
            raise ProblemError(f"it is {found} at the observation in {table.describe(at)}.")
    return np.asarray(values)


def values_of(table: Table, node: Node) -> Array:
    if (values := columns_of(table, node)).shape[1] > 1:
        raise ProblemError(f"{shorten(show(node))} must give one number a row here.")
    return values[:, 0]


def side_by_side(blocks: list[Array], rows: int) -> Array:
    return np.vstack([np.zeros((0, rows)), *(block.T for block in blocks)]).T


@dataclass(eq=False)
class Features:
    trees: list[Node] = field(default_factory=list)
    levels: dict[str, pd.Index] = field(default_factory=dict)  # of each variable that has labels
    names: list[str] = field(default_factory=list)  # the variables that they need

    @classmethod
    def read(cls, features: Any, table: Table) -> "Features":
        """Knots and levels are those of the table."""
        found = cls()
        for feature in features if isinstance(features, list | tuple | pd.Index) else [features]:
            several = (
                spelled(feature)
                if isinstance(feature, str) and feature not in table.names
                else None
            )
            node = column_or_node(several[1] if several else feature, table.names)
            if has_moment(node):
                raise ProblemError(
                    f"A feature is what stands inside E[...], so not {shorten(show(node))}."
                )
            if (several[0] == "level") if several else _has_levels(node, table):
                found.trees += found._indicators(node, table)
            else:
                found.trees += _at_knots(node, table, several[0], several[2]) if several else [node]
        found.names = [name for name in table.names if name in names_in(*found.trees)]
        for name in found.names:
            if isinstance(own := table.lookup(name), Labels):
                found.levels[name] = own.levels[own.present]
        return found

    def _indicators(self, node: Node, table: Table) -> list[Node]:
        if not isinstance(node, Name):
            raise ProblemError(f"levels takes a column's name, not {shorten(show(node))}.")
        own = table.labels(node.name)
        levels = self.levels[node.name] = own.levels[own.present]
        if len(levels) > MOST_LEVELS:
            raise ProblemError(
                f"{node.name} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}."
            )
        numeric = not isinstance(table.lookup(node.name), Labels)
        in_order = isinstance(table.column(table.position(node.name)).dtype, pd.CategoricalDtype)
        values = (
            levels.tolist() if in_order else sorted(levels.tolist(), key=None if numeric else str)
        )
        return [
            call("==", node, number(v) if isinstance(v, int | float) else Text(str(v)))
            for v in values
        ]

    def table(self, rows: Any) -> Table:
        """New rows, once they are seen to have the columns, and no new level."""
        refuse_arrays("A feature", self.trees)
        table = new_table(rows, self.names)
        for name, known in self.levels.items():
            refuse_unseen(table, name, known)
        return table

    def matrix(self, table: Table) -> Array:
        trees = self.trees if table.size else []
        return side_by_side([columns_of(table, tree) for tree in trees], table.size)


def _has_levels(node: Node, table: Table) -> bool:
    if not (isinstance(node, Name) and node.name in table.names):
        return False
    dtype = table.column(table.position(node.name)).dtype
    if dtype.kind in "mM":
        raise ProblemError(
            f"{show(node)} holds times, which could have one slope or a level each. Make it a "
            f"number, such as days since a start, or write levels({show(node)})."
        )
    return isinstance(dtype, pd.CategoricalDtype) or isinstance(table.lookup(node.name), Labels)


def _at_knots(node: Node, table: Table, kind: str, count: int) -> Iterator[Node]:
    """Evenly spaced inside the range. A hinge runs from 0 at its knot to 1 at that end."""
    values = values_of(table, node)
    if not (span := float(np.ptp(values))):
        raise ProblemError(f"{shorten(show(node))} is constant, so it has no {kind}s.")
    digits, least = 2 - int(np.floor(np.log10(span / (count + 1)))), float(values.min())
    for knot in (round(least + span * at / (count + 1), digits) for at in range(1, count + 1)):
        if kind == "threshold":
            yield call(">", node, Number(knot))
            continue
        sides = (
            (minus(node, knot), least + span - knot),
            (call("+", Number(knot), call("neg", node)), knot - least),
        )
        for excess, reach in sides:
            yield call("/", call("max", excess, Number(0.0)), Number(round(reach, digits)))
