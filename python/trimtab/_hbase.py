"""HBase tables, read through a Thrift2 gateway."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from . import _native, _types
from ._dataset import Dataset
from ._read import Row, read

#: A `str` stands for its UTF-8.
Key = str | bytes
Names = Key | Iterable[Key]


class Region(NamedTuple):
    """The part of a scan that lies in one region. Give it to a task: `Task(function, region)`."""

    number: int
    start: bytes
    #: The key after its last. Empty means the end of the table.
    stop: bytes
    #: The region server's `HOST:PORT`.
    server: str
    #: An input that reads only this part.
    url: str
    #: The table's `types` and `names`, as JSON.
    options: str

    def read(
        self, columns: str | Sequence[str] | None = None, frame: _types.Frame = "arrow"
    ) -> Any:
        """All its records as a frame, here and without a job."""
        options = json.loads(self.options) | {"columns": _types.names(columns) or None}
        return _types.frame(_native.read_scan(self.url, json.dumps(options)), frame)


class HBaseTable(Dataset[Row]):
    """A scan of an HBase table, as a dataset of its records. See `read_hbase`."""

    def __init__(
        self,
        url: str,
        types: Mapping[Any, _types.Type] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.url, self._arguments = url, (url, types, names)
        given: dict[str, Any] = {"types": types, "names": names}
        super().__init__(read(url, **given)._step)
        self._options = json.dumps(self._step.details["options"])
        self.columns = tuple(_native.columns_of_scan(url, self._options))

    def __repr__(self) -> str:
        return f"<trimtab.HBaseTable {self.url!r}>"

    def __reduce__(self) -> tuple[type[HBaseTable], tuple[Any, ...]]:
        return HBaseTable, self._arguments

    @cached_property
    def _regions(self) -> _native.Regions:
        return _native.Regions(self.url)

    @cached_property
    def partitions(self) -> list[Region]:
        """The regions that the scan touches, in key order, as they were at the first look."""
        return [Region(*one, self._options) for one in self._regions.partitions()]

    def partition_of(self, key: Key) -> Region:
        """Where the row with this key is, or would be."""
        return self.partitions[self._regions.partition_of(_bytes(key))]


def _bytes(key: Key) -> bytes:
    if not isinstance(key, str | bytes):
        raise TypeError(f"a key or name in HBase is str or bytes, not {type(key).__name__}")
    return key.encode(errors="surrogateescape") if isinstance(key, str) else key


def _spell(names: Names) -> str:
    from urllib.parse import quote

    several = names if isinstance(names, Iterable) and not isinstance(names, Key) else [names]
    return ",".join(quote(_bytes(one), safe=":") for one in several)


def read_hbase(
    url: str,
    *,
    start: Key | None = None,
    stop: Key | None = None,
    prefix: Key | None = None,
    families: Names | None = None,
    columns: Names | None = None,
    min_time: int | None = None,
    max_time: int | None = None,
    versions: int | Literal["all"] | None = None,
    layout: Literal["cells", "columns", "rows"] | None = None,
    binary: bool | Names = False,
    types: Mapping[Any, _types.Type] | None = None,
    names: Sequence[str] | None = None,
) -> HBaseTable:
    """Each record of a scan as a dict. The keywords up to `binary` are added to the URL's options.

    Args:
        url: `hbase://HOST[:PORT]/[NAMESPACE:]TABLE`, where a Thrift2 gateway listens.
        start: The first key.
        stop: The key after the last.
        prefix: Only the keys that begin with this.
        families: Families to read whole.
        columns: Single columns to read, such as `["info:name"]`.
        min_time: Only cells with at least this timestamp.
        max_time: Only cells with a timestamp below this.
        versions: The most versions of each column. By default only the newest is read.
        layout: A record is one of the `"cells"`, with `row`, `family`, `qualifier`, `timestamp`
            and `value`; or a row with its `"columns"`, which is the default if only those are
            given; or one of the `"rows"`, with `row` and a list of its `cells`.
        binary: The fields that are `bytes` rather than `str`, such as `["row"]`; or `True` for all.
        types: Such as `{"info:age": int}`. A binary field is then read as Java wrote it.
        names: In place of the names of all columns.
    """
    keys = {"start": start, "stop": stop, "prefix": prefix}
    lists = {"families": families, "columns": columns}
    lists["binary"] = "*" if binary is True else binary or None
    words = {"min-time": min_time, "max-time": max_time, "versions": versions, "layout": layout}
    options = [f"{name}={_spell([key])}" for name, key in keys.items() if key is not None]
    options += [f"{name}={_spell(each)}" for name, each in lists.items() if each is not None]
    options += [f"{name}={_spell(str(word))}" for name, word in words.items() if word is not None]
    if options:
        url += ("&" if "?" in url else "?") + "&".join(options)
    return HBaseTable(url, types, names)
