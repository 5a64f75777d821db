"""Times a Streaming job beside Hadoop's local mode, and an mrjob job beside mrjob's local runner.

It needs a release build and the jars: `.ci/check-hadoop -- .venv/bin/python bench/streaming.py`.
"""

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from inputs import provide, remove
from timing import ENVIRONMENT, digest, run
from workloads import BENCH, MAPPER, REDUCER, TRIMTAB, Command

CORES = len(os.sched_getaffinity(0))


def scripts(trimtab: str, work: Path) -> dict[str, Command]:
    job = ["-input", str(provide("text-60MB", work / "data")), "-output", str(work / "output")]
    job += ["-mapper", MAPPER, "-reducer", REDUCER, "-numReduceTasks", "2"]
    hadoop = ["java", "-cp", f"{os.environ['INTEROP_JARS']}/hadoop/*"]
    hadoop += ["org.apache.hadoop.streaming.HadoopStreaming", f"-Dhadoop.tmp.dir={work}/hadoop"]
    hadoop += [f"-Dmapreduce.jobtracker.staging.root.dir={work}/hadoop/staging"]
    at_once = [f"-Dmapreduce.local.{stage}.tasks.maximum={CORES}" for stage in ("map", "reduce")]
    unlogged = ["sh", "-c", 'exec "$@" >"$0" 2>&1', str(work / "hadoop.log")]
    return {
        "trimtab streaming": [trimtab, "streaming", "-q", *job],
        "Hadoop, local mode": [*unlogged, *hadoop, *job],
        "Hadoop, local mode on all cores": [*unlogged, *hadoop, *at_once, *job],
    }


def mrjob(trimtab: str, work: Path) -> dict[str, Command]:
    job = [sys.executable, str(BENCH / "jobs/mrjob_wordcount.py"), "--no-conf", "--quiet"]
    job += [str(provide("text-6MB", work / "data")), "--python-bin", sys.executable]
    ours = ["-r", "hadoop", "--hadoop-bin", f"{trimtab} hadoop"]
    ours += ["--hadoop-streaming-jar", "streaming.jar", "-D", f"mapreduce.job.reduces={CORES}"]
    ours += ["--hadoop-tmp-dir", f"file://{work}/mrjob", "--output-dir", f"file://{work}/output"]
    return {
        "mrjob on trimtab": [*job, *ours],
        "mrjob, local runner": [*job, "-r", "local", "--output-dir", str(work / "output")],
    }


def main() -> None:
    workloads = {"scripts": scripts, "mrjob": mrjob}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimtab", default=TRIMTAB)
    parser.add_argument("--work", type=Path, default=BENCH / "work")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=workloads)
    options = parser.parse_args()
    work = options.work.resolve()
    ENVIRONMENT["HADOOP_CONF_DIR"] = str(work / "no-configuration")
    for workload in [workloads[options.only]] if options.only else workloads.values():
        commands = workload(options.trimtab, work)
        times: dict[str, list[float]] = {name: [] for name in commands}
        digests = set()
        for _ in range(options.runs):
            for name, command in commands.items():
                remove(work / "output")
                times[name].append(run(command).seconds)
                digests.add(digest(work / "output", is_ordered=False))
        if len(digests) != 1:
            sys.exit("the outputs differ")
        seconds = {name: median(each) for name, each in times.items()}
        for name, taken in seconds.items():
            print(f"{name:32} {taken:6.2f} s {taken / next(iter(seconds.values())):6.2f}×")


if __name__ == "__main__":
    main()
