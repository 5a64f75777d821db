"""The jobs that faults are injected into, their input, and what a naive run of each gives."""

import bz2
import csv
import gzip
import json
import random
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.parquet

COLUMNS = ["key", "n", "text"]
SUM = """awk '{ sum[$1] += $2 } END { for (key in sum) print key "\\t" sum[key] }'"""
PAIRS = """awk '{ print $1 "\\t" $2 }'"""

Row = tuple[str, int, str]


@dataclass(frozen=True)
class Job:
    name: str
    command: tuple[str, ...]
    expected: tuple[str, ...]
    is_ordered: bool = False
    stdin: bytes = b""

    @property
    def is_python(self) -> bool:
        return self.command[0] == sys.executable

    @property
    def is_cached(self) -> bool:
        return "--cache" in self.command

    def gives(self, records: list[str]) -> bool:
        if self.is_ordered:
            return tuple(records) == self.expected
        return sorted(records) == sorted(self.expected)


def lines(rows: Iterable[Iterable[object]]) -> tuple[str, ...]:
    return tuple("\t".join(map(str, row)) for row in rows)


def encoded(rows: Iterable[Iterable[object]]) -> bytes:
    return "".join(line + "\n" for line in lines(rows)).encode()


def read_part(part: Path) -> Iterable[str]:
    """Its records, with tabs between the values of a row."""
    if part.suffix == ".parquet":
        return lines(row.values() for row in pyarrow.parquet.ParquetFile(part).read().to_pylist())
    content = gzip.decompress(part.read_bytes()) if part.suffix == ".gz" else part.read_bytes()
    found = content.decode().splitlines(keepends=True)
    if part.suffix == ".jsonl":
        return lines(json.loads(line).values() for line in found)
    if part.suffix == ".csv":
        return lines(list(csv.reader(found))[1:])
    return [line[:-1] for line in found]


def make_rows() -> list[Row]:
    """A fifth of them have one key, so that it is chopped."""
    draw = random.Random(0)
    keys = [f"k{0 if draw.random() < 0.2 else draw.randrange(2500)}" for _ in range(9000)]
    return [
        (key, n, f'w{draw.randrange(6000)} "é", {"x" * (n % 23)}.') for n, key in enumerate(keys)
    ]


def write_inputs(data: Path, rows: list[Row], names: dict[str, str]) -> None:
    for folder in ["lines", "packed"]:
        (data / folder).mkdir(parents=True)
    thirds = [encoded(rows[start : start + 3000]) for start in range(0, len(rows), 3000)]
    for name, third in zip("abc", thirds, strict=True):
        (data / "lines" / name).write_bytes(third)
    # Two of them are known only by their first bytes.
    (data / "packed/a").write_bytes(gzip.compress(thirds[0][:999]) + gzip.compress(thirds[0][999:]))
    (data / "packed/b.bz2").write_bytes(bz2.compress(thirds[1]))
    (data / "packed/c").write_bytes(pyarrow.compress(thirds[2], "zstd", asbytes=True))
    with (data / "rows.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    with (data / "names.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([("key", "name"), *names.items()])
    objects = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    (data / "rows.jsonl").write_text("".join(json.dumps(one) + "\n" for one in objects))
    table = pyarrow.Table.from_pylist(objects)
    pyarrow.parquet.write_table(table, data / "rows.parquet", row_group_size=2000)


def make_jobs(binary: Path, data: Path) -> list[Job]:
    """Writes their input to the folder `data`. Each writes the folder `out`."""
    rows = make_rows()
    names = {f"k{number}": f"name {number}" for number in range(0, 3000, 2)}
    write_inputs(data, rows, names)
    groups = defaultdict(list)
    for key, n, _ in rows:
        groups[key].append(n)
    sums = lines((key, sum(values)) for key, values in groups.items())
    words = lines(Counter(word for line in lines(rows) for word in line.split()).items())
    by_key = lines(sorted(rows, key=lambda row: row[0]))
    pairs = lines(row[:2] for row in rows)

    def command(line: str) -> tuple[str, ...]:
        parts = {"DATA": data, "SUM": SUM, "PAIRS": PAIRS}
        quoted = {name: shlex.quote(str(part)) for name, part in parts.items()}
        output = "-output" if line.startswith("streaming") else "-o"
        return (str(binary), *shlex.split(line.format(**quoted)), output, "out")

    def python(job: str) -> tuple[str, ...]:
        script = Path(__file__).with_name("python_job.py")
        return (sys.executable, str(script), job, str(data), "-o", "out")

    def sort(name: str, line: str, stdin: bytes = b"") -> Job:
        return Job(name, command(f"sort {line}"), by_key, is_ordered=True, stdin=stdin)

    streaming = "streaming -input {DATA}/lines -mapper {PAIRS} -reducer {SUM} -numReduceTasks 3"
    table = "table create {DATA}/rows.csv --key key --types n:int --partitions 4"
    chop = "run {DATA}/lines --reduce {PAIRS} --chop concat --sorted"
    return [
        Job("count", command("count {DATA}/lines --words"), words),
        Job("compressed", command("count {DATA}/packed --words"), words),
        sort("sort", "{DATA}/lines --key 1"),
        sort("pipe", "- --key 1 --compress gzip", gzip.compress(encoded(rows))),
        sort("csv", "{DATA}/rows.csv --key key --output-format jsonl"),
        sort("jsonl", "{DATA}/rows.jsonl --key key --output-format parquet"),
        sort("parquet", "{DATA}/rows.parquet --key key --output-format csv"),
        sort(
            "cached",
            "{DATA}/lines --key 1 --remote {DATA} --cache cache --block-size 4K --cache-size 2M",
        ),
        Job("map", command("run {DATA}/lines --map {PAIRS}"), pairs, is_ordered=True),
        Job(
            "combine",
            command("run {DATA}/lines --map {PAIRS} --combine {SUM} --reduce {SUM}"),
            sums,
        ),
        Job("merge", command("run {DATA}/lines --reduce {SUM} --merge {SUM}"), sums),
        Job("chop", command(chop), lines(line.split("\t")[:2] for line in by_key), is_ordered=True),
        Job("table", command(table), lines(rows)),
        Job("streaming", command(streaming), sums),
        Job(
            "python", python("reduce"), lines((key, len(ns), sum(ns)) for key, ns in groups.items())
        ),
        Job(
            "join",
            python("join"),
            lines((key, n, names[key]) for key, n, _ in rows if key in names),
        ),
    ]
