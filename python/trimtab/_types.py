"""Names of columns, types, formats and frames."""

import sys
from collections.abc import Iterable
from typing import Any, Literal

from . import _native

Format = Literal["csv", "tsv", "jsonl", "parquet"]
Frame = Literal["pandas", "arrow", "polars"]
#: `int`, `float`, `str`, `bool`, `date` or `datetime`; or a name, such as `"decimal(12,2)"`.
Type = type | str

NAMES = {"str": "text", "datetime": "timestamp", "dict": "json", "list": "json"}


def name(given: Type) -> str:
    if isinstance(given, str):
        return given
    if given.__name__ == "Decimal":
        raise TypeError('a decimal column needs its digits and places, such as "decimal(12,2)"')
    return NAMES.get(given.__name__, given.__name__)


def names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def as_arrow(frame: Any) -> Any:
    """A frame whose stream says all that it holds, and nothing else."""
    if (polars := sys.modules.get("polars")) and isinstance(frame, polars.DataFrame):
        # Polars exports a column of type Null with a buffer, which the interface forbids.
        return frame.with_columns(polars.col(polars.Null).cast(polars.String))
    if not ((pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame)):
        return frame
    import pyarrow

    index = frame.index
    is_row_numbers = index.names == [None] and pandas.api.types.is_integer_dtype(index)
    is_repeated = all(name in frame.columns for name in index.names)
    frame = frame.reset_index(drop=is_row_numbers or is_repeated)
    return pyarrow.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def frame(batches: _native.Batches, kind: Frame) -> Any:
    if kind == "polars":
        import polars

        return polars.DataFrame(batches)
    import pyarrow

    table = pyarrow.RecordBatchReader.from_stream(batches).read_all()
    if kind == "arrow":
        return table
    import pandas

    # By default, integers with a null among them would become floats.
    has_nulls = [pyarrow.types.is_integer(one.type) and one.null_count for one in table.columns]
    result = table.to_pandas(use_threads=False)
    for index in (index for index, is_lossy in enumerate(has_nulls) if is_lossy):
        column = table.column(index)
        nullable = str(column.type).title().replace("Uint", "UInt")
        result.isetitem(index, pandas.array(column.to_pylist(), dtype=nullable))
    return result
