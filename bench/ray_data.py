"""The workloads on Ray Data: ray_data.py JOB INPUT OUTPUT. Prints the seconds after start-up."""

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
    options = dict(include_header=False, delimiter="\t", quoting_style="none")
    rows.write_csv(output, arrow_csv_args_fn=lambda: {"write_options": csv.WriteOptions(**options)})


def read(source: str, names: list[str], delimiter: str) -> Any:
    """Ray Data reads a file in one task, so it gets the input in pieces."""
    parsing = csv.ParseOptions(delimiter=delimiter, quote_char=False)
    reading = csv.ReadOptions(column_names=names)
    return ray.data.read_csv(source, parse_options=parsing, read_options=reading, file_extensions=None)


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
    with open(next(Path(source).iterdir())) as first:
        names = [f"c{index}" for index in range(first.readline().count("\t") + 1)]
    write(read(source, names, "\t").sort(names[0]), output)


def sessions(source: str, output: str) -> None:
    def per_user(block: Any) -> Any:
        groups = block.group_by("user").aggregate([("time", "list")])
        found = [sessionize.sessionize(times) for times in groups["time_list"].to_pylist()]
        columns = {"sessions": [n for n, _ in found], "longest": [most for _, most in found]}
        return pa.table({"user": groups["user"], **columns})

    visits = read(source, ["user", "time", "page"], "\t").select_columns(["user", "time"])
    write(visits.sort("user").map_batches(per_user, batch_format="pyarrow", batch_size=None), output)


if __name__ == "__main__":
    ray.init(address=os.environ["TRIMTAB_CLUSTER"], logging_level="ERROR", log_to_driver=False)
    ray.cloudpickle.register_pickle_by_value(sessionize)
    ray.data.DataContext.get_current().enable_progress_bars = False
    # Starts its workers, and has them import their libraries.
    ray.data.range(1000, override_num_blocks=12).sort("id").materialize()
    started = time.perf_counter()
    {"count": count, "sort": sort, "sessions": sessions}[sys.argv[1]](*sys.argv[2:])
    print(time.perf_counter() - started)
