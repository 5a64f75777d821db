"""Skewed jobs against their floor: 32 workers whose reducers sleep instead of computing."""

import shlex
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from inputs import provide, remove
from timing import run
from workloads import BENCH, TRIMTAB

WORKERS = 32
SECONDS_PER_ROW = 0.0001
SUM = """awk '{ sum[$1] += $2 } END { for (key in sum) print key "\\t" sum[key] }'"""


@dataclass
class Case:
    name: str
    input: str
    merges: bool
    target: float
    trouble: str = ""
    """See jobs/paced.pl."""


ZIPFS = ["zipf-0.8", "zipf-1.1", "zipf-1.5"]
CASES = [
    *(Case(f"{zipf}-merge", zipf, True, 1.15) for zipf in ZIPFS),
    *(Case(f"{zipf}-whole", zipf, False, 1.15) for zipf in ZIPFS),
    Case("hidden-cost", "zipf-1.1", True, 1.25, "hidden"),
    Case("slow-worker", "zipf-1.1", True, 1.25, "slow"),
]


def floor(case: Case, rows: Counter[bytes]) -> float:
    """All work shared evenly, or the heaviest key if it may not be cut and is more than that."""
    costs = [
        count * SECONDS_PER_ROW * (100 if case.trouble == "hidden" and key.endswith(b"07") else 1)
        for key, count in rows.items()
    ]
    capacity = WORKERS - 0.9 if case.trouble == "slow" else WORKERS
    return max(sum(costs) / capacity, 0 if case.merges else max(costs))


def count_rows(source: Path) -> Counter[bytes]:
    with source.open("rb") as lines:
        return Counter(line.partition(b"\t")[0] for line in lines)


def reducer(case: Case) -> str:
    return shlex.join(
        ["perl", str(BENCH / "jobs" / "paced.pl"), str(SECONDS_PER_ROW), case.trouble]
    )


def job_flags(case: Case) -> list[str]:
    return ["--reduce", reducer(case), *(["--merge", SUM] if case.merges else [])]


def check(output: Path, rows: Counter[bytes]) -> None:
    found = b"".join(part.read_bytes() for part in output.glob("part-*")).splitlines()
    remove(output)
    if sorted(found) != sorted(b"%s\t%d" % pair for pair in rows.items()):
        sys.exit("the counts are wrong")


def time_job(source: Path, work: Path, rows: Counter[bytes], flags: list[str]) -> float:
    output = work / "output"
    remove(output)
    timing = run([TRIMTAB, "run", str(source), "-o", str(output), "-q", "--no-sync", *flags])
    check(output, rows)
    return timing.seconds


def row(case: Case, work: Path) -> str:
    source = provide(case.input, work / "data")
    rows = count_rows(source)
    seconds = time_job(source, work, rows, [*job_flags(case), "--workers", str(WORKERS)])
    least = floor(case, rows)
    verdict = "" if seconds / least <= case.target else " (missed)"
    figures = " | ".join(f"{figure:.2f}" for figure in (seconds, least, seconds / least))
    return f"| {case.name} | {figures} | {case.target}{verdict} |"
