"""Dask collections, as a series of ordinary tables."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, import_extra
from maxent.features.partitioned import each, lazily
from maxent.supports.finite import Table


class Slot:
    """Stands in a tree for a Dask collection, of which each partition holds its own piece."""

    def __init__(self, position: int, collection: Any) -> None:
        self.position, self.ndim = position, collection.ndim
        self.name = getattr(collection, "name", None) if hasattr(collection, "index") else None


class Partition(Table):
    partial = True

    def __init__(self, frame: pd.DataFrame, pieces: Sequence[Any], *, lone: bool) -> None:
        super().__init__(frame)
        self.pieces, self.lone = pieces, lone

    def given(self, value: Any) -> Any:
        if isinstance(value, Slot):
            piece = self.pieces[value.position]
            return super().given(piece.to_numpy() if hasattr(piece, "index") else piece)
        if not callable(value):
            raise ProblemError("beside Dask data, an array must be a Dask array or a column too.")
        return super().given(value)


class _Assembly(NamedTuple):
    lone: bool
    numbered: bool  # whether x is the row's number

    def __call__(self, own: Any, *pieces: Any) -> Partition:
        if self.numbered:
            own = pd.DataFrame({"x": np.arange(*own)}, pd.RangeIndex(*own), copy=False)
        elif not isinstance(own, pd.DataFrame):
            own = pd.Series(own).to_frame("x")
        return Partition(own, pieces, lone=self.lone)


def read_folder(path: Path) -> Any:
    import_extra("pyarrow", "dask")
    if not any(path.rglob("*.parq*")) and not any(path.rglob("*.pq")):
        raise ProblemError(f"There are no Parquet files in {path}.")
    try:
        return import_extra("dask.dataframe", "dask").read_parquet(path)
    except (OSError, ValueError) as error:
        raise ProblemError(f"Cannot read the Parquet files in {path}: {error}") from None


class Partitions:
    """A Dask DataFrame's rows; a Dask array's values; or a range, cut like the arrays over it."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.lone = not hasattr(source, "columns")
        self.names = ["x"] if self.lone else [str(column) for column in source.columns]
        if self.lone and getattr(source, "ndim", 1) != 1:
            raise ProblemError("For a Dask matrix of features F, pass range(len(F)) and E(F) == b.")
        self.heights: list[int] | None = None

    def __repr__(self) -> str:
        rows = "" if self.heights is None else f"{sum(self.heights):,} rows in "
        return f"{rows}Dask partitions"

    def _measure(self, collections: Sequence[Any]) -> list[int]:
        if self.heights is None:
            cut = collections[0] if isinstance(self.source, range) else self.source
            if hasattr(cut, "chunks") and not np.isnan(cut.chunks[0]).any():
                self.heights = list(cut.chunks[0])
            else:
                narrow = (
                    cut.index
                    if hasattr(cut, "index")
                    else cut.rechunk({1: -1} if cut.ndim > 1 else {})
                )
                self.heights = each(
                    len,
                    list(
                        np.ravel(narrow.to_delayed())
                        if hasattr(cut, "chunks")
                        else narrow.to_delayed()
                    ),
                )
            if isinstance(self.source, range) and sum(self.heights) != len(self.source):
                raise ProblemError(
                    f"An array has {sum(self.heights):,} rows, but there are "
                    f"{len(self.source):,} outcomes."
                )
            if not sum(self.heights):
                raise ProblemError("The support is empty: the table has no rows.")
        return self.heights

    def _pieces(self, collection: Any, heights: list[int]) -> list[Any]:
        if not hasattr(collection, "chunks"):
            if collection.npartitions != len(heights):
                raise ProblemError("A Dask Series must be partitioned like the support.")
            return list(collection.to_delayed())
        if np.isnan(collection.shape[0]) and collection.numblocks[0] == len(heights):
            return list(
                collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
                .to_delayed()
                .ravel()
            )
        if collection.shape[0] != sum(heights):
            raise ProblemError(
                f"An array has {collection.shape[0]:,} rows, but there are {sum(heights):,} "
                "outcomes."
            )
        return list(
            collection.rechunk((tuple(heights), *collection.shape[1:])).to_delayed().ravel()
        )

    def tables(self, columns: set[str] | None, collections: Sequence[Any]) -> list[Any]:
        """A delayed Partition for each that has rows, with only these columns read."""
        heights, source = self._measure(collections), self.source
        if isinstance(source, range):
            ends = pairwise([source.start + source.step * at for at in (0, *accumulate(heights))])
            own: list[Any] = [(*pair, source.step) for pair in ends]
        elif self.lone or columns is None:
            own = self._pieces(source, heights)
        else:
            kept = [column for column in source.columns if str(column) in columns]
            own = self._pieces(source[kept or list(source.columns[:1])], heights)
        pieces = [self._pieces(collection, heights) for collection in collections]
        parts = lazily(_Assembly(self.lone, isinstance(source, range)), own, *pieces)
        return [part for part, height in zip(parts, heights, strict=True) if height]

    def collected(self, parts: Sequence[Any]) -> Any:
        """Delayed values, one for each partition with rows, as a Dask Series or array."""
        import dask.array

        assert self.heights is not None
        supply = iter(parts)
        blocks = [
            dask.array.from_delayed(next(supply), (height,), float)
            if height
            else dask.array.zeros(0)
            for height in self.heights
        ]
        values = (
            dask.array.concatenate(blocks) if all(self.heights) else _joined(blocks, self.heights)
        )
        if not hasattr(self.source, "index") or isinstance(self.source, range):
            return values
        return values.to_dask_dataframe(columns="p", index=self.source.index)


def _joined(blocks: list[Any], heights: list[int]) -> Any:
    """`concatenate` drops empty blocks, which must stay in step with the frame's partitions."""
    import dask.array

    return dask.array.concatenate(blocks).rechunk((tuple(heights),))
