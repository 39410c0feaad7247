"""Timing several solvers on one job."""

import time
import tracemalloc
import warnings
from dataclasses import dataclass

RESIDUAL = 1e-9
BUDGET = 1.5  # seconds of repeats for each contender


@dataclass
class Result:
    name: str
    seconds: float
    residual: float
    rival: bool = True  # False for the lines that are shown only for scale


@dataclass
class Race:
    job: str
    ours: Result
    others: list
    target: float | None  # how many times faster than the fastest rival we mean to be

    @property
    def best(self):
        """The fastest rival. One that stops short of the residual still counts, at its time."""
        return min((r for r in self.others if r.rival), key=lambda result: result.seconds)

    @property
    def ratio(self):
        return self.best.seconds / self.ours.seconds

    @property
    def met(self):
        return self.target is None or (self.ratio >= self.target and self.ours.residual <= RESIDUAL)

    def __str__(self):
        goal = (
            ""
            if self.target is None
            else f" (target {self.target:g}×{'' if self.met else ': MISS'})"
        )
        lines = [f"{self.job}: {self.ratio:.2f}× {self.best.name}{goal}"]
        for result in (self.ours, *self.others):
            lines.append(
                f"  {result.name:34}{result.seconds * 1e3:12.3f} ms   residual "
                f"{result.residual:7.1e}"
                f"{result.seconds / self.ours.seconds:10.2f}×"
            )
        return "\n".join(lines)


def timed(name, solve, residual=lambda answer: 0.0, rival=True):
    """The best of several runs, and the residual of the answer, measured outside the solver."""
    time.sleep(0.15)  # BLAS threads keep spinning after the last contender
    times, deadline = [], time.perf_counter() + BUDGET
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while not times or (time.perf_counter() < deadline and len(times) < 200):
            start = time.perf_counter()
            answer = solve()
            times.append(time.perf_counter() - start)
    return Result(name, min(times), float(residual(answer)), rival)


def peak_bytes(solve):
    tracemalloc.start()
    solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
