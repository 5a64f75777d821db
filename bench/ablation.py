"""What each part of balancing gains on a skewed job, and what it costs on an even one."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from inputs import provide, remove
from skew import SUM, WORKERS, Case, check, count_rows, floor, job_flags, reducer, time_job
from timing import ENVIRONMENT, run
from workloads import BENCH, TRIMTAB

BUSY_COUNT = """awk '{ for (i = 0; i < 60; i++) x += sqrt(i) }
    $1 != key { if (NR > 1) print key "\\t" rows; key = $1; rows = 0 } { rows++ }
    END { if (NR) print key "\\t" rows }'"""


def gains(work: Path) -> Iterator[str]:
    case = Case("ablation", "zipf-1.1", True, 1)
    source, plan, output = provide(case.input, work / "data"), work / "plan.json", work / "output"
    rows = count_rows(source)
    flags = [*job_flags(case), "--workers", str(WORKERS)]

    def line(name: str, seconds: float) -> str:
        return f"| {name} | {seconds:.2f} | {seconds / floor(case, rows):.2f} |"

    yield "| Method | Seconds | Seconds ÷ floor |\n|---|--:|--:|"
    for level in ["hash", "statistics", "chop", "steal"]:
        seconds = time_job(source, work, rows, [*flags, "--balance", level])
        yield line(f"`--balance {level}`", seconds)
    sample = [TRIMTAB, "plan", str(source), "-o", str(plan), "--overwrite", "-q", *flags]
    sampling = run([*sample, "--reducers", str(WORKERS), "--chopping", "hash"]).seconds
    following = time_job(source, work, rows, [*flags, "--plan", str(plan)])
    yield line("`trimtab plan`, then `--plan`", sampling + following)
    for name, salts in [("PySpark", 1), ("PySpark, salted by hand", 256)]:
        remove(output)
        script = BENCH / "spark.py"
        command = [sys.executable, *map(str, [script, source, output, reducer(case), salts])]
        seconds = float(subprocess.check_output(command, env=ENVIRONMENT).split()[-1])
        check(output, rows)
        yield line(name, seconds)


def overhead(work: Path) -> Iterator[str]:
    source = provide("zipf-0", work / "data")
    rows = count_rows(source)
    methods = {
        "`--balance hash`": ["--balance", "hash"],
        "Default": [],
        "`--merge`": ["--merge", SUM],
    }
    turns = [
        [time_job(source, work, rows, ["--reduce", BUSY_COUNT, *more]) for more in methods.values()]
        for _ in range(5)
    ]
    medians = [median(column) for column in zip(*turns, strict=True)]
    yield "| Uniform keys | Seconds | Against hashing |\n|---|--:|--:|"
    for name, seconds in zip(methods, medians, strict=True):
        yield f"| {name} | {seconds:.3f} | {seconds / medians[0] - 1:+.1%} |"


TABLES = {"ablation": gains, "overhead": overhead}
