"""Times reading S3 beside curl, and measures a second pass over cached input.

It needs a release build and a server: `.ci/check-stores python3 bench/stores.py`.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

MIB = 1 << 20
URL = "s3://bucket/bench/lines"
# Long lines with one key, so that counting them is little more than reading them.
LINE_BYTES = 4096


def curl(*arguments: str) -> list[str]:
    user = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user]
    signed += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{URL.removeprefix('s3://')}"
    return ["--silent", "--fail", *signed, "--output", os.devnull, *arguments, url]


def curl_in_parallel(size: int, at_once: int, piece: int) -> list[str]:
    command = ["curl", "--parallel", "--parallel-immediate", "--parallel-max", str(at_once)]
    for start in range(0, size, piece):
        command += [*curl("--range", f"{start}-{start + piece - 1}"), "--next"]
    return [*command[:-1], "--no-progress-meter"]


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimtab", default="target/release/trimtab")
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    size = options.mib * MIB
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        line = b"key\t" + os.urandom(LINE_BYTES).hex().encode()[: LINE_BYTES - 5] + b"\n"
        with open(work / "lines", "wb") as file:
            file.writelines(line * (MIB // LINE_BYTES) for _ in range(options.mib))
        subprocess.run(["curl", *curl("--upload-file", str(work / "lines"))], check=True)
        (work / "lines").unlink()

        count = [options.trimtab, "count", URL, "--key", "1", "--quiet", "--no-sync"]
        count += ["--overwrite", "--output", str(work / "out")]
        commands = {"curl, one request": ["curl", *curl()], "trimtab count": count}
        for at_once, mib in [(2, 512), (4, 64), (8, 8)]:
            name = f"curl, {at_once} ranges of {mib} MiB at once"
            commands[name] = curl_in_parallel(size, at_once, mib * MIB)
        rounds = [[seconds(one) for one in commands.values()] for _ in range(options.runs)]
        assert (work / "out/part-00000").read_text() == f"key\t{size // LINE_BYTES}\n"
        for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
            print(f"{name:36} {size / statistics.median(times) / 1e6:6.0f} MB/s")

        for blocks in ["1024", "128"]:
            cached = [*count, "--local-nodes", "a,b,c", "--workers", "3", "--group-blocks", blocks]
            for number in range(1, 5):
                taken = seconds([*cached, "--cache", str(work / f"cache-{blocks}")])
                nodes = json.loads((work / "out/_balancer/report.json").read_text())["reads"]
                source, local, tasks = (
                    sum(node[name] for node in nodes)
                    for name in ["source_bytes", "local_tasks", "tasks"]
                )
                print(
                    f"groups of {blocks} blocks, pass {number}: {taken:.2f} s, "
                    f"{source / size:.1%} from the store, {local} of {tasks} tasks local"
                )


if __name__ == "__main__":
    main()
