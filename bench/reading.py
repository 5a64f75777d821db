"""What the benchmarks of reading one large remote file share."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

MIB = 1 << 20
# Long lines with one key, so that counting them is little more than reading them.
LINE_BYTES = 4096

Reader = Callable[[], object]


def parse_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--trimtab", default="target/release/trimtab")
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=5)
    return parser.parse_args()


def lines(size: int) -> bytes:
    line = b"key\t" + os.urandom(LINE_BYTES).hex().encode()[: LINE_BYTES - 5] + b"\n"
    return line * (size // LINE_BYTES)


def count(trimtab: str, url: str, size: int, out: Path, *flags: str) -> None:
    """Has trimtab count the `lines(size)` at `url`, and checks its answer."""
    command = [trimtab, "count", url, "--key", "1", "--quiet", "--no-sync", *flags]
    subprocess.run([*command, "--overwrite", "--output", out], check=True)
    assert (out / "part-00000").read_text() == f"key\t{size // LINE_BYTES}\n"


def seconds(read: Reader) -> float:
    started = time.perf_counter()
    read()
    return time.perf_counter() - started


def compare(readers: Mapping[str, Reader], size: int, runs: int, warm_ups: int = 0) -> None:
    """Prints each reader's median speed. They take turns, so that a slow spell falls on all."""
    rounds = [list(map(seconds, readers.values())) for _ in range(warm_ups + runs)][warm_ups:]
    for name, times in zip(readers, zip(*rounds, strict=True), strict=True):
        print(f"{name:44} {size / median(times) / 1e6:6.0f} MB/s")
