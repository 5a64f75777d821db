"""Names of columns, types, formats and frames."""

from collections.abc import Iterable
from typing import Any, Literal

from . import _native

Format = Literal["csv", "tsv", "jsonl", "parquet"]
Frame = Literal["pandas", "arrow", "polars"]
#: `int`, `float`, `str`, `bool`, `date` or `datetime`; or a name, such as `"decimal(12,2)"`.
Type = type | str

NAMES = {"str": "text", "datetime": "timestamp", "dict": "json", "list": "json"}


def name(given: Type) -> str:
    return given if isinstance(given, str) else NAMES.get(given.__name__, given.__name__)


def names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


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
