"""The zeros that the margins of a two-way table force, from a flow of its rows into its columns.

The margins leave a cell empty only if a block of the seed's zeros has rows and columns whose
shares add up to 1. Any flow shows those blocks: mass can be moved only around its cycles.
"""

from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.certify.proofs import Finding, examine
from maxent.core.program import Program
from maxent.core.tolerances import ROUGH_TOL
from maxent.features.crossed import Crossed

UNITS = 2**51  # of the whole, since SciPy's flows are in whole numbers
GRAINS = 2**22, 2**11, 1  # in units; each flow mends the last, since SciPy counts in 32 bits
MOST_GRAINS = UNITS // GRAINS[0]


def _two_way(stated: Program, program: Program) -> tuple[Array, Array, Array] | None:
    """The cells that are left in `program`, and the shares of the rows and of the columns."""
    block, targets = stated.rows.pattern, stated.targets
    if not (isinstance(block, Crossed) and block.is_two_way and stated.is_exact):
        return None
    rows, columns = (targets.lower[part] for part in block.parts)
    return (program.local.log_h > -np.inf).reshape(block.shape), rows, columns


def is_surely_inside(stated: Program, program: Program) -> bool:
    """Whether it is a two-way table with too few zeros for any such block."""
    table = _two_way(stated, program)
    return table is not None and _has_few_zeros(*table)


def _has_few_zeros(allowed: Array, rows: Array, columns: Array) -> bool:
    if min(rows.min(), columns.min()) <= 0:
        if allowed[rows <= 0].any() or allowed[:, columns <= 0].any():
            return False
        allowed, rows, columns = (
            allowed[rows > 0][:, columns > 0],
            rows[rows > 0],
            columns[columns > 0],
        )
    if allowed.all():
        return True
    zeros = (~allowed).astype(float)
    return bool((zeros @ columns).max() + (rows @ zeros).max() < 1 - ROUGH_TOL)


def face_by_flow(stated: Program, program: Program, most: float = np.inf) -> Finding | None:
    """A checked proof of a face or of a conflict, on a table with at most so many cells in use."""
    table = _two_way(stated, program)
    if table is None or np.count_nonzero(table[0]) > most or _has_few_zeros(*table):
        return None
    (allowed, rows, columns), graphs = table, scipy.sparse.csgraph
    (starts, ends), count = allowed.nonzero(), sum(allowed.shape)
    ends, signs = ends + len(rows), np.where(np.arange(count) < len(rows), 1.0, -1.0)
    tails = np.concatenate([starts, np.full(len(rows), count), np.arange(len(rows), count)])
    heads = np.concatenate([ends, np.arange(len(rows)), np.full(len(columns), count + 1)])
    room = np.rint(np.concatenate([np.full(len(starts), 2), rows, columns]) * UNITS)
    left = scipy.sparse.csr_array(
        (room.astype(np.int64), (tails.astype(np.int32), heads.astype(np.int32))), (count + 2,) * 2
    )
    carried = 0
    for grain in GRAINS:
        network = left.copy()
        network.data = (left.data // grain).clip(0, MOST_GRAINS).astype(np.int32)
        found = graphs.maximum_flow(network, count, count + 1)
        left = left - found.flow.astype(np.int64) * grain
        carried += int(found.flow_value) * grain
        if carried < UNITS - 2 * count * grain:
            reached = graphs.breadth_first_order(left >= grain, count, return_predecessors=False)
            return examine(program, signs * np.isin(np.arange(count), reached))
        if _ranks(left, 2 * count * grain, starts, ends) is None:
            return None
    for rounding in (2 * count, count**0.5, 0):  # of the shares, at most and more likely
        if (ranks := _ranks(left, rounding, starts, ends)) is None:
            break
        if finding := examine(program, signs * ranks):
            return finding
    return None


def _ranks(left: Any, rounding: float, starts: Array, ends: Array) -> Array | None:
    """The rows and columns in an order that no mass can go back through; None if it all can."""
    usable = left[:-2, :-2] > rounding
    labels = scipy.sparse.csgraph.connected_components(usable, connection="strong")[1]
    if (labels[starts] == labels[ends]).all():
        return None
    ranks = labels * np.sign(labels[ends] - labels[starts]).sum().clip(-1, 1)
    return np.asarray(ranks - np.median(ranks).round())
