"""How far to go along a step."""

from typing import NamedTuple

import numpy as np

from maxent.arrays import Array
from maxent.core.dual import Detail, Dual, Point
from maxent.core.tolerances import DEFAULT_TOL, LONGEST_STEP, SUFFICIENT_DECREASE

MOST_TRIALS = 60
SHORTEST_SHARE = 1e-6  # of the first trial, so that one far overshoot costs one trial
MOST_TRIALS_IN_NOISE = 6


class Trial(NamedTuple):
    length: float
    gain: float  # the change in the dual objective
    slope: float
    point: Array
    found: Point


class Line:
    """The dual objective along one step. `bounds` are the targets that the step presses on."""

    def __init__(self, dual: Dual, point: Array, found: Point, step: Array, bounds: Array) -> None:
        self.dual, self.step, self.bounds = dual, step, bounds
        self.soft = dual.targets.any_soft
        self.objective, slope = self._measure(point, found)
        self.start = Trial(0.0, 0.0, slope, point, found)

    def _measure(self, point: Array, found: Point) -> tuple[float, float]:
        value, gradient = found.value - self.bounds @ point, found.gradient - self.bounds
        if self.soft:
            give = self.dual.targets.give(point)
            value, gradient = value + give @ point / 2, gradient + give
        return float(value), float(gradient @ self.step)

    def at(self, length: float, detail: Detail | None) -> Trial:
        point = self.start.point + length * self.step
        found = self.dual.at(point, detail)
        objective, slope = self._measure(point, found)
        return Trial(length, objective - self.objective, slope, point, found)

    def _longest(self) -> float:
        """The length at which an inequality's multiplier would reach zero."""
        point = self.start.point
        closing = ~self.dual.targets.equal & (point * self.step < 0)
        return float((-point[closing] / self.step[closing]).min(initial=np.inf))

    def search(
        self, first: float, detail: Detail | None, noise: float, flat: float
    ) -> Trial | None:
        """A point where the slope has risen to `flat` of its first value, and not far beyond.

        Changes in the objective below `noise` mean nothing; there the slope alone decides.
        """
        low, high, length, steepest = self.start, None, first, self.start.slope
        for trials in range(MOST_TRIALS):
            trial = self.at(length, detail)
            lower = trial.gain <= SUFFICIENT_DECREASE * length * steepest + noise
            if lower and trial.slope <= -0.8 * steepest:
                if trial.slope >= flat * steepest or self.runs_away(trial):
                    return trial
                low = trial
            else:
                high = trial
            if trials >= MOST_TRIALS_IN_NOISE and -steepest * first < noise:
                break
            if high is None:
                length = min(length * (2 if length >= 1 else 4), self._longest(), LONGEST_STEP)
                if low.length < 1 < length:
                    length = 1.0
                if length <= low.length:
                    break
            elif low.length >= 1 and low.slope > 0.9 * steepest:
                break
            else:
                length = _between(low, high, noise)
        return None if low is self.start else low

    def runs_away(self, trial: Trial) -> bool:
        """Whether the objective is lower than any feasible problem's can be."""
        if self.soft or trial.gain > -1e-3:
            return False
        lowest = self.dual.lowest()
        return self.objective + trial.gain < lowest - 1 - DEFAULT_TOL * abs(lowest)


def _between(low: Trial, high: Trial, noise: float) -> float:
    """Where the two tangents meet. Far out, the dual is two straight lines and that is its kink."""
    width, rise = high.length - low.length, high.slope - low.slope
    if not (np.isfinite(high.gain) and rise > 0 and width):
        return low.length + width / 8
    if abs(high.gain - low.gain) > noise:
        share = (high.slope - (high.gain - low.gain) / width) / rise
    else:
        share = -low.slope / rise
    return low.length + width * min(max(share, SHORTEST_SHARE if low.length == 0 else 0.02), 0.6)
