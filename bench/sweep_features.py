"""What the sweep times. In a command, DATA stands for the inputs' folder and OUT for the output."""

import shlex
import sys
from dataclasses import dataclass

from sweep_code import TYPES
from workloads import BENCH, MAPPER, REDUCER, RELEASE, SHELLS, TRIMTAB, Command

Contenders = dict[str, Command]


@dataclass
class Size:
    tpch_scale: float
    flights: int
    source_bytes: int


SIZES = {
    "tiny": Size(0.0005, 1_000, 20_000),
    "usual": Size(0.02, 100_000, 3_000_000),
    "ten-times": Size(0.2, 1_000_000, 30_000_000),
}


@dataclass
class Feature:
    name: str
    ours: Contenders
    peers: Contenders
    output: str = "txt"
    """The output's extension, which says its format."""
    is_ordered: bool = False


QUICK = ["--quiet", "--no-sync"]
PEERS = [sys.executable, str(BENCH / "sweep_peers.py")]


def cli(words: str, *more: str) -> Contenders:
    return {"command": [TRIMTAB, *shlex.split(words), *more, "-o", "OUT", *QUICK]}


def streaming(source: str, *options: str) -> Contenders:
    files = ["-input", f"DATA/{source}", "-output", "OUT"]
    return {"Streaming": [TRIMTAB, "streaming", *options, *files, *QUICK]}


def rust(job: str) -> Contenders:
    return {"Rust": [str(RELEASE / "examples" / "sweep_jobs"), job, "DATA", "OUT", *QUICK]}


def python(job: str) -> Contenders:
    return {"Python": [sys.executable, str(BENCH / "sweep_jobs.py"), job, "DATA", "OUT"]}


def libraries(job: str) -> Contenders:
    return rust(job) | python(job)


def peer(name: str, job: str, *arguments: str) -> Contenders:
    return {name: [*PEERS, job, "DATA", "OUT", *arguments]}


def sql(query: str, *partition_by: str) -> Contenders:
    """A table such as `orders_csv` is the file `orders.csv`."""
    both = {"DuckDB": "duckdb_sql", "Polars": "polars_sql"}
    return {name: [*PEERS, job, "DATA", "OUT", query, *partition_by] for name, job in both.items()}


def shell(name: str, script: str, source: str = "flights.txt") -> Contenders:
    """The script's input is `$0`."""
    return {name: ["bash", "-c", f'{script} > "$1"', f"DATA/{source}", "OUT"]}


def count(name: str, file: str, key: str, *more: Contenders) -> Feature:
    ours = cli(f"count DATA/{file} --key {key}") | python(name)
    query = f"SELECT {key}, count(*) FROM {file.replace('.', '_')} GROUP BY {key}"
    return Feature(name, ours | {who: how for one in more for who, how in one.items()}, sql(query))


def convert(name: str, file: str, output: str, flags: str = "", *partition_by: str) -> Feature:
    ours = cli(f"run DATA/{file} {flags}") | python(name)
    return Feature(
        name, ours, sql(f"SELECT * FROM {file.replace('.', '_')}", *partition_by), output
    )


def join(left: str, right: str, columns: str) -> Contenders:
    """Each side's first column is its key."""
    return cli(f"join DATA/{left} DATA/{right} --key 1 --columns {columns} --output-format text")


def typed(table: str) -> str:
    return "--types " + ",".join(f"{column}:{kind}" for column, kind in TYPES[table].items())


BY_DISTANCE = "sort -s -t $'\\t' -S 1G --parallel=2"
GREP = "grep -F LAX"
SUM = "awk -F '\\t' '{ n[$1] += $2 } END { for (key in n) print key FS n[key] }'"
SCRIPTS = {
    name: ["DATA/tree.txt" if word == "IN" else word for word in command]
    for name, command in SHELLS.items()
}
JOIN = "SELECT l_orderkey, l_partkey, o_custkey FROM {} JOIN {} ON l_orderkey = o_orderkey"
COMPARATOR = "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator"
LONGEST_FIRST = [
    "-Dstream.num.map.output.key.fields=2",
    f"-Dmapreduce.job.output.key.comparator.class={COMPARATOR}",
    "-Dmapreduce.partition.keycomparator.options=-k2,2nr",
]

