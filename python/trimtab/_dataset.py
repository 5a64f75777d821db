"""Records, and the steps that take them one by one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from . import _graph, _grouped, _job, _native, _session, _trying, _types
from ._graph import Function, Selector, Step, selector
from ._job import Job, Options, Result
from ._session import StrPath

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    from typing_extensions import Unpack

    from ._grouped import Grouped

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")


class WriteOptions(Options, total=False):
    """What every `write_*` of rows takes. See `Dataset.write`."""

    columns: Sequence[str]
    types: Mapping[str, _types.Type]
    partition_by: str | Sequence[str]
    header: bool
    delimiter: str


class Dataset(Generic[T]):
    """A lazy, ordered sequence of records.

    Your functions run in worker processes, and again after a failure. They must not keep state from
    one record or key to the next. A dataset that a job uses twice is computed once.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        #: How the job went that made it, if it is from `persist`.
        self.result: Result | None = None

    def __repr__(self) -> str:
        return f"<trimtab.Dataset after {self._step.op}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = ""
            if hasattr(_grouped.Grouped, name):
                hint = f"; call group_by or group_pairs before {name}"
            elif name in ("head", "show", "take"):
                hint = "; collect(sample=N) tries the job on N records"
            raise AttributeError(f"a Dataset has no {name!r}{hint}")

    def _then(self, op: str, **details: Any) -> Dataset[Any]:
        return Dataset(Step(op, details, self._step))

    def map(self, function: Callable[[T], U]) -> Dataset[U]:
        """Turns each record into one other."""
        return self._then("map", function=Function(function))

    def flat_map(self, function: Callable[[T], Iterable[U] | None]) -> Dataset[U]:
        """Turns each record into any number of others, which `function` yields or returns."""
        return self._then("flat_map", function=Function(function))

    def filter(self, function: Callable[[T], object]) -> Dataset[T]:
        """Keeps the records for which `function` is true."""
        return self._then("filter", function=Function(function))

    def sort(self, key: Selector | None = None, *, reverse: bool = False) -> Dataset[T]:
        """Orders all records by a column, several, or a function. Ties keep their order."""
        return self._then("sort", key=selector(key), reverse=reverse)

    def group_by(
        self,
        key: Selector | None = None,
        values: Selector | None = None,
        *,
        order_by: Selector | None = None,
        reverse: bool = False,
        sorted: bool = False,
    ) -> Grouped[Any, Any]:
        """Groups records by key.

        Each part is a column, a list of columns (which gives a tuple), a function of the record,
        or by default the whole record. Columns of a file never pass through Python on the way.

        Args:
            key: Keys that are equal in Python are one group.
            values: What the reducer gets of each record.
            order_by: The order of a key's values. Ties, and by default all, are in input order.
            reverse: Whether that order is descending.
            sorted: Whether the keys come in their own order, across the whole output.
        """
        source = {"parts": {"key": selector(key), "value": selector(values)}}
        return self._group(source, order_by, reverse, sorted)

    @overload
    def group_pairs(
        self: Dataset[tuple[K, V]],
        *,
        order_by: Selector | None = None,
        reverse: bool = False,
        sorted: bool = False,
    ) -> Grouped[K, V]: ...

    @overload
    def group_pairs(
        self,
        function: Callable[[T], Iterable[tuple[K, V]] | tuple[K, V] | None],
        *,
        order_by: Selector | None = None,
        reverse: bool = False,
        sorted: bool = False,
    ) -> Grouped[K, V]: ...

    def group_pairs(
        self,
        function: Callable[[Any], Any] | None = None,
        *,
        order_by: Selector | None = None,
        reverse: bool = False,
        sorted: bool = False,
    ) -> Grouped[Any, Any]:
        """Groups the `(key, value)` pairs that `function` yields, or that the records are.

        The function may also return a list of pairs, one pair as a tuple, or `None`. The options
        are those of `group_by`, but `order_by` is a part of the value.
        """
        source = {"pairs": {"function": function and Function(function)}}
        return self._group(source, order_by, reverse, sorted)

    def _group(
        self, source: Any, order_by: Selector | None, reverse: bool, is_sorted: bool
    ) -> Grouped[Any, Any]:
        if reverse and order_by is None:
            raise TypeError("reverse= needs order_by=")
        order = None if order_by is None else selector(order_by)
        details = {"source": source, "order_by": order, "reverse": reverse, "sorted": is_sorted}
        return _grouped.Grouped(Step("group", details, self._step))

    def persist(self, **options: Unpack[Options]) -> Dataset[T]:
        """Computes the records now, and keeps them in scratch space for as long as you use them."""
        step, result = _job.persist(self._step, "persisted_records", options)
        kept: Dataset[T] = Dataset(step)
        kept.result = result
        return kept

    def collect(self, **options: Unpack[Options]) -> list[T]:
        """Runs the job, and returns all records."""
        return self.submit_collect(**options).result()

    def submit_collect(self, **options: Unpack[Options]) -> Job[list[T]]:
        """Starts `collect`, and returns its handle at once."""
        return _job.submit(self._step, "collect", lambda result: result._outcome.records(), options)

    def count(self, **options: Unpack[Options]) -> int:
        """Runs the job, and returns the number of records."""
        counts = self.group_by(lambda _: None).count().collect(**options)
        return sum(count for _, count in counts)

    def submit_write(
        self,
        output: StrPath | None = None,
        format: _types.Format | Literal["lines"] | None = None,
        **options: Unpack[WriteOptions],
    ) -> Job[Result]:
        """Starts `write`, and returns its handle at once."""
        options["sample"] = _trying.sample(options)
        if output is None and options["sample"] is None:
            raise TypeError("give an output folder, or sample= to print a trial's result")
        path = _graph.path("-" if output is None else output)
        sink: dict[str, Any] = {"lines": {"path": path}}
        if format != "lines":
            types, columns = options.pop("types", None), options.pop("columns", None)
            columns = _types.names(columns or types) if columns or types else None
            if columns and len(set(columns)) < len(columns):
                raise TypeError(f"two of the columns {columns} have one name")
            if types and set(types) != set(columns or ()):
                raise TypeError("types= must name each of the columns, and no others")
            write = {
                "format": format,
                "header": options.pop("header", None),
                "delimiter": options.pop("delimiter", None),
                "partition_by": _types.names(options.pop("partition_by", ())),
            }
            declared = [_types.name(types[column]) for column in columns or ()] if types else None
            sink = {"rows": {"path": path, "options": write, "columns": columns, "types": declared}}
        return _job.submit(self._step, sink, lambda result: result, options)

    def write(
        self,
        output: StrPath | None = None,
        format: _types.Format | None = None,
        **options: Unpack[WriteOptions],
    ) -> Result:
        """Runs the job, and writes a row for each record to a new folder, whole or not at all.

        A dict, a named tuple or a dataclass names its columns. A tuple's are `columns`.

        Args:
            output: The folder; `-` is standard output. With `sample`, none is needed.
            format: By default the folder's extension says it.
            columns: The names, in order. A record with other columns fails the job.
            types: The type of every column. By default the values decide.
            partition_by: Columns whose values name folders, such as `day=3/`.
            header: Whether each part of CSV or TSV has one. By default it has.
            delimiter: In place of the comma or tab.
        """
        return self.submit_write(output, format, **options).result()

    def write_csv(self, output: StrPath | None = None, **options: Unpack[WriteOptions]) -> Result:
        """`write` as CSV."""
        return self.write(output, "csv", **options)

    def write_tsv(self, output: StrPath | None = None, **options: Unpack[WriteOptions]) -> Result:
        """`write` as TSV."""
        return self.write(output, "tsv", **options)

    def write_jsonl(self, output: StrPath | None = None, **options: Unpack[WriteOptions]) -> Result:
        """`write` as JSON Lines. Without `columns`, each line is its record as it is."""
        return self.write(output, "jsonl", **options)

    def write_parquet(
        self, output: StrPath | None = None, **options: Unpack[WriteOptions]
    ) -> Result:
        """`write` as Parquet."""
        return self.write(output, "parquet", **options)

    def write_table(
        self,
        output: StrPath,
        key: _graph.Column | Sequence[_graph.Column],
        partitions: int,
        **options: Unpack[WriteOptions],
    ) -> Result:
        """`write` as a table: a Parquet file for each partition, chosen by the hash of `key`."""
        from . import _table

        return _table.write(self, output, key, partitions, options)

    def write_lines(self, output: StrPath | None = None, **options: Unpack[Options]) -> Result:
        """Runs the job, and writes each `str` or `bytes` record with a newline after it."""
        return self.submit_write(output, "lines", **options).result()

    def _batches(self, options: WriteOptions) -> _native.Batches:
        import shutil

        sample, options["sample"] = _trying.sample(options), None
        if sample is not None:
            # Writing a sample would print it.
            return self.persist(sample=sample, rerun=options.pop("rerun", None))._batches(options)
        folder = _session.current().new_path("frame")
        try:
            options["no_sync"] = True
            self.write_parquet(folder, **options)
            parts = sorted(name for name in os.listdir(folder) if name.startswith("part-"))
            return _native.Batches([os.path.join(folder, name) for name in parts])
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Runs the job for any library that takes Arrow streams."""
        return self._batches({}).__arrow_c_stream__(requested_schema)

    def to_arrow(self, **options: Unpack[WriteOptions]) -> pyarrow.Table:
        """Runs the job, and returns the rows that `write` would write."""
        return _types.frame(self._batches(options), "arrow")

    def to_pandas(self, **options: Unpack[WriteOptions]) -> pandas.DataFrame:
        """Like `to_arrow`. It needs pyarrow too."""
        return _types.frame(self._batches(options), "pandas")

    def to_polars(self, **options: Unpack[WriteOptions]) -> polars.DataFrame:
        """Like `to_arrow`."""
        frame: polars.DataFrame = _types.frame(self._batches(options), "polars")
        return frame
