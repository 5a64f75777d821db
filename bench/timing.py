"""Times whole processes, and digests what they wrote."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# These would make a script issue one system call per write, and compile its modules on each run.
UNSET = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET}
ENVIRONMENT["LC_ALL"] = "C"


@dataclass
class Timing:
    seconds: float
    peak_bytes: int


def run(command: list[str]) -> Timing:
    """Runs a command once no earlier one's writes are left to compete with it."""
    os.sync()
    started = time.perf_counter()
    process = subprocess.Popen(command, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"exit status {process.returncode}: {command}")
    return Timing(seconds, usage.ru_maxrss * 1024)


def digest(output: Path, is_ordered: bool) -> bytes:
    """Of the lines in a file or in a folder's parts, in their order or in any."""
    files = sorted(output.glob("part-*")) if output.is_dir() else [output]
    reader = "cat" if is_ordered else "sort"
    script = f'set -o pipefail; {reader} "$@" | cksum'
    return subprocess.check_output(["bash", "-c", script, "digest", *files], env=ENVIRONMENT)
