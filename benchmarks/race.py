"""Timing several solvers on one job, at three sizes."""

import time
import tracemalloc
import warnings
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

RESIDUAL = 1e-9
BUDGET = 0.25  # seconds of repeats for each contender
LONG = 3  # seconds, past which a peer is run only once
TIERS = ("Small", "Usual", "Large")
BARE = 0.5, 1, 2  # the targets against bare NumPy, which checks nothing and explains nothing
OUTRUN = 5  # a peer this many times behind another is not run at the next size


@dataclass
class Result:
    name: str
    seconds: float
    residual: float


@dataclass
class Race:
    job: str
    tier: int
    size: str
    ours: Result
    others: list
    target: float  # how many times faster than the fastest rival we mean to be

    @property
    def best(self):
        """The fastest rival. One that stops short of the residual still counts, at its time."""
        return min(self.others, key=lambda result: result.seconds)

    @property
    def ratio(self):
        return self.best.seconds / self.ours.seconds

    @property
    def met(self):
        return self.ratio >= self.target and self.ours.residual <= RESIDUAL

    def __str__(self):
        goal = f"target {self.target:.2g}×{'' if self.met else ': MISS'}"
        times = (
            f"{own.name} {own.seconds * 1e3:,.2f} ms"
            + f" ({own.residual:.0e})" * bool(own.residual)
            for own in (self.ours, *self.others)
        )
        return f"{self.job} {self.size}: {self.ratio:.2f}× ({goal}); {'; '.join(times)}"


def timed(name, solve, residual=None, most=200):
    """The best of several runs, and the residual of the answer, measured outside the solver."""
    time.sleep(0.12)  # BLAS threads keep spinning after the last contender
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # One more run than fits, unless it is long, since the first may be spent on imports.
        while sum(times[1:]) < BUDGET and sum(times) < 4 * BUDGET and len(times) < most:
            start = time.perf_counter()
            answer = solve()
            times.append(time.perf_counter() - start)
        return Result(name, min(times), float(residual(answer)) if residual else 0.0)


def at_its_best(name, solve, residual):
    """NumPy's and SciPy's BLAS threads can fight for the cores, so a peer is also run without."""
    with threadpool_limits(1, "blas"):
        alone = timed(name, solve, residual)
    if alone.seconds > LONG:
        return alone
    return Result(name, min(alone.seconds, timed(name, solve).seconds), alone.residual)


def shown(size):
    return " × ".join(map(shown, size)) if isinstance(size, tuple) else f"{size:,}" * bool(size)


def races(job, contest, sizes, targets=2, most=200):
    """`contest` of a size gives our call, the peers' calls by name, and the residual of an answer.

    `sizes` has one for each tier, or None where the job has no such size.
    """
    targets = targets if isinstance(targets, tuple) else (targets,) * len(sizes)
    outrun = set()
    for tier, (size, target) in enumerate(zip(sizes, targets, strict=True)):
        if size is not None:
            ours, peers, residual = contest(size)
            mine = timed("maxent", ours, residual, most)
            others = [
                at_its_best(*peer, residual) for peer in peers.items() if peer[0] not in outrun
            ]
            race = Race(job, tier, shown(size), mine, others, target)
            outrun |= {own.name for own in others if own.seconds > OUTRUN * race.best.seconds}
            yield race


def peak_bytes(solve):
    tracemalloc.start()
    solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