FEATURES = [
    count("count-few", "lineitem.csv", "l_shipmode", rust("count-few")),
    count("count-many", "lineitem.parquet", "l_comment", rust("count-many")),
    count("count-integers", "lineitem.parquet", "l_orderkey"),
    count("count-jsonl", "orders.jsonl", "o_clerk"),
    count("count-gzip", "flights.csv.gz", "tailnum"),
    Feature(
        "words",
        cli("count DATA/tree --words") | rust("words"),
        peer("DuckDB", "duckdb_words") | peer("Polars", "polars_words"),
    ),
    Feature(
        "sum",
        libraries("sum"),
        sql("SELECT l_partkey, sum(l_linenumber) FROM lineitem_parquet GROUP BY l_partkey"),
    ),
    Feature(
        "sum-decimals",
        python("sum-decimals"),
        sql("SELECT l_suppkey, sum(l_extendedprice) FROM lineitem_parquet GROUP BY l_suppkey"),
    ),
    Feature(
        "median",
        libraries("median"),
        peer(
            "DuckDB",
            "duckdb_sql",
            "SELECT l_suppkey, quantile_disc(l_partkey, 0.5) FROM lineitem_parquet GROUP BY ALL",
        ),
    ),
    Feature(
        "sort-parquet",
        cli("sort DATA/lineitem.parquet --key l_shipdate:desc,l_orderkey:desc,l_linenumber:desc")
        | python("sort-parquet"),
        sql(
            "SELECT * FROM lineitem_parquet"
            " ORDER BY l_shipdate DESC, l_orderkey DESC, l_linenumber DESC"
        ),
        "parquet",
        is_ordered=True,
    ),
    Feature(
        "sort-csv",
        cli(f"sort DATA/orders.csv --key o_totalprice,o_orderkey {typed('orders')}")
        | python("sort-csv"),
        sql("SELECT * FROM orders_csv ORDER BY o_totalprice, o_orderkey"),
        "csv",
        is_ordered=True,
    ),
    Feature(
        "sort-lines",
        cli("sort DATA/flights.txt --key 2:int:desc")
        | rust("sort-lines")
        | streaming("flights.txt", *LONGEST_FIRST, "-mapper", "cat", "-reducer", "cat"),
        shell("GNU sort", f'{BY_DISTANCE} -k2,2nr "$0"') | peer("Polars", "polars_sort_lines"),
        is_ordered=True,
    ),
    convert("csv-to-parquet", "lineitem.csv", "parquet", typed("lineitem")),
    convert("parquet-to-csv", "lineitem.parquet", "csv"),
    convert("jsonl-to-parquet", "orders.jsonl", "parquet", typed("orders")),
    convert("parquet-to-jsonl", "orders.parquet", "jsonl"),
    convert(
        "partition", "flights.csv", "parquet", f"{typed('flights')} --partition-by dest", "dest"
    ),
    convert("write-gzip", "orders.parquet", "csv.gz", "--compress gzip --output-format csv"),
    Feature(
        "filter",
        cli("run DATA/flights.txt --map", f"{GREP} || [ $? = 1 ]")
        | rust("filter")
        | streaming(
            "flights.txt",
            "-Dstream.non.zero.exit.is.failure=false",
            *["-mapper", GREP, "-numReduceTasks", "0"],
        ),
        shell("grep", f'{GREP} "$0"'),
    ),
    Feature("filter-rows", python("filter-rows"), peer("multiprocessing", "pool_filter"), "csv"),
    Feature(
        "programs",
        cli("run DATA/tree.txt", "--map", MAPPER, "--reduce", REDUCER)
        | streaming("tree.txt", "-mapper", MAPPER, "-reducer", REDUCER, "-numReduceTasks", "2"),
        SCRIPTS,
    ),
    Feature(
        "per-key",
        cli("run DATA/flights.txt --order-by 2:int:desc --per-key --reduce 'head -n 3'"),
        shell("shell", f"{BY_DISTANCE} -k1,1 -k2,2nr \"$0\" | awk 'n[$1]++ < 3'"),
    ),
    Feature(
        "merge",
        cli("run DATA/flights.txt", "--combine", SUM, "--reduce", SUM, "--merge", SUM),
        shell("awk", f'{SUM} "$0"'),
    ),
    Feature(
        "merge-sets",
        libraries("merge-sets"),
        sql("SELECT carrier, count(DISTINCT tailnum) FROM flights_csv GROUP BY carrier"),
    ),
    Feature(
        "join",
        join("lineitem.parquet", "orders.parquet", "l_orderkey,l_partkey,o_orderkey,o_custkey")
        | libraries("join"),
        sql(JOIN.format("lineitem_parquet", "orders_parquet")),
    ),
    Feature(
        "join-skewed",
        join("flights.csv", "airlines.csv", "carrier,tailnum,name") | libraries("join-skewed"),
        sql("SELECT carrier, tailnum, name FROM flights_csv JOIN airlines_csv USING (carrier)"),
    ),
    Feature(
        "join-tables", libraries("join-tables"), sql(JOIN.format("lineitem_table", "orders_table"))
    ),
    Feature(
        "table",
        cli("table create DATA/lineitem.parquet --key l_orderkey --partitions 16")
        | python("table"),
        sql("SELECT *, l_orderkey % 15 AS part FROM lineitem_parquet", "part"),
        "parquet",
    ),
    Feature("pandas-groups", python("pandas-groups"), peer("pandas", "pandas_groups")),
    Feature("polars-groups", python("polars-groups"), peer("Polars", "polars_groups")),
    Feature("pagerank", rust("pagerank"), peer("Polars", "polars_pagerank")),
    Feature("pagerank-python", python("pagerank"), peer("plain Python", "plain_pagerank")),
    Feature("index", libraries("index"), peer("multiprocessing", "pool_index")),
    Feature(
        "collect",
        python("collect"),
        peer("DuckDB", "duckdb_collect") | peer("Polars", "polars_collect"),
    ),
    Feature("frames", python("frames"), peer("DuckDB", "duckdb_frames")),
]
