"""Times reading S3 beside curl, and measures a second pass over cached input.

It needs a release build and a server: `.ci/check-stores python3 bench/stores.py`.
"""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from reading import MIB, Reader, compare, count, lines, parse_flags, seconds

URL = "s3://bucket/bench/lines"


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


def run(command: list[str]) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    options = parse_flags(__doc__)
    size = options.mib * MIB
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        with open(work / "lines", "wb") as file:
            file.writelines([lines(MIB)] * options.mib)
        run(["curl", *curl("--upload-file", str(work / "lines"))])
        (work / "lines").unlink()

        trimtab = partial(count, options.trimtab, URL, size, work / "out")
        readers: dict[str, Reader] = {
            "curl, one request": partial(run, ["curl", *curl()]),
            "trimtab count": trimtab,
        }
        for at_once, mib in [(2, 512), (4, 64), (8, 8)]:
            name = f"curl, {at_once} ranges of {mib} MiB at once"
            readers[name] = partial(run, curl_in_parallel(size, at_once, mib * MIB))
        compare(readers, size, options.runs)

        for blocks in ["1024", "128"]:
            flags = ["--local-nodes", "a,b,c", "--workers", "3", "--group-blocks", blocks]
            for number in range(1, 5):
                taken = seconds(partial(trimtab, *flags, "--cache", str(work / f"cache-{blocks}")))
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
