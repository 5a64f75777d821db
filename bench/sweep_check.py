"""Fails unless outputs hold the same rows: `sweep_check.py ordered|unordered OUTPUT...`."""

import sys
from pathlib import Path

import duckdb

READERS = {
    "txt": "read_csv($files, columns={'line': 'VARCHAR'}, delim='\x01', quote='', escape='',"
    " header=false, auto_detect=false, max_line_size=8000000)",
    # Numbers are compared as numbers, since `1.50` is `1.5`.
    "csv": "read_csv($files, header=true, sample_size=2048)",
    # Polars writes decimals as strings.
    "jsonl": "(SELECT * REPLACE (o_totalprice::DOUBLE AS o_totalprice) FROM read_ndjson($files))",
    "parquet": "read_parquet($files)",
}


def digest(output: Path, is_ordered: bool) -> object:
    found = sorted(output.rglob("*")) if output.is_dir() else [output]
    files = [
        str(file)
        for file in found
        if file.is_file() and not any(part[0] == "_" for part in file.relative_to(output).parts)
    ]
    # `part` only stands in for the number of a table's partition.
    rows = f"SELECT COLUMNS(lambda name: name != 'part') FROM {READERS[output.suffixes[0][1:]]}"
    place = "row_number() OVER ()" if is_ordered else "0"
    hashes = f"SELECT hash({place}, *COLUMNS(*)) AS one FROM ({rows})"
    return duckdb.execute(f"SELECT count(*), sum(one) FROM ({hashes})", {"files": files}).fetchone()


if __name__ == "__main__":
    digests = {name: digest(Path(name), sys.argv[1] == "ordered") for name in sys.argv[2:]}
    if len(set(digests.values())) != 1:
        sys.exit(f"the outputs differ: {digests}")
