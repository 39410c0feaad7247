"""The zeros that the margins of a two-way table force, from a flow of its rows into its columns.

The margins leave a cell empty only if a block of the seed's zeros has rows and columns whose
shares add up to 1. Any flow shows those blocks: mass can be moved only around its cycles.
"""

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.certify.proofs import Finding, examine
from maxent.core.program import Program
from maxent.core.tolerances import ROUGH_TOL
from maxent.features.crossed import Crossed

UNITS = 2**30  # of the whole, since SciPy's flows are in whole numbers


def _two_way(program: Program) -> tuple[Array, Array, Array] | None:
    """The cells that the prior allows, and the shares of the rows and of the columns."""
    block, targets = program.rows.pattern, program.targets
    plain = program.normaliser.is_simplex and targets.all_equal and not targets.any_soft
    if not (isinstance(block, Crossed) and block.is_two_way and plain):
        return None
    rows, columns = (targets.lower[part] for part in block.parts)
    return (program.local.log_h > -np.inf).reshape(block.shape), rows, columns


def is_surely_inside(program: Program) -> bool:
    """Whether it is a two-way table with too few zeros for any such block."""
    if (table := _two_way(program)) is None:
        return False
    allowed, rows, columns = table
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


def face_by_flow(program: Program, most: float = np.inf) -> Finding | None:
    """A checked proof of a face or of a conflict, on a table with at most so many cells in use."""
    table = _two_way(program)
    if table is None or np.count_nonzero(table[0]) > most or is_surely_inside(program):
        return None
    (allowed, rows, columns), graphs = table, scipy.sparse.csgraph
    cells, count = scipy.sparse.csr_array(allowed, dtype=np.int32), sum(allowed.shape)
    supply, demand = (np.rint(own * UNITS).astype(np.int32) for own in (rows, columns))
    starts, ends = cells.nonzero()
    ends = ends + len(rows)
    tails = np.concatenate([starts, np.full(len(rows), count), np.arange(len(rows), count)])
    heads = np.concatenate([ends, np.arange(len(rows)), np.full(len(columns), count + 1)])
    room = np.concatenate([cells.data * UNITS, supply, demand])
    network = scipy.sparse.csr_array(
        (room, (tails.astype(np.int32), heads.astype(np.int32))), (count + 2,) * 2
    )
    found = graphs.maximum_flow(network, count, count + 1)
    signs = np.where(np.arange(count) < len(rows), 1.0, -1.0)
    if found.flow_value < UNITS - count:
        reached = graphs.breadth_first_order(
            (network - found.flow) > 0, count, return_predecessors=False
        )
        return examine(program, signs * np.isin(np.arange(count), reached))
    used = found.flow[:count, :count] > count  # less is only the rounding of the shares
    labels = graphs.connected_components(network[:count, :count] + used.T, connection="strong")[1]
    if (labels[starts] == labels[ends]).all():
        return None
    ranks = labels * np.sign(labels[ends] - labels[starts]).sum().clip(-1, 1)
    return examine(program, signs * (ranks - np.median(ranks).round()))
