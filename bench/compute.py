"""How many empty tasks a second a compute job runs, beside Dask's threaded scheduler."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from timing import ENVIRONMENT
from workloads import TRIMTAB

SIZES = [10_000, 100_000]
ROUNDS = 3
TARGET = 20
DASK = "Dask, threaded"


def same(number: int) -> int:
    return number


def run_dask(tasks: int) -> None:
    """Takes a graph that is already built, which is Dask's fastest way in."""
    from dask.threaded import get

    graph = {("same", number): (same, number) for number in range(tasks)}
    started = time.perf_counter()
    total = sum(get(graph, list(graph)))
    print(time.perf_counter() - started, total)


def rate(command: list[str], tasks: int) -> float:
    seconds, total = subprocess.check_output([*command, str(tasks)], env=ENVIRONMENT).split()
    if int(total) != sum(range(tasks)):
        sys.exit(f"a wrong sum from {command}")
    return tasks / float(seconds)


def rates(_: Path) -> Iterator[str]:
    ours = str(Path(TRIMTAB).parent / "examples" / "empty_tasks")
    commands = {
        DASK: [sys.executable, __file__],
        "trimtab, threads": [ours, "--executor", "threads"],
        "trimtab, processes": [ours, "--executor", "processes"],
    }
    yield "| Tasks | Scheduler | Tasks a second | Ratio | Target |\n|--:|---|--:|--:|--:|"
    for tasks in SIZES:
        turns = [[rate(command, tasks) for command in commands.values()] for _ in range(ROUNDS)]
        medians = dict(zip(commands, map(median, zip(*turns, strict=True)), strict=True))
        for name, speed in medians.items():
            ratio = speed / medians[DASK]
            target = f"{TARGET}×" + ("" if ratio >= TARGET else " (missed)")
            shown = target if name == "trimtab, threads" else ""
            yield f"| {tasks:,} | {name} | {speed:,.0f} | {ratio:.1f}× | {shown} |"


TABLES = {"compute": rates}

if __name__ == "__main__":
    run_dask(int(sys.argv[1]))
