"""Times each feature through each interface, on three sizes of input, beside its fastest peer.

A ratio is the peer's time over ours. Growth is from the usual size to ten times that. With
$TRIMTAB_CLUSTER set, trimtab's jobs run on that cluster, and the peers still on this machine.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sweep_features import FEATURES, SIZES, Feature
from timing import Timing, run
from workloads import BENCH

MOST_ROUNDS = 3
#: No round starts once a contender has had this many seconds.
ENOUGH_SECONDS = 0.25

Timings = dict[str, Timing]


def measure(feature: Feature, data: Path, outputs: Path) -> Timings:
    """Each contender's best round."""
    contenders = feature.peers | feature.ours
    paths = {
        name: outputs / f"{re.sub('[^A-Za-z]', '', name)}.{feature.output}" for name in contenders
    }
    rounds: dict[str, list[Timing]] = {name: [] for name in contenders}
    outputs.mkdir(exist_ok=True)
    for _ in range(MOST_ROUNDS):
        for name, command in contenders.items():
            if sum(one.seconds for one in rounds[name]) < ENOUGH_SECONDS:
                subprocess.check_call(["rm", "-rf", paths[name]])
                words = (str(paths[name]) if word == "OUT" else word for word in command)
                rounds[name].append(run([word.replace("DATA", str(data)) for word in words]))
    order = "ordered" if feature.is_ordered else "unordered"
    # In its own process, as the inputs are made: a child's peak memory starts from its parent's.
    if subprocess.call([sys.executable, BENCH / "sweep_check.py", order, *paths.values()]):
        sys.exit(f"{feature.name} failed on {data}")
    subprocess.check_call(["rm", "-r", outputs])
    return {name: min(each, key=lambda one: one.seconds) for name, each in rounds.items()}


def rows(feature: Feature, sizes: list[Timings]) -> Iterator[list[str]]:
    fastest = [min(feature.peers, key=lambda name: size[name].seconds) for size in sizes]
    for interface in feature.ours:
        cells = [feature.name, interface]
        for size, peer in zip(sizes, fastest, strict=True):
            seconds = size[interface].seconds
            cells += [f"{seconds:.3f}", f"{size[peer].seconds / seconds:.2f}×"]
        ours, theirs = sizes[-1][interface], sizes[-1][fastest[-1]]
        before = sizes[-2:][0][interface]
        yield [
            *cells,
            f"{ours.peak_bytes / 2**20:.0f}",
            fastest[-1],
            f"{theirs.seconds:.3f}",
            f"{theirs.peak_bytes / 2**20:.0f}",
            f"{ours.seconds / before.seconds:.1f}×",
            f"{ours.peak_bytes / before.peak_bytes:.1f}×",
        ]


def main() -> None:
    names = [feature.name for feature in FEATURES]
    parser = argparse.ArgumentParser(prog="bench/run sweep", description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--size", action="append", choices=SIZES, help="default: all")
    parser.add_argument("features", nargs="*", help=f"default: all of {', '.join(names)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.features) - set(names):
        parser.error(f"no such feature: {', '.join(unknown)}")

    work = arguments.work.resolve()
    sizes = [size for size in SIZES if size in (arguments.size or SIZES)]
    folders = [work / "data" / f"sweep-{size}" for size in sizes]
    for size, folder in zip(sizes, folders, strict=True):
        subprocess.check_call([sys.executable, BENCH / "sweep_inputs.py", size, folder])
        reading = ["find", str(folder), "-type", "f", "-exec", "cat", "{}", "+"]
        subprocess.check_call(reading, stdout=subprocess.DEVNULL)

    timed = " | ".join(f"{size.capitalize()}, s | Ratio" for size in sizes)
    print(
        f"| Feature | Interface | {timed} | Peak MiB | Fastest peer | Seconds | Peak MiB |", end=" "
    )
    print(f"Growth of time | Of memory |\n|---|---|{'--:|--:|' * len(sizes)}--:|---|{'--:|' * 4}")
    for feature in FEATURES:
        if feature.name in (arguments.features or names):
            measured = [measure(feature, folder, work / "sweep-outputs") for folder in folders]
            for cells in rows(feature, measured):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
