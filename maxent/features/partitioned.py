"""Outcomes that do not fit in memory: a Dask task for each partition.

Every pass computes the partitions afresh and keeps only small sums, so a lost worker loses nothing.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import scipy

from maxent.errors import ProblemError
from maxent.features.block import Block
from maxent.features.dense import Dense
from maxent.features.groups import Coded
from maxent.features.rows import Chunk, LocalRows, Rows
from maxent.features.sparse import Sparse
from maxent.features.threads import team

Result = TypeVar("Result")

MOST_GATHERED = 50_000_000  # entries that may be brought into memory at once


def each(function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """`function` of each partition's arguments, on whichever scheduler is current."""
    import dask

    with team():
        return list(dask.compute(*lazily(function, *arguments)))


def lazily(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    import dask

    task = dask.delayed(Opaque(function), pure=False)
    return [task(*row) for row in zip(*arguments, strict=True)]


class Opaque:
    """Hides the function's own arguments from Dask, and NumPy's warnings from the workers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.__name__, self.token = function, "maxent", uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.function(*arguments)


def _over_chunks(function: Callable[[Chunk], Result], whole: Chunk, start: int) -> list[Result]:
    return [function(replace(c.loaded(), start=start + c.start)) for c in LocalRows(whole).chunks]


class PartitionedRows(Rows):
    """`parts` are delayed Chunks with these `heights`, and features like `pattern`."""

    def __init__(
        self,
        parts: Sequence[Any],
        heights: Sequence[int],
        pattern: Block,
        changes: Sequence[Callable[[Chunk], Chunk]] = (),
    ) -> None:
        self.parts, self.heights, self.pattern = parts, heights, pattern
        self.changes = changes  # those made since the parts were compiled
        self.count = sum(heights)

    def map(self, function: Callable[[Chunk], Result]) -> list[Result]:
        starts = [0, *accumulate(self.heights)][:-1]
        found = each(partial(_over_chunks, function), self.parts, starts)
        return [result for results in found for result in results]

    def changed(self, change: Callable[[Chunk], Chunk]) -> "PartitionedRows":
        return PartitionedRows(
            lazily(change, self.parts), self.heights, self.pattern, [*self.changes, change]
        )

    def sample(self, count: int) -> LocalRows:
        if min(count, self.count) * self.entries_per_row > MOST_GATHERED:
            raise ProblemError(
                "CVXPY, derivations, and the diagnosis of ratio_bounds that cannot be met need the "
                f"features in memory, and the limit for that is {MOST_GATHERED:,} entries. Try "
                "wider bounds, or a sample of the rows."
            )
        dense = self.pattern.is_dense

        def taken(whole: Chunk, height: int) -> tuple[Any, ...]:
            chunk = whole.sample(height * count // self.count)
            features = chunk.features.dense() if dense else chunk.features.sparse()
            return (
                features,
                chunk.log_h,
                chunk.rounding,
                chunk.groups and chunk.groups.codes + chunk.groups.first,
            )

        features, logs, errors, codes = zip(*each(taken, self.parts, self.heights), strict=True)
        block = Dense(np.vstack(features)) if dense else Sparse(scipy.sparse.vstack(features))
        parts = list(zip(errors, map(np.zeros_like, logs), strict=True))
        rounding = {
            column: np.concatenate([own.get(column, none) for own, none in parts])
            for column in set().union(*errors)
        }
        groups = None if codes[0] is None else Coded(np.concatenate(codes))
        return LocalRows(Chunk(block, np.concatenate(logs), rounding=rounding, groups=groups))
