"""Dask collections, as a series of ordinary tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.features.partitioned import Opaque, each, lazily
from maxent.supports.finite import Table

Columns = set[str] | None  # those that must be read; None for all
UNPAIRED = (
    "A Dask Series must have the DataFrame's partitions, with the same index in each. Merge the "
    "two on a key first."
)


class Slot:
    """Stands in a tree for a Dask collection, of which each partition holds its own piece."""

    def __init__(self, position: int, collection: Any) -> None:
        self.position, self.ndim = position, collection.ndim


class Partition(Table):
    partial = True

    def __init__(self, frame: pd.DataFrame, pieces: Sequence[Any], *, lone: bool) -> None:
        super().__init__(frame, lone=lone)
        self.pieces = pieces

    def given(self, value: Any) -> Any:
        if not (isinstance(value, Slot) or callable(value)):
            raise ProblemError("beside Dask data, an array must be a column, or in Dask too.")
        return super().given(self.pieces[value.position] if isinstance(value, Slot) else value)


class Partitions(ABC):
    names: list[str]
    lone: bool
    labelled: Collection[str] = ()  # the variables that do not hold numbers
    heights: list[int] | None = None  # known once `tables` has been called

    def __repr__(self) -> str:
        rows = "" if self.heights is None else f"{sum(self.heights):,} rows in "
        return f"{rows}Dask partitions"

    @abstractmethod
    def tables(self, columns: Columns, collections: Sequence[Any]) -> list[Any]:
        """A delayed Partition for each that has rows."""

    @abstractmethod
    def mapped(
        self, function: Callable[[Partition], Array], columns: Columns, collections: Sequence[Any]
    ) -> Any:
        """A number for each outcome, lazily. `function` must treat each row by itself."""

    def _filled(self, parts: Sequence[Any]) -> list[Any]:
        assert self.heights is not None
        if not sum(self.heights):
            raise ProblemError("The support is empty: the table has no rows.")
        return [part for part, height in zip(parts, self.heights, strict=True) if height]


def _from_frame(count: int, frame: pd.DataFrame) -> Partition:
    """The last `count` columns are the pieces of other collections."""
    own = frame.shape[1] - count
    pieces = [frame.iloc[:, at].to_numpy() for at in range(own, frame.shape[1])]
    return Partition(frame.iloc[:, :own], pieces, lone=False)


def _as_series(
    function: Callable[[Partition], Array], count: int, frame: pd.DataFrame
) -> pd.Series:
    with np.errstate(all="ignore"):
        values: Any = function(_from_frame(count, frame)) if len(frame) else []
    return pd.Series(values, frame.index, float, "p")


def _paired(names: list[str], frame: pd.DataFrame, *pieces: pd.Series) -> pd.DataFrame:
    if not all(piece.index.equals(frame.index) for piece in pieces):
        raise ProblemError(UNPAIRED)
    return frame.assign(**{name: piece.array for name, piece in zip(names, pieces, strict=True)})


def _delayed(collection: Any) -> list[Any]:
    # Dask's full optimiser would regroup the partitions, differently for each set of columns.
    return list(collection.simplify().to_delayed(optimize_graph=False))


def beside(source: Any, columns: list[Any], extra: dict[str, Any]) -> Any:
    """Some columns of a Dask frame, and Series that go with its rows.

    Dask's own `assign` shuffles on the index when a Series comes from elsewhere, and the files of
    a folder repeat their index. So those are paired partition by partition.
    """
    import dask.dataframe

    def is_safe(series: Any) -> bool:
        ordered = source.known_divisions and series.known_divisions
        return bool(ordered or type(source.assign(piece=series).expr).__name__ == "Assign")

    if all(map(is_safe, extra.values())):
        return source.assign(**extra)[[*columns, *extra]]
    parts = [_delayed(collection) for collection in (source[columns], *extra.values())]
    if len(set(map(len, parts))) > 1:
        raise ProblemError(UNPAIRED)
    empty = [collection._meta for collection in (source[columns], *extra.values())]
    meta = empty[0].assign(**{name: a.array for name, a in zip(extra, empty[1:], strict=True)})
    paired = lazily(partial(_paired, list(extra)), *parts)
    return dask.dataframe.from_delayed(paired, meta, verify_meta=False)


class FramePartitions(Partitions):
    """The rows of a Dask DataFrame."""

    lone = False

    def __init__(self, source: Any) -> None:
        self.source, self.names = source, [str(column) for column in source.columns]
        self.labelled = {str(n) for n, dtype in source.dtypes.items() if dtype.kind not in "biuf"}

    def _read(self, columns: Columns, collections: Sequence[Any]) -> Any:
        if any(other.ndim != 1 or not hasattr(other, "index") for other in collections):
            raise ProblemError(
                "Beside a Dask DataFrame, use its columns, expressions or Dask Series."
            )
        kept = [name for name in self.source.columns if columns is None or str(name) in columns]
        extra = {f"maxent piece {at}": series for at, series in enumerate(collections)}
        return beside(self.source, kept or list(self.source.columns[:1]), extra)

    def tables(self, columns: Columns, collections: Sequence[Any]) -> list[Any]:
        frames = _delayed(self._read(columns, collections))
        if self.heights is None:
            self.heights = each(len, frames)
        if len(frames) != len(self.heights):
            raise ProblemError(UNPAIRED)
        return lazily(partial(_from_frame, len(collections)), self._filled(frames))

    def mapped(
        self, function: Callable[[Partition], Array], columns: Columns, collections: Sequence[Any]
    ) -> Any:
        series = Opaque(partial(_as_series, function, len(collections)))
        return self._read(columns, collections).map_partitions(series, meta=("p", float))


def _from_values(values: Any, *pieces: Array) -> Partition:
    if isinstance(values, range):
        index = pd.RangeIndex.from_range(values)
        return Partition(pd.DataFrame({"x": index}, index), pieces, lone=True)
    return Partition(pd.DataFrame({"x": values}), pieces, lone=True)


class ArrayPartitions(Partitions):
    """A Dask array's values; or a range, cut like the first Dask array over it."""

    lone = True

    def __init__(self, source: Any) -> None:
        if getattr(source, "ndim", 1) != 1:
            raise ProblemError("For a Dask matrix of features F, pass range(len(F)) and E(F) == b.")
        self.source, self.names = source if isinstance(source, range) else _sized(source), ["x"]

    def tables(self, columns: Columns, collections: Sequence[Any]) -> list[Any]:
        source, arrays = self.source, [_sized(collection) for collection in collections]
        for array in (array for array in arrays if len(array) != len(source)):
            raise ProblemError(
                f"An array has {len(array):,} rows, but there are {len(source):,} outcomes."
            )
        if self.heights is None:
            if isinstance(source, range) and not arrays:
                raise ProblemError(
                    "For prior(...) on a Dask array, give the prior as a Dask array too."
                )
            self.heights = list((arrays[0] if isinstance(source, range) else source).chunks[0])
        heights = tuple(self.heights)

        def pieces(array: Any) -> list[Any]:
            if isinstance(array, range):
                return [array[start:stop] for start, stop in pairwise([0, *accumulate(heights)])]
            return list(array.rechunk((heights, *array.shape[1:])).to_delayed().ravel())

        return self._filled(lazily(_from_values, *map(pieces, [source, *arrays])))

    def mapped(
        self, function: Callable[[Partition], Array], columns: Columns, collections: Sequence[Any]
    ) -> Any:
        import dask.array

        values = lazily(function, self.tables(columns, collections))
        parts = zip(values, self._filled(self.heights or []), strict=True)
        return dask.array.concatenate([dask.array.from_delayed(a, (n,), float) for a, n in parts])


def _sized(collection: Any) -> Any:
    """As a Dask array whose chunks' lengths are known."""
    if hasattr(collection, "index"):
        return collection.to_dask_array(lengths=True)
    return collection.copy().compute_chunk_sizes() if np.isnan(collection.shape[0]) else collection


def partitions_of(source: Any) -> Partitions:
    return FramePartitions(source) if hasattr(source, "columns") else ArrayPartitions(source)
