"""Times reading HDFS beside Hadoop's own client, hdfs-native and curl.

It needs a release build, bench/requirements.txt and the jars:
`.ci/check-hadoop -- env PYTHONPATH=interop .venv/bin/python bench/hdfs.py`.
"""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import hdfs_native

from hdfs_cluster import Cluster
from reading import MIB, Reader, compare, count, lines, parse_flags


def clients(cluster: Cluster, trimtab: str, size: int) -> dict[str, Reader]:
    """All but trimtab discard the bytes. Only trimtab and curl pay for starting a process."""
    out = cluster.folder / "out"
    library = hdfs_native.Client("hdfs://mini")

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
        "trimtab count hdfs://": partial(count, trimtab, "hdfs:///lines", size, out),
        **{f"curl, {n} blocks at once": partial(curl, n, 128 * MIB) for n in [2, 4]},
        "trimtab count webhdfs://": partial(count, trimtab, "webhdfs:///lines", size, out),
    }


def main() -> None:
    options = parse_flags(__doc__)
    size = options.mib * MIB
    with tempfile.TemporaryDirectory() as work:
        cluster = Cluster(Path(work))
        try:
            os.environ["HADOOP_CONF_DIR"] = str(cluster.conf)
            cluster.put("/lines", lines(size), copies=1, block=128 * MIB)
            # Java compiles its hot paths during the warm-ups.
            compare(clients(cluster, options.trimtab, size), size, options.runs, warm_ups=2)
        finally:
            cluster.server.stop()


if __name__ == "__main__":
    main()
