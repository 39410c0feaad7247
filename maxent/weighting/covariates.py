"""Covariates as features: powers of numbers, levels of categories, and their interactions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import NOISE_MARGIN, ROUNDOFF, Array, zeroed
from maxent.core.tolerances import MOMENT_ROUNDING
from maxent.errors import ProblemError
from maxent.features.categorical import Categorical, joint_codes
from maxent.language.constraints import Relation, column_or_node
from maxent.language.evaluate import Evaluator, is_sparse
from maxent.language.tree import show_name
from maxent.supports.finite import Table
from maxent.weighting.calibration import columns_between
from maxent.weighting.columns import is_categorical, name_of, numbers, refuse_missing

MOST_LEVELS = 5000
GLANCED = 1000  # rows, which show the size of a column
FAR_CENTRE = 30  # standard deviations, beyond which three digits of the mean do not centre a power


@dataclass(frozen=True, eq=False)
class Term:
    """One feature in a vector, or a category's in a sparse matrix."""

    labels: list[str]
    values: Any
    rounding: float = 0.0
    tolerance: float = 0.0
    published: tuple[Any, Any] | None = None  # the least and greatest mean asked of it
    spoken: str = ""  # a published figure that is not its mean, in the user's words


def levels_of(table: Table, name: Any) -> tuple[Array, list[Any]]:
    """Codes over the levels that some row has. Labels that differ in case or spaces are one."""
    labels = table.labels(name)
    advice = "Fill them in, give them a level of their own, or drop those rows first."
    refuse_missing(table, str(name), np.flatnonzero(labels.codes < 0), advice)
    present = labels.present
    levels = labels.levels[present].tolist()
    keys = [" ".join(v.split()).casefold() if isinstance(v, str) else v for v in levels]
    same = pd.factorize(pd.Series(keys, dtype=object))[0]
    first = [levels[at] for at in np.unique(same, return_index=True)[1]]
    codes = same[np.cumsum(present) - 1][labels.codes]
    return codes, [level.strip() if isinstance(level, str) else level for level in first]


def factors_of(table: Table, name: Any) -> list[Any]:
    """The columns that a tuple, or a product in which a category stands, joins."""
    if isinstance(name, tuple):
        return list(name)
    if isinstance(name, str) and name not in table.names:
        parts = [part.strip() for part in re.split(r"(?<!\*)\*(?!\*)|:", name)]
        parts = [part[1:-1] if re.fullmatch("`[^`]+`", part) else part for part in parts]
        joins = ":" in name or any(is_categorical(table, part) for part in parts)
        if joins and all(part in table.names for part in parts):
            return parts
    return [name]


def _shown(table: Table, name: Any) -> str:
    return show_name(name) if np.isscalar(name) and str(name) in table.names else name_of(name)


