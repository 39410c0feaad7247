"""The order in which to sum variables out, and the cliques that it makes.

Summing a variable out ties its neighbours together. With them it makes a clique, whose table must
be held, so a good order keeps those small. SciPy's orderings for sparse matrices solve the same
problem, and the best of several is taken.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.features.factored import Scope, incidence

MOST_ORDERS, WORK_AN_ORDER = 40, 100  # another is tried for each such number of cells a variable
HOPELESS = 2**70  # cells of one clique


class Elimination(NamedTuple):
    """The variables, last to be summed out first; and by that numbering, the clique of each."""

    order: list[int]
    cliques: list[Scope]
    cells: int


def neighbours(count: int, scopes: Sequence[Scope]) -> Any:
    """A sparse matrix that joins each variable to itself and to those that it shares with."""
    rows = np.arange(len(scopes)).repeat([len(scope) for scope in scopes])
    columns = np.array([variable for scope in scopes for variable in scope], dtype=int)
    members = incidence([rows], [columns], (len(scopes), count))
    return (members.T @ members + scipy.sparse.eye_array(count)).tocsr()


def _orders(sizes: Sequence[int], scopes: Sequence[Scope]) -> Iterator[Array]:
    """A variable with many values stands as several with two, so that it counts for more."""
    graph, bits = neighbours(len(sizes), scopes), np.log2(sizes).clip(1)
    owners = np.arange(len(sizes)).repeat(np.rint(bits / bits.min()).astype(int))
    generator = np.random.default_rng(0)
    for attempt in range(MOST_ORDERS):
        own = graph[owners][:, owners]
        own.setdiag(own.sum(axis=1) + 1)  # so that no pivot is moved
        factor = scipy.sparse.linalg.spilu(
            own.tocsc(), 1.0, 1, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}
        )
        order = owners[np.argsort(factor.perm_c)]
        yield order[np.sort(np.unique(order, return_index=True)[1])]
        if not attempt:  # a sweep suits a lattice, which least degree first does not
            yield scipy.sparse.csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
        owners = generator.permutation(owners)


def _eliminated(sizes: Sequence[int], scopes: Sequence[Scope], order: list[int]) -> Elimination:
    """If a clique is hopelessly large, the result holds that one alone."""
    rank = dict(zip(order, range(len(order)), strict=True))
    tied: list[set[int]] = [{variable} for variable in range(len(sizes))]
    for scope in scopes:
        tied[min(scope, key=rank.__getitem__)].update(scope)
    parents, cells = {}, 0
    for variable in order:
        if (own := math.prod(sizes[v] for v in tied[variable])) > HOPELESS:
            return Elimination(list(range(len(sizes))), [tuple(sorted(tied[variable]))], own)
        cells += own
        if rest := tied[variable] - {variable}:
            parents[variable] = min(rest, key=rank.__getitem__)
            tied[parents[variable]] |= rest
    depths: dict[int, int] = {}
    for variable in reversed(order):
        depths[variable] = depths[parents[variable]] + 1 if variable in parents else 0
    order = sorted(depths, key=depths.__getitem__)
    place = dict(zip(order, range(len(order)), strict=True))
    return Elimination(order, [tuple(sorted(place[v] for v in tied[own])) for own in order], cells)


def eliminate(sizes: Sequence[int], scopes: Sequence[Scope]) -> Elimination:
    if (widest := max(scopes, key=len, default=())) and math.prod(
        sizes[v] for v in widest
    ) > HOPELESS:
        return _eliminated(sizes, [widest], sorted(range(len(sizes)), key=lambda v: v != widest[0]))
    found: list[Elimination] = []
    for order in _orders(sizes, scopes):
        found.append(_eliminated(sizes, scopes, order.tolist()))
        best = min(found, key=lambda own: own.cells)
        if best.cells < WORK_AN_ORDER * len(found) * len(sizes) or best.cells > HOPELESS:
            break
    return best
