"""What is timed against what. In a command, IN and OUT stand for the input and the output."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
RELEASE = BENCH.parent / "target" / "release"
TRIMTAB = str(RELEASE / "trimtab")
MAPPER = shlex.join([sys.executable, str(BENCH / "jobs" / "mapper.py")])
REDUCER = shlex.join([sys.executable, str(BENCH / "jobs" / "reducer.py")])

Command = list[str]


@dataclass
class Workload:
    name: str
    input: str
    ours: Command
    peers: dict[str, Command]
    target: float
    """The least ratio of the fastest peer's time to ours."""
    is_ordered: bool = False
    rounds: int = 5


def peer(job: str) -> Command:
    return [sys.executable, str(BENCH / "peers.py"), job, "IN", "OUT"]


def example(name: str) -> Command:
    return [str(RELEASE / "examples" / name), "IN", "OUT"]


def python_example(name: str) -> Command:
    return [sys.executable, str(BENCH.parent / "examples" / "python" / name), "IN", "OUT"]


def shell_pipeline(sort: str) -> Command:
    halves = (f'<(split -n l/{half}/2 "$0" | {MAPPER} | {sort})' for half in (1, 2))
    return ["bash", "-c", f'sort -m {" ".join(halves)} | {REDUCER} > "$1"', "IN", "OUT"]


COUNT = [TRIMTAB, "count", "IN", "-o", "OUT", "--words"]
COUNT_USERS = [TRIMTAB, "count", "IN", "-o", "OUT", "--key", "user"]
SORT = [TRIMTAB, "sort", "IN", "-o", "OUT"]
DUCKDB_COUNT = {"DuckDB": peer("duckdb_count")}
DUCKDB_COUNT_USERS = {"DuckDB": peer("duckdb_count_users")}
DUCKDB_SORT = {"DuckDB": peer("duckdb_sort")}
POLARS_SESSIONS = {
    "Polars, sorting": peer("polars_sessions_by_sorting"),
    "Polars, grouping": peer("polars_sessions_by_grouping"),
}
POLARS_WITH_PYTHON = {"Polars": peer("polars_sessions_in_python")}
POLARS_PRESORTED = {"Polars": [*POLARS_WITH_PYTHON["Polars"], "presorted"]}
PRESORTED_PY = [sys.executable, str(BENCH / "jobs" / "sessions_presorted.py"), "IN", "OUT"]
WORDCOUNT_PY = python_example("wordcount.py")
SHELLS = {
    "shell": shell_pipeline("sort"),
    "shell, sort -S 1G": shell_pipeline("sort -S 1G --parallel=1"),
}
GNU_SORT = {"GNU sort": ["sort", "-S", "512M", "--parallel=2", "IN", "-o", "OUT"]}
SCRIPTS = [TRIMTAB, "run", "IN", "-o", "OUT", "--map", MAPPER, "--reduce", REDUCER]
SHAPES = ["distinct", "one-key", "shared-prefix", "sorted", "small-files"]

WORKLOADS = [
    Workload("count", "text", COUNT, DUCKDB_COUNT, 4),
    Workload("wordcount.rs", "text", example("wordcount"), DUCKDB_COUNT, 3),
    Workload("sort", "records", SORT, DUCKDB_SORT | {"Polars": peer("polars_sort")}, 2.5, True),
    Workload("sessions.rs", "events", example("sessions"), POLARS_SESSIONS, 3),
    Workload("scripts", "text-60MB", SCRIPTS, SHELLS, 2),
    Workload("count-csv", "events.csv", COUNT_USERS, DUCKDB_COUNT_USERS, 1.5),
    Workload("count-jsonl", "events.jsonl", COUNT_USERS, DUCKDB_COUNT_USERS, 1.5),
    Workload("count-parquet", "events.parquet", COUNT_USERS, DUCKDB_COUNT_USERS, 1),
    Workload("tiny", "text-1KB", COUNT, DUCKDB_COUNT, 10, rounds=15),
    Workload("sessions.py", "events", python_example("sessions.py"), POLARS_WITH_PYTHON, 2),
    Workload("sessions.py-presorted", "events", PRESORTED_PY, POLARS_PRESORTED, 2),
    Workload("wordcount.py", "text", WORDCOUNT_PY, {"Dask": peer("dask_count")}, 3, rounds=3),
    Workload("tiny.py", "text-1KB", WORDCOUNT_PY, DUCKDB_COUNT, 1, rounds=15),
    Workload("sort-5GB", "records-5GB", [*SORT, "--memory", "512M"], GNU_SORT, 2.5, True, 1),
    *(Workload(f"count-{shape}", shape, COUNT, DUCKDB_COUNT, 1, rounds=3) for shape in SHAPES),
    *(Workload(f"sort-{shape}", shape, SORT, DUCKDB_SORT, 1, True, 3) for shape in SHAPES),
]
