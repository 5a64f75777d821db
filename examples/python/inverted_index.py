"""Lists where each word occurs: inverted_index.py INPUT OUTPUT.

Reads `document TAB text`, and writes `word TAB document TAB occurrences`, with each word's rows
together and in input order. A word such as "the" is in every document, and `concat` lets several
workers share it.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import trimtab

Posting = tuple[str, int]


def postings(line: str) -> Iterator[tuple[str, Posting]]:
    document, _, text = line.partition("\t")
    for word, occurrences in Counter(re.findall(r"\w+", text.lower())).items():
        yield word, (document, occurrences)


def rows(word: str, found: Iterable[Posting]) -> Iterator[tuple[str, str, int]]:
    for document, occurrences in found:
        yield word, document, occurrences


source, output = sys.argv[1:]
words = trimtab.read_lines(source).group_pairs(postings, sorted=True)
words.reduce(rows, chop="concat").write_tsv(output, header=False)
