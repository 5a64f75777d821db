"""Drops near-duplicate documents: minhash.py INPUT OUTPUT. Both hold `id TAB text`.

Documents that agree in any band of their MinHash signature share a bucket, and all but its least id
are dropped. Boilerplate makes one giant bucket, so no step compares pairs or holds a bucket:
`combine` finds the least id, and a join brings it back to the members.
"""

import sys
from collections.abc import Iterator

import trimtab

BANDS, ROWS, SHINGLE = 8, 4, 3


def buckets(document: list[str]) -> Iterator[tuple[tuple[int, int], str]]:
    words = document[-1].lower().split()
    # All workers share one hash seed, so `hash` agrees among them.
    shingles = {hash(tuple(words[at : at + SHINGLE])) for at in range(len(words) or 1)}
    signature = [min(hash((seed, one)) for one in shingles) for seed in range(BANDS * ROWS)]
    for band in range(BANDS):
        yield (band, hash(tuple(signature[band * ROWS : (band + 1) * ROWS]))), document[0]


source, output = sys.argv[1:]
documents = trimtab.read_lines(source).map(lambda line: line.split("\t", 1))
members = documents.group_pairs(buckets)
with_least = members.join(members.combine(min).group_pairs())
dropped = with_least.filter(lambda row: row[1] != row[2]).group_by(1, values=2)
kept = documents.group_by(0, sorted=True).join(dropped, "anti")
kept.map(lambda row: "\t".join(row[1])).write_lines(output)
