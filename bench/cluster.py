"""Times jobs on three Ray nodes of this machine. `bench/run cluster` starts it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from ray_nodes import Nodes

import skew
from inputs import provide, remove
from timing import ENVIRONMENT, digest
from workloads import BENCH, COUNT, SORT, TRIMTAB, python_example

ROUNDS = int(os.environ.get("ROUNDS", 3))
QUICK = ["--quiet", "--no-sync"]


def start(nodes: Nodes, command: list[str], source: Path, output: Path) -> subprocess.Popen[bytes]:
    remove(output)
    os.sync()
    words = [str({"IN": source, "OUT": output}.get(word, word)) for word in command]
    ours = {"TRIMTAB_CLUSTER": nodes.address, "TRIMTAB_PYTHON": sys.executable}
    return subprocess.Popen(words, env=ENVIRONMENT | ours, stdout=subprocess.PIPE)


def finish(job: subprocess.Popen[bytes]) -> bytes:
    printed = job.communicate()[0]
    if job.returncode != 0:
        sys.exit(f"exit status {job.returncode}: {job.args!r}")
    return printed


def report(output: Path) -> Any:
    return json.loads((output / "_balancer" / "report.json").read_text())


def seconds(output: Path) -> float:
    """From the first attempt's start, which is before any worker process has started."""
    ran = report(output)
    return float(ran["seconds"] - min(one["start"] for one in ran["stages"][0]["attempts"]))


def in_pieces(source: Path) -> Path:
    folder = source.with_name(f"{source.name}-pieces")
    if not folder.exists():
        folder.mkdir()
        subprocess.check_call(["split", "--number", "l/12", source, f"{folder}/"])
    return folder


def beside_ray_data(work: Path) -> Iterator[str]:
    yield "| Workload | Seconds | With start-up | Ray Data | Ratio | Target |"
    yield "|---|--:|--:|--:|--:|--:|"
    jobs = [
        ("count", "text", COUNT + QUICK),
        ("sort", "records", SORT + QUICK),
        ("sessions", "events", python_example("sessions.py")),
    ]
    output, theirs = work / "output", work / "peer-output"
    with closing(Nodes(2, store_bytes=3 << 30, is_tuned=False)) as nodes:
        for name, data, command in jobs:
            source, rounds = in_pieces(provide(data, work / "data")), []
            peer = [sys.executable, str(BENCH / "ray_data.py"), name, "IN", "OUT"]
            for _ in range(ROUNDS):
                job, started = start(nodes, command, source, output), time.perf_counter()
                finish(job)
                ours = (seconds(output), time.perf_counter() - started)
                rounds.append(
                    (*ours, float(finish(start(nodes, peer, source, theirs)).split()[-1]))
                )
            if digest(output, False) != digest(theirs, False):
                sys.exit(f"{name}: the outputs differ")
            own, whole, other = map(median, zip(*rounds, strict=True))
            target = "4×" + ("" if other / own >= 4 else " (missed)")
            figures = f"{own:.2f} | {whole:.2f} | {other:.2f} | {other / own:.1f}×"
            yield f"| {name} | {figures} | {target} |"
    remove(theirs)


def skewed(work: Path) -> Iterator[str]:
    yield "| Case | Seconds | Floor | Seconds ÷ floor | At most |\n|---|--:|--:|--:|--:|"
    source, output = provide("zipf-1.1", work / "data"), work / "output"
    rows, cases = skew.count_rows(source), {case.name: case for case in skew.CASES}

    def run(nodes: Nodes, case: skew.Case, kill_after: float | None = None) -> float:
        flags = [*skew.job_flags(case), "--workers", str(skew.WORKERS), *QUICK]
        job = start(nodes, [TRIMTAB, "run", "IN", "-o", "OUT", *flags], source, output)
        if kill_after:
            time.sleep(kill_after)
            nodes.kill("n2")
        finish(job)
        taken = seconds(output)
        if kill_after and not any(node["losses"] for node in report(output)["nodes"]):
            sys.exit("the node was not killed during the job")
        skew.check(output, rows)
        return taken

    with closing(Nodes(11, is_tuned=False)) as nodes:
        for case in (cases[name] for name in ("zipf-1.1-merge", "hidden-cost", "slow-worker")):
            taken, floor = median(run(nodes, case) for _ in range(ROUNDS)), skew.floor(case, rows)
            target = "1.3" + ("" if taken / floor <= 1.3 else " (missed)")
            yield f"| {case.name} | {taken:.2f} | {floor:.2f} | {taken / floor:.2f} | {target} |"
        # All that the node had done is lost, so two nodes alone are the measure.
        killed = run(nodes, cases["zipf-1.1-merge"], kill_after=6)
        time.sleep(20)  # Until Ray knows too.
        without = run(nodes, cases["zipf-1.1-merge"])
    yield f"\nWith a node killed: {killed:.2f} s. Without it from the start: {without:.2f} s."


def cached(work: Path) -> Iterator[str]:
    yield "| Pass | Seconds | From the store | Local tasks |\n|--:|--:|--:|--:|"
    source, output, url = provide("records", work / "data"), work / "output", "s3://bucket/records"
    subprocess.check_call([TRIMTAB, "run", source, "-o", url, "--map", "cat", "--quiet"])
    job = [TRIMTAB, "sort", url, "-o", "OUT", "--cache", str(work / "cache"), *QUICK]
    with closing(Nodes(2, is_tuned=False)) as nodes:
        for number in (1, 2, 3):
            finish(start(nodes, job, source, output))
            fetched, local, tasks = (
                sum(node[name] for node in report(output)["reads"])
                for name in ("source_bytes", "local_tasks", "tasks")
            )
            share = fetched / source.stat().st_size
            yield f"| {number} | {seconds(output):.2f} | {share:.1%} | {local} of {tasks} |"
    remove(work / "cache")


if __name__ == "__main__":
    for table in (beside_ray_data, skewed, cached):
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print()
            for line in table(Path(sys.argv[1])):
                print(line, flush=True)
