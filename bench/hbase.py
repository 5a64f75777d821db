"""Times a count over HBase in round robin and in table order, with neighbouring regions together.

It needs a release build and the jars:
`.ci/check-hadoop -- env PYTHONPATH=interop .venv/bin/python bench/hbase.py`.
"""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import median

from hbase_cluster import Cell, Cluster
from timing import run

SERVERS, REGIONS, ROWS, VALUE_BYTES = 4, 32, 128_000, 1000


def key(row: int) -> bytes:
    return b"%08d" % row


def measure(cluster: Cluster, trimtab: str, runs: int, work: Path) -> None:
    values = random.Random(1)
    cells = (Cell(key(row), b"a", b"q", 1, values.randbytes(VALUE_BYTES)) for row in range(ROWS))
    cuts = [key(ROWS * region // REGIONS) for region in range(1, REGIONS)]
    url = cluster.create("clumped", cells, cuts)
    cluster.clump("clumped")

    def seconds(order: str, workers: int) -> float:
        command = [trimtab, "count", f"{url}?order={order}", "--key", "family", "--quiet"]
        command += ["--workers", str(workers), "--no-sync", "--overwrite", "-o", str(work / "out")]
        taken = run(command).seconds
        assert (work / "out/part-00000").read_text() == f"a\t{ROWS}\n"
        return taken

    # Until Java has compiled its hot paths.
    for _ in range(3):
        seconds("round-robin", SERVERS)
    print("| Each server | Workers | Table order, s | Round robin, s | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for rate, workers in [(16, SERVERS), (16, 2 * SERVERS), (0, SERVERS)]:
        cluster.ask("throttle", rate * 10**6)
        # In turns, so that a slow spell of the machine falls on both alike.
        rounds = [(seconds("table", workers), seconds("round-robin", workers)) for _ in range(runs)]
        in_order, in_turns = map(median, zip(*rounds, strict=True))
        cells_of_row = [f"{rate} MB/s" if rate else "Not throttled", str(workers)]
        cells_of_row += [f"{in_order:.2f}", f"{in_turns:.2f}", f"{in_order / in_turns:.2f}×"]
        print(f"| {' | '.join(cells_of_row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trimtab", default="target/release/trimtab")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        cluster = Cluster(Path(work), SERVERS)
        try:
            measure(cluster, options.trimtab, options.runs, Path(work))
        finally:
            cluster.server.stop()


if __name__ == "__main__":
    main()
