"""The peers' side of each workload: `peers.py JOB INPUT OUTPUT`.

Each job imports only its own engine, since start-up is timed too.
"""

import os
import sys
from typing import Any

GAP = 30 * 60


def duckdb_copy(query: str, source: str, output: str) -> None:
    import duckdb

    lines = (
        "read_csv($source, columns={'line': 'VARCHAR'}, delim='\x01', quote='', escape='',"
        " header=false, auto_detect=false)"
    )
    copy = f"COPY ({query.format(lines=lines)}) TO $output (header false, delim '\t', quote '')"
    duckdb.execute(copy, {"source": source, "output": output})


def duckdb_count(source: str, output: str) -> None:
    words = "SELECT unnest(string_split(line, ' ')) AS word FROM {lines}"
    duckdb_copy(f"SELECT word, count(*) FROM ({words}) GROUP BY word", source, output)


def duckdb_count_users(source: str, output: str) -> None:
    """Text formats get their columns, which spares DuckDB its sniffing."""
    columns = "{'user': 'VARCHAR', 'ts': 'VARCHAR', 'url': 'VARCHAR', 'note': 'VARCHAR'}"
    rows = {
        "csv": f"read_csv($source, columns={columns}, header=true, auto_detect=false,"
        " quote='\"', escape='\"')",
        "jsonl": "read_ndjson($source, columns={'user': 'VARCHAR'})",
        "parquet": "read_parquet($source)",
    }[source.rpartition(".")[2]]
    query = f'SELECT "user", count(*) FROM {rows} GROUP BY "user"'
    duckdb_copy(query.replace("{", "{{").replace("}", "}}"), source, output)


def duckdb_sort(source: str, output: str) -> None:
    duckdb_copy("SELECT line FROM {lines} ORDER BY line", source, output)


def polars_sort(source: str, output: str) -> None:
    import polars as pl

    lines = pl.scan_csv(
        source, has_header=False, separator="\x01", quote_char=None, schema={"line": pl.String}
    )
    lines.sort("line").sink_csv(output, include_header=False, quote_style="never")


def polars_events(source: str) -> Any:
    import polars as pl

    schema = pl.Schema({"user": pl.String, "ts": pl.Int64, "url": pl.String})
    events = pl.scan_csv(source, has_header=False, separator="\t", quote_char=None, schema=schema)
    return events.select("user", "ts")


def polars_sessions_by_sorting(source: str, output: str) -> None:
    import polars as pl

    user, ts = pl.col("user"), pl.col("ts")
    starts = ((ts.diff() > GAP) | (user != user.shift())).fill_null(True)
    events = polars_events(source).sort("user", "ts").with_columns(session=starts.cum_sum())
    sessions = events.group_by("session").agg(user.first(), length=ts.max() - ts.min())
    users = sessions.group_by("user").agg(pl.len(), pl.col("length").max())
    users.sink_csv(output, include_header=False, separator="\t")


def polars_sessions_by_grouping(source: str, output: str) -> None:
    import polars as pl

    user, ts = pl.col("user"), pl.col("ts")
    events = polars_events(source).group_by("user").agg(ts.sort()).explode("ts")
    starts = ((ts.diff() > GAP) | (user != user.shift())).fill_null(True)
    length = ts - pl.when(starts).then(ts).forward_fill()
    marked = events.select(user, starts=starts, length=length)
    users = marked.group_by("user").agg(pl.col("starts").sum(), pl.col("length").max())
    users.sink_csv(output, include_header=False, separator="\t")


def polars_sessions_in_python(source: str, output: str, *presorted: str) -> None:
    import gc

    import polars as pl

    sys.path.append(os.path.join(os.path.dirname(__file__), "..", "examples", "python"))
    from sessionize import sessionize

    gc.disable()
    ts = pl.col("ts").sort() if presorted else pl.col("ts")
    users = polars_events(source).group_by("user").agg(ts).collect()
    rows = [(user, *sessionize(times)) for user, times in users.iter_rows()]
    pl.DataFrame(rows, orient="row").write_csv(output, include_header=False, separator="\t")


def dask_count(source: str, output: str) -> None:
    """`frequencies` takes the words themselves, and is Dask's fastest way to count them."""
    import dask.bag

    block = os.path.getsize(source) // (os.cpu_count() or 1) + 1
    counts = dask.bag.read_text(source, blocksize=block).map(str.split).flatten().frequencies()
    with open(output, "w") as file:
        file.writelines(f"{word}\t{count}\n" for word, count in counts.compute())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
