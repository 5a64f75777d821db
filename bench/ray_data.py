"""The workloads on Ray Data: ray_data.py JOB INPUT OUTPUT. Prints the seconds after start-up."""

import logging
import os
import sys
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray
from pyarrow import csv

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "python"))
import sessionize  # noqa: E402


def write(rows: Any, output: str) -> None:
    """Arrow's CSV writer would quote. The parts' names do not keep their order."""

    def write_block(block: Any) -> Any:
        columns = [column.combine_chunks().cast(pa.string()) for column in block.columns]
        lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*columns, "\t"), "", "\n")
        size = pc.sum(pc.binary_length(lines)).as_py()
        Path(output, f"part-{os.urandom(8).hex()}").write_bytes(lines.buffers()[2][:size])
        return pa.table({"rows": [len(lines)]})

    os.mkdir(output)
    rows.map_batches(write_block, batch_format="pyarrow", batch_size=None).materialize()


def read(source: str, names: list[str], delimiter: str) -> Any:
    """Ray Data reads a file in one task, so it gets the input in pieces."""
    parsing = csv.ParseOptions(delimiter=delimiter, quote_char=False)
    reading = csv.ReadOptions(column_names=names)
    return ray.data.read_csv(
        source, parse_options=parsing, read_options=reading, file_extensions=None
    )


def count(source: str, output: str) -> None:
    def words(lines: Any) -> Any:
        counts = pc.value_counts(pc.list_flatten(pc.ascii_split_whitespace(lines["line"])))
        return pa.table({"word": counts.field(0), "n": counts.field(1)})

    def sums(block: Any) -> Any:
        return block.group_by("word").aggregate([("n", "sum")]).select(["word", "n_sum"])

    blocks: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
    partial = read(source, ["line"], "\x01").map_batches(words, **blocks)
    # A sort keeps a key in one block, and is much faster than `groupby`.
    write(partial.sort("word").map_batches(sums, **blocks), output)


def sort(source: str, output: str) -> None:
    write(read(source, ["line"], "\x01").sort("line"), output)


def sessions(source: str, output: str) -> None:
    def per_user(block: Any) -> Any:
        groups = block.group_by("user").aggregate([("time", "list")])
        found = [sessionize.sessionize(times) for times in groups["time_list"].to_pylist()]
        columns = {"sessions": [n for n, _ in found], "longest": [most for _, most in found]}
        return pa.table({"user": groups["user"], **columns})

    visits = read(source, ["user", "time", "page"], "\t").select_columns(["user", "time"])
    write(
        visits.sort("user").map_batches(per_user, batch_format="pyarrow", batch_size=None), output
    )


if __name__ == "__main__":
    ray.init(
        address=os.environ["TRIMTAB_CLUSTER"], logging_level=logging.ERROR, log_to_driver=False
    )
    ray.cloudpickle.register_pickle_by_value(sessionize)
    ray.data.DataContext.get_current().enable_progress_bars = False
    # Starts its workers, and has them import their libraries.
    ray.data.range(1000, override_num_blocks=12).sort("id").materialize()
    started = time.perf_counter()
    {"count": count, "sort": sort, "sessions": sessions}[sys.argv[1]](*sys.argv[2:])
    print(time.perf_counter() - started)
