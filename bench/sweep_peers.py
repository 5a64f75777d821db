"""The peers' side of the sweep: `sweep_peers.py JOB DATA OUTPUT [ARGUMENT...]`.

Each job imports only its own engine, since start-up is timed too. Text formats get their columns,
which spares the engines their sniffing.
"""

import gc
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sweep_code as code

job, data, output, *arguments = sys.argv[1:]
extension = os.path.basename(output).partition(".")[2]


def tables(query: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each table's name in the query, its path, and its columns unless it is Parquet."""
    for table, name, form in re.findall(r"\b((\w+?)_(csv_gz|csv|jsonl|parquet|table))\b", query):
        if form in ("parquet", "table"):
            yield table, f"{data}/{name}{'/*' if form == 'table' else ''}.parquet", {}
            continue
        with open(f"{data}/{name}.csv") as file:
            header = file.readline().strip().split(",")
        types = {column: code.TYPES.get(name, {}).get(column, "text") for column in header}
        yield table, f"{data}/{name}.{form.replace('_', '.')}", types


def duckdb_sql(query: str, *partition_by: str) -> None:
    import duckdb

    names = {"int": "BIGINT", "float": "DOUBLE", "date": "DATE", "text": "VARCHAR"}
    for table, path, types in tables(query):
        columns = {column: names[kind] for column, kind in types.items()}
        reader = f"read_parquet('{path}')"
        if table.endswith("jsonl"):
            reader = f"read_ndjson('{path}', columns={columns})"
        elif columns:
            dialect = "header=true, auto_detect=false, quote='\"', escape='\"'"
            reader = f"read_csv('{path}', columns={columns}, {dialect})"
        query = query.replace(table, f"{reader} AS {table}")
    options = {
        "txt": "format csv, header false, delim '\t', quote ''",
        "csv": "format csv",
        "csv.gz": "format csv, compression gzip",
        "jsonl": "format json",
        "parquet": "format parquet" + "".join(f", partition_by {name}" for name in partition_by),
    }
    duckdb.execute(f"COPY ({query}) TO '{output}' ({options[extension]})")


def polars_tables(query: str) -> dict[str, Any]:
    import polars as pl

    names: dict[str, Any] = {
        "int": pl.Int64,
        "float": pl.Float64,
        "date": pl.Date,
        "text": pl.String,
    }
    found = {}
    for table, path, types in tables(query):
        schema = {column: names[kind] for column, kind in types.items()}
        scan: Any = pl.scan_ndjson if table.endswith("jsonl") else pl.scan_csv
        found[table] = scan(path, schema=schema) if schema else pl.scan_parquet(path)
    return found


def polars_text(rows: Any) -> None:
    rows.sink_csv(output, include_header=False, separator="\t", quote_style="never")


def polars_sql(query: str, *partition_by: str) -> None:
    import polars as pl

    rows = pl.SQLContext(polars_tables(query)).execute(query, eager=False)
    if partition_by:
        rows.sink_parquet(
            pl.PartitionBy(output, key=partition_by, include_key=False), compression="snappy"
        )
    elif extension == "parquet":
        rows.sink_parquet(output, compression="snappy")
    elif extension == "jsonl":
        rows.sink_ndjson(output)
    elif extension == "txt":
        polars_text(rows)
    else:
        rows.sink_csv(output, compression="gzip" if extension == "csv.gz" else "uncompressed")


def duckdb_words() -> None:
    spaced = "replace(replace(content, chr(10), ' '), chr(9), ' ')"
    words = f"SELECT unnest(string_split({spaced}, ' ')) AS word FROM read_text('{data}/tree/**')"
    duckdb_sql(f"SELECT word, count(*) FROM ({words}) WHERE word != '' GROUP BY word")


def polars_words() -> None:
    import polars as pl

    lines = pl.scan_lines(f"{data}/tree/**/*.rs", name="line")
    words = lines.select(word=pl.col("line").str.replace_all("\t", " ").str.split(" "))
    polars_text(words.explode("word").filter(pl.col("word") != "").group_by("word").len())


def polars_fields(name: str, **types: Any) -> Any:
    import polars as pl

    path = f"{data}/{name}"
    return pl.scan_csv(path, has_header=False, separator="\t", quote_char=None, schema=types)


def polars_sort_lines() -> None:
    import polars as pl

    rest = dict.fromkeys(["carrier", "tailnum", "origin", "hour"], pl.String)
    flights = polars_fields("flights.txt", dest=pl.String, distance=pl.Int64, **rest)
    polars_text(flights.sort("distance", descending=True, maintain_order=True))


def filter_share(share: int, shares: int) -> None:
    import csv

    with open(f"{data}/flights.csv", "rb") as file:
        header = file.readline()
        size = os.fstat(file.fileno()).st_size
        file.seek(max(size * share // shares, len(header) - 1))
        file.readline()
        text = file.read(size * (share + 1) // shares - file.tell()) + file.readline()
    names = header.decode().strip().split(",")
    flights = (dict(zip(names, row, strict=True)) for row in csv.reader(text.decode().splitlines()))
    with open(f"{output}/part-{share}.csv", "w") as part:
        late = (flight.values() for flight in flights if code.is_late(flight))
        csv.writer(part, lineterminator="\n").writerows([names, *late])


def pool_filter() -> None:
    from multiprocessing import Pool

    os.mkdir(output)
    shares = len(os.sched_getaffinity(0))
    with Pool(shares) as pool:
        pool.starmap(filter_share, [(share, shares) for share in range(shares)])


def pandas_groups() -> None:
    import pandas as pd

    columns = ["dest", "distance", "origin"]
    flights = pd.read_csv(f"{data}/flights.csv", usecols=columns, engine="pyarrow")
    code.save((code.spread(*group) for group in flights.groupby("dest")), output)


def polars_groups() -> None:
    flights = polars_tables("flights_csv")["flights_csv"].select("tailnum", "distance", "origin")
    groups = flights.collect().partition_by("tailnum", as_dict=True)
    code.save((code.spread(key, group) for (key,), group in groups.items()), output)


def polars_pagerank() -> None:
    import polars as pl

    page, rank = pl.col("page"), pl.col("rank")
    links = polars_fields("links.txt", page=pl.UInt32, to=pl.UInt32)
    links = links.with_columns(links=pl.len().over(page)).collect().lazy()
    pages = links.select(page.unique()).collect().lazy()
    ranks = pages.with_columns(rank=pl.lit(code.FIRST_RANK, pl.Int64))
    base = pages.with_columns(rank=pl.lit(code.BASE_RANK, pl.Int64))
    for _ in range(code.ROUNDS):
        votes = links.join(ranks, on="page").select(
            page="to", rank=rank * 85 // 100 // pl.col("links")
        )
        ranks = pl.concat([base, votes]).group_by(page).agg(rank.sum())
    polars_text(ranks)


def plain_pagerank() -> None:
    graph = defaultdict(list)
    with open(f"{data}/links.txt") as links:
        for page, target in map(str.split, links):
            graph[page].append(target)
    ranks = dict.fromkeys(graph, code.FIRST_RANK)
    for _ in range(code.ROUNDS):
        before, ranks = ranks, defaultdict(int)
        for page, linked in graph.items():
            for target, vote in code.votes(page, linked, before[page]):
                ranks[target] += vote
    code.save(ranks.items(), output)


def pool_index() -> None:
    from functools import partial
    from multiprocessing import Pool

    with open(f"{data}/names.txt") as file:
        names = file.read().splitlines()
    files = defaultdict(list)
    with Pool() as pool:
        found = pool.imap(partial(code.words_in, data), names, chunksize=16)
        for name, words in zip(names, found, strict=True):
            for word in words:
                files[word].append(name)
    code.save(((word, " ".join(each)) for word, each in files.items()), output)


def duckdb_collect() -> None:
    import duckdb

    orders = duckdb.read_parquet(f"{data}/orders.parquet").select(*code.COLLECTED).fetchall()
    code.save(orders[::100], output)


def polars_collect() -> None:
    import polars as pl

    orders = pl.read_parquet(f"{data}/orders.parquet", columns=code.COLLECTED).to_dicts()
    code.save((order.values() for order in orders[::100]), output)


def duckdb_frames() -> None:
    import duckdb
    import pyarrow.parquet

    items = pyarrow.parquet.read_table(f"{data}/lineitem.parquet", columns=code.FRAMED)
    totals = duckdb.from_arrow(items).aggregate("l_partkey, sum(l_linenumber)::BIGINT")
    code.save(zip(*totals.to_arrow_table().to_pydict().values(), strict=True), output)


if __name__ == "__main__":
    gc.disable()
    globals()[job](*arguments)
