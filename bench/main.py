"""Times trimtab beside its peers, checks that the outputs agree, and prints a Markdown table."""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import median

import ablation
import compute
import skew
from inputs import remove
from timing import Timing, digest, run
from workloads import BENCH, WORKLOADS, Command, Workload

OURS, OURS_FLUSHED = "trimtab", "trimtab, flushed"
TABLES = ablation.TABLES | compute.TABLES


def measure(workload: Workload, work: Path) -> dict[str, list[Timing]]:
    # In its own process: a child's peak memory starts from that of its parent.
    subprocess.check_call([sys.executable, BENCH / "inputs.py", workload.input, work / "data"])
    source, output = work / "data" / workload.input, work / "output"
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    subprocess.check_call(["cat", *files], stdout=subprocess.DEVNULL)

    def fill(name: str, command: Command) -> Command:
        needs_pattern = source.is_dir() and name in workload.peers
        paths = {"IN": source / "*" if needs_pattern else source, "OUT": output}
        return [str(paths.get(word, word)) for word in command]

    if workload.ours[0] == sys.executable:
        # The Python examples take no flags, so they always flush.
        ours = {OURS: workload.ours, OURS_FLUSHED: workload.ours}
    else:
        ours = {OURS: [*workload.ours, "-q", "--no-sync"], OURS_FLUSHED: [*workload.ours, "-q"]}
    contenders = workload.peers | ours
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    digests = {}
    # In turns, so that a slow spell of the machine falls on all alike.
    for turn in range(workload.rounds):
        for name, command in contenders.items():
            remove(output)
            timings[name].append(run(fill(name, command)))
            if turn == 0:
                digests[name] = digest(output, workload.is_ordered)
    remove(output)
    if len(set(digests.values())) != 1:
        sys.exit(f"{workload.name}: the outputs differ: {digests}")
    return timings


def row(workload: Workload, timings: dict[str, list[Timing]]) -> str:
    seconds = {name: median(one.seconds for one in each) for name, each in timings.items()}
    fastest = min(workload.peers, key=lambda name: seconds[name])
    ratio = seconds[fastest] / seconds[OURS]
    cells = [
        workload.name,
        f"{seconds[OURS]:.3f}",
        f"{seconds[OURS_FLUSHED]:.3f}",
        f"{max(one.peak_bytes for one in timings[OURS]) / 2**20:.0f}",
        fastest,
        f"{seconds[fastest]:.3f}",
        f"{ratio:.2f}×",
        f"{workload.target:g}×" + ("" if ratio >= workload.target else " (missed)"),
    ]
    others = [f"{name} {seconds[name]:.2f}" for name in workload.peers if name != fastest]
    return f"| {' | '.join(cells)} | {'; '.join(others)} |"


def main() -> None:
    names = (
        [workload.name for workload in WORKLOADS]
        + [case.name for case in skew.CASES]
        + list(TABLES)
    )
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(names)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"no such workload: {', '.join(unknown)}")

    chosen = arguments.workloads or names
    if workloads := [workload for workload in WORKLOADS if workload.name in chosen]:
        print("| Workload | Seconds | Flushed | Peak MiB | Fastest peer | Seconds |", end=" ")
        print("Ratio | Target | Other peers |\n|---|--:|--:|--:|---|--:|--:|--:|---|")
        for workload in workloads:
            print(row(workload, measure(workload, arguments.work)), flush=True)
    if cases := [case for case in skew.CASES if case.name in chosen]:
        print("\n| Case | Seconds | Floor | Seconds ÷ floor | At most |\n|---|--:|--:|--:|--:|")
        for case in cases:
            print(skew.row(case, arguments.work), flush=True)
    for name, table in TABLES.items():
        if name in chosen:
            print()
            for line in table(arguments.work):
                print(line, flush=True)


if __name__ == "__main__":
    main()
