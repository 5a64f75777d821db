"""Counts words: wordcount.py INPUT OUTPUT. Writes `word TAB count`."""

import sys
from collections.abc import Iterator

import trimtab


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


source, output = sys.argv[1:]
counts = trimtab.read_lines(source).group_pairs(words).sum()
counts.map(lambda pair: f"{pair[0]}\t{pair[1]}").write_lines(output)