def terms_of(table: Table, name: Any, highest: int, population: Array) -> list[Term]:
    factors = factors_of(table, name)
    categories = [factor for factor in factors if is_categorical(table, factor)]
    numeric = [factor for factor in factors if not is_categorical(table, factor)]
    shown = " * ".join(_shown(table, factor) for factor in numeric)
    values: Array = reduce(
        np.multiply, [numbers(table, factor) for factor in numeric] or [np.ones(())]
    )
    if categories:
        labels, indicators = _indicators(table, categories)
        if not numeric:
            return [Term(labels, indicators)]
        return [Term([f"{shown} * ({label})" for label in labels], scaled_rows(indicators, values))]
    carried = Evaluator(table).rounded(column_or_node(numeric[0], table.names))[1]
    some = values[:: len(values) // GLANCED + 1]
    rounding = float(carried.relative * abs(some).mean() + np.mean(carried.of(0.0)))
    if all(np.ptp(own) <= 2 * NOISE_MARGIN * rounding for own in (some, values)):
        values = np.full(len(values), np.median(values))
    terms = [Term([shown], values, rounding)]
    if highest > 1 and ((values != values.min()) & (values != values.max())).any():
        centre = float(np.average(values, weights=population))
        centre = centre if abs(centre) > FAR_CENTRE * values.std() else float(f"{centre:.3g}")
        terms += [power_of(terms[0], centre, power) for power in range(2, highest + 1)]
    return terms


def power_of(term: Term, centre: float, power: int) -> Term:
    gaps = term.values - centre
    slope = power * float(np.mean(abs(gaps))) ** (power - 1)
    return Term([f"({term.labels[0]} - {centre:.12g})^{power}"], gaps**power, slope * term.rounding)


def scaled_rows(matrix: Any, values: Array) -> Any:
    return scipy.sparse.diags_array(values) @ matrix


def _indicators(table: Table, names: list[Any]) -> tuple[list[str], Any]:
    for name in (name for name in names if table.labels(name).levels.dtype.kind in "Mm"):
        raise ProblemError(f"{name} holds dates. Turn them into numbers, or into text for levels.")
    each, levels = zip(*(levels_of(table, name) for name in names), strict=True)
    sizes = [len(own) for own in levels]
    crossed = math.prod(sizes) <= MOST_LEVELS**2
    codes, cells = pd.factorize(joint_codes(each, sizes) if crossed else np.zeros(1), sort=True)
    if not crossed or len(cells) > MOST_LEVELS:
        raise ProblemError(
            f"{' × '.join(map(str, names))} has over {MOST_LEVELS:,} levels, the limit."
        )
    tests = (
        [f"{show_name(name)} == {own[at]!r}" for at in steps]
        for name, own, steps in zip(names, levels, np.unravel_index(cells, sizes), strict=True)
    )
    labels = list(map(" and ".join, zip(*tests, strict=True)))
    return labels, Categorical([codes], [len(cells)]).sparse()


class Covariates:
    """Terms side by side, the numbers before the categories. `shown` restores their order."""

    def __init__(self, terms: Sequence[Term]) -> None:
        order = sorted(range(len(terms)), key=lambda at: is_sparse(terms[at].values))
        self.terms = [terms[at] for at in order]
        self.counts = [len(term.labels) for term in self.terms]
        self.shown = np.argsort(np.repeat(order, self.counts), kind="stable")
        self.labels = list(chain.from_iterable(term.labels for term in self.terms))
        self.height = terms[0].values.shape[0]
        self.vectors = [term.values for term in self.terms if not is_sparse(term.values)]
        matrices = [term.values for term in self.terms[len(self.vectors) :]]
        self.sparse = (
            scipy.sparse.hstack(matrices, "csr")
            if matrices
            else scipy.sparse.csr_array((self.height, 0))
        )

    @cached_property
    def dense(self) -> Array:
        return np.reshape(self.vectors, (len(self.vectors), self.height))

    def each(self, figure: str) -> Array:
        return np.repeat([getattr(term, figure) for term in self.terms], self.counts)

    def times(self, vector: Array) -> Array:
        return np.asarray(
            vector[: len(self.dense)] @ self.dense + self.sparse @ vector[len(self.dense) :]
        )

    def sums(self, weights: Array) -> Array:
        return np.append(self.dense @ weights, weights @ self.sparse)

    def means(self, weights: Array) -> Array:
        """Measured from one of the rows, so that a constant's mean is exactly that constant."""
        rows = np.flatnonzero(weights > 0) if weights.min() == 0 else slice(None)
        shares, first = weights[rows] / weights.sum(), weights.argmax()
        means = (own[first] + np.dot(own[rows] - own[first], shares) for own in self.vectors)
        return np.append(
            [*means],
            weights @ self.sparse / weights.sum()
            if self.sparse.nnz
            else np.zeros(self.sparse.shape[1]),
        )

    def variances(self, weights: Array) -> Array:
        means, shares = np.split(self.means(weights), [len(self.dense)]), weights / weights.sum()
        dense = (self.dense - means[0][:, None]) ** 2 @ shares
        sparse = zeroed(shares @ self.sparse.power(2) - means[1] ** 2, ROUNDOFF * means[1] ** 2)
        return np.asarray(np.append(dense, sparse) / max(1 - shares @ shares, ROUNDOFF))

    def distances(self, first: Array, second: Array) -> Array:
        """Kolmogorov and Smirnov's, between each feature's distributions under two weightings."""
        gaps, columns = first / first.sum() - second / second.sum(), self.sparse.tocsc()
        pairs = [(values, gaps) for values in self.dense]
        for start, stop in pairwise(columns.indptr):
            own = gaps[columns.indices[start:stop]]
            pairs.append((np.append(columns.data[start:stop], 0.0), np.append(own, -own.sum())))
        steps = (
            np.bincount(np.unique(values, return_inverse=True)[1], own) for values, own in pairs
        )
        return np.array([abs(np.cumsum(own)).max() for own in steps])

    def constraints(self, rows: Array, lower: Array, upper: Array) -> list[Relation]:
        count, relations = len(self.vectors), []
        dense = np.empty((count, len(rows)))
        for own, line in zip(self.vectors, dense, strict=True):
            own.take(rows, out=line, mode="clip")
        sums = MOMENT_ROUNDING * abs(np.where(np.isfinite(lower), lower, upper))
        parts = (
            (dense.T, slice(count), self.each("rounding")),
            (self.sparse[rows] if self.sparse.shape[1] else self.sparse, slice(count, None), sums),
        )
        for matrix, own, rounding in parts:
            if matrix.shape[1]:
                relations.append(
                    columns_between(matrix, self.labels[own], lower[own], upper[own], rounding[own])
                )
        return relations
