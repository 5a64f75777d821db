"""Parquet files that are partitioned by a key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from . import _graph, _job, _native, _session, _trying, _types
from ._dataset import Dataset, WriteOptions
from ._graph import Column, Selector, Step
from ._job import Options, Result
from ._read import Row, read_parquet
from ._session import StrPath

if TYPE_CHECKING:
    from ._grouped import Grouped


class Partition(NamedTuple):
    """One partition of a table. Give it to a task: `Task(function, p, partition=p.number)`."""

    number: int
    rows: int
    bytes: int
    path: str
    columns: tuple[str, ...]
    #: What the manifest says of its file.
    entry: str

    @property
    def node(self) -> str:
        """The name of its home node, which is that of the same partition of every table."""
        return _native.node_of_partition(_session.current().engine, self.entry)

    def __repr__(self) -> str:
        return f"<trimtab.Partition {self.number}: {self.rows} rows in {self.path!r}>"

    def read(
        self, columns: str | Sequence[str] | None = None, frame: _types.Frame = "arrow"
    ) -> Any:
        """All its rows as a frame, here and without a job. It fails if the file has changed."""
        rows = _native.read_partition(self.entry, _types.names(columns or self.columns))
        return _types.frame(rows, frame)


class Table(Dataset[Row]):
    """A partitioned table, as a dataset of its rows. See `read_table`.

    `group_by` with the columns of its key needs no shuffle, nor does a join of such groups with
    those of a table that has as many partitions and a key of the same types.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = _graph.path(path)
        self._table = _native.Table(self.path)
        super().__init__(Step("table", read_parquet(self.path)._step.details))
        self.columns = tuple(self._table.columns())
        #: The columns that decide a row's partition.
        self.key = tuple(self._table.key())
        #: All of them in order, the empty ones too.
        self.partitions = [
            Partition(number, rows, size, str(file), self.columns, entry)
            for number, rows, size, file, entry in self._table.partitions()
        ]

    def __repr__(self) -> str:
        return f"<trimtab.Table {self.path!r}: {len(self.partitions)} partitions by {self.key}>"

    def __reduce__(self) -> tuple[type[Table], tuple[str]]:
        return Table, (self.path,)

    def partition_of(self, key: Any) -> Partition:
        """Where the rows with this key are, or would be. A key of several columns is a tuple."""
        return self.partitions[self._table.partition_of(key if isinstance(key, tuple) else [key])]

    def group_by(
        self,
        key: Selector | None = None,
        values: Selector | None = None,
        *,
        order_by: Selector | None = None,
        reverse: bool = False,
        sorted: bool = False,
    ) -> Grouped[Any, Any]:
        """See `Dataset.group_by`."""
        grouped = super().group_by(key, values, order_by=order_by, reverse=reverse, sorted=sorted)
        if key is not None and not callable(key):
            names = _listed(key)
            # A position is left to the shuffle: the table may have other columns when the job runs.
            if all(isinstance(name, str) for name in names):
                grouped._step.details["keyed_by"] = names
        return grouped


def _listed(key: Column | Sequence[Column]) -> list[Column]:
    return [key] if isinstance(key, str | int) else list(key)


def read_table(path: StrPath) -> Table:
    """Opens a table that `write_table` or `trimtab table create` made."""
    return Table(path)


def write(
    records: Dataset[Any],
    output: StrPath,
    key: Column | Sequence[Column],
    partitions: int,
    options: WriteOptions,
) -> Result:
    if callable(key) or key is None:
        raise TypeError("a table's key is one or more columns")
    _graph.selector(key)
    if type(partitions) is not int or partitions < 1:
        raise TypeError(f"partitions= must be a whole number from 1, not {partitions!r}")
    sink = {"path": _graph.path(output), "key": _listed(key), "partitions": partitions}
    options["sample"] = _trying.sample(options)
    shared = cast(Options, {name: options.get(name) for name in options if name in _JOB_OPTIONS})

    def create(rows: Step) -> Result:
        return _job.submit(rows, {"table": sink}, lambda result: result, shared).result()

    if "partition_by" in options:
        raise TypeError("a table is partitioned by its key, and takes no partition_by=")
    step = records._step
    if step.op in ("rows", "table") and _is_typed(step) and len(shared) == len(options):
        return create(step)
    if options["sample"] is not None:
        return records.write_parquet(output, **options)
    import shutil

    # The partition function needs the key's type, which records show only once all have been seen.
    folder = _session.current().new_path("rows")
    try:
        options["no_sync"] = True
        first = records.write_parquet(folder, **options)
        result = create(read_parquet(folder)._step)
        result.counters, result.records_read = first.counters, first.records_read
        return result
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_typed(source: Step) -> bool:
    given, paths = source.details["options"]["format"], source.details["paths"]
    return all((given or path.rpartition(".")[2]) in _TYPED for path in paths)


_JOB_OPTIONS = Options.__annotations__.keys()
#: The formats whose columns have their types before any row is read.
_TYPED = ("csv", "tsv", "parquet")
