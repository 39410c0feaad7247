"""Smaller programs with the same multipliers, so that there is nothing to undo."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.core.program import Program
from maxent.features.categorical import Categorical
from maxent.features.dense import Dense
from maxent.features.rows import SMALL_ENTRIES, Chunk, LocalRows, exponentiate

SAFE_PRIOR_RANGE = 600  # in logarithms; priors more uneven than this cannot be added up directly
MOST_CELLS = 100_000


def _cell_totals(chunk: Chunk) -> tuple[float, Array]:
    features = chunk.features
    assert isinstance(features, Categorical)
    logs = chunk.log_prior
    peak, prior = (0.0, None) if logs is None else exponentiate(logs, keep=True)
    return peak, np.bincount(features.cells, prior, math.prod(features.sizes))


def merge_equal_rows(program: Program) -> Program:
    """One outcome for each combination of levels, with their priors added."""
    rows, normaliser = program.rows, program.normaliser
    mergeable = normaliser.proportional and len(normaliser.totals) <= 1
    if not (mergeable and isinstance(rows.pattern, Categorical)):
        return program
    sizes = rows.pattern.sizes
    if math.prod(sizes) > min(rows.count // 2, MOST_CELLS):
        return program
    peaks, parts = zip(*rows.map(_cell_totals), strict=True)
    peak, scales = exponentiate(np.array(peaks))
    if peak - rows.least_log_prior > SAFE_PRIOR_RANGE:
        return program
    totals: Any = sum(scale * part for scale, part in zip(scales, parts, strict=True))
    present = np.flatnonzero(totals)
    merged = Categorical(np.unravel_index(present, sizes), sizes)
    features = Dense(merged.dense()) if merged.height * merged.width <= SMALL_ENTRIES else merged
    return replace(program, rows=LocalRows(Chunk(features, np.log(totals[present]) + peak)))
