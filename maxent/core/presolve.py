"""Smaller programs with the same multipliers, so that there is nothing to undo."""

import math
from dataclasses import replace

import numpy as np

from maxent.arrays import Array
from maxent.core.program import SMALL_ENTRIES, Program
from maxent.features.categorical import Categorical, joint_codes
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows, exponentiate
from maxent.features.threads import threaded_map

SAFE_PRIOR_RANGE = 600  # in logarithms; priors more uneven than this cannot be added up directly


def merge_equal_rows(program: Program) -> Program:
    """One outcome for each combination of levels, with their priors added."""
    rows = program.rows
    if not isinstance(rows, LocalRows) or not isinstance(rows.whole.features, Categorical):
        return program
    sizes = rows.whole.features.sizes
    cells = math.prod(sizes)
    if cells > rows.count // 2:
        return program
    log_prior = rows.whole.log_prior
    peak, prior = (0.0, None) if log_prior is None else exponentiate(log_prior.copy())
    if peak - rows.least_log_prior > SAFE_PRIOR_RANGE:
        return program

    def codes_of(chunk: Chunk) -> Array:
        assert isinstance(chunk.features, Categorical)
        return joint_codes(chunk.features.codes, sizes)

    totals = np.bincount(np.concatenate(threaded_map(codes_of, rows.chunks)), prior, cells)
    present = np.flatnonzero(totals)
    merged = Categorical(np.unravel_index(present, sizes), sizes)
    features = Dense(merged.dense()) if merged.height * merged.width <= SMALL_ENTRIES else merged
    return replace(program, rows=LocalRows(features, np.log(totals[present]) + peak))


def tempered(program: Program, power: float) -> Program:
    """The same targets under the flatter prior h^power; its η is about `power` times ours."""
    return replace(
        program, rows=program.rows.changed(lambda c: Chunk(c.features, c.log_h * power, c.start))
    )
