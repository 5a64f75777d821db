"""Times reading HDFS beside Hadoop's own client, hdfs-native and curl.

It needs a release build, bench/requirements.txt and the jars:
`.ci/check-hadoop -- env PYTHONPATH=interop .venv/bin/python bench/hdfs.py`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import hdfs_native

from hdfs_cluster import Cluster

MIB = 1 << 20
# Long lines with one key, so that counting them is little more than reading them.
LINE_BYTES = 4096


def clients(cluster: Cluster, trimtab: str, size: int) -> dict[str, Callable[[], object]]:
    """All but trimtab discard the bytes. Only trimtab and curl pay for starting a process."""
    out = cluster.folder / "out"
    library = hdfs_native.Client("hdfs://mini")

    def count(scheme: str) -> None:
        command = [trimtab, "count", f"{scheme}:///lines", "--key", "1", "--quiet", "--no-sync"]
        subprocess.run([*command, "--overwrite", "--output", out], check=True)
        assert (out / "part-00000").read_text() == f"key\t{size // LINE_BYTES}\n"

    def java(threads: int) -> None:
        assert cluster.ask("read", "/lines", threads) == str(size)

    def native(threads: int, piece: int) -> None:
        file = library.read("/lines")
        with ThreadPoolExecutor(threads) as pool:
            sizes = pool.map(lambda at: len(file.read_range(at, piece)), range(0, size, piece))
            assert sum(sizes) == size

    def curl(at_once: int, piece: int) -> None:
        url = f"http://{cluster.address('http')}/webhdfs/v1/lines?op=OPEN&length={piece}"
        command = ["curl", "--fail", "--location", "--no-progress-meter", "--parallel"]
        command += ["--parallel-immediate", "--parallel-max", str(at_once)]
        for start in range(0, size, piece):
            command += ["--output", os.devnull, f"{url}&offset={start}"]
        subprocess.run(command, check=True)

    return {
        **{f"Hadoop's client, {n} threads": partial(java, n) for n in [1, 2, 4]},
        **{f"hdfs-native, {n} ranges of 1 MiB at once": partial(native, n, MIB) for n in [4, 8]},
        "trimtab count hdfs://": partial(count, "hdfs"),
        **{f"curl, {n} blocks at once": partial(curl, n, 128 * MIB) for n in [2, 4]},
        "trimtab count webhdfs://": partial(count, "webhdfs"),
    }


def seconds(read: Callable[[], object]) -> float:
    started = time.perf_counter()
    read()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimtab", default="target/release/trimtab")
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    size = options.mib * MIB
    with tempfile.TemporaryDirectory() as work:
        cluster = Cluster(Path(work))
        try:
            os.environ["HADOOP_CONF_DIR"] = str(cluster.conf)
            line = b"key\t" + os.urandom(LINE_BYTES).hex().encode()[: LINE_BYTES - 5] + b"\n"
            cluster.put("/lines", line * (size // LINE_BYTES), copies=1, block=128 * MIB)
            readers = clients(cluster, options.trimtab, size)
            # In turns, and after two rounds in which Java compiles its hot paths.
            rounds = [list(map(seconds, readers.values())) for _ in range(2 + options.runs)][2:]
        finally:
            cluster.server.stop()
    for name, times in zip(readers, zip(*rounds, strict=True), strict=True):
        print(f"{name:44} {size / median(times) / 1e6:6.0f} MB/s")


if __name__ == "__main__":
    main()
