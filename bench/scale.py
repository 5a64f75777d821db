"""Measures how the scheduler's memory and requests grow with maps and reducers, on 1,000 nodes.

It needs a release build: `python3 bench/scale.py`.
"""

import argparse
import os
import subprocess

SIZES = [(25_000, 8_000), (50_000, 8_000), (100_000, 8_000), (100_000, 2_000), (100_000, 32_000)]
SIZES += [(400_000, 32_000)]


def simulate(trimtab: str, maps: int, reducers: int) -> tuple[int, int, int]:
    """The messages, the fetches and the peak memory in bytes."""
    command = [trimtab, "simulate", "--nodes", "1000", "--whole-tasks", "--maps", str(maps)]
    command += ["--reducers", str(reducers), "--reduce-seconds", str(2 * maps)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        *_, messages, fetches = process.stdout.read().split()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return int(messages), int(fetches), usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimtab", default="target/release/trimtab")
    trimtab = parser.parse_args().trimtab
    print("| Maps | Reducers | Their product, millions | Peak MB | Messages | Fetches, millions |")
    for maps, reducers in SIZES:
        messages, fetches, peak = simulate(trimtab, maps, reducers)
        row = [maps, reducers, maps * reducers / 1e6, peak / 1e6, messages, fetches / 1e6]
        print("|", " | ".join(f"{figure:,.0f}" for figure in row), "|")


if __name__ == "__main__":
    main()
