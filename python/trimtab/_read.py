"""Where datasets come from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from . import _graph, _native, _session, _types
from ._dataset import Dataset
from ._errors import check_keywords
from ._graph import Column, Step
from ._session import StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

#: Files, folders or patterns, plain or compressed with gzip, zstd or bzip2. `-` is standard input.
Inputs = StrPath | Iterable[StrPath]
Row = dict[str, Any]


class ReadOptions(TypedDict, total=False):
    """What every `read_*` of rows takes. See `read`."""

    columns: Sequence[Column]
    types: Mapping[Any, _types.Type]
    names: Sequence[str]
    header: bool
    delimiter: str
    quoting: Literal["quotes", "none"]
    skip_rows: int
    encoding: str
    nulls: Sequence[str]
    malformed: StrPath


def _paths(inputs: Inputs) -> list[str]:
    several = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return [_graph.pattern(one) for one in several]


@overload
def read_lines(inputs: Inputs, *, with_filename: Literal[False] = False) -> Dataset[str]: ...


@overload
def read_lines(inputs: Inputs, *, with_filename: Literal[True]) -> Dataset[tuple[str, str]]: ...


def read_lines(inputs: Inputs, *, with_filename: bool = False) -> Dataset[Any]:
    """Each line, without its end. Bytes that are not UTF-8 pass through as lone surrogates.

    With `with_filename`, a record is `(file, line)`, where the file is an absolute path or a URL.
    """
    return Dataset(Step("named_lines" if with_filename else "lines", {"paths": _paths(inputs)}))


def read(
    inputs: Inputs, format: _types.Format | None = None, **options: Unpack[ReadOptions]
) -> Dataset[Row]:
    """Each row as a dict.

    Args:
        inputs: Files, folders or patterns, plain or compressed. `-` is standard input.
        format: By default the files' extension says it.
        columns: Those to read, by name or by position from 0.
        types: Such as `{"ts": int}`. Without one, a column of CSV is `str`.
        names: Of all columns of CSV or TSV files that have no header.
        header: Whether they have one. By default they have, unless `names` are given.
        delimiter: By default the header shows it.
        quoting: `"none"` if a quote is a character like any other.
        skip_rows: Lines to pass over at the top of each file.
        encoding: Such as `"windows-1252"`. By default it is UTF-8.
        nulls: Spellings of a missing value in CSV or TSV, such as `["NA"]`.
        malformed: A file to which malformed rows are set aside. Without one they fail the job.
    """
    check_keywords(options, ReadOptions)
    given: dict[str, Any] = {name: one for name, one in options.items() if one is not None}
    given["types"] = [[column, _types.name(one)] for column, one in given.get("types", {}).items()]
    for name in given.keys() & {"columns", "names", "nulls"}:
        given[name] = _types.names(given[name])
    if "malformed" in given:
        given["malformed"] = _graph.path(given["malformed"])
    return Dataset(Step("rows", {"paths": _paths(inputs), "options": given | {"format": format}}))


def read_csv(inputs: Inputs, **options: Unpack[ReadOptions]) -> Dataset[Row]:
    """`read` of CSV or TSV, whatever the extension."""
    paths = _paths(inputs)
    is_tsv = all("tsv" in os.path.basename(path).lower().split(".")[1:] for path in paths)
    return read(paths, "tsv" if is_tsv else "csv", **options)


def read_jsonl(inputs: Inputs, **options: Unpack[ReadOptions]) -> Dataset[Any]:
    """`read` of JSON Lines. Without `columns` or `types`, a record is its line's whole value."""
    return read(inputs, "jsonl", **options)


def read_parquet(inputs: Inputs, **options: Unpack[ReadOptions]) -> Dataset[Row]:
    """`read` of Parquet. Folders such as `day=3/` give columns too."""
    return read(inputs, "parquet", **options)


def from_items(items: Iterable[T]) -> Dataset[T]:
    """A copy of any picklable records."""
    from ._pickling import noting_needs

    if hasattr(items, "__arrow_c_stream__"):
        raise TypeError("from_items would take a frame's columns as the records; use from_arrow")
    file = _session.TemporaryFile("items")
    with noting_needs() as needs:
        _native.save_items(items, file.path)
    step = Step("items", {"path": file.path}, owns=file)
    step.needs, step.label = needs, (f"{file.path}, line", "item")
    return Dataset(step)


def from_arrow(frame: Any) -> Dataset[Row]:
    """A copy of a frame of pyarrow, pandas, Polars, DuckDB, or whatever gives an Arrow stream."""
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"a {type(frame).__name__} does not give an Arrow stream")
    file = _session.TemporaryFile("frame")
    _native.save_frame(_types.as_arrow(frame), file.path)
    rows = read_parquet(file.path)
    rows._step.owns, rows._step.label = file, (file.path, "the frame")
    return rows
