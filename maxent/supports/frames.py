"""Tables from other libraries, as pandas holds them."""

from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from maxent.errors import import_extra


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Frame: TypeAlias = pd.DataFrame | ArrowStream


def as_pandas(value: Any) -> Any:
    """A Polars or Arrow table as a DataFrame, and a column as an array; the rest as it is."""
    if isinstance(value, pd.DataFrame | pd.Series) or not hasattr(
        type(value), "__arrow_c_stream__"
    ):
        return value
    arrow = import_extra("pyarrow", "parquet")
    columns = arrow.chunked_array(value)
    if not arrow.types.is_struct(columns.type):
        column = from_arrow(arrow.table([columns], ["x"]))["x"]
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    return from_arrow(arrow.Table.from_arrays(columns.flatten(), [f.name for f in columns.type]))


def from_arrow(table: Any) -> pd.DataFrame:
    """Whole numbers with gaps stay whole, which as floats they might not."""
    arrow = import_extra("pyarrow", "parquet")
    table = without_views(table)
    gappy = {c.type for c in table.columns if arrow.types.is_integer(c.type) and c.null_count}
    return table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if kind in gappy else None)


def without_views(table: Any) -> Any:
    """With the string and binary layouts that pandas cannot compute on made ordinary ones."""
    arrow = import_extra("pyarrow", "parquet")
    plain = {arrow.string_view(): arrow.large_string(), arrow.binary_view(): arrow.large_binary()}
    for at, column in enumerate(table.columns):
        kind = column.type
        if arrow.types.is_dictionary(kind):
            values = plain.get(kind.value_type, kind.value_type)
            signed = (
                kind.index_type if arrow.types.is_signed_integer(kind.index_type) else arrow.int32()
            )
            kind = arrow.dictionary(signed, values, kind.ordered)
        if (kind := plain.get(kind, kind)) != column.type:
            table = table.set_column(at, table.field(at).with_type(kind), column.cast(kind))
    return table
