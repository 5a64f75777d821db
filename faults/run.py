"""Runs seeded jobs with injected faults. Each must give the right output, or fail clearly and
publish nothing. A seed fixes the job and the fault, but not how the job's threads interleave."""

import argparse
import functools
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from injections import KINDS, REGRESSIONS, Fault, Tally
from jobs import Job, make_jobs
from trial import Finding, Trial

SETTINGS = [
    "--executor threads --workers 2 --memory 128K",
    "--executor threads --workers 3 --memory 1M",
    "--executor processes --workers 2 --memory 256K",
    "--executor processes --workers 3 --memory 8M",
]
OUTCOMES = ["survived", "stopped", "not fired", "findings"]


class Series:
    def __init__(self, binary: Path, root: Path, is_verbose: bool) -> None:
        self.root, self.is_verbose = root, is_verbose
        self.jobs = make_jobs(binary, root / "data")
        # A file on a mount is cached only once it has been left alone for 3 s.
        self.settled = time.monotonic() + 3.1
        shim = Path(__file__).with_name("shim.c")
        compiler = ["cc", "-O1", "-Wall", "-shared", "-fPIC"]
        subprocess.run([*compiler, shim, "-o", root / "shim.so", "-ldl"], check=True)
        self.clean_tally = functools.cache(self.run_cleanly)

    def run_cleanly(self, job: Job, flags: str) -> Tally:
        if job.is_cached:
            time.sleep(max(0, self.settled - time.monotonic()))
        trial = Trial(self.root, job, flags)
        try:
            with trial.on_new_disk():
                return trial.run_cleanly()
        except Finding as finding:
            sys.exit(f"{job.name} {flags}: {finding}\n{trial.stderr}")

    def draw(self, kind: str, seed: int) -> tuple[Trial, Fault]:
        random = Random(f"draw {seed}")
        jobs = [job for job in self.jobs if job.is_cached or kind != "damaged cache"]
        choices = [(job, flags) for job in jobs for flags in SETTINGS]
        for job, flags in random.sample(choices, len(choices)):
            if fault := KINDS[kind](random, self.clean_tally(job, flags)):
                return Trial(self.root, job, flags), fault
        sys.exit(f"no job makes the calls that '{kind}' needs")

    def regressions(self) -> Iterator[str]:
        jobs, flags = {job.name: job for job in self.jobs}, SETTINGS[2]
        # The second seed has an old output, and the first has none.
        for (title, name, draw), seed in itertools.product(REGRESSIONS, [0, 1]):
            fault = draw(Random(seed), self.clean_tally(jobs[name], flags))
            assert fault
            yield self.judge(Trial(self.root, jobs[name], flags), fault, seed, title)

    def judge(self, trial: Trial, fault: Fault, seed: int, title: str) -> str:
        try:
            with trial.on_new_disk():
                outcome = verdict = trial.run(fault, seed)
        except Finding as finding:
            outcome, verdict = "findings", str(finding)
        if self.is_verbose or outcome == "findings":
            at = f", at {fault.call.name} {fault.nth}" if fault.nth else ""
            print(f"{title}{at}, in {trial.job.name} {trial.flags}: {verdict}")
            print(textwrap.indent(trial.stderr, "    "), flush=True)
        return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the command; Python jobs import trimtab")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed")
    parser.add_argument("--kind", choices=KINDS, help="skip the seeds of other kinds of fault")
    parser.add_argument("--verbose", action="store_true", help="print every run's messages")
    options = parser.parse_args()
    if os.getpid() != 1:
        private = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "--net"]
        private += ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", [*private, sys.executable, *sys.argv])
    # Jobs would inherit it if these were ignored, as they are under nohup or in the background.
    for number in [signal.SIGINT, signal.SIGHUP]:
        signal.signal(number, signal.default_int_handler)
    if paths := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, paths.split(":")))

    counts = {kind: Counter[str]() for kind in KINDS}
    with tempfile.TemporaryDirectory() as root:
        series = Series(options.binary.resolve(), Path(root).resolve(), options.verbose)
        counts["regressions"] = Counter(series.regressions())
        for seed in range(options.first, options.last + 1):
            kind = list(KINDS)[seed % len(KINDS)]
            if options.kind in (None, kind):
                outcome = series.judge(*series.draw(kind, seed), seed, f"seed {seed}: {kind}")
                counts[kind][outcome] += 1

    total = sum(counts.values(), Counter[str]())
    print(f"{'':20}", *(f"{outcome:>10}" for outcome in OUTCOMES))
    for kind, count in [*counts.items(), ("all", total)]:
        print(f"{kind:20}", *(f"{count[outcome]:10}" for outcome in OUTCOMES))
    if total["findings"]:
        sys.exit(f"{total['findings']} runs broke a promise")
    if idle := [kind for kind, count in counts.items() if count["not fired"] == count.total() > 3]:
        sys.exit(f"these faults never fired: {', '.join(idle)}")


if __name__ == "__main__":
    main()
