"""The least and greatest value that an expectation can take under some of the targets."""

import numpy as np

from maxent.arrays import Array
from maxent.core.hull import Hull
from maxent.core.program import Program, Targets

MOST_RATIO_STEPS = 50


def _hull_with(program: Program, *columns: Array) -> Hull:
    free = np.full(len(columns), np.inf)
    return Hull(program.extended(np.column_stack(columns), Targets.of(-free, free)))


def mean_range(program: Program, given: Array, values: Array) -> tuple[float, float]:
    return _hull_with(program, values).range_of(program.rows.width, given)


def conditional_range(
    program: Program, given: Array, values: Array, holds: Array
) -> tuple[float, float]:
    """For E[values | holds]: raise t while E[(values − t)·holds] can be positive (Dinkelbach)."""
    holds = holds * (program.local.log_h > -np.inf)
    if not holds.any():
        return np.nan, np.nan
    gain, share = program.rows.width, program.rows.width + 1
    ends = []
    for signed in (-values, values):
        signed = np.where(holds > 0, signed, 0.0)
        width = float(np.ptp(signed[holds > 0])) or 1.0
        level, found = float(signed[holds > 0].min()) - width, False
        for _ in range(MOST_RATIO_STEPS):
            hull = _hull_with(program, (signed - level) * holds, holds)
            excess, moments = hull.extreme(gain, np.append(given, share), 1.0)
            if excess <= 1e-12 * width or moments[share] <= 1e-12:
                break
            level, found = level + excess / moments[share], True
        ends.append(level if found else np.nan)
    return -ends[0], ends[1]
