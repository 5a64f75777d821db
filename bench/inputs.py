"""The benchmark's inputs by name. Each is made once, from a fixed seed."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import gen

Maker = Callable[[Path], None]


def rng() -> np.random.Generator:
    return np.random.default_rng(1)


def chunks(make: Callable[[], Iterable[bytes]]) -> Maker:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(make())

    return write


def lines(pattern: bytes, numbers: Callable[[], np.ndarray]) -> Maker:
    return chunks(lambda: (pattern % number for number in numbers().tolist()))


def skewed(exponent: float) -> Maker:
    return chunks(lambda: gen.events(rng(), 2_000_000, exponent))


def small_files(path: Path) -> None:
    path.mkdir()
    text = b"".join(gen.text(rng(), 40_000_000)).splitlines(keepends=True)
    for index in range(20_000):
        (path / f"{index:05}.txt").write_bytes(b"".join(text[index::20_000]))


def events_as(options: str) -> Maker:
    """The events with a header and a column of free text, as DuckDB writes them by default."""

    def write(path: Path) -> None:
        import duckdb

        events = (
            "read_csv($source, columns={'user': 'VARCHAR', 'ts': 'BIGINT', 'url': 'VARCHAR'},"
            " delim='\t', header=false, auto_detect=false)"
        )
        note = "CASE ts % 100 WHEN 0 THEN 'said \"no\",' || chr(10) || 'and left' ELSE 'ok' END"
        copy = f"COPY (SELECT *, {note} AS note FROM {events}) TO $path ({options})"
        duckdb.execute(copy, {"source": str(provide("events", path.parent)), "path": str(path)})

    return write


URL = b"https://example.com/api/v2/organisations/engineering/projects/storage/objects/%d\n"

MAKERS: dict[str, Maker] = {
    "text": chunks(lambda: gen.text(rng(), 250_000_000)),
    "text-60MB": chunks(lambda: gen.text(rng(), 60_000_000)),
    "text-6MB": chunks(lambda: gen.text(rng(), 6_000_000)),
    "text-1KB": chunks(lambda: gen.text(rng(), 1_000)),
    "records": chunks(lambda: gen.records(rng(), 500_000_000)),
    "records-5GB": chunks(lambda: gen.records(rng(), 5_000_000_000)),
    "events": chunks(lambda: gen.events(rng(), 6_000_000)),
    **{f"events.{name}": events_as(f"format {name}") for name in ("csv", "parquet")},
    "events.jsonl": events_as("format json"),
    **{f"zipf-{exponent}": skewed(exponent) for exponent in (0, 0.8, 1.1, 1.5)},
    "distinct": lines(b"k%d\n", lambda: rng().permutation(15_000_000)),
    "one-key": chunks(lambda: [b"same\n" * 30_000_000]),
    "shared-prefix": lines(URL, lambda: rng().integers(0, 1_000_000, 3_000_000)),
    "sorted": lines(b"row-%012d\n", lambda: np.arange(12_000_000) // 3),
    "small-files": small_files,
}


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def provide(name: str, folder: Path) -> Path:
    path, unfinished = folder / name, folder / f"{name}.unfinished"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        remove(unfinished)
        MAKERS[name](unfinished)
        unfinished.rename(path)
    return path


if __name__ == "__main__":
    import sys

    provide(sys.argv[1], Path(sys.argv[2]))
