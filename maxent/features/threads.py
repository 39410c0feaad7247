"""Spreading a pass over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from maxent.arrays import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 8  # passes are bound by memory, and the interpreter lock, well before this
LONGEST_PART = 250_000  # of a vector, for one thread at a time
FEWEST_ITEMS = 4  # below this, starting threads costs more than it saves


class _Team:
    """Our threads, with BLAS held to one while they run. Both last until the last solve ends."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limits: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limits = _controller().limit(limits=1, user_api="blas")
                self.pool = ThreadPoolExecutor(MOST_WORKERS)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.pool.shutdown()
                    self.limits.restore_original_limits()


team = _Team()


@cache
def _controller() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order."""
    if len(items) < FEWEST_ITEMS:
        return [function(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    helpers = min(cores or 1, MOST_WORKERS) - 1
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    errors: Any = np.geterr()

    def work() -> None:
        with np.errstate(**errors):
            for position in waiting:
                results[position] = function(items[position])

    with team():
        running = [team.pool.submit(work) for _ in range(helpers)]
        work()
        for future in running:
            if not future.cancel():  # one that never started has nothing left to do
                future.result()
    return results


def threaded_elementwise(function: Callable[..., Array], values: Array) -> Array:
    """A ufunc of a vector. Most of the cost is touching new memory, which threads share well."""
    results = np.empty(len(values))
    parts = [slice(start, start + LONGEST_PART) for start in range(0, len(values), LONGEST_PART)]
    threaded_map(lambda part: function(values[part], out=results[part]), parts)
    return results


def threaded_extremes(values: Array) -> tuple[float, float]:
    """Of a vector; NaN if it has any."""
    parts = [values[start : start + LONGEST_PART] for start in range(0, len(values), LONGEST_PART)]
    ends = np.array(threaded_map(lambda part: (part.min(), part.max()), parts))
    return float(ends.min()), float(ends.max())
