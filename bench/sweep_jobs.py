"""The sweep's jobs in Python: `sweep_jobs.py JOB DATA OUTPUT`."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Literal

import sweep_code as code
import trimtab

job, data, output = sys.argv[1:]
Records = trimtab.Dataset[Any]


def read(name: str) -> Records:
    return trimtab.read(f"{data}/{name}")


def typed(name: str) -> Records:
    return trimtab.read(f"{data}/{name}", types=code.TYPES[name.partition(".")[0]])


def text(records: Records) -> None:
    records.write_tsv(output, header=False, no_sync=True)


def rows(records: Records, **options: Any) -> None:
    records.write(output, no_sync=True, **options)


def count(name: str, key: str) -> None:
    text(read(name).group_by(key).count())


def median() -> None:
    parts = read("lineitem.parquet").group_by("l_suppkey", "l_partkey", order_by="l_partkey")
    text(parts.reduce(lambda key, all: (key, next(islice(all, (len(all) - 1) // 2, None)))))


def merge_sets() -> None:
    def fleet(_: str, tails: Iterable[str]) -> set[str]:
        return set(tails)

    planes = read("flights.csv").group_by("carrier", "tailnum")
    fleets = planes.reduce(fleet, merge=lambda one, other: one | other)
    text(fleets.map(lambda pair: (pair[0], len(pair[1]))))


def join(items: Records, orders: Records) -> None:
    text(items.group_by("l_orderkey", "l_partkey").join(orders.group_by("o_orderkey", "o_custkey")))


def join_skewed() -> None:
    names = read("airlines.csv").group_by("carrier", "name")
    text(read("flights.csv").group_by("carrier", "tailnum").join(names))


def groups(key: str, frame: Literal["pandas", "polars"]) -> None:
    flights = typed("flights.csv").group_by(key, ["distance", "origin"])
    text(flights.reduce(code.spread, frame=frame))


def pagerank() -> None:
    links = trimtab.read(f"{data}/links.txt", "tsv", names=["from", "to"]).group_by("from", "to")
    graph = links.reduce(lambda page, linked: (page, list(linked))).group_pairs().persist()
    ranks = graph.reduce(lambda page, _: (page, code.FIRST_RANK))
    for _ in range(code.ROUNDS):
        votes = graph.join(ranks.group_pairs()).group_pairs(lambda row: code.votes(*row))
        ranks = votes.sum().persist()
    text(ranks)


def index() -> None:
    names = trimtab.read_lines(f"{data}/names.txt")
    words = names.group_pairs(lambda name: [(word, name) for word in code.words_in(data, name)])
    text(words.reduce(lambda word, files: (word, " ".join(files))))


def collect() -> None:
    orders = trimtab.read(f"{data}/orders.parquet", columns=code.COLLECTED).collect()
    code.save((order.values() for order in orders[::100]), output)


def frames() -> None:
    import pyarrow.parquet

    items = pyarrow.parquet.read_table(f"{data}/lineitem.parquet", columns=code.FRAMED)
    totals = trimtab.from_arrow(items).group_by(*code.FRAMED).sum().to_arrow()
    code.save(zip(*totals.to_pydict().values(), strict=True), output)


SHIPPED = ["l_shipdate", "l_orderkey", "l_linenumber"]
JOBS: dict[str, Callable[[], object]] = {
    "count-few": lambda: count("lineitem.csv", "l_shipmode"),
    "count-many": lambda: count("lineitem.parquet", "l_comment"),
    "count-integers": lambda: count("lineitem.parquet", "l_orderkey"),
    "count-jsonl": lambda: count("orders.jsonl", "o_clerk"),
    "count-gzip": lambda: count("flights.csv.gz", "tailnum"),
    "sum": lambda: text(read("lineitem.parquet").group_by("l_partkey", "l_linenumber").sum()),
    "sum-decimals": lambda: text(
        read("lineitem.parquet").group_by("l_suppkey", "l_extendedprice").sum()
    ),
    "median": median,
    "sort-parquet": lambda: rows(read("lineitem.parquet").sort(SHIPPED, reverse=True)),
    "sort-csv": lambda: rows(typed("orders.csv").sort(["o_totalprice", "o_orderkey"])),
    "csv-to-parquet": lambda: rows(typed("lineitem.csv")),
    "parquet-to-csv": lambda: rows(read("lineitem.parquet")),
    "jsonl-to-parquet": lambda: rows(typed("orders.jsonl")),
    "parquet-to-jsonl": lambda: rows(read("orders.parquet")),
    "partition": lambda: rows(typed("flights.csv"), partition_by="dest"),
    "write-gzip": lambda: rows(read("orders.parquet"), format="csv", compress="gzip"),
    "filter-rows": lambda: rows(read("flights.csv").filter(code.is_late)),
    "merge-sets": merge_sets,
    "join": lambda: join(read("lineitem.parquet"), read("orders.parquet")),
    "join-skewed": join_skewed,
    "join-tables": lambda: join(
        *(trimtab.read_table(f"{data}/{one}") for one in ("lineitem", "orders"))
    ),
    "table": lambda: read("lineitem.parquet").write_table(output, "l_orderkey", 16, no_sync=True),
    "pandas-groups": lambda: groups("dest", "pandas"),
    "polars-groups": lambda: groups("tailnum", "polars"),
    "pagerank": pagerank,
    "index": index,
    "collect": collect,
    "frames": frames,
}
JOBS[job]()
